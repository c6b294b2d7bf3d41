"""Putting a slide's results in place, setting earlier ones aside, and telling whether they are whole.

A folder's summary vouches for the files beside it, so it leaves first and arrives last. The caller holds its lock.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wsiseg.errors import SlideError
from wsiseg.files import DRAFT_SUFFIX
from wsiseg.results.ledger import MARKER, stored_summary
from wsiseg.results.locks import LOCK
from wsiseg.results.migration import ATTEMPT
from wsiseg.results.reviews import REVIEWS
from wsiseg.results.summary import GEOJSON, MASK, OUTPUTS, PICTURES, SUMMARY, TABLE, THUMBNAIL, Summary, read_summary

WORK = ".work"
# Where outputs that have been derived again wait to be published.
REVISED = f"{WORK}/revised"
SET_ASIDE = "set-aside"
# The summary of results that are on their way to `SET_ASIDE`.
LEAVING = ".leaving.json"
# What stands near the end of each file that a slide's results cannot do without.
ENDINGS = {
    TABLE: b"PAR1",
    f"{MASK}/.zattrs": b"}",
    f"{MASK}/0/.zarray": b"}",
    PICTURES: b"}",
    THUMBNAIL: b"\xff\xd9",
    GEOJSON: b"PK\x05\x06",
}
ENDING_BYTES = 22


def damaged_file(folder: Path) -> str | None:
    """The first output that is missing or cut short. The outlines come last, as they can be made from the table."""
    for name, ending in ENDINGS.items():
        try:
            with (folder / name).open("rb") as file:
                file.seek(-ENDING_BYTES, os.SEEK_END)
                if ending not in file.read():
                    return name
        except OSError:
            return name
    return None


def publish(folder: Path, staged: Path) -> Summary:
    """Move the files of `staged` into place, each in one step. Other outputs stay."""
    summary = read_summary(staged / SUMMARY)
    if summary is None:
        raise SlideError(f"{staged}: it went missing during the run. Run the same command again.")
    for draft in [*staged.rglob(f"*{DRAFT_SUFFIX}"), *folder.glob(f"*{DRAFT_SUFFIX}")]:
        draft.unlink(missing_ok=True)
    for name in sorted(os.listdir(staged), key=lambda name: name == SUMMARY):
        if (folder / name).is_dir():
            shutil.rmtree(folder / name)
        (staged / name).replace(folder / name)
    shutil.rmtree(staged, ignore_errors=True)
    return summary


def discard(folder: Path) -> None:
    """Delete a folder's results."""
    for path in (folder / name for name in (SUMMARY, *OUTPUTS)):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def set_aside(folder: Path) -> None:
    """Move a folder's results, if it has any, to a folder of their own in `SET_ASIDE`."""
    if (summary := stored_summary(folder)) and summary.has_results:
        (folder / SUMMARY).replace(folder / LEAVING)
    _finish_setting_aside(folder)


def recover(folder: Path) -> None:
    """Finish moving the files that a killed run had begun to move."""
    _finish_setting_aside(folder)
    if (folder / REVISED / SUMMARY).exists():
        publish(folder, folder / REVISED)


def _finish_setting_aside(folder: Path) -> None:
    if not (folder / LEAVING).exists():
        return
    stored = (folder / LEAVING).read_bytes()
    content = json.loads(stored)["settings"]["slide_checksum"][:8]
    aside = folder.parent / SET_ASIDE / f"{folder.name}-{content}-{hashlib.sha256(stored).hexdigest()[:6]}"
    aside.mkdir(parents=True, exist_ok=True)
    (aside / MARKER).touch()
    _copy_reviews(folder, aside)
    for name in OUTPUTS:
        if (folder / name).exists():
            shutil.rmtree(aside / name, ignore_errors=True)
            shutil.move(folder / name, aside / name)
    shutil.move(folder / LEAVING, aside / SUMMARY)


def _copy_reviews(source: Path, target: Path) -> None:
    if (source / REVIEWS).is_dir():
        shutil.copytree(source / REVIEWS, target / REVIEWS, dirs_exist_ok=True)


def results_set_aside(results: Path, checksum: str) -> Iterator[tuple[Path, Summary]]:
    """The whole results in `SET_ASIDE` that may be of a slide's content."""
    for aside in sorted((results / SET_ASIDE).glob(f"*-{checksum[:8]}-*")):
        if (summary := stored_summary(aside)) and summary.succeeded and not damaged_file(aside):
            yield aside, summary


def bring_back(aside: Path, folder: Path) -> Summary:
    """Publish results that were set aside. They are copied, so that a kill at any moment loses nothing."""
    staged = folder / WORK / "brought-back"
    shutil.rmtree(staged, ignore_errors=True)
    shutil.copytree(aside, staged, ignore=shutil.ignore_patterns(REVIEWS))
    set_aside(folder)
    discard(folder)
    if not (folder / REVIEWS).is_dir():
        _copy_reviews(aside, folder)
    summary = publish(folder, staged)
    shutil.rmtree(aside, ignore_errors=True)
    return summary


def tidy(folder: Path, keep_work: Path | None = None) -> None:
    """Remove what a slide with current results no longer needs."""
    (folder / ATTEMPT).unlink(missing_ok=True)
    for work in (folder / WORK).glob("*") if keep_work else [folder / WORK]:
        if work != keep_work:
            shutil.rmtree(work, ignore_errors=True)


def retire(folder: Path) -> None:
    """Give up a folder that no slide has any more. Its results are set aside, and files of other people's stay."""
    had_results = (summary := stored_summary(folder)) is not None and summary.has_results
    set_aside(folder)
    tidy(folder)
    if had_results:
        shutil.rmtree(folder / REVIEWS, ignore_errors=True)
    with suppress(OSError):
        for name in (MARKER, SUMMARY, LOCK):
            (folder / name).unlink(missing_ok=True)
        folder.rmdir()
