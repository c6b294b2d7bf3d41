"""Chromatin texture, from haematoxylin at one pixel size whatever the scan's and the model's."""

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.measurements.inputs import Values, Window
from wsiseg.measurements.staining import Lookup, lookups
from wsiseg.nuclei.instances import extents
from wsiseg.nuclei.jit import jit
from wsiseg.slides.slide import SCALE_TOLERANCE

TEXTURE_MPP = 0.5
# Pairs lie 1 µm apart. Closer ones would measure the scanner's sharpness and compression.
DISTANCE_PX = 2
LEVELS = 32
LEVEL_DENSITY = 0.0625
# A centre paler than this has no haematoxylin to compare the rim with.
MIN_CENTRE_DENSITY = 0.05
OUTSIDE = LEVELS


def chromatin(window: Window) -> Values:
    """Haralick's features of one symmetric co-occurrence matrix, pooled over rows and columns, and rim over centre."""
    rgb, labels, boxes = _at_texture_size(window)
    contrast, homogeneity, entropy, rim, centre = _chromatin(
        rgb, labels, window.chosen, boxes, lookups(window.assay)[0]
    ).T
    return {
        "texture_contrast": contrast,
        "texture_homogeneity": homogeneity,
        "texture_entropy": entropy,
        "texture_rim_ratio": rim / np.where(centre >= MIN_CENTRE_DENSITY, centre, np.nan),
    }


def _at_texture_size(window: Window) -> tuple[NDArray[np.uint8], NDArray[np.int32], NDArray[np.int64]]:
    """(rgb, labels, boxes) on a grid laid from the slide's corner, so that tiles agree."""
    steps = TEXTURE_MPP / window.mpp[0], TEXTURE_MPP / window.mpp[1]
    if all(abs(step - 1) <= SCALE_TOLERANCE + 1e-6 for step in steps):
        return window.rgb, window.found.labels, window.boxes
    place = window.place
    grid = place.scale(1 / steps[0], 1 / steps[1])
    x = ((np.arange(grid.left, grid.right) + 0.5) * steps[0] - place.left).clip(0, place.shape[1] - 0.5)
    y = ((np.arange(grid.top, grid.bottom) + 0.5) * steps[1] - place.top).clip(0, place.shape[0] - 0.5)
    labels = np.ascontiguousarray(window.found.labels[y.astype(int)][:, x.astype(int)])
    map_x, map_y = np.meshgrid(*((np.rint((each - 0.5) * 32) / 32).astype(np.float32) for each in (x, y)))
    rgb = cv2.remap(window.rgb, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    boxes = extents(labels, len(window.found.confidence) - 1)[window.chosen, :4]
    return np.asarray(rgb, np.uint8), labels, np.ascontiguousarray(boxes)


@jit
def _chromatin(
    rgb: NDArray[np.uint8], labels: NDArray[np.int32], chosen: NDArray[np.intp], boxes: NDArray[np.int64], stain: Lookup
) -> NDArray[np.float64]:
    """(n, 5): contrast, homogeneity, entropy, and the mean density of the rim and of the centre."""
    found, apart = np.empty((len(chosen), 5)), DISTANCE_PX
    # One nucleus at a time, with a margin. They are as large as the window only so that any nucleus fits.
    levels = np.empty((labels.shape[0] + 2 * apart, labels.shape[1] + 2 * apart), np.uint8)
    amounts = np.empty(levels.shape, np.float32)
    pairs, seen = np.zeros(LEVELS * LEVELS, np.int32), np.empty(LEVELS * LEVELS + 1, np.uint32)
    logs = np.log(np.arange(1.0, 257.0))
    for i in range(len(chosen)):
        left, top = boxes[i, 0], boxes[i, 1]
        width, height = boxes[i, 2] - left, boxes[i, 3] - top
        for y in range(height + 2 * apart):
            for x in range(width + 2 * apart):
                levels[y, x] = OUTSIDE
        for y in range(height):
            for x in range(width):
                row, column = np.uintp(top + y), np.uintp(left + x)
                amount = stain[0, rgb[row, column, 0]] + stain[1, rgb[row, column, 1]] + stain[2, rgb[row, column, 2]]
                level = min(max(np.int32(amount * np.float32(1 / LEVEL_DENSITY)), 0), LEVELS - 1)
                levels[y + apart, x + apart] = level if labels[row, column] == chosen[i] else OUTSIDE
                amounts[y + apart, x + apart] = amount

        kinds, pixels, central, total, central_total = 0, 0, 0, 0.0, 0.0
        for y in range(height):
            for x in range(width):
                here = levels[y + apart, x + apart]
                if here == OUTSIDE:
                    continue
                right, below = levels[y + apart, x + 2 * apart], levels[y + 2 * apart, x + apart]
                is_central = (right | below | levels[y + apart, x] | levels[y, x + apart]) < OUTSIDE
                amount = amounts[y + apart, x + apart]
                pixels, total = pixels + 1, total + amount
                central, central_total = central + is_central, central_total + is_central * amount
                for there in (right, below):
                    if there != OUTSIDE:
                        pair = np.uint32(min(here, there) * LEVELS + max(here, there))
                        seen[np.uintp(kinds)] = pair
                        kinds += pairs[pair] == 0
                        pairs[pair] += 1

        count, contrast, homogeneity, information = 0, 0.0, 0.0, 0.0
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
        pair_count = np.float64(count)
        found[i, 0], found[i, 1] = contrast / pair_count, homogeneity / pair_count
        found[i, 2] = np.log(2 * pair_count) - information / pair_count
        found[i, 3], found[i, 4] = (total - central_total) / (pixels - central), central_total / central
    return found
