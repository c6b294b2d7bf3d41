"""Process-wide settings for a process that does nothing but wsiseg's work."""

import ctypes
import platform
from functools import cache

# One thread each: there is a worker for every core.
WORKER_ENVIRONMENT = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "OPENCV_FOR")} | {
    "ARROW_DEFAULT_MEMORY_POOL": "system"
}
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


@cache
def tune_process() -> None:
    """Make glibc keep freed buffers. Otherwise every tile's arrays are mapped, zeroed and returned afresh."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for option, value in ((M_TRIM_THRESHOLD, 1 << 30), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1)):
            libc.mallopt(option, value)
