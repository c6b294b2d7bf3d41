"""The choices that hold for every slide of a run."""

import math

from pydantic import BaseModel

from wsiseg.models.card import Model
from wsiseg.settings import Settings, Stain


class Method(BaseModel, frozen=True):
    """How every slide of a run is segmented."""

    model: str
    checksum: str
    stain: Stain
    refine: bool
    tile_size: int
    halo: int

    @classmethod
    def of(cls, model: Model, settings: Settings) -> Method:
        needs = model.card.needs
        return cls(
            model=model.source,
            checksum=model.checksum,
            stain=settings.stain if model.card.macenko else "off",
            refine=settings.refine,
            tile_size=settings.tile_size or needs.tile_size,
            halo=math.ceil(needs.halo * max(0.5 / model.card.mpp, 1)),
        )
