"""Inference in int8 on the CPU, through OpenVINO."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wsiseg.models.architectures import STRIDE
from wsiseg.models.engine import Maps
from wsiseg.models.int8_graph import INPUT_STEP, INPUT_ZERO, USED_MAPS
from wsiseg.models.openvino_runtime import openvino
from wsiseg.nuclei.jit import jit
from wsiseg.nuclei.stain import DENSITY_TABLE

# OpenVINO's bindings set themselves up on first use. Two threads that do so at once can deadlock on the GIL.
FIRST_USE = threading.RLock()


class Int8Engine:
    """It needs no torch, and its integer sums do not depend on the tile's size."""

    def __init__(self, graph: Any, threads: int) -> None:
        options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        with FIRST_USE:
            self._request = openvino.Core().compile_model(graph, "CPU", options).create_infer_request()
            self(np.zeros((STRIDE, STRIDE, 3), np.uint8), np.eye(3, dtype=np.float32), False)

    def __call__(self, rgb: NDArray[np.uint8], matrix: NDArray[np.float32], is_ihc: bool) -> Maps:
        inputs = [self._input(rgb, matrix, is_ihc)[None]]
        squares, *features = self._request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
        pixels = squares[0] if squares.shape[1] == USED_MAPS else _unshuffled(squares[0])
        return Maps(pixels, features[0][0] if features else None)

    def _input(self, rgb: NDArray[np.uint8], matrix: NDArray[np.float32], is_ihc: bool) -> NDArray[Any]:
        # For each channel and value, what it adds to each normalised channel.
        shares = matrix.T[:, None, :] * (DENSITY_TABLE / np.float32(INPUT_STEP))[:, None]
        return _as_bytes(rgb, np.ascontiguousarray(shares, np.float32), INPUT_ZERO + round(is_ihc / INPUT_STEP))


@jit
def _as_bytes(rgb: NDArray[np.uint8], shares: NDArray[np.float32], assay: int) -> NDArray[np.uint8]:
    height, width = rgb.shape[:2]
    planes = np.full((4, height + 2, width + 2), INPUT_ZERO, np.uint8)
    planes[3, 1:-1, 1:-1] = assay
    zero, lowest, highest = np.float32(INPUT_ZERO + 0.5), np.float32(0), np.float32(255)
    for y in range(height):
        for x in range(width):
            red, green, blue = rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2]
            for channel in range(3):
                counts = zero + shares[0, red, channel] + shares[1, green, channel] + shares[2, blue, channel]
                planes[channel, y + 1, x + 1] = np.int32(min(max(counts, lowest), highest))
    return planes


@jit
def _unshuffled(squares: NDArray[np.float32]) -> NDArray[np.float32]:
    """(3, H, W) from (12, H / 2, W / 2), whose channels are (row, column, map) in each square of four pixels."""
    rows, columns = squares.shape[1:]
    maps = np.empty((USED_MAPS, 2 * rows, 2 * columns), np.float32)
    for index in range(USED_MAPS):
        for y in range(2 * rows):
            first = 2 * USED_MAPS * (y % 2) + index
            left, right, row = squares[first, y // 2], squares[first + USED_MAPS, y // 2], maps[index, y]
            for x in range(columns):
                row[2 * x], row[2 * x + 1] = left[x], right[x]
    return maps
