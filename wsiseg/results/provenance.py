"""Everything that decides a slide's nuclei."""

from typing import Self

from pydantic import BaseModel

from wsiseg.geometry import Pair
from wsiseg.settings import Assay, Stain

# What a user calls each field.
WORDS = {
    "slide_checksum": "slide content",
    "model_checksum": "model",
    "stain": "--stain",
    "refine": "--refine",
    "tile_size": "--tile-size",
    "mpp": "pixel size",
    "regions_checksum": "regions",
    "assay": "--assay",
}


class Provenance(BaseModel, frozen=True):
    """`assay` is as it was asked for."""

    slide_checksum: str
    model_checksum: str
    stain: Stain
    refine: bool
    tile_size: int
    mpp: Pair
    regions_checksum: str | None
    assay: Assay = "auto"

    def differences(self, other: Self) -> list[str]:
        """What differs, in a user's words."""
        return [word for name, word in WORDS.items() if getattr(self, name) != getattr(other, name)]
