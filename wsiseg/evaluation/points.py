"""Nuclei as classed points: from a CSV file, or the centres of a label image."""

import re
import sys
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wsiseg.errors import SlideError, UsageError
from wsiseg.geometry import Box, Pair
from wsiseg.inputs.tables import BLANKS, Table, open_table

MAX_BYTES = 4 << 30
# The names of x, in order of preference. Those of y have a y for the first x.
X_IN_PX = ("x", "x_px", "x px", "x (px)", "centroid x px", "centroid_x", "centroid x")
X_IN_UM = ("x_um", "x (µm)", "x (um)", "centroid x µm", "centroid x um")
CLASS_COLUMNS = ("class", "classification", "cell_type", "cell type", "type", "class name", "class_name", "label")
ID_COLUMNS = ("id", "label", "nucleus", "instance")
THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Points:
    """Nuclei's centres as (x, y) in level-0 pixels, their class names ("" for none), and their labels in a mask."""

    xy: NDArray[np.float64]
    classes: NDArray[np.object_]
    ids: NDArray[np.int64]

    @classmethod
    def of(cls, xy: Any, classes: Any = None, ids: Any = None) -> Points:
        """By default they have no class, and count from 1."""
        xy = np.asarray(xy, np.float64).reshape(-1, 2)
        classes = np.full(len(xy), "", object) if classes is None else np.asarray(classes, object)
        return cls(xy, classes, np.arange(1, len(xy) + 1) if ids is None else np.asarray(ids, np.int64))

    def __len__(self) -> int:
        return len(self.xy)

    def __getitem__(self, chosen: NDArray[np.bool_] | NDArray[np.integer]) -> Points:
        return Points(self.xy[chosen], self.classes[chosen], self.ids[chosen])

    def without(self, indices: NDArray[np.integer]) -> Points:
        return self[np.delete(np.arange(len(self)), indices)]

    def labelled(self, ids: NDArray[np.int64]) -> Points:
        """The points that have these ids, in the order of their ids."""
        order = np.argsort(self.ids)
        return self[order[np.isin(self.ids[order], ids)]]

    def within(self, box: Box) -> Points:
        return self[np.all((self.xy >= box[:2]) & (self.xy < box[2:]), axis=1)]


class Centres:
    """The centroid of each label, gathered from pieces that do not overlap."""

    def __init__(self) -> None:
        # Each row is an id, its pixels, and the sums of their x and y.
        self._sums = [np.zeros((0, 4))]

    def add(self, labels: NDArray[np.integer], box: Box) -> None:
        is_start = np.ones(labels.shape, bool)
        is_start[:, 1:] = labels[:, 1:] != labels[:, :-1]
        starts = np.flatnonzero(is_start)
        ids, lengths = labels.ravel()[starts], np.diff(starts, append=labels.size)
        y, x = np.divmod(starts, labels.shape[1])
        runs = np.c_[ids, lengths, lengths * (box.left + x + lengths / 2), lengths * (box.top + y + 0.5)]
        self._sums.append(_by_id(runs[ids > 0]))

    def points(self) -> Points:
        sums = _by_id(np.concatenate(self._sums))
        return Points.of(sums[:, 2:] / sums[:, 1:2], ids=sums[:, 0])


def _by_id(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    ids, index = np.unique(rows[:, 0], return_inverse=True)
    return np.column_stack([ids, *(np.bincount(index, column) for column in rows.T[1:])])


def read_points(path: Path, mpp: Pair, qupath_origin: tuple[int, int]) -> Points:
    """A table of x, y and class. QuPath's own tables, of points or of measurements, start at the scan bounds."""
    no_header = 'no columns are named "x" and "y". Put x, y and class above the points.'
    with _reading(), open_table(path, lambda names: bool(_axes(names)), no_header, MAX_BYTES) as table:
        names = [name.lower() for name in table.header]
        x_name, y_name = _axes(set(names))
        x, y, kind = (_column(path, names, wanted) for wanted in ([x_name], [y_name], CLASS_COLUMNS))
        assert x is not None and y is not None
        coordinates, classes = array("d"), []
        for line, cells in table.rows:
            coordinates.extend((_number(cells[x], path, line, table), _number(cells[y], path, line, table)))
            classes.append("" if kind is None else _class(cells[kind]))
    xy = np.reshape(coordinates, (-1, 2)) / (mpp if x_name in X_IN_UM else 1)
    is_qupaths = x_name.startswith("centroid x ") or (table.delimiter == "\t" and "color" in names)
    return Points.of(xy + qupath_origin if is_qupaths else xy, classes)


def read_classes(path: Path) -> dict[int, str]:
    """A table of each label's id and class."""

    def is_header(names: set[str]) -> bool:
        ids, classes = names.intersection(ID_COLUMNS), names.intersection(CLASS_COLUMNS)
        return bool(ids and classes and len(ids | classes) > 1)

    no_header = 'no columns are named "id" and "class". Put those words above the labels\' numbers and their classes.'
    classes: dict[int, str] = {}
    with _reading(), open_table(path, is_header, no_header, MAX_BYTES) as table:
        names = [name.lower() for name in table.header]
        label, kind = _column(path, names, ID_COLUMNS), _column(path, names, CLASS_COLUMNS)
        assert label is not None and kind is not None
        for line, cells in table.rows:
            number, name = _number(cells[label], path, line, table), _class(cells[kind])
            if not number.is_integer():
                raise UsageError(f'{path}, line {line}: the id "{cells[label]}" is no whole number. Correct it.')
            if classes.setdefault(int(number), name) != name:
                raise UsageError(f"{path}, line {line}: the id {cells[label]} has two classes. Keep one.")
    return classes


@contextmanager
def _reading() -> Iterator[None]:
    """An unfit table costs one slide its scores, and does not end the run."""
    try:
        yield
    except UsageError as error:
        raise SlideError(str(error)) from error


def _axes(names: set[str]) -> tuple[str, ...]:
    pairs = ((x, x.replace("x", "y", 1)) for x in X_IN_PX + X_IN_UM)
    return next((pair for pair in pairs if names.issuperset(pair)), ())


def _column(path: Path, names: list[str], wanted: Sequence[str]) -> int | None:
    name = next((name for name in wanted if name in names), None)
    if name and names.count(name) > 1:
        raise UsageError(f'{path}: the column "{name}" appears twice. Rename or remove one.')
    return names.index(name) if name else None


def _class(cell: str) -> str:
    return "" if cell.lower() in BLANKS else sys.intern(cell)


def _number(cell: str, path: Path, line: int, table: Table) -> float:
    """Semicolons between cells go with decimal commas. Elsewhere "1,234" may mean either."""
    is_ambiguous = "," in cell and table.delimiter != ";" and THOUSANDS.fullmatch(cell)
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        number = np.nan
    if is_ambiguous or not abs(number) < 1 << 32:
        raise UsageError(
            f'{path}, line {line}: "{cell}" is not plainly a number. Write it as 1234.5, with no thousands separator.'
        )
    return number
