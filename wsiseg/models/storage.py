"""Saving and loading a network's weights. Nothing is ever unpickled."""

from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from wsiseg import files
from wsiseg.errors import UsageError
from wsiseg.models.card import Card, Model
from wsiseg.models.networks import NETWORKS


def save_model(path: Path, network: nn.Module, card: Card, int8: tuple[bytes, bytes] | None = None) -> None:
    """Write kernels in half precision, and beside them the int8 (graph, constants) if there are any."""
    state = network.state_dict().items()
    tensors = {name: (value.half() if value.ndim > 1 else value).cpu().contiguous() for name, value in state}
    for name, content in zip(("int8/graph", "int8/constants"), int8 or (), strict=False):
        tensors[name] = torch.frombuffer(bytearray(content), dtype=torch.uint8)
    files.write(path, safetensors.torch.save(tensors, {"wsiseg": card.model_dump_json()}))


def load_network(model: Model) -> nn.Module:
    """The network in full precision, ready for inference."""
    if model.path is None:
        raise UsageError(f"{model.name} has no network. Choose another model.")
    network = NETWORKS[model.card.architecture]()
    tensors = safetensors.torch.load_file(model.path)
    try:
        network.load_state_dict({name: value for name, value in tensors.items() if not name.startswith("int8/")})
    except RuntimeError as error:
        raise UsageError(f"{model.path}: its weights do not fit its architecture. Train or copy it again.") from error
    return network.eval()
