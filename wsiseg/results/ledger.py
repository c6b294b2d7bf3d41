"""The slides of a results folder, as rows. Reading them writes nothing and opens no slide."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from wsiseg.errors import SlideError, UsageError, without_name
from wsiseg.files import printable
from wsiseg.results import migration
from wsiseg.results.journal import Analysis, Content, Journal, Listing, Note
from wsiseg.results.reviews import Review, read_review
from wsiseg.results.summary import SUMMARY, Status, Summary, read_summary
from wsiseg.slides import formats

# Marks a results folder, and each slide's folder in it.
MARKER = ".wsiseg"
SUMMARY_CSV = "summary.csv"
LOG = "wsiseg.log"


@dataclass
class Row:
    """One path of a slide.

    `summary` is that of its results, under this row's name, path and columns; without results, it says why.
    `duplicate_of` names the row that stands for the same results in totals.
    """

    folder: Path
    summary: Summary
    listing: Listing
    review: Review | None = None
    duplicate_of: str | None = None

    @property
    def name(self) -> str:
        return self.summary.slide

    @property
    def path(self) -> Path:
        return self.listing.path

    @property
    def files(self) -> tuple[Path, ...]:
        """Everything that holds the slide's pixels."""
        return (self.path, *self.listing.others, *formats.companions(self.path))

    @property
    def columns(self) -> dict[str, str]:
        return self.summary.columns

    @property
    def note(self) -> Note | None:
        """What became of a later attempt, which left these results standing."""
        return self.listing.note if self.summary.has_results else None

    @property
    def status(self) -> Status:
        """That of the results, unless the file has changed since and waits for its turn."""
        return "pending" if self.note and self.note.status == "pending" else self.summary.status

    @property
    def message(self) -> str:
        if self.note and self.note.status == "failed":
            note = f"These results stand, but the last attempt failed: {without_name(self.note.message, self.name)}"
        else:
            note = self.note.message if self.note else ""
        return f"{note} {self.summary.message}".strip()

    @property
    def seen(self) -> bool:
        """Whether the last run found the slide."""
        return self.listing.is_seen

    @property
    def counts(self) -> bool:
        """Whether it belongs in totals."""
        is_rejected = self.review is not None and self.review.verdict == "rejected"
        return self.summary.has_results and self.duplicate_of is None and not is_rejected

    @property
    def pool(self) -> str | None:
        """The weights and settings, in words. Only rows that agree in them may be summed."""
        return self.summary.settings.method if self.summary.settings else None


def require_results(results: Path) -> None:
    if not (results / MARKER).exists() or (results / SUMMARY).exists():
        raise UsageError(f"{results}: not a results folder. Give the folder that `wsiseg run` was given with -o.")


def slide_folders(results: Path) -> list[str]:
    names = sorted(entry.name for entry in os.scandir(results) if entry.is_dir())
    return [name for name in names if os.path.exists(os.path.join(results, name, MARKER))]


def stored_summary(folder: Path) -> Summary | None:
    """A damaged summary gives a failed one, which says so."""
    try:
        return read_summary(folder / SUMMARY)
    except (SlideError, OSError) as error:
        return Summary(slide=folder.name, path="", status="failed", message=printable(error))


def own_listing(folder: Path, summary: Summary) -> Listing:
    """The listing of a folder that the journal does not know: one of format 1, or one that was copied in."""
    listing = Listing(path=Path(summary.path), name=summary.slide, folder=folder.name, columns=summary.columns)
    if not (settings := summary.settings):
        return listing
    attempt = migration.failed_attempt(folder)
    return listing.changed(
        content=Content(stamp=summary.slide_stamp or "", checksum=settings.slide_checksum, file_mpp=summary.file_mpp),
        analysis=Analysis(
            regions=settings.regions_checksum, mpp=summary.mpp if summary.mpp_source == "manifest" else None
        ),
        note=Note(status="failed", message=attempt) if attempt else None,
    )


def read_ledger(results: Path) -> list[Row]:
    """Every row, in the order of the slides' names."""
    require_results(results)
    journal, rows = Journal(results), []
    for name in slide_folders(results):
        folder, listings = results / name, journal.in_folder(name)
        summary = stored_summary(folder)
        if not listings and summary and (summary.has_results or Path(summary.path) not in journal.listings):
            listings = [own_listing(folder, summary)]
        rows += [_row(folder, summary, listing) for listing in listings]
    rows.sort(key=lambda row: (row.name, row.summary.path, row.folder.name))
    _mark_duplicates(rows)
    return rows


def _row(folder: Path, summary: Summary | None, listing: Listing) -> Row:
    summary = summary or Summary(slide=listing.name, path="", status="pending")
    own = {"slide": listing.name, "path": printable(listing.path), "columns": listing.columns}
    if listing.note and not summary.has_results:
        own |= listing.note.model_dump()
    row = Row(folder, summary.model_copy(update=own), listing)
    try:
        row.review = read_review(folder, summary)
    except (SlideError, OSError) as error:
        row.summary.message = f"{printable(error)} {summary.message}".strip()
    return row


def _mark_duplicates(rows: Iterable[Row]) -> None:
    """Rows that share a folder are duplicates. So are folders with the same results, as format 1 has them."""
    alike: dict[object, list[Row]] = defaultdict(list)
    for row in rows:
        summary = row.summary
        if summary.settings:
            truth = summary.truth_stamp if summary.scores else None
            alike[summary.settings.fingerprint, truth].append(row)
    for same in alike.values():
        counted = min(same, key=_precedence)
        for row in same:
            row.duplicate_of = None if row is counted else counted.name


def _precedence(row: Row) -> tuple[bool, ...]:
    """Of duplicates, count one that people have said something about, and that is there as it was."""
    listing = row.listing
    return row.review is None, bool(listing.earlier), not any(row.columns.values()), not row.seen, listing.is_copy
