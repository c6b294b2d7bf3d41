"""How a slide looks: its glass, assay, stain and tissue, from a thumbnail and a few patches."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.geometry import Box, Pair
from wsiseg.nuclei import stain
from wsiseg.nuclei.assay import Assay, colour_sample, find_assay
from wsiseg.nuclei.glass import Glass, balance, find_glass
from wsiseg.slides import tissue
from wsiseg.slides.arrays import array_slide, not_brightfield
from wsiseg.slides.slide import SCALE_TOLERANCE, Rgb, Slide, View
from wsiseg.slides.tissue import Mask

THUMBNAIL_TOLERANCE = 0.2
# Stain is judged at this pixel size, whatever the model's.
PATCH_MPP = 0.5
PATCH_PX = 128
PATCHES = 64
SAMPLED_PIXELS = 120_000
# The standard deviation below which a patch shows a shadow or mountant, and no tissue.
MIN_DETAIL = 4
# Fine detail over coarse detail. Sharp scans are above 0.1; a blur of 1 µm brings them below this.
SHARPNESS_LIMIT = 0.045
# Averaging and compression leave a grey rim on black canvas, and noise in it.
CANVAS_RIM_PX = 2
CANVAS_NOISE = 40


@dataclass(frozen=True)
class Appearance:
    """`thumbnail` is as scanned, at `scale` level-0 pixels per pixel; `tissue` and `pen` lie on it.

    `patches` are balanced. `unreadable` has the thumbnail's boxes that could not be decoded.
    """

    glass: Glass
    assay: Assay
    stain: stain.StainFit
    thumbnail: Rgb
    scale: Pair
    tissue: Mask
    pen: Mask
    patches: list[Rgb]
    unreadable: list[Box]
    met_unreadable: bool

    @property
    def matrix(self) -> NDArray[np.float32]:
        """The normalisation that a run applies to the balanced pixels, unless that is turned off."""
        return stain_matrix(self.assay, self.stain)

    @property
    def blurred_share(self) -> float:
        blurred = [each < SHARPNESS_LIMIT for each in map(_sharpness, self.patches) if each is not None]
        return sum(blurred) / max(len(blurred), 1)


def stain_matrix(assay: Assay, fit: stain.StainFit, wanted: bool = True) -> NDArray[np.float32]:
    """The (3, 3) normalisation of optical density. Macenko's method is for H&E, so IHC gets the identity."""
    return fit.matrix if wanted and assay == "he" else np.eye(3, dtype=np.float32)


def view_at(slide: Slide, mpp: Pair, wanted_mpp: float, tolerance: float = SCALE_TOLERANCE) -> View:
    """A view at about `wanted_mpp` of a slide whose own pixel size is `mpp`."""
    return View(slide, (wanted_mpp / mpp[0], wanted_mpp / mpp[1]), tolerance)


def field_appearance(rgb: Rgb, mpp: float, assay: Assay | None = None) -> Appearance:
    """The appearance of an image in memory, as a run would find it."""
    return appearance(array_slide("the image", "array", [rgb], "YXC"), (mpp, mpp), assay)


def appearance(slide: Slide, mpp: Pair, assay: Assay | None = None) -> Appearance:
    """Look at a whole slide. Without `assay`, that is found too."""
    size_um = slide.canvas.right * mpp[0], slide.canvas.bottom * mpp[1]
    overview = view_at(slide, mpp, tissue.thumbnail_mpp(*size_um), THUMBNAIL_TOLERANCE)
    thumbnail_mpp = overview.scale[0] * mpp[0]
    unreadable: list[Box] = []
    thumbnail = np.full((*overview.canvas.shape, 3), 255, np.uint8)
    scanned = (slide.bounds or slide.canvas).scale(1 / overview.scale[0], 1 / overview.scale[1]) & overview.canvas
    thumbnail[scanned.within()] = overview.read(scanned, unreadable)
    if tissue.is_dark_field(thumbnail):
        raise not_brightfield(slide.name, "its background is black, as in fluorescence")
    glass = find_glass(thumbnail)
    balanced = balance(thumbnail, glass)
    canvas = black_canvas(thumbnail, thumbnail_mpp)
    if canvas is not None:
        balanced = np.where(canvas[..., None], np.uint8(stain.BACKGROUND), balanced)
    stained = tissue.find_stained(_without_dark_edge(balanced), thumbnail_mpp)

    view, gaps = view_at(slide, mpp, PATCH_MPP), list[Box]()
    to_thumbnail = view.scale[0] / overview.scale[0], view.scale[1] / overview.scale[1]
    # Which colours are pen depends on the assay, so that is judged away from all that could be pen.
    pen = tissue.find_pen(balanced, thumbnail_mpp, "he")
    boxes = spread_boxes(
        tissue.surest(stained, pen, balanced, thumbnail_mpp), view.canvas, to_thumbnail, PATCH_PX, PATCHES
    )
    patches = [read_balanced(view, box, glass, canvas, overview.scale, gaps) for box in boxes]
    if assay is None:
        detailed = [patch for patch in patches if cv2.meanStdDev(patch)[1].max() > MIN_DETAIL] or patches
        assay = find_assay(_joined([colour_sample(patch) for patch in detailed]))
    if assay == "ihc":
        pen = tissue.find_pen(balanced, thumbnail_mpp, assay)
    return Appearance(
        glass=glass,
        assay=assay,
        stain=stain.fit_macenko(sampled_pixels(patches)),
        thumbnail=thumbnail,
        scale=overview.scale,
        tissue=tissue.close_gaps(stained & ~pen, thumbnail_mpp) & ~pen,
        pen=pen,
        patches=patches,
        unreadable=unreadable,
        met_unreadable=bool(unreadable or gaps),
    )


