"""The default cluster: a scheduler in this process, and a worker process for each core.

All of it listens on loopback only and demands a certificate made for this run, so that another user of the machine
can neither submit work nor watch it.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from distributed import Client, Scheduler, Security, SpecCluster

from wsiseg.cluster.processes import MAX_FALSE_STARTS, quiet_scheduler
from wsiseg.errors import WorkerError
from wsiseg.tuning import WORKER_ENVIRONMENT


class Supervisor:
    """Keeps `count` worker processes alive until it is closed."""

    def __init__(self, count: int, log: Path) -> None:
        self.problem: str | None = None
        self._log, self._closed, self._lock = log, False, threading.Lock()
        self._processes = [self._spawn() for _ in range(count)]

    def _spawn(self) -> subprocess.Popen[bytes]:
        with self._log.open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "wsiseg.cluster.worker"],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, bufsize=0,
                env=os.environ | WORKER_ENVIRONMENT, start_new_session=True,
            )  # fmt: skip

    def connect(self, orders: dict[str, str]) -> None:
        for slot in range(len(self._processes)):
            threading.Thread(target=self._keep_alive, args=(slot, orders), daemon=True).start()

    def _keep_alive(self, slot: int, orders: dict[str, str]) -> None:
        false_starts = life = status = 0
        while false_starts < MAX_FALSE_STARTS:
            with suppress(OSError), self._processes[slot] as process:
                assert process.stdin and process.stdout
                process.stdin.write(json.dumps(orders | {"name": f"local-{life}-{slot}"}).encode() + b"\n")
                started = b"ready" in process.stdout.read()
                false_starts = 0 if started else false_starts + 1
                status = process.wait()
            life += 1
            with self._lock:
                if self._closed:
                    return
                self._processes[slot] = self._spawn()
        if status < 0:
            cause = f"signal {-status} ends it. Signal 9 usually means too little memory: give fewer --workers"
        else:
            cause = f"the cause is at the end of {self._log}"
        self.problem = f"A worker cannot start: {cause}."

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._processes:
                process.kill()
            for process in self._processes:
                process.wait()


def start_local(stack: ExitStack, count: int, log: Path) -> tuple[Client, Callable[[], int]]:
    """(client, a function that gives the number of workers, or raises if they cannot start)."""
    scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="wsiseg-", ignore_cleanup_errors=True))
    supervisor = Supervisor(count, log)
    stack.callback(supervisor.close)
    stack.enter_context(quiet_scheduler({"temporary-directory": scratch}))
    security = Security.temporary()
    options = {
        "host": "127.0.0.1",
        "protocol": "tls://",
        "port": 0,
        "dashboard": False,
        "dashboard_address": "127.0.0.1:0",
    }
    scheduler = {"cls": Scheduler, "options": options | {"security": security}}
    cluster = stack.enter_context(SpecCluster(scheduler=scheduler, security=security, silence_logs=logging.CRITICAL))
    client = stack.enter_context(Client(cluster, set_as_default=False))
    stack.callback(supervisor.close)
    secrets = {"certificate": security.tls_ca_file, "key": security.tls_worker_key}
    supervisor.connect(secrets | {"address": cluster.scheduler_address, "scratch": scratch})

    def workers() -> int:
        if supervisor.problem:
            raise WorkerError(supervisor.problem)
        return count

    return client, workers
