import pytest
import torch

from wsiseg import UsageError
from wsiseg.models import devices


@pytest.fixture
def gpus(monkeypatch):
    """Stands in for a machine with GPUs of the given capabilities."""

    def install(*capabilities):
        monkeypatch.setattr(devices, "_has_driver", lambda: True)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: f"GPU {index}")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90a", "compute_120"])
        devices.usable_gpus.cache_clear()

    yield install
    devices.usable_gpus.cache_clear()


def test_workers_spread_over_the_usable_gpus(gpus):
    gpus((8, 6), (7, 0), (13, 0))
    assert [devices.choose_device("auto", slot) for slot in range(3)] == ["cuda:0", "cuda:2", "cuda:0"]


def test_a_gpu_without_kernels_is_mentioned_once_and_the_cpu_used(gpus, caplog):
    gpus((7, 0))
    assert [devices.choose_device("auto") for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count("no kernels for the GPU 0") == 1
    with pytest.raises(UsageError, match="no CUDA GPU"):
        devices.choose_device("cuda")
