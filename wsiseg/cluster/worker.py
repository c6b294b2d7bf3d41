"""A local worker process: `python -m wsiseg.cluster.worker`.

It reads its scheduler's address and its certificate from standard input, where no other user can see them, and
exits when that closes, so that it never outlives its command.
"""

import asyncio
import gc
import importlib
import json
import logging
import os
import sys
import threading
from importlib.abc import MetaPathFinder
from typing import BinaryIO

from wsiseg.tuning import tune_process

# Imported while the scheduler starts, so that the first task does not wait for it.
PRELOADED = ("distributed", "wsiseg.batch.steps")
UNUSED = ("pandas", "scipy.linalg", "cffi")


def _take_standard_input() -> BinaryIO:
    """On Windows, loading a DLL waits for any thread that is reading standard input, so the pipe is moved off it."""
    pipe = os.fdopen(os.dup(0), "rb", buffering=0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    return pipe


def _exit_with_parent(pipe: BinaryIO) -> None:
    pipe.read()
    os._exit(0)


async def _serve(orders: dict[str, str]) -> None:
    import dask
    from distributed import Security, Worker

    from wsiseg.cluster.processes import QUIET, tls

    logging.getLogger("distributed").setLevel(logging.WARNING)
    with dask.config.set(QUIET):
        security = Security(**tls(orders["certificate"], orders["key"]))
        worker = await Worker(
            orders["address"], name=orders["name"], host="127.0.0.1", security=security,
            local_directory=orders["scratch"], nthreads=1, memory_limit=0, dashboard_address="127.0.0.1:0",
        )  # fmt: skip
        os.write(1, b"ready\n")
        os.dup2(2, 1)
        await worker.finished()


class _Absent(MetaPathFinder):
    """Makes the modules of `UNUSED` look as if they were not installed."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in UNUSED:
            raise ModuleNotFoundError(name, name=name)


def _preload() -> None:
    """On first use, pyarrow and numba import whichever of `UNUSED` they find, and that is slow."""
    for module in PRELOADED:
        importlib.import_module(module)
    import pyarrow
    from numba.core.registry import cpu_target

    sys.meta_path.insert(0, absent := _Absent())
    try:
        pyarrow.array([0])
        cpu_target.target_context.refresh()
    finally:
        sys.meta_path.remove(absent)


def main() -> None:
    tune_process()
    gc.disable()
    _preload()
    gc.freeze()
    gc.enable()
    pipe = _take_standard_input()
    if line := pipe.readline():
        threading.Thread(target=_exit_with_parent, args=(pipe,), daemon=True).start()
        asyncio.run(_serve(json.loads(line)))


if __name__ == "__main__":
    main()
