"""One slide's way through a run: which stages follow which, and what is published at their end."""

import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from wsiseg import files
from wsiseg.batch import reuse, writing
from wsiseg.batch.attempt import Attempt
from wsiseg.batch.ending import Ending
from wsiseg.batch.finding import READING, Identify, find_nuclei
from wsiseg.batch.places import Places, blank_summary, regions_checksum
from wsiseg.batch.reuse import Action, Decision
from wsiseg.batch.stage import Stages, run_one
from wsiseg.errors import SlideError
from wsiseg.inputs.entries import Entry
from wsiseg.results import publishing
from wsiseg.results.journal import Content, Note
from wsiseg.results.provenance import Provenance
from wsiseg.results.publishing import REVISED, SET_ASIDE
from wsiseg.results.summary import GEOJSON, SUMMARY, Summary, read_summary
from wsiseg.slides import formats
from wsiseg.slides.pixel_size import pixel_size
from wsiseg.timing import Stopwatch

FILE_HAS_CHANGED = Note(status="pending", message="The file has changed since these results were made.")

log = logging.getLogger("wsiseg")


def check_entry(entry: Entry) -> None:
    """Raise if a slide cannot even be tried."""
    if entry.problem:
        raise SlideError(entry.problem)
    for path in filter(None, (entry.path, entry.roi)):
        if not os.path.exists(path):
            raise SlideError(f"{path}: no such file. Check the path, and that its disk is mounted.")


def identify(attempt: Attempt, known: Content | None) -> Stages[Content]:
    """A slide is read through only if its stamp is new, and opened only if that or the release is."""
    stamp = formats.stamp(attempt.entry.files)
    checksum = known.checksum if known and known.stamp == stamp else None
    if known and checksum and known.release == attempt.version:
        return known
    return (yield from run_one(READING, Identify(stamp, checksum)))


def provenance_of(attempt: Attempt, content: Content) -> Provenance:
    entry, method = attempt.entry, attempt.method
    return Provenance(
        slide_checksum=content.checksum,
        model_checksum=method.checksum,
        stain=method.stain,
        refine=method.refine,
        tile_size=method.tile_size,
        mpp=pixel_size(entry.path.name, content.file_mpp, attempt.mpp, entry.mpp)[0],
        regions_checksum=regions_checksum(entry),
        assay=attempt.assay,
        given=attempt.given,
    )


def earlier_results(attempt: Attempt, folder: Path) -> Summary | None:
    try:
        return read_summary(folder / SUMMARY)
    except SlideError:
        if attempt.overwrite:
            return None
        raise


def process(
    attempt: Attempt, places: Places, watch: Stopwatch, task_size: Callable[[], int], is_settled: bool
) -> Stages[Ending | None]:
    """None if the slide turns out to belong in another folder. One whose results are current yields no task.

    The caller holds the folder's lock. `is_settled` says that a copy has brought it up to date in this run.
    """
    entry, folder = attempt.entry, attempt.folder
    publishing.recover(folder)
    check_entry(entry)
    content = yield from identify(attempt, places.listing(entry).content)
    if places.place(entry, content) != folder:
        return None
    provenance = provenance_of(attempt, content)
    old = _brought_back(attempt, earlier_results(attempt, folder), provenance)
    decision = yield from reuse.decide(attempt, folder, old, provenance, places.listing(entry).is_rechecked)

    copy_of = None
    if old and decision.action is Action.KEEP:
        places.update(entry, is_rechecked=old.format_version == 1)
        original = places.original(entry, old)
        copy_of = original.name if original else None
        named = old if original else _named(old, attempt, places, content)
        summary = old if original and is_settled else (yield from _keep(attempt, old, named, provenance))
        publishing.tidy(folder)
    else:
        places.note(entry, FILE_HAS_CHANGED if places.listing(entry).earlier else None)
        blank = _named(blank_summary(entry, "pending"), attempt, places, content)
        blank.settings = provenance
        summary = yield from _segment(attempt, blank, decision, watch, task_size)
    places.update(entry, note=None, earlier=None)
    summary = _named(summary, attempt, places, content)
    return Ending(folder, summary, decision.action is Action.KEEP, decision.is_outdated, copy_of, decision.reason)


def _named(summary: Summary, attempt: Attempt, places: Places, content: Content) -> Summary:
    entry = attempt.entry
    own = {"slide": entry.name, "path": files.printable(entry.path), "columns": places.listing(entry).columns}
    return summary.model_copy(update=own | {"slide_stamp": content.stamp})


def _brought_back(attempt: Attempt, old: Summary | None, provenance: Provenance) -> Summary | None:
    """The slide's results from among those set aside, as after two files have swapped names; or else `old`."""
    if not (old and old.settings and old.settings.slide_checksum == provenance.slide_checksum):
        for aside, summary in publishing.results_set_aside(attempt.folder.parent, provenance.slide_checksum):
            if summary.settings and summary.format_version > 1 and not summary.settings.differences(provenance):
                return publishing.bring_back(aside, attempt.folder)
    return old


def _keep(attempt: Attempt, old: Summary, summary: Summary, provenance: Provenance) -> Stages[Summary]:
    """Keep the nuclei, and bring what is derived from them and said about them up to date."""
    assert old.settings is not None
    settings = old.settings.model_copy(update={"regions_checksum": provenance.regions_checksum})
    summary = summary.model_copy(update={"settings": settings})
    if publishing.damaged_file(attempt.folder) == GEOJSON:
        (attempt.folder / GEOJSON).unlink(missing_ok=True)
    if (summary.slide, settings) != (old.slide, old.settings) or not writing.is_derived_as_asked(attempt, summary):
        staged = attempt.folder / REVISED
        shutil.rmtree(staged, ignore_errors=True)
        yield from writing.derive_again(attempt, summary, staged)
        files.look_afresh(staged)
        return publishing.publish(attempt.folder, staged)
    if summary != old:
        summary.save(attempt.folder / SUMMARY)
    return summary


def _segment(
    attempt: Attempt, blank: Summary, decision: Decision, watch: Stopwatch, task_size: Callable[[], int]
) -> Stages[Summary]:
    assert blank.settings is not None
    entry, folder = attempt.entry, attempt.folder
    found = yield from find_nuclei(attempt, blank.settings, task_size)
    yield from writing.write_outputs(attempt, found, blank, watch, task_size())

    if (formats.stamp(entry.files), regions_checksum(entry)) != (blank.slide_stamp, blank.settings.regions_checksum):
        shutil.rmtree(found.work, ignore_errors=True)
        raise SlideError(f"{entry.name}: it changed while it was being read. Run again once it is fully copied.")
    files.look_afresh(found.work, depth=1)
    if decision.action is Action.SUPERSEDE:
        log.info("%s: its earlier results go to %s, as %s.", entry.name, SET_ASIDE, decision.reason)
        publishing.set_aside(folder)
    publishing.discard(folder)
    summary = publishing.publish(folder, found.work / "staged")
    publishing.tidy(folder, keep_work=found.work if summary.status == "partial" else None)
    return summary
