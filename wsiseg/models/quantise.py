"""Turns a trained network into an int8 program by tracing it, so that each network is defined only once."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.nn import functional

from wsiseg.models.architectures import FEATURE_STEP
from wsiseg.models.program import Operation, Program, Step

CLIPPED_SHARE = 5e-5
SAMPLED_VALUES = 400_000
OPERATIONS: dict[Any, Operation] = {
    operator.add: "add",
    torch.add: "add",
    torch.cat: "join",
    functional.interpolate: "double",
    functional.max_pool2d: "pool",
    functional.max_pool2d_with_indices: "pool",
    functional.max_unpool2d: "unpool",
}
# These only pick from or rearrange their first input, which the int8 engine does for itself.
PASSED_THROUGH = (operator.getitem, getattr, functional.pixel_shuffle)


class _Ranges(fx.Interpreter):
    """Records a high percentile of every activation."""

    def __init__(self, traced: fx.GraphModule) -> None:
        super().__init__(traced)
        self._highs: dict[fx.Node, list[float]] = {}

    def run_node(self, n: fx.Node) -> Any:
        value = super().run_node(n)
        if isinstance(value, torch.Tensor) and value.is_floating_point():
            sample = value.permute(0, 2, 3, 1).flatten()[:: value.numel() // SAMPLED_VALUES | 1]
            self._highs.setdefault(n, []).append(float(sample.topk(int(len(sample) * CLIPPED_SHARE) + 1).values[-1]))
        return value

    def limit(self, node: fx.Node) -> float:
        return max(float(np.percentile(self._highs[node], 90)), 1e-3)


def quantise(network: nn.Module, batches: Iterable[torch.Tensor]) -> Program:
    """The network's program, with limits that suit its activations on `batches`."""
    traced = fx.symbolic_trace(network.eval())
    ranges = _Ranges(traced)
    with torch.no_grad():
        for batch in batches:
            ranges.run(batch)

    program: Program = []
    places: dict[fx.Node, int] = {}

    def append(node: fx.Node, step: Step) -> None:
        places[node] = len(program)
        program.append(step)

    def amend(place: int, **changes: Any) -> None:
        program[place] = program[place].model_copy(update=changes)

    for node in traced.graph.nodes:
        inputs = tuple(places[argument] for argument in node.all_input_nodes)
        layer = traced.get_submodule(node.target) if node.op == "call_module" else None
        operation = OPERATIONS.get(node.target)
        if node.op == "placeholder":
            append(node, Step(operation="input"))
        elif node.op == "output":
            program.append(Step(operation="maps", inputs=inputs[:1]))
            if inputs[1:]:
                amend(inputs[1], limit=255 * FEATURE_STEP)
                program.append(Step(operation="features", inputs=inputs[1:]))
        elif isinstance(layer, nn.Conv2d):
            append(node, Step(operation="convolve", inputs=inputs, convolution=node.target, stride=layer.stride[0]))
        elif operation == "unpool":
            pooled = program[inputs[1]].inputs[0]
            append(node, Step(operation=operation, inputs=(inputs[0], pooled)))
        elif operation:
            limit = ranges.limit(node) if operation in ("add", "join") else None
            append(node, Step(operation=operation, inputs=inputs, limit=limit))
        elif isinstance(layer, nn.BatchNorm2d | nn.ReLU) or node.target in PASSED_THROUGH:
            places[node] = inputs[0]
            if isinstance(layer, nn.BatchNorm2d):
                amend(inputs[0], batch_norm=node.target)
            elif isinstance(layer, nn.ReLU):
                amend(inputs[0], limit=ranges.limit(node))
        else:
            raise NotImplementedError(f"no int8 form of {node.format_node()}")
    return program
