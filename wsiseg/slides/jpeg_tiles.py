"""The fast path: a TIFF page's JPEG or JPEG 2000 tiles, decoded straight to a fraction of their size."""

import io
import re
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import simplejpeg
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffPage

from wsiseg.geometry import Box
from wsiseg.slides.slide import Level, Rgb

REDUCTIONS = (1, 2, 4, 8)
# An Adobe marker that declares RGB. Aperio's tiles do not say, and a decoder would take them for YCbCr.
RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"

JPEG_2000 = (
    COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.APERIO_JP2000_RGB, COMPRESSION.JPEG_2000_LOSSY, COMPRESSION.JPEG2000,
)  # fmt: skip
# A codestream that can be halved: no offset, three 8-bit components, and at least one wavelet level.
# The groups are the steps of the second and third components, which are over 1 where they are subsampled.
HALVABLE = re.compile(rb"\xff\x4f\xff\x51.{12}\0{8}.{16}\0\x03\x07\x01\x01\x07(..)\x07(..)\xff\x52.{7}[^\0]", re.DOTALL)
HEADER_BYTES = 1024
# A wavelet's coarse sample lies on the first pixel of each pair. This moves it to their middle.
RECENTRE = np.array([-0.07, 0.84, 0.27, -0.04], np.float32)


def fast_levels(page: TiffPage, ordinary: Level) -> list[Level]:
    """The levels to read a page through. `ordinary` is its general reader, which stays where none is faster."""
    if not (
        page.is_tiled
        and page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
        and (page.samplesperpixel, page.bitspersample, page.imagedepth) == (3, 8, 1)
        and page.planarconfig == PLANARCONFIG.CONTIG
        and page.tilewidth % 8 == page.tilelength % 8 == 0
    ):
        return [ordinary]

    def level(reduction: int, decode: Callable[[bytes], Rgb]) -> Level:
        downsample = ordinary.downsample[0] * reduction, ordinary.downsample[1] * reduction
        # Rounded down: a last, partial pixel would be mixed with the tile's padding.
        width, height = page.imagewidth // reduction, page.imagelength // reduction
        return Level(width, height, downsample, partial(_read, page, reduction, decode))

    side = min(page.imagewidth, page.imagelength)
    if page.compression == COMPRESSION.JPEG:
        return [level(each, partial(_decode_jpeg, page, each)) for each in REDUCTIONS if each <= side]
    if page.compression in JPEG_2000 and side >= 2 and _is_halvable(page):
        return [ordinary, level(2, _halve_jpeg_2000)]
    return [ordinary]


def _read(page: TiffPage, reduction: int, decode: Callable[[bytes], Rgb], box: Box) -> Rgb:
    width, height = page.tilewidth // reduction, page.tilelength // reduction
    columns = -(-page.imagewidth // page.tilewidth)
    rgb = np.empty((*box.shape, 3), np.uint8)
    for cell in box.cells(width, height):
        index, shared = cell.top // height * columns + cell.left // width, cell & box
        count = page.databytecounts[index]
        rgb[shared.within(box)] = decode(_bytes(page, index, count))[shared.within(cell)] if count else 255
    return rgb


def _bytes(page: TiffPage, tile: int, count: int) -> bytes:
    page.parent.filehandle.seek(page.dataoffsets[tile])
    return page.parent.filehandle.read(count)


def _decode_jpeg(page: TiffPage, reduction: int, data: bytes) -> Rgb:
    marker = RGB_MARKER if page.photometric == PHOTOMETRIC.RGB else b""
    stream = data[:2] + marker + (page.jpegtables or b"")[2:-2] + data[2:]
    width, height = page.tilewidth // reduction, page.tilelength // reduction
    return np.asarray(simplejpeg.decode_jpeg(stream, min_width=width, min_height=height, strict=True))


def _is_halvable(page: TiffPage) -> bool:
    """Pillow takes subsampled components for YCbCr and all others for RGB, so the page has to agree with that."""
    first = next((tile for tile, count in enumerate(page.databytecounts) if count), 0)
    header = HALVABLE.search(_bytes(page, first, min(page.databytecounts[first], HEADER_BYTES)))
    is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR or (
        page.is_svs and page.compression == COMPRESSION.APERIO_JP2000_YCBC
    )
    return header is not None and all((steps != b"\x01\x01") == is_ycbcr for steps in header.groups())


def _halve_jpeg_2000(data: bytes) -> Rgb:
    with Image.open(io.BytesIO(data), formats=["JPEG2000"]) as image:
        image.reduce = 1  # type: ignore[method-assign, assignment]
        image.load()
        coarse = np.asarray(image)
    return np.asarray(cv2.sepFilter2D(coarse, -1, RECENTRE, RECENTRE, anchor=(1, 1), borderType=cv2.BORDER_REPLICATE))
