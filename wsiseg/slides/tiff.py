"""OME-TIFF and other plain TIFFs, through tifffile."""

from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT, TiffFile, TiffPage, TiffPageSeries

from wsiseg.errors import SlideError
from wsiseg.geometry import Pair
from wsiseg.slides.arrays import MICRONS, RGB_NAMES, array_slide, not_brightfield, several_scenes
from wsiseg.slides.jpeg_tiles import fast_levels
from wsiseg.slides.slide import Slide

ASSOCIATED = ("label", "macro", "overview", "thumbnail", "preview")
MAX_SEGMENT_BYTES = 1 << 30
RESOLUTION_UNITS: dict[int, float] = {
    RESUNIT.INCH: 25400,
    RESUNIT.CENTIMETER: 1e4,
    RESUNIT.MILLIMETER: 1e3,
    RESUNIT.MICROMETER: 1,
}


def in_place(series: TiffPageSeries, fill: int) -> Any:
    """A zarr array that decodes only the tiles that are indexed. Missing tiles hold `fill`."""
    import zarr
    from tifffile.zarr import ZarrTiffStore

    return zarr.open_array(ZarrTiffStore(series, level=0, multiscales=False, fillvalue=fill), mode="r")


class SeriesArray:
    """One level of a series as an array that is read only where it is indexed."""

    def __init__(self, series: TiffPageSeries, fill: int) -> None:
        self._series, self._fill = series, fill
        self.shape, self.dtype = series.shape, series.dtype

    @cached_property
    def _array(self) -> Any:
        series, tiff = self._series, self._series.keyframe.parent
        if series.dataoffset is not None:
            dtype = self.dtype.newbyteorder(tiff.byteorder)
            return np.memmap(tiff.filehandle.path, dtype, "r", series.dataoffset, self.shape)
        if self._series.nbytes <= 1 << 24 and all(series.keyframe.databytecounts):
            return series.asarray(maxworkers=1)
        return in_place(series, self._fill)

    def __getitem__(self, key: tuple[int | slice, ...]) -> Any:
        return self._array[key]


def open_tiff(path: Path) -> Slide:
    tiff = TiffFile(path)
    try:
        return _slide(path.name, tiff)
    except BaseException:
        tiff.close()
        raise


def _slide(name: str, tiff: TiffFile) -> Slide:
    series = _main_series(name, tiff)
    page = series.keyframe
    check_complete(name, page)
    pixels = _ome_pixels(tiff, series)
    channels = [] if pixels is None else [c.get("Name", "").lower() for c in pixels.iterfind("{*}Channel")]
    is_colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and "S" in series.axes
    if not is_colour and channels not in RGB_NAMES:
        raise not_brightfield(name, "its channels are not red, green and blue")
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression in (COMPRESSION.NONE, COMPRESSION.LZW):
        raise SlideError(f"{name}: YCbCr is read only where it is JPEG-compressed. Save it as RGB.")
    if series.dataoffset is None and np.prod(page.chunks) * series.dtype.itemsize > MAX_SEGMENT_BYTES:
        raise SlideError(f"{name}: one compressed strip holds over 1 GB of pixels. Save it as a tiled TIFF.")

    bits = page.bitspersample if pixels is None else int(pixels.get("SignificantBits", page.bitspersample))
    white = (1 << min(bits, 16)) - 1
    axes = series.axes.replace("C", "Q").replace("S", "C") if is_colour else series.axes
    slide = array_slide(name, "tifffile", [SeriesArray(level, white) for level in series.levels], axes, white)
    if series.axes == "YXS":
        pairs = zip(series.levels, slide.levels, strict=True)
        slide.levels = [each for stored, level in pairs for each in fast_levels(stored.keyframe, level)]
    slide.mpp = _pixel_size(tiff, page, pixels)
    slide.has_icc_profile = "InterColorProfile" in page.tags
    slide.close = tiff.close
    return slide


def check_complete(name: str, page: TiffPage) -> None:
    """Refuse a page whose pixels run past the end of its file."""
    if not page.dataoffsets or np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
        raise SlideError(f"{name}: the file is cut short. Copy it again, or wait until its copying ends.")


def _main_series(name: str, tiff: TiffFile) -> TiffPageSeries:
    """The one scene. Labels, overviews and smaller copies of the scene do not count as further scenes."""

    def size(series: TiffPageSeries) -> tuple[int, int]:
        return series.keyframe.imagewidth, series.keyframe.imagelength

    def is_associated(series: TiffPageSeries) -> bool:
        words = f"{series.name} {'' if tiff.is_ome else series.keyframe.description[:200]}".lower().split()
        return series.keyframe.is_reduced or any(word in ASSOCIATED for word in words)

    if not tiff.series:
        raise SlideError(f"{name}: holds no image, so it is probably cut short. Copy it again.")
    main = max(tiff.series, key=lambda series: np.prod(size(series)))
    width, height = size(main)
    scenes = 1
    for other in tiff.series:
        other_width, other_height = size(other)
        is_copy = other_width * 1.9 < width and abs(other_height - height * other_width / width) <= 2
        scenes += other is not main and not is_associated(other) and not (is_copy and not tiff.is_ome)
    if scenes > 1:
        raise several_scenes(name, scenes)
    return main


def _ome_pixels(tiff: TiffFile, series: TiffPageSeries) -> ElementTree.Element | None:
    if not tiff.ome_metadata:
        return None
    every = ElementTree.fromstring(tiff.ome_metadata).iterfind("{*}Image/{*}Pixels")
    return next((pixels for pixels in every if pixels.get("SizeX") == str(series.keyframe.imagewidth)), None)


def _pixel_size(tiff: TiffFile, page: TiffPage, pixels: ElementTree.Element | None) -> Pair | None:
    if pixels is not None and "PhysicalSizeX" in pixels.attrib:
        x, y = (
            float(pixels.get(key, pixels.attrib["PhysicalSizeX"])) * MICRONS.get(pixels.get(f"{key}Unit", "µm"), 0)
            for key in ("PhysicalSizeX", "PhysicalSizeY")
        )
        return x, y
    if page.is_svs and (mpp := tifffile.tifffile.svs_description_metadata(page.description).get("MPP")):
        return float(mpp), float(mpp)
    unit = MICRONS.get(str((tiff.imagej_metadata or {}).get("unit")).lower()) or RESOLUTION_UNITS.get(
        page.resolutionunit
    )
    x, y = page.resolution
    return (unit / x, unit / y) if unit and x and y and "XResolution" in page.tags else None
