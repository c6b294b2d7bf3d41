"""A whole run: find the slides, take each through its stages, and keep the batch's files current."""

import logging
import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from distributed import Client
from filelock import BaseFileLock, FileLock, Timeout

import wsiseg
from wsiseg.batch import folder as results
from wsiseg.batch import pipeline
from wsiseg.batch.attempt import Attempt, process_name
from wsiseg.batch.progress import Observer, Progress, ProgressFile, progress_file
from wsiseg.batch.scheduling import ActiveSlide, Dispatcher
from wsiseg.batch.stage import Outcome
from wsiseg.cluster.workers import Cluster
from wsiseg.errors import WsisegError
from wsiseg.inputs.discovery import find_slides
from wsiseg.inputs.entries import Entry
from wsiseg.models.card import Model, find_model
from wsiseg.results.ledger import MARKER
from wsiseg.results.summary import Summary
from wsiseg.settings import Settings
from wsiseg.slides import formats
from wsiseg.timing import Stopwatch

LOG = "wsiseg.log"
OVERVIEW_EVERY_S = 60
SHOW_EVERY_S = 0.2
# On a large cluster a task takes one more tile for every so many workers, which spares the scheduler.
WORKERS_PER_EXTRA_TILE = 40

log = logging.getLogger("wsiseg")


def tiles_per_task(workers: int) -> int:
    return 1 + workers // WORKERS_PER_EXTRA_TILE


def shard_of(settings: Settings) -> slice:
    return slice(settings.shard[0] - 1, None, settings.shard[1])


def run_batch(
    inputs: Sequence[Path], output: Path, settings: Settings, observer: Observer, client: Client | None = None
) -> dict[Path, Summary]:
    """Each of this command's slides, by its folder."""
    model, entries = find_model(settings.model), find_slides(inputs, settings)
    output = Path(os.path.abspath(output))
    results.check_place(output, entries)
    places = {entry.path.parent: entry.path for entry in entries[shard_of(settings)] if os.path.exists(entry.path)}
    shared = [output / MARKER, *list(places.values())[:100]]
    if model.path and model.source == str(model.path):
        shared.append(model.path)
    try:
        with ExitStack() as stack:
            workers = stack.enter_context(ExitStack())
            cluster = Cluster(workers, settings, model, shared, output / LOG, client)
            results.claim(output)
            stack.enter_context(_logging_to(output / LOG))
            placed = results.register(output, entries, shard_of(settings))
            stack.callback(results.rebuild_overview, output)
            stack.callback(workers.close)
            log.info(
                "wsiseg %s: %d slides; %s",
                wsiseg.__version__,
                len(placed),
                settings.model_dump_json(exclude_defaults=True),
            )
            run = Run(
                output,
                _old_enough(placed, settings),
                model,
                settings,
                cluster,
                observer,
                stack.enter_context(progress_file(output)),
            )
            stack.callback(run.unlock)
            Dispatcher(cluster, run.slides(), run.tick).run()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise WsisegError(f"{output}: cannot be written ({error}). Put that right and run the same command.") from error
    return {folder: run.summaries[folder] for _, folder in placed if folder in run.summaries}


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter(f"%(asctime)s {process_name()} %(levelname)s %(message)s"))
    handler.handleError = lambda record: None  # type: ignore[method-assign]
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    except BaseException as error:
        log.info("Stopped: %r", error)
        raise
    finally:
        log.removeHandler(handler)
        with suppress(OSError):
            handler.close()


def _old_enough(placed: list[tuple[Entry, Path]], settings: Settings) -> list[tuple[Entry, Path]]:
    """Without the slides that may still be being copied. A copy can keep a file's mtime, but not its ctime."""
    if not settings.min_age_minutes:
        return placed
    ready, limit = [], time.time() - 60 * settings.min_age_minutes
    for entry, folder in placed:
        if any(status.st_ctime > limit for status in _statuses(entry)):
            log.warning(
                "%s changed in the last %g minutes, so it is left for the next run.",
                entry.name,
                settings.min_age_minutes,
            )
        else:
            ready.append((entry, folder))
    return ready


