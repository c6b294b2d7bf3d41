"""What reviewers say of a slide's nuclei. Each review is a file named after the nuclei, which no run touches."""

import hashlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ValidationError

from wsiseg import files
from wsiseg.errors import SlideError, UsageError
from wsiseg.results.summary import Summary

REVIEWS = "reviews"
MAX_NOTE_LENGTH = 10_000
# With the count, these tell one set of nuclei from another without a read of the table.
TELLING_FIGURES = ("mean_area_um2", "mean_circularity", "mean_confidence")

Verdict = Literal["accepted", "rejected"]


class Review(BaseModel, frozen=True):
    verdict: Verdict
    note: str = ""
    reviewer: str = ""
    time: AwareDatetime


def review_columns(review: Review | None) -> dict[str, str | None]:
    """A review as columns of `summary.csv`."""
    cells = (review.verdict, review.note, review.reviewer, review.time.isoformat()) if review else (None,) * 4
    return dict(zip(("review", "review_note", "reviewer", "reviewed_at"), cells, strict=True))


def nuclei_identity(summary: Summary) -> str | None:
    """The same for any two runs that found the same nuclei on the same slide. None without results."""
    if summary.settings is None:
        return None
    facts = [summary.settings.slide_checksum, summary.nuclei, *map(summary.figures.get, TELLING_FIGURES)]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _path(folder: Path, summary: Summary) -> Path:
    return folder / REVIEWS / f"{nuclei_identity(summary)}.json"


def _read(path: Path) -> Review | None:
    try:
        return Review.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError as error:
        raise SlideError(f"{path}: the review is damaged. Review the slide again, or delete this file.") from error


def read_review(folder: Path, summary: Summary) -> Review | None:
    """The review of the nuclei that `summary` describes, from their slide's folder."""
    return _read(_path(folder, summary)) if summary.has_results else None


def earlier_review(folder: Path, summary: Summary) -> Review | None:
    """The latest review of other nuclei that this slide has had."""
    others = (_read(path) for path in (folder / REVIEWS).glob("*.json") if path != _path(folder, summary))
    return max(filter(None, others), key=lambda review: review.time, default=None)


def save_review(folder: Path, summary: Summary, verdict: Verdict, note: str = "", reviewer: str = "") -> Review:
    """Record a review, in place of any other of the same nuclei."""
    if not summary.has_results:
        raise UsageError(f"{summary.slide} has no nuclei to review, as it is {summary.status}.")
    if len(note) > MAX_NOTE_LENGTH:
        raise UsageError(f"The note is over the limit of {MAX_NOTE_LENGTH:,} characters. Shorten it.")
    review = Review(verdict=verdict, note=note, reviewer=reviewer, time=datetime.now(UTC).replace(microsecond=0))
    (folder / REVIEWS).mkdir(exist_ok=True)
    files.write(_path(folder, summary), review.model_dump_json(indent=1))
    return review


def withdraw_review(folder: Path, summary: Summary) -> None:
    _path(folder, summary).unlink(missing_ok=True)
