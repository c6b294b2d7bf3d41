"""Compressed tiles, read without a library's help so that JPEG and JPEG 2000 decode straight to a smaller size."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from wsiseg.geometry import Box
from wsiseg.slides.slide import Rgb

Reader = Callable[[Box], Rgb]

REDUCTIONS = (1, 2, 4, 8)
# An Adobe marker that declares RGB. Aperio's tiles do not say, and a decoder would take them for YCbCr.
RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
# The frame header of three components of which the first is finer than the others. Only YCbCr is stored so.
SUBSAMPLED = re.compile(rb"\xff[\xc0-\xc2]\x00\x11\x08.{4}\x03.[\x12\x21\x22\x41]..\x11..\x11", re.DOTALL)
# A codestream that can be halved: no offset, three 8-bit components, and at least one wavelet level.
# The groups are the steps of the second and third components, which are over 1 where they are subsampled.
HALVABLE = re.compile(rb"\xff\x4f\xff\x51.{12}\0{8}.{16}\0\x03\x07\x01\x01\x07(..)\x07(..)\xff\x52.{7}[^\0]", re.DOTALL)
HEADER_BYTES = 1024
# A wavelet's coarse sample lies on the first pixel of each pair. This moves it to their middle.
RECENTRE = np.array([-0.07, 0.84, 0.27, -0.04], np.float32)


@dataclass(frozen=True)
class Tiles:
    """A grid of tiles. `stored` is (rows, columns), false where a tile is left out. `fetch` counts row by row."""

    width: int
    height: int
    stored: NDArray[np.bool_]
    fetch: Callable[[int], bytes]

    def reader(self, decode: Callable[[bytes], Rgb], reduction: int = 1) -> Reader:
        """Reads boxes of the image that the tiles make, when `decode` shrinks each by `reduction`."""
        return partial(self._read, decode, self.width // reduction, self.height // reduction)

    def _read(self, decode: Callable[[bytes], Rgb], width: int, height: int, box: Box) -> Rgb:
        rgb = np.empty((*box.shape, 3), np.uint8)
        for cell in box.cells(width, height):
            index, shared = cell.top // height * self.stored.shape[1] + cell.left // width, cell & box
            rgb[shared.within(box)] = decode(self.fetch(index))[shared.within(cell)] if self.stored.flat[index] else 255
        return rgb

    def header(self) -> bytes:
        """The start of the first stored tile."""
        return self.fetch(int(self.stored.argmax()))[:HEADER_BYTES] if self.stored.any() else b""


def jpeg_readers(tiles: Tiles, called_rgb: bool, tables: bytes | None = None) -> dict[int, Reader]:
    """A reader for each reduction. Containers often misname their tiles' colours, so what a tile says comes first."""
    marker = RGB_MARKER if called_rgb and not SUBSAMPLED.search(tiles.header()) else b""
    start = b"\xff\xd8" + marker + (tables or b"")[2:-2]

    def decode(reduction: int, data: bytes) -> Rgb:
        width, height = tiles.width // reduction, tiles.height // reduction
        return np.asarray(simplejpeg.decode_jpeg(start + data[2:], min_width=width, min_height=height, strict=True))

    possible = [each for each in REDUCTIONS if tiles.width % each == tiles.height % each == 0]
    return {each: tiles.reader(partial(decode, each), each) for each in possible}


def jpeg_2000_readers(tiles: Tiles, is_ycbcr: bool) -> dict[int, Reader]:
    """A reader at half size, if Pillow's guess is right that subsampled components are YCbCr and all others RGB."""
    header = HALVABLE.search(tiles.header())
    if header is None or any((steps != b"\x01\x01") != is_ycbcr for steps in header.groups()):
        return {}
    return {2: tiles.reader(_halve_jpeg_2000, 2)}


def _halve_jpeg_2000(data: bytes) -> Rgb:
    with Image.open(io.BytesIO(data), formats=["JPEG2000"]) as image:
        image.reduce = 1  # type: ignore[method-assign, assignment]
        image.load()
        coarse = np.asarray(image)
    return np.asarray(cv2.sepFilter2D(coarse, -1, RECENTRE, RECENTRE, anchor=(1, 1), borderType=cv2.BORDER_REPLICATE))
