"""The one function that Dask runs: a task, guarded against unfit workers, crashes and hangs."""

import errno
import os
import re
import shutil
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from wsiseg import files, watchdog
from wsiseg.batch.attempt import Attempt, process_name
from wsiseg.batch.stage import Outcome, Task
from wsiseg.cluster.checks import cannot_see, check_worker
from wsiseg.errors import SlideError, UsageError, WorkerError, WsisegError
from wsiseg.files import printable
from wsiseg.timing import Stopwatch
from wsiseg.tuning import tune_process

MAX_CRASHES = 2
# A worker that is killed leaves no traceback. That may be walltime, so one task is allowed many such deaths.
MAX_KILLS = 8


class _Crash(Exception):
    """Its arguments are a message, and the traceback that the dying worker left."""


def clear_evidence(attempt: Attempt) -> None:
    """Before an attempt's first task, so that it is not held to what befell an earlier one."""
    shutil.rmtree(attempt.evidence, ignore_errors=True)
    attempt.evidence.mkdir(parents=True, exist_ok=True)


def run_task(attempt: Attempt, task: Task[object]) -> Outcome:
    import distributed

    watch = Stopwatch()
    try:
        check_worker(attempt.version, [])
        files.look_afresh(attempt.folder)
        files.look_afresh(attempt.evidence.parent, depth=2)
        for path in (attempt.evidence, attempt.entry.path.parent):
            if not os.path.exists(path):
                return Outcome(error=cannot_see(path), unseen=path)
        worker = distributed.get_worker()
        is_apart = attempt.driver != process_name()
        if is_apart:
            tune_process()
        with _evidence(attempt, task, may_exit=is_apart and worker.state.nthreads == 1):
            value = task.run(attempt, watch)
        return Outcome(value, dict(watch.seconds))
    except _Crash as crash:
        return Outcome(error=printable(crash.args[0]), traceback=crash.args[1])
    except Exception as error:
        return failure(attempt.entry.name, error)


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
def _evidence(attempt: Attempt, task: Task[object], may_exit: bool) -> Iterator[None]:
    """Keep a file while a task runs. One that is left behind tells the next worker how its forerunner died."""
    folder = attempt.evidence
    label = f"{type(task).__name__}-{uuid.uuid5(uuid.NAMESPACE_OID, repr(task)).hex[:12]}"
    left = {}
    for entry in os.scandir(folder):
        try:
            left[entry.name] = Path(entry).read_text(errors="replace") if entry.stat().st_size else ""
        except FileNotFoundError:
            continue
    if len(crashes := [text for text in left.values() if text]) >= MAX_CRASHES:
        raise _Crash(f"{attempt.entry.name}: {_cause(crashes[-1], attempt.read_timeout_s)}", crashes[-1])
    if sum(name.startswith(label) for name in left) >= MAX_KILLS:
        raise SlideError(
            f"{attempt.entry.name}: {MAX_KILLS} workers were killed during one step of it. "
            "Give them more memory or time."
        )
    path = folder / f"{label}-{uuid.uuid4().hex}"
    try:
        with (
            path.open("w") as evidence,
            watchdog.guarding(evidence, attempt.read_timeout_s) if may_exit else nullcontext(),
        ):
            yield
    finally:
        path.unlink(missing_ok=True)


def _cause(trace: str, timeout_s: float) -> str:
    """Blame the slide only for what happened while it was read."""
    packages = re.findall(r'File ".*wsiseg[/\\](\w+)[/\\]', trace)
    if trace.startswith("Timeout"):
        return f"reading it hung for {timeout_s:g} s, twice. Copy it again, or convert it to OME-TIFF."
    if "slides" in packages:
        return "reading it crashed, twice. Copy it again, or convert it to OME-TIFF."
    if "models" in packages:
        return "the network crashed on it, twice. If it ran on a GPU, check the driver or give --device cpu."
    return "a worker crashed twice, although not while reading it. Please report that, with wsiseg.log."
