import dataclasses
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack

import pytest
from distributed import Security

from tests.support import assert_same_nuclei, cli, parts, results_in, start_cli, wait_for
from wsiseg.batch import runner
from wsiseg.cluster import queues, resources
from wsiseg.cluster.checks import check_worker
from wsiseg.errors import WorkerError
from wsiseg.settings import Jobs


def test_a_tls_scheduler_finishes_while_workers_come_and_go(large, tmp_path):
    security, file = Security.temporary(), tmp_path / "scheduler.json"
    (pem := tmp_path / "all.pem").write_text(security.tls_ca_file + security.tls_client_key)
    (tmp_path / "c.toml").write_text(f"tile_size = 256\n[tls]\nca_file = '{pem}'\ncert = '{pem}'\n")
    options = ["--scheduler-file", file, "--tls-ca-file", pem, "--tls-cert", pem, "--protocol", "tls"]
    options += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    results = tmp_path / "results"

    with ExitStack() as stack:

        def start(*arguments):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-m", "dask", *arguments, *options]))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        worker = start("worker", "--no-nanny", "--nthreads", "1")
        wait_for(file.exists)
        command = start_cli("run", large[0], "-o", results, "--scheduler", file, "--config", tmp_path / "c.toml")
        stack.callback(stack.enter_context(command).kill)
        for tiles in (5, 25):
            wait_for(lambda: len(parts(results)) >= tiles or command.poll() is not None)  # noqa: B023
            worker.kill()
            worker = start("worker", "--no-nanny", "--nthreads", "2")
        assert command.wait(300) == 0
    assert_same_nuclei(results_in(results)[0], large[1])


def test_a_scheduler_file_that_is_none(slide, tmp_path):
    (tmp_path / "s.json").write_text("{}")
    assert "cannot connect" in cli("run", slide, "--scheduler", "s.json", status=2, cwd=tmp_path)


def test_an_unfit_worker_stops_the_run(run, slide, tmp_path, monkeypatch):
    new = runner.Attempt.of
    monkeypatch.setattr(runner.Attempt, "of", lambda *given: dataclasses.replace(new(*given), version="0.0.1"))
    with pytest.raises(WorkerError, match=r"not 0\.0\.1"):
        run(slide)
    with pytest.raises(WorkerError, match=r"cannot see .*unmounted"):
        check_worker(runner.wsiseg.__version__, [tmp_path / "unmounted"])


@pytest.mark.parametrize("system", queues.SYSTEMS)
def test_job_scripts_carry_the_settings(system, tmp_path):
    jobs = Jobs(queue="night", account="core7", walltime="02:30:00", gpus=2, prologue=("module load cuda",))
    cluster, _, gpus, _ = queues.SYSTEMS[system]
    script = cluster.job_cls(
        scheduler="tls://127.0.0.1:1", name="w", **queues.job_options(system, jobs, tmp_path)
    ).job_script()
    assert all(words in script for words in ("night", "core7", "02:30", gpus.format(2), "module load cuda"))
    assert "--nworkers 4" in " ".join(shlex.split(script.splitlines()[-1]))


def test_workers_follow_the_allocation(monkeypatch):
    monkeypatch.setattr(resources, "cpu_count", lambda: 64)
    monkeypatch.setattr(resources, "memory_limit", lambda: 512 << 30)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "8")
    assert resources.worker_count("compact", "cpu") == 8
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "4096")
    assert resources.worker_count("compact", "cpu") == 3


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_affinity_is_honoured(slide, tmp_path):
    one = {min(os.sched_getaffinity(0))}
    printed = cli("run", slide, "--dry-run", cwd=tmp_path, preexec_fn=lambda: os.sched_setaffinity(0, one))
    assert "with 1 CPU worker" in printed
