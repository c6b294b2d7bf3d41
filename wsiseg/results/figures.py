"""A slide's figures, and those of its regions and pools, from its table."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from wsiseg.geometry import Box
from wsiseg.results import cases
from wsiseg.results.hot_spots import hot_spots
from wsiseg.results.spreadsheet import write_csv
from wsiseg.results.summary import ALL, DAB_OUTSIDE_PERCENT, REGIONS, Pool, Region, Summary
from wsiseg.results.sums import Figures, Sums, rounded
from wsiseg.results.tally import Tally
from wsiseg.segmentation.table import column

EXACT_NEIGHBOURS = 5000
NEIGHBOUR_SQUARES = 24
NEIGHBOUR_SQUARE_UM = 200
NEIGHBOUR_MARGIN_UM = 100
# What a region's row starts with. A TMA core's metadata follow, under names that no other column has.
REGION_COLUMNS = ("region", "class", "nuclei", "region_mm2")


def add_figures(summary: Summary, tally: Tally, spacing_um: NDArray[np.float64], folder: Path) -> None:
    """Fill in all that `summary` says of the nuclei, and write the table of regions into `folder`."""
    ground, groups = tally.ground, tally.groups
    spots = hot_spots(tally.table, ground.mpp, tally.types, groups) if summary.assay == "ihc" else {}

    def sums(group: int) -> Sums:
        return tally.sums(group, spots[group].percent if group in spots else None)

    medians = {"median_area_um2": _median(tally.sample["area_um2"]), "median_neighbour_um": _median(spacing_um)}
    summary.nuclei, summary.hot_spot = len(tally.table), spots.get(0)
    of_pixels = {"pen_mm2": groups.slide.pen_mm2, DAB_OUTSIDE_PERCENT: summary.figures.get(DAB_OUTSIDE_PERCENT)}
    summary.figures = _by_type_last(sums(0).figures() | rounded(medians | of_pixels), tally)
    summary.pools = [
        Pool(case=owner.case, core=owner.core, region_class=name, sums=sums(group))
        for group, (owner, name) in enumerate(groups.pools, groups.first_pool)
    ] or [Pool(region_class=ALL, sums=sums(0))] * (not ground.regions)
    summary.regions = []
    if not ground.regions:
        return
    names = list(_by_type_last(sums(0).figures(), tally))
    has_cores = any(region.is_core for region in ground.regions)
    ours = [*REGION_COLUMNS, *["case", "missing"] * has_cores, *names]
    taken = {*ours, *cases.REGION_COLUMNS}
    metadata = {key: f"core_{key}" if key in taken else key for region in ground.regions for key in region.metadata}

    def rows() -> Iterator[dict[str, object]]:
        for group, region in enumerate(ground.regions, 1):
            own = sums(group)
            figures = {} if region.is_missing else rounded({"region_mm2": ground.mm2(region.polygon)}) | own.figures()
            # The morphometry of each type is left to the CSV: with thousands of regions it would swell the summary.
            record = Region(
                name=region.name,
                kind=region.kind,
                nuclei=None if region.is_missing else own.nuclei,
                figures={name: value for name, value in figures.items() if name not in tally.morphometry_by_type},
                is_core=region.is_core,
                is_missing=region.is_missing,
                case=region.case,
                metadata=region.metadata,
            )
            summary.regions.append(record)
            row = {"region": region.name, "class": region.kind, "nuclei": record.nuclei, **figures}
            if region.is_core:
                row |= {"case": region.case, "missing": region.is_missing}
            yield row | {metadata[key]: value for key, value in region.metadata.items()}

    write_csv(folder / REGIONS, rows(), [*ours, *metadata.values()], only=True)


def _by_type_last(figures: Figures, tally: Tally) -> Figures:
    return dict(sorted(figures.items(), key=lambda item: item[0] in tally.morphometry_by_type))


def _median(values: NDArray[np.floating]) -> float | None:
    return float(np.median(values)) if len(values) else None


def neighbour_distances(tally: Tally) -> NDArray[np.float64]:
    """µm from centre to nearest centre: for all nuclei of a small slide, else for some around evenly chosen ones."""
    x, y, mpp = tally.sample["x_px"], tally.sample["y_px"], tally.ground.mpp
    if len(x) < 2:
        return np.zeros(0)
    if len(tally.table) <= EXACT_NEIGHBOURS:
        return _nearest(np.c_[x, y] * mpp, slice(None))
    distances = []
    for index in np.linspace(0, len(x) - 1, NEIGHBOUR_SQUARES).astype(int):
        centre = Box(*(int(x[index]), int(y[index])) * 2)
        around = centre.grow(round((NEIGHBOUR_SQUARE_UM / 2 + NEIGHBOUR_MARGIN_UM) / min(mpp)))
        nuclei = tally.table.within(around, ["x_px", "y_px"])
        points = np.c_[column(nuclei, "x_px") - x[index], column(nuclei, "y_px") - y[index]] * mpp
        # The same number from each square, as the squares already fall where nuclei are many.
        central = np.flatnonzero(np.abs(points).max(1) < NEIGHBOUR_SQUARE_UM / 2)
        distances.append(_nearest(points, central[np.linspace(0, len(central) - 1, 100).astype(int)]))
    return np.concatenate(distances)


def _nearest(xy: NDArray[np.float64], chosen: slice | NDArray[np.intp]) -> NDArray[np.float64]:
    points = shapely.points(xy)
    tree = shapely.STRtree(points)
    return np.asarray(tree.query_nearest(points[chosen], return_distance=True, exclusive=True, all_matches=False)[1])
