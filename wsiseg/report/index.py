"""The batch's page: what needs attention, totals, cases side by side, and every slide."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from wsiseg import files
from wsiseg.report import concerns, words
from wsiseg.report.comparison import comparisons
from wsiseg.report.concerns import ATTEMPT_FAILED, Concern, Kind
from wsiseg.report.pages import template
from wsiseg.report.words import Figure
from wsiseg.results.cases import Case, said
from wsiseg.results.ledger import Row
from wsiseg.results.sums import Figures

AJI, DETECTION = Figure("aji", "AJI"), Figure("detection_f1", "Detection F1")


@dataclass
class Line:
    """A slide on the page."""

    row: Row
    concerns: list[Concern]

    @property
    def open_concerns(self) -> list[Concern]:
        """A review settles the warnings about a slide's results."""
        if not self.row.review:
            return self.concerns
        return [each for each in self.concerns if not each.kind.is_pressing or each.kind.name == ATTEMPT_FAILED]

    @property
    def pressing(self) -> list[Concern]:
        return [each for each in self.open_concerns if each.kind.is_pressing]

    @property
    def urgency(self) -> tuple[int, ...]:
        """Failures, then by the worst concern and by how many there are, then those that wait, then the rest."""
        pressing, status = self.pressing, self.row.status
        worst = pressing[0].kind.rank if pressing else (0, 0)
        return status != "failed", worst[0], -len(pressing), worst[1], status != "pending"

    @property
    def case(self) -> str:
        return said(self.row, "case")

    @property
    def marker(self) -> str:
        return said(self.row, "marker")

    @property
    def figures(self) -> Figures:
        summary = self.row.summary
        return {"nuclei": summary.nuclei, **summary.figures, **summary.scores}


class Total(NamedTuple):
    """Of the counted slides that have the same weights, settings and assay."""

    rows: list[Row]

    @property
    def nuclei(self) -> int:
        return sum(row.summary.nuclei or 0 for row in self.rows)

    @property
    def tissue_mm2(self) -> float:
        return sum(row.summary.figures.get("tissue_mm2") or 0 for row in self.rows)

    def mean_score(self, name: str) -> str:
        scores = [row.summary.scores[name] for row in self.rows if name in row.summary.scores]
        return f"{fmean(scores):.3f} ({words.counted(len(scores), 'slide')})" if scores else "–"


def totals(rows: Sequence[Row]) -> list[Total]:
    alike = defaultdict(list)
    for row in rows:
        if row.counts:
            alike[row.pool, row.summary.assay, row.summary.dab].append(row)
    return [Total(same) for same in sorted(alike.values(), key=len, reverse=True)]


def by_kind(lines: Sequence[Line]) -> list[tuple[Kind, list[tuple[Line, str]]]]:
    """The open concerns, the worst kind first, each with its slides and their own words."""
    found = defaultdict(list)
    for line in lines:
        for kind, own_words in line.open_concerns:
            found[kind].append((line, own_words))
    return sorted(found.items(), key=lambda item: item[0].rank)


def _columns(lines: Sequence[Line]) -> list[Figure]:
    """Those that any slide has."""
    known = {name for line in lines for name, value in line.figures.items() if value is not None}
    wanted = [words.NUCLEI, words.TISSUE, words.DENSITY, words.MEDIAN_AREA, words.CONFIDENCE]
    wanted += [words.POSITIVE_EPITHELIAL, words.POSITIVE, words.H_SCORE, AJI if AJI.name in known else DETECTION]
    return [figure for figure in wanted if figure.name in known]


def write_index(path: Path, rows: Sequence[Row], cases: Sequence[Case]) -> None:
    """`cases` are pooled from `rows`."""
    lines = [Line(row, own) for row, own in zip(rows, concerns.of_batch(rows), strict=True)]
    lines.sort(key=lambda line: line.urgency)
    page = template("index.html").render(
        name=files.printable(path.parent.resolve().name),
        now=datetime.now().astimezone(),
        lines=lines,
        kinds=by_kind(lines),
        totals=totals(rows),
        comparisons=comparisons(cases),
        columns=_columns(lines),
        scores=[figure for figure in (AJI, DETECTION) if any(figure.name in row.summary.scores for row in rows)],
    )
    files.write(path, page)
