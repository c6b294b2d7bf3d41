"""The fast path: a TIFF page's JPEG tiles, decoded straight to a half, a quarter or an eighth of their size."""

from functools import partial

import numpy as np
import simplejpeg
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from wsiseg.geometry import Box, Pair
from wsiseg.slides.slide import Level, Rgb

REDUCTIONS = (1, 2, 4, 8)
# An Adobe marker that declares RGB. Aperio's tiles do not say, and a decoder would take them for YCbCr.
RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


def jpeg_levels(page: tifffile.TiffPage, downsample: Pair) -> list[Level]:
    """The page at each reduction; nothing if it is not made of ordinary JPEG tiles."""
    if not (
        page.is_tiled
        and page.compression == COMPRESSION.JPEG
        and page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
        and (page.samplesperpixel, page.bitspersample, page.imagedepth) == (3, 8, 1)
        and page.planarconfig == PLANARCONFIG.CONTIG
        and page.tilewidth % 8 == page.tilelength % 8 == 0
    ):
        return []
    return [
        Level(
            # Rounded down: a last, partial pixel would be mixed with the tile's padding.
            page.imagewidth // reduction,
            page.imagelength // reduction,
            (downsample[0] * reduction, downsample[1] * reduction),
            partial(_read, page, reduction),
        )
        for reduction in REDUCTIONS
        if reduction <= min(page.imagewidth, page.imagelength)
    ]


def _read(page: tifffile.TiffPage, reduction: int, box: Box) -> Rgb:
    width, height = page.tilewidth // reduction, page.tilelength // reduction
    columns = -(-page.imagewidth // page.tilewidth)
    tables = (page.jpegtables or b"")[2:-2]
    handle = page.parent.filehandle
    rgb = np.empty((*box.shape, 3), np.uint8)
    for cell in box.cells(width, height):
        index, shared = cell.top // height * columns + cell.left // width, cell & box
        if not page.databytecounts[index]:
            rgb[shared.within(box)] = 255
            continue
        handle.seek(page.dataoffsets[index])
        data = handle.read(page.databytecounts[index])
        marker = RGB_MARKER if page.photometric == PHOTOMETRIC.RGB else b""
        stream = data[:2] + marker + tables + data[2:]
        tile = simplejpeg.decode_jpeg(stream, min_width=width, min_height=height, strict=True)
        rgb[shared.within(box)] = tile[shared.within(cell)]
    return rgb
