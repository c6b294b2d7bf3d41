"""Feeding the cluster: a bounded window of tasks, from as many slides as it takes to fill it, earlier slides first."""

import os
import pickle
import queue
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from wsiseg.batch.attempt import Attempt
from wsiseg.batch.guard import clear_evidence, failure, run_task
from wsiseg.batch.stage import Outcome, Stage, Stages, Task
from wsiseg.errors import WorkerError
from wsiseg.timing import Stopwatch

if TYPE_CHECKING:
    from distributed import Client, Future

TICK_S = 0.5
# How often a task is sent again after Dask has lost it. Workers themselves notice a task that kills them.
MAX_LOSSES = 100
MAX_OPEN_SLIDES = 200


class Workers(Protocol):
    def client(self) -> Client:
        """Start the workers if need be."""

    def window(self) -> int:
        """How many tasks to keep submitted. Raises if the workers cannot go on."""


@dataclass(eq=False)
class ActiveSlide:
    """A slide under way. `on_end` is given the value of its stages, or the outcome that ended them."""

    attempt: Attempt
    stages: Stages[Any]
    on_end: Callable[[Any], None]
    watch: Stopwatch = field(default_factory=Stopwatch)
    stage: Stage = field(init=False)
    values: dict[int, Any] = field(default_factory=dict)
    unsent: deque[int] = field(default_factory=deque)
    losses: dict[int, int] = field(default_factory=dict)
    rank: int = 0


class Dispatcher:
    """`slides` gives None when no slide can start yet. `on_tick` is shown the slides under way."""

    def __init__(
        self, workers: Workers, slides: Iterator[ActiveSlide | None], on_tick: Callable[[list[ActiveSlide]], None]
    ) -> None:
        self._workers, self._slides, self._on_tick = workers, slides, on_tick
        self._open: list[ActiveSlide] = []
        self._sent: dict[object, tuple[ActiveSlide, int, Future[None]]] = {}
        self._finished: queue.SimpleQueue[tuple[object, Outcome | None]] = queue.SimpleQueue()
        self._client: Client | None = None
        self._topic = f"wsiseg-{uuid.uuid4().hex}"
        self._started, self._exhausted = 0, False

    def run(self) -> None:
        try:
            while self._open or not self._exhausted:
                self._fill()
                self._on_tick(self._open)
                if self._open or not self._exhausted:
                    self._collect()
        finally:
            self._sent.clear()
            if self._client and self._client.status == "running":
                self._client.unsubscribe_topic(self._topic)

    def _fill(self) -> None:
        for slide in self._open:
            self._send(slide)
        while not self._exhausted and len(self._open) < MAX_OPEN_SLIDES and (not self._open or self._room()):
            try:
                new = next(self._slides)
            except StopIteration:
                self._exhausted = True
                return
            if new is None:
                return
            new.rank = self._started = self._started + 1
            self._open.append(new)
            self._advance(new, None)
            self._send(new)

    def _room(self) -> int:
        return max(self._workers.window() - len(self._sent), 0)

    def _send(self, slide: ActiveSlide) -> None:
        count = min(len(slide.unsent), self._room()) if slide.unsent else 0
        if count:
            if self._client is None:
                self._client = self._workers.client()
                self._client.subscribe_topic(self._topic, lambda event: self._finished.put(pickle.loads(event[1])))
            chosen = [slide.unsent.popleft() for _ in range(count)]
            calls = [_Call(slide.attempt, slide.stage.tasks[index], self._topic) for index in chosen]
            keys = [call.key for call in calls]
            futures = self._client.map(_Call.run, calls, key=keys, priority=-slide.rank, fifo_timeout="0ms")
            for future, index in zip(futures, chosen, strict=True):
                self._sent[future.key] = slide, index, future
                future.add_done_callback(self._notice_loss)

    def _notice_loss(self, future: Future[None]) -> None:
        """Dask gives up on a task that was on too many workers when they died."""
        if future.status in ("error", "cancelled"):
            self._finished.put((future.key, None))

    def _collect(self) -> None:
        try:
            finished = [self._finished.get(timeout=TICK_S)]
        except queue.Empty:
            if self._sent:
                self._workers.window()
            return
        while not self._finished.empty():
            finished.append(self._finished.get())
        for key, outcome in finished:
            if key not in self._sent:
                continue
            slide, index, future = self._sent.pop(key)
            future.release()
            if slide not in self._open:
                continue
            if outcome is None:
                slide.losses[index] = slide.losses.get(index, 0) + 1
                if slide.losses[index] < MAX_LOSSES:
                    slide.unsent.appendleft(index)
                else:
                    raise WorkerError("The workers keep losing tasks. Look at their logs.")
            elif outcome.is_fatal or (outcome.unseen and os.path.exists(outcome.unseen)):
                raise WorkerError(outcome.error)
            elif outcome.unseen:
                self._end(slide, _moved(slide))
            elif outcome.error:
                self._end(slide, outcome)
            else:
                slide.watch.add(outcome.seconds)
                slide.values[index] = outcome.value
                if len(slide.values) == len(slide.stage.tasks):
                    self._advance(slide, [slide.values[index] for index in range(len(slide.stage.tasks))])

    def _advance(self, slide: ActiveSlide, values: list[Any] | None) -> None:
        is_first = values is None
        try:
            while not (stage := next(slide.stages) if values is None else slide.stages.send(values)).tasks:
                values = []
            if is_first:
                clear_evidence(slide.attempt)
        except StopIteration as end:
            self._end(slide, end.value)
        except Exception as error:
            self._end(slide, failure(slide.attempt.entry.name, error))
        else:
            slide.stage, slide.unsent = stage, deque(range(len(stage.tasks)))
            slide.values, slide.losses = {}, {}

    def _end(self, slide: ActiveSlide, value: Any) -> None:
        slide.unsent.clear()
        self._open.remove(slide)
        slide.on_end(value)


def _moved(slide: ActiveSlide) -> Outcome:
    name = slide.attempt.entry.name
    return Outcome(error=f"{name}: its folder was moved or unmounted during the run. Run the command again.")


class _Call:
    """Opaque to Dask, which would otherwise walk through every field of the attempt in search of futures.

    The outcome goes back as an event. Fetching a result from a worker that has just died would stall the whole run.
    """

    def __init__(self, attempt: Attempt, task: Task[object], topic: str) -> None:
        self.attempt, self.task, self.topic, self.key = (
            attempt,
            task,
            topic,
            f"{type(task).__name__}-{uuid.uuid4().hex}",
        )

    def __dask_tokenize__(self) -> str:
        """Dask would otherwise pickle the call several times over to name it."""
        return self.key

    def run(self) -> None:
        from distributed import get_worker

        get_worker().log_event(self.topic, pickle.dumps((self.key, run_task(self.attempt, self.task))))
