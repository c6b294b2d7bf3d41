"""From a program and its weights to an OpenVINO graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wsiseg.models.architectures import FEATURE_STEP
from wsiseg.models.openvino_runtime import openvino, ops
from wsiseg.models.program import Program, Step
from wsiseg.models.unpooling import Unpool
from wsiseg.nuclei.jit import jit
from wsiseg.nuclei.stain import MAX_DENSITY

# Seven bits: with eight, processors without VNNI saturate their 16-bit sums and give other nuclei.
WEIGHT_LIMIT = 63
BATCH_NORM_EPSILON = 1e-5
# An input byte of `INPUT_ZERO` stands for 0, and each further count for `INPUT_STEP`.
INPUT_STEP = 1 / 80
INPUT_ZERO = 255 - round(MAX_DENSITY / INPUT_STEP)
# Of a network's four maps, the last serves only training.
USED_MAPS = 3

Weights = Mapping[str, NDArray[Any]]


def build_graph(program: Program, weights: Weights) -> Any:
    """It takes (1, 4, H + 2, W + 2) bytes with a border of `INPUT_ZERO`.

    A U-Net's maps come as (1, 12, H / 2, W / 2). Inputs and outputs have their channels first, since OpenVINO
    otherwise rearranges each twice.
    """
    source = ops.parameter([1, 4, -1, -1], np.uint8)
    made: list[Any] = []
    outputs = []
    for step in program:
        inputs = [made[place] for place in step.inputs]
        match step.operation:
            case "input":
                value = _from_bytes(source, 255 * INPUT_STEP)
            case "convolve":
                value = _convolved(inputs[0], step, weights, is_first=step.inputs == (0,))
            case "add":
                value = ops.add(*inputs)
            case "join":
                value = ops.concat(inputs, 1)
            case "double":
                value = _doubled(inputs[0])
            case "pool":
                value = ops.max_pool(inputs[0], [2, 2], [1, 1], [0, 0], [0, 0], [2, 2]).output(0)
            case "unpool":
                limits = [program[place].limit or 0 for place in step.inputs]
                spread = Unpool([_as_bytes(*pair).output(0) for pair in zip(inputs, limits, strict=True)])
                value = _from_bytes(spread, limits[0])
            case "maps":
                outputs.append(value := inputs[0])
            case "features":
                outputs.append(value := _as_bytes(inputs[0], 255 * FEATURE_STEP))
        made.append(_rounded(value, step.limit, step.limit) if step.limit else value)
    return openvino.Model(outputs, [source])


def _rounded(value: Any, limit: float, new_limit: float) -> Any:
    """To 256 steps from 0 to `limit`, which become steps from 0 to `new_limit`."""
    return ops.fake_quantize(value, *map(np.float32, (0, limit, 0, new_limit)), 256)


def _as_bytes(value: Any, limit: float) -> Any:
    return ops.convert(_rounded(value, limit, 255), np.uint8)


def _from_bytes(value: Any, limit: float) -> Any:
    return _rounded(ops.convert(value, np.float32), 255, limit)


def _doubled(value: Any) -> Any:
    scales = np.array([1, 1, 2, 2], np.float32)
    return ops.interpolate(
        value, scales, "nearest", "scales", coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    )


def _folded(step: Step, weights: Weights) -> tuple[NDArray[Any], NDArray[Any]]:
    """(kernel, bias) of a convolution with its batch normalisation."""
    kernel = weights[f"{step.convolution}.weight"].astype(np.float32)
    bias = weights.get(f"{step.convolution}.bias", np.zeros(len(kernel), np.float32))
    if step.batch_norm:
        gain, shift, mean, variance = (
            weights[f"{step.batch_norm}.{name}"] for name in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + BATCH_NORM_EPSILON)
        return kernel * gain[:, None, None, None], (bias - mean) * gain + shift
    # A head's channels are (map, place in the square). Keep the used maps, in the order (place, map).
    used = np.arange(len(kernel)).reshape(USED_MAPS + 1, -1)[:USED_MAPS].T.ravel()
    return kernel[used], bias[used]


def _whole_numbers(kernel: NDArray[np.float32]) -> NDArray[np.int8]:
    """Round so that the errors of neighbouring weights cancel, as neighbouring pixels are much alike."""
    taps = kernel.shape[2] * kernel.shape[3]
    groups = kernel.reshape(-1, taps if taps > 1 else kernel.shape[1])
    return _rounded_by_rows(np.ascontiguousarray(groups, np.float32)).reshape(kernel.shape)


@jit
def _rounded_by_rows(rows: NDArray[np.float32]) -> NDArray[np.int8]:
    """Each row keeps its sum to within a half. The values that were nearest to going the other way do so."""
    counts = np.empty(rows.shape, np.int8)
    for i in range(len(rows)):
        error = 0.0
        for j in range(rows.shape[1]):
            counts[i, j] = np.rint(rows[i, j])
            error += rows[i, j] - counts[i, j]
        sign = 1 if error > 0 else -1
        for _ in range(round(abs(error))):
            nearest = 0
            for j in range(rows.shape[1]):
                if sign * (rows[i, j] - counts[i, j]) > sign * (rows[i, nearest] - counts[i, nearest]):
                    nearest = j
            counts[i, nearest] += sign
    return counts


def _convolved(value: Any, step: Step, weights: Weights, is_first: bool) -> Any:
    kernel, bias = _folded(step, weights)
    scale = np.abs(kernel).max((1, 2, 3), keepdims=True).clip(1e-8) / np.float32(WEIGHT_LIMIT)
    counts = _whole_numbers(kernel / scale)
    padding = [(kernel.shape[2] - 1) // 2] * 2
    if is_first:  # The input has its border already, and a channel that not every network takes.
        counts, padding = np.pad(counts, [(0, 0), (0, 4 - counts.shape[1]), (0, 0), (0, 0)]), [0, 0]
        bias = bias - (counts * scale).sum((1, 2, 3)) * np.float32(INPUT_ZERO * INPUT_STEP)
    rounded = ops.multiply(ops.convert(ops.constant(counts), np.float32), scale)
    result = ops.convolution(value, rounded, [step.stride] * 2, padding, padding, [1, 1])
    return ops.add(result, bias.astype(np.float32).reshape(1, -1, 1, 1))
