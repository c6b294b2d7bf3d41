"""Sums over a group of nuclei, from which its figures follow. The sums of two groups add up to those of both.

They name their own figures, so that a batch is pooled without the registry and the libraries behind it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

Figures = dict[str, float | None]

# Each slide has figures of these, which are null if its model has no types.
USUAL_TYPES = ("epithelial", "immune", "stromal", "other")
EPITHELIAL = "epithelial"
# Above these shares of positive cells, Allred's proportion score is 1 to 5; so too for the mean grade and intensity.
ALLRED_SHARES = (0, 0.01, 0.1, 1 / 3, 2 / 3)
ALLRED_GRADES = (0, 5 / 3, 7 / 3)


@dataclass
class Sums:
    """Under each figure's name, `ratios` has (numerator, denominator) and `spreads` has (count, sum, sum of squares).

    `grades` and `epithelial_grades` count the cells of grade 0 to 3.
    """

    nuclei: int = 0
    tissue_mm2: float = 0
    ratios: dict[str, list[float]] = field(default_factory=dict)
    spreads: dict[str, list[float]] = field(default_factory=dict)
    grades: list[float] = field(default_factory=lambda: [0, 0, 0, 0])
    epithelial_grades: list[float] = field(default_factory=lambda: [0, 0, 0, 0])
    hot_spot_percent: float | None = None

    def add(self, other: Sums) -> None:
        """Take in another group. The hot spot is the hotter one."""
        self.nuclei += other.nuclei
        self.tissue_mm2 += other.tissue_mm2
        for own, theirs in ((self.ratios, other.ratios), (self.spreads, other.spreads)):
            for name, terms in theirs.items():
                own[name] = _added(own[name], terms) if name in own else terms
        self.grades = _added(self.grades, other.grades)
        self.epithelial_grades = _added(self.epithelial_grades, other.epithelial_grades)
        hot_spots = (percent for percent in (self.hot_spot_percent, other.hot_spot_percent) if percent is not None)
        self.hot_spot_percent = max(hot_spots, default=None)

    def figures(self) -> Figures:
        """A figure that does not apply is None."""
        density = self.nuclei / self.tissue_mm2 if self.tissue_mm2 else None
        figures: Figures = {"tissue_mm2": self.tissue_mm2, "nuclei_per_mm2": density}
        for name, (above, below) in self.ratios.items():
            figures[name] = above / below if below else None
        for name, (count, total, squares) in self.spreads.items():
            figures[name] = max(squares * count / total**2 - 1, 0) ** 0.5 if count > 1 and total else None
        for suffix, grades in (("", self.grades), (f"_{EPITHELIAL}", self.epithelial_grades)):
            positive, h_score, allred = _scores(grades)
            figures |= {f"positive_percent{suffix}": positive, f"h_score{suffix}": h_score, f"allred{suffix}": allred}
        for grade, count in enumerate(self.grades[1:], 1):
            figures[f"grade_{grade}_percent"] = 100 * count / sum(self.grades) if any(self.grades) else None
        return rounded(figures | {"hot_spot_percent": self.hot_spot_percent})


def _added(a: Sequence[float], b: Sequence[float]) -> list[float]:
    return [x + y for x, y in zip(a, b, strict=True)]


def _scores(grades: Sequence[float]) -> tuple[float | None, float | None, float | None]:
    """(the positive percentage, the H-score, the Allred score), as QuPath defines them."""
    cells, positive = sum(grades), sum(grades[1:])
    if not cells:
        return None, None, None
    weighted = grades[1] + 2 * grades[2] + 3 * grades[3]
    proportion = sum(positive / cells > share for share in ALLRED_SHARES)
    intensity = sum(weighted / positive > grade for grade in ALLRED_GRADES) if positive else 0
    return 100 * positive / cells, 100 * weighted / cells, proportion + intensity


def rounded(figures: Figures) -> Figures:
    return {name: None if value is None else float(f"{value:.6g}") for name, value in figures.items()}


_OWN_FIGURES = frozenset(Sums().figures())


def type_figure(cell_type: str, figure: str) -> str:
    """What a figure of one cell type is called. A type such as "positive" cannot take another figure's name."""
    takes_a_name = any(f"{cell_type}_{each}" in _OWN_FIGURES for each in ("percent", "per_mm2"))
    return f"type_{cell_type}_{figure}" if takes_a_name else f"{cell_type}_{figure}"
