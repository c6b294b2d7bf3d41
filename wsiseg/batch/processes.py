"""What the Dask processes that wsiseg starts have in common, on this machine and in a batch system's jobs."""

from typing import Any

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
MAX_FALSE_STARTS = 3


def tls(certificate: str, key: str) -> dict[str, Any]:
    """The arguments of a `Security` in which every party shows the same certificate."""
    roles = ("scheduler", "worker", "client")
    pairs = {f"tls_{role}_{part}": value for role in roles for part, value in (("cert", certificate), ("key", key))}
    return {"require_encryption": True, "tls_ca_file": certificate, **pairs}
