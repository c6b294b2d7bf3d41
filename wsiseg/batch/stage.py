"""A slide goes through stages, one after the other. The tasks of a stage may run together."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from wsiseg.batch.attempt import Attempt
from wsiseg.timing import Stopwatch


class Task[Value](ABC):
    """Work for a worker, which may safely be done twice.

    `run` imports what it needs, so that the command's own process never loads the libraries that touch pixels.
    """

    @abstractmethod
    def run(self, attempt: Attempt, watch: Stopwatch) -> Value: ...


class Phase(NamedTuple):
    """How a stage is shown: its name, and the shares of a slide's work that are done at its start and at its end."""

    name: str
    start: float = 0
    end: float = 0


@dataclass(frozen=True)
class Stage:
    phase: Phase
    tasks: Sequence[Task[Any]]


# Yields stages, is sent the values of their tasks, and ends with a value of its own.
type Stages[Value] = Generator[Stage, list[Any], Value]


def run_all[Value](phase: Phase, tasks: Sequence[Task[Value]]) -> Stages[list[Value]]:
    return (yield Stage(phase, tasks))


def run_one[Value](phase: Phase, task: Task[Value]) -> Stages[Value]:
    [value] = yield from run_all(phase, [task])
    return value


def spans(count: int, size: int) -> list[range]:
    """`range(count)`, cut into pieces of `size`."""
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


@dataclass
class Outcome:
    """What a task gives back: its value and the seconds that it took, or why the slide or the whole run must stop."""

    value: Any = None
    seconds: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    traceback: str | None = None
    is_fatal: bool = False
    # A folder that the worker does not see. If the command still does, the worker is unfit; if not, it has been moved.
    unseen: Path | None = None
