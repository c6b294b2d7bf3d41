"""The validation images of the public sets."""

from dataclasses import replace

import cv2

from benchmarks.slides import SHARED
from wsiseg.inputs.labelled import find_labelled
from wsiseg.training.datasets import load
from wsiseg.training.example import Example


def validation(name: str) -> list[Example]:
    return load([item for item in find_labelled(SHARED / "nuclei" / name, None, None) if item.split == "validation"])


def at_20x(example: Example) -> Example:
    size = [round(side * example.mpp / 0.5) for side in example.labels.shape[::-1]]
    labels = cv2.resize(example.labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return replace(example, rgb=cv2.resize(example.rgb, size, interpolation=cv2.INTER_AREA), labels=labels, mpp=0.5)


def row(title: str, scores: dict[str, float]) -> str:
    return f"{title}: " + ", ".join(f"{name} {scores[name]:.4f}" for name in ("aji", "pq", "f1", "dice", "jaccard"))
