"""One slide's way through a run: what can be reused, which stages follow which, and publishing."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from wsiseg.batch import folder as results
from wsiseg.batch import writing
from wsiseg.batch.attempt import Attempt
from wsiseg.batch.finding import READING, Identify, find_nuclei
from wsiseg.batch.folder import WORK
from wsiseg.batch.guard import ATTEMPTS
from wsiseg.batch.stage import Stages, run_one
from wsiseg.errors import SlideError
from wsiseg.geometry import Pair
from wsiseg.results.provenance import WORDS, Provenance
from wsiseg.results.summary import (
    GEOJSON,
    MASK,
    PICTURES,
    SUMMARY,
    TABLE,
    THUMBNAIL,
    Summary,
    read_summary,
)
from wsiseg.slides import formats
from wsiseg.slides.pixel_size import pixel_size
from wsiseg.timing import Stopwatch


def _provenance(attempt: Attempt, checksum: str, claimed: Pair | None) -> Provenance:
    entry, method = attempt.entry, attempt.method
    return Provenance(
        slide_checksum=checksum,
        model_checksum=method.checksum,
        stain=method.stain,
        refine=method.refine,
        tile_size=method.tile_size,
        mpp=pixel_size(entry.path.name, claimed, attempt.mpp, entry.mpp)[0],
        regions_checksum=formats.digest((entry.roi,)) if entry.roi else None,
        assay=attempt.assay,
    )


def open_work(attempt: Attempt) -> None:
    shutil.rmtree(attempt.folder / WORK / ATTEMPTS, ignore_errors=True)
    (attempt.folder / WORK / ATTEMPTS).mkdir(parents=True, exist_ok=True)


def earlier_results(attempt: Attempt, folder: Path, overwrite: bool) -> Summary | None:
    """The summary of the results in `folder`, if it has any. Raises if the slide cannot even be tried."""
    if attempt.entry.problem:
        raise SlideError(attempt.entry.problem)
    for path in filter(None, (attempt.entry.path, attempt.entry.roi)):
        if not os.path.exists(path):
            raise SlideError(f"{path}: no such file. Check the path.")
    try:
        old = read_summary(folder / SUMMARY)
    except SlideError:
        if overwrite:
            return None
        raise
    return old if old and old.has_results else None


def identify(attempt: Attempt, old: Summary | None) -> Stages[tuple[Provenance, str]]:
    """(provenance, the slide's stamp). The slide is read only if its stamp is new."""
    stamp = formats.stamp(attempt.entry.files)
    if old and old.settings and old.slide_stamp == stamp:
        return _provenance(attempt, old.settings.slide_checksum, old.file_mpp), stamp
    open_work(attempt)
    checksum, claimed = yield from run_one(READING, Identify())
    return _provenance(attempt, checksum, claimed), stamp


def can_reuse(attempt: Attempt, folder: Path, old: Summary, provenance: Provenance, overwrite: bool) -> bool:
    """Whether earlier results are current and whole. Raises if they differ and may not be replaced."""
    assert old.settings is not None
    differences = [WORDS[name] for name in sorted(old.settings.differences(provenance))]
    if differences and not overwrite:
        cause = f"other settings ({', '.join(differences)})."
        if differences == ["model"] and old.model == Path(attempt.method.model).name:
            cause = (
                f"other weights of {old.model}, in wsiseg {old.versions['wsiseg']}. "
                "To keep them, give the file of those weights with --model."
            )
        raise SlideError(
            f"{attempt.entry.name}: its results were made with {cause} "
            "Use --overwrite to replace them, or -o for another folder."
        )
    is_whole = all((folder / name).exists() for name in (MASK, TABLE, GEOJSON, PICTURES, THUMBNAIL))
    return not differences and old.succeeded and is_whole


def stages(attempt: Attempt, overwrite: bool, watch: Stopwatch, task_size: Callable[[], int]) -> Stages[Summary]:
    """The caller holds the slide's lock. A slide whose results are current yields no task."""
    entry, folder = attempt.entry, attempt.folder
    old = earlier_results(attempt, folder, overwrite)
    provenance, stamp = yield from identify(attempt, old)
    if old and can_reuse(attempt, folder, old, provenance, overwrite):
        return (yield from _reuse(attempt, old, stamp))

    results.record(folder, results.blank_summary(entry, "pending"))
    open_work(attempt)
    found = yield from find_nuclei(attempt, provenance, task_size)
    blank = results.blank_summary(entry, "pending").model_copy(update={"settings": provenance, "slide_stamp": stamp})
    yield from writing.write_outputs(attempt, found, blank, watch, task_size())
    work = found.work
    summary = read_summary(work / "staged" / SUMMARY)
    assert summary is not None
    if (
        formats.stamp(entry.files) != stamp
        or _provenance(attempt, provenance.slide_checksum, summary.file_mpp) != provenance
    ):
        shutil.rmtree(work, ignore_errors=True)
        raise SlideError(f"{entry.name}: it changed while it was being read. Run again once it is fully copied.")
    return results.publish(folder, work / "staged", keep_work=work if summary.status == "partial" else None)


def _reuse(attempt: Attempt, old: Summary, stamp: str) -> Stages[Summary]:
    """Keep the nuclei, and bring what is said about them up to date."""
    named = results.blank_summary(attempt.entry, old.status).model_dump(include={"slide", "path", "columns"})
    summary = old.model_copy(update=named | {"slide_stamp": stamp})
    if summary.slide != old.slide or not writing.is_derived_as_asked(attempt, summary):
        open_work(attempt)
        staged = attempt.folder / WORK / "revised"
        yield from writing.derive_again(attempt, summary, staged)
        return results.publish(attempt.folder, staged, keep_work=None, replaces_all=False)
    if summary != old:
        summary.save(attempt.folder / SUMMARY)
    results.tidy(attempt.folder)
    return summary
