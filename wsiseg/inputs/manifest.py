"""CSV manifests, as spreadsheets and people save them."""

import csv
import io
import os
import re
from pathlib import Path

from wsiseg.errors import UsageError
from wsiseg.inputs.entries import Entry
from wsiseg.settings import MPP_RANGE, Assay

SUFFIXES = (".csv", ".tsv", ".txt")
MAX_BYTES = 64 << 20
DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 50
KNOWN = ("slide", "mpp", "roi", "truth", "assay")
ASSAYS: dict[str, Assay] = {"auto": "auto", "he": "he", "hande": "he", "ihc": "ihc", "dab": "ihc", "hdab": "ihc"}
# The index of a labelled set may use these names instead.
LABELLED_SET_NAMES = {"image": "slide", "labels": "truth"}
BLANKS = ("", "na", "n/a", "#n/a", "nan", "none", "null", "-")


def read_manifest(path: Path) -> list[Entry]:
    """One entry for each row. Relative paths start at the manifest's folder."""
    delimiter, header, rows = _table(path, _text(path))
    aliases = {} if "slide" in map(str.lower, header) else LABELLED_SET_NAMES
    keys = [key if (key := aliases.get(name.lower(), name.lower())) in KNOWN else name for name in header]
    if repeated := sorted({key for key in keys if key and keys.count(key) > 1}):
        raise UsageError(f'{path}: the column "{repeated[0]}" appears twice. Rename or remove one.')
    entries = []
    for line, cells in rows:
        if [cell.lower() for cell in cells] == [name.lower() for name in header]:
            continue
        if any(cells[len(keys) :]):
            raise UsageError(
                f"{path}, line {line}: more cells than the header has. "
                f"Put quotes around a cell that holds {delimiter!r}."
            )
        row = dict(zip(keys, cells + [""] * len(keys), strict=False))
        row.pop("", None)
        if not (name := row.pop("slide")):
            raise UsageError(f"{path}, line {line}: the slide cell is empty. Fill it in, or remove the row.")
        mpp, roi, truth, assay = (None if (cell := row.pop(key, "")).lower() in BLANKS else cell for key in KNOWN[1:])
        entries.append(
            Entry(
                name.replace("\\", "/"),
                _beside(path, name),
                mpp=_pixel_size(mpp, f"{path}, line {line}") if mpp else None,
                roi=_beside(path, roi) if roi else None,
                truth=_beside(path, truth) if truth else None,
                assay=_assay(assay, f"{path}, line {line}") if assay else None,
                columns=row,
            )
        )
    return entries


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path}: over the limit of {MAX_BYTES >> 20} MB for a manifest. Split it.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Check the path and its permissions.") from error
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f'{path}: not UTF-8 text. In Excel, choose Save As and "CSV UTF-8".')
    return text


def _table(path: Path, text: str) -> tuple[str, list[str], list[tuple[int, list[str]]]]:
    """(delimiter, header, the rows below it with their line numbers). The header is the first row with `slide`."""
    lines = io.StringIO(text).readlines()
    for start, line in enumerate(lines[:MAX_TITLE_ROWS]):
        try:
            splits = {each: next(csv.reader([line], delimiter=each, skipinitialspace=True)) for each in DELIMITERS}
            fitting = [each for each, cells in splits.items() if _is_header({cell.strip().lower() for cell in cells})]
            if not fitting:
                continue
            delimiter = max(fitting, key=lambda each: len(splits[each]))
            reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
            rows = [(start + reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise UsageError(
                f"{path}: cannot be read as CSV ({error}). Look for a quote that is not closed."
            ) from error
        if '"' in (text := "".join(lines[start:])) and text.count('"') % 2 and "\n" in "".join(rows[-1][1]):
            raise UsageError(f"{path}: a quote is not closed, so rows run together. Close or remove it.")
        return delimiter, rows[0][1], [(number, cells) for number, cells in rows[1:] if any(cells)]
    raise UsageError(f'{path}: no column is named "slide". Put that word above the column of slide paths.')


def _is_header(cells: set[str]) -> bool:
    return "slide" in cells or cells >= LABELLED_SET_NAMES.keys()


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
