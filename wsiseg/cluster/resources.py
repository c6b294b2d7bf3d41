"""How many workers fit in what this process has been allotted."""

import os

from dask.system import cpu_count
from distributed.system import memory_limit

from wsiseg.models.architectures import ARCHITECTURES
from wsiseg.models.devices import choose_device, cuda_memories
from wsiseg.settings import Device

GB = 1 << 30
# Several workers share a GPU, so that some read and measure while another infers.
GPU_BYTES_PER_WORKER = 3 * GB


def cores() -> int:
    """By affinity and cgroup, and by SLURM's word where it enforces neither."""
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or os.environ.get("NSLOTS")
    return int(min(cpu_count(), int(granted)) if granted else cpu_count())


def memory_bytes() -> int:
    granted = int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * cores()
    return int(min(memory_limit(), granted << 20) if granted else memory_limit())


def worker_count(architecture: str, device: Device) -> int:
    count = min(cores(), int(memory_bytes() / (ARCHITECTURES[architecture].worker_gb * GB)))
    if architecture != "kfcm" and choose_device(device).startswith("cuda"):
        count = min(count, sum(max(memory // GPU_BYTES_PER_WORKER, 1) for memory in cuda_memories()))
    return max(count, 1)
