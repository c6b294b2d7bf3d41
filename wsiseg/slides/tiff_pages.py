"""Reading the pixels of a TIFF's pages."""

from functools import cached_property
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffPage, TiffPageSeries

from wsiseg.errors import SlideError
from wsiseg.slides.slide import Rgb
from wsiseg.slides.tiles import Reader, Tiles, jpeg_2000_readers, jpeg_readers

JPEG_2000 = (
    COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.APERIO_JP2000_RGB, COMPRESSION.JPEG_2000_LOSSY, COMPRESSION.JPEG2000,
)  # fmt: skip
# These hold their own colour model, and their decoders give RGB. The others give the samples that the page names.
PICTURE_CODECS = (
    *JPEG_2000, COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG, COMPRESSION.WEBP,
    COMPRESSION.JPEGXL, COMPRESSION.JPEGXR, COMPRESSION.JPEGXR_NDPI,
)  # fmt: skip


def in_place(series: TiffPageSeries, fill: int) -> Any:
    """A zarr array that decodes only the tiles that are indexed. Missing tiles hold `fill`."""
    import zarr
    from tifffile.zarr import ZarrTiffStore

    return zarr.open_array(ZarrTiffStore(series, level=0, multiscales=False, fillvalue=fill), mode="r")


class SeriesArray:
    """One level of a series as an array that is read only where it is indexed. Missing tiles are white."""

    def __init__(self, series: TiffPageSeries) -> None:
        self._series = series
        self.shape, self.dtype = series.shape, series.dtype

    @cached_property
    def _array(self) -> Any:
        series, tiff = self._series, self._series.keyframe.parent
        if series.dataoffset is not None:
            dtype = self.dtype.newbyteorder(tiff.byteorder)
            return np.memmap(tiff.filehandle.path, dtype, "r", series.dataoffset, self.shape)
        if self._series.nbytes <= 1 << 24 and all(series.keyframe.databytecounts):
            return series.asarray(maxworkers=1)
        return in_place(series, np.iinfo(self.dtype).max)

    def __getitem__(self, key: tuple[int | slice, ...]) -> Any:
        return self._array[key]


def check_complete(name: str, page: TiffPage) -> None:
    """Refuse a page whose pixels run past the end of its file."""
    ends = np.add(page.dataoffsets, page.databytecounts) * np.greater(page.databytecounts, 0)
    if not page.dataoffsets or ends.max() > page.parent.filehandle.size:
        raise SlideError(f"{name}: the file is cut short. Copy it again, or wait until its copying ends.")


def tiles_of(page: TiffPage) -> Tiles | None:
    """A tiled page's tiles; of separate planes, the first plane's."""
    if not page.is_tiled:
        return None
    rows, columns = -(-page.imagelength // page.tilelength), -(-page.imagewidth // page.tilewidth)
    stored = np.zeros(rows * columns, bool)
    counts = page.databytecounts[: len(stored)]
    stored[: len(counts)] = counts

    def fetch(index: int) -> bytes:
        page.parent.filehandle.seek(page.dataoffsets[index])
        return page.parent.filehandle.read(page.databytecounts[index])

    return Tiles(page.tilewidth, page.tilelength, stored.reshape(rows, columns), fetch)


def tile_readers(page: TiffPage, tiles: Tiles | None) -> dict[int, Reader]:
    """The fast readers of a page of plain colour tiles, by reduction. JPEG 2000 has none at full size."""
    is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR
    if not (
        tiles
        and (page.photometric == PHOTOMETRIC.RGB or (is_ycbcr and page.compression in PICTURE_CODECS))
        and (page.samplesperpixel, page.bitspersample, page.imagedepth) == (3, 8, 1)
        and page.planarconfig == PLANARCONFIG.CONTIG
    ):
        return {}
    if page.compression == COMPRESSION.JPEG:
        return jpeg_readers(tiles, not is_ycbcr, page.jpegtables)
    if page.compression in JPEG_2000:
        is_ycbcr |= page.is_svs and page.compression == COMPRESSION.APERIO_JP2000_YCBC
        return jpeg_2000_readers(tiles, is_ycbcr)
    if page.compression in PICTURE_CODECS:
        return {}

    def decode(data: bytes) -> Rgb:
        return np.asarray(page.decode(data, 0)[0], np.uint8).squeeze(0)

    return {1: tiles.reader(decode)}
