"""One labelled area in memory."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from wsiseg.evaluation.truth import UNLABELLED
from wsiseg.nuclei.glass import NEUTRAL, Glass, balance


@dataclass(frozen=True)
class Marks:
    """Labelled nuclei: their (n, 2) centres as x and y, their classes or "", and their labels, or 0 for a point."""

    xy: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 2)))
    classes: NDArray[np.object_] = field(default_factory=lambda: np.zeros(0, object))
    labels: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))


@dataclass(frozen=True)
class Example:
    """Square pixels at full resolution, as scanned. `labels` count from 1, and are negative outside the labelled area.

    `glass`, `matrix` and `is_ihc` are what a run finds for its slide. `types` has a row for each label and a column for
    each of the model's types: what the nucleus is, times how sure that is.
    """

    name: str
    source: str
    rgb: NDArray[np.uint8]
    labels: NDArray[np.int32]
    mpp: float
    group: str = ""
    split: str = ""
    glass: Glass = NEUTRAL
    matrix: NDArray[np.float32] = field(default_factory=lambda: np.eye(3, dtype=np.float32))
    is_ihc: bool = False
    marks: Marks = field(default_factory=Marks)
    types: NDArray[np.float32] | None = None

    @property
    def balanced(self) -> NDArray[np.uint8]:
        return balance(self.rgb, self.glass)

    @property
    def is_points(self) -> bool:
        """Whether its nuclei are marked, but not outlined."""
        return bool(len(self.marks.xy)) and not self.marks.labels.any()

    @property
    def nuclei(self) -> int:
        return len(self.marks.xy) if self.is_points else max(int(self.labels.max()), 0)

    def rows(self, start: int, end: int) -> Example:
        labels, marks = self.labels[start:end], self.marks
        kept = (marks.xy[:, 1] >= start) & (marks.xy[:, 1] < end)
        labels, marked = renumbered(labels, marks.labels[kept])
        marks = Marks(marks.xy[kept] - (0, start), marks.classes[kept], marked)
        return replace(self, rgb=self.rgb[start:end], labels=labels, marks=marks)


def renumbered(labels: NDArray[np.int32], ids: NDArray[np.integer]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """(the label image counting from 1, the new numbers of `ids`, which are 0 for those that it lacks)."""
    result, inside = labels.clip(UNLABELLED, 0), labels > 0
    present = np.unique(labels[inside])
    result[inside] = np.searchsorted(present, labels[inside]) + 1
    return result, ((np.searchsorted(present, ids) + 1) * np.isin(ids, present)).astype(np.int32)
