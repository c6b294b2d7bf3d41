"""Scanners' own formats, through OpenSlide."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import openslide
import tifffile

from wsiseg.geometry import Box
from wsiseg.slides.jpeg_tiles import fast_levels
from wsiseg.slides.slide import Level, Rgb, Slide, flatten
from wsiseg.slides.tiff import check_complete


class _Handle:
    """OpenSlide refuses every call after one error, so the slide is opened again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.slide = openslide.OpenSlide(path)

    def read(self, level: int, box: Box) -> Rgb:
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
        handle = _Handle(path)
        stack.callback(lambda: handle.slide.close())
        properties = handle.slide.properties

        levels: list[Level] = []
        for index, (width, height) in enumerate(handle.slide.level_dimensions):
            downsample = (handle.slide.level_downsamples[index],) * 2
            level = Level(width, height, downsample, partial(handle.read, index))
            levels += fast_levels(pages[height, width], level) if (height, width) in pages else [level]

        slide = Slide(path.name, f"openslide/{vendor}", levels)
        if "openslide.mpp-x" in properties and "openslide.mpp-y" in properties:
            slide.mpp = float(properties["openslide.mpp-x"]), float(properties["openslide.mpp-y"])
        if "openslide.bounds-x" in properties:
            x, y, width, height = (int(properties[f"openslide.bounds-{key}"]) for key in ("x", "y", "width", "height"))
            slide.bounds = Box(x, y, x + width, y + height)
        slide.has_icc_profile = "openslide.icc-size" in properties
        slide.close = stack.pop_all().close
        return slide
