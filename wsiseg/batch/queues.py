"""Workers as jobs of a batch system, through dask-jobqueue."""

import logging
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import dask
import dask_jobqueue
from distributed import Client

from wsiseg.batch.local import QUIET
from wsiseg.errors import UsageError
from wsiseg.settings import Jobs
from wsiseg.tuning import WORKER_ENVIRONMENT

# (cluster class, its name for an account, its directive for GPUs)
SYSTEMS = {
    "slurm": (dask_jobqueue.SLURMCluster, "account", "--gres=gpu:{}"),
    "pbs": (dask_jobqueue.PBSCluster, "account", "-l ngpus={}"),
    "sge": (dask_jobqueue.SGECluster, "project", "-l gpu={}"),
    "lsf": (dask_jobqueue.LSFCluster, "project", '-gpu "num={}"'),
}
LOGS = "job-logs"

log = logging.getLogger("wsiseg")


def job_options(system: str, jobs: Jobs) -> dict[str, Any]:
    """What dask-jobqueue needs to write a job's script."""
    _, account, gpus = SYSTEMS[system]
    return {
        "queue": jobs.queue,
        account: jobs.account,
        "walltime": ":".join(jobs.walltime.split(":")[:2]) if system == "lsf" else jobs.walltime,
        "cores": jobs.cores,
        "processes": jobs.cores,
        "memory": f"{jobs.memory_gb}GiB",
        "job_name": "wsiseg",
        "python": sys.executable,
        "job_extra_directives": [gpus.format(jobs.gpus)] * bool(jobs.gpus) + list(jobs.directives),
        "job_script_prologue": [f"export {name}={value}" for name, value in WORKER_ENVIRONMENT.items()]
        + ["export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'", *jobs.prologue],
        # The batch system enforces memory; Dask would pause a worker that holds no data of Dask's.
        "worker_extra_args": ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--memory-limit", "0"],
    }


def start_jobs(stack: ExitStack, system: str, jobs: Jobs, results: Path) -> Client:
    """A client whose cluster grows and shrinks with its work, once a first worker has started."""
    # Workers read their certificate from here, so it has to be shared. Only this user may open it.
    secrets = stack.enter_context(tempfile.TemporaryDirectory(prefix=".tls-", dir=results))
    stack.enter_context(dask.config.set(QUIET | {"distributed.scheduler.worker-ttl": "5 minutes"}))
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"} | ({"host": jobs.host} if jobs.host else {})
    try:
        cluster = stack.enter_context(
            SYSTEMS[system][0](
                security=True, protocol="tls://", shared_temp_directory=secrets, log_directory=str(results / LOGS),
                interface=jobs.interface, scheduler_options=scheduler, silence_logs=logging.CRITICAL,
                **job_options(system, jobs),
            )
        )  # fmt: skip
        cluster.scale(jobs=1)
        cluster.sync(cluster._correct_state)
    except (OSError, RuntimeError) as error:
        raise UsageError(
            f"--cluster {system}: a job cannot be submitted. Check the [jobs] settings, and that this machine "
            f"submits to {system}. {str(error).strip().splitlines()[-1]}"
        ) from error
    client: Client = stack.enter_context(Client(cluster, set_as_default=False))
    log.warning("Waiting for the first %s job to start. Its log will be in %s.", system, results / LOGS)
    while not client.nthreads():
        time.sleep(0.5)
    cluster.adapt(minimum_jobs=1, maximum_jobs=jobs.max_jobs, target_duration="1s", interval="2s", wait_count=15)
    return client
