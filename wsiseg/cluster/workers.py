"""The workers of a run, wherever they are. They are started, and Dask imported, when the first task needs them."""

import json
import logging
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import wsiseg
from wsiseg.cluster.checks import check_worker
from wsiseg.cluster.supervisor import Supervisor
from wsiseg.errors import UsageError, WorkerError
from wsiseg.models.card import Model
from wsiseg.models.devices import choose_device
from wsiseg.settings import Settings

if TYPE_CHECKING:
    from distributed import Client

__all__ = ["Client", "Cluster"]

TASKS_PER_WORKER = 3
RECOUNT_S = 2

log = logging.getLogger("wsiseg")


class Cluster:
    """`shared` are paths that every worker must see. `log_file` lies in a folder that they all may write to."""

    def __init__(
        self,
        stack: ExitStack,
        settings: Settings,
        model: Model,
        shared: list[Path],
        log_file: Path,
        client: Client | None,
    ) -> None:
        self._stack, self._settings, self._shared, self._log_file = stack, settings, shared, log_file
        self._given, self._architecture = client, model.card.architecture
        self._client: Client | None = None
        self._count: Callable[[], int] = self._count_remote
        self._counted = (0.0, 0)
        self._look_after_jobs: Callable[[], object] | None = None
        self.is_local = not (client or settings.scheduler or settings.cluster)
        if self.is_local:
            choose_device(settings.device)

    @cached_property
    def local_workers(self) -> int:
        from wsiseg.cluster.resources import worker_count

        return self._settings.workers or worker_count(self._architecture, self._settings.device)

    def _start_local(self) -> tuple[Client, Callable[[], int]]:
        supervisor = Supervisor(self._log_file)
        self._stack.callback(supervisor.close)
        supervisor.grow_to(1)  # It gets ready while this process imports Dask.
        from wsiseg.cluster.local import start_local

        return start_local(self._stack, supervisor, self.local_workers)

    def client(self) -> Client:
        if self._client is None:
            if self.is_local:
                self._client, self._count = self._start_local()
            else:
                self._client = self._given or self._connect()
                self._check_workers(self._client)
        return self._client

    def workers(self) -> int:
        self.client()
        return self._count()

    def window(self) -> int:
        return TASKS_PER_WORKER * max(self.workers(), 1)

    def _count_remote(self) -> int:
        if self.client().status != "running":
            raise WorkerError("The scheduler is gone. Start it again; the same command carries on where this stopped.")
        if self._look_after_jobs:  # The cluster grows with the tasks that wait.
            self._look_after_jobs()
            return self._settings.jobs.cores * self._settings.jobs.max_jobs
        if time.monotonic() - self._counted[0] > RECOUNT_S:
            self._counted = time.monotonic(), sum(self.client().nthreads().values())
        return self._counted[1]

    def _connect(self) -> Client:
        from distributed import Client, Security

        settings = self._settings
        client: Client
        if settings.cluster:
            from wsiseg.cluster.queues import start_jobs

            client, monitor = start_jobs(self._stack, settings.cluster, settings.jobs, self._log_file.parent)
            self._look_after_jobs = monitor.look
            return client
        assert settings.scheduler
        try:
            file = Path(settings.scheduler)
            address = json.loads(file.read_bytes())["address"] if file.is_file() else settings.scheduler
            security = None
            if tls := settings.tls:
                paths = {"tls_ca_file": tls.ca_file, "tls_client_cert": tls.cert, "tls_client_key": tls.key}
                security = Security(
                    require_encryption=True, **{name: str(path) for name, path in paths.items() if path}
                )
            client = self._stack.enter_context(Client(address, security=security, timeout=20, set_as_default=False))
        except (OSError, ValueError, TypeError, RuntimeError, KeyError) as error:
            raise UsageError(
                f"--scheduler {settings.scheduler}: cannot connect ({error}). "
                "Check the address or file and, for TLS, the [tls] settings."
            ) from error
        if not client.nthreads():
            log.warning("The scheduler has no workers yet. Waiting for some.")
        return client

    def _check_workers(self, client: Client) -> None:
        """Workers that join later are checked by their first task."""
        shared = [path for path in self._shared if os.path.exists(path)]
        answers = client.run(check_worker, wsiseg.__version__, shared, on_error="return")
        for address, answer in answers.items():
            if isinstance(answer, WorkerError):
                raise answer
            if isinstance(answer, ImportError | AttributeError):
                raise WorkerError(
                    f"The worker {address} cannot import wsiseg {wsiseg.__version__} ({answer}). Install it there."
                )
