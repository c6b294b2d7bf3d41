"""Finding labelled images, for training and scoring."""

from dataclasses import dataclass
from pathlib import Path

from wsiseg.errors import UsageError
from wsiseg.inputs.discovery import find_slides
from wsiseg.settings import Settings

INDEX = "index.csv"
SPLITS = {"": "", "test": "test", "testing": "test"} | dict.fromkeys(("train", "training"), "train")
SPLITS |= dict.fromkeys(("validation", "val", "valid"), "validation")


@dataclass(frozen=True)
class Labelled:
    """An image or slide, and the file of its true nuclei. `mpp` overrides the file's; `fallback_mpp` does not."""

    name: str
    image: Path
    labels: Path
    mpp: float | None = None
    fallback_mpp: float | None = None
    source: str = "."
    group: str = ""
    split: str = ""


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
