"""What is amiss with a slide, how much that matters, and what to do about it."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from math import exp, log
from typing import NamedTuple

from wsiseg.errors import without_name
from wsiseg.report.words import capital, number
from wsiseg.results import flags
from wsiseg.results.cases import said
from wsiseg.results.flags import MIN_NUCLEI, Seriousness
from wsiseg.results.ledger import Row
from wsiseg.results.summary import DAB_OUTSIDE, Summary

LOW_CONFIDENCE = 0.6
OUTLIER_FIGURES = {
    "nuclei_per_mm2": ("density", "{} nuclei per mm²"),
    "median_area_um2": ("nuclear size", "a median nucleus of {} µm²"),
    "mean_haematoxylin": ("haematoxylin", "a haematoxylin density of {}"),
}
OUTLIER_DEVIATIONS = 3.5
# However alike the slides are, one within this factor of their median is usual.
USUAL_FACTOR = 1.5
MIN_SLIDES_FOR_OUTLIERS = 8


class Kind(NamedTuple):
    """The `remedy` is empty where each slide's own words give one."""

    name: str
    seriousness: Seriousness
    title: str
    remedy: str = ""

    @property
    def level(self) -> str:
        return self.seriousness.name.lower()

    @property
    def is_pressing(self) -> bool:
        return self.seriousness > Seriousness.NOTE

    @property
    def rank(self) -> tuple[int, int]:
        """The worse, the lower."""
        return -self.seriousness, [*TITLES, self.name].index(self.name)


class Concern(NamedTuple):
    kind: Kind
    words: str


ATTEMPT_FAILED = "attempt failed"
LOOK = "Look at the outlines, in the report or with wsiseg view"
AGAIN = "Put right the cause, and run the same command again. Finished slides are not done twice."
# (seriousness, remedy) by name, of a summary's flags and of what only the pages point out.
KINDS = flags.KINDS | {
    "failed": (Seriousness.SERIOUS, AGAIN),
    ATTEMPT_FAILED: (Seriousness.SERIOUS, AGAIN),
    "empty": (Seriousness.CAUTION, "If the report's overview shows tissue, check the scan and any regions."),
    "low confidence": (Seriousness.CAUTION, f"{LOOK}, and check the focus and the pixel size."),
    "unusual": (Seriousness.CAUTION, f"That may be the tissue's nature. {LOOK}."),
    "pending": (Seriousness.NOTE, "If no run is at work, run the same command again: it carries on where it stopped."),
    "assumed pixel size": (Seriousness.NOTE, "Check it against the scanner's."),
    "not seen": (Seriousness.NOTE, "To drop their rows, use wsiseg forget with --unseen."),
    "remarks": (Seriousness.NOTE, ""),
}
# Of equally serious concerns, the earlier comes first.
TITLES = {
    "failed": "Could not be analysed",
    "pixel size": "The pixel size may be wrong",
    "unreadable": "Part of the slide could not be read",
    ATTEMPT_FAILED: "The last attempt failed, so earlier results are shown",
    "empty": "No nuclei",
    "low confidence": "The model is unsure",
    DAB_OUTSIDE: "The DAB is not nuclear",
    "not H&E": "Not H&E",
    "blur": "Out of focus",
    "weak stain": "Weakly stained",
    "unusual": "Unlike the other slides",
    "pending": "Not finished",
    "assumed pixel size": "The pixel size was assumed",
    "pen": "Pen or ink was left out",
    "not scored": "Not scored against true nuclei",
    "not seen": "Not seen by the last run",
    "remarks": "Other remarks",
}


def _ranked(causes: dict[str, str]) -> list[Concern]:
    found = []
    for name, cause in causes.items():
        seriousness, remedy = KINDS.get(name, (Seriousness.CAUTION, ""))
        found.append(Concern(Kind(name, seriousness, TITLES.get(name) or capital(name), remedy), cause))
    return sorted(found, key=lambda concern: concern.kind.rank)


def _own_words(summary: Summary) -> dict[str, str]:
    found = {flag.name: without_name(flag.cause, summary.slide) for flag in flags.explain(summary.flags)}
    figures = summary.figures
    if summary.status == "empty":
        found["empty"] = "No nuclei were found in the tissue." if figures.get("tissue_mm2") else "No tissue was found."
    confidence = figures.get("mean_confidence")
    if confidence is not None and confidence < LOW_CONFIDENCE:
        found["low confidence"] = f"Its mean confidence in these nuclei is {confidence:.2f}, on a scale of 0 to 1."
    if summary.mpp_source == "option":
        found["assumed pixel size"] = f"The file gives no usable pixel size, so --mpp gave {number(summary.mpp)} µm/px."
    return found


def _remarks(summary: Summary) -> str:
    """What its message says beyond its concerns."""
    rest = summary.message
    for told in (*summary.flags.values(), _own_words(summary).get("empty", "")):
        rest = rest.replace(told, "")
    return rest.strip()


def of_slide(summary: Summary) -> list[Concern]:
    """What a slide's own results show, the worst first."""
    return _ranked(_own_words(summary))


def of_batch(rows: Sequence[Row]) -> list[list[Concern]]:
    """For each row, the worst first. A duplicate leaves the concerns of its results to the row that is counted."""
    unusual, found = outliers(rows), []
    for index, row in enumerate(rows):
        words = {} if row.duplicate_of else _own_words(row.summary)
        if row.status in ("failed", "pending"):
            words[row.status] = without_name(row.message, row.name)
        elif row.note:
            words[ATTEMPT_FAILED] = without_name(row.note.message, row.name)
        if index in unusual:
            words["unusual"] = " ".join(unusual[index])
        if row.summary.has_results and (remarks := _remarks(row.summary)):
            words["remarks"] = remarks
        if not row.seen:
            words["not seen"] = ""
        found.append(_ranked(words))
    return found


def outliers(rows: Sequence[Row]) -> dict[int, list[str]]:
    """By a row's index, a sentence for each figure that lies far from those of slides that were made alike.

    Figures are compared as ratios, by their median absolute deviation, so that one can be too low as well as too high.
    """
    alike: dict[tuple[str, object], dict[int, float]] = defaultdict(dict)
    for index, row in enumerate(rows):
        if row.counts and (row.summary.nuclei or 0) >= MIN_NUCLEI:
            for name in OUTLIER_FIGURES:
                if (value := row.summary.figures.get(name) or 0) > 0:
                    alike[name, (row.pool, row.summary.assay, said(row, "marker"))][index] = log(value)
    found = defaultdict(list)
    for (name, _), logs in alike.items():
        if len(logs) >= MIN_SLIDES_FOR_OUTLIERS:
            median = statistics.median(logs.values())
            deviation = 1.48 * statistics.median(abs(each - median) for each in logs.values())
            title, amount = OUTLIER_FIGURES[name]
            for index, own in logs.items():
                if abs(own - median) > max(OUTLIER_DEVIATIONS * deviation, log(USUAL_FACTOR)):
                    figures = f"{amount.format(number(exp(own)))}, where {number(exp(median))} is usual"
                    found[index].append(f"{'High' if own > median else 'Low'} {title}: {figures}.")
    return found
