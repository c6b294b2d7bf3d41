"""The hot spots of a slide and of its groups of nuclei: among epithelial cells, if the model tells them apart."""

from collections.abc import Sequence

import numpy as np

from wsiseg.geometry import Pair
from wsiseg.measurements.hot_spot import CELLS, hot_spot
from wsiseg.results.groups import Groups
from wsiseg.results.summary import HotSpot
from wsiseg.results.table import NucleusTable
from wsiseg.results.tally import epithelial_number, type_numbers
from wsiseg.segmentation.table import column


def hot_spots(table: NucleusTable, mpp: Pair, types: Sequence[str], groups: Groups | None = None) -> dict[int, HotSpot]:
    """By the number of each group that has cells enough. Without `groups`, only the slide's, under 0."""
    epithelial, by_region = epithelial_number(types), groups is not None and len(groups) > 1
    cells, rows_of, groups_of, count = [np.zeros((3, 0), np.float32)], [], [], 0
    for rows in table.batches(["x_px", "y_px", "positivity", "cell_type", *["regions"] * by_region]):
        counted = ~np.isnan(column(rows, "positivity"))
        rows = rows.filter(counted if epithelial is None else counted & (type_numbers(rows, types) == epithelial))
        x, y = column(rows, "x_px") * mpp[0], column(rows, "y_px") * mpp[1]
        cells.append(np.stack([x, y, column(rows, "positivity")], dtype=np.float32))
        if groups is not None and by_region:
            pairs = groups.members(rows)
            rows_of.append((pairs.rows + count).astype(np.int32))
            groups_of.append(pairs.groups.astype(np.int32))
        count += len(rows)
    x_um, y_um, grade = np.hstack(cells)

    members = [np.arange(count, dtype=np.int32)]
    if rows_of:
        numbers = np.concatenate(groups_of)
        members = np.split(np.concatenate(rows_of)[np.argsort(numbers, kind="stable")], np.cumsum(np.bincount(numbers)))
    found, known = {}, {}
    for group, own in enumerate(members):
        if len(own) >= CELLS:
            # A region, its class and the slide often hold the very same cells.
            key = hash(own.tobytes())
            if key not in known:
                known[key] = hot_spot(x_um[own].astype(float), y_um[own].astype(float), grade[own] > 0)
            if spot := known[key]:
                x_px, y_px, radius = round(spot.x / mpp[0], 1), round(spot.y / mpp[1], 1), round(spot.radius, 2)
                among = "all" if epithelial is None else types[epithelial]
                found[group] = HotSpot(x_px=x_px, y_px=y_px, radius_um=radius, percent=spot.percent, among=among)
    return found
