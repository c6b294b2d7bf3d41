"""Nuclei on either side of each DAB threshold.

Thresholds change with no slide at hand. So nuclei are photographed once, on a ladder of DAB densities, and the
examples are picked from that.
"""

from itertools import islice

import numpy as np
import pyarrow.compute as pc

from wsiseg.geometry import Box
from wsiseg.measurements.grading import Grading
from wsiseg.report.crops import DOUBTFUL_BELOW
from wsiseg.report.frames import Picture, crop_box, data_url, ring_path, shrunk
from wsiseg.results.table import OUTLINE, rings_of
from wsiseg.results.tally import Tally
from wsiseg.slides.slide import Slide, View

PLACES = ("dab_mean", "dab_ring_mean")
RUNGS = np.r_[np.arange(0, 0.6, 0.03), np.geomspace(0.6, 3, 16)]
EXAMPLES = 3
SIDE_UM = 20
SIDE_PX = 96


def _nearest(values: np.ndarray, target: float, allowed: np.ndarray, count: int) -> list[int]:
    candidates = np.flatnonzero(allowed)
    return list(candidates[np.argsort(np.abs(values[candidates] - target), kind="stable")[:count]].tolist())


def _either_side(values: np.ndarray, grading: Grading, count: int) -> list[tuple[list[int], list[int]]]:
    """For each threshold, (below, above): the nearest values in the two grades that it parts, nearest first."""
    thresholds = np.array(grading.thresholds, np.float32)
    grades = np.where(np.isnan(values), -1, np.searchsorted(thresholds, values.astype(np.float32), side="right"))
    return [
        (_nearest(values, threshold, grades == grade, count), _nearest(values, threshold, grades == grade + 1, count))
        for grade, threshold in enumerate(grading.thresholds)
    ]


def _rungs(values: np.ndarray, known: set[int]) -> set[int]:
    """A nucleus for each rung that has any, and none of the `known` ones."""
    rungs = np.where(np.isnan(values), -1, np.searchsorted(RUNGS, values))
    # From the middle on, since the first nuclei lie on the tissue's edge.
    order = np.roll(np.arange(len(values)), len(values) // 2)
    found, firsts = np.unique(rungs[order], return_index=True)
    return set(order[firsts[~np.isin(found, [-1, *rungs[list(known)]])]].tolist())


def photograph(slide: Slide, tally: Tally, grading: Grading) -> list[Picture]:
    """The best examples for these thresholds, and a nucleus on every rung of each place for others."""
    ground, sample, view = tally.ground, tally.sample, View(slide, (1, 1))
    is_sure = sample["confidence"] >= min(DOUBTFUL_BELOW, sample["confidence"].max())
    values = {place: np.where(is_sure, sample[place], np.nan) for place in PLACES}
    sides = _either_side(values[grading.column], grading, EXAMPLES)
    chosen = {index for below, above in sides for index in below + above}
    for place in PLACES:
        chosen |= _rungs(values[place], chosen)
    ladder = []
    for index in sorted(chosen):
        facts = {name: float(sample[name][index]) for name in ("x_px", "y_px", *PLACES)}
        box = crop_box(facts["x_px"], facts["y_px"], ground.canvas, ground.mpp, SIDE_UM)
        known = {name: value for name, value in facts.items() if not np.isnan(value)}
        ladder.append(known | {"box": box, "image": data_url(shrunk(view.read(box, []), SIDE_PX))})
    return ladder


def examples(ladder: list[Picture], tally: Tally, grading: Grading) -> list[dict[str, list[Picture]]]:
    """For each threshold, the nuclei `below` and `above` it, from weak to strong."""
    values = np.array([nucleus.get(grading.column, np.nan) for nucleus in ladder], float)

    def shown(indices: list[int]) -> list[Picture]:
        # Redrawn regions may have left a nucleus out of the table.
        outlined = (ladder[index] | {"dab": values[index], "path": _path(ladder[index], tally)} for index in indices)
        kept = islice((nucleus for nucleus in outlined if nucleus["path"]), EXAMPLES)
        return sorted(kept, key=lambda nucleus: nucleus["dab"])

    return [{"below": shown(low), "above": shown(high)} for low, high in _either_side(values, grading, len(ladder))]


def _path(nucleus: Picture, tally: Tally) -> str:
    box = Box(*nucleus["box"])
    near = tally.table.within(box, ["x_px", "y_px", OUTLINE])
    itself = near.filter(pc.and_(pc.equal(near["x_px"], nucleus["x_px"]), pc.equal(near["y_px"], nucleus["y_px"])))
    starts, vertices = rings_of(itself[OUTLINE])
    return ring_path(vertices[: starts[1]] - box[:2]) if len(itself) else ""
