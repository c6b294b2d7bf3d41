import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import wsiseg
from tests.support import SAMPLE, field, scores
from wsiseg import UsageError
from wsiseg.models import card, devices
from wsiseg.models.card import BUNDLED, WEIGHTS, find_model
from wsiseg.models.decoding import decode
from wsiseg.models.inference import engine_for
from wsiseg.models.networks import RSNN
from wsiseg.models.storage import load_network
from wsiseg.models.torch_engine import TorchEngine
from wsiseg.nuclei import instances
from wsiseg.nuclei.instances import OFFSET_UNIT

NETWORKS = [name for name in BUNDLED if name != "kfcm"]
IDENTITY = np.eye(3, dtype=np.float32)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_rsnn_has_the_papers_parameters():
    assert sum(parameter.numel() for parameter in RSNN(paper_head=True).parameters()) == 15_279_174


def test_the_bundled_weights_stay_under_45_mb():
    assert sum(find_model(name).path.stat().st_size for name in NETWORKS) < 45e6


@pytest.mark.parametrize("name", BUNDLED)
def test_every_model_finds_the_samples_nuclei_and_has_its_scores(name):
    rgb, truth = field(384)
    assert scores(truth, wsiseg.segment(rgb, 0.25, model=name).labels)["f1"] > 0.75
    assert "monuseg-test" in card.test_scores(find_model(name))


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_has_a_card_with_its_licence(name):
    assert find_model(name).card.licence in (WEIGHTS / f"{name}.md").read_text()


def test_compact_open_has_seen_no_monuseg():
    assert {data.name for data in find_model("compact-open").card.data} == {"tnbc", "consep", "nuinsseg"}


def test_a_pickle_is_no_model(tmp_path):
    (tmp_path / "a.pt").write_bytes(pickle.dumps({"weights": 1}))
    with pytest.raises(UsageError, match="not a wsiseg model"):
        find_model(str(tmp_path / "a.pt"))


def test_the_engine_of_a_gpu_agrees_with_int8():
    model, rgb = find_model("compact"), field(512, 2)[0]
    engines = engine_for(model, "cpu", 1), TorchEngine(load_network(model), "cpu")
    a, b = (decode(engine(rgb, IDENTITY, False), model.card).labels for engine in engines)
    assert scores(a, b)["f1"] >= 0.98


@pytest.mark.parametrize(("pile_gap", "apart", "count"), [(0, 2, 2), (1, 2, 1), (1, 3, 2)])
def test_piles_of_landings_join_across_the_gap_and_no_further(pile_gap, apart, count):
    y, x = np.indices((16, 24))
    inside, centre = (abs(y - 8) < 4) & (abs(x - 12) < 8), np.where(x < 12, 11, 11 + apart)
    maps = np.stack([6 * inside - 3, (8 - y) / OFFSET_UNIT, (centre - x) / OFFSET_UNIT]).astype(np.float32)
    labels = instances.decode(maps, 0, pile_gap)[0]
    assert labels.max() == count and np.array_equal(labels > 0, inside)


def test_running_out_of_memory_gives_smaller_pieces_and_the_same_maps():
    def limit(_, inputs):
        if inputs[0][0, 0].numel() > 500_000:
            raise torch.OutOfMemoryError

    rgb, free, tight = field(1024, 2)[0][:768], *(load_network(find_model("compact")) for _ in range(2))
    tight.register_forward_pre_hook(limit)
    pieces, whole = (TorchEngine(network, "cpu")(rgb, IDENTITY, False) for network in (tight, free))
    assert np.allclose(pieces.pixels, whole.pixels, atol=1e-3)


def test_workers_spread_over_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(devices, "usable_gpus", lambda: (0, 1))
    assert [devices.choose_device("auto", slot) for slot in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    monkeypatch.setattr(devices, "usable_gpus", tuple)
    assert devices.choose_device("auto") == "cpu"
    with pytest.raises(UsageError, match="no CUDA GPU"):
        devices.choose_device("cuda")


@needs_cuda
@pytest.mark.parametrize("name", NETWORKS)
def test_cuda_gives_the_nuclei_of_the_cpu(name):
    a, b = (wsiseg.segment(field(1024)[0], 0.25, model=name, device=device).labels for device in ("cpu", "cuda"))
    assert scores(a, b)["f1"] >= 0.98


@needs_cuda
def test_a_run_uses_cuda_by_default(tmp_path):
    assert wsiseg.run(SAMPLE, tmp_path)[0].summary.devices == ["cuda"]


def test_inference_loads_no_telemetry_and_opens_no_socket(tmp_path):
    program = """
import sys
events = []
sys.addaudithook(lambda event, _: event.startswith(("socket.", "subprocess.", "os.fork")) and events.append(event))
import numpy as np, wsiseg
rgb = np.random.default_rng(0).integers(80, 200, (64, 64, 3), np.uint8) + np.uint8([50, 0, 50])
wsiseg.segment(rgb, 0.5, device="cpu")
print("openvino" in sys.modules, [name for name in sys.modules if "telemetry" in name], events)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, env={"HOME": str(tmp_path)})
    assert printed == "True [] []\n" and not list(tmp_path.iterdir())
