"""Chromatin texture, at one pixel size whatever the scan's and the model's.

Within a nucleus, haematoxylin is read from brightness. Most scanners store colour at half the resolution, and unmixing
it moved contrast by up to 40% between a 40x field and its 20x copy.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.measurements.inputs import Values, Window
from wsiseg.measurements.staining import DENSITY, HAEMATOXYLIN
from wsiseg.nuclei.instances import extents
from wsiseg.nuclei.jit import jit
from wsiseg.slides.slide import SCALE_TOLERANCE

TEXTURE_MPP = 0.5
DISTANCE_PX = 2
LEVELS = 32
LEVEL_DENSITY = 0.0625
OUTSIDE = LEVELS
# A centre paler than this has no haematoxylin to compare the rim with.
MIN_CENTRE_DENSITY = 0.05
# For each grey value, the amount of haematoxylin that is as dark, and its level.
AMOUNTS = DENSITY / np.dot((0.299, 0.587, 0.114), HAEMATOXYLIN)
LEVEL_OF = (AMOUNTS / LEVEL_DENSITY).clip(0, LEVELS - 1).astype(np.uint8)


def chromatin(window: Window) -> Values:
    """Haralick's features of one symmetric co-occurrence matrix, pooled over rows and columns, and rim over centre."""
    grey, labels, boxes = _at_texture_size(window)
    contrast, homogeneity, entropy, rim, centre = _chromatin(grey, labels, window.chosen, boxes).T
    return {
        "texture_contrast": contrast,
        "texture_homogeneity": homogeneity,
        "texture_entropy": entropy,
        "texture_rim_ratio": rim / np.where(centre >= MIN_CENTRE_DENSITY, centre, np.nan),
    }


def _at_texture_size(window: Window) -> tuple[NDArray[np.uint8], NDArray[np.int32], NDArray[np.int64]]:
    """(grey, labels, boxes) on a grid laid from the slide's corner, so that tiles agree."""
    grey = np.asarray(cv2.cvtColor(window.rgb, cv2.COLOR_RGB2GRAY), np.uint8)
    steps = TEXTURE_MPP / window.mpp[0], TEXTURE_MPP / window.mpp[1]
    if all(abs(step - 1) <= SCALE_TOLERANCE + 1e-6 for step in steps):
        return grey, window.found.labels, window.boxes
    place = window.place
    grid = place.scale(1 / steps[0], 1 / steps[1])
    x = ((np.arange(grid.left, grid.right) + 0.5) * steps[0] - place.left).clip(0, place.shape[1] - 0.5)
    y = ((np.arange(grid.top, grid.bottom) + 0.5) * steps[1] - place.top).clip(0, place.shape[0] - 0.5)
    labels = np.ascontiguousarray(window.found.labels[y.astype(int)][:, x.astype(int)])
    map_x, map_y = np.meshgrid(*((np.rint((each - 0.5) * 32) / 32).astype(np.float32) for each in (x, y)))
    resampled = cv2.remap(grey, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    boxes = extents(labels, len(window.found.confidence) - 1)[window.chosen, :4]
    return np.asarray(resampled, np.uint8), labels, np.ascontiguousarray(boxes)


@jit
def _chromatin(
    grey: NDArray[np.uint8], labels: NDArray[np.int32], chosen: NDArray[np.intp], boxes: NDArray[np.int64]
) -> NDArray[np.float64]:
    """(n, 5): contrast, homogeneity, entropy, and the mean amount in the rim and in the centre."""
    found, apart = np.empty((len(chosen), 5)), DISTANCE_PX
    pairs, seen = np.zeros(LEVELS * LEVELS, np.int32), np.empty(LEVELS * LEVELS + 1, np.uint32)
    logs = np.log(np.arange(1.0, 257.0))
    for i in range(len(chosen)):
        left, top = boxes[i, 0], boxes[i, 1]
        levels = _levels(grey, labels, chosen[i], left, top, boxes[i, 2] - left, boxes[i, 3] - top)
        kinds, pixels, central, total, central_total = 0, 0, 0, 0.0, 0.0
        for y in range(levels.shape[0] - 2 * apart):
            for x in range(levels.shape[1] - 2 * apart):
                here = levels[y + apart, x + apart]
                if here == OUTSIDE:
                    continue
                right, below = levels[y + apart, x + 2 * apart], levels[y + 2 * apart, x + apart]
                is_central = (right | below | levels[y + apart, x] | levels[y, x + apart]) < OUTSIDE
                amount = AMOUNTS[grey[np.uintp(top + y), np.uintp(left + x)]]
                pixels, total = pixels + 1, total + amount
                central, central_total = central + is_central, central_total + is_central * amount
                for there in (right, below):
                    if there != OUTSIDE:
                        pair = np.uint32(min(here, there) * LEVELS + max(here, there))
                        seen[np.uintp(kinds)] = pair
                        kinds += pairs[pair] == 0
                        pairs[pair] += 1

        count, contrast, homogeneity, information = 0.0, 0.0, 0.0, 0.0
        for k in range(kinds):
            pair = seen[k]
            times, difference = pairs[pair], np.int64(pair % LEVELS) - np.int64(pair // LEVELS)
            pairs[pair] = 0
            count += times
            contrast += times * difference**2
            homogeneity += times / (1 + difference**2)
            # The symmetric matrix holds a pair of equal levels twice in one cell, and any other once in each of two.
            cell = times * (1 + (difference == 0))
            information += times * (logs[cell - 1] if cell <= len(logs) else np.log(cell))
        found[i, 0], found[i, 1] = contrast / count, homogeneity / count
        found[i, 2] = np.log(2 * count) - information / count
        found[i, 3], found[i, 4] = (total - central_total) / (pixels - central), central_total / central
    return found


@jit
def _levels(
    grey: NDArray[np.uint8], labels: NDArray[np.int32], label: int, left: int, top: int, width: int, height: int
) -> NDArray[np.uint8]:
    """A nucleus's levels, with a margin of `OUTSIDE`. Its own pixels are first smoothed by (1, 2, 1) both ways.

    Without that, the features would measure the scanner's sharpness and compression.
    """
    # Each of the nucleus's pixels is its grey value with a 1 above it, so that one sum gives the total and the weight.
    own = np.zeros((height + 2, width + 2), np.int32)
    for y in range(height):
        for x in range(width):
            row, column = np.uintp(top + y), np.uintp(left + x)
            own[y + 1, x + 1] = (grey[row, column] + (1 << 16)) * (labels[row, column] == label)
    levels = np.full((height + 2 * DISTANCE_PX, width + 2 * DISTANCE_PX), OUTSIDE, np.uint8)
    for y in range(height):
        before, middle = 0, own[y, 1] + 2 * own[y + 1, 1] + own[y + 2, 1]
        for x in range(width):
            after = own[y, x + 2] + 2 * own[y + 1, x + 2] + own[y + 2, x + 2]
            total, before, middle = before + 2 * middle + after, middle, after
            smooth = np.uint8(np.float32(total & 0xFFFF) / np.float32(max(total >> 16, 1)) + np.float32(0.5))
            levels[y + DISTANCE_PX, x + DISTANCE_PX] = LEVEL_OF[smooth] if own[y + 1, x + 1] else OUTSIDE
    return levels
