"""Locks on a results folder, and on each slide's folder in it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

LOCK = ".lock"
PATIENCE_S = 10

log = logging.getLogger("wsiseg")


def say_waiting(folder: Path) -> None:
    """On a file system without `flock`, a lock is a file that a killed run leaves behind."""
    log.warning("Waiting for another run to finish with %s. If none is running, delete %s.", folder, folder / LOCK)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=PATIENCE_S)
    except Timeout:
        say_waiting(folder)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
