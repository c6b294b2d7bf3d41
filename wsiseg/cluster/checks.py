"""Whether a worker is fit for a run."""

import os
import socket
from pathlib import Path

import wsiseg
from wsiseg.errors import WorkerError


def check_worker(version: str, paths: list[Path]) -> None:
    """Raise `WorkerError` unless this process has the command's version, and sees its files."""
    if wsiseg.__version__ != version:
        raise WorkerError(
            f"The worker on {socket.gethostname()} has wsiseg {wsiseg.__version__}, not {version}. "
            "Install the same everywhere."
        )
    for path in paths:
        if not os.path.exists(path):
            raise WorkerError(cannot_see(path))


def cannot_see(path: Path) -> str:
    return f"The worker on {socket.gethostname()} cannot see {path}. Mount it there at the same path."
