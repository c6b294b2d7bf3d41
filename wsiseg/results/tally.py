"""One pass over a slide's table, which gathers all that its figures and pictures need."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wsiseg.measurements.registry import COLUMNS
from wsiseg.nuclei.jit import jit
from wsiseg.results.ground import Ground
from wsiseg.results.groups import Groups
from wsiseg.results.sums import EPITHELIAL, USUAL_TYPES, Sums, type_figure
from wsiseg.results.table import NucleusTable
from wsiseg.segmentation.table import column

AVERAGED = [each for each in COLUMNS.values() if each.mean]
SAMPLED = ("id", "x_px", "y_px", "positivity", *(each.name for each in AVERAGED))
MAX_SAMPLE = 100_000
# The density map has at most this many cells on a side, and none smaller than this.
GRID_CELLS = 128
MIN_CELL_UM = 40
GRADES = 4


def type_numbers(rows: pa.RecordBatch | pa.Table, types: Sequence[str]) -> NDArray[np.int32]:
    """Each row's place in `types`, or `len(types)` if it has none."""
    return np.asarray(pc.index_in(rows["cell_type"], pa.array(types, pa.string())).fill_null(len(types)))


def epithelial_number(types: Sequence[str]) -> int | None:
    return next((number for number, name in enumerate(types) if name.casefold() == EPITHELIAL), None)


class Tally:
    """Exact sums for each of `groups`, counts on a grid over `ground.shown`, and an even sample of the rows.

    `sample` has the columns `SAMPLED`, with NaN for null, and `type`, as `type_numbers` gives it.
    """

    def __init__(self, ground: Ground, table: NucleusTable, types: Sequence[str]) -> None:
        self.ground, self.table, self.types, self.groups = ground, table, types, Groups(ground)
        height_um, width_um = ground.shown.shape[0] * ground.mpp[1], ground.shown.shape[1] * ground.mpp[0]
        side_um = max(max(height_um, width_um) / GRID_CELLS, MIN_CELL_UM)
        grid = max(round(height_um / side_um), 1), max(round(width_um / side_um), 1)
        self.cell_mm2 = height_um * width_um / grid[0] / grid[1] / 1e6
        self.counts, self.doubts = np.zeros(grid), np.zeros(grid)

        # By group and by type, the last being none: the nuclei of each grade or, last, of none, and for each averaged
        # column the count of its values, their sum and their sum of squares.
        self._grades = np.zeros((len(self.groups), len(types) + 1, GRADES + 1), np.int64)
        self._moments = np.zeros((len(self.groups), len(types) + 1, len(AVERAGED), 3))
        step, samples = len(table) // MAX_SAMPLE + 1, [np.zeros((len(SAMPLED) + 1, 0))]
        for rows in table.batches([*SAMPLED, "cell_type", *["regions"] * bool(ground.regions)]):
            values = {name: column(rows, name) for name in SAMPLED}
            kinds = type_numbers(rows, types)
            grades = np.nan_to_num(values["positivity"], nan=GRADES).astype(np.int64)
            averaged = np.stack([values[each.name] for each in AVERAGED], dtype=np.float32)
            _add(self._grades, self._moments, *self.groups.members(rows), kinds, grades, averaged)
            self._add_to_grid(values["x_px"], values["y_px"], 1 - values["confidence"])
            sampled = values["id"] % step == 0
            samples.append(np.stack([each[sampled] for each in (*values.values(), kinds)], dtype=np.float64))
        self.sample = dict(zip((*SAMPLED, "type"), np.hstack(samples), strict=True))
        self._name_figures()

    def _add_to_grid(self, x: NDArray[np.floating], y: NDArray[np.floating], doubt: NDArray[np.floating]) -> None:
        shown, (height, width) = self.ground.shown, self.counts.shape
        rows = ((y - shown.top) * height / shown.shape[0]).astype(int).clip(0, height - 1)
        columns = ((x - shown.left) * width / shown.shape[1]).astype(int).clip(0, width - 1)
        self.counts += np.bincount(rows * width + columns, minlength=height * width).reshape(height, width)
        self.doubts += np.bincount(rows * width + columns, doubt, height * width).reshape(height, width)

    def _name_figures(self) -> None:
        """Each mean and spread as (name, its type's number or -1 for all nuclei, its column's number)."""
        means = [(each.mean, each.spread, -1, k) for k, each in enumerate(AVERAGED)]
        for number, name in enumerate(self.types):
            for k, each in enumerate(AVERAGED):
                if each.by_type:
                    means += [(type_figure(name, each.mean), each.spread and type_figure(name, each.spread), number, k)]
        self._means = [(mean, number, k) for mean, _, number, k in means]
        self._spreads = [(spread, number, k) for _, spread, number, k in means if spread]
        named = self.types or USUAL_TYPES
        self._shares = [(type_figure(name, "percent"), type_figure(name, "per_mm2")) for name in named]
        self.morphometry_by_type = {name for name, number, _ in self._means + self._spreads if number >= 0}

    def sums(self, group: int, hot_spot_percent: float | None) -> Sums:
        grades, tissue_mm2 = self._grades[group], self.groups.tissue_mm2[group]
        moments = [*self._moments[group].tolist(), self._moments[group].sum(0).tolist()]
        counts, epithelial = grades.sum(1).tolist(), epithelial_number(self.types)
        sums = Sums(sum(counts), tissue_mm2, grades=grades.sum(0)[:GRADES].tolist(), hot_spot_percent=hot_spot_percent)
        for number, (percent, density) in enumerate(self._shares):
            sums.ratios[percent] = [100 * counts[number], sums.nuclei] if self.types else [0, 0]
            sums.ratios[density] = [counts[number], tissue_mm2] if self.types else [0, 0]
        sums.ratios |= {name: moments[number][k][1::-1] for name, number, k in self._means}
        sums.spreads = {name: moments[number][k] for name, number, k in self._spreads}
        if epithelial is not None:
            sums.epithelial_grades = grades[epithelial, :GRADES].tolist()
        return sums


@jit
def _add(
    counts: NDArray[np.int64],
    moments: NDArray[np.float64],
    rows: NDArray[np.int64],
    groups: NDArray[np.int64],
    types: NDArray[np.int32],
    grades: NDArray[np.int64],
    values: NDArray[np.float32],
) -> None:
    for pair in range(len(rows)):
        row, group = rows[pair], groups[pair]
        counts[group, types[row], grades[row]] += 1
        for k in range(len(values)):
            value = np.float64(values[k, row])
            if not np.isnan(value):
                moments[group, types[row], k, 0] += 1
                moments[group, types[row], k, 1] += value
                moments[group, types[row], k, 2] += value * value
