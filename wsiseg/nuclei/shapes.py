"""Nuclei as runs of level-0 pixels, so that no full-resolution label image is needed to measure or store them.

Every shape is one 4-connected piece without holes. Its outline along pixel edges is therefore a valid polygon.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wsiseg.geometry import Box
from wsiseg.nuclei.instances import Instances
from wsiseg.nuclei.jit import jit

Bitmap = NDArray[np.uint8]


class Shapes(NamedTuple):
    """Shape i has `boxes[i]` and `runs[starts[i]:starts[i + 1]]`: (row, first column, end column) within that box."""

    boxes: NDArray[np.int32]
    starts: NDArray[np.int32]
    runs: NDArray[np.uint16]


def enlarge(
    instances: Instances,
    chosen: NDArray[np.intp],
    boxes: NDArray[np.int64],
    window: Box,
    scale: tuple[float, float],
    canvas: Box,
) -> Shapes:
    """Level-0 shapes of the `chosen` labels, whose `boxes` are in the pixels of `window`. A shape may be empty.

    `scale` is level-0 pixels per model pixel. The field is interpolated before it is thresholded.
    """
    area = window.scale(*scale) & canvas
    ratios, origin = np.tile(scale, 2), np.tile(area[:2], 2)
    reach = (boxes + np.tile(window[:2], 2) + (-0.5, -0.5, 0.5, 0.5)) * ratios
    reach = (np.rint(reach) - origin).clip(0, np.tile(area.shape[::-1], 2)).astype(np.int32)

    def samples(
        start: int, end: int, ratio: float, first: int, size: int
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        position = ((np.arange(start, end) + 0.5) / ratio - 0.5).clip(first, first + size - 1)
        before = np.floor(position).clip(max=first + size - 2)
        return (before - first).astype(np.int32), (position - before).astype(np.float32)

    columns = samples(area.left, area.right, scale[0], window.left, window.shape[1])
    rows = samples(area.top, area.bottom, scale[1], window.top, window.shape[0])
    found, starts, runs = _enlarge(instances.labels, instances.field, chosen, reach, *columns, *rows)
    return Shapes((found + origin).astype(np.int32), starts, runs)


@jit
def _enlarge(
    labels: NDArray[np.int32],
    field: NDArray[np.float32],
    chosen: NDArray[np.intp],
    reach: NDArray[np.int32],
    columns: NDArray[np.int32],
    across: NDArray[np.float32],
    rows: NDArray[np.int32],
    down: NDArray[np.float32],
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.uint16]]:
    taken = np.zeros((len(rows), len(columns) // 64 + 1), np.uint64)  # A bit for each pixel.
    boxes, starts = np.zeros((len(chosen), 4), np.int32), np.zeros(len(chosen) + 1, np.int32)
    runs = np.empty((len(chosen) * 32, 3), np.uint16)
    for i in range(len(chosen)):
        left, top, right, bottom = reach[i, 0], reach[i, 1], reach[i, 2], reach[i, 3]
        bitmap = np.zeros((bottom - top + 2, right - left + 2), np.uint8)
        _draw(bitmap, labels, field, chosen[i], columns[left:right], across[left:right], rows[top:bottom], down[top:])
        box, found = solid_runs(bitmap)
        if not _take(taken, found, left + box[0] - 1, top + box[1] - 1):
            for y in range(top, bottom):
                for x in range(left, right):
                    if taken[y, x >> 6] >> np.uint64(x & 63) & np.uint64(1):
                        bitmap[y - top + 1, x - left + 1] = 0
            box, found = solid_runs(bitmap)
            if not _take(taken, found, left + box[0] - 1, top + box[1] - 1):
                found = found[:0]  # Only a filled hole can clash now: this shape surrounds an earlier one.
        left, top = left + box[0] - 1, top + box[1] - 1
        if starts[i] + len(found) > len(runs):
            runs = np.concatenate((runs, np.empty((len(runs) + len(found), 3), np.uint16)))
        for k in range(len(found)):
            for j in range(3):
                runs[starts[i] + k, j] = found[k, j]
        starts[i + 1] = starts[i] + len(found)
        boxes[i, 0], boxes[i, 1] = left, top
        boxes[i, 2], boxes[i, 3] = left + box[2] - box[0], top + box[3] - box[1]
    return boxes, starts, runs[: starts[-1]]


@jit
def _draw(
    bitmap: Bitmap,
    labels: NDArray[np.int32],
    field: NDArray[np.float32],
    label: int,
    columns: NDArray[np.int32],
    across: NDArray[np.float32],
    rows: NDArray[np.int32],
    down: NDArray[np.float32],
) -> None:
    """Set a label's pixels within the bitmap's border. Each lies between four of the model's, after (row, column).

    Among four of the label's own it is set. On the edge the field must be positive, and the label must have at least
    half of the weight that any label has. Only the edge is interpolated, so what kind each cell is is found first.
    """
    if not len(columns):
        return
    one, last_row = np.float32(1), -1
    first, own = columns[0], np.empty(columns[-1] - columns[0] + 2, np.uint8)
    inner, edge, edges = np.empty(len(columns), np.uint8), np.empty(len(columns) + 1, np.uintp), 0
    for y in range(len(rows)):
        row, below, v = np.uintp(rows[y]), np.uintp(rows[y] + 1), down[y]
        if rows[y] != last_row:
            last_row, edges = rows[y], 0
            for k in range(len(own)):
                own[k] = (labels[row, np.uintp(first + k)] == label) + (labels[below, np.uintp(first + k)] == label)
            for x in range(len(columns)):
                count = own[np.uintp(columns[x] - first)] + own[np.uintp(columns[x] - first + 1)]
                inner[x], edge[np.uintp(edges)] = count == 4, x
                edges += (count & 3) != 0
        for x in range(len(columns)):
            bitmap[y + 1, x + 1] = inner[x]
        for k in range(edges):
            at = edge[k]
            column, beside, u = np.uintp(columns[at]), np.uintp(columns[at] + 1), across[at]
            a, b, c, d = labels[row, column], labels[row, beside], labels[below, column], labels[below, beside]
            wa, wb, wc, wd = (one - u) * (one - v), u * (one - v), (one - u) * v, u * v
            value = wa * field[row, column] + wb * field[row, beside]
            value += wc * field[below, column] + wd * field[below, beside]
            mine = wa * (a == label) + wb * (b == label) + wc * (c == label) + wd * (d == label)
            claimed = wa * (a != 0) + wb * (b != 0) + wc * (c != 0) + wd * (d != 0)
            bitmap[y + 1, at + np.uintp(1)] = (value > 0) & (mine + mine >= claimed)


@jit
def _take(taken: NDArray[np.uint64], runs: NDArray[np.uint16], left: int, top: int) -> bool:
    """Set the bits of the runs' pixels, unless any of them is set already."""
    everything = ~np.uint64(0)
    for is_setting in (False, True):
        for k in range(len(runs)):
            row, first, last = top + runs[k, 0], left + runs[k, 1], left + runs[k, 2] - 1
            for word in range(first >> 6, (last >> 6) + 1):
                bits = everything << np.uint64(max(first - 64 * word, 0))
                bits &= everything >> np.uint64(max(64 * word + 63 - last, 0))
                if is_setting:
                    taken[row, word] |= bits
                elif taken[row, word] & bits:
                    return False
    return True


