"""What each true class was found as, and HoVer-Net's scores for detection and types."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from wsiseg.evaluation.classes import type_of
from wsiseg.evaluation.pairing import Indices, pair
from wsiseg.evaluation.points import Points
from wsiseg.evaluation.scores import mean_of_each, ratio
from wsiseg.geometry import Pair

# The row of found nuclei with no true one, the column of true nuclei that were not found, and both with no class.
FALSE, MISSED, NO_CLASS = "(false)", "(missed)", "(no class)"
MAX_NAMED = 5


@dataclass(frozen=True)
class Confusion:
    """Counts by (true class, found type). A true class is named by the type that it means, if it means one."""

    types: tuple[str, ...]
    counts: Counter[tuple[str, str]]

    @classmethod
    def of_pairs(cls, true: Points, found: Points, pairs: tuple[Indices, Indices], types: Sequence[str]) -> Confusion:
        partners = np.full(len(true), MISSED, object)
        partners[pairs[0]] = found.classes[pairs[1]]
        as_named = Counter(zip(true.classes, partners, strict=True))
        counts = Counter[tuple[str, str]]()
        for (name, found_as), count in as_named.items():
            counts[type_of(name, types) or name or NO_CLASS, found_as or NO_CLASS] += count
        counts.update((FALSE, name or NO_CLASS) for name in np.delete(found.classes, pairs[1]))
        return cls(tuple(types), counts)

    @classmethod
    def of_matrix(cls, matrix: Mapping[str, Mapping[str, int]], types: Sequence[str]) -> Confusion:
        return cls(tuple(types), Counter({(true, found): row[found] for true, row in matrix.items() for found in row}))

    def __add__(self, other: Confusion) -> Confusion:
        return Confusion(tuple(dict.fromkeys(self.types + other.types)), self.counts + other.counts)

    def matrix(self) -> dict[str, dict[str, int]]:
        """A row for each true class and then the false nuclei; a column for each type and then the missed."""
        names = sorted({true for true, _ in self.counts} - {FALSE, *self.types})
        rows = [*self.labelled_types, *names, FALSE]
        columns = [*dict.fromkeys([*self.types, *sorted({found for _, found in self.counts} - {MISSED})]), MISSED]
        return {true: {found: self.counts[true, found] for found in columns} for true in rows}

    def _total(self, rows: Iterable[str] | None = None, columns: Iterable[str] | None = None) -> int:
        return sum(
            count
            for (true, found), count in self.counts.items()
            if (rows is None or true in rows) and (columns is None or found in columns)
        )

    @property
    def labelled_types(self) -> list[str]:
        return [name for name in self.types if self._total(rows=[name])]

    def scores(self) -> dict[str, float]:
        """Detection's scores and, for the types among the labels, each one's F and their mean.

        A pair whose true class means no type counts for detection alone.
        """
        missed, false = self._total(columns=[MISSED]), self._total(rows=[FALSE])
        paired = self._total() - missed - false
        scores = {
            "detection_f1": ratio(2 * paired, 2 * paired + missed + false, 0),
            "detection_precision": ratio(paired, paired + false, missed),
            "detection_recall": ratio(paired, paired + missed, false),
        }
        per_type = {f"f_{name}": self._f(name) for name in self.labelled_types}
        if per_type:
            right = sum(self.counts[name, name] for name in self.types)
            accuracy = ratio(right, self._total(self.types, self.types), 1)
            scores |= per_type | {"mean_f": fmean(per_type.values()), "type_accuracy": accuracy}
        return scores

    def _f(self, name: str) -> float:
        both = self.counts[name, name]
        just_one = self._total([name], self.types) + self._total(self.types, [name]) - 2 * both
        unpaired = self.counts[name, MISSED] + self.counts[FALSE, name]
        return ratio(2 * both, 2 * both + 2 * just_one + unpaired, 0)

    def notes(self) -> list[str]:
        """Which true classes could not be scored."""
        unknown = sorted({true for true, _ in self.counts} - {FALSE, NO_CLASS, *self.types})
        if not unknown or not self.types:
            return []
        names = ", ".join(f'"{name}"' for name in unknown[:MAX_NAMED]) + " and more" * (len(unknown) > MAX_NAMED)
        return [f"Nuclei classed {names} count for detection alone, as the model's types are {', '.join(self.types)}."]

    def share_errors(self) -> dict[str, float]:
        """By how many percentage points each type's share of the found nuclei differs from its true share."""
        true, found = self._total(rows=self.types), self._total(columns=self.types)
        if not true or not found:
            return {}
        return {
            f"{name}_share_error": 100 * abs(self._total(columns=[name]) / found - self._total(rows=[name]) / true)
            for name in self.types
        }


def compare_points(true: Points, found: Points, mpp: Pair, types: Sequence[str]) -> Confusion:
    """The classes of `found` are among `types`, or empty."""
    return Confusion.of_pairs(true, found, pair(true.xy * mpp, found.xy * mpp), types)


def pooled(images: Iterable[Confusion]) -> Confusion:
    return sum(images, Confusion((), Counter()))


def pooled_scores(images: Iterable[Confusion]) -> dict[str, float]:
    """The scores of all images' nuclei together, and the mean of the images' errors in each type's share."""
    images = list(images)
    return pooled(images).scores() | mean_of_each([image.share_errors() for image in images])
