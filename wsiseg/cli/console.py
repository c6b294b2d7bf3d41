"""Printing. Users' text is never read as markup or as terminal codes."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePath
from typing import TYPE_CHECKING

from wsiseg.errors import without_name
from wsiseg.files import printable

if TYPE_CHECKING:
    from wsiseg.results.summary import Summary

STATUSES = ("done", "empty", "partial", "failed", "pending")


def plain(text: object) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", printable(text))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def tally(statuses: Iterable[str]) -> str:
    counts = Counter(statuses)
    return ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts[status]) or "no slides"


def nuclei_in(counted: Iterable[Summary]) -> str:
    """The total, or one for each set of weights and settings, as those cannot be added up."""
    totals: Counter[str] = Counter()
    for summary in counted:
        if summary.settings:
            totals[f"{summary.model} {summary.settings.method}"] += summary.nuclei or 0
    if len(totals) < 2:
        return f"{totals.total():,} nuclei"
    return " and ".join(f"{count:,} nuclei ({method})" for method, count in totals.items())


class Remarks:
    """Gives advice in full the first time, so that each slide's line need not repeat it."""

    def __init__(self) -> None:
        self._made: set[str] = set()

    def shorten(self, slide: str, text: str, short: str = "") -> str:
        """`short` stands for a text that has been shown for another slide, with other names or numbers."""
        stem = re.escape(PurePath(slide).name.partition(".")[0])
        gist = re.sub(rf"\S*\b{stem}\b\S*", "", text)
        gist = gist if short else re.sub(r"\d[\d.]*", "", gist)
        is_repeated = gist in self._made
        self._made.add(gist)
        return short if is_repeated else text

    def about(self, summary: Summary) -> str:
        """A slide's message. Flags that have been explained keep their names."""
        if summary.status != "done":
            return summary.message
        rest, flags = summary.message, []
        for name, text in summary.flags.items():
            rest = rest.replace(text, "")
            flags.append(self.shorten(summary.slide, without_name(text, summary.slide), f"[{name}]"))
        return " ".join(filter(None, [*flags, self.shorten(summary.slide, rest.strip())]))


def slide_line(status: str, name: str, facts: str, message: str) -> str:
    return plain(f"{status:8}{name}: {'. '.join(filter(None, (facts, without_name(message, name))))}")
