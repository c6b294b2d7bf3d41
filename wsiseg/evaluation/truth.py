"""True nuclei, from a label image or from polygons, as label images of any box."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
import tifffile
from numpy.typing import NDArray

from wsiseg.errors import SlideError
from wsiseg.geometry import Box, Pair
from wsiseg.slides import formats
from wsiseg.slides.annotations import Annotation, inside, read_annotations
from wsiseg.slides.slide import Slide
from wsiseg.slides.tiff import in_place

Labels = NDArray[np.int32]

UNLABELLED = -1
# An annotation larger than any nucleus, or of one of these classes, marks the area that was labelled.
MAX_NUCLEUS_UM2 = 2500
REGION_CLASSES = ("region", "roi")
MAX_WHOLE_IMAGE_PX = 1 << 28


@dataclass(frozen=True)
class Truth:
    """`read` gives 0 for background and `UNLABELLED` outside the marked regions, whose boxes are `areas`."""

    areas: list[Box]
    read: Callable[[Box], Labels]


def open_truth(path: Path, slide: Slide, mpp: Pair) -> Truth:
    if not path.name.lower().endswith(formats.LABEL_SUFFIXES):
        return _from_polygons(path, read_annotations(path, slide), slide, mpp)
    with _decoding(path):
        array = _label_array(path)
    if array.shape != slide.canvas.shape:
        raise SlideError(
            f"{path.name}: the labels' shape is {array.shape}, but {slide.name} is {slide.canvas.shape}. "
            "Save them at the image's full size, with one channel and one number per nucleus."
        )

    def read(box: Box) -> Labels:
        with _decoding(path):
            return np.asarray(array[box.within()]).astype(np.int32)

    return Truth([slide.canvas], read)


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


def _from_polygons(path: Path, annotations: list[Annotation], slide: Slide, mpp: Pair) -> Truth:
    regions: list[shapely.Geometry] = []
    nuclei: list[shapely.Geometry] = []
    for annotation in annotations:
        is_large = annotation.polygon.area * mpp[0] * mpp[1] > MAX_NUCLEUS_UM2
        is_region = not annotation.is_detection and (is_large or annotation.kind.lower().rstrip("*") in REGION_CLASSES)
        (regions if is_region else nuclei).append(annotation.polygon)
    nuclei.sort(key=lambda polygon: -polygon.area)  # Where two overlap, the smaller is painted last and wins.
    tree = shapely.STRtree(nuclei)
    if not len(tree.query(shapely.box(*slide.canvas))):
        raise SlideError(
            f"{path.name}: holds no nucleus that lies on {slide.name}. Check that it belongs to this slide."
        )
    marked = shapely.union_all(regions) if regions else None

    def box_of(polygon: shapely.Geometry) -> Box:
        return Box(*polygon.bounds).scale(1, 1) & slide.canvas

    def read(box: Box) -> Labels:
        labels = np.zeros(box.shape, np.int32)
        for index in np.sort(tree.query(shapely.box(*box))):
            if not (part := box_of(nuclei[index]) & box).empty:
                labels[part.within(box)][inside(nuclei[index], part)] = index + 1
                shapely.destroy_prepared(nuclei[index])
        if marked is not None:
            labels[~inside(marked, box)] = UNLABELLED
        return labels

    areas = [slide.canvas] if marked is None else [box_of(part) for part in shapely.get_parts(marked)]
    return Truth([area for area in areas if not area.empty], read)
