"""Times a command, and watches the memory of all its processes."""

import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.slides import WORK
from wsiseg.results.ledger import read_ledger
from wsiseg.results.summary import Summary

WSISEG = (sys.executable, "-m", "wsiseg")


class Cost(NamedTuple):
    seconds: float
    peak_gb: float


def measure(*command: object, succeeds: bool = True) -> Cost:
    """The peak is of the resident memory summed over the command and its children."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while True:
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.2)
                break
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(True))))
    if (status == 0) != succeeds:
        sys.exit(f"{' '.join(map(str, command))} ended with status {status}.")
    return Cost(time.perf_counter() - start, peak / 1e9)


def fresh(name: str) -> Path:
    """A path in the work folder with nothing at it."""
    shutil.rmtree(WORK / name, ignore_errors=True)
    return WORK / name


def run(slide: Path, *options: object, output: str = "results") -> tuple[Cost, Summary, Path]:
    """(cost, summary, folder) of `wsiseg run` on one slide, into an empty results folder."""
    results = fresh(output)
    cost = measure(*WSISEG, "run", slide, "-o", results, *options)
    [(name, summary)] = [(row.folder.name, row.summary) for row in read_ledger(results)]
    return cost, summary, results / name
