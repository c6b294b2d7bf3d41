"""Polygons around shapes. Coordinates are pixel corners: columns 10 to 19 span x = 10 to 20."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wsiseg.nuclei.jit import jit

Ring = NDArray[np.int32]

TOLERANCES_PX = (1.0, 0.7)
MAX_AREA_ERROR = 0.04


class Outlines(NamedTuple):
    """Shape i's closed outline is `vertices[starts[i]:starts[i + 1]]`. The smooth sizes are in µm and µm²."""

    starts: NDArray[np.int32]
    vertices: NDArray[np.int32]
    smooth_length: NDArray[np.float64]
    smooth_area: NDArray[np.float64]


@jit
def outline(
    boxes: NDArray[np.int32], starts: NDArray[np.int32], runs: NDArray[np.uint16], mpp_x: float, mpp_y: float
) -> Outlines:
    """The outlines of shapes that are not empty."""
    ring_starts, lengths, areas = np.zeros(len(boxes) + 1, np.int32), np.empty(len(boxes)), np.empty(len(boxes))
    vertices = np.empty((4 * len(runs) + len(boxes), 2), np.int32)
    for i in range(len(boxes)):
        own, pixels = runs[starts[i] : starts[i + 1]], 0.0
        for k in range(len(own)):
            pixels += own[k, 2] - own[k, 1]
        ring = trace(own, boxes[i, 2] - boxes[i, 0], boxes[i, 3] - boxes[i, 1])
        lengths[i], areas[i] = smooth_size(ring, mpp_x, mpp_y)
        ring = simplify(ring, pixels)
        for k in range(len(ring)):
            for j in range(2):
                vertices[ring_starts[i] + k, j] = ring[k, j] + boxes[i, j]
        ring_starts[i + 1] = ring_starts[i] + len(ring)
    return Outlines(ring_starts, vertices[: ring_starts[-1]], lengths, areas)


@jit
def trace(runs: NDArray[np.uint16], width: int, height: int) -> Ring:
    """(n + 1, 2) closed ring of (x, y) with one vertex for each pixel edge around a solid shape."""
    bitmap, edges = np.zeros((height + 2, width + 2), np.uint8), np.int64(0)
    for k in range(len(runs)):
        bitmap[runs[k, 0] + 1, runs[k, 1] + 1 : runs[k, 2] + 1] = 1
        edges += 2 * (np.int64(runs[k, 2]) - np.int64(runs[k, 1])) + 2
    ring = np.empty((edges + 1, 2), np.int32)
    x, y, dx, dy, count = np.int64(runs[0, 1]), np.int64(0), 1, 0, 0
    while True:
        ring[count, 0], ring[count, 1] = x, y
        if count and x == ring[0, 0] and y == ring[0, 1]:
            return ring[: count + 1]
        count += 1
        x, y = x + dx, y + dy
        # The shape stays on the right: look at the pixels ahead to the left and to the right.
        if bitmap[y + ((dy - dx + 1) >> 1), x + ((dx + dy + 1) >> 1)]:
            dx, dy = dy, -dx
        elif not bitmap[y + ((dy + dx + 1) >> 1), x + ((dx - dy + 1) >> 1)]:
            dx, dy = -dy, dx


@jit
def smooth_size(ring: Ring, mpp_x: float, mpp_y: float) -> tuple[float, float]:
    """(perimeter, area) in µm of a traced ring once its staircase is smoothed away."""
    count = len(ring) - 1
    points = np.empty((count, 2))
    for i in range(count):
        a, b, c = i - 2 + count * (i < 2), i - 1 + count * (i < 1), i + 2 - count * (i + 2 > count)
        d = i + 3 - count * (i + 3 > count)
        for j in range(2):
            near = 5 * (ring[i, j] + ring[i + 1, j]) + 3 * (ring[b, j] + ring[c, j]) + ring[a, j] + ring[d, j]
            points[i, j] = near / 18 * (mpp_y if j else mpp_x)
    perimeter = area = 0.0
    for i in range(count):
        x, y, last_x, last_y = points[i, 0], points[i, 1], points[i - 1, 0], points[i - 1, 1]
        perimeter += np.sqrt((x - last_x) ** 2 + (y - last_y) ** 2)
        area += last_x * y - x * last_y
    return perimeter, area / 2


@jit
def simplify(ring: Ring, area: float) -> Ring:
    """The ring with as few vertices as leave it valid, within a pixel of where it was, and of nearly the same area."""
    corners = np.empty_like(ring)
    count = 0
    for i in range(len(ring)):
        if i == 0 or i == len(ring) - 1 or _side(ring, i - 1, i, i + 1):
            corners[count, 0], corners[count, 1] = ring[i, 0], ring[i, 1]
            count += 1
    for tolerance in TOLERANCES_PX:
        simpler = _douglas_peucker(corners[:count], tolerance)
        doubled = 0
        for i in range(1, len(simpler) - 1):
            doubled += _side(simpler, np.int64(0), i, i + 1)  # type: ignore[arg-type]
        if abs(doubled / 2 - area) <= MAX_AREA_ERROR * area and _is_simple(simpler):
            return simpler
    return corners[:count]


@jit
def _side(ring: Ring, a: int, b: int, c: int) -> int:
    """Twice the signed area of a triangle of vertices."""
    x, y = ring[a, 0], ring[a, 1]
    return int((ring[b, 0] - x) * (ring[c, 1] - y) - (ring[b, 1] - y) * (ring[c, 0] - x))


@jit
def _douglas_peucker(ring: Ring, tolerance: float) -> Ring:
    kept, ends = np.empty_like(ring), np.empty(len(ring), np.int64)
    kept[0, 0], kept[0, 1] = ring[0, 0], ring[0, 1]
    ends[0], ends[1] = len(ring) - 1, len(ring) // 2
    count, waiting, start = 1, 2, 0
    while waiting:
        end, farthest, most = ends[waiting - 1], 0, 0.0
        dx, dy = ring[end, 0] - ring[start, 0], ring[end, 1] - ring[start, 1]
        length = dx * dx + dy * dy
        for i in range(start + 1, end):
            x, y = ring[i, 0] - ring[start, 0], ring[i, 1] - ring[start, 1]
            along = x * dx + y * dy
            distance = float(x * dy - y * dx) ** 2 + float(max(-along, along - length, 0)) ** 2
            if distance > most:
                farthest, most = i, distance
        if most > tolerance * tolerance * length:
            ends[waiting] = farthest
            waiting += 1
        else:
            kept[count, 0], kept[count, 1] = ring[end, 0], ring[end, 1]
            count, waiting, start = count + 1, waiting - 1, end
    return kept[:count]


@jit
def _is_simple(ring: Ring) -> bool:
    """Whether no two edges meet except at the vertex that they share. May reject edges that are merely in line."""
    edges = len(ring) - 1
    for i in range(edges):
        for j in range(i + 2, edges - (i == 0)):
            if (
                _side(ring, i, i + 1, j) * _side(ring, i, i + 1, j + 1) <= 0
                and _side(ring, j, j + 1, i) * _side(ring, j, j + 1, i + 1) <= 0
            ):
                return False
    return edges >= 3
