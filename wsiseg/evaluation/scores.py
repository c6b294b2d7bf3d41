"""Scores of found nuclei against true ones, gathered piece by piece so that no whole mask need be in memory."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

SCORES = (
    "aji", "pq", "f1", "object_precision", "object_recall",
    "dice", "jaccard", "precision", "recall", "specificity", "accuracy",
)  # fmt: skip
Ids = NDArray[np.int64]


class Overlaps:
    """The area of each true and each found nucleus, and how many pixels each pair shares. Id 0 is the background."""

    def __init__(self, pieces: Iterable[tuple[NDArray[np.integer], NDArray[np.integer]]]) -> None:
        """Count (truth, found) pairs of label images. Pixels whose truth is negative are left out."""
        true_areas, found_areas, shared = _Sums(), _Sums(), _Sums()
        self._scored = 0
        for truth, found in pieces:
            true_ids, found_ids, pixels = _runs(truth.ravel(), found.ravel())
            is_true, is_found = true_ids > 0, found_ids > 0
            true_areas.add(true_ids[is_true], pixels[is_true])
            found_areas.add(found_ids[is_found], pixels[is_found])
            shared.add((true_ids << 32 | found_ids)[is_true & is_found], pixels[is_true & is_found])
            self._scored += int(pixels.sum())
        self._true_ids, self._true_area = true_areas.totals()
        self._found_ids, self._found_area = found_areas.totals()
        keys, self._shared = shared.totals()
        # Each pair's places among the true and the found ids.
        self._true = np.searchsorted(self._true_ids, keys >> 32)
        self._found = np.searchsorted(self._found_ids, keys & 0xFFFFFFFF)
        self._union = self._true_area[self._true] + self._found_area[self._found] - self._shared
        self._iou = self._shared / self._union

    def ids(self) -> tuple[Ids, Ids]:
        """(true ids, found ids) of the nuclei that have a pixel among those counted."""
        return self._true_ids, self._found_ids

    def matches(self) -> tuple[Ids, Ids]:
        """(true ids, found ids) of the pairs with IoU above 0.5."""
        is_hit = self._iou > 0.5
        return self._true_ids[self._true[is_hit]], self._found_ids[self._found[is_hit]]

    def scores(self) -> dict[str, float]:
        """Every score of `SCORES`, and both counts. A score with nothing to get wrong is 1."""
        true_count, found_count = len(self._true_ids), len(self._found_ids)
        hits = self._iou[self._iou > 0.5]
        tp = int(self._shared.sum())
        fp, fn = int(self._found_area.sum()) - tp, int(self._true_area.sum()) - tp
        tn = self._scored - tp - fp - fn

        mean_count = (true_count + found_count) / 2
        values = (
            ratio(*self._aggregated(), 0),
            ratio(hits.sum(), mean_count, 0),
            ratio(len(hits), mean_count, 0),
            ratio(len(hits), found_count, true_count),
            ratio(len(hits), true_count, found_count),
            ratio(2 * tp, 2 * tp + fp + fn, 0),
            ratio(tp, tp + fp + fn, 0),
            ratio(tp, tp + fp, fn),
            ratio(tp, tp + fn, fp),
            ratio(tn, tn + fp, 0),
            ratio(tp + tn, tp + tn + fp + fn, 0),
        )
        return dict(zip(SCORES, values, strict=True)) | {"true_nuclei": true_count, "found_nuclei": found_count}

    def _aggregated(self) -> tuple[float, float]:
        """Kumar's (intersection, union): each true nucleus takes the found one of highest IoU."""
        order = np.lexsort((-self._iou, self._true))
        best = order[np.diff(self._true[order], prepend=-1) > 0]
        missed, unused = np.delete(self._true_area, self._true[best]), np.delete(self._found_area, self._found[best])
        return float(self._shared[best].sum()), float(self._union[best].sum() + missed.sum() + unused.sum())


def ratio(part: float, whole: float, errors: float) -> float:
    """With no `whole`, it is 1 if there are no `errors` either."""
    return float(part / whole if whole else not errors)


def _runs(truth: NDArray[np.integer], found: NDArray[np.integer]) -> tuple[Ids, Ids, Ids]:
    """(true id, found id, length) of each scored run of one pair. Counting runs spares most of the sorting."""
    starts = np.flatnonzero(np.r_[True, (truth[1:] != truth[:-1]) | (found[1:] != found[:-1])])
    lengths, scored = np.diff(starts, append=len(truth)), truth[starts] >= 0
    return truth[starts[scored]].astype(np.int64), found[starts[scored]].astype(np.int64), lengths[scored]


class _Sums:
    """Pixels by key."""

    def __init__(self) -> None:
        self._parts = [np.zeros((2, 0), np.int64)]

    def add(self, keys: Ids, pixels: Ids) -> None:
        distinct, index = np.unique(keys, return_inverse=True)
        self._parts.append(np.stack([distinct, np.bincount(index, pixels).astype(np.int64)]))

    def totals(self) -> tuple[Ids, Ids]:
        """(the sorted keys, their pixels)"""
        joined, self._parts = np.concatenate(self._parts, axis=1), []
        self.add(*joined)
        keys, pixels = self._parts[0]
        return keys, pixels


def mean_scores(images: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Each score averaged over the images that have outlines, as on the MoNuSeg leaderboard."""
    rows = [row for row in images if "aji" in row]
    return {name: float(np.mean([row[name] for row in rows])) for name in SCORES if rows}


def mean_of_each(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Every figure of any row, averaged over the rows that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: fmean(row[name] for row in rows if name in row) for name in names}
