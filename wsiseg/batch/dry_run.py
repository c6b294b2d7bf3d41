"""Checking every slide without segmenting it, or writing to the results folder."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

from wsiseg.batch import pipeline, reuse
from wsiseg.batch.attempt import Attempt
from wsiseg.batch.finding import SURVEYING, Inspect, Inspection
from wsiseg.batch.folder import check_place
from wsiseg.batch.places import Places
from wsiseg.batch.runner import shard_of
from wsiseg.batch.scheduling import ActiveSlide, Dispatcher
from wsiseg.batch.stage import Outcome, Stages, run_one
from wsiseg.cluster.workers import Cluster
from wsiseg.inputs.discovery import find_slides
from wsiseg.inputs.entries import Entry
from wsiseg.models.card import find_model
from wsiseg.results.ledger import LOG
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
    check_place(output, entries)
    output = output.absolute()
    places = Places(output, entries)
    places.preview()
    areas = []

    def on_end(name: str, end: Checked | Outcome) -> None:
        checked = Checked(name, None, error=end.error or "") if isinstance(end, Outcome) else end
        if checked.inspection and not checked.is_done:
            areas.append(checked.inspection.tissue_mm2)
        show(checked)

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wsiseg-")))
        here = settings.model_copy(update={"scheduler": None, "cluster": None, "device": "cpu"})
        cluster = Cluster(stack, here, model, [], scratch / LOG, None)

        def start(number: int, entry: Entry) -> ActiveSlide:
            known = places.known(entry)
            folder = output / known.folder if known and known.folder else scratch
            attempt = replace(Attempt.of(entry, folder, model, here), evidence=scratch / str(number) / "evidence")
            return ActiveSlide(attempt, _stages(attempt, places), partial(on_end, entry.name))

        Dispatcher(cluster, starmap(start, enumerate(entries[shard_of(settings)])), lambda _: None).run()
    per_mm2 = model.card.needs.core_seconds_per_mm2 + REFINE_CORE_SECONDS_PER_MM2 * settings.refine
    seconds = START_SECONDS + (sum(areas) * per_mm2 + len(areas) * CORE_SECONDS_PER_SLIDE) / cluster.local_workers
    return Estimate(seconds, sum(areas) * MEGABYTES_PER_MM2 + len(areas) * MEGABYTES_PER_SLIDE, cluster.local_workers)


def _stages(attempt: Attempt, places: Places) -> Stages[Checked]:
    known, is_done = places.known(attempt.entry), False
    pipeline.check_entry(attempt.entry)
    # Reading a slide through is slow, so that is done only where it may have results: at this path, or at one now gone.
    may_be_known = known is not None or places.has_moved_slides
    content = (yield from pipeline.identify(attempt, known.content if known else None)) if may_be_known else None
    if content and (folder := places.expected_folder(attempt.entry, content)):
        old, provenance = pipeline.earlier_results(attempt, folder), pipeline.provenance_of(attempt, content)
        decision = yield from reuse.decide(attempt, folder, old, provenance, bool(known and known.is_rechecked))
        is_done = decision.action is reuse.Action.KEEP
    inspection = yield from run_one(SURVEYING, Inspect())
    inspection.problems.extend(filter(None, [attempt.entry.truth_problem]))
    return Checked(attempt.entry.name, inspection, is_done)
