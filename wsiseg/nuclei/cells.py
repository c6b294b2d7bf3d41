"""Cell outlines: each nucleus grown by a radius, up to a straight wall halfway to each neighbour.

A wall depends on its two nuclei alone, so a slide may be worked through in any pieces. The walled shape is convex.
Where a nucleus crosses a wall, as those that touch do, the cell's edge is made to follow the nucleus instead.
"""

import numpy as np
import shapely
from numpy.typing import NDArray

from wsiseg.geometry import Box, Pair
from wsiseg.nuclei.jit import jit

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Polygons = NDArray[np.object_]

# A wall faces one of these directions. Opposite ones are half the list apart.
ANGLES = np.linspace(0, 2 * np.pi, 72, endpoint=False)
DIRECTIONS = np.c_[np.cos(ANGLES), np.sin(ANGLES)]
# A free cell has a corner in every third direction, which keeps it within 1% of the radius.
CORNER_STEP = 3
# Corners are rounded as QuPath rounds them. Cells keep that far from a wall, so that rounding never takes them over.
DECIMALS = 2
GRID_PX = 10.0**-DECIMALS
# A nucleus with more of its hull than this outside it is grown as it is, and not as its hull.
MAX_HOLLOW_SHARE = 0.15


def grow(
    starts: NDArray[np.int32], vertices: NDArray[np.number], wanted: Indices, radius_um: float, mpp: Pair, canvas: Box
) -> Polygons:
    """The cells of the `wanted` nuclei, on the canvas. Nucleus i's ring is `vertices[starts[i]:starts[i + 1]]`.

    The nuclei are in the order of their ids, and include all within twice the radius of a wanted one. What two
    nuclei's outlines share goes to the earlier.
    """
    nuclei = _polygons(starts, vertices)
    margin = np.tile(2 * radius_um / np.array(mpp), 2) * (-1, -1, 1, 1)
    cell, neighbour = shapely.STRtree(nuclei).query(shapely.box(*(shapely.bounds(nuclei[wanted]) + margin).T))
    is_other = wanted[cell] != neighbour
    cell, neighbour = cell[is_other], neighbour[is_other]

    reach, tips = _extremes(starts, np.multiply(vertices, mpp, dtype=np.float64), DIRECTIONS)
    gaps, limits = _walls(reach, wanted, cell, neighbour, GRID_PX * max(mpp))
    right_down_left_up = limits[:, :: len(DIRECTIONS) // 4]
    edges = np.array([canvas.right, canvas.bottom, -canvas.left, -canvas.top]) * np.tile(mpp, 2)
    np.minimum(right_down_left_up, edges, out=right_down_left_up)
    corners = tips[wanted, ::CORNER_STEP] + radius_um * DIRECTIONS[::CORNER_STEP]
    cell_starts, walled = _clipped(corners, limits, DIRECTIONS)
    cells = _polygons(cell_starts, (walled / mpp).round(DECIMALS))

    own = nuclei[wanted]
    unsound = ~shapely.is_valid(cells)  # Rounding can fold two corners that nearly meet.
    cells[unsound] = shapely.convex_hull(cells[unsound])
    cells[~(shapely.area(cells) > 0)] = shapely.Polygon()
    is_hollow = shapely.area(own) < (1 - MAX_HOLLOW_SHARE) * shapely.area(shapely.convex_hull(own))
    cells[is_hollow] = shapely.intersection(cells[is_hollow], _buffered(own[is_hollow], radius_um, mpp))
    sticks_out = ~shapely.covers(cells, own)
    cells[sticks_out] = shapely.union(cells[sticks_out], own[sticks_out])
    crossing = gaps < 0
    _give_way(cells, own, cell[crossing], nuclei[neighbour[crossing]], neighbour[crossing] > wanted[cell[crossing]])

    is_reshaped = is_hollow | sticks_out
    is_reshaped[cell[crossing]] = True
    cells[is_reshaped] = _one_piece(_rounded(cells[is_reshaped]), own[is_reshaped])
    return cells


def _polygons(starts: NDArray[np.integer], vertices: NDArray[np.number]) -> Polygons:
    offsets = starts, np.arange(len(starts))
    return np.asarray(shapely.from_ragged_array(shapely.GeometryType.POLYGON, vertices.astype(np.float64), offsets))


def _buffered(nuclei: Polygons, radius_um: float, mpp: Pair) -> Polygons:
    grown = shapely.buffer(shapely.transform(nuclei, lambda xy: xy * mpp), radius_um, quad_segs=6)
    return np.asarray(shapely.transform(grown, lambda xy: xy / mpp))


def _give_way(cells: Polygons, own: Polygons, cell: Indices, others: Polygons, is_later: NDArray[np.bool_]) -> None:
    """Cut from each `cell` the neighbouring nucleus in `others`. Each round takes one neighbour of every cell."""
    is_shared = is_later & shapely.intersects(own[cell], others)
    others[is_shared] = shapely.difference(others[is_shared], own[cell[is_shared]])
    rounds = np.arange(len(cell)) - np.searchsorted(cell, cell)
    for number in range(rounds.max(initial=-1) + 1):
        now = rounds == number
        cells[cell[now]] = shapely.difference(cells[cell[now]], others[now])


def _rounded(cells: Polygons) -> Polygons:
    """Plain rounding is ten times as fast as `set_precision`, and seldom breaks a polygon."""
    rounded = np.asarray(shapely.transform(cells, lambda xy: xy.round(DECIMALS)))
    broken = ~shapely.is_valid(rounded)
    rounded[broken] = shapely.set_precision(cells[broken], GRID_PX)
    return rounded


def _one_piece(cells: Polygons, own: Polygons) -> Polygons:
    """A neighbour may cut a piece off. The piece with most of the nucleus is the cell."""
    for index in np.flatnonzero((shapely.get_type_id(cells) != shapely.GeometryType.POLYGON) | shapely.is_empty(cells)):
        pieces = [piece for piece in shapely.get_parts(cells[index]) if piece.area]
        cells[index] = max(pieces, key=lambda piece: piece.intersection(own[index]).area, default=own[index])
    return cells


@jit
def _extremes(starts: NDArray[np.int32], vertices: Floats, directions: Floats) -> tuple[Floats, Floats]:
    """How far each nucleus reaches in each direction, and the vertex that does."""
    count = len(starts) - 1
    reach, tips = np.full((count, len(directions)), -np.inf), np.empty((count, len(directions), 2))
    for i in range(count):
        for k in range(len(directions)):
            tip = starts[i]
            for v in range(starts[i], starts[i + 1]):
                along = vertices[v, 0] * directions[k, 0] + vertices[v, 1] * directions[k, 1]
                if along > reach[i, k]:
                    reach[i, k], tip = along, v
            tips[i, k, 0], tips[i, k, 1] = vertices[tip, 0], vertices[tip, 1]
    return reach, tips


@jit
def _walls(reach: Floats, wanted: Indices, cell: Indices, neighbour: Indices, margin: float) -> tuple[Floats, Floats]:
    """(the widest gap between each pair, how far each cell may reach in each direction).

    A wall stands in the middle of that gap, which is negative where no straight line parts the two.
    """
    count = reach.shape[1]
    gaps, limits = np.full(len(cell), -np.inf), np.full((len(wanted), count), np.inf)
    for pair in range(len(cell)):
        own, other = wanted[cell[pair]], neighbour[pair]
        first, second, best = min(own, other), max(own, other), 0  # Both cells must settle a tie alike.
        for k in range(count):
            gap = -reach[second, (k + count // 2) % count] - reach[first, k]
            if gap > gaps[pair]:
                gaps[pair], best = gap, k
        facing = best if own == first else (best + count // 2) % count
        limits[cell[pair], facing] = min(limits[cell[pair], facing], reach[own, facing] + gaps[pair] / 2 - margin)
    return gaps, limits


@jit
def _clipped(corners: Floats, limits: Floats, directions: Floats) -> tuple[Indices, Floats]:
    """(starts, vertices): closed rings of convex polygons, cut at their limits. One that is all cut away is a dot."""
    most = corners.shape[1] + len(directions) + 1
    starts, vertices = np.zeros(len(corners) + 1, np.int64), np.empty((len(corners) * most, 2))
    ring, cut = np.empty((2 * most, 2)), np.empty((2 * most, 2))
    for i in range(len(corners)):
        size = corners.shape[1]
        ring[:size] = corners[i]
        for k in range(len(directions)):
            if limits[i, k] < np.inf:
                size = _clip(ring[:size], directions[k, 0], directions[k, 1], limits[i, k], cut)
                ring, cut = cut, ring
        if size < 3:
            size = 3
            ring[:size] = corners[i, 0]
        vertices[starts[i] : starts[i] + size] = ring[:size]
        vertices[starts[i] + size] = ring[0]
        starts[i + 1] = starts[i] + size + 1
    return starts, vertices[: starts[-1]]


@jit
def _clip(ring: Floats, dx: float, dy: float, limit: float, cut: Floats) -> int:
    """Write into `cut` the part of a convex ring that is within the limit, and give its size."""
    size = 0
    for v in range(len(ring)):
        last_x, last_y, x, y = ring[v - 1, 0], ring[v - 1, 1], ring[v, 0], ring[v, 1]
        before, beyond = last_x * dx + last_y * dy - limit, x * dx + y * dy - limit
        if (before > 0) != (beyond > 0):
            share = before / (before - beyond)
            cut[size, 0], cut[size, 1] = last_x + share * (x - last_x), last_y + share * (y - last_y)
            size += 1
        if beyond <= 0:
            cut[size, 0], cut[size, 1] = x, y
            size += 1
    return size
