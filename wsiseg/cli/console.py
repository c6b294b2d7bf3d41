"""Printing. Users' text is never read as markup or as terminal codes."""

import re
from collections import Counter
from collections.abc import Iterable

from wsiseg.errors import without_name
from wsiseg.files import printable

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


def slide_line(status: str, name: str, facts: str, message: str) -> str:
    return plain(f"{status:8}{name}: {'. '.join(filter(None, (facts, without_name(message, name))))}")
