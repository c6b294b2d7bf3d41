"""Finding labelled images, for training and scoring."""

from dataclasses import dataclass
from pathlib import Path

from wsiseg.errors import SlideError, UsageError
from wsiseg.inputs.discovery import find_slides
from wsiseg.settings import Assay, Settings
from wsiseg.slides.sidecars import POINT_SUFFIXES, Sidecars

INDEX = "index.csv"
SPLITS = {"": "", "test": "test", "testing": "test"} | dict.fromkeys(("train", "training"), "train")
SPLITS |= dict.fromkeys(("validation", "val", "valid"), "validation")


@dataclass(frozen=True)
class Labelled:
    """An image or slide, and the file of its true nuclei. `mpp` overrides the file's; `fallback_mpp` does not.

    `labels` holds outlines or points. `classes` gives the class of each number in a label image.
    """

    name: str
    image: Path
    labels: Path
    mpp: float | None = None
    fallback_mpp: float | None = None
    source: str = "."
    group: str = ""
    split: str = ""
    classes: Path | None = None
    assay: Assay | None = None


def find_labelled(data: Path, truth: Path | None, mpp: float | None, source: str = ".") -> list[Labelled]:
    """`data` is a manifest, a folder with `index.csv` or with `images/` and their labels, or images for `truth`."""
    classes = None
    if not truth and (data / INDEX).is_file():
        data = data / INDEX
    elif not truth and (data / "images").is_dir():
        truth = next(filter(Path.is_dir, (data / "labels", data / "points")), None)
        if truth and (data / "classes").is_dir():
            classes = Sidecars(data / "classes", POINT_SUFFIXES)
        data = data / "images" if truth else data
    found = []
    for entry in find_slides([data], Settings(truth=truth)):
        if entry.truth is None:
            raise UsageError(
                entry.problem or entry.truth_problem
                or f"{data}: {entry.name} has no labels. "
                f"Give --truth DIR, or a folder that has {INDEX}, or images/ beside labels/ or points/."
            )  # fmt: skip
        columns = {name.lower(): value for name, value in entry.columns.items()}
        split = SPLITS.get(columns.get("split", "").lower())
        if split is None:
            raise UsageError(f'{data}: {entry.name} has the split "{columns["split"]}". Use train, validation or test.')
        group, table = columns.get("group", ""), _table_of(entry.name, classes) if classes else entry.classes
        found.append(
            Labelled(entry.name, entry.path, entry.truth, entry.mpp, mpp, source, group, split, table, entry.assay)
        )
    return found


def _table_of(name: str, classes: Sidecars) -> Path:
    try:
        return classes.find(name)
    except SlideError as error:
        raise UsageError(str(error)) from error
