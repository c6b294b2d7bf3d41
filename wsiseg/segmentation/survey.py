"""The survey, once per slide: pixel size, tissue, stain and the list of tiles."""

from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import shapely

from wsiseg.geometry import Box, Pair
from wsiseg.models.card import Card
from wsiseg.nuclei import kfcm, stain
from wsiseg.nuclei.assay import Assay
from wsiseg.segmentation.appearance import appearance, sampled_pixels, stain_matrix, view_at
from wsiseg.segmentation.cores import cores_for
from wsiseg.segmentation.method import Method
from wsiseg.segmentation.plan import GLASS, NEAR_TISSUE, PEN, TISSUE, Plan, Survey
from wsiseg.slides.annotations import inside
from wsiseg.slides.pixel_size import MppSource
from wsiseg.slides.regions import read_regions
from wsiseg.slides.slide import Slide
from wsiseg.slides.tissue import Mask

TISSUE_MARGIN_UM = 24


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

    margin = 2 * max(round(TISSUE_MARGIN_UM / thumbnail_mpp), 2) + 1
    near = cv2.dilate(found.view(np.uint8), np.ones((margin, margin), np.uint8)) > 0
    for box in seen.unreadable:
        near[box.within()] = True
    wanted = near & ~pen
    cover = np.where(wanted, np.uint8(NEAR_TISSUE), np.where(pen, np.uint8(PEN), np.uint8(GLASS)))
    if regions:
        chosen = shapely.union_all([region.polygon for region in regions])
        within = inside(chosen, Box(0, 0, *found.shape[::-1]), seen.scale)
        found, pen, wanted = found & within, pen & within, wanted & _touched(chosen, within, seen.scale)
    cover[found] = TISSUE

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
        pen_mm2=np.einsum("y,yx,x", heights, pen, widths) / 1e6,
        glass=seen.glass,
        assay=seen.assay,
        stain=seen.stain,
        blurred_share=seen.blurred_share,
        met_unreadable=seen.met_unreadable,
        clusters=clusters,
        tiles=cores_for(wanted, view.canvas, to_thumbnail, method.tile_size, method.halo),
    )
    return Survey(plan, seen.thumbnail, cover, regions)


def _touched(regions: shapely.Geometry, within: Mask, scale: Pair) -> Mask:
    """The thumbnail's pixels that any part of the regions lies in, from those whose centres lie `within` them."""
    x, y = (shapely.get_coordinates(shapely.segmentize(regions, min(scale))) / scale).astype(int).T
    touched = within.astype(np.uint8)
    touched[y.clip(0, len(within) - 1), x.clip(0, within.shape[1] - 1)] = 1
    return np.asarray(cv2.dilate(touched, np.ones((3, 3), np.uint8)), bool)
