"""CSV manifests: one row for each slide."""

import os
import re
from pathlib import Path

from wsiseg.errors import UsageError
from wsiseg.inputs.entries import Entry
from wsiseg.inputs.tables import BLANKS, open_table
from wsiseg.settings import MPP_RANGE, Assay

SUFFIXES = (".csv", ".tsv", ".txt")
MAX_BYTES = 64 << 20
KNOWN = {name: name for name in ("slide", "mpp", "roi", "truth", "assay")}
# The index of a labelled set may use these names instead.
LABELLED_SET_NAMES = {"image": "slide", "labels": "truth", "points": "points"}
ASSAYS: dict[str, Assay] = {"auto": "auto", "he": "he", "hande": "he", "ihc": "ihc", "dab": "ihc", "hdab": "ihc"}


def read_manifest(path: Path) -> list[Entry]:
    """One entry for each row. Relative paths start at the manifest's folder."""
    no_header = 'no column is named "slide". Put that word above the column of slide paths.'
    with open_table(path, _is_header, no_header, MAX_BYTES) as table:
        known = _known_names({name.lower() for name in table.header})
        keys = [known.get(name.lower(), name) for name in table.header]
        if repeated := sorted({key for key in keys if key and keys.count(key) > 1}):
            raise UsageError(f'{path}: the column "{repeated[0]}" appears twice. Rename or remove one.')
        rows = [(line, dict(zip(keys, cells, strict=True))) for line, cells in table.rows]
    return [_entry(path, f"{path}, line {line}", row, set(known.values())) for line, row in rows]


def _is_header(names: set[str]) -> bool:
    return "slide" in names or ("image" in names and not names.isdisjoint(("labels", "points")))


def _known_names(names: set[str]) -> dict[str, str]:
    """What each of our column names means. `classes` is ours only beside true nuclei."""
    known = KNOWN if "slide" in names else KNOWN | LABELLED_SET_NAMES
    has_truth = any(known.get(name) == "truth" for name in names)
    return known | {"classes": "classes"} if has_truth else known


def _entry(manifest: Path, where: str, row: dict[str, str], known: set[str]) -> Entry:
    if not (name := row["slide"]):
        raise UsageError(f"{where}: the slide cell is empty. Fill it in, or remove the row.")
    given = {key: cell for key, cell in row.items() if key in known and cell.lower() not in BLANKS}
    paths = {key: _beside(manifest, given[key]) for key in ("roi", "truth", "points", "classes") if key in given}
    return Entry(
        name.replace("\\", "/"),
        _beside(manifest, name),
        mpp=_pixel_size(given["mpp"], where) if "mpp" in given else None,
        roi=paths.get("roi"),
        truth=paths.get("truth") or paths.get("points"),
        classes=paths.get("classes"),
        assay=_assay(given["assay"], where) if "assay" in given else None,
        columns={key: cell for key, cell in row.items() if key and key not in known},
    )


def _beside(manifest: Path, cell: str) -> Path:
    return Path(os.path.abspath(manifest.parent / os.path.expanduser(cell.replace("\\", "/"))))


def _assay(cell: str, where: str) -> Assay:
    if not (assay := ASSAYS.get(re.sub(r"[\W_]", "", cell.lower()))):
        raise UsageError(f'{where}: assay is "{cell}". Give he, ihc or auto; a marker goes in a column named marker.')
    return assay


def _pixel_size(cell: str, where: str) -> float:
    match = re.fullmatch(r"(\d*[.,]?\d+(?:e[+-]?\d+)?)\s*(?:[uµμ]m(?:/px)?)?", cell.lower())
    if not match or not MPP_RANGE[0] <= (value := float(match[1].replace(",", "."))) <= MPP_RANGE[1]:
        raise UsageError(f'{where}: mpp is "{cell}". Give µm per pixel, such as 0.25, or leave the cell empty.')
    return value
