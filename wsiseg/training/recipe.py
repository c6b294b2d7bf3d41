"""A recipe: everything that decides what a training run produces."""

import operator
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from wsiseg.errors import UsageError
from wsiseg.models.architectures import Architecture
from wsiseg.models.card import Card, Model
from wsiseg.settings import Strict, load

Loss = Literal["cross-entropy", "weighted-cross-entropy", "dice", "focal", "tversky", "cross-entropy-dice", "dsredn"]


class Source(Strict):
    """One labelled set, as a folder below the data folder."""

    folder: str = "."
    share: float = Field(default=1.0, gt=0)
    credit: str = "the user's own labels"
    licence: str = "not stated"


class Recipe(Strict):
    """The defaults train `compact` from scratch in a few minutes."""

    architecture: Architecture = "compact"
    mpp: float = Field(default=0.5, ge=0.1, le=1)
    licence: str = "follows its training data"
    sources: tuple[Source, ...] = (Source(),)
    macenko: bool = True

    steps: int = Field(default=5000, ge=1)
    batch: int = Field(default=8, ge=2)
    crop: int = Field(default=128, ge=32, multiple_of=16)
    loss: Loss = "cross-entropy-dice"
    optimiser: Literal["adamw", "adam"] = "adamw"
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    learning_rate: float = Field(default=4e-3, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    gradient_limit: float = Field(default=2, gt=0)
    freeze_statistics: bool = False
    seed: int = 0

    jitter: bool = True
    brown_share: float = Field(default=0.06, ge=0, le=1)
    artefact_share: float = Field(default=0.2, ge=0, le=1)
    # Not written out when 0, so that a recipe without them keeps the identity that its checkpoints carry.
    frozen_share: float = Field(default=0, ge=0, le=1, exclude_if=operator.not_)
    faded_share: float = Field(default=0, ge=0, le=1, exclude_if=operator.not_)


def _fine_tuning(card: Card) -> dict[str, Any]:
    """The defaults for carrying on from a trained model. The new model keeps its terms."""
    kept = {"architecture": card.architecture, "mpp": card.mpp, "macenko": card.macenko, "licence": card.licence}
    sized = {name: card.recipe[name] for name in ("batch", "crop") if name in card.recipe}
    return kept | sized | {"steps": 1000, "learning_rate": 5e-4, "weight_decay": 0, "freeze_statistics": True}


def load_recipe(file: Path | None, steps: int | None, start: Model | None) -> Recipe:
    if start and not start.path:
        raise UsageError(f"--from {start.name}: it has no network to train. Start from compact, for one.")
    recipe = load(Recipe, file, {"steps": steps}, _fine_tuning(start.card) if start else None)
    if start and recipe.architecture != start.card.architecture:
        raise UsageError(
            f"{file}: trains {recipe.architecture}, but --from gives {start.card.architecture}. Change one."
        )
    return recipe
