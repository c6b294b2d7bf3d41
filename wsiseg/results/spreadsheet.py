"""CSV in which users' text stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from wsiseg import files

FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")


def as_text(text: str) -> str:
    """Put an apostrophe before anything that a spreadsheet would run as a formula."""
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def write_csv(path: Path, rows: Iterable[Mapping[str, object]], first: Iterable[str] = ()) -> None:
    """The columns are `first`, then the rows' other keys in the order in which they appear."""
    rows = list(rows)
    names = list(dict.fromkeys([*first, *(name for row in rows for name in row)]))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(as_text, names))
    for row in rows:
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in map(row.get, names))
    files.write(path, text.getvalue())
