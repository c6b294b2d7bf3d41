"""One tile: read it with its halo, find its nuclei, and keep those that it owns."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from wsiseg.geometry import Box
from wsiseg.measurements.morphometry import staining
from wsiseg.models.card import Card, Decoding
from wsiseg.models.inference import Engine
from wsiseg.nuclei import instances, kfcm, stain
from wsiseg.nuclei.instances import Instances
from wsiseg.nuclei.refine import refine
from wsiseg.nuclei.shapes import enlarge
from wsiseg.segmentation.plan import NEAR_TISSUE, Plan, Survey
from wsiseg.segmentation.survey import model_view
from wsiseg.segmentation.table import column, describe
from wsiseg.slides.annotations import Annotation
from wsiseg.slides.slide import Rgb, Slide
from wsiseg.timing import Stopwatch

MIN_AREA_UM2 = 3
# Neighbours may place one centre a little differently, so both keep it, and `seams` drops one copy.
CLAIM_MARGIN_PX = 3


@dataclass(frozen=True)
class Segmenter:
    """A model's card, and its engine if it has a network."""

    card: Card
    engine: Engine | None


def stain_matrix(plan: Plan, rgb: Rgb) -> NDArray[np.float32]:
    if not plan.normalises:
        return np.eye(3, dtype=np.float32)
    if plan.method.stain == "tile":
        step = max(min(rgb.shape[:2]) // 400, 1)
        fit = stain.fit_macenko(np.ascontiguousarray(rgb[::step, ::step]))
        if fit.fitted:  # A tile of glass or of one stain takes the slide's fit.
            return fit.matrix
    return plan.stain.matrix


def decode(maps: NDArray[np.float32], decoding: Decoding) -> Instances:
    labels, field, count = instances.decode(maps, decoding.threshold, decoding.pile_gap)
    logit = instances.evidence(maps, labels, count) @ decoding.calibration
    return Instances(labels, field, 1 / (1 + np.exp(-logit.clip(-30, 30))))


def segment_tile(
    slide: Slide, survey: Survey, tile: int, segmenter: Segmenter, watch: Stopwatch
) -> tuple[pa.RecordBatch, list[Box]]:
    """(nuclei, the level-0 boxes that could not be read)."""
    plan, card = survey.plan, segmenter.card
    window = plan.window(plan.tiles[tile])
    unreadable: list[Box] = []
    with watch("read"):
        rgb = model_view(slide, plan.mpp, card.mpp).read(window, unreadable)
    with watch("infer"):
        matrix = stain_matrix(plan, rgb)
        maps = segmenter.engine(rgb, matrix) if segmenter.engine else None
    with watch("decode"):
        if maps is not None:
            found = decode(maps, card.decoding)
        else:
            assert plan.clusters is not None
            found = kfcm.segment(stain.normalised_density(rgb, matrix), plan.clusters, card.mpp)
    if plan.method.refine:
        with watch("refine"):
            found = refine(found, rgb, matrix, card.mpp)
    with watch("measure"):
        nuclei = owned_nuclei(found, rgb, survey, tile, card.decoding.min_confidence)
    return nuclei, [box.scale(*plan.scale) & plan.canvas for box in unreadable]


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
