"""A recipe: everything that decides what a training run produces."""

from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from wsiseg.errors import UsageError
from wsiseg.models.architectures import Architecture
from wsiseg.models.card import Card, DataCredit, Model
from wsiseg.settings import Strict, load

Loss = Literal["cross-entropy", "weighted-cross-entropy", "dice", "focal", "tversky", "cross-entropy-dice", "dsredn"]


class Source(Strict):
    """One labelled set, as a folder below the data folder."""

    folder: str = "."
    share: float = Field(default=1.0, gt=0)
    credit: str = "the user's own labels"
    licence: str = "not stated"
    types_only: bool = False
    hold_out: tuple[str, ...] = ()


class Recipe(Strict):
    """The defaults train a `compact` from scratch in a few minutes."""

    architecture: Architecture = "compact"
    mpp: float = Field(default=0.5, ge=0.1, le=1)
    licence: str = "follows its training data"
    sources: tuple[Source, ...] = (Source(),)
    macenko: bool = True
    pruned_from: str | None = None
    teacher: str | None = None

    steps: int = Field(default=5000, ge=1)
    batch: int = Field(default=8, ge=2)
    showings: int = Field(default=1, ge=1, le=8)
    crop: int = Field(default=128, ge=32, multiple_of=16)
    loss: Loss = "cross-entropy-dice"
    type_weight: float = Field(default=0.25, ge=0)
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
    frozen_share: float = Field(default=0, ge=0, le=1)
    faded_share: float = Field(default=0, ge=0, le=1)

    @property
    def outline_shares(self) -> dict[str, float]:
        """By folder, how much each source counts when outlines are judged."""
        return {source.folder: source.share * (not source.types_only) for source in self.sources}

    @model_validator(mode="after")
    def _whole_showings(self) -> Self:
        if self.batch % self.showings:
            raise ValueError("batch must be a multiple of showings")
        return self


def data_credits(recipe: Recipe, images: Mapping[str, int]) -> list[DataCredit]:
    """`images` counts each source's training images by its folder."""
    return [
        DataCredit(
            name=PurePath(source.folder).name or "own data",
            credit=source.credit,
            licence=source.licence,
            images=images.get(source.folder, 0),
        )
        for source in recipe.sources
    ]


def _fine_tuning(card: Card) -> dict[str, Any]:
    """The defaults for carrying on from a trained model. The new model keeps its terms."""
    kept = {"architecture": card.architecture, "mpp": card.mpp, "macenko": card.macenko, "licence": card.licence}
    # A recipe that shows each crop several times was sized for a GPU.
    fits_cpu = card.recipe.get("showings", 1) == 1
    sized = {name: card.recipe[name] for name in ("batch", "crop") if fits_cpu and name in card.recipe}
    return kept | sized | {"steps": 1000, "learning_rate": 5e-4, "weight_decay": 0, "freeze_statistics": True}


def load_recipe(file: Path | None, steps: int | None, start: Model | None) -> Recipe:
    if start and not start.path:
        raise UsageError(f"--from {start.name}: it has no network to train. Start from compact, for one.")
    recipe = load(Recipe, file, {"steps": steps}, _fine_tuning(start.card) if start else None)
    if start and recipe.architecture == start.card.architecture.partition("-")[0]:
        return recipe.model_copy(update={"architecture": start.card.architecture})
    if start and recipe.architecture != start.card.architecture:
        raise UsageError(
            f"{file}: trains {recipe.architecture}, but --from gives {start.card.architecture}. Change one."
        )
    return recipe
