"""What the survey of a slide decides, which is all that a tile needs to know."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from wsiseg.geometry import Box, Pair
from wsiseg.models.architectures import STRIDE
from wsiseg.nuclei.assay import Assay
from wsiseg.nuclei.glass import Glass
from wsiseg.nuclei.kfcm import Clusters
from wsiseg.nuclei.stain import StainFit, fit_macenko
from wsiseg.segmentation.appearance import black_canvas, read_balanced, stain_matrix
from wsiseg.segmentation.method import Method
from wsiseg.slides.annotations import Annotation
from wsiseg.slides.pixel_size import MppSource
from wsiseg.slides.slide import Rgb, Slide, View
from wsiseg.slides.tissue import Mask


class Plan(BaseModel, frozen=True):
    """`scale` and `thumbnail_scale` are level-0 pixels per pixel. `tiles` are cores, in the model's pixels.

    `likely_mpp` is the pixel size that the nuclei suggest, if they have been asked and it is not `mpp`.
    """

    method: Method
    reader: str
    canvas: Box
    offset: tuple[int, int]
    plane: int
    has_icc_profile: bool
    mpp: Pair
    mpp_source: MppSource
    file_mpp: Pair | None
    scale: Pair
    thumbnail_scale: Pair
    tissue_mm2: float
    pen_mm2: float
    glass: Glass
    assay: Assay
    stain: StainFit
    blurred_share: float
    met_unreadable: bool
    clusters: Clusters | None
    tiles: list[Box]
    likely_mpp: float | None = None

    @property
    def is_he(self) -> bool:
        return self.assay == "he"

    @property
    def normalises(self) -> bool:
        return self.is_he and self.method.stain != "off"

    def stain_matrix(self, rgb: Rgb) -> NDArray[np.float32]:
        """The (3, 3) normalisation of a balanced window's optical density."""
        fit = self.stain
        if self.normalises and self.method.stain == "tile":
            step = max(min(rgb.shape[:2]) // 400, 1)
            own = fit_macenko(np.ascontiguousarray(rgb[::step, ::step]))
            fit = own if own.fitted else fit  # A tile of glass or of one stain takes the slide's fit.
        return stain_matrix(self.assay, fit, self.method.stain != "off")

    def window(self, core: Box) -> Box:
        """What is read for a core. Past the slide's edge lies one stride of glass, whatever the tile size."""
        slide = self.canvas.scale(1 / self.scale[0], 1 / self.scale[1]).grow(STRIDE).align(STRIDE)
        return core.grow(self.method.halo).align(STRIDE) & slide

    def reach(self, tile: int) -> Box:
        """The level-0 box within which all of a tile's nuclei lie."""
        return self.window(self.tiles[tile]).scale(*self.scale) & self.canvas

    @cached_property
    def _by_cell(self) -> dict[Box, list[int]]:
        tiles: dict[Box, list[int]] = {}
        for index, core in enumerate(self.tiles):
            for cell in core.cells(self.method.tile_size):
                tiles.setdefault(cell, []).append(index)
        return tiles

    def tiles_reaching(self, box: Box) -> Iterator[int]:
        """The tiles whose nuclei may lie in a level-0 box, in order."""
        near = box.scale(1 / self.scale[0], 1 / self.scale[1]).grow(self.method.halo + STRIDE + 1)
        tiles = {tile for cell in near.cells(self.method.tile_size) for tile in self._by_cell.get(cell, ())}
        return (tile for tile in sorted(tiles) if not (self.reach(tile) & box).empty)


# The values of `Survey.cover`.
GLASS, PEN, NEAR_TISSUE, TISSUE = range(4)


@dataclass(frozen=True)
class Survey:
    """A plan, with the thumbnail, a map of what covers each of its pixels, and the regions if there are any."""

    plan: Plan
    thumbnail: Rgb
    cover: NDArray[np.uint8]
    regions: list[Annotation]

    def read(self, slide: Slide, box: Box, unreadable: list[Box] | None = None, scale: Pair | None = None) -> Rgb:
        """A box of the model's view, or of a view at `scale`, balanced so that glass is `stain.BACKGROUND`."""
        view = View(slide, scale or self.plan.scale)
        return read_balanced(view, box, self.plan.glass, self.black_canvas, self.plan.thumbnail_scale, unreadable)

    @cached_property
    def black_canvas(self) -> Mask | None:
        return black_canvas(self.thumbnail, self.plan.thumbnail_scale[0] * self.plan.mpp[0])

    def near(self, areas: list[Box]) -> Survey:
        """With only the tiles that reach into some level-0 boxes."""
        tiles = sorted({tile for area in areas for tile in self.plan.tiles_reaching(area)})
        cores = [self.plan.tiles[tile] for tile in tiles]
        return replace(self, plan=Plan.model_validate(dict(self.plan) | {"tiles": cores}))
