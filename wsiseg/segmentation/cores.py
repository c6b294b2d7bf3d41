"""Covering tissue with the tiles that cost least. A tile costs its pixels, glass and halo included, and a fixed sum."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.geometry import Box, Pair
from wsiseg.slides.tissue import Mask

# Cuts are made on a grid of this many steps to a tile's side.
STEPS = 8
MIN_STEP_PX = 32
# A low tile may be this many times as long as the tile size, if it has no more pixels than a square one.
LONGEST = 2
# Starting, storing and joining a tile takes about as long as this many pixels.
FIXED_PIXELS = 200_000


@dataclass(frozen=True)
class _Prices:
    """Lengths are in steps of the grid. `side` is a square tile's, and `halo` counts both sides."""

    side: int
    halo: float
    fixed: float

    def of(self, box: Box) -> float:
        return (box.shape[0] + self.halo) * (box.shape[1] + self.halo) + self.fixed

    def longest(self, height: int) -> int:
        room = (self.side + self.halo) ** 2 / (height + self.halo) - self.halo
        return min(int(room + 1e-6), LONGEST * self.side)


def cores_for(wanted: Mask, canvas: Box, to_thumbnail: Pair, tile_size: int, halo: int) -> list[Box]:
    """Boxes of a view that do not overlap and that cover what is `wanted` on the thumbnail, row by row."""
    steps = min(STEPS, max(tile_size // MIN_STEP_PX, 1))
    step = tile_size // steps
    prices = _Prices(steps, 2 * halo / step, FIXED_PIXELS / step**2)
    grid = _coarsened(wanted, canvas, to_thumbnail, step)
    cores = []
    for island in _islands(grid, Box(0, 0, *grid.shape[::-1])):
        own = grid[island.within()]
        across = _in_bands(own, prices)
        down = [Box(top, left, bottom, right) for left, top, right, bottom in _in_bands(own.T, prices)]
        for box in min(across, down, key=lambda boxes: sum(map(prices.of, boxes))):
            for part in _split(own, box, prices):
                core = part.moved(island.left, island.top).scale(step, step) & canvas
                around = _around(wanted, core.scale(*to_thumbnail))
                cores.append(core & around.scale(1 / to_thumbnail[0], 1 / to_thumbnail[1]))
    return sorted((core for core in cores if not core.empty), key=lambda core: (core.top // tile_size, core.left))


def _coarsened(wanted: Mask, canvas: Box, to_thumbnail: Pair, step: int) -> Mask:
    """For each square of `step` pixels of the view, whether any of it is wanted."""

    def edges(pixels: int, scale: float, most: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        lines = np.arange(math.ceil(pixels / step) + 1) * step * scale
        return np.floor(lines[:-1]).astype(int).clip(0, most), np.ceil(lines[1:]).astype(int).clip(0, most)

    left, right = edges(canvas.right, to_thumbnail[0], wanted.shape[1])
    top, bottom = edges(canvas.bottom, to_thumbnail[1], wanted.shape[0])
    sums = cv2.integral(wanted.view(np.uint8))
    rows = sums[bottom] - sums[top]
    return np.asarray(rows[:, right] > rows[:, left])


def _around(mask: Mask, box: Box) -> Box:
    """The smallest box around what is true within a box."""
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask[box.within()]).view(np.uint8))
    return Box(x, y, x + width, y + height).moved(box.left, box.top)


def _runs(line: Mask) -> list[tuple[int, int]]:
    """(start, end) of each stretch that is true."""
    padded = np.zeros(len(line) + 2, bool)
    padded[1:-1] = line
    edges = np.flatnonzero(padded[1:] != padded[:-1]).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _islands(grid: Mask, box: Box) -> Iterator[Box]:
    """The parts of a box that straight lanes of glass separate."""
    own = grid[box.within()]
    rows, columns = _runs(own.max(1)), _runs(own.max(0))
    if len(rows) == len(columns) == 1:
        yield _around(grid, box)
    elif len(rows) > 1:
        for top, bottom in rows:
            yield from _islands(grid, box._replace(top=box.top + top, bottom=box.top + bottom))
    else:
        for left, right in columns:
            yield from _islands(grid, box._replace(left=box.left + left, right=box.left + right))


def _in_bands(grid: Mask, prices: _Prices) -> list[Box]:
    """The cheapest cover by bands of rows, by dynamic programming. Each stretch of a band is cut into equal tiles."""
    # For each row: the cost of all above it, and the top and the stretches of the last band there.
    best: list[tuple[float, int, list[tuple[int, int]]]] = [(0, 0, [])]
    for bottom in range(1, len(grid) + 1):
        choices, line = [], np.zeros(grid.shape[1], bool)
        for top in range(bottom - 1, max(bottom - prices.side, 0) - 1, -1):
            line |= grid[top]
            runs, height, longest = _runs(line), bottom - top + prices.halo, prices.longest(bottom - top)
            tiles = sum(-((left - right) // longest) for left, right in runs)
            cost = height * (np.count_nonzero(line) + tiles * prices.halo) + tiles * prices.fixed
            choices.append((round(best[top][0] + cost, 6), top, runs))
        best.append(min(choices))
    boxes, bottom = [], len(grid)
    while bottom:
        _, top, runs = best[bottom]
        for left, right in runs:
            count = math.ceil((right - left) / prices.longest(bottom - top))
            cuts = [left + (right - left) * index // count for index in range(count + 1)]
            boxes += [_around(grid, Box(start, top, end, bottom)) for start, end in pairwise(cuts)]
        bottom = top
    return boxes


def _split(grid: Mask, box: Box, prices: _Prices) -> list[Box]:
    """A box, cut in two again and again while that leaves out enough glass to pay for the halos."""
    if grid[box.within()].all():
        return [box]
    cuts = [(box._replace(right=x), box._replace(left=x)) for x in range(box.left + 1, box.right)]
    cuts += [(box._replace(bottom=y), box._replace(top=y)) for y in range(box.top + 1, box.bottom)]
    halves = min(([_around(grid, half) for half in cut] for cut in cuts), key=lambda two: sum(map(prices.of, two)))
    if sum(map(prices.of, halves)) >= prices.of(box):
        return [box]
    return [part for half in halves for part in _split(grid, half, prices)]
