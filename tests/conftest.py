import os
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pytest
from distributed import Client
from hypothesis import settings

import wsiseg
from tests.support import ROOT, SAMPLE, SAMPLE_TRUTH, field, write_svs

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("WSISEG_SHARED", ROOT.parent / "shared"))
    if not (folder / "slides").is_dir():
        pytest.skip("needs the real slides and labelled images: set WSISEG_SHARED")
    return folder


@pytest.fixture(scope="session")
def client():
    """Workers in this process, which spares each test a cluster's start."""
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, protocol="tcp://", set_as_default=False, **options) as client:
        yield client


@pytest.fixture
def run(client, tmp_path):
    return lambda inputs, output="results", **settings: wsiseg.run(inputs, tmp_path / output, client=client, **settings)


@pytest.fixture(scope="session")
def sample(client, tmp_path_factory):
    """The sample slide's result, with scores."""
    return wsiseg.run(SAMPLE, tmp_path_factory.mktemp("sample"), client=client, truth=SAMPLE_TRUTH.parent)[0]


@pytest.fixture
def slide(tmp_path):
    return write_svs(tmp_path / "slides/a.svs", field()[0])


@pytest.fixture(scope="session")
def large(client, tmp_path_factory):
    """(a slide, its uninterrupted result at a tile size of 256, which makes 64 tiles)."""
    folder = tmp_path_factory.mktemp("large")
    path = write_svs(folder / "slides/large.svs", np.tile(field(512, 2)[0], (4, 4, 1)), 0.5)
    return path, wsiseg.run(path, folder / "results", client=client, tile_size=256)[0]
