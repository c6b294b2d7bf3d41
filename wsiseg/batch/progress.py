"""How far a run has come, for its own terminal and for `wsiseg status` in another."""

import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from wsiseg import files
from wsiseg.batch.ending import Ending

RUNS = ".runs"
SAVE_EVERY_S = 2
SILENCE_S = 120


class Progress(BaseModel):
    """`share` weighs slides by their size on disk. `active` has the stage of each slide under way."""

    host: str = socket.gethostname()
    slides: int
    finished: int = 0
    share: float = 0
    seconds_left: float | None = None
    active: dict[str, str] = {}


class Observer:
    """Is told what happens during a run."""

    def progressed(self, progress: Progress) -> None:
        """Called often."""

    def finished(self, ending: Ending) -> None:
        """Called once for each slide."""


class ProgressFile:
    """A file with a run's progress."""

    def __init__(self, path: Path) -> None:
        self._path, self._saved = path, 0.0

    def show(self, progress: Progress) -> None:
        if time.monotonic() - self._saved > SAVE_EVERY_S:
            self._saved = time.monotonic()
            with suppress(OSError):  # A full disk is reported by the slides that it stops.
                files.write(self._path, progress.model_dump_json())


@contextmanager
def progress_file(results: Path) -> Iterator[ProgressFile]:
    """Its lock tells a live run from one that was killed."""
    path = results / RUNS / f"{uuid.uuid4().hex}.json"
    path.parent.mkdir(exist_ok=True)
    try:
        with FileLock(path.with_suffix(".lock")):
            yield ProgressFile(path)
    finally:
        path.unlink(missing_ok=True)
        path.with_suffix(".lock").unlink(missing_ok=True)


def _is_live(path: Path) -> bool:
    try:
        with FileLock(path.with_suffix(".lock"), timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # The folder is read-only, so only the file's age can tell.
        return time.time() - path.stat().st_mtime < SILENCE_S


def live_runs(results: Path) -> list[Progress]:
    found = []
    for path in sorted((results / RUNS).glob("*.json")):
        with suppress(FileNotFoundError):
            if _is_live(path):
                found.append(Progress.model_validate_json(path.read_bytes()))
    return found
