"""Ends a worker process whose slide reader hangs, and leaves evidence of that or of a crash.

Native readers cannot be interrupted from Python. Outside `guarding`, `reading` does nothing.
"""

import faulthandler
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

_guards: list[tuple[IO[str], float]] = []


@contextmanager
def guarding(evidence: IO[str], timeout_s: float) -> Iterator[None]:
    """Within the block, a crash or a hung read writes a traceback to `evidence`. For single-threaded workers only."""
    _guards.append((evidence, timeout_s))
    faulthandler.enable(evidence)
    try:
        yield
    finally:
        faulthandler.disable()
        _guards.pop()


@contextmanager
def reading() -> Iterator[None]:
    """One bounded read of a slide."""
    if not _guards:
        yield
        return
    evidence, timeout_s = _guards[-1]
    faulthandler.dump_traceback_later(timeout_s, exit=True, file=evidence)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