def _without_dark_edge(rgb: Rgb) -> Rgb:
    """Scanners mix the last row and column of a coarse level with black padding, which would pass for tissue."""
    if min(rgb.shape[:2]) < PATCH_PX:
        return rgb
    return np.asarray(cv2.copyMakeBorder(rgb[:-2, :-2], 0, 2, 0, 2, cv2.BORDER_REPLICATE), np.uint8)


def black_canvas(thumbnail: Rgb, mpp: float) -> Mask | None:
    """The thumbnail's pixels that hold any unscanned black, if there are some."""
    canvas = tissue.find_black_canvas(thumbnail, mpp)
    return _with_rim(canvas) if canvas.any() else None


def _with_rim(mask: Mask) -> Mask:
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((2 * CANVAS_RIM_PX + 1,) * 2, np.uint8)), bool)


def read_balanced(
    view: View, box: Box, glass: Glass, canvas: Mask | None, canvas_scale: Pair, unreadable: list[Box] | None
) -> Rgb:
    """Pixels on glass of `stain.BACKGROUND`, which also fills the `black_canvas` and all beyond the slide."""
    rgb = view.read(box, unreadable, glass)
    if canvas is not None:
        rows = (np.arange(box.top, box.bottom) * view.scale[1] / canvas_scale[1]).astype(int)
        columns = (np.arange(box.left, box.right) * view.scale[0] / canvas_scale[0]).astype(int)
        near = canvas.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
        if near.any():
            black = near & (cv2.inRange(rgb, np.full(3, 0), np.full(3, CANVAS_NOISE)) > 0)
            rgb = np.where(_with_rim(black)[..., None], np.array(glass, np.uint8), rgb)
    return balance(rgb, glass)


def _joined(parts: list[Rgb]) -> Rgb:
    return np.concatenate([part.reshape(-1, 3) for part in parts] or [np.zeros((0, 3), np.uint8)])


def sampled_pixels(patches: list[Rgb]) -> Rgb:
    """(n, 3): at most about `SAMPLED_PIXELS` of the patches' pixels."""
    pixels = _joined(patches)
    return np.ascontiguousarray(pixels[:: len(pixels) // SAMPLED_PIXELS | 1])


def spread_boxes(found: Mask, canvas: Box, to_thumbnail: Pair, side: int, count: int) -> list[Box]:
    """Up to `count` squares of a view, spread evenly over what is found on the thumbnail; all, if there are no more."""
    step = max(math.isqrt(np.count_nonzero(found) // SAMPLED_PIXELS * 8), 1)
    y, x = (step * each for each in np.nonzero(found[::step, ::step]))
    columns = canvas.right // side + 1
    pixels = np.bincount(
        (y / to_thumbnail[1]).astype(int) // side * columns + (x / to_thumbnail[0]).astype(int) // side
    )
    cells = np.flatnonzero(pixels)
    if len(cells) > count:
        # Golden-ratio steps, since even ones would fall into line with the slide's rows.
        shares = np.arange(1, count + 1) * (np.sqrt(5) - 1) / 2 % 1
        cells = np.unique(np.searchsorted(np.cumsum(pixels), shares * pixels.sum()))
    corners = ((int(cell % columns) * side, int(cell // columns) * side) for cell in cells)
    boxes = (Box(left, top, left + side, top + side) & canvas for left, top in corners)
    return [box for box in boxes if not box.empty]


def _sharpness(patch: Rgb) -> float | None:
    """The energy of fine detail relative to coarse detail; None where there is too little of either to judge."""
    if min(patch.shape[:2]) < PATCH_PX // 2:
        return None
    green = patch[..., 1].astype(np.float32)
    fine, coarse = (float(np.var(green - cv2.GaussianBlur(green, (0, 0), sigma))) for sigma in (1, 5))
    return fine / coarse if coarse > 25 else None
