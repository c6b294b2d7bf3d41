"""Which of the nuclei found in a window belong to its tile, and their measurements."""

import numpy as np
import pyarrow as pa

from wsiseg.measurements import registry
from wsiseg.measurements.inputs import Window
from wsiseg.measurements.staining import red_over_green
from wsiseg.nuclei import instances
from wsiseg.nuclei.instances import Instances
from wsiseg.nuclei.shapes import enlarge
from wsiseg.segmentation.membership import held
from wsiseg.segmentation.plan import NEAR_TISSUE, Survey
from wsiseg.segmentation.table import column, with_shapes
from wsiseg.slides.slide import Rgb

MIN_AREA_UM2 = 3
# Neighbours may place one centre a little differently, so both keep it, and `seams` drops one copy.
CLAIM_MARGIN_PX = 3


def owned_nuclei(
    found: Instances, rgb: Rgb, survey: Survey, tile: int, min_confidence: float, types: tuple[str, ...]
) -> pa.RecordBatch:
    """The measured nuclei, other than ink, whose centres are in the tile's core, on tissue, and in any regions."""
    plan, core = survey.plan, survey.plan.tiles[tile]
    place, mpp = plan.window(core), (plan.scale[0] * plan.mpp[0], plan.scale[1] * plan.mpp[1])
    extents = instances.extents(found.labels, len(found.confidence) - 1)
    boxes, area = extents[:, :4], extents[:, 4]
    x, y = (instances.centroids(extents) + place[:2]).T
    claim = np.min([x - core.left, core.right - x, y - core.top, core.bottom - y], axis=0)
    rows = (y * plan.scale[1] / plan.thumbnail_scale[1]).astype(int).clip(0, survey.cover.shape[0] - 1)
    columns = (x * plan.scale[0] / plan.thumbnail_scale[0]).astype(int).clip(0, survey.cover.shape[1] - 1)
    chosen = np.flatnonzero(
        (area * np.prod(plan.scale) * np.prod(plan.mpp) >= MIN_AREA_UM2)
        & (found.confidence >= min_confidence)
        & (claim > -CLAIM_MARGIN_PX)
        & (survey.cover[rows, columns] >= NEAR_TISSUE)
    )
    window = Window(rgb, found, chosen, boxes[chosen], place, mpp, plan.assay, types)
    if plan.is_he:
        chosen = chosen[red_over_green(window) <= plan.stain.ink_limit]
        window = window._replace(chosen=chosen, boxes=boxes[chosen])

    carried = registry.measure(registry.OF_PIXELS, window, len(chosen), window.assay)
    shapes = enlarge(found, chosen, window.boxes, place, plan.scale, plan.canvas)
    nuclei = with_shapes(pa.record_batch(carried | {"claim": claim[chosen].astype(np.float32)}), shapes, plan.mpp)
    keep = column(nuclei, "area_um2") >= MIN_AREA_UM2
    if survey.regions:
        keep &= held([region.polygon for region in survey.regions], column(nuclei, "x_px"), column(nuclei, "y_px"))
    return nuclei if keep.all() else nuclei.filter(keep)
