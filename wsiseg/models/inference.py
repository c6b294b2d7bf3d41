"""Running a model: pixels and a stain matrix in, maps out."""

import threading
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from wsiseg.models.card import Model, find_model

# (H, W, 3) uint8 and a (3, 3) matrix on optical density, to (H, W, 3) maps that are valid until the next call.
Engine = Callable[[NDArray[np.uint8], NDArray[np.float32]], NDArray[np.float32]]


def engine_for(model: Model, device: str, threads: int) -> Engine:
    """The engine for a model, kept for the next tile. `threads` of 0 means every core."""
    return _engine(model.source, model.checksum, device, threads, threading.get_ident())


@lru_cache(maxsize=32)
def _engine(source: str, _checksum: str, device: str, threads: int, _thread: int) -> Engine:
    model = find_model(source)
    if device == "cpu":
        with safe_open(model.path, "numpy") as file:
            if "int8/graph" in file.keys():  # noqa: SIM118 (not a dict)
                from wsiseg.models.int8_engine import Int8Engine

                graph, constants = (file.get_tensor(f"int8/{name}").tobytes() for name in ("graph", "constants"))
                return Int8Engine(graph, constants, threads)
    from wsiseg.models.storage import load_network
    from wsiseg.models.torch_engine import TorchEngine

    return TorchEngine(load_network(model), device)