@jit
def solid_runs(bitmap: Bitmap) -> tuple[tuple[int, int, int, int], NDArray[np.uint16]]:
    """(box, runs) of the largest piece of `bitmap`, with its holes filled. The bitmap needs an empty border."""
    runs = _runs(bitmap)
    # One run a row, each touching the last, is already a solid piece. Most nuclei are.
    for k in range(1, len(runs)):
        if runs[k, 0] != runs[k - 1, 0] + 1 or runs[k, 1] >= runs[k - 1, 2] or runs[k, 2] <= runs[k - 1, 1]:
            if not _is_tree(runs):
                runs = _runs(fill_holes(largest_piece(bitmap)))
            break
    if not len(runs):
        return (0, 0, 0, 0), runs
    left, top, right, bottom = np.int64(runs[0, 1]), np.int64(runs[0, 0]), np.int64(0), np.int64(runs[-1, 0]) + 1
    for k in range(len(runs)):
        left, right = min(left, np.int64(runs[k, 1])), max(right, np.int64(runs[k, 2]))
    for k in range(len(runs)):
        runs[k, 0] -= top
        runs[k, 1] -= left
        runs[k, 2] -= left
    return (int(left), int(top), int(right), int(bottom)), runs


@jit
def _is_tree(runs: NDArray[np.uint16]) -> bool:
    """Whether the runs join into one piece with no loop, and none meet only at a corner. Then there is no hole."""
    parents, joins = np.arange(len(runs)), 0
    for k in range(len(runs)):
        for above in range(k - 1, -1, -1):
            if runs[above, 0] + 1 < runs[k, 0]:
                break
            overlap = np.int64(min(runs[k, 2], runs[above, 2])) - np.int64(max(runs[k, 1], runs[above, 1]))
            if runs[above, 0] < runs[k, 0] and overlap >= 0:
                root = above
                while parents[root] != root:
                    root = parents[root]
                if not overlap or root == k:
                    return False
                parents[root], joins = k, joins + 1
    return joins == len(runs) - 1


