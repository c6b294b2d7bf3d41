"""Which regions hold which nuclei. A region holds a nucleus whose centre lies in it or on its edge."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray


class Pairs(NamedTuple):
    """Nucleus `rows[i]` belongs to `groups[i]`. No pair comes twice, and they are sorted by row, then by group."""

    rows: NDArray[np.int64]
    groups: NDArray[np.int64]

    @classmethod
    def distinct(cls, rows: NDArray[np.integer], groups: NDArray[np.integer]) -> Pairs:
        keys = np.sort(rows.astype(np.int64) << 32 | groups)
        keys = keys[np.diff(keys, prepend=-1) > 0]
        return cls(keys >> 32, keys & 0xFFFFFFFF)

    def regrouped(self, new: NDArray[np.int64]) -> Pairs:
        """With group i replaced by `new[i]`, or left out if that is negative."""
        groups = new[self.groups]
        return self.distinct(self.rows[groups >= 0], groups[groups >= 0])

    def starts(self, count: int) -> NDArray[np.int64]:
        """Row i of `count` has the pairs from `starts[i]` to `starts[i + 1]`."""
        return np.concatenate([[0], np.cumsum(np.bincount(self.rows, minlength=count))])


def members(polygons: Sequence[shapely.Geometry], x: NDArray[np.floating], y: NDArray[np.floating]) -> Pairs:
    """Each polygon is tried only on the points within its bounds, so that thousands of regions cost little."""
    rows, groups = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    if len(x):
        left, top, right, bottom = shapely.bounds(polygons).reshape(-1, 4).T
        by_x = np.argsort(x)
        firsts, ends = np.searchsorted(x[by_x], left), np.searchsorted(x[by_x], right, side="right")
        for index in np.flatnonzero((ends > firsts) & (top <= y.max()) & (bottom >= y.min())).tolist():
            near = by_x[firsts[index] : ends[index]]
            near = near[(y[near] >= top[index]) & (y[near] <= bottom[index])]
            shapely.prepare(polygons[index])
            rows.append(near[shapely.intersects_xy(polygons[index], x[near], y[near])])
            groups.append(np.full(len(rows[-1]), index))
    return Pairs.distinct(np.concatenate(rows), np.concatenate(groups))


def held(polygons: Sequence[shapely.Geometry], x: NDArray[np.floating], y: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Whether any polygon holds each point."""
    return np.bincount(members(polygons, x, y).rows, minlength=len(x)) > 0
