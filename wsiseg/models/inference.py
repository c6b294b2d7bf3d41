"""Running a model: pixels and a stain matrix in, maps out."""

import threading
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from wsiseg.models.card import Model, find_model
from wsiseg.nuclei.stain import normalised_density

# (H, W, 3) uint8 and a (3, 3) matrix on optical density, to (H, W, 3) maps that are valid until the next call.
Engine = Callable[[NDArray[np.uint8], NDArray[np.float32]], NDArray[np.float32]]


class Int8Engine:
    """An int8 graph on the CPU. It needs no torch, and its integer sums do not depend on the tile's size."""

    def __init__(self, graph: bytes, constants: bytes, threads: int) -> None:
        from wsiseg.models.openvino_runtime import openvino

        core = openvino.Core()
        options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        self._request = core.compile_model(core.read_model(graph, constants), "CPU", options).create_infer_request()

    def __call__(self, rgb: NDArray[np.uint8], matrix: NDArray[np.float32]) -> NDArray[np.float32]:
        density = normalised_density(rgb, matrix)[None]
        maps: NDArray[np.float32] = self._request.infer([density], share_inputs=True, share_outputs=True)[0]
        return maps.reshape(rgb.shape)


def engine_for(model: Model, device: str, threads: int) -> Engine:
    """The engine for a model, kept for the next tile. `threads` of 0 means every core."""
    return _engine(model.source, model.checksum, device, threads, threading.get_ident())


@lru_cache(maxsize=32)
def _engine(source: str, _checksum: str, device: str, threads: int, _thread: int) -> Engine:
    model = find_model(source)
    if device == "cpu":
        with safe_open(model.path, "numpy") as file:
            if "int8/graph" in file.keys():  # noqa: SIM118 (not a dict)
                graph, constants = (file.get_tensor(f"int8/{name}").tobytes() for name in ("graph", "constants"))
                return Int8Engine(graph, constants, threads)
    from wsiseg.models.storage import load_network
    from wsiseg.models.torch_engine import TorchEngine

    return TorchEngine(load_network(model), device)
