"""The colour of a slide's bare glass, against which all stain is measured."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.nuclei.stain import BACKGROUND

# (red, green, blue)
Glass = tuple[int, int, int]
NEUTRAL: Glass = (BACKGROUND, BACKGROUND, BACKGROUND)

SAMPLED_PIXELS = 100_000
# Readers and converters paint unscanned canvas pure white, and no lamp is dimmer than `DARKEST`.
PAINTED_WHITE = 253
DARKEST = 60
BRIGHTEST_SHARE = 0.005
# Bare glass varies by less than this share within five pixels.
EVENNESS = 0.035

# The rest are in natural-log units, as optical density is.
SAME_HUE = 0.03
SAME_BRIGHTNESS = 0.15
# From which pinkness a colour begins to be taken for stain, and from which it surely is: if it is even, and if not.
EVEN_PINK = (0.09, 0.15)
UNEVEN_PINK = (0.03, 0.12)
# The same for the spread between the channels, whatever the hue.
EVEN_TINT = (0.35, 0.45)
UNEVEN_TINT = (0.25, 0.4)
PALE_EOSIN = np.array([0.1, 0.9, 0.42])
PINKNESS = np.array([0.5, -1, 0.5])


def find_glass(rgb: NDArray[np.uint8]) -> Glass:
    """The glass in (H, W, 3) pixels of 1 µm or coarser. It scales with the lamp's brightness and colour.

    Where no glass is in view, the brightest gaps in the tissue stand in for it. If even those are stained, the
    answer is a grey at least as bright as they would be without their stain, so that pale tissue is not bleached.
    """
    square = np.ones((5, 5), np.uint8)
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    step = max(round((grey.size / SAMPLED_PIXELS) ** 0.5), 1)
    highest, lowest = (each(grey, square)[::step, ::step] for each in (cv2.dilate, cv2.erode))
    is_even = highest - lowest <= EVENNESS * highest
    # Only broad white is canvas: a gap in the tissue may be as bright. Its rim is a mixture, and goes with it.
    painted = cv2.morphologyEx(cv2.inRange(rgb, np.full(3, PAINTED_WHITE), np.full(3, 255)), cv2.MORPH_OPEN, square)
    usable = (cv2.dilate(painted, square)[::step, ::step] == 0) & (grey[::step, ::step] >= DARKEST)
    if not usable.any():
        return (255, 255, 255) if painted.any() else NEUTRAL
    colours = np.log(rgb[::step, ::step][usable].clip(1), dtype=np.float32)
    brightest = _brightest(colours, BRIGHTEST_SHARE * len(colours))
    bare = _bare_glass(colours[is_even[usable]], brightest, BRIGHTEST_SHARE * len(colours))
    glass = _unstained(brightest, UNEVEN_PINK, UNEVEN_TINT) if bare is None else _unstained(bare, EVEN_PINK, EVEN_TINT)
    red, green, blue = np.rint(np.exp(glass)).astype(int).tolist()
    return red, green, blue


def _brightest(colours: NDArray[np.float32], count: float) -> NDArray[np.float32]:
    """The usual colour of the `count` brightest of (n, 3) colours."""
    first = len(colours) - max(int(count), 1)
    return np.asarray(np.median(colours[np.argpartition(colours.sum(1), first)[first:]], axis=0))


def _bare_glass(even: NDArray[np.float32], brightest: NDArray[np.float32], least: float) -> NDArray[np.float32] | None:
    """The colour of the brightest large, even area, if there is one that is about as bright as anything in view."""
    if len(even) <= least:
        return None
    apart = even - _brightest(even, least)
    darker = -apart.mean(1)
    alike = even[(darker < SAME_BRIGHTNESS) & (np.abs(apart + darker[:, None]).max(1) < SAME_HUE)]
    if len(alike) <= least:
        return None
    # The middle of the brighter half: neither a strip outside the coverslip, nor the shade in a corner.
    colour = _brightest(alike, len(alike) / 2)
    return colour if (brightest - colour).mean() < SAME_BRIGHTNESS else None


def _unstained(
    colour: NDArray[np.float32], pink: tuple[float, float], tint: tuple[float, float]
) -> NDArray[np.float64]:
    """A colour as it is if it can be glass, and more and more a bright grey as it looks stained."""
    pinkness = max(float(colour @ PINKNESS), 0)
    without_eosin = colour - PALE_EOSIN * pinkness / (PALE_EOSIN @ PINKNESS)
    grey = max(min(without_eosin.max(), np.log(BACKGROUND)), colour.max())
    doubt = max(np.interp(pinkness, pink, (0, 1)), np.interp(np.ptp(colour), tint, (0, 1)))
    return np.asarray(colour + doubt * (grey - colour), np.float64)


def balance(rgb: NDArray[np.uint8], glass: Glass) -> NDArray[np.uint8]:
    """(H, W, 3) pixels as they would be on glass of `stain.BACKGROUND`; the same array if they nearly are already."""
    if max(abs(value - BACKGROUND) for value in glass) <= 1 or not rgb.size:
        return rgb
    return np.asarray(cv2.LUT(rgb, _table(glass)), np.uint8)


@lru_cache(maxsize=8)
def _table(glass: Glass) -> NDArray[np.uint8]:
    scaled = np.arange(256)[:, None, None] * (BACKGROUND / np.array(glass))
    return np.rint(scaled).clip(0, 255).astype(np.uint8)
