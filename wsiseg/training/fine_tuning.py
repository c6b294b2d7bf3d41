"""What keeps fine-tuning from doing harm: staying near the parent, and an honest comparison with it."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import nn

from wsiseg.models.card import Card
from wsiseg.training.decoding import merit

# Half-way between a parent and its child keeps most of what either knows (Wortsman et al., CVPR 2022).
CHILD_SHARE = 0.5
LEAST_GAIN = 0.005
# About the standard error of the difference between two models' PQ, times the root of the number of nuclei.
CHANCE = 0.25


class Verdict(NamedTuple):
    """The child's gain in merit on the held-out labels, and the gain that chance could give."""

    gain: float
    chance: float

    @property
    def is_better(self) -> bool:
        return self.gain > self.chance


@torch.no_grad()
def drawn_back(child: nn.Module, parent: nn.Module) -> None:
    """Move the child's weights part of the way back to its parent's."""
    for own, inherited in zip(child.state_dict().values(), parent.state_dict().values(), strict=True):
        if own.is_floating_point():
            own.lerp_(inherited, 1 - CHILD_SHARE)


def verdict(card: Card, shares: Mapping[str, float]) -> Verdict:
    nuclei = sum(scores["nuclei"] for scores in card.validation.values())
    gain = merit(card.validation, shares) - merit(card.parent_validation, shares)
    return Verdict(gain, max(LEAST_GAIN, CHANCE / max(nuclei, 1) ** 0.5))
