"""Labelled images in memory, split into training and validation."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from wsiseg.errors import SlideError, UsageError
from wsiseg.evaluation.truth import open_truth
from wsiseg.geometry import Box
from wsiseg.inputs.labelled import Labelled, find_labelled
from wsiseg.segmentation.appearance import appearance
from wsiseg.slides.opening import open_slide
from wsiseg.slides.pixel_size import pixel_size
from wsiseg.slides.slide import View
from wsiseg.training.example import Example, Marks, renumbered
from wsiseg.training.recipe import Recipe

PIECE_PX = 2048
MAX_PIXELS = 1_500_000_000
MIN_NUCLEI = 20
NUCLEUS_UM2 = (3, 500)
VALIDATION_SHARE = 0.2


def find_training_data(data: Path, truth: Path | None, mpp: float | None, recipe: Recipe) -> list[Labelled]:
    """The images of the recipe's sources. Those of the split `test` are never trained on."""
    usable = [
        replace(item, split="validation") if item.group in source.hold_out else item
        for source in recipe.sources
        for item in find_labelled(data / source.folder, truth, mpp, source.folder)
        if item.split != "test"
    ]
    if not usable:
        raise UsageError(f"{data}: every image has the split `test`, which is never trained on. Give other images.")
    return usable


def load(items: Sequence[Labelled]) -> list[Example]:
    """Every labelled area. Labels that do not fit their images are refused."""
    examples, pixels = [], 0
    for item in items:
        try:
            for example in _examples(item):
                examples.append(example)
                if (pixels := pixels + example.labels.size) > MAX_PIXELS:
                    raise UsageError(
                        f"{item.name}: the labelled area passes the limit of {MAX_PIXELS:,} pixels. "
                        "Mark smaller regions."
                    )
        except SlideError as error:
            raise UsageError(str(error)) from error
    if (count := sum(example.nuclei for example in examples)) < MIN_NUCLEI:
        raise UsageError(f"{items[0].labels}: these labels hold {count} nuclei in all. Label at least {MIN_NUCLEI}.")
    areas = np.concatenate([np.bincount(e.labels[e.labels > 0])[1:] * e.mpp**2 for e in examples])
    if len(areas) and not NUCLEUS_UM2[0] < np.median(areas) < NUCLEUS_UM2[1]:
        raise UsageError(
            f"{items[0].labels}: the median label covers {np.median(areas):.3g} µm², which is no nucleus. "
            "Check the pixel size, and that each nucleus has a number of its own."
        )
    return examples


def _examples(item: Labelled) -> Iterator[Example]:
    with open_slide(item.image) as slide:
        mpp, _ = pixel_size(slide.name, slide.mpp, item.fallback_mpp, item.mpp)
        truth = open_truth(item.labels, slide, mpp, item.classes)
        seen = appearance(slide, mpp, None if item.assay == "auto" else item.assay)
        for index, area in enumerate(truth.areas):
            for box in _pieces(area):
                labels = truth.read(box)
                if not (labels >= 0).any():
                    continue
                rgb, stretch = View(slide, (1, 1)).read(box), mpp[1] / mpp[0]
                if stretch != 1:
                    size = box.shape[1], round(box.shape[0] * stretch)
                    rgb = np.asarray(cv2.resize(rgb, size), np.uint8)
                    labels = np.asarray(cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT), np.int32)
                points = truth.points.within(box)
                labels, marked = renumbered(labels, points.ids)
                yield Example(
                    item.name, item.source, rgb, labels, mpp[0], item.group or f"{item.name} {index}", item.split,
                    seen.glass, seen.matrix, seen.assay == "ihc",
                    Marks((points.xy - box[:2]) * (1, stretch), points.classes, marked),
                )  # fmt: skip


def _pieces(area: Box) -> Iterator[Box]:
    height, width = (-(-side // -(-side // PIECE_PX)) for side in area.shape)
    for top in range(area.top, area.bottom, height):
        for left in range(area.left, area.right, width):
            yield Box(left, top, left + width, top + height) & area


def groups_of(examples: Sequence[Example], seed: int) -> list[tuple[str, str]]:
    """The (source, group) pairs that have nuclei, shuffled."""
    groups = sorted({(example.source, example.group) for example in examples if example.nuclei})
    random.Random(seed).shuffle(groups)
    return groups


def split(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """(training, validation): as the data says, or else a fifth of its groups, or else a fifth of each image."""
    marked = [example.split == "validation" for example in examples]
    if all(marked):
        raise UsageError("Every image has the split `validation`. Give most of them the split `train`.")
    if not any(marked):
        groups = groups_of(examples, seed)
        if len(groups) < 1 / VALIDATION_SHARE:
            cuts = [(example, round(len(example.labels) * (1 - VALIDATION_SHARE))) for example in examples]
            return [each.rows(0, cut) for each, cut in cuts], [each.rows(cut, len(each.labels)) for each, cut in cuts]
        held = set(groups[: round(len(groups) * VALIDATION_SHARE)])
        marked = [(example.source, example.group) in held for example in examples]
    training = [example for example, is_held in zip(examples, marked, strict=True) if not is_held]
    return training, [example for example, is_held in zip(examples, marked, strict=True) if is_held]
