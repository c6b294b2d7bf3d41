"""Telling H&E from IHC."""

from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.nuclei.stain import optical_density

Assay = Literal["he", "ihc"]

# Mean optical densities: of the faintest tissue, of clear stain, and of a field that is mostly unstained.
FAINT, STAINED, SPARSE = 0.04, 0.12, 0.17
# Above this density in any channel, a pixel's hue is lost.
OPAQUE = 2.5
MIN_PIXELS = 20
# Hues are shares of a pixel's density. From haematoxylin to DAB, pinkness falls by `SLOPE` times the gain in brownness.
SLOPE = 0.25
PLAIN_PINKNESS = 0.17
EOSIN_PINKNESS = 0.10
EOSIN_PINKNESS_BESIDE_DAB = 0.14
# Saffron, which some laboratories add to H&E, turns collagen a pale orange that is nowhere dense.
EOSIN_PINKNESS_BESIDE_SAFFRON = 0.07
SAFFRON_BROWNNESS = (0.1, 0.22)
DAB_DENSITY, DAB_BROWNNESS, DAB_PINKNESS, DAB_SHARE = 0.3, 0.15, 0.06, 0.03


def colour_sample(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """(n, 3) colours of an image at about 0.5 µm/px, with its noise averaged out."""
    return np.asarray(cv2.blur(rgb, (3, 3))[1::3, 1::3].reshape(-1, 3), np.uint8)


def find_assay(colours: NDArray[np.uint8]) -> Assay:
    """The assay of a `colour_sample` on balanced glass. It is H&E unless there is evidence against that.

    Nuclei are blue in both, and there may be no DAB. What differs is the paler half of the tissue, its cytoplasm
    and stroma: eosin makes it pink, however little there is, and without eosin it is grey, blue or brown.
    """
    red, green, blue = optical_density(colours).T
    total = (red + green + blue).clip(0.01)
    density, brownness, pinkness = total / 3, (blue - red) / total, (green - (red + blue) / 2) / total
    stained = (density > STAINED) & (np.maximum(np.maximum(red, green), blue) < OPAQUE)
    if stained.sum() < MIN_PIXELS:
        return "he"
    if np.median(pinkness[stained] + SLOPE * np.minimum(brownness[stained], 0)) > PLAIN_PINKNESS:
        return "he"
    pale = (density > FAINT) & (density <= np.median(density[stained]))
    # A counterstain leaves gaps, so solid purple-blue is H&E that is poor in eosin, and is given no allowance.
    bluest = 0 if np.median(density) > SPARSE else -1
    eosin = np.median(pinkness[pale]) + SLOPE * np.clip(np.median(brownness[pale]), bluest, SAFFRON_BROWNNESS[1])
    is_dab = (density > DAB_DENSITY) & (brownness > DAB_BROWNNESS) & (pinkness < DAB_PINKNESS)
    if is_dab[stained].mean() > DAB_SHARE:
        return "he" if eosin > EOSIN_PINKNESS_BESIDE_DAB else "ihc"
    is_saffron = SAFFRON_BROWNNESS[0] < np.median(brownness[stained]) < SAFFRON_BROWNNESS[1]
    return "he" if eosin > (EOSIN_PINKNESS_BESIDE_SAFFRON if is_saffron else EOSIN_PINKNESS) else "ihc"
