"""The tasks that find a slide's nuclei, and their order. `steps` has what workers do for each."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wsiseg import files
from wsiseg.batch.attempt import Attempt
from wsiseg.batch.stage import Phase, Stages, Task, run_all, run_one, spans
from wsiseg.errors import SlideError
from wsiseg.results.journal import Content
from wsiseg.results.provenance import Provenance
from wsiseg.results.summary import Summary
from wsiseg.timing import Stopwatch

TILES_PER_SETTLING = 8
MAX_NUCLEI = 2**31 - 1

READING = Phase("reading")
SURVEYING = Phase("surveying")
SEGMENTING = Phase("segmenting", 0, 0.8)
SETTLING = Phase("joining tiles", 0.8, 0.82)


class Inspection(NamedTuple):
    """What a dry run learns. Sizes are (x, y)."""

    size_px: tuple[int, int]
    mpp: float
    tissue_mm2: float
    problems: list[str]


class Prepared(NamedTuple):
    """After the survey. `waiting` are the tiles that have no sound part yet, and `blocks` counts the mask's."""

    work: Path
    tiles: int
    waiting: list[int]
    blocks: int
    is_he: bool


@dataclass(frozen=True)
class Identify(Task[Content]):
    """With no `checksum`, the slide is read through for one."""

    stamp: str
    checksum: str | None

    def run(self, attempt: Attempt, watch: Stopwatch) -> Content:
        from wsiseg.batch import steps

        return steps.identify(attempt, watch, self.stamp, self.checksum)


@dataclass(frozen=True)
class Recheck(Task[str | None]):
    """What results of format 1 got wrong, if anything."""

    summary: Summary

    def run(self, attempt: Attempt, watch: Stopwatch) -> str | None:
        from wsiseg.batch import steps

        return steps.recheck(attempt, self.summary)


@dataclass(frozen=True)
class Inspect(Task[Inspection]):
    def run(self, attempt: Attempt, watch: Stopwatch) -> Inspection:
        from wsiseg.batch import steps

        return steps.inspect(attempt)


@dataclass(frozen=True)
class Prepare(Task[Prepared]):
    provenance: Provenance

    def run(self, attempt: Attempt, watch: Stopwatch) -> Prepared:
        from wsiseg.batch import steps

        return steps.prepare(attempt, watch, self.provenance)


@dataclass(frozen=True)
class Segment(Task[None]):
    work: Path
    tiles: list[int]

    def run(self, attempt: Attempt, watch: Stopwatch) -> None:
        from wsiseg.batch import steps

        steps.segment(attempt, self.work, self.tiles)


@dataclass(frozen=True)
class Settle(Task[list[int]]):
    work: Path
    tiles: range

    def run(self, attempt: Attempt, watch: Stopwatch) -> list[int]:
        from wsiseg.batch import steps

        return steps.settle(attempt, watch, self.work, self.tiles)


def find_nuclei(attempt: Attempt, provenance: Provenance, task_size: Callable[[], int]) -> Stages[Prepared]:
    """Leave the slide's final nuclei in its work folder. `task_size` says how many tiles a task should take."""
    prepared = yield from run_one(SURVEYING, Prepare(provenance))
    work, waiting, size = prepared.work, prepared.waiting, task_size()
    segmenting = [Segment(work, waiting[span.start : span.stop]) for span in spans(len(waiting), size)]
    yield from run_all(SEGMENTING, segmenting)
    settling = [Settle(work, span) for span in spans(prepared.tiles, TILES_PER_SETTLING * size)]
    settled = yield from run_all(SETTLING, settling)
    counts = [count for some in settled for count in some]
    if sum(counts) > MAX_NUCLEI:
        raise SlideError(f"{attempt.entry.name}: more nuclei than the mask has ids for. Divide it with --roi.")
    files.write(work / "counts.json", json.dumps(counts))
    return prepared
