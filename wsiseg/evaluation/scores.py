"""Scores of found nuclei against true ones, gathered piece by piece so that no whole mask need be in memory."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

SCORES = (
    "aji", "pq", "f1", "object_precision", "object_recall",
    "dice", "jaccard", "precision", "recall", "specificity", "accuracy",
)  # fmt: skip


class Overlaps:
    """How many pixels each true nucleus shares with each found one. Id 0 is the background."""

    def __init__(self, pieces: Iterable[tuple[NDArray[np.integer], NDArray[np.integer]]]) -> None:
        """Count (truth, found) pairs of label images. Pixels whose truth is negative are left out."""
        counted = [_count_pairs(truth.ravel(), found.ravel()) for truth, found in pieces] or [np.zeros((2, 0), int)]
        keys, index = np.unique(np.concatenate([keys for keys, _ in counted]), return_inverse=True)
        self._pixels = np.bincount(index, np.concatenate([pixels for _, pixels in counted]))
        self._truth, self._found = keys >> 32, keys & 0xFFFFFFFF
        true_index, found_index = (np.unique(ids, return_inverse=True)[1] for ids in (self._truth, self._found))
        self._true_area = np.bincount(true_index, self._pixels)[true_index]
        self._found_area = np.bincount(found_index, self._pixels)[found_index]
        self._union = self._true_area + self._found_area - self._pixels
        self._iou = np.where((self._truth > 0) & (self._found > 0), self._pixels / self._union, 0)

    def ids(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """(true ids, found ids) of the nuclei that have a pixel among those counted."""
        return np.unique(self._truth[self._truth > 0]), np.unique(self._found[self._found > 0])

    def matches(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """(true ids, found ids) of the pairs with IoU above 0.5."""
        return self._truth[self._iou > 0.5], self._found[self._iou > 0.5]

    def scores(self) -> dict[str, float]:
        """Every score of `SCORES`, and both counts. A score with nothing to get wrong is 1."""
        true, found = self._truth > 0, self._found > 0
        true_count, found_count = map(len, self.ids())
        hits = self._iou[self._iou > 0.5]
        tp, fp, fn, tn = (self._pixels[m].sum() for m in (true & found, ~true & found, true & ~found, ~true & ~found))

        def ratio(part: float, whole: float, errors: float) -> float:
            return float(part / whole if whole else not errors)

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
        order = np.lexsort((-self._iou, self._truth))
        best = order[np.unique(self._truth[order], return_index=True)[1]]
        best = best[self._truth[best] > 0]
        paired, missed = best[self._iou[best] > 0], best[self._iou[best] == 0]
        unused = (self._found > 0) & ~np.isin(self._found, self._found[paired])
        union = self._union[paired].sum() + self._true_area[missed].sum() + self._pixels[unused].sum()
        return self._pixels[paired].sum(), union


def _count_pairs(truth: NDArray[np.integer], found: NDArray[np.integer]) -> NDArray[np.int64]:
    """(2, n) pair keys and their pixels. Runs of one pair are counted together, which spares most of the sorting."""
    starts = np.flatnonzero(np.r_[True, (truth[1:] != truth[:-1]) | (found[1:] != found[:-1])])
    lengths, scored = np.diff(starts, append=len(truth)), truth[starts] >= 0
    keys, index = np.unique((truth[starts].astype(np.int64) << 32 | found[starts])[scored], return_inverse=True)
    return np.stack([keys, np.bincount(index, lengths[scored]).astype(np.int64)])


def mean_scores(images: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Each score averaged over the images that have outlines, as on the MoNuSeg leaderboard."""
    rows = [row for row in images if "aji" in row]
    return {name: float(np.mean([row[name] for row in rows])) for name in SCORES if rows}
