"""From a network's maps to numbered nuclei, at the model's resolution."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.nuclei.jit import jit
from wsiseg.nuclei.joining import joined_labels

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
    maps: NDArray[np.float32], threshold: float, pile_gap: int, lean: float | None = None
) -> tuple[NDArray[np.int32], NDArray[np.float32], NDArray[np.float64]]:
    """(labels, field, evidence) from (3, H, W) maps: foreground logit, and offsets in y and x.

    Each foreground pixel follows the offsets; connected piles of landings are the nuclei. Piles with up to
    `pile_gap` empty pixels between them are one, since a long or large nucleus does not always land on one spot.
    With `lean`, pieces are also joined as `joined_labels` says, which leaves some labels unused.
    """
    field = maps[0] - np.float32(threshold)
    landed, pixels, ends = _follow(maps, field)
    landed = cv2.dilate(landed, np.ones((pile_gap + 1,) * 2, np.uint8))
    count, piles = cv2.connectedComponents(landed, connectivity=8, ltype=cv2.CV_32S)
    labels = np.asarray(piles, np.int32)
    sums = _claim(labels, maps, pixels, ends, count)
    if lean is not None:
        area, _, vote_y, vote_x, _, y, x = sums.T
        centres, votes = (np.c_[each] / area.clip(1)[:, None] for each in ((y, x), (vote_y, vote_x)))
        whole = joined_labels(labels, pixels, area, centres, votes, lean)
        _rename(labels.reshape(-1), pixels, whole)
        sums = np.stack([np.bincount(whole, each, count) for each in sums.T], 1)
    return labels, field, _evidence(sums)


@jit
def _follow(
    maps: NDArray[np.float32], field: NDArray[np.float32]
) -> tuple[NDArray[np.uint8], NDArray[np.int32], NDArray[np.int32]]:
    """(where anything landed, the flat places of the foreground's pixels, where each of them landed)"""
    height, width = field.shape
    target = np.empty(height * width, np.int32)
    unit, half = np.float32(OFFSET_UNIT), np.float32(0.5)
    for y in range(height):  # Without branches, so that it is vectorised.
        inside, down, across, row = field[y], maps[1, y], maps[2, y], target[y * width : (y + 1) * width]
        for x in range(width):
            to_y = min(max(np.int32(y) + np.int32(np.floor(down[x] * unit + half)), 0), height - 1)
            to_x = min(max(np.int32(x) + np.int32(np.floor(across[x] * unit + half)), 0), width - 1)
            row[x] = to_y * width + to_x if inside[x] > 0 else y * width + x
    pixels, count, flat = np.empty(height * width + 1, np.int32), 0, field.reshape(-1)
    for here in range(height * width):
        pixels[count] = here
        count += flat[here] > 0
    landed, ends = np.zeros(height * width, np.uint8), np.empty(count, np.int32)
    for i in range(count):
        end = np.uint32(pixels[i])
        for _ in range(FOLLOW_STEPS):
            end = np.uint32(target[end])
        ends[i], landed[end] = end, 1
    return landed.reshape(height, width), pixels[:count], ends


@jit
def _claim(
    piles: NDArray[np.int32], maps: NDArray[np.float32], pixels: NDArray[np.int32], ends: NDArray[np.int32], count: int
) -> NDArray[np.float64]:
    """Turn the image of piles into that of the pixels that landed on them, and give each label's sums.

    Those are of 1, the logit, the vote's y, x and squared length, and the pixel's y and x.
    """
    flat, width = piles.reshape(-1), piles.shape[1]
    logits, downs, acrosses = maps[0].reshape(-1), maps[1].reshape(-1), maps[2].reshape(-1)
    found, sums = np.empty(len(ends), np.uint32), np.zeros((count, 7))
    for i in range(len(ends)):
        found[i] = flat[np.uint32(ends[i])]
    flat[:] = 0
    y = 0
    for i in range(len(ends)):
        here, label = np.uint32(pixels[i]), found[i]
        while pixels[i] >= (y + 1) * width:
            y += 1
        x = pixels[i] - y * width
        to_y, to_x = y + downs[here] * OFFSET_UNIT, x + acrosses[here] * OFFSET_UNIT
        flat[here] = label
        sums[label, 0] += 1
        sums[label, 1] += min(logits[here], 4.0)
        sums[label, 2] += to_y
        sums[label, 3] += to_x
        sums[label, 4] += to_y * to_y + to_x * to_x
        sums[label, 5] += y
        sums[label, 6] += x
    return sums


@jit
def _rename(labels: NDArray[np.int32], pixels: NDArray[np.int32], new_labels: NDArray[np.int32]) -> None:
    for here in pixels:
        labels[np.uint32(here)] = new_labels[np.uint32(labels[np.uint32(here)])]


def _evidence(sums: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each label, the five terms from which its confidence is reckoned.

    They are 1, its mean logit, how widely its pixels' votes for a centre scatter, its log area, and that squared.
    """
    area, logit, y, x, square = sums.T[:5]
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


def centroids(label_extents: NDArray[np.int64]) -> NDArray[np.float64]:
    """(count + 1, 2): x and y from `extents`, measured from the image's corner."""
    area, sums = label_extents[:, 4:5], label_extents[:, 5:]
    return np.asarray(sums / area.clip(1) + 0.5, np.float64)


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
