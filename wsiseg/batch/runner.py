"""A whole run: find the slides, take each through its stages, and keep the batch's files current."""

import logging
import os
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import BaseFileLock, FileLock, Timeout

import wsiseg
from wsiseg.batch import pipeline
from wsiseg.batch.attempt import Attempt, process_name
from wsiseg.batch.ending import Ending
from wsiseg.batch.folder import check_place, claim
from wsiseg.batch.places import Places, blank_summary
from wsiseg.batch.progress import Observer, Progress, ProgressFile, progress_file
from wsiseg.batch.scheduling import ActiveSlide, Dispatcher
from wsiseg.batch.stage import Outcome
from wsiseg.cluster.workers import Cluster
from wsiseg.errors import WsisegError
from wsiseg.inputs.discovery import find_slides
from wsiseg.inputs.entries import Entry
from wsiseg.models.card import Model, find_model
from wsiseg.report.overview import refresh
from wsiseg.results.journal import Note
from wsiseg.results.ledger import LOG, MARKER
from wsiseg.results.locks import LOCK, PATIENCE_S, say_waiting
from wsiseg.settings import Settings
from wsiseg.slides import formats
from wsiseg.timing import Stopwatch

if TYPE_CHECKING:
    from distributed import Client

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
) -> list[Ending]:
    """How each of this command's slides ended, in the order of their names."""
    model, entries = find_model(settings.model), find_slides(inputs, settings)
    output = Path(os.path.abspath(output))
    check_place(output, entries)
    chosen = entries[shard_of(settings)]
    one_in_each_folder = {entry.path.parent: entry.path for entry in chosen}
    shared = [output / MARKER, *list(one_in_each_folder.values())[:100]]
    if model.path and model.source == str(model.path):
        shared.append(model.path)
    try:
        with ExitStack() as stack:
            workers = stack.enter_context(ExitStack())
            cluster = Cluster(workers, settings, model, shared, output / LOG, client)
            claim(output)
            stack.enter_context(_logging_to(output / LOG))
            places = Places(output, entries)
            places.register(chosen)
            stack.callback(refresh, output)
            stack.callback(workers.close)
            given = settings.model_dump_json(exclude_defaults=True)
            log.info("wsiseg %s: %d slides; %s", wsiseg.__version__, len(chosen), given)
            ready = [entry for entry in chosen if not _is_left_for_later(entry, places, settings.min_age_minutes)]
            run = Run(places, ready, model, settings, cluster, observer, stack.enter_context(progress_file(output)))
            stack.callback(run.unlock)
            Dispatcher(cluster, run.slides(), run.tick).run()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise WsisegError(f"{output}: cannot be written ({error}). Put that right and run the same command.") from error
    return [run.endings[entry.path] for entry in chosen if entry.path in run.endings]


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


def _is_left_for_later(entry: Entry, places: Places, minutes: float) -> bool:
    """Whether a slide may still be being copied. A copy can keep a file's mtime, but not its ctime."""
    if not minutes or all(status.st_ctime <= time.time() - 60 * minutes for status in _statuses(entry)):
        return False
    with suppress(OSError):
        if (known := places.listing(entry).content) and known.stamp == formats.stamp(entry.files):
            return False
    message = f"The file changed in the last {minutes:g} minutes, so it is left for the next run."
    log.warning("%s: %s", entry.name, message)
    places.note(entry, Note(status="pending", message=message))
    return True


def _statuses(entry: Entry) -> list[os.stat_result]:
    try:
        return [] if entry.problem else [path.stat() for path in formats.files_of(entry.files)]
    except OSError:
        return []


