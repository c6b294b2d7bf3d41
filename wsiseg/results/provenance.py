"""Everything that decides a slide's nuclei."""

from typing import Self

from pydantic import BaseModel

from wsiseg.geometry import Pair
from wsiseg.settings import Assay, Stain

# The fields that decide the nuclei, and what a user calls each.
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
# The settings whose defaults, and with them the nuclei, may change from one release to the next.
DEFAULTED = ("model", "stain", "refine", "tile_size")


class Provenance(BaseModel, frozen=True):
    """`assay` is as it was asked for. `given` has those of `DEFAULTED` that were not left to their defaults."""

    slide_checksum: str
    model_checksum: str
    stain: Stain
    refine: bool
    tile_size: int
    mpp: Pair
    regions_checksum: str | None
    assay: Assay = "auto"
    given: dict[str, str] = {}

    @property
    def fingerprint(self) -> str:
        """The same for any two runs of one release that find the same nuclei."""
        return self.model_dump_json(include=set(WORDS))

    @property
    def method(self) -> str:
        """The weights and the settings, without what is particular to the slide."""
        return f"{self.model_checksum[:8]}, stain {self.stain}, tile size {self.tile_size}{', refined' * self.refine}"

    def differences(self, other: Self) -> set[str]:
        """The names of the fields that differ."""
        return {name for name in WORDS if getattr(self, name) != getattr(other, name)}
