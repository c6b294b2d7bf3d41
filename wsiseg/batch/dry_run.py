"""Checking every slide without segmenting it, or writing to the results folder."""

import tempfile
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from wsiseg.batch import course
from wsiseg.batch import folder as results
from wsiseg.batch.job import Inspection, Job, Outcome, Task
from wsiseg.batch.runner import LOG, new_job, shard_of
from wsiseg.batch.scheduling import Feeder, Flight
from wsiseg.cluster.workers import Cluster
from wsiseg.inputs.discovery import find_slides
from wsiseg.models.card import find_model
from wsiseg.settings import Settings

# From benchmarks/speed.py on dense tissue: see docs/speed.md.
REFINE_CORE_SECONDS_PER_MM2 = 0.25
CORE_SECONDS_PER_SLIDE = 0.25
START_SECONDS = 4
MEGABYTES_PER_MM2 = 3.0
MEGABYTES_PER_SLIDE = 1.0


class Checked(NamedTuple):
    """`inspection` is None if the slide would fail, and `error` then says why."""

    name: str
    inspection: Inspection | None
    is_done: bool = False
    error: str = ""


class Estimate(NamedTuple):
    seconds: float
    megabytes: float
    workers: int


def dry_run(inputs: Sequence[Path], output: Path, settings: Settings, show: Callable[[Checked], None]) -> Estimate:
    """Show each slide, and estimate what the rest of the batch would take on this machine's CPU."""
    model, entries = find_model(settings.model), find_slides(inputs, settings)
    results.check_place(output, entries)
    placed = list(zip(entries, results.choose_folders(output, entries), strict=True))[shard_of(settings)]
    areas = []

    def land(name: str, end: Checked | Outcome) -> None:
        checked = Checked(name, None, error=end.error or "") if isinstance(end, Outcome) else end
        if checked.inspection and not checked.is_done:
            areas.append(checked.inspection.tissue_mm2)
        show(checked)

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wsiseg-")))
        here = settings.model_copy(update={"scheduler": None, "cluster": None, "device": "cpu"})
        cluster = Cluster(stack, here, model, [], scratch / LOG, None)
        jobs = ((new_job(entry, scratch / folder.name, model, here), folder) for entry, folder in placed)
        flights = (
            Flight(job, _stages(job, folder, here.overwrite), partial(land, job.entry.name)) for job, folder in jobs
        )
        Feeder(cluster, flights, lambda _: None).run()
    per_mm2 = model.card.needs.core_seconds_per_mm2 + REFINE_CORE_SECONDS_PER_MM2 * settings.refine
    seconds = START_SECONDS + (sum(areas) * per_mm2 + len(areas) * CORE_SECONDS_PER_SLIDE) / cluster.local_workers
    return Estimate(seconds, sum(areas) * MEGABYTES_PER_MM2 + len(areas) * MEGABYTES_PER_SLIDE, cluster.local_workers)


def _stages(job: Job, folder: Path, overwrite: bool) -> Generator[list[Task], list[Any], Checked]:
    old = course.earlier_results(job, folder, overwrite)
    is_done = False
    if old:
        provenance, _ = yield from course.identify(job, old)
        is_done = course.can_reuse(job, folder, old, provenance, overwrite)
    course.open_work(job)
    [inspection] = yield [Task("inspect")]
    inspection.problems.extend(filter(None, [job.entry.truth_problem]))
    return Checked(job.entry.name, inspection, is_done)
