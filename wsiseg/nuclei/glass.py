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
# Bare glass varies by less than `EVEN` of its brightness within five pixels, over at least `BARE_SHARE` of the view.
EVEN = 0.015
BARE_SHARE = 0.02
BROAD_SHARE = 0.25

# The rest are in natural-log units, as optical density is.
SAME_HUE = 0.03
SAME_PINKNESS = 0.008
# A gap between cells is never quite clear.
GAP_DENSITY = 0.02
SAME_BRIGHTNESS = 0.15
# From which pinkness a colour begins to be taken for stain, and from which it surely is: of bare glass, and of gaps.
BARE_PINK = (0.09, 0.15)
GAP_PINK = (0.04, 0.14)
# The same for the spread between the channels, whatever the hue.
TINT = (0.3, 0.45)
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
    smooth = cv2.blur(grey, (3, 3))  # A camera's noise is no unevenness.
    highest, lowest = (each(smooth, square)[::step, ::step] for each in (cv2.dilate, cv2.erode))
    is_even = highest - lowest <= EVEN * highest
    # Only broad white is canvas: a gap in the tissue may be as bright. Its rim is a mixture, and goes with it.
    painted = cv2.morphologyEx(cv2.inRange(rgb, np.full(3, PAINTED_WHITE), np.full(3, 255)), cv2.MORPH_OPEN, square)
    usable = (cv2.dilate(painted, square)[::step, ::step] == 0) & (grey[::step, ::step] >= DARKEST)
    if not usable.any():
        return (255, 255, 255) if painted.any() else NEUTRAL
    colours = np.log(rgb[::step, ::step][usable].clip(1), dtype=np.float32)
    brightest = _brightest(colours, BRIGHTEST_SHARE * len(colours))
    # Pale stroma can be as even as a camera's glass, but never as flat as a scanner's.
    is_flat = np.count_nonzero(usable & (highest - lowest <= 1)) > np.count_nonzero(usable & is_even) / 2
    glass = _bare_glass(colours[is_even[usable]], len(colours), brightest, SAME_HUE if is_flat else SAME_PINKNESS)
    if glass is not None:
        glass = _greyed(glass, glass, BARE_PINK)
    else:
        clear = _without_eosin(brightest) + GAP_DENSITY
        too_bright = np.clip(clear.max() - np.log(BACKGROUND), 0, clear.max() - brightest.max())
        glass = _greyed(clear - too_bright, brightest, GAP_PINK)
    red, green, blue = np.rint(np.exp(glass)).astype(int).tolist()
    return red, green, blue


def _brightest(colours: Colours, count: float) -> Colours:
    """The usual colour of the `count` brightest of (n, 3) colours."""
    first = len(colours) - max(int(count), 1)
    return np.asarray(np.median(colours[np.argpartition(colours.sum(1), first)[first:]], axis=0))


def _bare_glass(even: Colours, pixels: int, brightest: Colours, pinker: float) -> Colours | None:
    """The colour of an even area that is about as bright as any of the `pixels` in view, and hardly `pinker`."""
    if len(even) <= BARE_SHARE * pixels:
        return None
    bare = _alike(even, _brightest(even, BRIGHTEST_SHARE * pixels))
    if len(even) > BROAD_SHARE * pixels:  # A strip outside the coverslip may be brighter and less tinted.
        broad = _alike(even, np.median(even, axis=0))
        bare = broad if len(broad) > 4 * len(bare) else bare
    if len(bare) <= BARE_SHARE * pixels:
        return None
    colour = _brightest(bare, len(bare) / 2)  # Not the shade in a corner.
    is_stained = (colour - brightest) @ PINKNESS > pinker or (brightest - colour).mean() > SAME_BRIGHTNESS
    return None if is_stained else colour


def _alike(colours: Colours, colour: Colours) -> Colours:
    """Those of (n, 3) colours that have the hue of one, and are not much darker."""
    red, green, blue = (colour - colours).T
    darker = (red + green + blue) / 3
    hue = np.max(np.abs([red - darker, green - darker, blue - darker]), axis=0)
    return np.asarray(colours[(darker < SAME_BRIGHTNESS) & (hue < SAME_HUE)])


def _without_eosin(colour: Colours) -> Colours:
    return np.asarray(colour - PALE_EOSIN * max(colour @ PINKNESS, 0) / (PALE_EOSIN @ PINKNESS), np.float32)


def _greyed(glass: Colours, seen: Colours, pink: tuple[float, float]) -> Colours:
    """An estimate of the glass, turned more and more into a bright grey as the colour that was `seen` looks stained."""
    grey = max(min(_without_eosin(glass).max(), np.log(BACKGROUND)), seen.max())
    doubt = max(np.interp(seen @ PINKNESS, pink, (0, 1)), np.interp(np.ptp(seen), TINT, (0, 1)))
    return np.asarray(glass + doubt * (grey - glass), np.float32)


def balance(rgb: NDArray[np.uint8], glass: Glass) -> NDArray[np.uint8]:
    """(H, W, 3) pixels as they would be on glass of `stain.BACKGROUND`; the same array if they nearly are already."""
    if max(abs(value - BACKGROUND) for value in glass) <= 1 or not rgb.size:
        return rgb
    return np.asarray(cv2.LUT(rgb, _table(glass)), np.uint8)


@lru_cache(maxsize=8)
def _table(glass: Glass) -> NDArray[np.uint8]:
    channels = glass[:1] if len(set(glass)) == 1 else glass  # One table for all three is faster.
    scaled = np.arange(256)[:, None, None] * (BACKGROUND / np.array(channels))
    return np.asarray(np.rint(scaled).clip(0, 255), np.uint8)
