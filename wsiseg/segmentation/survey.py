"""The survey, once per slide: pixel size, tissue, stain and the list of tiles."""

from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from wsiseg.geometry import Box, Pair
from wsiseg.models.card import Card
from wsiseg.nuclei import kfcm, stain
from wsiseg.nuclei.assay import Assay
from wsiseg.segmentation.appearance import appearance, sampled_pixels, stain_matrix, view_at
from wsiseg.segmentation.method import Method
from wsiseg.segmentation.plan import GLASS, NEAR_TISSUE, PEN, TISSUE, Plan, Survey
from wsiseg.slides.annotations import inside
from wsiseg.slides.pixel_size import MppSource
from wsiseg.slides.regions import read_regions
from wsiseg.slides.slide import Slide, View

TISSUE_MARGIN_UM = 24

model_view = view_at


def survey(
    slide: Slide,
    size: tuple[Pair, MppSource],
    card: Card,
    method: Method,
    roi: Path | None = None,
    assay: Assay | Literal["auto"] | None = None,
) -> Survey:
    """Look at a slide. Unreadable pixels count as tissue, so that their tiles are tried and reported."""
    mpp, mpp_source = size
    regions = read_regions(roi, slide) if roi else []
    view = view_at(slide, mpp, card.mpp)
    # The stain is fitted on the whole slide's tissue, so that regions give the nuclei that a whole run would.
    seen = appearance(slide, mpp, None if assay == "auto" else assay)
    found, pen, thumbnail_mpp = seen.tissue, seen.pen, seen.scale[0] * mpp[0]
    to_thumbnail = view.scale[0] / seen.scale[0], view.scale[1] / seen.scale[1]
    clusters = None
    if card.architecture == "kfcm":
        matrix = stain_matrix(seen.assay, seen.stain, method.stain != "off")
        clusters = kfcm.fit_clusters(stain.optical_density(sampled_pixels(seen.patches)) @ matrix.T)

    margin = 2 * round(TISSUE_MARGIN_UM / thumbnail_mpp + 0.5) + 1
    near = cv2.dilate(found.view(np.uint8), np.ones((margin, margin), np.uint8)) > 0
    for box in seen.unreadable:
        near[box.within()] = True
    wanted = near & ~pen
    if regions:
        chosen = shapely.union_all([region.polygon for region in regions])
        within = inside(chosen, Box(0, 0, *found.shape[::-1]), seen.scale)
        found, pen_area = found & within, pen & within
    else:
        chosen, pen_area = None, pen
    cover = np.select([found, wanted, pen], [TISSUE, NEAR_TISSUE, PEN], GLASS).astype(np.uint8)

    # The thumbnail's last row and column may pass the slide's edge.
    widths = (slide.canvas.right - np.arange(cover.shape[1]) * seen.scale[0]).clip(0, seen.scale[0]) * mpp[0]
    heights = (slide.canvas.bottom - np.arange(cover.shape[0]) * seen.scale[1]).clip(0, seen.scale[1]) * mpp[1]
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
        thumbnail_scale=seen.scale,
        tissue_mm2=np.einsum("y,yx,x", heights, found, widths) / 1e6,
        pen_mm2=np.einsum("y,yx,x", heights, pen_area, widths) / 1e6,
        glass=seen.glass,
        assay=seen.assay,
        stain=seen.stain,
        blurred_share=seen.blurred_share,
        met_unreadable=seen.met_unreadable,
        clusters=clusters,
        tiles=_cores(wanted, view, to_thumbnail, method.tile_size, chosen),
    )
    return Survey(plan, seen.thumbnail, cover, regions)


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
