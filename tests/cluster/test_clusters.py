import dataclasses
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack

import pytest
from distributed import Security

from tests.support import ROOT, assert_same_nuclei, cli, parts, results_in, start_cli, wait_for
from wsiseg.batch import runner
from wsiseg.cluster import job_scripts, resources
from wsiseg.cluster.checks import check_worker
from wsiseg.cluster.processes import tls
from wsiseg.cluster.slots import claim_slot
from wsiseg.errors import WorkerError
from wsiseg.settings import Jobs

# Segments so many tiles, and then waits to be killed.
STALLING_WORKER = """
import itertools, os, time
from wsiseg.batch import steps
def dask_setup(worker):
    segment_tile, count = steps.segment_tile, itertools.count()
    def stalling(*given):
        if next(count) >= int(os.environ["TILES"]):
            time.sleep(1000)
        return segment_tile(*given)
    steps.segment_tile = stalling
"""


def test_a_tls_scheduler_finishes_while_workers_come_and_go(large, tmp_path):
    security, file = Security.temporary(), tmp_path / "scheduler.json"
    (pem := tmp_path / "all.pem").write_text(security.tls_ca_file + security.tls_client_key)
    (tmp_path / "c.toml").write_text(f"tile_size = 256\n[tls]\nca_file = '{pem}'\ncert = '{pem}'\n")
    options = ["--scheduler-file", file, "--tls-ca-file", pem, "--tls-cert", pem, "--protocol", "tls"]
    options += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    results, stall = tmp_path / "results", tmp_path / "stall.py"
    stall.write_text(STALLING_WORKER)

    with ExitStack() as stack:

        def start(*arguments, tiles=64):
            command = [sys.executable, "-m", "dask", *arguments, *options]
            process = stack.enter_context(subprocess.Popen(command, env=os.environ | {"TILES": str(tiles)}))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        worker = start("worker", "--no-nanny", "--nthreads", "1", "--preload", stall, tiles=5)
        wait_for(file.exists)
        command = start_cli("run", large[0], "-o", results, "--scheduler", file, "--config", tmp_path / "c.toml")
        stack.callback(stack.enter_context(command).kill)
        # A tile that was saved but not yet reported is segmented again, so the second worker gets some to spare.
        for tiles, then in ((5, 30), (30, 64)):
            wait_for(lambda: len(parts(results)) >= tiles)  # noqa: B023
            worker.kill()
            worker.wait()
            assert command.poll() is None and tiles <= len(parts(results)) < 64
            worker = start("worker", "--no-nanny", "--nthreads", "2", "--preload", stall, tiles=then)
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


ASKED_FOR = {
    "slurm": ["--gres=gpu:2", "--cpus-per-task=4", "--mem=8G"],
    "pbs": ["-l select=1:ncpus=4:mem=8GB:ngpus=2"],
    "sge": ["-l gpu=2", "-pe smp 4", "-l mem_free=2048M"],
    "lsf": ['-gpu "num=2"', "-n 4"],
}


@pytest.mark.parametrize("system", job_scripts.SYSTEMS)
def test_job_scripts_carry_the_settings_and_keep_paths_whole(system, tmp_path):
    jobs = Jobs(queue="night", account="core7", walltime="02:30:00", gpus=2, prologue=("module load cuda",))
    folder = tmp_path / "Tom's $results"
    pem, options = str(folder / "c.pem"), job_scripts.job_options(system, jobs, folder, folder / "logs")
    job = job_scripts.job_class(system)("tls://127.0.0.1:1", name="w", security=Security(**tls(pem, pem)), **options)
    script = job.job_script()
    assert all(words in script for words in ("night", "core7", "02:30", "module load cuda", *ASKED_FOR[system]))
    command = shlex.split(script.splitlines()[-1])
    assert "--nworkers 4" in " ".join(command) and command[command.index("--tls-cert") + 1] == pem
    logs = [shlex.split(line)[-1] for line in script.splitlines() if line.startswith("#") and " -o " in line]
    assert len(logs) == 1 and logs[0].startswith(f"{folder}/logs/")


def test_workers_take_the_free_places_whatever_their_names(tmp_path, monkeypatch):
    held = [claim_slot(tmp_path) for _ in range(4)]
    assert [slot for slot, _ in held] == [0, 1, 2, 3]
    held[1][1].release()
    assert claim_slot(tmp_path)[0] == 1
    monkeypatch.setenv("SLURM_JOB_ID", "another")
    assert claim_slot(tmp_path)[0] == 0


def test_a_worker_that_is_killed_whenever_it_starts_stops_the_run(slide, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\nif 'wsiseg.cluster.worker' in sys.orig_argv:\n    os.kill(os.getpid(), 9)"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}
    assert "signal 9" in cli("run", slide, "--workers", 1, status=1, cwd=tmp_path, env=environment)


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
