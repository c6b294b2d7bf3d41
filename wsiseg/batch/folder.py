"""The results folder as a whole: claiming it, rebuilding its pages, and dropping slides from it."""

import os
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from wsiseg import files
from wsiseg.errors import SlideError, UsageError
from wsiseg.inputs.entries import Entry
from wsiseg.report import overview
from wsiseg.report.pages import write_report
from wsiseg.results import publishing
from wsiseg.results.journal import Journal, Listing
from wsiseg.results.ledger import MARKER, Row, require_results
from wsiseg.results.locks import LOCK, locked
from wsiseg.results.summary import SUMMARY, read_summary

ZARR_GROUP = ".zgroup"


def check_place(results: Path, entries: Sequence[Entry]) -> None:
    """Refuse a folder in which wsiseg would write into a slide, or over someone's file."""
    within = {results.resolve(), *results.resolve().parents}
    for entry in entries:
        if not entry.problem and any(os.path.isdir(path) and path.resolve() in within for path in entry.files):
            raise UsageError(f"{results}: lies inside the slide {entry.name}. Choose another folder with -o.")
    if not (results / MARKER).exists():
        for name in overview.BATCH_FILES:
            if (results / name).exists():
                raise UsageError(f"{results / name}: wsiseg did not make this file. Choose another folder with -o.")


def claim(results: Path) -> None:
    try:
        results.mkdir(parents=True, exist_ok=True)
        (results / MARKER).touch()
        # napari opens the folder two above a mask as a Zarr group, and would write there if it found none.
        if not (results / ZARR_GROUP).exists():
            files.write(results / ZARR_GROUP, '{"zarr_format": 2}')
    except OSError as error:
        raise UsageError(f"{results}: cannot be written ({error.strerror}). Choose another folder with -o.") from error


def rebuild_pages(results: Path) -> tuple[int, list[str]]:
    """Build every page again from what is stored. (How many reports, what stood in the way of others)"""
    require_results(results)
    count, problems = 0, []
    for folder in dict.fromkeys(row.folder for row in overview.refresh(results)):
        try:
            with FileLock(folder / LOCK, timeout=0):
                summary = read_summary(folder / SUMMARY)
                if summary and summary.has_results:
                    write_report(folder, summary)
                    count += 1
        except Timeout:
            problems.append(_busy(folder))
        except (SlideError, FileNotFoundError, ValueError) as error:
            problems.append(f"{folder}: {error}. Run that slide again.")
    return count, problems


def forget(results: Path, rows: Sequence[Row]) -> None:
    """Drop rows. Results that no row has any more are set aside."""
    journal = Journal(results)
    try:
        for row in rows:
            with FileLock(row.folder / LOCK, timeout=0), locked(results):
                journal.catch_up()
                here = [listing.path for listing in journal.in_folder(row.folder.name)]
                if not set(here) - {row.path}:
                    publishing.retire(row.folder)
                journal.write([Listing(path=row.path)] if row.path in here else [])
    except Timeout:
        raise UsageError(_busy(row.folder)) from None
    finally:
        overview.refresh(results)


def _busy(folder: Path) -> str:
    return f"{folder}: a run is working on it. Try again when that ends."
