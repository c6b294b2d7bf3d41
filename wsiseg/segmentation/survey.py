"""The survey, once per slide: pixel size, tissue, stain and the list of tiles."""

from pathlib import Path

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from wsiseg.geometry import Box, Pair
from wsiseg.models.card import Card
from wsiseg.nuclei import kfcm, stain
from wsiseg.segmentation.method import Method
from wsiseg.segmentation.plan import GLASS, NEAR_TISSUE, PEN, TISSUE, Plan, Survey
from wsiseg.slides import tissue
from wsiseg.slides.annotations import inside
from wsiseg.slides.arrays import not_brightfield
from wsiseg.slides.pixel_size import MppSource
from wsiseg.slides.regions import read_regions
from wsiseg.slides.slide import Rgb, Slide, View

PATCH_PX = 128
PATCHES = 64
SAMPLED_PIXELS = 250_000
TISSUE_MARGIN_UM = 24
# Fine detail over coarse detail. Sharp scans are above 0.1; a blur of 1 µm brings them below this.
SHARPNESS_LIMIT = 0.045


def model_view(slide: Slide, mpp: Pair, model_mpp: float) -> View:
    return View(slide, (model_mpp / mpp[0], model_mpp / mpp[1]))


def survey(slide: Slide, size: tuple[Pair, MppSource], card: Card, method: Method, roi: Path | None = None) -> Survey:
    """Look at a slide. Unreadable pixels count as tissue, so that their tiles are tried and reported."""
    mpp, mpp_source = size
    regions = read_regions(roi, slide) if roi else []
    view = model_view(slide, mpp, card.mpp)
    overview = model_view(
        slide, mpp, tissue.thumbnail_mpp(max(slide.canvas.right * mpp[0], slide.canvas.bottom * mpp[1]))
    )
    thumbnail_mpp = overview.scale[0] * mpp[0]
    unreadable: list[Box] = []
    thumbnail = np.full((*overview.canvas.shape, 3), 255, np.uint8)
    scanned = (slide.bounds or slide.canvas).scale(1 / overview.scale[0], 1 / overview.scale[1]) & overview.canvas
    thumbnail[scanned.within()] = overview.read(scanned, unreadable)
    if tissue.is_dark_field(thumbnail):
        raise not_brightfield(slide.name, "its background is black, as in fluorescence")
    found, pen = tissue.find_tissue(thumbnail, thumbnail_mpp)
    to_thumbnail = view.scale[0] / overview.scale[0], view.scale[1] / overview.scale[1]

    # The stain is fitted on the whole slide's tissue, so that regions give the nuclei that a whole run would.
    gaps: list[Box] = []
    patches = [view.read(box, gaps) for box in _patches(found, view.canvas, to_thumbnail)]
    pixels = np.concatenate([patch.reshape(-1, 3) for patch in patches] or [np.zeros((0, 3), np.uint8)])
    pixels = np.ascontiguousarray(pixels[:: len(pixels) // SAMPLED_PIXELS | 1])
    is_he, fit = stain.has_eosin(pixels), stain.fit_macenko(pixels)
    clusters = None
    if card.architecture == "kfcm":
        matrix = fit.matrix if is_he and method.stain != "off" else np.eye(3, dtype=np.float32)
        clusters = kfcm.fit_clusters(stain.optical_density(pixels) @ matrix.T)

    margin = 2 * round(TISSUE_MARGIN_UM / thumbnail_mpp + 0.5) + 1
    near = cv2.dilate(found.view(np.uint8), np.ones((margin, margin), np.uint8)) > 0
    for box in unreadable:
        near[box.within()] = True
    wanted = near & ~pen
    if regions:
        chosen = shapely.union_all([region.polygon for region in regions])
        within = inside(chosen, overview.canvas, overview.scale)
        found, pen_area = found & within, pen & within
    else:
        chosen, pen_area = None, pen
    cover = np.select([found, wanted, pen], [TISSUE, NEAR_TISSUE, PEN], GLASS).astype(np.uint8)

    # The thumbnail's last row and column may pass the slide's edge.
    widths = (slide.canvas.right - np.arange(cover.shape[1]) * overview.scale[0]).clip(0, overview.scale[0]) * mpp[0]
    heights = (slide.canvas.bottom - np.arange(cover.shape[0]) * overview.scale[1]).clip(0, overview.scale[1]) * mpp[1]
    blurred = [sharpness < SHARPNESS_LIMIT for sharpness in map(_sharpness, patches) if sharpness is not None]
    plan = Plan(
        method=method,
        reader=slide.reader,
        canvas=slide.canvas,
        offset=(slide.bounds or slide.canvas)[:2],
        plane=slide.plane,
        has_icc_profile=slide.has_icc_profile,
        mpp=mpp,
        mpp_source=mpp_source,
        file_mpp=slide.mpp,
        scale=view.scale,
        thumbnail_scale=overview.scale,
        tissue_mm2=np.einsum("y,yx,x", heights, found, widths) / 1e6,
        pen_mm2=np.einsum("y,yx,x", heights, pen_area, widths) / 1e6,
        is_he=is_he,
        stain=fit,
        blurred_share=sum(blurred) / max(len(blurred), 1),
        met_unreadable=bool(unreadable or gaps),
        clusters=clusters,
        tiles=_cores(wanted, view, to_thumbnail, method.tile_size, chosen),
    )
    return Survey(plan, thumbnail, cover, regions)


def _patches(found: NDArray[np.bool_], canvas: Box, to_thumbnail: Pair) -> list[Box]:
    """Patches spread evenly over the tissue; in a small image, all that touch it."""
    y, x = np.nonzero(found)
    columns = canvas.right // PATCH_PX + 1
    cells, pixels = np.unique(
        (y / to_thumbnail[1]).astype(int) // PATCH_PX * columns + (x / to_thumbnail[0]).astype(int) // PATCH_PX,
        return_counts=True,
    )
    if len(cells) > PATCHES:
        # Golden-ratio steps, since even ones would fall into line with the slide's rows.
        shares = np.arange(1, PATCHES + 1) * (np.sqrt(5) - 1) / 2 % 1
        cells = np.unique(cells[np.searchsorted(np.cumsum(pixels), shares * pixels.sum())])
    corners = ((int(cell % columns) * PATCH_PX, int(cell // columns) * PATCH_PX) for cell in cells)
    return [Box(left, top, left + PATCH_PX, top + PATCH_PX) & canvas for left, top in corners]


def _sharpness(patch: Rgb) -> float | None:
    """The energy of fine detail relative to coarse detail; None where there is too little of either to judge."""
    if min(patch.shape[:2]) < PATCH_PX // 2:
        return None
    green = patch[..., 1].astype(np.float32)
    fine, coarse = (float(np.var(green - cv2.GaussianBlur(green, (0, 0), sigma))) for sigma in (1, 5))
    return fine / coarse if coarse > 25 else None


def _cores(
    wanted: NDArray[np.bool_], view: View, to_thumbnail: Pair, tile_size: int, regions: shapely.Geometry | None
) -> list[Box]:
    """One core for each grid cell that has tissue, cut down to the box around that tissue."""
    cores = []
    for cell in view.canvas.cells(tile_size):
        core = cell & view.canvas
        if regions is not None:
            part = regions & shapely.box(*core.grow(2).scale(*view.scale))
            if part.is_empty:
                continue
            core &= Box(*part.bounds).scale(1 / view.scale[0], 1 / view.scale[1]).grow(2)
        seen = core.scale(*to_thumbnail)
        x, y, width, height = cv2.boundingRect(wanted[seen.within()].astype(np.uint8))
        around = Box(seen.left + x, seen.top + y, seen.left + x + width, seen.top + y + height)
        if not around.empty and not (core := core & around.scale(1 / to_thumbnail[0], 1 / to_thumbnail[1])).empty:
            cores.append(core)
    return cores
