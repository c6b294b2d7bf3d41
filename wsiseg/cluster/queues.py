"""Workers as jobs of a batch system, through dask-jobqueue."""

import logging
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from distributed import Client, Security

from wsiseg.cluster.job_scripts import SYSTEMS, job_class, job_options
from wsiseg.cluster.processes import quiet_scheduler, tls
from wsiseg.cluster.supervisor import MAX_FALSE_STARTS
from wsiseg.errors import UsageError, WorkerError
from wsiseg.settings import Jobs

LOGS = "job-logs"
LOOK_EVERY_S = 1
# A job whose workers have been gone this long has died without notice, as with its node.
SILENCE_S = 60

log = logging.getLogger("wsiseg")


class JobMonitor:
    """Clears away jobs that have ended, so that the cluster replaces them. Dask would wait for them for ever."""

    def __init__(self, cluster: Any, notices: Path, logs: Path) -> None:
        self._cluster, self._notices, self._logs = cluster, notices, logs
        self._last_seen: dict[str, float] = {}
        self._false_starts, self._looked = 0, 0.0

    def look(self) -> bool:
        """Whether any job has had a worker yet. Raises if jobs keep ending without one."""
        if (now := time.monotonic()) - self._looked > LOOK_EVERY_S:
            self._looked = now
            ended = {name.partition(".")[0] for name in os.listdir(self._notices)}
            # A job's workers have its name, with a number added if there are several.
            self._last_seen |= {"-".join(name.split("-")[:2]): now for name in self._cluster.observed}
            for name, job in list(self._cluster.workers.items()):
                if job.job_id in ended or now - self._last_seen.get(name, now) > SILENCE_S:
                    self._false_starts = 0 if name in self._last_seen else self._false_starts + 1
                    self._cluster.sync(self._cluster.scale_down, [name])
            if self._false_starts > (MAX_FALSE_STARTS if self._last_seen else 0):
                raise WorkerError(f"Jobs end before their workers connect. The cause is in {self._logs}.")
        return bool(self._last_seen)


def start_jobs(stack: ExitStack, system: str, jobs: Jobs, results: Path) -> tuple[Client, JobMonitor]:
    """A client whose cluster grows and shrinks with its work, once a first worker has started."""
    # Workers read their certificate from here, so it has to be shared. Only this user may open it.
    private = stack.enter_context(tempfile.TemporaryDirectory(prefix=".jobs-", dir=results, ignore_cleanup_errors=True))
    made, pem = Security.temporary(), os.path.join(private, "certificate.pem")
    Path(pem).write_text(made.tls_ca_file + made.tls_worker_key)
    stack.enter_context(quiet_scheduler({"distributed.scheduler.worker-ttl": "5 minutes"}))
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"} | ({"host": jobs.host} if jobs.host else {})

    try:
        cluster = stack.enter_context(
            SYSTEMS[system].cluster(
                security=Security(**tls(pem, pem)), protocol="tls://", interface=jobs.interface,
                scheduler_options=scheduler, silence_logs=logging.CRITICAL, job_cls=job_class(system),
                **job_options(system, jobs, Path(private), results / LOGS),
            )
        )  # fmt: skip
        cluster.sync(_submit_first, cluster)
    except (OSError, RuntimeError) as error:
        raise UsageError(
            f"--cluster {system}: a job cannot be submitted. Check the [jobs] settings, and that this machine "
            f"submits to {system}. {str(error).strip().splitlines()[-1]}"
        ) from error
    client: Client = stack.enter_context(Client(cluster, set_as_default=False))
    log.warning("Waiting for the first %s job to start. Its log will be in %s.", system, results / LOGS)
    monitor = JobMonitor(cluster, Path(private), results / LOGS)
    while not monitor.look():
        time.sleep(0.2)
    cluster.adapt(minimum_jobs=1, maximum_jobs=jobs.max_jobs, target_duration="1s", interval="2s", wait_count=15)
    return client, monitor


async def _submit_first(cluster: Any) -> None:
    """`scale` would submit in the background, where a refusal is only logged."""
    cluster.worker_spec.update(cluster.new_worker_spec())
    await cluster
