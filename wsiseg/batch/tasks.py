"""The one function that Dask runs: a step, guarded against unfit workers, crashes and hangs."""

import errno
import os
import re
import socket
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import distributed

from wsiseg import watchdog
from wsiseg.batch.folder import WORK
from wsiseg.batch.job import Job, Outcome, Task
from wsiseg.cluster.checks import check_worker
from wsiseg.errors import SlideError, UsageError, WorkerError, WsisegError
from wsiseg.files import printable
from wsiseg.timing import Stopwatch
from wsiseg.tuning import tune_process

ATTEMPTS = "attempts"
MAX_CRASHES = 2
# A worker that is killed leaves no traceback. That may be walltime, so one task is allowed many such deaths.
MAX_KILLS = 8


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def run_task(job: Job, task: Task) -> Outcome:
    watch = Stopwatch()
    try:
        check_worker(job.version, [job.folder, job.entry.path.parent])
        from wsiseg.batch import steps

        worker = distributed.get_worker()
        steps.local.slot = int(re.findall(r"\d+", f"0 {worker.name}")[-1])
        is_apart = job.driver != process_name()
        if is_apart:
            tune_process()
        with _attempt(job, task, may_exit=is_apart and worker.state.nthreads == 1):
            value = getattr(steps, task.step)(job, watch, *task.arguments)
        return Outcome(value, dict(watch.seconds))
    except Exception as error:
        return failure(job.entry.name, error)


def failure(name: str, error: Exception) -> Outcome:
    """An error in a user's words."""
    if isinstance(error, WsisegError):
        return Outcome(error=printable(error), is_fatal=isinstance(error, WorkerError | UsageError))
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        cause = f"its results cannot be written ({error.strerror}). Free some space and run the same command"
    elif isinstance(error, OSError):
        cause = f"{error}. Put that right and run the same command"
    elif isinstance(error, MemoryError):
        cause = "memory ran out. Use fewer --workers or a smaller --tile-size"
    else:
        cause = f"an unexpected error ({error!r}). Please report it, with wsiseg.log"
    return Outcome(error=printable(f"{name}: {cause}."), traceback="".join(traceback.format_exception(error)))


@contextmanager
def _attempt(job: Job, task: Task, may_exit: bool) -> Iterator[None]:
    """Keep a file while a task runs. One that is left behind tells the next worker how its forerunner died."""
    folder = job.folder / WORK / ATTEMPTS
    label = f"{task.step}-{uuid.uuid5(uuid.NAMESPACE_OID, repr(task.arguments)).hex[:12]}"
    left = {}
    for entry in os.scandir(folder):
        try:
            left[entry.name] = Path(entry).read_text(errors="replace") if entry.stat().st_size else ""
        except FileNotFoundError:
            continue
    if len(crashes := [text for text in left.values() if text]) >= MAX_CRASHES:
        how = f"hung for {job.read_timeout_s:g} s" if crashes[0].startswith("Timeout") else "crashed"
        raise SlideError(f"{job.entry.name}: reading it {how}, twice. Copy it again, or convert it to OME-TIFF.")
    if sum(name.startswith(label) for name in left) >= MAX_KILLS:
        raise SlideError(
            f"{job.entry.name}: {MAX_KILLS} workers were killed during one step of it. Give them more memory or time."
        )
    path = folder / f"{label}-{uuid.uuid4().hex}"
    try:
        with path.open("w") as evidence, watchdog.guarding(evidence, job.read_timeout_s) if may_exit else nullcontext():
            yield
    finally:
        path.unlink(missing_ok=True)
