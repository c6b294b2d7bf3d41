"""The real command, with real worker processes, under faults."""

import os
import random
import resource
import signal
import time
from contextlib import ExitStack
from urllib.request import HTTPError, ProxyHandler, build_opener

import psutil
import pytest
from distributed import Client, Security

from tests.support import (
    ROOT,
    assert_same_nuclei,
    cli,
    field,
    parts,
    results_in,
    rows_of,
    start_cli,
    wait_for,
    write_svs,
)
from wsiseg.cluster.local import start_local
from wsiseg.cluster.supervisor import Supervisor


@pytest.fixture
def command(large, tmp_path):
    return "run", large[0], "-o", tmp_path, "--tile-size", 256, "--workers", 2


def assert_whole_or_pending(results, expected):
    for folder in results.glob("*/summary.json"):
        if '"status": "done"' in folder.read_text():
            assert_same_nuclei(type(expected)(folder.parent, expected.summary), expected)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_resumes(command, large, tmp_path, run, stop, monkeypatch):
    with start_cli(*command) as process:
        wait_for(lambda: len(parts(tmp_path)) > 3)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
    assert process.returncode != 0 and len(children) == 2
    wait_for(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in children), 20)
    assert "1 pending" in cli("status", tmp_path)
    kept = parts(tmp_path)
    monkeypatch.setattr("wsiseg.results.publishing.tidy", lambda *_, **__: None)
    assert_same_nuclei(run(large[0], ".", tile_size=256)[0], large[1])
    assert kept.items() <= parts(tmp_path).items()


@pytest.mark.long
def test_kill_9_at_20_random_moments(command, large, tmp_path):
    """Half fall while tiles are segmented, and half in the assembly."""
    rng, kills = random.Random(0), 0
    while kills < 20:
        results = tmp_path / str(kills)
        for pattern, longest in (("*/.work/*/parts/[0-9]*", 0.6), ("*/.work/*/seams/63", 0.5)):
            with start_cli(*command, "-o", results) as process:
                wait_for(lambda: any(results.glob(pattern)) or process.poll() is not None)  # noqa: B023
                time.sleep(rng.uniform(0, longest))
                if process.poll() is None:
                    kills += 1
                    for each in (psutil.Process(process.pid), *psutil.Process(process.pid).children()):
                        each.kill()
            assert_whole_or_pending(results, large[1])
        cli(*command, "-o", results)
        assert_same_nuclei(results_in(results)[0], large[1])


def test_a_killed_worker_costs_nothing_and_only_loopback_is_open(command, large, tmp_path):
    with start_cli(*command) as process:
        wait_for(lambda: parts(tmp_path))
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
        for each in family:
            each.suspend()
        listening = [c.laddr for each in family for c in each.net_connections() if c.status == psutil.CONN_LISTEN]
        family.pop().kill()
        for each in family:
            each.resume()
        process.communicate()
    assert process.returncode == 0 and {address.ip for address in listening} == {"127.0.0.1"}
    assert_same_nuclei(results_in(tmp_path)[0], large[1])


def test_the_local_cluster_takes_no_client_without_its_certificate(tmp_path):
    with ExitStack() as stack:
        own, _ = start_local(stack, Supervisor(tmp_path / "log"), 0)
        address = own.scheduler.address
        for where, security in ((address.replace("tls", "tcp"), None), (address, Security.temporary())):
            with pytest.raises(OSError):
                Client(where, security=security, timeout=0.5, set_as_default=False)
        # Dask serves both by default, without asking for a certificate.
        for route in ("health", "json/counts.json"):
            with pytest.raises(HTTPError, match="404"):
                port = own.cluster.scheduler.http_server.port
                build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/{route}")


def test_a_full_disk_fails_cleanly_and_the_rerun_is_right(command, large, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    assert "Free some space" in cli(*command, status=1, preexec_fn=limit)
    assert not list(tmp_path.glob("*/nuclei*"))
    cli(*command)
    assert_same_nuclei(results_in(tmp_path)[0], large[1])


def test_two_runs_into_one_folder(command, large, tmp_path):
    with start_cli(*command, "--workers", 1) as first, start_cli(*command, "--workers", 1) as second:
        printed = first.stdout.read() + second.stdout.read()
    assert first.returncode == second.returncode == 0 and printed.count("from an earlier run") == 1
    assert_same_nuclei(results_in(tmp_path)[0], large[1])


FAULTY_WORKER = """
import os, sys, time
if "wsiseg.cluster.worker" in sys.orig_argv:
    import contextlib, ctypes
    from wsiseg import watchdog
    from wsiseg.batch import steps
    reading, settle = watchdog.reading, steps.settle
    @contextlib.contextmanager
    def faulty_reading():
        with reading():
            name = getattr(sys._getframe(2).f_locals.get("self"), "_name", "")
            if "crash" in name:
                ctypes.string_at(0)
            if "hang" in name:
                time.sleep(1000)
            yield
    def faulty_settle(attempt, *rest):
        return ctypes.string_at(0) if "innocent" in attempt.entry.name else settle(attempt, *rest)
    # Only the slide that hangs has a short time limit, so that a busy machine fails no other.
    guarding = watchdog.guarding
    watchdog.guarding = lambda file, limit: guarding(file, 2 if "hang_svs" in file.name else limit)
    watchdog.reading, steps.settle = faulty_reading, faulty_settle
"""


def test_a_crash_or_a_hang_costs_one_slide_and_only_reading_blames_it(tmp_path):
    for name in ("a", "crash", "hang", "innocent", "z"):
        write_svs(tmp_path / f"slides/{name}.svs", field(256)[0], note=f"|{name}")
    (tmp_path / "sitecustomize.py").write_text(FAULTY_WORKER)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}
    cli("run", "slides", "--model", "kfcm", status=1, cwd=tmp_path, env=environment)
    rows = rows_of(tmp_path / "results")
    assert [row["status"] for row in rows] == ["done", "failed", "failed", "failed", "done"]
    assert "reading it crashed" in rows[1]["message"] and "hung" in rows[2]["message"]
    assert "not while reading" in rows[3]["message"]
    assert "Segmentation fault" in (tmp_path / "results/wsiseg.log").read_text()
