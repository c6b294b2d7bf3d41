"""One image's found nuclei against its true ones: the scores, and which are hits, misses and false."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import shapely

from wsiseg.evaluation.confusion import Confusion
from wsiseg.evaluation.found import Found
from wsiseg.evaluation.pairing import pair
from wsiseg.evaluation.points import Points
from wsiseg.evaluation.scores import Overlaps
from wsiseg.evaluation.truth import Truth, pieces_of
from wsiseg.geometry import Pair
from wsiseg.results import verdicts

ROWS = 16_384


@dataclass(frozen=True)
class Matching:
    """`hits` are found nuclei, with the classes of their true ones. `confusion` is None without a pixel size."""

    scores: dict[str, float]
    confusion: Confusion | None
    hits: Points
    misses: Points
    false: Points


def match(truth: Truth, found: Found, mpp: Pair | None) -> Matching:
    """A hit has an IoU above 0.5 where both sides have outlines, and otherwise a centre within 3 µm."""
    scores: dict[str, float] = {}
    confusion = None
    if mpp:
        true, candidates = truth.points, truth.in_labelled_area(found.points)
        pairs = pair(true.xy * mpp, candidates.xy * mpp)
        confusion = Confusion.of_pairs(true, candidates, pairs, found.types)
    if truth.has_outlines and (read := found.read):
        pieces = (box for box in pieces_of(truth.areas) if truth.labelled.intersects(shapely.box(*box)))
        overlaps = Overlaps((truth.read(box), read(box)) for box in pieces)
        scores, (true_ids, found_ids) = overlaps.scores(), overlaps.ids()
        true, candidates = truth.all_points().labelled(true_ids), found.points.labelled(found_ids)
        true_matches, found_matches = overlaps.matches()
        pairs = np.searchsorted(true.ids, true_matches), np.searchsorted(candidates.ids, found_matches)
    hits = Points(candidates.xy[pairs[1]], true.classes[pairs[0]], candidates.ids[pairs[1]])
    misses, false = true.without(pairs[0]), candidates.without(pairs[1])
    scores |= {"true_nuclei": len(true), "found_nuclei": len(candidates)}
    scores |= {"hits": len(hits), "misses": len(misses), "false_nuclei": len(false)}
    if confusion:
        scores |= confusion.scores() | confusion.share_errors()
    return Matching(scores, confusion, hits, misses, false)


def verdict_rows(matching: Matching, truth: Truth) -> Iterator[pa.RecordBatch]:
    """The rows of `comparison.parquet`. Each batch is of one kind, and lies in one band of the slide."""
    kinds = {verdicts.HIT: matching.hits, verdicts.MISS: matching.misses, verdicts.FALSE: matching.false}
    for kind, points in kinds.items():
        order = np.argsort(points.xy[:, 1])
        for start in range(0, len(order), ROWS):
            part, is_miss = points[order[start : start + ROWS]], kind == verdicts.MISS
            nothing = [None] * len(part)
            columns = {
                "kind": [kind] * len(part),
                "id": nothing if is_miss else part.ids,
                "x_px": part.xy[:, 0],
                "y_px": part.xy[:, 1],
                "true_class": nothing if kind == verdicts.FALSE else [name or None for name in part.classes],
                "outline": shapely.to_wkb(truth.outlines.polygons(part)) if is_miss and truth.outlines else nothing,
            }
            yield pa.record_batch(columns, verdicts.SCHEMA)
