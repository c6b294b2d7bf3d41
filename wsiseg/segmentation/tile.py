"""One tile: read it with its halo, find its nuclei, and keep those that it owns."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wsiseg.geometry import Box
from wsiseg.models.card import Card, Decoding
from wsiseg.models.inference import Engine
from wsiseg.nuclei import instances, kfcm, stain
from wsiseg.nuclei.instances import Instances
from wsiseg.nuclei.refine import refine
from wsiseg.segmentation.ownership import owned_nuclei
from wsiseg.segmentation.plan import Plan, Survey
from wsiseg.segmentation.survey import model_view
from wsiseg.slides.slide import Rgb, Slide
from wsiseg.timing import Stopwatch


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
