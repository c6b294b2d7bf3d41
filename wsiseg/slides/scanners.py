"""Scanners' own formats, through OpenSlide."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np
import openslide
import tifffile

from wsiseg.errors import SlideError
from wsiseg.geometry import Box
from wsiseg.slides.formats import CONVERT
from wsiseg.slides.pyramid import Stored, slide_from
from wsiseg.slides.samples import flatten
from wsiseg.slides.slide import Rgb, Slide
from wsiseg.slides.tiff_pages import check_complete, tile_readers, tiles_of

CELL_PX = 256


class _Handle:
    """OpenSlide refuses every call after one error, so the slide is opened again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.slide = openslide.OpenSlide(path)

    def read(self, level: int, box: Box) -> Rgb:
        if self.slide.level_downsamples[level].is_integer():
            return self._region(level, box)
        # OpenSlide resamples such a level by a fraction of a pixel that depends on where a read starts.
        rgb = np.empty((*box.shape, 3), np.uint8)
        for cell in box.cells(CELL_PX):
            shared = cell & box
            rgb[shared.within(box)] = self._region(level, Box(*cell[:2], *shared[2:]))[shared.within(cell)]
        return rgb

    def _region(self, level: int, box: Box) -> Rgb:
        downsample = self.slide.level_downsamples[level]
        origin = round(box.left * downsample), round(box.top * downsample)
        try:
            return flatten(np.asarray(self.slide.read_region(origin, level, box.shape[::-1])))
        except openslide.OpenSlideError:
            self.slide.close()
            self.slide = openslide.OpenSlide(self._path)
            raise


def open_scanner_file(path: Path, vendor: str) -> Slide:
    with ExitStack() as stack:
        pages = {}
        if vendor == "aperio":
            tiff = stack.enter_context(tifffile.TiffFile(path))
            every = [page.aspage() for page in tiff.pages]
            pages = {page.shape[:2]: page for page in reversed(every) if page.is_tiled}
            for page in pages.values():
                check_complete(path.name, page)
        try:
            handle = _Handle(path)
        except openslide.OpenSlideError as error:
            raise SlideError(
                f"{path.name}: OpenSlide cannot read this {vendor} file ({error}). If it is complete, {CONVERT}."
            ) from error
        stack.callback(lambda: handle.slide.close())
        properties = handle.slide.properties

        images = []
        for index, (width, height) in enumerate(handle.slide.level_dimensions):
            own = pages.get((height, width))
            tiles = tiles_of(own) if own else None
            readers = {1: partial(handle.read, index)} | (tile_readers(own, tiles) if own else {})
            images.append(Stored(width, height, readers, tiles, (handle.slide.level_downsamples[index],) * 2))

        slide, _ = slide_from(path.name, f"openslide/{vendor}", images)
        if "openslide.mpp-x" in properties and "openslide.mpp-y" in properties:
            slide.mpp = float(properties["openslide.mpp-x"]), float(properties["openslide.mpp-y"])
        slide.bounds = _bounds(properties)
        slide.has_icc_profile = "openslide.icc-size" in properties
        slide.close = stack.pop_all().close
        return slide


def bounds_of(path: Path) -> Box | None:
    """The scanned part of a file that is read in another way. QuPath crops a slide to what OpenSlide says here."""
    with suppress(openslide.OpenSlideError), openslide.OpenSlide(path) as slide:
        return _bounds(slide.properties)
    return None


def _bounds(properties: Mapping[str, str]) -> Box | None:
    if "openslide.bounds-x" not in properties:
        return None
    x, y, width, height = (int(properties[f"openslide.bounds-{key}"]) for key in ("x", "y", "width", "height"))
    return Box(x, y, x + width, y + height)
