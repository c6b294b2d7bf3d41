"""The one way in which per-pixel loops are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, and cache the machine code if numba finds a folder that it may write to."""
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
    except RuntimeError:
        return cast(Function, numba.njit(nogil=True, error_model="numpy")(function))
