"""The results folder: claiming it, giving each slide a folder in it, and publishing into that."""

import hashlib
import os
import re
import shutil
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from wsiseg.errors import SlideError, UsageError
from wsiseg.files import DRAFT_SUFFIX, printable
from wsiseg.inputs.entries import Entry
from wsiseg.report import overview
from wsiseg.report.pages import write_report
from wsiseg.results.ledger import MARKER, read_batch
from wsiseg.results.summary import ATTEMPT, OUTPUTS, SUMMARY, Status, Summary, read_summary

WORK = ".work"
LOCK = ".lock"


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
    except OSError as error:
        raise UsageError(f"{results}: cannot be written ({error.strerror}). Choose another folder with -o.") from error


def require(results: Path) -> None:
    if not (results / MARKER).exists() or (results / SUMMARY).exists():
        raise UsageError(f"{results}: not a results folder. Give the folder that `wsiseg run` was given with -o.")


def rebuild_overview(results: Path) -> dict[str, Summary]:
    return {row.folder.name: row.summary for row in overview.refresh(results)}


def _folder_name(name: str, identity: str) -> str:
    """Without dots, since QuPath cuts a path at ".zarr". The hash keeps apart what the slug runs together."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    slug = re.sub(r"[^A-Za-z0-9-]+", "_", plain)[-80:].strip("_-") or "slide"
    return f"{slug}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"


def choose_folders(results: Path, entries: Sequence[Entry]) -> list[Path]:
    """A slide keeps the folder that it has. A new one takes its name's, unless another file has or shares that name."""
    known = read_batch(results) if (results / MARKER).exists() else {}
    by_path = {summary.path: folder for folder, summary in known.items()}
    names = Counter(entry.name for entry in entries)
    folders = []
    for entry in entries:
        path, folder = printable(entry.path), _folder_name(entry.name, entry.name)
        owner = known[folder].path if folder in known else ""
        is_taken = os.path.exists(owner) and os.path.realpath(owner) != os.path.realpath(entry.path)
        folders.append(
            by_path.get(path) or (_folder_name(entry.name, path) if is_taken or names[entry.name] > 1 else folder)
        )
    return [results / folder for folder in folders]


def blank_summary(entry: Entry, status: Status, message: str = "") -> Summary:
    path = printable(entry.path)
    return Summary(slide=entry.name, path=path, status=status, message=printable(message), columns=entry.columns)


def register(results: Path, entries: Sequence[Entry], chosen: slice) -> list[tuple[Entry, Path]]:
    """The `chosen` entries with their folders, in which each has a summary, if only a pending one."""
    with FileLock(results / LOCK):
        placed = list(zip(entries, choose_folders(results, entries), strict=True))[chosen]
        for entry, folder in placed:
            folder.mkdir(exist_ok=True)
            (folder / MARKER).touch()
            if not (folder / SUMMARY).exists():
                blank_summary(entry, "pending").save(folder / SUMMARY)
    return placed


def record(folder: Path, summary: Summary) -> None:
    """Note a pending or failed attempt, leaving whatever results the folder holds as they are."""
    holds_results = any((folder / name).exists() for name in OUTPUTS)
    summary.save(folder / (ATTEMPT if holds_results else SUMMARY))
    if not holds_results:
        (folder / ATTEMPT).unlink(missing_ok=True)


def publish(folder: Path, staged: Path, keep_work: Path | None, replaces_all: bool = True) -> Summary:
    """Move finished files into place, each in one step and the summary last."""
    summary = read_summary(staged / SUMMARY)
    assert summary is not None
    for draft in [*staged.rglob(f"*{DRAFT_SUFFIX}"), *folder.glob(f"*{DRAFT_SUFFIX}")]:
        draft.unlink(missing_ok=True)
    if replaces_all:
        old = [name for name in OUTPUTS if (folder / name).exists()]
        if old:  # From here on, no summary may vouch for the folder's files until all are new.
            pending = Summary(slide=summary.slide, path=summary.path, status="pending", columns=summary.columns)
            pending.save(folder / SUMMARY)
        for name in old:
            (folder / name).rename(staged / f"old-{name}")
    for name in (*OUTPUTS, SUMMARY):
        if (staged / name).exists():
            (staged / name).replace(folder / name)
    tidy(folder, keep_work)
    shutil.rmtree(staged, ignore_errors=True)
    return summary


def tidy(folder: Path, keep_work: Path | None = None) -> None:
    """Remove what a slide with current results no longer needs."""
    (folder / ATTEMPT).unlink(missing_ok=True)
    for work in (folder / WORK).glob("*") if keep_work else [folder / WORK]:
        if work != keep_work:
            shutil.rmtree(work, ignore_errors=True)


def rebuild_pages(results: Path) -> tuple[int, list[str]]:
    """Build every page again from what is stored. (How many reports, what stood in the way of others)"""
    require(results)
    count, problems = 0, []
    for name in rebuild_overview(results):
        try:
            with FileLock(results / name / LOCK, timeout=0):
                summary = read_summary(results / name / SUMMARY)
                if summary and summary.has_results:
                    write_report(results / name, summary)
                    count += 1
        except Timeout:
            problems.append(f"{results / name}: a run is working on it. Try again when that ends.")
        except (SlideError, FileNotFoundError, ValueError) as error:
            problems.append(f"{results / name}: {error}. Run that slide again.")
    return count, problems
