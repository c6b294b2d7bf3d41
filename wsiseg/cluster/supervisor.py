"""The local worker processes. Nothing here imports Dask, so that a first worker can start while the command does."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from wsiseg.tuning import WORKER_ENVIRONMENT

MAX_FALSE_STARTS = 3


class Supervisor:
    """Keeps worker processes alive until it is closed."""

    def __init__(self, log: Path) -> None:
        self.problem: str | None = None
        self._log, self._closed, self._lock = log, False, threading.Lock()
        self._processes: list[subprocess.Popen[bytes]] = []

    def grow_to(self, count: int) -> None:
        """Start processes, which import what they need and then wait for `connect`."""
        while len(self._processes) < count:
            self._processes.append(self._spawn())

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
