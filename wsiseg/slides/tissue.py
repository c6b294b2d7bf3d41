"""Finding tissue and pen marks on a thumbnail."""

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.slides.slide import Rgb

Mask = NDArray[np.bool_]

MIN_CHROMA = 6
CLEAR_CHROMA = 13
MIN_DARKENING = 22
MAX_BLOTCH_UM2 = 20_000
NOISE_UM = 4
GAP_UM = 40
MAX_HOLE_UM2 = 40_000  # Fat cells and small lumens are part of the tissue.
MIN_PEN_WIDTH_UM = 80


def thumbnail_mpp(longest_side_um: float) -> float:
    """Fine enough for a field's detail and a slide's small fragments, and never over 4,096 px on a side."""
    return max(min(longest_side_um / 1024, 8), longest_side_um / 4096, 1)


def _extremes(rgb: NDArray[np.integer]) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """The (darkest, brightest) channel of each pixel."""
    red, green, blue = (rgb[..., channel].astype(np.int16) for channel in range(3))
    return np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)


def _morph(mask: Mask, operation: int, width_px: float) -> Mask:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(width_px) | 1,) * 2)
    return np.asarray(cv2.morphologyEx(mask.view(np.uint8), operation, disc), bool)


def is_dark_field(rgb: Rgb) -> bool:
    """Whether the image is light on black, as fluorescence is. Black around a brightfield scan does not count."""
    darkest, brightest = _extremes(rgb[::2, ::2])
    black, seen = brightest < 45, darkest < 255
    return bool(black.sum() > 0.3 * seen.sum() and ((darkest > 110) & seen).sum() <= 0.2 * (~black & seen).sum())


def glass_colour(rgb: Rgb) -> NDArray[np.int16]:
    """The colour of the brightest scanned pixels if they look like glass, else a neutral grey."""
    sample = rgb[::2, ::2].reshape(-1, 3)
    sample = sample[_extremes(sample)[0] < 253]
    if len(sample):
        darkest = _extremes(sample)[0]
        colour = np.median(sample[darkest >= np.percentile(darkest, 95) - 3], axis=0).astype(np.int16)
        # Glass is bright, hardly coloured and even. Pale tissue that fills the frame is not even.
        distance = _extremes(np.abs(sample - colour))[1]
        is_even = (distance <= 2).sum() > 0.4 * (distance <= 10).sum()
        if colour.min() > 190 and np.ptp(colour) < 20 and is_even:
            return np.asarray(colour)
    return np.full(3, 235, np.int16)


def find_pen(rgb: Rgb, mpp: float) -> Mask:
    """Broad strokes of green, blue, black or red, in colours that neither stain nor DAB takes."""
    red, green, blue = (rgb[..., channel].astype(np.int16) for channel in range(3))
    darkest, brightest = _extremes(rgb)
    ink = (
        (green > red + 20) & (green > blue - 25)
        | (blue > red + 70) & (green > red + 10)
        | (brightest < 90) & (brightest - darkest < 22) & (green + 8 > np.minimum(red, blue))
        | (red > 160) & (red > green + 75) & (10 * (blue - green) < 3 * (red - green))
    )  # fmt: skip
    strokes = _morph(_morph(ink, cv2.MORPH_CLOSE, 3), cv2.MORPH_OPEN, max(MIN_PEN_WIDTH_UM / mpp, 3))
    return _morph(strokes, cv2.MORPH_DILATE, 3)


def find_tissue(rgb: Rgb, mpp: float) -> tuple[Mask, Mask]:
    """(tissue, pen). Anything coloured or darker than the glass is tissue: a miss costs more than a spare tile."""
    smooth = np.asarray(cv2.GaussianBlur(rgb, (0, 0), max(NOISE_UM / mpp, 0.5)), np.uint8)
    darkest, brightest = _extremes(smooth - glass_colour(smooth))
    chroma = brightest - darkest
    faint = ((chroma >= MIN_CHROMA) | (darkest <= -MIN_DARKENING)) & (darkest < -4)
    # Compression leaves faint blotches all over the glass, so a small piece has to be clearly stained somewhere.
    _, pieces, facts, _ = cv2.connectedComponentsWithStats(faint.view(np.uint8))
    is_real = facts[:, cv2.CC_STAT_AREA] * mpp**2 > MAX_BLOTCH_UM2
    is_real[pieces[(chroma >= CLEAR_CHROMA) & (darkest < -10) | (darkest <= -MIN_DARKENING)]] = True
    stained, pen = faint & is_real[pieces], find_pen(rgb, mpp)
    tissue = _morph(stained & ~pen, cv2.MORPH_CLOSE, max(GAP_UM / mpp, 3))
    _, gaps, facts, _ = cv2.connectedComponentsWithStats((~tissue).view(np.uint8), connectivity=4)
    is_hole = facts[:, cv2.CC_STAT_AREA] * mpp**2 < MAX_HOLE_UM2
    is_hole[np.concatenate([gaps[0], gaps[-1], gaps[:, 0], gaps[:, -1]])] = False
    return (tissue | is_hole[gaps]) & ~pen, pen
