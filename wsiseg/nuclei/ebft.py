"""Edge bridge and fill: close the gaps in a nucleus's outline, then fill it."""

import numpy as np
from numpy.typing import NDArray

from wsiseg.nuclei.instances import extents
from wsiseg.nuclei.jit import jit
from wsiseg.nuclei.shapes import Bitmap, fill_holes

RADIUS_UM = 1.0  # The paper's disc of radius 4 px, at 40x.
ROUNDS = 3


def _thinning_tables() -> NDArray[np.bool_]:
    """(2, 256): whether each pass of Guo and Hall's thinning removes a pixel, by its neighbours from east on."""
    x = [(np.arange(256) >> bit) & 1 == 1 for bit in range(8)] * 2
    crossings = np.sum([~x[i] & (x[i + 1] | x[i + 2]) for i in (0, 2, 4, 6)], 0)
    pairs = np.minimum(*(np.sum([x[i] | x[i + 1] for i in range(first, 8, 2)], 0) for first in (0, 1)))
    removable = (crossings == 1) & (pairs >= 2) & (pairs <= 3)
    return np.stack([removable & ~((x[i + 1] | x[i + 2] | ~x[i + 7]) & x[i]) for i in (0, 4)])


THINNING = _thinning_tables()


def bridge_and_fill_all(labels: NDArray[np.int32], mpp: float) -> NDArray[np.int32]:
    """Bridge and fill each nucleus on its own. They gain only background, so none is ever merged with another."""
    result = labels.copy()
    _each(labels, extents(labels, int(labels.max())), max(round(RADIUS_UM / mpp), 1), result)
    return result


@jit
def _each(labels: NDArray[np.int32], boxes: NDArray[np.int64], radius: int, result: NDArray[np.int32]) -> None:
    pad = radius + 2
    for label in range(1, len(boxes)):
        left, top, right, bottom = boxes[label, 0], boxes[label, 1], boxes[label, 2], boxes[label, 3]
        bitmap, entries = np.zeros((bottom - top + 2 * pad, right - left + 2 * pad), np.uint8), np.int64(0)
        for y in range(pad, pad + bottom - top):
            for x in range(pad, pad + right - left):
                if labels[y + top - pad, x + left - pad] == label:
                    bitmap[y, x] = 1
                    entries += 2 - np.int64(bitmap[y, x - 1]) - np.int64(bitmap[y - 1, x])
        if entries == right - left + bottom - top:
            continue  # One run in every row and column: there is no gap or hole.
        filled = _bridge_and_fill(bitmap, radius)
        for y in range(top, bottom):
            for x in range(left, right):
                if filled[y - top + pad, x - left + pad] and not result[y, x]:
                    result[y, x] = label


@jit
def _bridge_and_fill(bitmap: Bitmap, radius: int) -> Bitmap:
    height, width = bitmap.shape
    edge = np.zeros_like(bitmap)
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            if bitmap[y, x] and not (bitmap[y - 1, x] & bitmap[y + 1, x] & bitmap[y, x - 1] & bitmap[y, x + 1]):
                edge[y, x] = 1
    for _ in range(ROUNDS):
        edge = _dilate(edge, radius)
        thin(edge, bitmap)
    for y in range(height):
        for x in range(width):
            edge[y, x] |= bitmap[y, x]
    return fill_holes(edge)


@jit
def _dilate(bitmap: Bitmap, radius: int) -> Bitmap:
    """Dilate by a disc, keeping the border empty."""
    height, width = bitmap.shape
    result = np.zeros_like(bitmap)
    for y in range(height):
        for x in range(width):
            if bitmap[y, x]:
                for row in range(max(y - radius, 1), min(y + radius + 1, height - 1)):
                    half = int(np.sqrt(radius * radius - (row - y) ** 2))
                    for column in range(max(x - half, 1), min(x + half + 1, width - 1)):
                        result[row, column] = 1
    return result


@jit
def thin(bitmap: Bitmap, anchor: Bitmap) -> None:
    """Thin in place to lines, never removing a pixel of `anchor`: bridges then span its gaps instead of drifting."""
    flat, width = bitmap.reshape(-1), bitmap.shape[1]
    loose, doomed, count = np.empty(bitmap.size, np.int64), np.empty(bitmap.size, np.int64), 0
    for here, fixed in enumerate(anchor.reshape(-1)):
        if flat[here] and not fixed:
            loose[count] = here
            count += 1
    idle = side = 0
    while idle < 2:
        removed = kept = 0
        for here in loose[:count]:
            up, down = here - width, here + width
            code = flat[here + 1] | flat[up + 1] << 1 | flat[up] << 2 | flat[up - 1] << 3
            code |= flat[here - 1] << 4 | flat[down - 1] << 5 | flat[down] << 6 | flat[down + 1] << 7
            if THINNING[side, code]:
                doomed[removed] = here
                removed += 1
            else:
                loose[kept] = here
                kept += 1
        for here in doomed[:removed]:
            flat[here] = 0
        count, side, idle = kept, 1 - side, 0 if removed else idle + 1
