"""The picture of hits, misses and false nuclei in a slide's report."""

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.evaluation.found import Found
from wsiseg.evaluation.matching import Matching
from wsiseg.evaluation.pairing import RADIUS_UM
from wsiseg.evaluation.truth import Labels, Truth
from wsiseg.geometry import Pair
from wsiseg.report.frames import Picture, crop_box, picture
from wsiseg.results import colours
from wsiseg.slides.slide import Slide, View

SIDE_UM = 200
SIDE_PX = 800


def error_picture(slide: Slide, mpp: Pair, truth: Truth, found: Found, matching: Matching) -> Picture:
    """The square with the most errors, of both kinds where there are both. A missed point is a ring."""
    box = crop_box(*_worst_place(matching, mpp), slide.canvas, mpp, SIDE_UM)
    zoom = SIDE_PX / max(box.shape)
    size = max(round(box.shape[1] * zoom), 1), max(round(box.shape[0] * zoom), 1)

    def zoomed(labels: Labels) -> Labels:
        return np.asarray(cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT), np.int32)

    assert found.read
    true_labels, found_labels = zoomed(truth.read(box)), zoomed(found.read(box))
    rgb = np.asarray(cv2.resize(View(slide, (1, 1)).read(box, []), size, interpolation=cv2.INTER_AREA), np.uint8)
    rgb = np.where(true_labels[..., None] < 0, rgb // 4 + 150, rgb * 0.8).astype(np.uint8)
    rgb[_edges(found_labels, matching.hits.ids, 1)] = colours.HIT
    rgb[_edges(found_labels, matching.false.ids, 2)] = colours.FALSE
    misses = matching.misses.within(box)
    if truth.has_outlines:
        rgb[_edges(true_labels, matching.misses.ids, 2)] = colours.MISS
    else:
        for x, y in ((misses.xy - box[:2]) * zoom).round().astype(int).tolist():
            cv2.circle(rgb, (x, y), round(RADIUS_UM / mpp[0] * zoom), colours.MISS, 2, cv2.LINE_AA)
    shown = {"hits": matching.hits.within(box), "misses": misses, "false_nuclei": matching.false.within(box)}
    legend = {"hits": colours.HIT, "misses": colours.MISS, "false_nuclei": colours.FALSE}
    return picture(rgb, box, mpp) | {
        "shown": {name: len(points) for name, points in shown.items()},
        "colours": {name: colours.css(colour) for name, colour in legend.items()},
    }


def _worst_place(matching: Matching, mpp: Pair) -> tuple[float, float]:
    """The middle of the errors in the worst square of a grid. Each kind weighs the same in all."""
    kinds = [points.xy for points in (matching.misses, matching.false) if len(points)] or [matching.hits.xy]
    xy = np.concatenate(kinds)
    if not len(xy):
        return 0, 0
    weights = np.concatenate([np.full(len(each), 1 / len(each)) for each in kinds])
    column, row = (xy * mpp // SIDE_UM).astype(np.int64).T
    squares = np.unique((row << 32) + column, return_inverse=True)[1]
    worst = xy[squares == np.bincount(squares, weights).argmax()]
    x, y = (worst.min(0) + worst.max(0)) / 2
    return x, y


def _edges(labels: Labels, ids: NDArray[np.int64], width: int) -> NDArray[np.bool_]:
    """The rims of those labels, inside them."""
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * width + 1,) * 2)
    return np.asarray((cv2.morphologyEx(labels.astype(float), cv2.MORPH_GRADIENT, kernel) > 0) & np.isin(labels, ids))
