"""`wsiseg evaluate`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from wsiseg.cli import options
from wsiseg.cli.console import plain
from wsiseg.cli.scores import print_by_centres, print_scores
from wsiseg.errors import UsageError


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
    assay: options.Assay = None,
    mpp: options.Mpp = None,
    tile_size: options.TileSize = None,
    device: options.Device = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Score a model, or saved masks, against labelled images."""
    from wsiseg.cluster.resources import cores
    from wsiseg.evaluation.confusion import pooled, pooled_scores
    from wsiseg.evaluation.labelled import score_labelled
    from wsiseg.evaluation.scores import mean_scores
    from wsiseg.inputs.labelled import find_labelled
    from wsiseg.settings import Settings, load

    given = {"model": model, "refine": refine, "stain": stain, "tile_size": tile_size, "device": device}
    given |= {"assay": assay}
    if masks and any(value is not None for value in given.values()):
        raise UsageError("--masks scores what is saved, so it takes no --model or other segmentation option.")
    settings = load(Settings, None, given | {"mpp": mpp})
    items = [item for item in find_labelled(data, truth, settings.mpp) if split in (None, item.split)]
    if not items:
        raise UsageError(f"{data}: no image has the split {split}. Leave out --split, or add that column.")
    images = score_labelled(items, settings, masks, cores())
    scores = {name: image.scores for name, image in images.items()}
    confusions = [image.confusion for image in images.values() if image.confusion]
    mean, together = mean_scores(scores.values()), pooled(confusions)
    for note in [note for image in images.values() for note in image.notes] + together.notes():
        print(plain(note), file=sys.stderr)
    if as_json:
        by_centres = {"pooled": pooled_scores(confusions), "confusion": together.matrix()} if confusions else {}
        print(json.dumps({"images": scores, "mean": mean} | by_centres, indent=1))
        return
    outlined = {name: each for name, each in scores.items() if "aji" in each}
    if outlined:
        print_scores(outlined | {f"mean of {len(outlined)} images": mean})
    # Outlines with no classes have said it all.
    if together.labelled_types or len(outlined) < len(scores):
        print_by_centres(scores, confusions)
