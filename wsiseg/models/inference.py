"""Running a model: pixels and a stain matrix in, maps out."""

import threading
from functools import lru_cache

import safetensors.numpy

from wsiseg.models import format_1
from wsiseg.models.card import Model, find_model
from wsiseg.models.engine import Engine


def engine_for(model: Model, device: str, threads: int) -> Engine:
    """The engine for a model, kept for the next tile. `threads` of 0 means every core."""
    return _engine(model.source, model.checksum, device, threads, threading.get_ident())


@lru_cache(maxsize=32)
def _engine(source: str, _checksum: str, device: str, threads: int, _thread: int) -> Engine:
    model = find_model(source)
    if device == "cpu":
        from wsiseg.models.int8_engine import FIRST_USE, Int8Engine
        from wsiseg.models.int8_graph import build_graph

        with FIRST_USE:
            tensors = safetensors.numpy.load_file(str(model.path))
            if model.program:
                return Int8Engine(build_graph(model.program, tensors), threads)
            if format_1.GRAPH in tensors:
                return format_1.stored_engine(tensors, threads)
    from wsiseg.models.storage import load_network
    from wsiseg.models.torch_engine import TorchEngine

    return TorchEngine(load_network(model), device)
