"""OME-TIFF and other plain TIFFs, through tifffile."""

import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, RESUNIT, TiffFile, TiffPageSeries

from wsiseg.errors import SlideError
from wsiseg.geometry import Pair
from wsiseg.slides import samples
from wsiseg.slides.arrays import MISREAD_SAMPLES, Plane, colour_order, white_in
from wsiseg.slides.pixel_size import microns
from wsiseg.slides.pyramid import Stored, slide_from
from wsiseg.slides.scenes import Picture, check_one_scene, is_associated
from wsiseg.slides.slide import Rgb, Slide
from wsiseg.slides.tiff_pages import PICTURE_CODECS, SeriesArray, check_complete, tile_readers, tiles_of

MAX_SEGMENT_BYTES = 1 << 30
RESOLUTION_UNITS: dict[int, float] = {
    RESUNIT.INCH: 25400,
    RESUNIT.CENTIMETER: 1e4,
    RESUNIT.MILLIMETER: 1e3,
    RESUNIT.MICROMETER: 1,
}
# Aperio's way of describing a slide, which other makers follow.
APERIO_MPP = re.compile(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", re.IGNORECASE)


class _Series:
    """One of a TIFF's images, with its own levels and its part of the OME metadata."""

    def __init__(self, series: TiffPageSeries, pixels: ElementTree.Element | None) -> None:
        self.series, self.page, self._pixels = series, series.keyframe, pixels
        self._is_colour = self.page.samplesperpixel >= 3
        self.planes = [Plane(SeriesArray(level), self._axes(level)) for level in series.levels]

    def _axes(self, level: TiffPageSeries) -> str:
        if "S" in level.axes:
            return level.axes.replace("C", "Q").replace("S", "C")
        # Three grey pages that nothing describes.
        return "CYX" if level.axes in ("QYX", "IYX") and level.shape[0] == 3 else level.axes

    @property
    def picture(self) -> Picture:
        name = self.series.name
        if self._pixels is None:  # Scanners name a picture somewhere in its description.
            name = next(filter(is_associated, [name, *self.page.description[:200].split()]), name)
        return Picture(name, self.page.imagewidth * self.page.imagelength, self.mpp[0] if self.mpp else 0)

    @cached_property
    def mpp(self) -> Pair | None:
        page, pixels = self.page, self._pixels
        if pixels is not None and "PhysicalSizeX" in pixels.attrib:
            x, y = (
                float(pixels.get(key, pixels.attrib["PhysicalSizeX"])) * microns(pixels.get(f"{key}Unit", "µm"))
                for key in ("PhysicalSizeX", "PhysicalSizeY")
            )
            return x, y
        if stated := APERIO_MPP.search(page.description):
            size = float(stated[1].replace(",", "."))
            return size, size
        imagej = re.search(r"^unit=(.*)$", page.description, re.MULTILINE)
        unit = microns(imagej and imagej[1]) or RESOLUTION_UNITS.get(page.resolutionunit)
        x, y = page.resolution
        return (unit / x, unit / y) if unit and x and y and "XResolution" in page.tags else None

    def conversion(self, name: str) -> Callable[[NDArray[np.uint8]], Rgb]:
        """What turns the decoded samples into RGB."""
        page = self.page
        if not self._is_colour:
            channels = [] if self._pixels is None else list(self._pixels.iterfind("{*}Channel"))
            names = [channel.get("Name", "") for channel in channels] or [""] * self.planes[0].size("C")
            return partial(np.take, indices=colour_order(name, names), axis=2)
        if page.photometric == PHOTOMETRIC.SEPARATED and page.samplesperpixel == 4:
            return samples.from_cmyk
        if page.photometric not in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.MINISBLACK):
            raise SlideError(f"{name}: its colours are stored as {PHOTOMETRIC(page.photometric).name}. Save it as RGB.")
        if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in PICTURE_CODECS:
            if page.is_subsampled:
                raise SlideError(f"{name}: subsampled YCbCr is read only where it is JPEG-compressed. Save it as RGB.")
            return partial(samples.from_ycbcr, ranges=self._ranges())
        if page.photometric == PHOTOMETRIC.YCBCR and page.planarconfig == PLANARCONFIG.SEPARATE:
            # Each plane is a grey JPEG, and Bio-Formats calls them YCbCr although they are red, green and blue.
            for level in self.series.levels:
                level.keyframe.photometric = PHOTOMETRIC.RGB
            return samples.from_ycbcr if samples.looks_like_ycbcr(self.planes[-1].sample()) else samples.flatten
        has_alpha = page.extrasamples[:1] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
        return samples.flatten if has_alpha or page.samplesperpixel == 3 else lambda pixels: pixels[..., :3]

    def _ranges(self) -> tuple[float, ...]:
        fractions = self.page.tags.valueof("ReferenceBlackWhite")
        return tuple(np.divide(fractions[::2], fractions[1::2])) if fractions else samples.FULL_RANGE

    @cached_property
    def white(self) -> int:
        stated = self.page.bitspersample if self._pixels is None else int(self._pixels.get("SignificantBits", 16))
        if (bits := min(stated, self.page.bitspersample)) < 16:
            return (1 << bits) - 1
        return white_in(self.planes)

    def stored(self, white: int, to_rgb: Callable[[NDArray[np.uint8]], Rgb], is_level: bool = True) -> list[Stored]:
        images = []
        for level, plane in zip(self.series.levels, self.planes, strict=True):
            image, tiles = plane.stored(white, to_rgb), tiles_of(level.keyframe)
            fast = tile_readers(level.keyframe, tiles) if level.axes == "YXS" else {}
            images.append(replace(image, readers=image.readers | fast, tiles=tiles, is_level=is_level))
        return images

    def may_be_level_of(self, main: _Series) -> bool:
        mine, theirs = self.planes[0], main.planes[0]
        is_alike = (mine.axes, mine.size("C"), mine.array.dtype) == (theirs.axes, theirs.size("C"), theirs.array.dtype)
        return is_alike and 2 * self.picture.pixels < main.picture.pixels and not is_associated(self.picture.name)


