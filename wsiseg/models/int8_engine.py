"""Inference in int8 on the CPU, through OpenVINO."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wsiseg.models.architectures import STRIDE
from wsiseg.models.openvino_runtime import openvino, ops
from wsiseg.nuclei.stain import normalised_density

# OpenVINO's bindings set themselves up on first use. Two threads that do so at once can deadlock on the GIL.
_FIRST_USE = threading.Lock()


def shuffle(head: Any) -> Any:
    """Pixel shuffle and the turn to channels-last as one transposition, several times faster than DepthToSpace."""
    rows = ops.reshape(head, np.array([2, 6, 0, 0], np.int64), special_zero=True)
    return ops.transpose(rows, np.array([2, 0, 3, 1], np.int64))


def _request(graph: bytes, constants: bytes, threads: int) -> Any:
    core = openvino.Core()
    stored = core.read_model(graph, constants)
    # Some model files end in a slower form of the shuffle, so all that follows the head's bias is replaced.
    head = [node for node in stored.get_ordered_ops() if node.get_type_name() == "Add"][-1]
    model = openvino.Model([shuffle(head)], stored.get_parameters())
    options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    return core.compile_model(model, "CPU", options).create_infer_request()


class Int8Engine:
    """It needs no torch, and its integer sums do not depend on the tile's size."""

    def __init__(self, graph: bytes, constants: bytes, threads: int) -> None:
        with _FIRST_USE:
            self._request = _request(graph, constants, threads)
            self(np.zeros((STRIDE, STRIDE, 3), np.uint8), np.eye(3, dtype=np.float32))

    def __call__(self, rgb: NDArray[np.uint8], matrix: NDArray[np.float32]) -> NDArray[np.float32]:
        density = normalised_density(rgb, matrix)[None]
        maps: NDArray[np.float32] = self._request.infer([density], share_inputs=True, share_outputs=True)[0]
        return maps.reshape(rgb.shape)