@jit
def _runs(bitmap: Bitmap) -> NDArray[np.uint16]:
    """(row, first column, end column). The border is empty, so changes of value along the rows come in pairs."""
    flat, width = bitmap.reshape(-1), bitmap.shape[1]
    changes, count = np.empty(len(flat), np.uint32), 0
    for k in range(width, len(flat) - width):
        changes[np.uintp(count)] = k
        count += flat[np.uintp(k)] != flat[np.uintp(k - 1)]
    runs, row = np.empty((count // 2, 3), np.uint16), 0
    for k in range(len(runs)):
        while changes[2 * k] >= (row + 1) * width:
            row += 1
        runs[k, 0], runs[k, 1], runs[k, 2] = row, changes[2 * k] - row * width, changes[2 * k + 1] - row * width
    return runs


@jit
def _flood(pieces: NDArray[np.int32], stack: NDArray[np.int32], width: int, start: int, mark: int) -> int:
    """Give `mark` to the 4-connected pixels of a flat image that are like the one at `start`; count them."""
    old, size, waiting = pieces[start], 0, 1
    stack[0], pieces[start] = start, mark
    while waiting:
        waiting -= 1
        here = stack[waiting]
        size += 1
        for there in (here - 1, here + 1, here - width, here + width):
            if 0 <= there < len(pieces) and pieces[there] == old:
                pieces[there], stack[waiting] = mark, there
                waiting += 1
    return size


@jit
def _marked(pieces: NDArray[np.int32], mark: int, equal: bool, shape: tuple[int, ...]) -> Bitmap:
    bitmap = np.empty(len(pieces), np.uint8)
    for i in range(len(pieces)):
        bitmap[i] = (pieces[i] == mark) == equal
    return bitmap.reshape(shape)


@jit
def largest_piece(bitmap: Bitmap) -> Bitmap:
    """The largest 4-connected piece of a bitmap with an empty border."""
    pieces, stack = bitmap.ravel().astype(np.int32), np.empty(bitmap.size, np.int32)
    best, most = -1, 0
    for start in range(len(pieces)):
        if pieces[start] == 1:
            size = _flood(pieces, stack, bitmap.shape[1], start, start + 2)
            if size > most:
                best, most = start + 2, size
    return _marked(pieces, best, np.bool_(True), bitmap.shape)  # type: ignore[arg-type]


@jit
def fill_holes(bitmap: Bitmap) -> Bitmap:
    """Fill whatever is not 4-connected to the empty border."""
    pieces, stack = bitmap.ravel().astype(np.int32), np.empty(bitmap.size, np.int32)
    _flood(pieces, stack, bitmap.shape[1], np.int64(0), np.int64(2))  # type: ignore[arg-type]
    return _marked(pieces, np.int64(2), np.bool_(False), bitmap.shape)  # type: ignore[arg-type]


def paint(shapes: Shapes, values: NDArray[np.integer], box: Box, step: int = 1) -> NDArray[np.int32]:
    """The shapes as a label image of `box`. With `step`, its pixel (x, y) is level-0 pixel (x * step, y * step)."""
    image = np.zeros(box.shape, np.int32)
    _paint(*shapes, np.asarray(values, np.int32), image, box.left * step, box.top * step, step.bit_length() - 1)
    return image


@jit
def _paint(
    boxes: NDArray[np.int32],
    starts: NDArray[np.int32],
    runs: NDArray[np.uint16],
    values: NDArray[np.int32],
    image: NDArray[np.int32],
    left: int,
    top: int,
    shift: int,
) -> None:
    height, width = image.shape
    spare = (1 << shift) - 1
    for i in range(len(boxes)):
        x, y = boxes[i, 0] - left, boxes[i, 1] - top
        if boxes[i, 2] <= left or boxes[i, 3] <= top or x >= width << shift or y >= height << shift:
            continue
        for k in range(starts[i], starts[i + 1]):
            row = y + runs[k, 0]
            if not row & spare and 0 <= row >> shift < height:
                first, end = (x + runs[k, 1] + spare) >> shift, (x + runs[k, 2] + spare) >> shift
                image[row >> shift, max(first, 0) : max(end, 0)] = values[i]
