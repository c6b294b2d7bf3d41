"""DICOM series of JPEG frames. OpenSlide reads the other kinds, but refuses or discolours some of these."""

import io
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset

from wsiseg.errors import SlideError
from wsiseg.geometry import Pair
from wsiseg.slides import formats
from wsiseg.slides.arrays import MISREAD_SAMPLES, not_brightfield
from wsiseg.slides.pyramid import Stored, slide_from
from wsiseg.slides.slide import Slide
from wsiseg.slides.tiles import Tiles, jpeg_readers

# The pixel data's tag, type and length; and the tag and length of each item in it.
ELEMENT_BYTES = 12
ITEM = struct.Struct("<II")
ITEM_TAG = 0xE000FFFE


class _Instance:
    """One file of a series. Its frames are found when the first is wanted."""

    def __init__(self, name: str, file: BinaryIO) -> None:
        self.name, self._file = name, file
        self.header = pydicom.dcmread(file, stop_before_pixels=True)
        self._start = file.tell() + ELEMENT_BYTES
        self._frames: list[list[tuple[int, int]]] = []

    @property
    def is_level(self) -> bool:
        return "TotalPixelMatrixColumns" in self.header and "VOLUME" in self.header.get("ImageType", [])

    @property
    def size(self) -> tuple[int, int]:
        return int(self.header.TotalPixelMatrixColumns), int(self.header.TotalPixelMatrixRows)

    @property
    def is_in_order(self) -> bool:
        """Whether frames follow one another row by row, and plane by plane."""
        kind = self.header.get("DimensionOrganizationType")
        return kind == "TILED_FULL" or "PerFrameFunctionalGroupsSequence" not in self.header

    @property
    def mpp(self) -> Pair | None:
        for group in self.header.get("SharedFunctionalGroupsSequence", []):
            for measures in group.get("PixelMeasuresSequence", []):
                if spacing := measures.get("PixelSpacing"):
                    return 1000 * float(spacing[1]), 1000 * float(spacing[0])
        return None

    def places(self, rows: int, columns: int) -> Iterator[tuple[float, int]]:
        """(focal depth, tile) of each frame."""
        header = self.header
        if self.is_in_order:
            first, depths = int(header.get("ConcatenationFrameOffsetNumber", 0)), _depth(header)
            for frame in range(first, first + int(header.get("NumberOfFrames", 1))):
                yield depths + frame // (rows * columns), frame % (rows * columns)
            return
        for group in header.PerFrameFunctionalGroupsSequence:
            place = group.PlanePositionSlideSequence[0]
            row, below = divmod(place.RowPositionInTotalImagePixelMatrix - 1, header.Rows)
            column, beside = divmod(place.ColumnPositionInTotalImagePixelMatrix - 1, header.Columns)
            if below or beside:
                raise SlideError(f"{self.name}: its frames lie off a regular grid. To read it, {formats.CONVERT}.")
            yield float(place.get("ZOffsetInSlideCoordinateSystem", 0)), row * columns + column

    def frame(self, index: int) -> bytes:
        self._frames = self._frames or self._find_frames()
        parts = []
        for start, length in self._frames[index]:
            self._file.seek(start)
            parts.append(self._file.read(length))
        return b"".join(parts)

    def _find_frames(self) -> list[list[tuple[int, int]]]:
        """(start, length) of the fragments of each frame. A frame begins where a JPEG does."""
        frames: list[list[tuple[int, int]]] = []
        position, end = self._start, self._file.seek(0, io.SEEK_END)
        while position + ITEM.size + 2 <= end:
            self._file.seek(position)
            head = self._file.read(ITEM.size + 2)
            tag, length = ITEM.unpack_from(head)
            if tag != ITEM_TAG:
                break
            is_offset_table, position = position == self._start, position + ITEM.size + length
            if not is_offset_table:
                if head.endswith(b"\xff\xd8") or not frames:
                    frames.append([])
                frames[-1].append((position - length, length))
        if position > end or len(frames) < int(self.header.get("NumberOfFrames", 1)):
            raise SlideError(f"{self.name}: the file is cut short. Copy it again, or wait until its copying ends.")
        return frames


def _depth(header: Dataset) -> float:
    origins = header.get("TotalPixelMatrixOriginSequence") or [Dataset()]
    return float(origins[0].get("ZOffsetInSlideCoordinateSystem", 0))


def open_dicom(path: Path) -> Slide | None:
    """The slide of a file's series; None if it is a kind to leave to OpenSlide."""
    with ExitStack() as stack:
        paths = formats.series_files(path)
        instances = [_Instance(each.name, stack.enter_context(each.open("rb"))) for each in paths]
        unique = {each.header.get("SOPInstanceUID"): each for each in instances if each.is_level}
        levels = sorted(unique.values(), key=lambda instance: instance.size, reverse=True)
        if not levels:
            raise SlideError(
                f"{path.name}: its DICOM series has no whole-slide image. Copy all its files to one folder."
            )
        base = levels[0]
        if base.header.SamplesPerPixel != 3:
            raise not_brightfield(path.name, "it is greyscale")
        if any(each.header.file_meta.TransferSyntaxUID != pydicom.uid.JPEGBaseline8Bit for each in levels):
            return None
        base.frame(0)  # A file that is cut short fails here.
        made = [_level(list(group), base.mpp) for _, group in groupby(levels, key=lambda instance: instance.size)]
        slide, _ = slide_from(path.name, "dicom", [image for image, _ in made])
        slide.mpp, slide.plane = base.mpp, made[0][1]
        slide.has_icc_profile = any("ICCProfile" in each for each in base.header.get("OpticalPathSequence", []))
        if base.header.PhotometricInterpretation == "RGB" and b"JFIF" in base.frame(0)[:16]:
            slide.corrections.add(MISREAD_SAMPLES)
        slide.close = stack.pop_all().close
        return slide


def _level(instances: list[_Instance], base_mpp: Pair | None) -> tuple[Stored, int]:
    """(the middle focal plane of one level's files, which plane that is)."""
    first = instances[0]
    (width, height), header = first.size, first.header
    rows, columns = -(-height // header.Rows), -(-width // header.Columns)
    places = [list(instance.places(rows, columns)) for instance in instances]
    depths = sorted({depth for own in places for depth, _ in own})
    # For each tile, the file and the frame.
    sources: NDArray[np.int64] = np.full((rows * columns, 2), -1)
    plane = len(depths) // 2 if sum(map(len, places)) > len({tile for own in places for _, tile in own}) else None
    for file, own in enumerate(places):
        for frame, (depth, tile) in enumerate(own):
            if plane is None or depth == depths[plane]:
                sources[tile] = file, frame
    stored = (sources[:, 0] >= 0).reshape(rows, columns)
    if first.is_in_order and not stored.all():
        raise SlideError(f"{first.name}: some files of its DICOM series are missing. Copy them all to one folder.")
    tiles = Tiles(header.Columns, header.Rows, stored, lambda tile: instances[sources[tile, 0]].frame(sources[tile, 1]))
    scale = (first.mpp[0] / base_mpp[0], first.mpp[1] / base_mpp[1]) if first.mpp and base_mpp else None
    readers = jpeg_readers(tiles, header.PhotometricInterpretation == "RGB")
    return Stored(width, height, readers, tiles, scale), plane or 0
