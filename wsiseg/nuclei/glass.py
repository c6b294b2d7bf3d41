"""The colour of a slide's bare glass, against which all stain is measured."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.nuclei.stain import BACKGROUND

# (red, green, blue)
Glass = tuple[int, int, int]
# Logarithms of red, green and blue, in the last axis.
Colours = NDArray[np.float32]
NEUTRAL: Glass = (BACKGROUND, BACKGROUND, BACKGROUND)

SAMPLED_PIXELS = 100_000
# Readers and converters paint unscanned canvas pure white, and no lamp is dimmer than `DARKEST`.
PAINTED_WHITE = 253
DARKEST = 60
BRIGHTEST_SHARE = 0.005
# Within five pixels, glass varies by less than the first share, and a scanner's broad glass by less than the second.
EVEN, VERY_EVEN = 0.035, 0.015
BROAD_SHARE = 0.25

# The rest are in natural-log units, as optical density is.
SAME_HUE = 0.03
SAME_PINKNESS = 0.012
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
    unevenness = (highest - lowest) / highest.clip(1)
    # Only broad white is canvas: a gap in the tissue may be as bright. Its rim is a mixture, and goes with it.
    painted = cv2.morphologyEx(cv2.inRange(rgb, np.full(3, PAINTED_WHITE), np.full(3, 255)), cv2.MORPH_OPEN, square)
    usable = (cv2.dilate(painted, square)[::step, ::step] == 0) & (grey[::step, ::step] >= DARKEST)
    if not usable.any():
        return (255, 255, 255) if painted.any() else NEUTRAL
    colours = np.log(rgb[::step, ::step][usable].clip(1), dtype=np.float32)
    brightest = _brightest(colours, BRIGHTEST_SHARE * len(colours))
    bare = _bare_glass(colours, unevenness[usable], brightest)
    glass = _unstained(brightest, UNEVEN_PINK, UNEVEN_TINT) if bare is None else _unstained(bare, EVEN_PINK, EVEN_TINT)
    red, green, blue = np.rint(np.exp(glass)).astype(int).tolist()
    return red, green, blue


def _brightest(colours: Colours, count: float) -> Colours:
    """The usual colour of the `count` brightest of (n, 3) colours."""
    first = len(colours) - max(int(count), 1)
    return np.asarray(np.median(colours[np.argpartition(colours.sum(1), first)[first:]], axis=0))


def _bare_glass(colours: Colours, unevenness: NDArray[np.float64], brightest: Colours) -> Colours | None:
    """The colour of an even area that is about as bright as anything in view, if there is one."""
    even, very_even = colours[unevenness <= EVEN], colours[unevenness <= VERY_EVEN]
    least = BRIGHTEST_SHARE * len(colours)
    if len(even) <= least:
        return None
    bare = _alike(even, _brightest(even, least))
    if len(very_even) > BROAD_SHARE * len(colours):  # A strip outside the coverslip may be brighter and less tinted.
        broad = _alike(very_even, np.median(very_even, axis=0))
        bare = broad if len(broad) > 4 * len(bare) else bare
    if len(bare) <= least:
        return None
    colour = _brightest(bare, len(bare) / 2)  # Not the shade in a corner.
    is_pinker = (colour - brightest) @ PINKNESS > (SAME_HUE if len(very_even) > len(even) / 2 else SAME_PINKNESS)
    return None if is_pinker or (brightest - colour).mean() > SAME_BRIGHTNESS else colour


def _alike(colours: Colours, colour: Colours) -> Colours:
    """Those of (n, 3) colours that have the hue of one, and are not much darker."""
    red, green, blue = (colour - colours).T
    darker = (red + green + blue) / 3
    hue = np.max(np.abs([red - darker, green - darker, blue - darker]), axis=0)
    return np.asarray(colours[(darker < SAME_BRIGHTNESS) & (hue < SAME_HUE)])


def _unstained(
    colour: Colours, pink: tuple[float, float], tint: tuple[float, float]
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