def open_tiff(path: Path) -> Slide:
    with ExitStack() as stack:
        tiff = stack.enter_context(TiffFile(path))
        if tiff.is_imagej and tiff.pages.first.samplesperpixel > 1 and len(tiff.pages) == 1:
            # Bio-Formats describes a page's samples to ImageJ as if they were pages.
            tiff = stack.enter_context(TiffFile(path, is_imagej=False))
        slide = _slide(path.name, tiff)
        slide.close = stack.pop_all().close
        return slide


def _slide(name: str, tiff: TiffFile) -> Slide:
    if not tiff.series:
        raise SlideError(f"{name}: holds no image, so it is probably cut short. Copy it again.")
    main, *others = sorted(_every_series(tiff), key=lambda series: -series.picture.pixels)
    page = main.page
    check_complete(name, page)
    if main.series.dataoffset is None and np.prod(page.chunks) * main.series.dtype.itemsize > MAX_SEGMENT_BYTES:
        raise SlideError(f"{name}: one compressed strip holds over 1 GB of pixels. Save it as a tiled TIFF.")
    main.planes[0].check(name)
    to_rgb = main.conversion(name)

    # Converters and some scanners write levels as images of their own, which only their pixels give away.
    images, copies = main.stored(main.white, to_rgb), {}
    for other in others:
        if other.may_be_level_of(main):
            with suppress(SlideError):
                copies[other] = other.stored(main.white, other.conversion(name), other.page.is_reduced)
                images += copies[other]
    slide, unused = slide_from(name, "tifffile", images)
    levels = [other for other, own in copies.items() if not any(own[0] is image for image in unused)]
    rest = [other for other in others if other not in levels and not other.page.is_reduced]
    if not tiff.is_ome:  # A thumbnail may be too small to be recognised by its pixels.
        rest = [other for other in rest if other.page.is_tiled or not _has_shape_of(other, main)]
    check_one_scene(name, main.picture, [other.picture for other in rest], bool(levels))

    slide.mpp, slide.plane = main.mpp, main.planes[0].size("Z") // 2
    slide.has_icc_profile = "InterColorProfile" in page.tags
    if (to_rgb is not samples.flatten and page.samplesperpixel > 1) or main.white not in (255, 65535):
        slide.corrections.add(MISREAD_SAMPLES)
    return slide


def _has_shape_of(small: _Series, main: _Series) -> bool:
    shrinking = small.page.imagewidth / main.page.imagewidth
    return shrinking < 0.53 and abs(small.page.imagelength - main.page.imagelength * shrinking) <= 2


def _every_series(tiff: TiffFile) -> list[_Series]:
    described = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image/{*}Pixels") if tiff.ome_metadata else []
    every = []
    for series in tiff.series:
        size = str(series.keyframe.imagewidth), str(series.keyframe.imagelength)
        pixels = next((each for each in described if (each.get("SizeX"), each.get("SizeY")) == size), None)
        every.append(_Series(series, pixels))
    return every
