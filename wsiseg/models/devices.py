"""Which device runs the network. Importing torch takes seconds, so it is asked only if a CUDA driver exists."""

import ctypes
import logging
import sys
import warnings
from functools import cache

from wsiseg.errors import UsageError
from wsiseg.settings import Device

log = logging.getLogger("wsiseg")


def _has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def has_kernels(capability: tuple[int, int], built_for: list[str]) -> bool:
    """Whether a GPU can run a build of torch. `sm_86` runs on 8.6 to 8.9, and `compute_86` on anything from 8.6."""
    for name in built_for:
        kind, _, number = name.partition("_")
        if kind not in ("sm", "compute"):  # AMD's builds name their GPUs otherwise.
            return True
        built = divmod(int(number.rstrip("af")), 10)
        if built <= capability and (kind == "compute" or built[0] == capability[0]):
            return True
    return False


@cache
def usable_gpus() -> tuple[int, ...]:
    """The numbers of the visible GPUs that this build of torch can use. Any other is mentioned once."""
    if not _has_driver():
        return ()
    import torch

    usable = []
    with warnings.catch_warnings(action="ignore"):
        for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
            if has_kernels(torch.cuda.get_device_capability(index), torch.cuda.get_arch_list()):
                usable.append(index)
            else:
                name = torch.cuda.get_device_name(index)
                log.warning("This build of torch has no kernels for the %s, so that GPU is not used.", name)
    return tuple(usable)


@cache
def cuda_memories() -> tuple[int, ...]:
    """The free bytes of each usable GPU."""
    if not usable_gpus():
        return ()
    import torch

    def free(index: int) -> int:
        try:
            return int(torch.cuda.mem_get_info(index)[0])
        except RuntimeError:  # Too full, or too exclusive, even to be asked.
            return 0

    return tuple(map(free, usable_gpus()))


def choose_device(wanted: Device, slot: int = 0) -> str:
    """A torch device name. Workers number their `slot`, which spreads them over the usable GPUs."""
    if wanted == "mps":
        import torch

        if not torch.backends.mps.is_available():
            raise UsageError("--device mps: this machine has no Apple GPU that torch can use. Use --device cpu.")
    if wanted in ("cpu", "mps"):
        return wanted
    if gpus := usable_gpus():
        return f"cuda:{gpus[slot % len(gpus)]}"
    if wanted == "cuda":
        raise UsageError(
            "--device cuda: no CUDA GPU that torch can use is visible. "
            "Check CUDA_VISIBLE_DEVICES and torch's build, or use --device cpu."
        )
    return "cpu"
