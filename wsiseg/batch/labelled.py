"""Finding labelled images, for training and scoring."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import dask.system

from wsiseg.batch.discovery import find_slides
from wsiseg.errors import UsageError
from wsiseg.models.card import find_model
from wsiseg.outputs.overview import MARKER, read_batch
from wsiseg.outputs.summary import MASK
from wsiseg.settings import Settings
from wsiseg.slides import formats
from wsiseg.training.datasets import Labelled
from wsiseg.training.evaluation import score_mask, score_model
from wsiseg.training.recipe import Recipe

INDEX = "index.csv"
SPLITS = {"": "", "test": "test", "testing": "test"} | dict.fromkeys(("train", "training"), "train")
SPLITS |= dict.fromkeys(("validation", "val", "valid"), "validation")


def find_labelled(data: Path, truth: Path | None, mpp: float | None, source: str = ".") -> list[Labelled]:
    """`data` is a manifest, a folder with `index.csv` or with `images/` and `labels/`, or images for `truth`."""
    if not truth and (data / INDEX).is_file():
        data = data / INDEX
    elif not truth and (data / "images").is_dir() and (data / "labels").is_dir():
        data, truth = data / "images", data / "labels"
    found = []
    for entry in find_slides([data], Settings(truth=truth)):
        if entry.truth is None:
            raise UsageError(
                entry.problem or entry.truth_problem
                or f"{data}: {entry.name} has no labels. "
                f"Give --truth DIR, or a folder that has {INDEX}, or images/ and labels/."
            )  # fmt: skip
        columns = {name.lower(): value for name, value in entry.columns.items()}
        split = SPLITS.get(columns.get("split", "").lower())
        if split is None:
            raise UsageError(f'{data}: {entry.name} has the split "{columns["split"]}". Use train, validation or test.')
        found.append(
            Labelled(entry.name, entry.path, entry.truth, entry.mpp, mpp, source, columns.get("group", ""), split)
        )
    return found


def find_training_data(data: Path, truth: Path | None, mpp: float | None, recipe: Recipe) -> list[Labelled]:
    """The images of the recipe's sources. Those of the split `test` are never trained on."""
    every = [item for s in recipe.sources for item in find_labelled(data / s.folder, truth, mpp, s.folder)]
    if not (usable := [item for item in every if item.split != "test"]):
        raise UsageError(f"{data}: every image has the split `test`, which is never trained on. Give other images.")
    return usable


def score_labelled(items: Sequence[Labelled], settings: Settings, masks: Path | None) -> dict[str, dict[str, float]]:
    """Each image's scores: of its saved mask if `masks` is given, else of the settings' model."""
    if masks:
        find = _mask_finder(masks)
        return {item.name: score_mask(item, find(item)) for item in items}
    model = find_model(settings.model)
    # torch spreads one image over the cores by itself.
    side_by_side = min(dask.system.CPU_COUNT, len(items), 8) if model.card.architecture in ("compact", "kfcm") else 1
    score = partial(score_model, model=model, settings=settings, threads=int(side_by_side > 1))
    with ThreadPoolExecutor(side_by_side) as pool:
        return {item.name: scores for item, scores in zip(items, pool.map(score, items), strict=True)}


def _mask_finder(masks: Path) -> Callable[[Labelled], Path]:
    if not masks.is_dir():
        raise UsageError(f"--masks {masks}: not a folder. Give a results folder, or one with a mask for each image.")
    if not (masks / MARKER).exists():
        sidecars = formats.Sidecars(masks, formats.LABEL_SUFFIXES + formats.ANNOTATION_SUFFIXES)
        return lambda item: sidecars.find(item.name)
    stores = {Path(s.path).resolve(): masks / name / MASK for name, s in read_batch(masks).items() if s.has_results}

    def find(item: Labelled) -> Path:
        if item.image.resolve() not in stores:
            raise UsageError(f"{masks}: holds no results for {item.image}. Run that image first.")
        return stores[item.image.resolve()]

    return find
