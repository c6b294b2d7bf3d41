"""Turns a trained `compact` network into an int8 OpenVINO graph by tracing it, so that it is defined only once."""

import copy
import operator
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.nn import functional

from wsiseg.models.int8_engine import shuffle
from wsiseg.models.openvino_runtime import openvino, ops
from wsiseg.models.torch_engine import fold_batch_norms
from wsiseg.nuclei.stain import MAX_DENSITY

# Seven bits: with eight, processors without VNNI saturate their 16-bit sums and give other nuclei.
WEIGHT_LIMIT = 63
CLIPPED_SHARE = 5e-5
INPUT_STEP = (MAX_DENSITY + 0.2) / 255
INPUT_ZERO = 16
ADDS = (operator.add, torch.add)
# The head's channels in the order (row, column, map) of a 2 x 2 block, without the map that only training needs.
HEAD_CHANNELS = [4 * index + place for place in range(4) for index in range(3)]


class _Ranges(fx.Interpreter):
    """Records a high percentile of every activation."""

    def __init__(self, traced: fx.GraphModule) -> None:
        super().__init__(traced)
        self.highs: dict[str, list[float]] = {}

    def run_node(self, n: fx.Node) -> Any:
        value = super().run_node(n)
        clipped = int(value.numel() * CLIPPED_SHARE)
        self.highs.setdefault(n.name, []).append(float(value.flatten().topk(clipped + 1).values[-1]))
        return value


def quantise(network: nn.Module, batches: Iterable[torch.Tensor]) -> tuple[bytes, bytes]:
    """(graph, constants) in OpenVINO's IR, mapping (1, H, W, 3) optical density to (H / 2, 2, W / 2, 6) maps."""
    traced = fx.symbolic_trace(fold_batch_norms(copy.deepcopy(network)))
    ranges = _Ranges(traced)
    with torch.no_grad():
        for batch in batches:
            ranges.run(batch)

    source = ops.parameter([1, -1, -1, 3], np.float32)
    made: dict[Any, Any] = {}
    for node in traced.graph.nodes:
        inputs = [made[argument] for argument in node.all_input_nodes]
        layer = traced.get_submodule(node.target) if node.op == "call_module" else None
        high = max(float(np.percentile(ranges.highs[node.name], 90)), 1e-3)
        if node.op == "placeholder":
            planes = ops.transpose(source, np.array([0, 3, 1, 2], np.int64))
            made[node] = _to_bytes(planes, -INPUT_ZERO * INPUT_STEP, (255 - INPUT_ZERO) * INPUT_STEP)
        elif isinstance(layer, nn.Conv2d):
            is_head = any(user.target is functional.pixel_shuffle for user in node.users)
            made[node] = _convolution(inputs[0], layer, HEAD_CHANNELS if is_head else slice(None))
        elif isinstance(layer, nn.ReLU):
            made[node] = _to_bytes(ops.relu(inputs[0]), 0, high)
        elif node.target in ADDS:
            made[node] = _to_bytes(ops.add(*inputs), 0, high)
        elif node.target is functional.interpolate:
            made[node] = ops.interpolate(
                inputs[0], np.array([1, 1, 2, 2], np.float32), "nearest", "scales",
                coordinate_transformation_mode="asymmetric", nearest_mode="floor",
            )  # fmt: skip
        elif node.target is functional.pixel_shuffle:
            made[node] = shuffle(inputs[0])
        elif node.op == "output":
            model = openvino.Model(inputs, [source])
        else:
            raise NotImplementedError(f"no int8 form of {node.format_node()}")
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, "graph.xml")
        openvino.save_model(model, graph, compress_to_fp16=False)
        return graph.read_bytes(), graph.with_suffix(".bin").read_bytes()


def _to_bytes(value: Any, low: float, high: float) -> Any:
    return ops.fake_quantize(value, *map(np.float32, (low, high, low, high)), 256)


def _convolution(value: Any, layer: nn.Conv2d, channels: list[int] | slice) -> Any:
    assert layer.bias is not None
    weight, bias = layer.weight.detach().numpy()[channels], layer.bias.detach().numpy()[channels]
    step = np.abs(weight).max((1, 2, 3), keepdims=True).clip(1e-8) / np.float32(WEIGHT_LIMIT)
    kernel = ops.multiply(ops.convert(ops.constant(np.rint(weight / step).astype(np.int8)), np.float32), step)
    result = ops.convolution(value, kernel, layer.stride, layer.padding, layer.padding, [1, 1])
    return ops.add(result, bias.reshape(1, -1, 1, 1))
