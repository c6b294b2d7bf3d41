"""A network in training."""

from functools import cache

import torch
from torch import Tensor, nn

from wsiseg.models.architectures import FEATURES
from wsiseg.models.card import Card, Model
from wsiseg.models.storage import load_network
from wsiseg.training.batches import Tensors
from wsiseg.training.losses import objective, type_loss
from wsiseg.training.recipe import Recipe


class Learner(nn.Module):
    """A network, and the linear map from its features to `types` logits if there are any."""

    def __init__(self, network: nn.Module, types: int) -> None:
        super().__init__()
        self.network = network
        self.classifier = nn.Conv2d(FEATURES, types, 1) if types else None

    @classmethod
    def of(cls, model: Model) -> Learner:
        """A trained model. Its types stay as they are, and hold its features in place."""
        learner = cls(load_network(model), len(model.card.types))
        learner.take_classifier(model.card)
        if learner.classifier:
            learner.classifier.requires_grad_(False)
        return learner

    def take_classifier(self, card: Card) -> None:
        if self.classifier:
            weights = torch.tensor(card.classifier)
            self.classifier.load_state_dict({"bias": weights[:, 0], "weight": weights[:, -FEATURES:, None, None]})

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """(maps, the types' logits)"""
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=_has_fast_bfloat16(inputs.device.type)):
            maps, features = self.network(inputs)
            logits = self.classifier(features) if self.classifier else None
        return maps, logits

    def loss(self, batch: Tensors, recipe: Recipe) -> Tensor:
        inputs, targets, types = batch
        maps, logits = self(inputs)
        outlines = objective(maps, targets, recipe.loss)
        return outlines if logits is None else outlines + recipe.type_weight * type_loss(logits, types)


@cache
def _has_fast_bfloat16(device: str) -> bool:
    """Where it is only emulated, as on a T4, it is slower than full precision."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
