"""Finding tissue, pen marks and unscanned canvas on a thumbnail."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.nuclei.assay import Assay
from wsiseg.nuclei.stain import BACKGROUND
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
PEN_SURROUND_UM = 100
SURE_SHARE = 0.02
# No stain lets as little light through as this over so wide an area.
CANVAS_BLACK = 6
MIN_CANVAS_UM = 64


def thumbnail_mpp(width_um: float, height_um: float) -> float:
    """Fine enough for a field's detail and a slide's small fragments, and never over 4,096 px on a side."""
    return max(min(math.sqrt(width_um * height_um) / 1024, 8), max(width_um, height_um) / 4096, 1)


def _extremes(rgb: Rgb) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """The (darkest, brightest) channel of each pixel."""
    red, green, blue = cv2.split(rgb)
    darkest, brightest = (each(each(red, green), blue).astype(np.int16) for each in (np.minimum, np.maximum))
    return darkest, brightest


def _morph(mask: Mask, operation: int, width_px: float) -> Mask:
    if not mask.any():
        return mask
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(width_px) | 1,) * 2)
    return np.asarray(cv2.morphologyEx(mask.view(np.uint8), operation, disc), bool)


def is_dark_field(rgb: Rgb) -> bool:
    """Whether the image is light on black, as fluorescence is. Black around a brightfield scan does not count."""
    darkest, brightest = _extremes(rgb[::2, ::2])
    black, seen = brightest < 45, darkest < 255
    lit = darkest[seen & ~black]
    is_brightfield = len(lit) > 0 and ((lit > 110).mean() > 0.2 or (lit > 60).mean() > 0.6)
    if black.sum() <= 0.3 * seen.sum() or is_brightfield:
        return False
    # A dark field's background is very black, or even. Dense tissue under a dim lamp is neither.
    low, high = np.percentile(brightest[seen], [5, 30])
    return bool(high < 30 or high - low < 8)


def find_black_canvas(rgb: Rgb, mpp: float) -> Mask:
    """The pure black that converters leave where nothing was scanned: from a corner, and broad or a whole side long."""
    canvas = np.zeros(rgb.shape[:2], bool)
    corners = [0, 0, -1, -1], [0, -1, 0, -1]
    if rgb[corners].max(1).min() > CANVAS_BLACK:
        return canvas
    black = cv2.inRange(rgb, np.full(3, 0), np.full(3, CANVAS_BLACK))
    _, pieces = cv2.connectedComponents(black)
    broad = cv2.erode(black, np.ones((math.ceil(MIN_CANVAS_UM / mpp),) * 2, np.uint8), borderValue=0) > 0
    for piece in set(pieces[corners].tolist()) - {0}:
        area = pieces == piece
        if (area & broad).any() or area[[0, -1]].all(1).any() or area[:, [0, -1]].all(0).any():
            canvas |= area
    return canvas


def find_pen(rgb: Rgb, mpp: float, assay: Assay) -> Mask:
    """Broad strokes of green, blue, black or red on balanced glass, in colours that the assay's stains do not take."""
    red, green, blue = (channel.astype(np.int16) for channel in cv2.split(rgb))
    darkest, brightest = _extremes(rgb)
    is_black = (brightest < 90) & (brightest - darkest < 22) & (green + 8 > np.minimum(red, blue))
    is_red = (red > 160) & (red > green + 75) & (10 * (blue - green) < 3 * (red - green))
    if assay == "he":
        is_green, is_blue = (green > red + 20) & (green > blue - 25), (blue > red + 70) & (green > red + 10)
        return _strokes(is_green | is_blue | is_black | is_red, mpp)
    # A counterstain may be cyan or deep blue, and DAB runs from orange to black.
    is_green, is_blue = (green > red + 30) & (green > blue - 10), (blue > red + 115) & (green > red + 10)
    coloured = _strokes(is_green | is_blue | is_red & (blue > green - 10), mpp)
    return coloured | _lying_on_glass(_strokes(is_black, mpp), rgb, mpp)


