"""CSV in which users' text stays text when a spreadsheet opens it."""

import csv
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from wsiseg import files

FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")


def as_text(text: str) -> str:
    """Put an apostrophe before anything that a spreadsheet would run as a formula."""
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def write_csv(path: Path, rows: Iterable[Mapping[str, object]], first: Iterable[str] = (), only: bool = False) -> None:
    """The columns are `first`, then the rows' other keys as they appear. With `only`, just `first`, streamed."""
    rows = rows if only else list(rows)
    names = list(dict.fromkeys(first if only else [*first, *(name for row in rows for name in row)]))
    with files.atomic(path) as draft, draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, names))
        for row in rows:
            writer.writerow([as_text(cell) if isinstance(cell, str) else cell for cell in map(row.get, names)])
