"""The hot spot: the cell around which the nearest 500 have the highest positive share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wsiseg.nuclei.jit import jit

CELLS = 500
# One cell of each square is tried first. Then every cell of the hottest squares is: a twentieth of all, or this many.
SQUARE_UM = 32
MIN_TRIED = 5000
TRIED_SHARE = 0.05


class Spot(NamedTuple):
    """The circle that holds the cells, in µm."""

    x: float
    y: float
    radius: float
    percent: float


def hot_spot(x: NDArray[np.floating], y: NDArray[np.floating], positive: NDArray[np.bool_]) -> Spot | None:
    """Of cells at (x, y) in µm; None if they are too few. Of equally hot spots, it is the most compact."""
    if len(x) < CELLS:
        return None
    strip = ((y - y.min()) // SQUARE_UM).astype(np.int64)
    order = np.argsort(strip * (np.ptp(x) + 1) + x)
    x, y, strip, positive = x[order].astype(np.float64), y[order].astype(np.float64), strip[order], positive[order]
    cells = x, y - y.min(), positive, np.searchsorted(strip, np.arange(strip[-1] + 2))

    tried = np.arange(len(x))
    if len(x) > (most := max(MIN_TRIED, int(TRIED_SHARE * len(x)))):
        opens_square = np.r_[True, (np.diff(strip) != 0) | (np.diff(x // SQUARE_UM) != 0)]
        square_heat = _heat(*_neighbours(*cells, np.flatnonzero(opens_square)))
        tried = np.sort(np.argpartition(-square_heat[np.cumsum(opens_square) - 1], most)[:most])
    positives, radii = _neighbours(*cells, tried)
    best = _heat(positives, radii).argmax()
    return Spot(float(x[tried[best]]), float(y[tried[best]]), float(radii[best]), 100 * int(positives[best]) / CELLS)


def _heat(positives: NDArray[np.int64], radii: NDArray[np.float64]) -> NDArray[np.float64]:
    """Ranks by the count of positives, and equal counts by compactness."""
    return positives + 1 / (2 + radii)


@jit
def _neighbours(
    x: NDArray[np.float64],
    y: NDArray[np.float64],
    positive: NDArray[np.bool_],
    strip_starts: NDArray[np.intp],
    centres: NDArray[np.intp],
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """(positives, radius) of the nearest cells to each centre. Cells are sorted by strip, and within that by x.

    A k-d tree sorts each centre's neighbours, which is not needed, and takes over ten times as long.
    """
    positives, radii = np.zeros(len(centres), np.int64), np.empty(len(centres))
    squares, flags, reach = np.empty(len(x) + 1), np.empty(len(x) + 1, np.bool_), 100.0
    for i, centre in enumerate(centres):
        count = 0
        while count < CELLS:
            count, reach = 0, reach * 1.08 + 1
            first_strip = max(int((y[centre] - reach) // SQUARE_UM), 0)
            for strip in range(first_strip, min(int((y[centre] + reach) // SQUARE_UM) + 1, len(strip_starts) - 1)):
                start, end = strip_starts[strip], strip_starts[strip + 1]
                for other in range(start + np.searchsorted(x[start:end], x[centre] - reach), end):
                    if x[other] > x[centre] + reach:
                        break
                    squares[count] = (x[other] - x[centre]) ** 2 + (y[other] - y[centre]) ** 2
                    flags[count] = positive[other]
                    count += squares[count] <= reach * reach
        limit = np.partition(squares[:count], CELLS - 1)[CELLS - 1]
        places = CELLS
        for k in range(count):
            places -= squares[k] < limit
            positives[i] += flags[k] & (squares[k] < limit)
        for k in range(count):
            if places and squares[k] == limit:
                places -= 1
                positives[i] += flags[k]
        radii[i] = reach = np.sqrt(limit)
    return positives, radii
