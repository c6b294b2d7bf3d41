"""Model files of format 1, which wsiseg 0.1 and 0.2 wrote. Their `compact` has no types, and its int8 form is an
OpenVINO graph."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from wsiseg.models.engine import Engine

GRAPH, CONSTANTS = "int8/graph", "int8/constants"


def upgraded_card(card: dict[str, Any]) -> dict[str, Any]:
    return card | {"architecture": "compact-untyped"} if card["architecture"] == "compact" else card


def stored_engine(tensors: Mapping[str, NDArray[Any]], threads: int) -> Engine:
    """Runs the stored graph as far as its head, so that the nuclei stay exactly as they were."""
    from wsiseg.models.int8_engine import Int8Engine
    from wsiseg.models.openvino_runtime import openvino
    from wsiseg.nuclei.stain import normalised_density

    class StoredEngine(Int8Engine):
        def _input(self, rgb: NDArray[np.uint8], matrix: NDArray[np.float32], is_ihc: bool) -> NDArray[Any]:
            return normalised_density(rgb, matrix)

    stored = openvino.Core().read_model(tensors[GRAPH].tobytes(), tensors[CONSTANTS].tobytes())
    head = [node for node in stored.get_ordered_ops() if node.get_type_name() == "Add"][-1]
    return StoredEngine(openvino.Model([head], stored.get_parameters()), threads)
