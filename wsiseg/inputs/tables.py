"""CSV tables, as spreadsheets and people save them: any separator, a title above the header, empty rows."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from wsiseg.errors import UsageError

DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 50
BLANKS = ("", "na", "n/a", "#n/a", "nan", "none", "null", "-")


@dataclass(frozen=True)
class Table:
    """`rows` gives (line number, a cell for each column), and passes over empty rows and repeats of the header."""

    delimiter: str
    header: list[str]
    rows: Iterator[tuple[int, list[str]]]


@contextmanager
def open_table(path: Path, is_header: Callable[[set[str]], bool], no_header: str, max_bytes: int) -> Iterator[Table]:
    """The header is the first row whose cells, in lower case, satisfy `is_header`. `no_header` says what it needs."""
    try:
        if path.stat().st_size > max_bytes:
            raise UsageError(f"{path}: over the limit of {max_bytes >> 20} MB. Split it.")
        with path.open(encoding="utf-8-sig") as file:
            yield _table(path, file, is_header, no_header)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Check the path and its permissions.") from error
    except UnicodeError as error:
        raise UsageError(f'{path}: not UTF-8 text. In Excel, choose Save As and "CSV UTF-8".') from error
    except csv.Error as error:
        raise UsageError(f"{path}: cannot be read as CSV ({error}). Look for a quote that is not closed.") from error


def _table(path: Path, file: TextIO, is_header: Callable[[set[str]], bool], no_header: str) -> Table:
    for number, line in enumerate(islice(file, MAX_TITLE_ROWS), 1):
        if "\0" in line:
            raise UnicodeError
        splits = {each: next(csv.reader([line], delimiter=each, skipinitialspace=True)) for each in DELIMITERS}
        fitting = [each for each, cells in splits.items() if is_header({cell.strip().lower() for cell in cells})]
        if fitting:
            delimiter = max(fitting, key=lambda each: len(splits[each]))
            header = [cell.strip() for cell in splits[delimiter]]
            return Table(delimiter, header, _rows(path, file, delimiter, header, number))
    raise UsageError(f"{path}: {no_header}")


def _rows(path: Path, file: TextIO, delimiter: str, header: list[str], above: int) -> Iterator[tuple[int, list[str]]]:
    names, width = [name.lower() for name in header], len(header)
    quotes, runs_on = 0, False

    def lines() -> Iterator[str]:
        nonlocal quotes
        for line in file:
            quotes += line.count('"')
            yield line

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells, line = [cell.strip() for cell in row], above + reader.line_num
        runs_on = "\n" in "".join(cells)
        if not any(cells) or (cells[0].lower() == names[0] and [cell.lower() for cell in cells] == names):
            continue
        if any(cells[width:]):
            raise UsageError(
                f"{path}, line {line}: more cells than the header has. "
                f"Put quotes around a cell that holds {delimiter!r}."
            )
        yield line, cells[:width] + [""] * (width - len(cells))
    if runs_on and quotes % 2:
        raise UsageError(f"{path}: a quote is not closed, so rows run together. Close or remove it.")
