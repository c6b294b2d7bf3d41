"""R-SNN's unpooling as an OpenVINO operation on bytes, as OpenVINO has none."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wsiseg.models.openvino_runtime import openvino
from wsiseg.nuclei.jit import jit


class Unpool(openvino.Op):  # type: ignore[misc]
    """Takes (1, C, H / 2, W / 2) values and the (1, C, H, W) bytes that were pooled."""

    def __init__(self, inputs: list[Any]) -> None:
        super().__init__(self, inputs)

    def validate_and_infer_types(self) -> None:
        self.set_output_type(0, self.get_input_element_type(0), self.get_input_partial_shape(1))

    def clone_with_new_inputs(self, inputs: list[Any]) -> Unpool:
        return Unpool(inputs)

    def visit_attributes(self, _visitor: Any) -> bool:
        return True

    def has_evaluate(self) -> bool:
        return True

    def evaluate(self, outputs: list[Any], inputs: list[Any]) -> bool:
        outputs[0].shape = inputs[1].shape
        unpool(inputs[0].data[0], inputs[1].data[0], outputs[0].data[0])
        return True


@jit
def unpool(values: NDArray[np.uint8], pooled_from: NDArray[np.uint8], result: NDArray[np.uint8]) -> None:
    """Put each value where its square of four had its first maximum, and 0 in the other three places."""
    for channel in range(values.shape[0]):
        for y in range(values.shape[1]):
            upper, lower, row = pooled_from[channel, 2 * y], pooled_from[channel, 2 * y + 1], values[channel, y]
            above, below = result[channel, 2 * y], result[channel, 2 * y + 1]
            for x in range(len(row)):
                a, b, c, d = upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1]
                is_upper = max(a, b) >= max(c, d)
                above[2 * x], above[2 * x + 1] = row[x] * (is_upper & (a >= b)), row[x] * (is_upper & (a < b))
                below[2 * x], below[2 * x + 1] = row[x] * (~is_upper & (c >= d)), row[x] * (~is_upper & (c < d))
