"""The papers' foreground losses, and the whole training objective."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from wsiseg.training.recipe import Loss


def _mean(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum() / weight.sum().clamp(min=1)


def _entropy(logit: Tensor, truth: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logit, truth, reduction="none")


def _tversky_index(logit: Tensor, truth: Tensor, weight: Tensor, beta: float) -> Tensor:
    """TP / (TP + beta FP + (1 - beta) FN), which is Dice at beta = 0.5."""
    found, truth = logit.sigmoid() * weight, truth * weight
    hits = (found * truth).sum()
    return (hits + 1) / (hits + beta * (found.sum() - hits) + (1 - beta) * (truth.sum() - hits) + 1)


def cross_entropy(logit: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    return _mean(_entropy(logit, truth), weight)


def weighted_cross_entropy(logit: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    """Both classes carry half of the batch's weight."""
    share = _mean(truth, weight).clamp(0.02, 0.98)
    return cross_entropy(logit, truth, weight * (truth / share + (1 - truth) / (1 - share)))


def dice(logit: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    return 1 - _tversky_index(logit, truth, weight, beta=0.5)


def focal(logit: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    """Gamma is 2."""
    return _mean((logit.sigmoid() - truth).square() * _entropy(logit, truth), weight)


def tversky(logit: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    return 1 - _tversky_index(logit, truth, weight, beta=0.3)


def cross_entropy_dice(logit: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    return cross_entropy(logit, truth, weight) + dice(logit, truth, weight)


def dsredn(logit: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    """alpha (1 - DI) ** gamma. The paper gives only ranges; alpha 0.75, beta 0.4 and gamma 1.5 lie within them."""
    return 0.75 * torch.pow(1 - _tversky_index(logit, truth, weight, beta=0.4), 1.5)


LOSSES: dict[Loss, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "cross-entropy": cross_entropy,
    "weighted-cross-entropy": weighted_cross_entropy,
    "dice": dice,
    "focal": focal,
    "tversky": tversky,
    "cross-entropy-dice": cross_entropy_dice,
    "dsredn": dsredn,
}


def objective(maps: Tensor, targets: Tensor, loss: Loss) -> Tensor:
    """Loss of (N, 4, H, W) maps against (N, 6, H, W) targets: the maps, then the weights of pixels and of offsets."""
    maps = maps.float().contiguous()
    foreground, depth, weight, offset_weight = targets[:, 0], targets[:, 3], targets[:, 4], targets[:, 5]
    offset_error = (maps[:, 1:3] - targets[:, 1:3]).abs().sum(1)
    return (
        LOSSES[loss](maps[:, 0], foreground, weight)
        + cross_entropy(maps[:, 3], depth, weight)
        + _mean(offset_error, offset_weight)
    )


def type_loss(logits: Tensor, types: Tensor) -> Tensor:
    """Cross-entropy of (N, types, H / 4, W / 4) logits against shares that already carry each place's weight."""
    return -(logits.float().log_softmax(1) * types).sum() / types.sum().clamp(min=1)
