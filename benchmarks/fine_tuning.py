"""Teaches `compact` new types and fine-tunes it, on tissue that it was not trained on.

`python -m benchmarks.fine_tuning`
"""

import csv
import random
import subprocess
import time
from pathlib import Path

from benchmarks.labelled import row
from benchmarks.measure import WSISEG, fresh
from benchmarks.slides import SHARED
from wsiseg.cluster.resources import cores
from wsiseg.evaluation.confusion import pooled_scores
from wsiseg.evaluation.labelled import score_labelled
from wsiseg.evaluation.scores import mean_scores
from wsiseg.inputs.labelled import Labelled, find_labelled
from wsiseg.settings import Settings

ORGAN = "human_cerebellum"
POINTS_PER_IMAGE = 60


def held_out(folder: str) -> list[Labelled]:
    return [item for item in find_labelled(SHARED / folder, None, None) if item.split == "validation"]


def train(folder: Path, rows: list[tuple[object, ...]]) -> Path:
    with (folder / "index.csv").open("w") as file:
        csv.writer(file).writerows([("image", "labels", "mpp"), *rows])
    model, start = folder / "tuned.safetensors", time.perf_counter()
    printed = subprocess.check_output([*WSISEG, "train", folder, "--from", "compact", "-o", model], text=True)
    print(*printed.splitlines()[-2:], f"Trained in {time.perf_counter() - start:.0f} s", sep="\n")
    return model


def outlines() -> None:
    fields = [item for item in held_out("nuclei/nuinsseg") if item.group == ORGAN]
    (folder := fresh("fine-tuning")).mkdir(parents=True)
    tuned = train(folder, [(item.image, item.labels, item.mpp) for item in fields[::2]])
    sets = {"the organ's other fields": fields[1::2]} | {
        name: held_out(f"nuclei/{name}") for name in ("monuseg-train", "consep")
    }
    for title, items in sets.items():
        for model in ("compact", tuned):
            scored = score_labelled(items, Settings(model=model), None, cores())
            print(row(f"{Path(model).name} on {title}", mean_scores(each.scores for each in scored.values())))


def types() -> None:
    items, rows = held_out("points/brca-m2c"), []
    (folder := fresh("own-types")).mkdir(parents=True)
    for item in items[::2]:
        header, *points = item.labels.read_text().splitlines()
        random.Random(0).shuffle(points)
        (folder / item.labels.name).write_text("\n".join([header, *points[:POINTS_PER_IMAGE]]))
        rows.append((item.image, item.labels.name, item.mpp))
    for model in ("compact", train(folder, rows)):
        scored = score_labelled(items[1::2], Settings(model=model), None, cores())
        right = pooled_scores(each.confusion for each in scored.values())["type_accuracy"]
        print(f"{Path(model).name} on the other images: right type {right:.1%}")


if __name__ == "__main__":
    types()
    outlines()
