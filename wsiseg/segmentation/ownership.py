"""Which of the nuclei found in a window belong to its tile, and their measurements."""

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from wsiseg.measurements.morphometry import staining
from wsiseg.nuclei import instances
from wsiseg.nuclei.instances import Instances
from wsiseg.nuclei.shapes import enlarge
from wsiseg.segmentation.plan import NEAR_TISSUE, Survey
from wsiseg.segmentation.table import column, describe
from wsiseg.slides.annotations import Annotation
from wsiseg.slides.slide import Rgb

MIN_AREA_UM2 = 3
# Neighbours may place one centre a little differently, so both keep it, and `seams` drops one copy.
CLAIM_MARGIN_PX = 3


def owned_nuclei(found: Instances, rgb: Rgb, survey: Survey, tile: int, min_confidence: float) -> pa.RecordBatch:
    """The measured nuclei, other than ink, whose centres are in the tile's core, on tissue, and in any regions."""
    plan, core = survey.plan, survey.plan.tiles[tile]
    window, count = plan.window(core), len(found.confidence) - 1
    facts = instances.extents(found.labels, count)
    area = facts[:, 4]
    x, y = facts[:, 5] / area.clip(1) + 0.5 + window.left, facts[:, 6] / area.clip(1) + 0.5 + window.top
    claim = np.min([x - core.left, core.right - x, y - core.top, core.bottom - y], axis=0)
    rows = (y * plan.scale[1] / plan.thumbnail_scale[1]).astype(int).clip(0, survey.cover.shape[0] - 1)
    columns = (x * plan.scale[0] / plan.thumbnail_scale[0]).astype(int).clip(0, survey.cover.shape[1] - 1)
    carried = staining(rgb, found.labels, count) | {"confidence": found.confidence, "claim": claim}
    chosen = np.flatnonzero(
        (area * np.prod(plan.scale) * np.prod(plan.mpp) >= MIN_AREA_UM2)
        & (found.confidence >= min_confidence)
        & (carried["red_over_green"] <= (plan.stain.ink_limit if plan.is_he else np.inf))
        & (claim > -CLAIM_MARGIN_PX)
        & (survey.cover[rows, columns] >= NEAR_TISSUE)
    )
    shapes = enlarge(found, chosen, facts[chosen, :4], window, plan.scale, plan.canvas)
    nuclei = describe(shapes, plan.mpp, {name: values[chosen] for name, values in carried.items()})
    keep = column(nuclei, "area_um2") >= MIN_AREA_UM2
    if survey.regions:
        keep &= region_members(survey.regions, nuclei).any(0)
    return nuclei.filter(keep)


def region_members(regions: list[Annotation], nuclei: pa.RecordBatch) -> NDArray[np.bool_]:
    """(regions, nuclei): whether each nucleus's centre lies in each region."""
    x, y = column(nuclei, "x_px"), column(nuclei, "y_px")
    members = np.zeros((len(regions), len(x)), bool)
    around = shapely.box(x.min(), y.min(), x.max() + 1, y.max() + 1) if len(x) else None
    polygons = np.array([region.polygon for region in regions], object)
    shapely.prepare(polygons)
    for index in np.flatnonzero(shapely.intersects(polygons, around)):
        members[index] = shapely.intersects_xy(polygons[index], x, y)
    return members
