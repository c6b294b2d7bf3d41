import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import ROOT, assert_same_nuclei, cli, field, results_in, rows_of, start_cli, wait_for, write_svs


@pytest.fixture(autouse=True)
def wsiseg_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.fixture
def slides(tmp_path):
    for index in range(3):
        write_svs(tmp_path / f"my slides/{index}.svs", field(300 + index)[0])
    return tmp_path / "my slides"


def assert_as_a_local_run(results, slides, run):
    for theirs, ours in zip(results_in(results), run(slides, "local"), strict=True):
        assert_same_nuclei(theirs, ours)


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


@pytest.fixture
def slurm(monkeypatch):
    if not shutil.which("slurmctld") or os.geteuid():
        pytest.skip("needs root, slurm-wlm and munge")
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([Path(__file__).with_name("slurm.sh"), folder]) as it,
    ):
        try:
            monkeypatch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
            wait_for(lambda: Path(folder, "slurmd.pid").exists() and "idle" in output_of("sinfo"), 60)
            yield
        finally:
            it.terminate()


def test_the_nightly_run_leaves_a_fresh_slide_for_later(slides, tmp_path):
    command = [ROOT / "workflows/nightly.sh", slides, "-o", tmp_path / "results"]
    for environment, status in (({}, "pending"), ({"MIN_AGE_MINUTES": "0.001"}, "done")):
        subprocess.run(command, env=os.environ | environment, check=True)
        assert [row["status"] for row in rows_of(tmp_path / "results")] == [status] * 3


@pytest.mark.long
def test_cluster_slurm_outlives_a_cancelled_job(slurm, large, tmp_path):
    (tmp_path / "c.toml").write_text("[jobs]\nqueue = 'night'\ncores = 2\nmax_jobs = 1\nhost = '127.0.0.1'\n")
    with start_cli("run", large[0], "--tile-size", 256, "--cluster", "slurm", "--config", "c.toml", cwd=tmp_path) as it:
        try:
            wait_for(lambda: any(tmp_path.glob("results/*/.work/*/parts/0")))
            subprocess.run(["scancel", "--name=wsiseg"], check=True)
            assert it.wait(240) == 0
        finally:
            it.kill()
    assert_same_nuclei(results_in(tmp_path / "results")[0], large[1])
    assert "tls://" in min(tmp_path.glob("results/job-logs/*.err")).read_text()
    wait_for(lambda: not output_of("squeue", "--noheader"), 60)


@pytest.mark.long
@pytest.mark.parametrize(
    ("setting", "status", "words"), [("queue = 'none'", 2, "submitted"), ("prologue = ['exit 3']", 1, "cause is in")]
)
def test_jobs_that_cannot_work_are_reported(slurm, slide, tmp_path, setting, status, words):
    (tmp_path / "c.toml").write_text(f"[jobs]\n{setting}\ncores = 1\nhost = '127.0.0.1'\n")
    assert (
        words
        in cli("run", slide, "--cluster", "slurm", "--config", "c.toml", status=status, cwd=tmp_path).splitlines()[-1]
    )


@pytest.mark.long
def test_the_array_script(slurm, slides, tmp_path, run):
    command = ["sbatch", "--wait", "--array=0-1", "--cpus-per-task=1", ROOT / "workflows/slurm_array.sh", slides]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
    assert_as_a_local_run(tmp_path / "results", slides, run)


@pytest.mark.long
def test_snakemake(slides, tmp_path, run):
    command = [ROOT / ".venv-snakemake/bin/snakemake", "-s", ROOT / "workflows/Snakefile", "--cores", "1", "--config"]
    command += [f"slides={slides}", "results=my results", "shards=2"]
    subprocess.run(command, cwd=tmp_path, check=True)
    write_svs(slides / "new.svs", field()[0])
    subprocess.run(command, cwd=tmp_path, check=True)
    assert_as_a_local_run(tmp_path / "my results", slides, run)
