"""What the Dask processes that wsiseg starts have in common, on this machine and in a batch system's jobs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask

QUIET = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.diagnostics.nvml": False,
    "distributed.diagnostics.computations.nframes": 0,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.worker-ttl": None,
}


@contextmanager
def quiet_scheduler(config: dict[str, Any]) -> Iterator[None]:
    """Dask's own `silence_logs` ends before its connections do, and their last words look like a crash."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with dask.config.set(QUIET | config):
            yield
    finally:
        logger.setLevel(level)


def tls(certificate: str, key: str) -> dict[str, Any]:
    """The arguments of a `Security` in which every party shows the same certificate."""
    roles = ("scheduler", "worker", "client")
    pairs = {f"tls_{role}_{part}": value for role in roles for part, value in (("cert", certificate), ("key", key))}
    return {"require_encryption": True, "tls_ca_file": certificate, **pairs}
