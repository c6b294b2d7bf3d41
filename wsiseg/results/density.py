"""The density map, which stands in for the outlines where they would be too small to see."""

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.geometry import Box, Pair
from wsiseg.results import colours
from wsiseg.results.colourings import Colouring
from wsiseg.results.ground import Ground
from wsiseg.results.layers import analysed_tissue

if TYPE_CHECKING:
    from wsiseg.results.result import Result

TITLE = "Nuclei per mm²"
CELL_UM = 10
MOST_CELLS = 1024
SMOOTHING_UM = 45
RAMP = colours.ramp(256)
OPACITY = 0.62
LEAST_TISSUE_SHARE = 0.2
TISSUE_FROM_PER_MM2 = 800


class DensityMap(NamedTuple):
    """`rgba` covers a level-0 box. The lightest colour of `RAMP` is `top` nuclei per mm² or more."""

    rgba: NDArray[np.uint8]
    top: float


def density_map(
    result: Result,
    ground: Ground | None,
    box: Box,
    mpp: Pair,
    colouring: Colouring | None = None,
    hidden: Collection[int] = (),
) -> DensityMap:
    """Nuclei per mm² of analysed tissue, but for those whose kind under `colouring` is `hidden`."""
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

    def smooth(values: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(cv2.GaussianBlur(values, (0, 0), max(SMOOTHING_UM / cell_um, 0.7)), np.float32)

    density = smooth(counts) / (size_um[0] * size_um[1] / counts.size / 1e6)
    if ground:
        tissue = _tissue_shares(ground, box, (columns, rows))
        density /= smooth(tissue).clip(LEAST_TISSUE_SHARE)
    else:  # Format 1 kept no map of the tissue.
        tissue = (density / TISSUE_FROM_PER_MM2).clip(0, 1)
    top = float(f"{np.percentile(density[counts > 0], 99):.2g}") if counts.any() else 1.0
    rgb = np.array(RAMP, np.uint8)[(255 * density / top).clip(0, 255).astype(np.uint8)]
    return DensityMap(np.dstack([rgb, (tissue * OPACITY * 255).astype(np.uint8)]), top)


def _tissue_shares(ground: Ground, box: Box, size: tuple[int, int]) -> NDArray[np.float32]:
    """Of each cell of a grid over `box`, whose `size` is (columns, rows)."""
    scale = ground.cover.scale
    under = analysed_tissue(ground)[box.scale(1 / scale[0], 1 / scale[1]).within()]
    shares = cv2.resize(under.view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_AREA) / 255
    return np.asarray(shares, np.float32)
