import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import wsiseg
from tests.support import SAMPLE, field, scores
from wsiseg import UsageError
from wsiseg.models import card
from wsiseg.models.card import BUNDLED, WEIGHTS, find_model
from wsiseg.models.decoding import decode
from wsiseg.models.inference import engine_for
from wsiseg.models.networks import RSNN
from wsiseg.models.storage import load_network
from wsiseg.models.torch_engine import TorchEngine
from wsiseg.models.unpooling import unpool

NETWORKS = [name for name in BUNDLED if name != "kfcm"]
IDENTITY = np.eye(3, dtype=np.float32)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_rsnn_has_the_papers_parameters():
    assert sum(parameter.numel() for parameter in RSNN(paper_head=True).parameters()) == 15_279_174


def test_the_bundled_weights_stay_under_50_mb():
    assert sum(find_model(name).path.stat().st_size for name in NETWORKS) < 50e6


@pytest.mark.parametrize("name", BUNDLED)
def test_every_model_finds_the_samples_nuclei_and_has_its_scores(name):
    rgb, truth = field(384)
    assert scores(truth, wsiseg.segment(rgb, 0.25, model=name).labels)["f1"] > 0.75
    assert "test images of monuseg-test" in card.test_scores(find_model(name))


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_has_a_card_with_its_licence(name):
    assert find_model(name).card.licence in (WEIGHTS / f"{name}.md").read_text()


def test_compact_open_has_seen_only_open_data():
    assert {data.name for data in find_model("compact-open").card.data} == {"tnbc", "consep", "nuinsseg", "brca-m2c"}


def test_a_pickle_is_no_model(tmp_path):
    (tmp_path / "a.pt").write_bytes(pickle.dumps({"weights": 1}))
    with pytest.raises(UsageError, match="not a wsiseg model"):
        find_model(str(tmp_path / "a.pt"))


def test_a_damaged_file_is_refused(tmp_path):
    content = bytearray(find_model("compact").path.read_bytes())
    content[-100_000 : -100_000 + 4096] = bytes(4096)
    (tmp_path / "a.safetensors").write_bytes(content)
    with pytest.raises(UsageError, match="damaged"):
        find_model(str(tmp_path / "a.safetensors"))


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("is_ihc", [False, True])
def test_the_engine_of_a_gpu_agrees_with_int8(name, is_ihc):
    model = find_model(name)
    rgb = field(256, 2 if model.card.mpp == 0.5 else 1)[0][:192]
    engines = engine_for(model, "cpu", 1), TorchEngine(load_network(model), "cpu")
    a, b = (decode(engine(rgb, IDENTITY, is_ihc), model.card) for engine in engines)
    assert scores(a.labels, b.labels)["dice"] >= 0.98 and scores(a.labels, b.labels)["f1"] >= 0.9
    if model.card.types:
        both = (a.labels > 0) & (b.labels > 0)
        assert np.abs(a.types[a.labels[both]] - b.types[b.labels[both]]).mean() < 0.02


def test_unpooling_is_torchs_even_where_maxima_tie():
    rng = np.random.default_rng(0)
    pooled_from, values = (
        rng.integers(3, size=(2, 8, 12), dtype=np.uint8),
        rng.integers(99, size=(2, 4, 6), dtype=np.uint8),
    )
    unpool(values, pooled_from, result := np.empty_like(pooled_from))
    indices = torch.nn.functional.max_pool2d(torch.tensor(pooled_from).float(), 2, return_indices=True)[1]
    assert np.array_equal(result, torch.nn.functional.max_unpool2d(torch.tensor(values).float(), indices, 2))


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")])
def test_running_out_of_memory_gives_smaller_pieces_and_the_same_maps(error):
    def limit(_, inputs):
        if inputs[0][0, 0].numel() > 50_000:
            raise error

    rgb, free, tight = field(1024, 2)[0][:64], *(load_network(find_model("compact")) for _ in range(2))
    tight.register_forward_pre_hook(limit)
    pieces, whole = (TorchEngine(network, "cpu")(rgb, IDENTITY, False) for network in (tight, free))
    assert np.allclose(pieces.pixels, whole.pixels, atol=1e-3) and np.allclose(pieces.features, whole.features, atol=1)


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
