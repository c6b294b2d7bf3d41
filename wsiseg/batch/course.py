"""The course of one slide through a run: what can be reused, which tasks follow which, and publishing."""

import json
import os
import shutil
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

from wsiseg import files
from wsiseg.batch import folder as results
from wsiseg.batch.folder import WORK
from wsiseg.batch.job import Job, Prepared, Task
from wsiseg.batch.tasks import ATTEMPTS
from wsiseg.errors import SlideError
from wsiseg.files import printable
from wsiseg.geometry import Pair
from wsiseg.results.summary import (
    GEOJSON,
    MASK,
    PICTURES,
    REPORT,
    SUMMARY,
    TABLE,
    THUMBNAIL,
    Provenance,
    Summary,
    read_summary,
)
from wsiseg.slides import formats
from wsiseg.slides.pixel_size import pixel_size
from wsiseg.timing import Stopwatch

TILES_PER_SETTLING = 8
MAX_NUCLEI = 2**31 - 1

# For the first step of each stage: (what it is called, the share of a slide's work before it, its own share).
PHASES = {
    "identify": ("reading", 0, 0),
    "prepare": ("surveying", 0, 0),
    "segment": ("segmenting", 0, 0.8),
    "settle": ("joining tiles", 0.8, 0.02),
    "describe": ("writing", 0.82, 0.18),
    "finish": ("writing", 1, 0),
    "revise": ("scoring", 0, 0),
}

# Yields tasks that may run together, is sent their values, and ends with the slide's summary.
Stages = Generator[list[Task], list[Any], Summary]


def _provenance(job: Job, checksum: str, claimed: Pair | None) -> Provenance:
    entry, method = job.entry, job.method
    return Provenance(
        slide_checksum=checksum,
        model_checksum=method.checksum,
        stain=method.stain,
        refine=method.refine,
        tile_size=method.tile_size,
        mpp=pixel_size(entry.path.name, claimed, job.mpp, entry.mpp)[0],
        regions_checksum=formats.digest((entry.roi,)) if entry.roi else None,
    )


def _spans(count: int, size: int) -> list[range]:
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def open_work(job: Job) -> None:
    shutil.rmtree(job.folder / WORK / ATTEMPTS, ignore_errors=True)
    (job.folder / WORK / ATTEMPTS).mkdir(parents=True, exist_ok=True)


def earlier_results(job: Job, folder: Path, overwrite: bool) -> Summary | None:
    """The summary of the results in `folder`, if it has any. Raises if the slide cannot even be tried."""
    if job.entry.problem:
        raise SlideError(job.entry.problem)
    for path in filter(None, (job.entry.path, job.entry.roi)):
        if not os.path.exists(path):
            raise SlideError(f"{path}: no such file. Check the path.")
    try:
        old = read_summary(folder / SUMMARY)
    except SlideError:
        if overwrite:
            return None
        raise
    return old if old and old.has_results else None


def identify(job: Job, old: Summary | None) -> Generator[list[Task], list[Any], tuple[Provenance, str]]:
    """(provenance, the slide's stamp). The slide is read only if its stamp is new."""
    stamp = formats.stamp(job.entry.files)
    if old and old.settings and old.slide_stamp == stamp:
        return _provenance(job, old.settings.slide_checksum, old.file_mpp), stamp
    open_work(job)
    [(checksum, claimed)] = yield [Task("identify")]
    return _provenance(job, checksum, claimed), stamp


def can_reuse(job: Job, folder: Path, old: Summary, provenance: Provenance, overwrite: bool) -> bool:
    """Whether earlier results are current and whole. Raises if they differ and may not be replaced."""
    assert old.settings is not None
    differences = old.settings.differences(provenance)
    if differences and not overwrite:
        cause = f"other settings ({', '.join(differences)})."
        if differences == ["model"] and old.model == Path(job.method.model).name:
            cause = (
                f"other weights of {old.model}, in wsiseg {old.versions['wsiseg']}. "
                "To keep them, give the file of those weights with --model."
            )
        raise SlideError(
            f"{job.entry.name}: its results were made with {cause} "
            "Use --overwrite to replace them, or -o for another folder."
        )
    is_whole = all((folder / name).exists() for name in (MASK, TABLE, GEOJSON, PICTURES, THUMBNAIL))
    return not differences and old.succeeded and is_whole


def stages(job: Job, overwrite: bool, watch: Stopwatch, task_size: Callable[[], int]) -> Stages:
    """The caller holds the slide's lock. A slide whose results are current yields no task."""
    entry, folder = job.entry, job.folder
    old = earlier_results(job, folder, overwrite)
    provenance, stamp = yield from identify(job, old)
    truth_stamp = printable(entry.truth_problem or (formats.stamp((entry.truth,)) if entry.truth else "")) or None
    if old and can_reuse(job, folder, old, provenance, overwrite):
        return (yield from _reuse(job, old, stamp, truth_stamp))

    results.record(folder, results.blank_summary(entry, "pending"))
    open_work(job)
    prepared: Prepared
    [prepared] = yield [Task("prepare", (provenance,))]
    work, waiting, tiles_per_task = prepared.work, prepared.waiting, task_size()
    yield [Task("segment", (work, waiting[span.start : span.stop])) for span in _spans(len(waiting), tiles_per_task)]
    settled = yield [
        Task("settle", (work, span)) for span in _spans(prepared.tiles, TILES_PER_SETTLING * tiles_per_task)
    ]
    counts = [count for some in settled for count in some]
    if sum(counts) > MAX_NUCLEI:
        raise SlideError(f"{entry.name}: more nuclei than the mask has ids for. Divide it with --roi.")
    files.write(work / "counts.json", json.dumps(counts))
    whole = [Task("describe", (work, provenance)), Task("outline", (work,)), Task("tabulate", (work,))]
    summary, *_ = yield whole + [Task("paint", (work, span)) for span in _spans(prepared.blocks, tiles_per_task)]
    summary.seconds, summary.slide_stamp, summary.truth_stamp = dict(watch.seconds), stamp, truth_stamp
    yield [Task("finish", (work, summary))]

    if (
        formats.stamp(entry.files) != stamp
        or _provenance(job, provenance.slide_checksum, summary.file_mpp) != provenance
    ):
        shutil.rmtree(work, ignore_errors=True)
        raise SlideError(f"{entry.name}: it changed while it was being read. Run again once it is fully copied.")
    return results.publish(folder, work / "staged", keep_work=work if summary.status == "partial" else None)


def _reuse(job: Job, old: Summary, stamp: str, truth_stamp: str | None) -> Stages:
    """Keep the nuclei, and bring what is said about them up to date."""
    named = results.blank_summary(job.entry, old.status).model_dump(include={"slide", "path", "columns"})
    summary = old.model_copy(update=named | {"slide_stamp": stamp, "truth_stamp": truth_stamp or old.truth_stamp})
    if (summary.slide, summary.truth_stamp) != (old.slide, old.truth_stamp) or not (job.folder / REPORT).exists():
        open_work(job)
        staged = job.folder / WORK / "revised"
        yield [Task("revise", (staged, summary))]
        return results.publish(job.folder, staged, keep_work=None, replaces_all=False)
    if summary != old:
        summary.save(job.folder / SUMMARY)
    results.tidy(job.folder)
    return summary
