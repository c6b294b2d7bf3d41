"""Which device runs the network. Importing torch takes seconds, so it is asked only if a CUDA driver exists."""

import ctypes
import sys
from functools import cache

from wsiseg.errors import UsageError
from wsiseg.settings import Device


@cache
def cuda_memories() -> tuple[int, ...]:
    """The bytes of memory of each GPU that this process may use."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return ()
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return tuple(torch.cuda.get_device_properties(index).total_memory for index in range(count))


def choose_device(wanted: Device, slot: int = 0) -> str:
    """A torch device name. Workers number their `slot`, which spreads them over the visible GPUs."""
    if wanted == "mps":
        import torch

        if not torch.backends.mps.is_available():
            raise UsageError("--device mps: this machine has no Apple GPU that torch can use. Use --device cpu.")
    if wanted in ("cpu", "mps"):
        return wanted
    if gpus := len(cuda_memories()):
        return f"cuda:{slot % gpus}"
    if wanted == "cuda":
        raise UsageError(
            "--device cuda: no CUDA GPU is visible. Check CUDA_VISIBLE_DEVICES and torch's build, or use --device cpu."
        )
    return "cpu"
