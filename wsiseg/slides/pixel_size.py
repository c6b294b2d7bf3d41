"""Settling a slide's pixel size."""

from typing import Literal

from wsiseg.errors import SlideError
from wsiseg.geometry import Pair
from wsiseg.settings import MPP_RANGE

MAX_COARSENESS_MPP = 1.1

MppSource = Literal["file", "option", "manifest"]


def pixel_size(
    name: str, claimed: Pair | None, fallback: float | None, override: float | None
) -> tuple[Pair, MppSource]:
    """((x, y) µm per pixel, its source): a manifest's `override`, else a believable file, else the `fallback`."""
    source: MppSource
    if override:
        mpp, source = (override, override), "manifest"
    elif claimed and all(MPP_RANGE[0] <= size <= MPP_RANGE[1] for size in claimed):
        mpp, source = claimed, "file"
    elif fallback:
        mpp, source = (fallback, fallback), "option"
    else:
        claim = (
            f"claims {claimed[0]:.4g} µm/px, which cannot be right" if claimed and claimed[0] else "has no pixel size"
        )
        raise SlideError(f"{name}: the file {claim}. Give --mpp (about 0.25 for 40x, 0.5 for 20x).")
    if max(mpp) > MAX_COARSENESS_MPP:
        raise SlideError(
            f"{name}: at {max(mpp):.3g} µm/px it is too coarse to show nuclei. Scan it at 20x or 40x, "
            "or, if that size is wrong, give the right one in a manifest's mpp column."
        )
    return mpp, source
