"""`wsiseg evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from wsiseg.cli import options
from wsiseg.cli.console import plain
from wsiseg.errors import UsageError

HEADINGS = {
    "aji": "AJI", "pq": "PQ", "f1": "F1", "object_precision": "obj.P", "object_recall": "obj.R", "dice": "Dice",
    "jaccard": "Jacc.", "precision": "Prec.", "recall": "Rec.", "specificity": "Spec.", "accuracy": "Acc.",
}  # fmt: skip


def print_scores(rows: dict[str, dict[str, float]]) -> None:
    print("".join(f"{heading:7}" for heading in HEADINGS.values()).rstrip())
    for name, scores in rows.items():
        print("".join(f"{scores[key]:<7.4f}" for key in HEADINGS) + plain(name))


def evaluate(
    data: options.Data,
    truth: options.Truth = None,
    model: options.Model = None,
    masks: Annotated[
        Path | None, Option(metavar="DIR", help="Score these masks or this results folder instead.")
    ] = None,
    split: Annotated[Literal["train", "validation", "test"] | None, Option(help="Only images of this split.")] = None,
    refine: options.Refine = None,
    stain: options.Stain = None,
    mpp: options.Mpp = None,
    tile_size: options.TileSize = None,
    device: options.Device = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Score a model, or saved masks, against labelled images."""
    from wsiseg.cluster.resources import cores
    from wsiseg.evaluation.labelled import score_labelled
    from wsiseg.evaluation.scores import mean_scores
    from wsiseg.inputs.labelled import find_labelled
    from wsiseg.settings import Settings, load

    given = {"model": model, "refine": refine, "stain": stain, "tile_size": tile_size, "device": device}
    if masks and any(value is not None for value in given.values()):
        raise UsageError("--masks scores what is saved, so it takes no --model or other segmentation option.")
    settings = load(Settings, None, given | {"mpp": mpp})
    items = [item for item in find_labelled(data, truth, settings.mpp) if split in (None, item.split)]
    if not items:
        raise UsageError(f"{data}: no image has the split {split}. Leave out --split, or add that column.")
    scores = score_labelled(items, settings, masks, cores())
    mean = mean_scores(scores.values())
    if as_json:
        print(json.dumps({"images": scores, "mean": mean}, indent=1))
    else:
        print_scores(scores | {f"mean of {len(scores)} images": mean})
