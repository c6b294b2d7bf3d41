"""A slide's figures, gathered in one pass over its nuclei with memory that does not grow with their number."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from wsiseg.geometry import Box
from wsiseg.results.summary import Figures, Region
from wsiseg.segmentation.ownership import region_members
from wsiseg.segmentation.plan import TISSUE, Plan, Survey
from wsiseg.segmentation.table import column
from wsiseg.slides.annotations import inside

AVERAGED = ("area_um2", "circularity", "eccentricity", "solidity", "haematoxylin_mean", "eosin_mean", "confidence")
MAX_SAMPLE = 100_000
NEIGHBOUR_SQUARES = 24
NEIGHBOUR_SQUARE_UM = 200
NEIGHBOUR_MARGIN_UM = 100
# The density map has at most this many cells on a side, and none smaller than this.
GRID_CELLS = 128
MIN_CELL_UM = 40

# All nuclei that touch a level-0 box.
Nearby = Callable[[Box], pa.RecordBatch]


class Tally:
    """Exact sums for the slide and each region, counts on a grid, and an even sample for medians and histograms."""

    def __init__(self, survey: Survey, batches: Iterable[pa.RecordBatch], total: int) -> None:
        plan = survey.plan
        self.survey, self.total = survey, total
        self.shown = shown_box(survey)
        side_um = max(
            max(self.shown.shape[1] * plan.mpp[0], self.shown.shape[0] * plan.mpp[1]) / GRID_CELLS, MIN_CELL_UM
        )
        sizes = self.shown.shape[0] * plan.mpp[1], self.shown.shape[1] * plan.mpp[0]
        grid = (max(round(sizes[0] / side_um), 1), max(round(sizes[1] / side_um), 1))
        self.cell_mm2 = sizes[0] * sizes[1] / grid[0] / grid[1] / 1e6
        self.counts, self.doubts = np.zeros(grid), np.zeros(grid)
        # For the slide, then each region: the count, the sum of squared areas, and the sums of `AVERAGED`.
        self._sums = np.zeros((1 + len(survey.regions), 2 + len(AVERAGED)))
        step, samples = total // MAX_SAMPLE + 1, [np.zeros((2 + len(AVERAGED), 0))]
        for nuclei in batches:
            values = np.stack([column(nuclei, name) for name in ("x_px", "y_px", *AVERAGED)], dtype=np.float64)
            samples.append(values[:, column(nuclei, "id") % step == 0])
            terms = np.vstack([np.ones(len(nuclei)), values[2] ** 2, values[2:]])
            self._sums[0] += terms.sum(1)
            for index, members in enumerate(region_members(survey.regions, nuclei), 1):
                self._sums[index] += terms[:, members].sum(1)
            rows = ((values[1] - self.shown.top) * grid[0] / self.shown.shape[0]).astype(int).clip(0, grid[0] - 1)
            columns = ((values[0] - self.shown.left) * grid[1] / self.shown.shape[1]).astype(int).clip(0, grid[1] - 1)
            np.add.at(self.counts, (rows, columns), 1)
            np.add.at(self.doubts, (rows, columns), 1 - values[-1])
        self.sample = dict(zip(("x_px", "y_px", *AVERAGED), np.hstack(samples), strict=True))

    def figures(self, spacing_um: NDArray[np.float64]) -> Figures:
        plan = self.survey.plan
        return rounded(
            _averages(self._sums[0], plan.tissue_mm2)
            | {"median_area_um2": _median(self.sample["area_um2"]), "median_neighbour_um": _median(spacing_um)}
            | {"pen_mm2": plan.pen_mm2}
        )

    def regions(self) -> list[Region]:
        found, plan = [], self.survey.plan
        for region, sums in zip(self.survey.regions, self._sums[1:], strict=True):
            area = region.polygon.area * plan.mpp[0] * plan.mpp[1] / 1e6
            figures = {"region_mm2": area} | _averages(sums, area * self._tissue_share(region.polygon))
            found.append(Region(name=region.name, kind=region.kind, nuclei=int(sums[0]), figures=rounded(figures)))
        return found

    def _tissue_share(self, polygon: shapely.Geometry) -> float:
        if polygon.is_empty:
            return 0
        cover, scale = self.survey.cover, self.survey.plan.thumbnail_scale
        box = Box(*polygon.bounds).scale(1 / scale[0], 1 / scale[1]) & Box(0, 0, *cover.shape[::-1])
        within = cover[box.within()][inside(polygon, box, scale)]
        return float((within == TISSUE).mean()) if len(within) else 1


def shown_box(survey: Survey) -> Box:
    """The level-0 box that overviews show: the slide, without the unscanned white around it."""
    plan, scanned = survey.plan, survey.thumbnail[..., 1] < 255
    rows, columns = np.flatnonzero(scanned.any(1)).tolist(), np.flatnonzero(scanned.any(0)).tolist()
    if not rows:
        return plan.canvas
    return Box(columns[0], rows[0], columns[-1] + 1, rows[-1] + 1).scale(*plan.thumbnail_scale) & plan.canvas


def _averages(sums: NDArray[np.float64], tissue_mm2: float) -> Figures:
    count, squares, *totals = sums.tolist()
    figures: Figures = {"tissue_mm2": tissue_mm2, "nuclei_per_mm2": count / tissue_mm2 if tissue_mm2 else None}
    for name, total in zip(AVERAGED, totals, strict=True):
        figures[f"mean_{name.removesuffix('_mean')}"] = total / count if count else None
    figures["area_cv"] = max(squares * count / totals[0] ** 2 - 1, 0) ** 0.5 if count > 1 else None
    return figures


def _median(values: NDArray[np.floating]) -> float | None:
    return float(np.median(values)) if len(values) else None


def rounded(figures: Figures) -> Figures:
    return {name: None if value is None else float(f"{value:.6g}") for name, value in figures.items()}


def neighbour_distances(plan: Plan, tally: Tally, nearby: Nearby) -> NDArray[np.float64]:
    """µm from centre to nearest centre: for all nuclei of a small slide, else for some around evenly chosen ones."""
    x, y = tally.sample["x_px"], tally.sample["y_px"]
    if len(x) < 2:
        return np.zeros(0)
    if tally.total <= 5000:
        return _nearest(np.c_[x, y] * plan.mpp, slice(None))
    distances = []
    for index in np.linspace(0, len(x) - 1, NEIGHBOUR_SQUARES).astype(int):
        centre = Box(*(int(x[index]), int(y[index])) * 2)
        nuclei = nearby(centre.grow(round((NEIGHBOUR_SQUARE_UM / 2 + NEIGHBOUR_MARGIN_UM) / min(plan.mpp))))
        points = np.c_[column(nuclei, "x_px") - x[index], column(nuclei, "y_px") - y[index]] * plan.mpp
        # The same number from each square, as the squares already fall where nuclei are many.
        central = np.flatnonzero(np.abs(points).max(1) < NEIGHBOUR_SQUARE_UM / 2)
        distances.append(_nearest(points, central[np.linspace(0, len(central) - 1, 100).astype(int)]))
    return np.concatenate(distances)


def _nearest(xy: NDArray[np.float64], chosen: slice | NDArray[np.intp]) -> NDArray[np.float64]:
    points = shapely.points(xy)
    tree = shapely.STRtree(points)
    return np.asarray(tree.query_nearest(points[chosen], return_distance=True, exclusive=True, all_matches=False)[1])
