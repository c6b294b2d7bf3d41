"""A network in training, and a trained one that it learns to imitate."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from wsiseg.models.architectures import FEATURE_PX, FEATURES, STRIDE
from wsiseg.models.card import Model
from wsiseg.models.storage import load_network
from wsiseg.training.batches import Tensors, turned
from wsiseg.training.losses import objective, type_loss
from wsiseg.training.recipe import Recipe

# (targets, types), as in a batch.
Lesson = tuple[Tensor, Tensor]


class Learner(nn.Module):
    """A network, and the linear map from its features to `types` logits if there are any."""

    def __init__(self, network: nn.Module, types: int) -> None:
        super().__init__()
        self.network = network
        self.classifier = nn.Conv2d(FEATURES, types, 1) if types else None

    @classmethod
    def of(cls, model: Model) -> "Learner":
        """A trained model. Its types stay as they are, and hold its features in place."""
        learner = cls(load_network(model), len(model.card.types))
        if learner.classifier:
            weights = torch.tensor(model.card.classifier)
            learner.classifier.load_state_dict({"bias": weights[:, 0], "weight": weights[:, -FEATURES:, None, None]})
            learner.classifier.requires_grad_(False)
        return learner

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """(maps, the types' logits)"""
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=_has_fast_bfloat16(inputs.device.type)):
            maps, features = self.network(inputs)
            logits = self.classifier(features).float() if self.classifier else None
        return maps.float().contiguous(), logits

    def loss(self, batch: Tensors, recipe: Recipe, lesson: Lesson | None = None) -> Tensor:
        maps, logits = self(batch[0])

        def against(targets: Tensor, types: Tensor) -> Tensor:
            outlines = objective(maps, targets, recipe.loss)
            return outlines if logits is None else outlines + recipe.type_weight * type_loss(logits, types)

        by_labels = against(*batch[1:])
        return by_labels if lesson is None else by_labels.lerp(against(*lesson), recipe.teacher_share)


class Tutor:
    """What a teacher makes of each crop, as targets. `zoom` is the crops' pixel size over the teacher's."""

    def __init__(self, teacher: Learner, zoom: float, device: torch.device) -> None:
        self._teacher = teacher.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        self._zoom = zoom

    @torch.no_grad()
    def lesson(self, inputs: Tensor, step: int) -> Lesson:
        """The teacher sees the crops turned another way at each step, so that over time its errors average out."""
        size, way = inputs.shape[2], step % 4
        own_size = round(size * self._zoom / STRIDE) * STRIDE
        shown = _resized(inputs, own_size).flip([axis for bit, axis in ((1, 3), (2, 2)) if way & bit])
        maps, logits = self._teacher(shown.contiguous(memory_format=torch.channels_last))
        _, maps, shares = turned((shown, maps, maps[:, :0] if logits is None else logits.softmax(1)), way)

        foreground, depth = maps[:, :1].sigmoid(), maps[:, 3:].sigmoid()
        targets = _resized(torch.cat([foreground, maps[:, 1:3] * (size / own_size), depth], 1), size)
        inside = targets[:, :1].square()
        cells = size // FEATURE_PX
        types = _resized(inside, cells) * (0 if logits is None else _resized(shares, cells))
        return torch.cat([targets, torch.ones_like(inside), inside], 1), types


def _resized(images: Tensor, size: int) -> Tensor:
    if size == images.shape[2]:
        return images
    if size < images.shape[2]:
        return functional.interpolate(images, size, mode="bilinear", antialias=True)
    return functional.interpolate(images, size, mode="bicubic")


@cache
def _has_fast_bfloat16(device: str) -> bool:
    """Where it is only emulated, as on a T4, it is slower than full precision."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
