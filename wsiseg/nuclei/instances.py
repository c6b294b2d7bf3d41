"""From a network's maps to numbered nuclei, at the model's resolution."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.nuclei.jit import jit

OFFSET_UNIT = 8.0
FOLLOW_STEPS = 4


class Instances(NamedTuple):
    """Nuclei in one window.

    `labels` (H, W) numbers them from 1. `field` (H, W) is a log-odds that is positive inside them, and whose
    zero crossing places their edges between pixels. `confidence` is indexed by label, and so are
    the rows of `types`, which hold the probability of each of the model's types.
    """

    labels: NDArray[np.int32]
    field: NDArray[np.float32]
    confidence: NDArray[np.float64]
    types: NDArray[np.float32] | None = None


def decode(
    maps: NDArray[np.float32], threshold: float, pile_gap: int
) -> tuple[NDArray[np.int32], NDArray[np.float32], int]:
    """(labels, field, count) from (3, H, W) maps: foreground logit, and offsets in y and x.

    Each foreground pixel follows the offsets; connected piles of landings are the nuclei. Piles with up to
    `pile_gap` empty pixels between them are one, since a long or large nucleus does not always land on one spot.
    """
    field, landed, sources, ends = _follow(maps, np.float32(threshold))
    landed = cv2.dilate(landed, np.ones((pile_gap + 1,) * 2, np.uint8))
    count, piles = cv2.connectedComponents(landed, connectivity=8, ltype=cv2.CV_32S)
    labels = np.asarray(piles, np.int32)
    _relabel(labels.reshape(-1), sources, ends)
    return labels, field, count - 1


@jit
def _follow(
    maps: NDArray[np.float32], threshold: np.float32
) -> tuple[NDArray[np.float32], NDArray[np.uint8], NDArray[np.int32], NDArray[np.int32]]:
    height, width = maps.shape[1:]
    field = np.empty((height, width), np.float32)
    target = np.empty(height * width, np.int32)
    sources = np.empty(height * width, np.int32)
    count = 0
    for y in range(height):
        for x in range(width):
            here = y * width + x
            field[y, x] = maps[0, y, x] - threshold
            target[here] = here
            if field[y, x] > 0:
                to_y = min(max(y + int(np.floor(maps[1, y, x] * OFFSET_UNIT + 0.5)), 0), height - 1)
                to_x = min(max(x + int(np.floor(maps[2, y, x] * OFFSET_UNIT + 0.5)), 0), width - 1)
                target[here] = to_y * width + to_x
                sources[count] = here
                count += 1
    landed = np.zeros(height * width, np.uint8)
    ends = np.empty(count, np.int32)
    for i in range(count):
        end = sources[i]
        for _ in range(FOLLOW_STEPS):
            end = target[end]
        ends[i] = end
        landed[end] = 1
    return field, landed.reshape(height, width), sources[:count], ends


@jit
def _relabel(piles: NDArray[np.int32], sources: NDArray[np.int32], ends: NDArray[np.int32]) -> None:
    """Turn the image of piles into the image of the pixels that landed on them."""
    found = np.empty(len(ends), np.int32)
    for i in range(len(ends)):
        found[i] = piles[ends[i]]
    piles[:] = 0
    for i in range(len(ends)):
        piles[sources[i]] = found[i]


def evidence(maps: NDArray[np.float32], labels: NDArray[np.int32], count: int) -> NDArray[np.float64]:
    """(count + 1, 5) terms from which a nucleus's confidence is reckoned.

    They are 1, its mean logit, how widely its pixels' votes for a centre scatter, its log area, and that squared.
    """
    area, logit, y, x, square = _votes(maps, labels, count).T
    area = area.clip(1)
    scatter = np.sqrt((square / area - (y / area) ** 2 - (x / area) ** 2).clip(0) / area)
    size = np.log(area / 100)
    return np.stack([np.ones_like(area), logit / area, scatter, size, size**2], 1)


@jit
def mean_features(features: NDArray[np.uint8], labels: NDArray[np.int32], count: int) -> NDArray[np.float32]:
    """(count + 1, channels): the mean over each nucleus of (channels, H / 4, W / 4) features.

    Each square of the features counts for the nucleus at its centre. One too small for that takes all that it touches.
    """
    channels, rows, columns = features.shape
    owners, cells = np.empty(labels.size, np.uint32), np.empty(labels.size, np.uint32)
    samples, total = np.zeros(count + 1, np.float32), 0
    for row in range(rows):
        for column in range(columns):
            label = labels[4 * row + 2, 4 * column + 2]
            if label:
                owners[total], cells[total] = label, row * columns + column
                samples[label] += 1
                total += 1
    is_small = samples < 2
    is_small[0] = False
    for y in range(0, 4 * rows, 2):
        for x in range(1, 4 * columns, 2):
            label = labels[y, x]
            if is_small[label]:
                owners[total], cells[total] = label, y // 4 * columns + x // 4
                samples[label] += 1
                total += 1
    sums = np.zeros((channels, count + 1), np.int32)
    for channel in range(channels):
        plane, own = features[channel].reshape(-1), sums[channel]
        for i in range(total):
            own[owners[i]] += plane[cells[i]]
    return (sums / np.maximum(samples, 1)).astype(np.float32).T


@jit
def _votes(maps: NDArray[np.float32], labels: NDArray[np.int32], count: int) -> NDArray[np.float64]:
    sums = np.zeros((count + 1, 5))
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            label = labels[y, x]
            if label:
                to_y, to_x = y + maps[1, y, x] * OFFSET_UNIT, x + maps[2, y, x] * OFFSET_UNIT
                sums[label, 0] += 1
                sums[label, 1] += min(maps[0, y, x], 4.0)
                sums[label, 2] += to_y
                sums[label, 3] += to_x
                sums[label, 4] += to_y * to_y + to_x * to_x
    return sums


@jit
def extents(labels: NDArray[np.int32], count: int) -> NDArray[np.int64]:
    """(count + 1, 7) per label: left, top, right, bottom, area, and the sums of x and of y."""
    found = np.zeros((count + 1, 7), np.int64)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            i = labels[y, x]
            if i:
                if not found[i, 4]:
                    found[i, 0], found[i, 1] = x, y
                found[i, 0], found[i, 2], found[i, 3] = min(found[i, 0], x), max(found[i, 2], x + 1), y + 1
                found[i, 4] += 1
                found[i, 5] += x
                found[i, 6] += y
    return found
