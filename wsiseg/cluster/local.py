"""The default cluster: a scheduler in this process, and a worker process for each core.

All of it listens on loopback only and demands a certificate made for this run, so that another user of the machine
can neither submit work nor watch it.
"""

import logging
import tempfile
from collections.abc import Callable
from contextlib import ExitStack

from distributed import Client, Scheduler, Security, SpecCluster

from wsiseg.cluster.processes import quiet_scheduler
from wsiseg.cluster.supervisor import Supervisor
from wsiseg.errors import WorkerError


def start_local(stack: ExitStack, supervisor: Supervisor, count: int) -> tuple[Client, Callable[[], int]]:
    """(client, a function that gives the number of workers, or raises if they cannot start)."""
    scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="wsiseg-", ignore_cleanup_errors=True))
    supervisor.grow_to(count)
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
