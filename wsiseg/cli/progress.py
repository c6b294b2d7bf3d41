"""A run's progress in the terminal: a line for each slide, and a bar with the time left."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars

from wsiseg.batch.ending import Ending
from wsiseg.batch.progress import Observer, Progress
from wsiseg.cli.console import Remarks, duration, plain, slide_line

LOG_EVERY_S = 60


def how_far(progress: Progress) -> str:
    left = "" if progress.seconds_left is None else f", about {duration(progress.seconds_left)} left"
    return f"{progress.share:.0%}, {progress.finished:,} of {progress.slides:,} slides{left}"


class Terminal(Observer):
    """Where there is no terminal, as in a job's log, the bar becomes a line a minute."""

    def __init__(self, bar: bars.Progress) -> None:
        self._bar, self._task, self._logged = bar, bar.add_task("starting", total=1), time.monotonic()
        self._remarks = Remarks()

    def progressed(self, progress: Progress) -> None:
        self._bar.update(self._task, completed=progress.share, description=how_far(progress))
        if self._bar.disable and time.monotonic() - self._logged > LOG_EVERY_S:
            self._logged = time.monotonic()
            print(how_far(progress), flush=True)

    def finished(self, ending: Ending) -> None:
        summary, facts = ending.summary, ""
        if summary.has_results:
            source = f"as a copy of {ending.copy_of}" if ending.copy_of else "from an earlier run" * ending.is_reused
            facts = ", ".join(filter(None, (f"{summary.nuclei:,} nuclei", source)))
        if ending.superseded:
            facts += f". Its earlier results are set aside, as {ending.superseded}"
        print(slide_line(summary.status, summary.slide, facts, self._remarks.about(summary)), flush=True)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(plain(record.getMessage()), file=sys.stderr)


@contextmanager
def watching() -> Iterator[Terminal]:
    logging.getLogger("wsiseg").addHandler(_Warnings(logging.WARNING))
    columns = bars.BarColumn(), bars.TimeElapsedColumn(), bars.TextColumn("{task.description}")
    with bars.Progress(*columns, transient=True, refresh_per_second=2, disable=not sys.stdout.isatty()) as bar:
        yield Terminal(bar)
