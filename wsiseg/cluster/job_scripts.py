"""The script of a job, for each batch system. dask-jobqueue writes it, and quotes nothing."""

import math
import re
import shlex
import sys
from pathlib import Path
from typing import Any, NamedTuple

import dask_jobqueue
from distributed import Status

from wsiseg.errors import UsageError
from wsiseg.settings import Jobs
from wsiseg.tuning import WORKER_ENVIRONMENT


class System(NamedTuple):
    """dask-jobqueue's cluster class, its name for an account, and the variable that holds a job's id."""

    cluster: Any
    account: str
    job_id: str


SYSTEMS = {
    "slurm": System(dask_jobqueue.SLURMCluster, "account", "SLURM_JOB_ID"),
    "pbs": System(dask_jobqueue.PBSCluster, "account", "PBS_JOBID"),
    "sge": System(dask_jobqueue.SGECluster, "project", "JOB_ID"),
    "lsf": System(dask_jobqueue.LSFCluster, "project", "LSB_JOBID"),
}
GPU_DIRECTIVES = {"slurm": "--gres=gpu:{}", "sge": "-l gpu={}", "lsf": '-gpu "num={}"'}


def job_options(system: str, jobs: Jobs, notices: Path, logs: Path) -> dict[str, Any]:
    """The arguments of a job. One that ends leaves its id in the folder `notices`."""
    if re.search(r'["\\\n\r]', str(logs)):
        raise UsageError(f"{logs.parent}: a job's script cannot name this folder. Choose one without quotes with -o.")
    notice = shlex.quote(f'touch {shlex.quote(str(notices))}/"${SYSTEMS[system].job_id}"')
    environment = WORKER_ENVIRONMENT | {"DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "'[]'"}
    options = {
        "queue": jobs.queue,
        SYSTEMS[system].account: jobs.account,
        "walltime": ":".join(jobs.walltime.split(":")[:2]) if system == "lsf" else jobs.walltime,
        "cores": jobs.cores,
        "processes": jobs.cores,
        "memory": f"{jobs.memory_gb}GiB",
        "job_name": "wsiseg",
        "log_directory": str(logs),
        "python": shlex.quote(sys.executable),
        "job_extra_directives": [*_own_directives(system, jobs), *jobs.directives],
        "job_script_prologue": [
            f"trap {notice} EXIT",
            *(f"export {name}={value}" for name, value in environment.items()),
            *jobs.prologue,
        ],
        # The batch system enforces memory; Dask would pause a worker that holds no data of Dask's.
        "worker_extra_args": ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--memory-limit", "0"],
    }
    if system == "pbs":  # GPUs are a resource of the chunk, and are refused outside `select`.
        gpus = f":ngpus={jobs.gpus}" if jobs.gpus else ""
        options["resource_spec"] = f"select=1:ncpus={jobs.cores}:mem={jobs.memory_gb}GB{gpus}"
    return options


def _own_directives(system: str, jobs: Jobs) -> list[str]:
    directives = [GPU_DIRECTIVES[system].format(jobs.gpus)] if jobs.gpus and system in GPU_DIRECTIVES else []
    if system == "sge":
        # Sites name these two as they like, so a user's own directive takes the place of each. Memory is per slot.
        given = " ".join(jobs.directives)
        directives.append("-S /bin/bash")
        if jobs.cores > 1 and "-pe " not in given:
            directives.append(f"-pe smp {jobs.cores}")
        if "mem" not in given:
            directives.append(f"-l mem_free={math.ceil(jobs.memory_gb * 1024 / jobs.cores)}M")
    return directives


def job_class(system: str) -> Any:
    class Job(SYSTEMS[system].cluster.job_cls):  # type: ignore[misc]
        def __init__(self, *arguments: Any, security: Any, worker_extra_args: list[str], **options: Any) -> None:
            certificate = shlex.quote(security.tls_ca_file)
            tls = [word for part in ("ca-file", "cert", "key") for word in (f"--tls-{part}", certificate)]
            super().__init__(*arguments, worker_extra_args=[*worker_extra_args, *tls], **options)
            if re.search(r"[^\w/.-]", self.log_directory):
                self.job_header: str = re.sub(f"{re.escape(self.log_directory)}.*", r'"\g<0>"', self.job_header)

        async def close(self) -> None:
            """dask-jobqueue leaves the status as it was, and the cluster then fails as it closes."""
            await super().close()
            self.status = Status.closed

    return Job
