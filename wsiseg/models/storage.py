"""Saving and loading a network's weights. Nothing is ever unpickled."""

from pathlib import Path

import safetensors.torch
from torch import nn

from wsiseg.errors import UsageError
from wsiseg.models.card import Card, Model, write_model
from wsiseg.models.networks import NETWORKS
from wsiseg.models.program import Program


def save_model(path: Path, network: nn.Module, card: Card, program: Program) -> None:
    """Kernels are stored in half precision."""
    state = network.state_dict().items()
    tensors = {name: (value.half() if value.ndim > 1 else value).cpu().contiguous().numpy() for name, value in state}
    write_model(path, tensors, card, program)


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