def _statuses(entry: Entry) -> list[os.stat_result]:
    try:
        return [] if entry.problem else [path.stat() for path in formats.files_of(entry.files)]
    except OSError:
        return []


class Run:
    """The slides of one command: their locks, their summaries, and how far they have come."""

    def __init__(
        self, output: Path, placed: list[tuple[Entry, Path]], model: Model, settings: Settings, cluster: Cluster,
        observer: Observer, progress_file: ProgressFile,
    ) -> None:  # fmt: skip
        self._output, self._model, self._settings, self._cluster = output, model, settings, cluster
        self._observer, self._progress_file, self._waiting = observer, progress_file, deque(placed)
        self._locks: dict[Path, BaseFileLock] = {}
        # A slide's cost is reckoned as its size on disk, and a megabyte for being a slide at all.
        self._costs = {folder: sum(status.st_size for status in _statuses(entry)) + 1e6 for entry, folder in placed}
        self._total, self._spent, self._reused = sum(self._costs.values()), 0.0, 0.0
        self._start, self._shown, self._overview_due = time.monotonic(), 0.0, time.monotonic() + 10
        self.summaries: dict[Path, Summary] = {}

    def slides(self) -> Iterator[ActiveSlide | None]:
        """A slide that another run holds goes to the back, and is taken up once that run lets go of it."""
        refused = 0
        while self._waiting:
            entry, folder = self._waiting.popleft()
            lock = FileLock(folder / results.LOCK, timeout=0)
            try:
                lock.acquire()
            except Timeout:
                self._waiting.append((entry, folder))
                if (refused := refused + 1) >= len(self._waiting):
                    refused = 0
                    yield None
                continue
            self._locks[folder] = lock
            attempt, watch = Attempt.of(entry, folder, self._model, self._settings), Stopwatch()
            stages = pipeline.stages(
                attempt, self._settings.overwrite, watch, lambda: tiles_per_task(self._cluster.workers())
            )
            yield ActiveSlide(attempt, stages, partial(self._end, attempt, watch), watch)

    def _end(self, attempt: Attempt, watch: Stopwatch, end: Summary | Outcome) -> None:
        if isinstance(end, Outcome):
            if end.traceback:
                log.info("%s", end.traceback)
            end = results.blank_summary(attempt.entry, "failed", end.error or "")
            with suppress(OSError):  # The disk may be what failed.
                results.record(attempt.folder, end)
        self._locks.pop(attempt.folder).release()
        reused = end.succeeded and "report" not in watch.seconds
        self._spent += self._costs[attempt.folder]
        self._reused += self._costs[attempt.folder] * (reused or end.status == "failed")
        self.summaries[attempt.folder] = end
        log.info("%s: %s%s. %s", end.slide, end.status, " earlier" * reused, end.message)
        self._observer.finished(end, reused)

    def unlock(self) -> None:
        for lock in self._locks.values():
            lock.release()

    def tick(self, slides: list[ActiveSlide]) -> None:
        now = time.monotonic()
        if now - self._shown < SHOW_EVERY_S and slides:
            return
        self._shown, spent, active = now, self._spent, {}
        for slide in slides:
            phase, tasks = slide.stage.phase, len(slide.stage.tasks)
            done = len(slide.values) / tasks
            spent += self._costs[slide.attempt.folder] * (phase.start + (phase.end - phase.start) * done)
            active[slide.attempt.entry.name] = f"{phase.name}, {done:.0%}" if tasks > 1 else phase.name
        fresh = spent - self._reused
        left = (now - self._start) * (self._total - spent) / fresh if fresh > 0 and now - self._start > 3 else None
        progress = Progress(
            slides=len(self._costs),
            finished=len(self.summaries),
            share=spent / max(self._total, 1),
            seconds_left=left,
            active=active,
        )
        self._observer.progressed(progress)
        self._progress_file.show(progress)
        if now > self._overview_due:
            with suppress(OSError):
                results.rebuild_overview(self._output)
            self._overview_due = now + max(OVERVIEW_EVERY_S, 100 * (time.monotonic() - now))
