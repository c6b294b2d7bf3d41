"""The tasks that write a slide's outputs, and their order. `outputs` has what workers do for each."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wsiseg.batch.attempt import Attempt
from wsiseg.batch.finding import Prepared
from wsiseg.batch.stage import Phase, Stages, Task, run_all, run_one, spans
from wsiseg.files import printable
from wsiseg.results.summary import REPORT, Summary
from wsiseg.slides import formats
from wsiseg.timing import Stopwatch

WRITING = Phase("writing", 0.82, 1)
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
class Tabulate(Task[None]):
    work: Path

    def run(self, attempt: Attempt, watch: Stopwatch) -> None:
        from wsiseg.batch import outputs

        outputs.tabulate(attempt, watch, self.work)


@dataclass(frozen=True)
class Outline(Task[None]):
    work: Path

    def run(self, attempt: Attempt, watch: Stopwatch) -> None:
        from wsiseg.batch import outputs

        outputs.outline(attempt, watch, self.work)


@dataclass(frozen=True)
class Summarise(Task[Summary]):
    work: Path
    summary: Summary

    def run(self, attempt: Attempt, watch: Stopwatch) -> Summary:
        from wsiseg.batch import outputs

        return outputs.summarise(attempt, watch, self.work, self.summary)


@dataclass(frozen=True)
class Finish(Task[None]):
    work: Path
    summary: Summary

    def run(self, attempt: Attempt, watch: Stopwatch) -> None:
        from wsiseg.batch import outputs

        outputs.finish(attempt, watch, self.work, self.summary)


@dataclass(frozen=True)
class Revise(Task[None]):
    staged: Path
    summary: Summary

    def run(self, attempt: Attempt, watch: Stopwatch) -> None:
        from wsiseg.batch import outputs

        outputs.revise(attempt, watch, self.staged, self.summary)


def _truth_stamp(attempt: Attempt) -> str | None:
    entry = attempt.entry
    return printable(entry.truth_problem or (formats.stamp((entry.truth,)) if entry.truth else "")) or None


def write_outputs(
    attempt: Attempt, found: Prepared, summary: Summary, watch: Stopwatch, task_size: int
) -> Stages[None]:
    """Leave every output, and the summary, in the work folder's `staged`.

    `summary` comes with the slide's name, path, columns, provenance and stamp. `watch` has the seconds so far.
    """
    work = found.work
    whole: list[Task[Any]] = [Summarise(work, summary), Outline(work), Tabulate(work)]
    painting = [Paint(work, span) for span in spans(found.blocks, task_size)]
    summary, *_ = yield from run_all(WRITING, [*whole, *painting])
    summary.seconds, summary.truth_stamp = dict(watch.seconds), _truth_stamp(attempt)
    yield from run_one(FINISHING, Finish(work, summary))


def is_derived_as_asked(attempt: Attempt, summary: Summary) -> bool:
    """Whether all that is derived from a slide's published nuclei is there, and follows this run's settings."""
    return _truth_stamp(attempt) in (None, summary.truth_stamp) and (attempt.folder / REPORT).exists()


def derive_again(attempt: Attempt, summary: Summary, staged: Path) -> Stages[None]:
    """Leave in `staged` the summary of published nuclei, and each output that changes with this run's settings."""
    summary.truth_stamp = _truth_stamp(attempt) or summary.truth_stamp
    yield from run_one(REVISING, Revise(staged, summary))
