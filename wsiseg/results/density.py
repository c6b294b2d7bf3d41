"""The density map, which stands in for the outlines where they would be too small to see."""

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.geometry import Box, Pair
from wsiseg.results import colours
from wsiseg.results.colourings import Colouring

if TYPE_CHECKING:
    from wsiseg.results.result import Result

TITLE = "Nuclei per mm²"
CELL_UM = 20
MOST_CELLS = 1024
SMOOTHING_UM = 45
RAMP = colours.ramp(256)
OPACITY = 0.62
# The map fades out below this share of its top, so that glass stays clear.
FADE_BELOW = 0.08


class DensityMap(NamedTuple):
    """`rgba` covers a level-0 box. The lightest colour of `RAMP` is `top` nuclei per mm² or more."""

    rgba: NDArray[np.uint8]
    top: float


def density_map(
    result: "Result", box: Box, mpp: Pair, colouring: Colouring | None = None, hidden: Collection[int] = ()
) -> DensityMap:
    """Of all nuclei, but for those whose kind under `colouring` is `hidden`."""
    size_um = box.shape[1] * mpp[0], box.shape[0] * mpp[1]
    cell_um = max(max(size_um) / MOST_CELLS, CELL_UM)
    columns, rows = (max(round(length / cell_um), 1) for length in size_um)
    counts = np.zeros((rows, columns), np.float32)
    for nuclei in result.batches(["x_px", "y_px", *([colouring.column] if colouring else [])]):
        across = (np.asarray(nuclei["x_px"]) - box.left) * columns / box.shape[1]
        down = (np.asarray(nuclei["y_px"]) - box.top) * rows / box.shape[0]
        counted = (across >= 0) & (across < columns) & (down >= 0) & (down < rows)
        if colouring:
            counted &= ~np.isin(colouring.kinds(nuclei), list(hidden))
        cells = down[counted].astype(int) * columns + across[counted].astype(int)
        np.add.at(counts.reshape(-1), cells, np.float32(1))
    cell_mm2 = size_um[0] * size_um[1] / counts.size / 1e6
    density = cv2.GaussianBlur(counts / cell_mm2, (0, 0), max(SMOOTHING_UM / cell_um, 0.7))
    top = float(f"{np.percentile(density[counts > 0], 99):.2g}") if counts.any() else 1.0
    share = (density / top).clip(0, 1)
    alpha = (share / FADE_BELOW).clip(0, 1) * OPACITY * 255
    return DensityMap(np.dstack([np.array(RAMP, np.uint8)[(share * 255).astype(int)], alpha.astype(np.uint8)]), top)
