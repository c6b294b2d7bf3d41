"""Cases side by side, for the batch's page."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from wsiseg.report import words
from wsiseg.report.ticks import ticks
from wsiseg.report.words import Figure
from wsiseg.results.cases import Case, Key
from wsiseg.results.summary import ALL, DAB_OUTSIDE
from wsiseg.results.sums import Figures

# The page shows this many rows of `cases.csv`, which has them all.
MAX_CASES = 1000
OF_HE = words.DENSITY, words.MEAN_AREA, words.PLEOMORPHISM._replace(title="Area CV")
OF_IHC = words.POSITIVE_EPITHELIAL, words.POSITIVE, words.HOT_SPOT, words.H_SCORE


class Plot(NamedTuple):
    """One figure of every case, on an axis from 0 to `top`."""

    figure: Figure
    top: float

    def length(self, figures: Figures) -> float | None:
        """In percent of the axis."""
        value = figures.get(self.figure.name)
        return None if value is None else round(100 * max(value, 0) / self.top, 1)


class Compared(NamedTuple):
    """`slides` has the figures of each of its slides, where there are several and the case holds them whole."""

    case: Case
    figures: Figures
    slides: list[Figures]
    is_dab_outside: bool


class Comparison(NamedTuple):
    """The cases that may be compared, as they agree in all else of their `key`."""

    key: Key
    types: tuple[str, ...]
    plots: list[Plot]
    cases: list[Compared]
    unshown: int


def comparisons(cases: Sequence[Case]) -> list[Comparison]:
    """None for a batch that names no case: its table of slides says it all."""
    if all(case.key.source for case in cases):
        return []
    alike = defaultdict(list)
    for case in cases:
        alike[case.key._replace(case="", source="")].append(case)
    shown, room = {}, MAX_CASES
    for key in sorted(alike, key=lambda key: (key.region_class != ALL, not key.assay, key)):
        named_first = sorted(alike[key], key=lambda case: bool(case.key.source))
        shown[key] = [_compared(case) for case in named_first[:room]]
        room -= len(shown[key])
    plots = _plots([case for own in shown.values() for case in own])
    found = []
    for key, own in shown.items():
        types = next((case.slides[0].summary.types for case in alike[key] if case.slides), ())
        wanted = [plots[figure] for figure in (OF_IHC if key.assay == "ihc" else OF_HE) if _values(figure, own)]
        found.append(Comparison(key, types, wanted, own, len(alike[key]) - len(own)))
    return found


def _compared(case: Case) -> Compared:
    summaries = [row.summary for row in case.slides]
    is_whole = case.key.region_class == ALL and not any(region.is_core for s in summaries for region in s.regions)
    slides = [summary.figures for summary in summaries] if is_whole and len(summaries) > 1 else []
    figures = {"nuclei": case.sums.nuclei, **case.sums.figures()} if summaries else {}
    return Compared(case, figures, slides, any(DAB_OUTSIDE in summary.flags for summary in summaries))


def _values(figure: Figure, cases: list[Compared]) -> list[float]:
    values = (figures.get(figure.name) for case in cases for figures in (case.figures, *case.slides))
    return [value for value in values if value is not None]


def _plots(cases: list[Compared]) -> dict[Figure, Plot]:
    """A figure has one axis throughout the page, so that equal bars are equal values."""
    tops = {figure: ticks(0, max(_values(figure, cases), default=0))[-1] for figure in OF_HE}
    tops |= {figure: 300 if figure is words.H_SCORE else 100 for figure in OF_IHC}
    return {figure: Plot(figure, top) for figure, top in tops.items()}
