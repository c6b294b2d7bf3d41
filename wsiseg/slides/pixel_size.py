"""Settling a slide's pixel size."""

import math
from typing import Literal

from wsiseg.errors import SlideError
from wsiseg.geometry import Pair
from wsiseg.settings import MPP_RANGE

MAX_COARSENESS_MPP = 1.1

# What programs write when they do not know: a pixel of one unit, or a screen's or a printer's dots per inch.
PLACEHOLDERS = (1, 10, *(25400 / dpi for dpi in (600, 720, 800, 1000, 1200, 1440, 2400, 3200, 4800, 9600)))
MICRONS = {
    "nm": 1e-3, "nanometer": 1e-3, "µm": 1, "μm": 1, "um": 1, "micron": 1, "micrometer": 1, "\\u00b5m": 1,
    "mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4, "m": 1e6, "meter": 1e6, "inch": 25400,
}  # fmt: skip

MppSource = Literal["file", "option", "manifest"]


def microns(unit: object) -> float:
    """The length of a unit in µm; 0 if it is none."""
    return MICRONS.get(str(unit).strip().lower().removesuffix("s").replace("metre", "meter"), 0)


def _is_believable(claimed: Pair) -> bool:
    is_placeholder = any(all(math.isclose(size, each, rel_tol=1e-5) for size in claimed) for each in PLACEHOLDERS)
    return not is_placeholder and all(MPP_RANGE[0] <= size <= MPP_RANGE[1] for size in claimed)


def pixel_size(
    name: str, claimed: Pair | None, fallback: float | None, override: float | None
) -> tuple[Pair, MppSource]:
    """((x, y) µm per pixel, its source): a manifest's `override`, else a believable file, else the `fallback`."""
    source: MppSource
    if override:
        mpp, source = (override, override), "manifest"
    elif claimed and _is_believable(claimed):
        mpp, source = claimed, "file"
    elif fallback:
        mpp, source = (fallback, fallback), "option"
    else:
        claim = (
            f"claims {claimed[0]:.4g} µm/px, which is a placeholder" if claimed and claimed[0] else "has no pixel size"
        )
        raise SlideError(f"{name}: the file {claim}. Give --mpp (about 0.25 for 40x, 0.5 for 20x).")
    if max(mpp) > MAX_COARSENESS_MPP:
        raise SlideError(
            f"{name}: at {max(mpp):.3g} µm/px it is too coarse to show nuclei. Scan it at 20x or 40x, "
            "or, if that size is wrong, give the right one in a manifest's mpp column."
        )
    return mpp, source