def _strokes(ink: Mask, mpp: float) -> Mask:
    width = max(MIN_PEN_WIDTH_UM / mpp, 3)
    if np.count_nonzero(ink) < width**2 / 16:
        return np.zeros_like(ink)
    return _morph(_morph(_morph(ink, cv2.MORPH_CLOSE, 3), cv2.MORPH_OPEN, width), cv2.MORPH_DILATE, 3)


def _lying_on_glass(black: Mask, rgb: Rgb, mpp: float) -> Mask:
    """The black marks that fade through grey into bare glass. Black DAB has brown or blue tissue around it."""
    if not black.any():
        return black
    count, marks = cv2.connectedComponents(_with_surround(black, mpp).view(np.uint8))
    red, _, blue = (channel.astype(np.int16) for channel in cv2.split(rgb))
    around = (marks > 0) & ~black
    is_glass, is_stain = _extremes(rgb)[0] > BACKGROUND - MIN_DARKENING, (red > blue + 45) | (blue > red + 10)
    total, glass, stain = (np.bincount(marks[around & each], minlength=count) for each in (True, is_glass, is_stain))
    is_pen = (glass > 0.15 * total) & (stain < 0.05 * total)
    return np.asarray(black & is_pen[marks])


def _with_surround(marks: Mask, mpp: float) -> Mask:
    reach = np.ones((2 * math.ceil(PEN_SURROUND_UM / mpp) + 1,) * 2, np.uint8)
    return cv2.dilate(marks.view(np.uint8), reach) > 0 if marks.any() else marks


def surest(stained: Mask, pen: Mask, rgb: Rgb, mpp: float) -> Mask:
    """What is stained, less the fringes of pen and less grey dirt, as long as some of it is left."""
    darkest, brightest = _extremes(rgb)
    for sure in (~_with_surround(pen, mpp), brightest - darkest >= CLEAR_CHROMA):
        if np.count_nonzero(stained & sure) > SURE_SHARE * np.count_nonzero(stained):
            stained = stained & sure
    return stained


def find_stained(rgb: Rgb, mpp: float) -> Mask:
    """Whatever is coloured or darker than balanced glass: a miss costs more than a spare tile."""

    def is_faintly_stained(darkest: NDArray[np.int16], brightest: NDArray[np.int16]) -> Mask:
        is_dark = darkest <= BACKGROUND - MIN_DARKENING
        return is_dark | (brightest - darkest >= MIN_CHROMA) & (darkest < BACKGROUND - 4)

    darkest, brightest = _extremes(np.asarray(cv2.GaussianBlur(rgb, (0, 0), max(NOISE_UM / mpp, 0.5)), np.uint8))
    faint = is_faintly_stained(darkest, brightest)
    # Compression leaves faint blotches all over the glass, so a small piece has to be clearly stained somewhere.
    _, pieces, facts, _ = cv2.connectedComponentsWithStats(faint.view(np.uint8))
    is_real = facts[:, cv2.CC_STAT_AREA] * mpp**2 > MAX_BLOTCH_UM2
    is_coloured = (brightest - darkest >= CLEAR_CHROMA) & (darkest < BACKGROUND - 10)
    is_real[pieces[is_coloured | (darkest <= BACKGROUND - MIN_DARKENING)]] = True
    # Smoothing spreads stain onto the glass, which would add a rim to the area, and hides a lone nucleus in fat.
    darkest, brightest = _extremes(rgb)
    is_plain = (brightest - darkest >= CLEAR_CHROMA) & (darkest <= BACKGROUND - MIN_DARKENING)
    return np.asarray(faint & is_real[pieces] & is_faintly_stained(darkest, brightest) | is_plain)


def close_gaps(stained: Mask, mpp: float) -> Mask:
    """Tissue: what is stained, with the narrow gaps and small holes in it. Beyond the image lies glass."""
    width = max(GAP_UM / mpp, 3)
    margin = int(width)
    tissue = _morph(np.pad(stained, margin), cv2.MORPH_CLOSE, width)
    _, gaps, facts, _ = cv2.connectedComponentsWithStats((~tissue).view(np.uint8), connectivity=4)
    is_hole = facts[:, cv2.CC_STAT_AREA] * mpp**2 < MAX_HOLE_UM2
    is_hole[gaps[0, 0]] = False
    return np.asarray(tissue | is_hole[gaps])[margin:-margin, margin:-margin]
