"""A worker's place among those that share its GPUs, by which it takes one of them.

Workers that others start have no names or ports to go by, so each takes the first lock file that is free. The lock
ends with its process, and the worker that replaces it takes the same place.
"""

import hashlib
import itertools
import os
import socket
import threading
from pathlib import Path

from distributed import get_worker
from filelock import BaseFileLock, FileLock, Timeout

# Workers of one machine see the same GPUs if they agree in these.
ALLOCATION = ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID", "PBS_JOBID", "JOB_ID", "LSB_JOBID")

_held = threading.local()


def claim_slot(folder: Path) -> tuple[int, BaseFileLock]:
    """(the lowest number that no other worker holds, its lock)"""
    allocation = repr([socket.gethostname(), *map(os.environ.get, ALLOCATION)])
    group = hashlib.sha256(allocation.encode()).hexdigest()[:12]
    for slot in itertools.count():
        lock = FileLock(folder / f"wsiseg-slot-{group}-{slot}", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            continue
        break
    return slot, lock


def worker_slot() -> int:
    """The place of this thread of a Dask worker."""
    if not hasattr(_held, "slot"):
        _held.slot, _held.lock = claim_slot(Path(get_worker().local_directory).parent)
    return int(_held.slot)
