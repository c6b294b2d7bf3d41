"""A recipe: everything that decides what a training run produces."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Loss = Literal["cross-entropy", "weighted-cross-entropy", "dice", "focal", "tversky", "cross-entropy-dice", "dsredn"]


class Source(BaseModel):
    """One labelled set, as a folder below the data folder."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    folder: str = "."
    share: float = Field(default=1.0, gt=0)
    credit: str = "the user's own labels"
    licence: str = "not stated"


class Recipe(BaseModel):
    """The defaults train `compact` from scratch in a few minutes."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    architecture: Literal["compact", "rsnn", "dsredn"] = "compact"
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
    freeze_statistics: bool = False
    seed: int = 0

    jitter: bool = True
    brown_share: float = Field(default=0.06, ge=0, le=1)
    artefact_share: float = Field(default=0.2, ge=0, le=1)
