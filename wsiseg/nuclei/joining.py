"""Joining pieces of one nucleus whose pixels landed on different piles."""

import numpy as np
from numpy.typing import NDArray

from wsiseg.nuclei.jit import jit

# A piece with less than this share of a neighbour's area is a sliver of it, if their border is this many times as
# long as the root of its own area.
SLIVER_SHARE = 0.25
SLIVER_BORDER = 1.3


def joined_labels(
    labels: NDArray[np.int32],
    pixels: NDArray[np.int32],
    area: NDArray[np.float64],
    centres: NDArray[np.float64],
    votes: NDArray[np.float64],
    lean: float,
) -> NDArray[np.int32]:
    """For each label, the label of the nucleus that it is part of. `pixels` are the flat places that have labels.

    Each of two nuclei votes for its own centre. Two halves of one vote for places nearer each other, so touching
    pieces are joined if their mean `votes` are closer than their `centres` by more than the share `lean`.
    """
    keys, border = np.unique(_touching(labels, pixels), return_counts=True)
    first, second = keys >> 32, keys & 0xFFFFFFFF
    is_smaller = area[first] < area[second]
    small, large = np.where(is_smaller, first, second), np.where(is_smaller, second, first)
    votes_apart, centres_apart = (np.hypot(*(each[small] - each[large]).T) for each in (votes, centres))
    is_sliver = (area[small] < SLIVER_SHARE * area[large]) & (border > SLIVER_BORDER * np.sqrt(area[small]))
    chosen = np.flatnonzero(is_sliver | (votes_apart < (1 - lean) * centres_apart))
    # Each piece joins one larger piece at most: that with the longest border, which is assigned last.
    chosen = chosen[np.argsort(border[chosen], kind="stable")]
    whole = np.arange(len(area), dtype=np.int32)
    whole[small[chosen]] = large[chosen]
    while ((further := whole[whole]) != whole).any():
        whole = further
    return whole


@jit
def _touching(labels: NDArray[np.int32], pixels: NDArray[np.int32]) -> NDArray[np.int64]:
    """For each pixel edge between two labels, the lower label in the upper 32 bits and the higher in the rest."""
    flat, width = labels.reshape(-1), labels.shape[1]
    keys, count = np.empty(2 * len(pixels), np.int64), 0
    for here in pixels:
        for there in (here + 1, here + width):
            if there < len(flat) and flat[there] and flat[there] != flat[here] and (there - here > 1 or there % width):
                keys[count] = np.int64(min(flat[here], flat[there])) << 32 | max(flat[here], flat[there])
                count += 1
    return keys[:count]
