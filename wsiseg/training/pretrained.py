"""A new network's first weights: those of a ResNet that has seen ImageNet, or part of a larger model's."""

from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional

from wsiseg.errors import UsageError
from wsiseg.models.card import Model, find_model
from wsiseg.models.networks import ResNetBlock
from wsiseg.training.learner import Learner

# A ResNet takes brightness, in standard deviations. That falls by about this much for each unit of optical density.
BRIGHTNESS_PER_DENSITY = -2.0
PARTS = {
    "first.0": "conv1", "first.1": "bn1", "second.0": "conv2", "second.1": "bn2",
    "shortcut.0": "downsample.0", "shortcut.1": "downsample.1",
}  # fmt: skip


def load_pretrained(learner: Learner, name: str) -> None:
    if any(isinstance(each, ResNetBlock) for each in learner.modules()):
        _load_resnet(learner.network, Path(name))
    else:
        _load_part(learner, find_model(name))


def _load_part(learner: Learner, model: Model) -> None:
    """Each layer takes the first channels of the model's layer of the same name."""
    larger = Learner.of(model).state_dict() if model.path else {}
    try:
        own = learner.state_dict()
        learner.load_state_dict({name: larger[name][tuple(map(slice, own[name].shape))] for name in own})
    except (LookupError, RuntimeError) as error:
        raise UsageError(
            f"pretrained = {model.name}: it lacks some layers, channels or types of the new network. "
            "Name a larger model of the same kind, or leave the key out of the recipe."
        ) from error


def _load_resnet(network: nn.Module, path: Path) -> None:
    """The file has the layout that timm and torchvision share."""
    blocks = {
        f"layer{stage}.{index}": block
        for stage, layers in enumerate(network.get_submodule("encoder").children(), 1)
        for index, block in enumerate(each for each in layers.children() if isinstance(each, ResNetBlock))
    }
    try:
        stored = safetensors.torch.load_file(path)
        for prefix, block in blocks.items():
            _load(block, stored, {own: f"{prefix}.{theirs}" for own, theirs in PARTS.items()})
        # Our kernel lacks the first row and column, and has a channel for the assay.
        kernel = functional.pad(stored["conv1.weight"][..., 1:, 1:] * BRIGHTNESS_PER_DENSITY, (0, 0, 0, 0, 0, 1))
        _load(network.get_submodule("stem"), stored | {"conv1.weight": kernel}, {"0": "conv1", "1": "bn1"})
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise UsageError(
            f"{path}: not the weights of this architecture's ResNet ({error}). Give the model.safetensors of timm's."
        ) from error


def _load(module: nn.Module, stored: dict[str, Tensor], layers: dict[str, str]) -> None:
    """`layers` gives the stored name of each of the module's layers."""
    names = (name.rpartition(".") for name in module.state_dict())
    module.load_state_dict({f"{layer}.{part}": stored[f"{layers[layer]}.{part}"] for layer, _, part in names})
