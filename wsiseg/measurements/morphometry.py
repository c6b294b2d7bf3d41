"""The size, shape and staining of nuclei."""

import math

import numpy as np
from numpy.typing import NDArray

from wsiseg.nuclei.jit import jit
from wsiseg.nuclei.outlines import simplify, smooth_size, trace
from wsiseg.nuclei.shapes import Shapes
from wsiseg.nuclei.stain import basis

Columns = dict[str, NDArray[np.floating]]

# QuPath's default H&E vectors and base-10 density, so that the figures mean what they do there.
QUPATH_UNMIX = np.linalg.inv(basis((0.651, 0.701, 0.290), (0.216, 0.801, 0.558)))[:2]
QUPATH_DENSITY = np.log10(255 / np.arange(256).clip(1))


def measure(shapes: Shapes, mpp: tuple[float, float]) -> tuple[Columns, NDArray[np.int32], NDArray[np.int32]]:
    """(columns, starts, vertices): measurements; shape i's closed outline is `vertices[starts[i]:starts[i + 1]]`."""
    sums, starts, vertices = _measure(*shapes, *mpp)
    pixels, x, y, xx, yy, xy, perimeter, smooth_area, hull = sums.T
    x, y = x / pixels, y / pixels
    xx, yy = (xx / pixels - x * x) * mpp[0] ** 2, (yy / pixels - y * y) * mpp[1] ** 2
    xy = (xy / pixels - x * y) * mpp[0] * mpp[1]
    spread = np.hypot((xx - yy) / 2, xy)
    major, minor = ((xx + yy) / 2 + spread).clip(1e-12), ((xx + yy) / 2 - spread).clip(0)
    sizes = {
        "area_um2": pixels * mpp[0] * mpp[1],
        "perimeter_um": perimeter,
        "major_axis_um": 4 * np.sqrt(major),
        "minor_axis_um": 4 * np.sqrt(minor),
        "orientation_deg": np.degrees(np.arctan2(2 * xy, xx - yy) / 2),
        "eccentricity": np.sqrt(1 - minor / major),
        "circularity": 4 * np.pi * smooth_area / perimeter**2,
        "solidity": pixels / hull,
    }
    centres = {"x_px": x + 0.5 + shapes.boxes[:, 0], "y_px": y + 0.5 + shapes.boxes[:, 1]}
    return centres | {name: values.astype(np.float32) for name, values in sizes.items()}, starts, vertices


@jit
def _measure(
    boxes: NDArray[np.int32], starts: NDArray[np.int32], runs: NDArray[np.uint16], mpp_x: float, mpp_y: float
) -> tuple[NDArray[np.float64], NDArray[np.int32], NDArray[np.int32]]:
    sums, ring_starts = np.zeros((len(boxes), 9)), np.zeros(len(boxes) + 1, np.int32)
    vertices = np.empty((4 * len(runs) + len(boxes), 2), np.int32)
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
        height = boxes[i, 3] - boxes[i, 1]
        ring = trace(own, boxes[i, 2] - boxes[i, 0], height)
        sums[i, 6], sums[i, 7] = smooth_size(ring, mpp_x, mpp_y)
        sums[i, 8] = _hull_pixels(own, height)
        ring = simplify(ring, sums[i, 0])
        for k in range(len(ring)):
            for j in range(2):
                vertices[ring_starts[i] + k, j] = ring[k, j] + boxes[i, j]
        ring_starts[i + 1] = ring_starts[i] + len(ring)
    return sums, ring_starts, vertices[: ring_starts[-1]]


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


def staining(rgb: NDArray[np.uint8], labels: NDArray[np.int32], count: int) -> Columns:
    """By label, in unnormalised pixels: each stain's mean and standard deviation, and red density over green."""
    pixels, *sums, red, green = _stain_sums(rgb, labels, count, QUPATH_DENSITY, QUPATH_UNMIX).T
    columns: Columns = {"red_over_green": red / green.clip(1e-6)}
    for name, total, squares in (("haematoxylin", *sums[:2]), ("eosin", *sums[2:])):
        mean = total / pixels.clip(1)
        columns[f"{name}_mean"] = mean.astype(np.float32)
        columns[f"{name}_std"] = np.sqrt((squares / pixels.clip(1) - mean**2).clip(0)).astype(np.float32)
    return columns


@jit
def _stain_sums(
    rgb: NDArray[np.uint8],
    labels: NDArray[np.int32],
    count: int,
    table: NDArray[np.float64],
    unmix: NDArray[np.floating],
) -> NDArray[np.float64]:
    sums = np.zeros((count + 1, 7))
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            label = labels[y, x]
            if label:
                red, green, blue = table[rgb[y, x, 0]], table[rgb[y, x, 1]], table[rgb[y, x, 2]]
                sums[label, 0] += 1
                sums[label, 5] += red
                sums[label, 6] += green
                for stain in range(2):
                    amount = unmix[stain, 0] * red + unmix[stain, 1] * green + unmix[stain, 2] * blue
                    sums[label, 1 + 2 * stain] += amount
                    sums[label, 2 + 2 * stain] += amount * amount
    return sums
