"""One tile: read it with its halo, find its nuclei, and keep those that it owns."""

from dataclasses import dataclass

import pyarrow as pa

from wsiseg.geometry import Box
from wsiseg.models.card import Card
from wsiseg.models.decoding import decode
from wsiseg.models.engine import Engine
from wsiseg.nuclei import kfcm, stain
from wsiseg.nuclei.refine import refine
from wsiseg.segmentation.ownership import owned_nuclei
from wsiseg.segmentation.plan import Survey
from wsiseg.slides.slide import Slide
from wsiseg.timing import Stopwatch


@dataclass(frozen=True)
class Segmenter:
    """A model's card, and its engine if it has a network."""

    card: Card
    engine: Engine | None


def segment_tile(
    slide: Slide, survey: Survey, tile: int, segmenter: Segmenter, watch: Stopwatch
) -> tuple[pa.RecordBatch, list[Box]]:
    """(nuclei, the level-0 boxes that could not be read)."""
    plan, card = survey.plan, segmenter.card
    window = plan.window(plan.tiles[tile])
    unreadable: list[Box] = []
    with watch("read"):
        rgb = survey.read(slide, window, unreadable)
    with watch("infer"):
        matrix = plan.stain_matrix(rgb)
        maps = segmenter.engine(rgb, matrix, not plan.is_he) if segmenter.engine else None
    with watch("decode"):
        if maps is not None:
            found = decode(maps, card, not plan.is_he)
        else:
            assert plan.clusters is not None
            found = kfcm.segment(stain.normalised_density(rgb, matrix), plan.clusters, card.mpp)
    if plan.method.refine:
        with watch("refine"):
            found = refine(found, rgb, matrix, card.mpp)
    with watch("measure"):
        nuclei = owned_nuclei(found, rgb, survey, tile, card.decoding.min_confidence, card.types)
    return nuclei, [box.scale(*plan.scale) & plan.canvas for box in unreadable]
