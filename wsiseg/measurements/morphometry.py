"""The place, size and shape of nuclei."""

import math

import numpy as np
from numpy.typing import NDArray

from wsiseg.measurements.inputs import Shaped, Values
from wsiseg.nuclei.jit import jit


def size_and_shape(nuclei: Shaped) -> Values:
    (mpp_x, mpp_y), outlines, boxes = nuclei.mpp, nuclei.outlines, nuclei.shapes.boxes
    pixels, x, y, xx, yy, xy, hull = _sums(*nuclei.shapes).T
    x, y = x / pixels, y / pixels
    xx, yy = (xx / pixels - x * x) * mpp_x**2, (yy / pixels - y * y) * mpp_y**2
    xy = (xy / pixels - x * y) * mpp_x * mpp_y
    spread = np.hypot((xx - yy) / 2, xy)
    major, minor = ((xx + yy) / 2 + spread).clip(1e-12), ((xx + yy) / 2 - spread).clip(0)
    return {
        "x_px": x + 0.5 + boxes[:, 0],
        "y_px": y + 0.5 + boxes[:, 1],
        "area_um2": pixels * mpp_x * mpp_y,
        "perimeter_um": outlines.smooth_length,
        "major_axis_um": 4 * np.sqrt(major),
        "minor_axis_um": 4 * np.sqrt(minor),
        "orientation_deg": np.degrees(np.arctan2(2 * xy, xx - yy) / 2),
        "eccentricity": np.sqrt(1 - minor / major),
        "circularity": 4 * np.pi * outlines.smooth_area / outlines.smooth_length**2,
        "solidity": pixels / hull,
    }


def outline_length(nuclei: Shaped) -> Values:
    """Of the polygon as it is stored, corners and all, which is what QuPath measures."""
    starts, vertices = nuclei.outlines.starts, nuclei.outlines.vertices
    across, down = (np.diff(vertices[:, axis]) * nuclei.mpp[axis] for axis in range(2))
    travelled = np.r_[0, np.cumsum(np.sqrt(across**2 + down**2))]
    return {"outline_length_um": travelled[starts[1:] - 1] - travelled[starts[:-1]]}


@jit
def _sums(boxes: NDArray[np.int32], starts: NDArray[np.int32], runs: NDArray[np.uint16]) -> NDArray[np.float64]:
    """(n, 7): each shape's pixels, their sums of x, y, x², y² and xy, and the pixels of its convex hull."""
    sums = np.zeros((len(boxes), 7))
    for i in range(len(boxes)):
        own = runs[starts[i] : starts[i + 1]]
        for k in range(len(own)):
            y, first, end = float(own[k, 0]), float(own[k, 1]), float(own[k, 2])
            count, middle = end - first, (first + end - 1) / 2
            sums[i, 0] += count
            sums[i, 1] += count * middle
            sums[i, 2] += count * y
            sums[i, 3] += count * (middle * middle + (count * count - 1) / 12)
            sums[i, 4] += count * y * y
            sums[i, 5] += count * middle * y
        sums[i, 6] = _hull_pixels(own, boxes[i, 3] - boxes[i, 1])
    return sums


@jit
def _hull_pixels(runs: NDArray[np.uint16], height: int) -> int:
    """How many pixel centres lie in the convex hull of a shape's pixel centres."""
    total = height
    reach, hull = np.empty(height, np.int64), np.empty(height, np.int64)
    for side in range(2):  # The right side, then the left side mirrored.
        reach[:] = -(1 << 20)
        for k in range(len(runs)):
            reach[runs[k, 0]] = max(reach[runs[k, 0]], -np.int64(runs[k, 1]) if side else np.int64(runs[k, 2]) - 1)
        count = 0
        for y in range(height):
            while count > 1:
                a, b = hull[count - 2], hull[count - 1]
                if (reach[b] - reach[a]) * (y - a) > (reach[y] - reach[a]) * (b - a):
                    break
                count -= 1
            hull[count] = y
            count += 1
        total += reach[0]
        for k in range(1, count):
            a, b = hull[k - 1], hull[k]
            for y in range(a + 1, b + 1):
                total += reach[a] + math.floor((reach[b] - reach[a]) * (y - a) / (b - a))
    return total
