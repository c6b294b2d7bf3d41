"""Choosing a reader for a file."""

import logging
import warnings
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from wsiseg import extras, watchdog
from wsiseg.errors import SlideError, WsisegError
from wsiseg.geometry import Box
from wsiseg.slides import formats
from wsiseg.slides.arrays import array_slide, not_brightfield
from wsiseg.slides.pyramid import Stored, slide_from
from wsiseg.slides.samples import pixels_of
from wsiseg.slides.slide import Rgb, Slide
from wsiseg.slides.tiff import open_tiff

MAX_SIDE_PX = 1_000_000

# tifffile logs what it finds wrong; whatever matters becomes the slide's message.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_slide(path: Path) -> Slide:
    """Open any supported slide, or raise `SlideError`."""
    try:
        with watchdog.reading():
            slide = _open(path)
    except WsisegError, MemoryError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise SlideError(f"{path.name}: {error.strerror}. Check the path and its permissions.") from error
    except Exception as error:  # Each reader has errors of its own.
        raise SlideError(
            f"{path.name}: cannot be opened ({error}). If it is complete and undamaged, {formats.CONVERT}."
        ) from error
    if max(slide.canvas.shape) > MAX_SIDE_PX:
        slide.close()
        raise SlideError(f"{path.name}: a side is over the limit of {MAX_SIDE_PX:,} pixels. Export it in parts.")
    return slide


def _open(path: Path) -> Slide:
    suffix = path.suffix.lower()
    if formats.is_zarr(path):
        from wsiseg.slides.ngff import open_ngff

        return open_ngff(path)
    if path.exists() and not path.is_file():
        raise SlideError(f"{path.name}: not an ordinary file. Give a slide file or an OME-Zarr folder.")
    with path.open("rb") as file:
        signature = file.read(4)
    if not signature:
        raise SlideError(f"{path.name}: the file is empty. Copy it again.")
    if suffix == ".mrxs" and not path.with_suffix("").is_dir():
        raise SlideError(f"{path.name}: its data folder {path.stem}/ is missing. Copy that folder beside it.")
    if suffix in formats.UNREAD:
        kind, remedy = formats.UNREAD[suffix]
        raise SlideError(f"{path.name}: wsiseg has no reader for {kind} files. First {remedy}.")
    if suffix in formats.FIELD_SUFFIXES:
        return _open_field(path)
    if suffix in formats.TIATOOLBOX_SUFFIXES:
        return _open_with_tiatoolbox(path)

    if formats.is_dicom(path):
        from wsiseg.slides.dicom import open_dicom

        if slide := open_dicom(path):
            return slide

    import openslide

    from wsiseg.slides.scanners import bounds_of, open_scanner_file

    # OpenSlide's generic reader would silently take the first of several scenes or planes.
    if (vendor := openslide.OpenSlide.detect_format(path)) and vendor != "generic-tiff":
        return open_scanner_file(path, vendor)
    if signature[:2] in (b"II", b"MM"):
        slide = open_tiff(path)
        slide.bounds = bounds_of(path) if vendor else None
        return slide
    raise SlideError(
        f"{path.name}: not in a format that wsiseg reads, or damaged. Copy it again, or {formats.CONVERT}."
    )


def _open_field(path: Path) -> Slide:
    """A PNG or JPEG. Its dots per inch describe a print, so they are no pixel size."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path)
    except Image.DecompressionBombError as error:
        raise SlideError(
            f"{path.name}: a PNG, JPEG or BMP is read whole, and this one is over the limit of "
            f"{2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6} megapixels. "
            "Convert it with `vips tiffsave FILE slide.tif --tile --pyramid --bigtiff --compression jpeg --Q 90`."
        ) from error
    with image:
        if Image.getmodebase(image.mode) == "L":
            raise not_brightfield(path.name, "it is greyscale")
        # Pillow keeps only the upper byte of 16 bits, which is all but black from a 12-bit camera.
        is_deep = image.format == "PNG" and ";16" in str(image.tile[0].args)
        pixels = imagecodecs.png_decode(path.read_bytes()) if is_deep else pixels_of(image)
        slide = array_slide(path.name, "pillow", [pixels], "YXC")
        slide.has_icc_profile = "icc_profile" in image.info
        return slide


def _open_with_tiatoolbox(path: Path) -> Slide:
    reader = extras.tiatoolbox("wsicore.wsireader", f"{path.name}: reading this format").WSIReader.open(path)
    info = reader.info

    def level(index: int) -> Stored:
        downsample = float(info.level_downsamples[index])

        def read(box: Box) -> Rgb:
            origin = round(box.left * downsample), round(box.top * downsample)
            return np.asarray(reader.read_rect(origin, box.shape[::-1], resolution=index, units="level"), np.uint8)

        width, height = info.level_dimensions[index]
        return Stored(int(width), int(height), {1: read}, scale=(downsample, downsample))

    slide, _ = slide_from(path.name, "tiatoolbox", [level(index) for index in range(info.level_count)])
    slide.mpp = None if info.mpp is None else (float(info.mpp[0]), float(info.mpp[1]))
    return slide
