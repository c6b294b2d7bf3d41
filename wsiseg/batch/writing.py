"""The tasks that write a slide's outputs, and their order. `outputs` and `deriving` have what workers do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wsiseg.batch.attempt import Attempt
from wsiseg.batch.finding import Prepared
from wsiseg.batch.stage import Phase, Stages, Task, run_all, run_one, spans
from wsiseg.files import printable
from wsiseg.measurements.grading import Grading
from wsiseg.results.summary import GEOJSON, REGIONS, REPORT, SUMMARY, Summary, read_summary
from wsiseg.slides import formats
from wsiseg.timing import Stopwatch

WRITING = Phase("writing", 0.82, 0.88)
SUMMARISING = Phase("writing", 0.88, 1)
FINISHING = Phase("writing", 1, 1)
REVISING = Phase("updating")


@dataclass(frozen=True)
class Paint(Task[None]):
    work: Path
    blocks: range

    def run(self, attempt: Attempt, watch: Stopwatch) -> None:
        from wsiseg.batch import outputs

        outputs.paint(attempt, watch, self.work, self.blocks)


@dataclass(frozen=True)
class ThinOut(Task[None]):
    work: Path

    def run(self, attempt: Attempt, watch: Stopwatch) -> None:
        from wsiseg.batch import outputs

        outputs.thin_out(attempt, watch, self.work)


@dataclass(frozen=True)
class Tabulate(Task[Summary]):
    work: Path
    summary: Summary

    def run(self, attempt: Attempt, watch: Stopwatch) -> Summary:
        from wsiseg.batch import outputs

        return outputs.tabulate(attempt, watch, self.work, self.summary)


@dataclass(frozen=True)
class Summarise(Task[Summary]):
    work: Path
    summary: Summary

    def run(self, attempt: Attempt, watch: Stopwatch) -> Summary:
        from wsiseg.batch import outputs

        return outputs.summarise(attempt, watch, self.work, self.summary)


@dataclass(frozen=True)
class Outline(Task[None]):
    staged: Path
    summary: Summary

    def run(self, attempt: Attempt, watch: Stopwatch) -> None:
        from wsiseg.batch import deriving

        deriving.outline(attempt, watch, self.staged, self.summary)


@dataclass(frozen=True)
class Finish(Task[None]):
    staged: Path
    summary: Summary
    is_scored: bool

    def run(self, attempt: Attempt, watch: Stopwatch) -> None:
        from wsiseg.batch import outputs

        outputs.finish(attempt, watch, self.staged, self.summary, self.is_scored)


@dataclass(frozen=True)
class CoversRegions(Task[bool]):
    summary: Summary

    def run(self, attempt: Attempt, watch: Stopwatch) -> bool:
        from wsiseg.batch import deriving

        return deriving.covers_regions(attempt, self.summary)


@dataclass(frozen=True)
class TabulateAgain(Task[None]):
    staged: Path
    summary: Summary
    has_new_regions: bool

    def run(self, attempt: Attempt, watch: Stopwatch) -> None:
        from wsiseg.batch import deriving

        deriving.tabulate_again(attempt, watch, self.staged, self.summary, self.has_new_regions)


@dataclass(frozen=True)
class SummariseAgain(Task[Summary]):
    staged: Path
    summary: Summary

    def run(self, attempt: Attempt, watch: Stopwatch) -> Summary:
        from wsiseg.batch import deriving

        return deriving.summarise_again(attempt, watch, self.staged, self.summary)


def grading_of(attempt: Attempt) -> Grading:
    return Grading(attempt.dab_thresholds, attempt.dab_in)


def _truth_stamp(attempt: Attempt) -> str | None:
    entry = attempt.entry
    labels = tuple(path for path in (entry.truth, entry.classes) if path)
    return printable(entry.truth_problem or (formats.stamp(labels) if entry.truth else "")) or None


def write_outputs(
    attempt: Attempt, found: Prepared, summary: Summary, watch: Stopwatch, task_size: int
) -> Stages[None]:
    """Leave every output, and the summary, in the work folder's `staged`.

    `summary` comes with the slide's name, path, columns, provenance and stamp. `watch` has the seconds so far.
    """
    work, staged = found.work, found.work / "staged"
    painting = [Paint(work, span) for span in spans(found.blocks, task_size)]
    # The table and the outlines each take one worker, and painting occupies the others. IHC's summary reads the mask.
    early = len(painting) // 3 if found.is_he else len(painting)
    tasks: list[Task[Any]] = [Tabulate(work, summary), *painting[:early]]
    summary, *_ = yield from run_all(WRITING, tasks)
    tasks = [Outline(staged, summary), Summarise(work, summary), *painting[early:]]
    _, summary, *_ = yield from run_all(SUMMARISING, tasks)
    summary.seconds, summary.truth_stamp = dict(watch.seconds), _truth_stamp(attempt)
    yield from run_all(FINISHING, [Finish(staged, summary, is_scored=summary.truth_stamp is None), ThinOut(work)])


def _follows_from_table(attempt: Attempt, summary: Summary) -> bool:
    """Format 1 kept too little to derive its figures again."""
    derived = (GEOJSON, *[REGIONS] * bool(summary.regions))
    is_whole = summary.format_version == 1 or all((attempt.folder / name).exists() for name in derived)
    return is_whole and summary.dab in (None, grading_of(attempt))


def is_derived_as_asked(attempt: Attempt, summary: Summary) -> bool:
    """Whether all that is derived from a slide's published nuclei is there, and follows this run's settings."""
    is_scored = _truth_stamp(attempt) in (None, summary.truth_stamp)
    return is_scored and _follows_from_table(attempt, summary) and (attempt.folder / REPORT).exists()


def covers_regions(attempt: Attempt, summary: Summary) -> Stages[bool]:
    """Whether this run's regions, or its lack of them, can be served from a slide's published nuclei."""
    return (yield from run_one(REVISING, CoversRegions(summary)))


def derive_again(attempt: Attempt, summary: Summary, staged: Path) -> Stages[None]:
    """Leave in `staged` the summary of published nuclei, and each output that changes with this run's settings.

    If `summary` has the checksum of other regions than the published one, `covers_regions` has allowed them.
    """
    published = read_summary(attempt.folder / SUMMARY)
    assert summary.settings and published and published.settings
    has_new_regions = summary.settings.regions_checksum != published.settings.regions_checksum
    if has_new_regions:
        summary.truth_stamp = None
    if has_new_regions or not _follows_from_table(attempt, summary):
        summary.dab = summary.dab and grading_of(attempt)
        yield from run_one(REVISING, TabulateAgain(staged, summary, has_new_regions))
        tasks: list[Task[Any]] = [SummariseAgain(staged, summary), Outline(staged, summary)]
        summary, _ = yield from run_all(REVISING, tasks)
    is_scored = _truth_stamp(attempt) in (None, summary.truth_stamp)
    summary.truth_stamp = _truth_stamp(attempt) or summary.truth_stamp
    yield from run_one(REVISING, Finish(staged, summary, is_scored))