class Run:
    """The slides of one command: their locks, how far they have come, and how they ended."""

    def __init__(
        self, places: Places, entries: list[Entry], model: Model, settings: Settings, cluster: Cluster,
        observer: Observer, progress_file: ProgressFile,
    ) -> None:  # fmt: skip
        self._places, self._model, self._settings, self._cluster = places, model, settings, cluster
        self._observer, self._progress_file, self._waiting = observer, progress_file, deque(entries)
        self._locks: dict[Path, BaseFileLock] = {}
        # Slides that wait for a copy of theirs, by the folder that they share, and the folders that are up to date.
        self._following: dict[Path, list[Entry]] = defaultdict(list)
        self._settled: set[Path] = set()
        # A slide's cost is reckoned as its size on disk, and a megabyte for being a slide at all.
        self._costs = {entry.path: sum(status.st_size for status in _statuses(entry)) + 1e6 for entry in entries}
        self._total, self._spent, self._reused = sum(self._costs.values()), 0.0, 0.0
        self._start, self._shown, self._overview_due = time.monotonic(), 0.0, time.monotonic() + 10
        self.endings: dict[Path, Ending] = {}

    def slides(self) -> Iterator[ActiveSlide | None]:
        """A slide that another run holds goes to the back, and is taken up once that run lets go of it."""
        refused, busy_at, has_warned = 0, time.monotonic(), False
        while self._waiting or self._locks:
            if refused >= len(self._waiting):
                refused = 0
                if self._locks:
                    busy_at = time.monotonic()
                elif not has_warned and time.monotonic() - busy_at > PATIENCE_S:
                    has_warned = True
                    say_waiting(self._places.folder_of(self._waiting[0]))
                yield None
                continue
            entry = self._waiting.popleft()
            folder = self._places.folder_of(entry)
            if folder in self._locks:
                self._following[folder].append(entry)
            elif self._lock(entry, folder):
                refused = 0
                yield self._start_on(entry, folder)
            else:
                self._waiting.append(entry)
                refused += 1

    def _lock(self, entry: Entry, folder: Path) -> bool:
        lock = FileLock(folder / LOCK, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            return False
        if self._places.folder_of(entry) != folder:  # Another run has just moved it.
            lock.release()
            return False
        self._locks[folder] = lock
        return True

    def _start_on(self, entry: Entry, folder: Path) -> ActiveSlide:
        attempt, watch = Attempt.of(entry, folder, self._model, self._settings), Stopwatch()
        stages = pipeline.process(attempt, self._places, watch, self._task_size, folder in self._settled)
        return ActiveSlide(attempt, stages, partial(self._end, entry, folder), watch)

    def _task_size(self) -> int:
        return tiles_per_task(self._cluster.workers())

    def _end(self, entry: Entry, folder: Path, end: Ending | Outcome | None) -> None:
        if isinstance(end, Outcome):
            if end.traceback:
                log.info("%s", end.traceback)
            end = Ending(folder, blank_summary(entry, "failed", end.error or ""))
            with suppress(OSError):  # The disk may be what failed.
                self._places.note(entry, Note(status="failed", message=end.summary.message))
        self._locks.pop(folder).release()
        self._waiting.extendleft(reversed(self._following.pop(folder, [])))
        if end is None:
            self._waiting.appendleft(entry)
            return
        summary = end.summary
        if summary.has_results:
            self._settled.add(folder)
        self._spent += self._costs[entry.path]
        self._reused += self._costs[entry.path] * (end.is_reused or summary.status == "failed")
        self.endings[entry.path] = end
        log.info("%s: %s%s. %s", summary.slide, summary.status, " earlier" * end.is_reused, summary.message)
        self._observer.finished(end)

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
            spent += self._costs[slide.attempt.entry.path] * (phase.start + (phase.end - phase.start) * done)
            active[slide.attempt.entry.name] = f"{phase.name}, {done:.0%}" if tasks > 1 else phase.name
        fresh = spent - self._reused
        left = (now - self._start) * (self._total - spent) / fresh if fresh > 0 and now - self._start > 3 else None
        progress = Progress(
            slides=len(self._costs),
            finished=len(self.endings),
            share=spent / max(self._total, 1),
            seconds_left=left,
            active=active,
        )
        self._observer.progressed(progress)
        self._progress_file.show(progress)
        if now > self._overview_due:
            with suppress(OSError):
                refresh(self._places.results)
            self._overview_due = now + max(OVERVIEW_EVERY_S, 100 * (time.monotonic() - now))
