"""What passes between the command and its workers. Pixels never do."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from wsiseg.inputs.entries import Entry
from wsiseg.segmentation.method import Method
from wsiseg.settings import Device


@dataclass(frozen=True)
class Job:
    """One slide of one run. `driver` names the command's process, and `run` is new for every attempt at the slide."""

    entry: Entry
    folder: Path
    method: Method
    device: Device
    mpp: float | None
    read_timeout_s: float
    version: str
    driver: str
    run: str


class Task(NamedTuple):
    """A function of `steps` by its name, and its arguments after the job."""

    step: str
    arguments: tuple[Any, ...] = ()


@dataclass
class Outcome:
    """What a task gives back: its value and the seconds of its stages, or why the slide or the whole run must stop."""

    value: Any = None
    seconds: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    traceback: str | None = None
    is_fatal: bool = False


class Prepared(NamedTuple):
    """After the survey. `waiting` are the tiles that have no sound part yet."""

    work: Path
    tiles: int
    waiting: list[int]
    blocks: int


class Inspection(NamedTuple):
    """What a dry run learns. Sizes are (x, y)."""

    size_px: tuple[int, int]
    mpp: float
    tissue_mm2: float
    problems: list[str]
