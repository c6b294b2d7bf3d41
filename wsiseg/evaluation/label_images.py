"""Label images from any tool: PNG, TIFF or Zarr, with one number for each nucleus."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
import tifffile
from numpy.typing import NDArray

from wsiseg.errors import SlideError
from wsiseg.evaluation.points import Points
from wsiseg.geometry import Box
from wsiseg.slides.slide import Slide
from wsiseg.slides.tiff_pages import in_place

Labels = NDArray[np.int32]

MAX_WHOLE_IMAGE_PX = 1 << 28
PIECE_PX = 2048
# How far from its centre a nucleus is looked for.
REACH_PX = 96


class LabelImage:
    """A label image of the slide's size, read piece by piece where its format allows."""

    def __init__(self, path: Path, slide: Slide) -> None:
        self._path, self._canvas = path, slide.canvas
        with _decoding(path):
            self._array = _label_array(path)
        if self._array.shape != slide.canvas.shape:
            raise SlideError(
                f"{path.name}: the labels' shape is {self._array.shape}, but {slide.name} is {slide.canvas.shape}. "
                "Save them at the image's full size, with one channel and one number per nucleus."
            )

    def read(self, box: Box) -> Labels:
        with _decoding(self._path):
            return np.asarray(self._array[box.within()]).astype(np.int32)

    def polygons(self, nuclei: Points) -> NDArray[np.object_]:
        """Each nucleus's outline through the centres of its edge pixels, for drawing; None where it has none."""
        polygons = np.full(len(nuclei), None, object)
        corners, pieces = np.unique(nuclei.xy.astype(int) // PIECE_PX * PIECE_PX, axis=0, return_inverse=True)
        for piece in range(len(corners)):
            members = np.flatnonzero(pieces == piece)
            pixels = nuclei.xy[members].astype(int)
            box = Box(*pixels.min(0).tolist(), *pixels.max(0).tolist()).grow(REACH_PX) & self._canvas
            labels = self.read(box)
            for member, (x, y) in zip(members, pixels.tolist(), strict=True):
                near = Box(x, y, x, y).grow(REACH_PX) & box
                is_own = (labels[near.within(box)] == nuclei.ids[member]).view(np.uint8)
                rings = cv2.findContours(is_own, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=near[:2])[0]
                if len(ring := np.asarray(max(rings, key=len, default=()))) > 2:
                    polygons[member] = shapely.polygons(ring[:, 0] + 0.5)
        return polygons


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, RuntimeError, cv2.error) as error:
        raise SlideError(f"{path.name}: cannot be read as a label image ({error}). Save it as PNG or TIFF.") from error


def _label_array(path: Path) -> Any:
    if path.is_dir():
        import zarr

        return zarr.open_array(path / "0", mode="r")
    if path.suffix.lower() == ".png":
        from PIL import Image

        with Image.open(path) as image:
            array = np.asarray(image)
    else:
        with tifffile.TiffFile(path) as tiff:
            series = tiff.series[0]
            if series.size > MAX_WHOLE_IMAGE_PX // 16:
                return _large_tiff(in_place(series, fill=0))
            array = series.asarray()
    if array.ndim == 3 and array.shape[2] in (3, 4) and (array[..., 1:3] == array[..., :1]).all():
        array = array[..., 0]
    return _split_binary(array) if array.ndim == 2 else array


def _large_tiff(array: Any) -> Any:
    """Read in place, unless its type says that it is a binary mask, whose pieces have to be numbered as a whole."""
    if array.dtype.itemsize > 1 or len(array.shape) != 2:
        return array
    if np.prod(array.shape) > MAX_WHOLE_IMAGE_PX:
        raise ValueError("an 8-bit mask this large cannot be numbered; use 16 or 32 bits, one number per nucleus")
    return _split_binary(np.asarray(array[:, :]))


def _split_binary(array: NDArray[Any]) -> NDArray[Any]:
    """In a mask with one foreground value, each connected piece is a nucleus."""
    if ((array != 0) & (array != array.max())).any():
        return array
    return np.asarray(cv2.connectedComponents((array != 0).view(np.uint8), connectivity=8, ltype=cv2.CV_32S)[1])
