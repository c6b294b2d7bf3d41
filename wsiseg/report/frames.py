"""A picture of a level-0 box, and the shapes that are drawn over it, as plain data for a page."""

import base64
from typing import Any

import cv2
import numpy as np
import shapely
import simplejpeg
from numpy.typing import NDArray

from wsiseg.geometry import Box, Pair
from wsiseg.results.key import scale_bar
from wsiseg.slides.slide import Rgb

Picture = dict[str, Any]

CROP_UM = 160
# Shapes are simplified to this share of the picture's longer side.
TOLERANCE = 1 / 2000


def jpeg(rgb: Rgb, quality: int = 85) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), quality))


def data_url(rgb: Rgb) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg(rgb)).decode()


def frame(box: Box, mpp: Pair) -> Picture:
    """A picture with no image yet, and a scale bar of a round length."""
    width_um = box.shape[1] * mpp[0]
    bar_um, bar = scale_bar(width_um / 4)
    aspect = round(width_um / (box.shape[0] * mpp[1]), 4)
    return {"box": box, "aspect": aspect, "bar_percent": round(100 * bar_um / width_um, 2), "bar": bar}


def picture(rgb: Rgb, box: Box, mpp: Pair) -> Picture:
    return frame(box, mpp) | {"image": data_url(rgb)}


def shrunk(image: NDArray[Any], longest: int) -> Rgb:
    ratio = min(longest / max(image.shape[:2]), 1)
    size = max(round(image.shape[1] * ratio), 1), max(round(image.shape[0] * ratio), 1)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)


def crop_box(x: float, y: float, canvas: Box, mpp: Pair, side_um: float = CROP_UM) -> Box:
    """A square around a point, moved to lie on the canvas."""
    width, height = round(side_um / mpp[0]), round(side_um / mpp[1])
    left = max(min(round(x - width / 2), canvas.right - width), 0)
    top = max(min(round(y - height / 2), canvas.bottom - height), 0)
    return Box(left, top, left + width, top + height) & canvas


def ring_path(vertices: NDArray[np.integer]) -> str:
    """A closed ring as an SVG path. Steps from vertex to vertex take half the digits that places would."""
    steps = np.diff(vertices[:-1], axis=0).ravel().tolist()
    return f"M{vertices[0, 0]} {vertices[0, 1]}l{' '.join(map(str, steps))}z".replace(" -", "-") if steps else ""


def svg_path(shapes: list[shapely.Geometry], box: Box) -> str:
    """Level-0 polygons as one SVG path, from the box's corner."""
    simple = shapely.simplify(np.array(shapes, object), TOLERANCE * max(box.shape))
    rings = shapely.get_rings(shapely.orient_polygons(shapely.get_parts(simple)))
    return "".join(ring_path(np.rint(shapely.get_coordinates(ring) - box[:2]).astype(int)) for ring in rings)
