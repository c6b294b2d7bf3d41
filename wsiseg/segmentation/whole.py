"""The whole path in one process, for images whose nuclei fit in memory."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wsiseg.errors import UnreadableRegionError
from wsiseg.geometry import Box
from wsiseg.models.card import Model
from wsiseg.models.inference import engine_for
from wsiseg.nuclei.shapes import paint
from wsiseg.segmentation import seams
from wsiseg.segmentation.plan import Survey
from wsiseg.segmentation.table import column, no_nuclei, numbered, shapes_of
from wsiseg.segmentation.tile import Segmenter, segment_tile
from wsiseg.slides.slide import Slide
from wsiseg.timing import Stopwatch


def segmenter_for(model: Model, device: str, threads: int = 0) -> Segmenter:
    return Segmenter(model.card, engine_for(model, device, threads) if model.path else None)


def segment_whole(slide: Slide, survey: Survey, segmenter: Segmenter) -> pa.RecordBatch:
    """Every nucleus, with the ids that `wsiseg run` would give."""
    parts = []
    for tile in range(len(survey.plan.tiles)):
        nuclei, unreadable = segment_tile(slide, survey, tile, segmenter, Stopwatch())
        if unreadable:
            raise UnreadableRegionError(f"{slide.name}: some pixels cannot be decoded. Copy it again.")
        parts.append(nuclei)
    settled, first_id = [numbered(no_nuclei(), 1)], 1
    for tile, own in enumerate(parts):
        settled.append(seams.final_nuclei(own, *seams.settle(survey.plan, tile, parts.__getitem__), first_id))
        first_id += len(settled[-1])
    return pa.concat_batches(settled)


def labels_of(nuclei: pa.RecordBatch, box: Box) -> NDArray[np.int32]:
    """A label image of `box`."""
    return paint(shapes_of(nuclei), column(nuclei, "id").astype(np.int32), box)
