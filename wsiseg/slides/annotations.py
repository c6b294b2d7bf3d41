"""Polygons that users drew, from QuPath's GeoJSON or Aperio's XML."""

import gzip
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np
import orjson
import shapely
from numpy.typing import NDArray
from shapely.geometry import shape

from wsiseg.errors import SlideError
from wsiseg.geometry import Box
from wsiseg.slides.slide import Slide

MAX_BYTES = 1 << 30
# A larger box is divided, and only the parts on a polygon's edge are tested point by point.
POINT_BY_POINT_PX = 64


@dataclass(frozen=True)
class Annotation:
    """A polygon on the slide's full canvas. `kind` is its class, if it has one."""

    polygon: shapely.Geometry
    name: str = ""
    kind: str = ""
    is_detection: bool = False


def read_annotations(path: Path, slide: Slide) -> list[Annotation]:
    """Every annotation that has an area. QuPath's coordinates start at the scan bounds, so those are added."""
    try:
        if path.suffix.lower() == ".xml":
            found = [annotation for text in _texts(path) for annotation in _aperio(ElementTree.fromstring(text))]
        else:
            offset = np.array((slide.bounds or slide.canvas)[:2])
            documents = (orjson.loads(text.decode("utf-8-sig")) for text in _texts(path))
            found = [annotation for document in documents for annotation in _qupath(document, offset)]
    except (
        OSError, EOFError, ValueError, LookupError, TypeError, AttributeError,
        ElementTree.ParseError, zipfile.BadZipFile, shapely.errors.ShapelyError,
    ) as error:  # fmt: skip
        raise SlideError(
            f"{path.name}: cannot be read as QuPath GeoJSON or Aperio XML ({error}). Export it again, as UTF-8."
        ) from error
    return [annotation for annotation in found if not annotation.polygon.is_empty]


def _texts(path: Path) -> Iterator[bytes]:
    left = MAX_BYTES

    def limited(file: IO[bytes] | gzip.GzipFile) -> bytes:
        nonlocal left
        text = b"" if path.stat().st_size > MAX_BYTES else file.read(left + 1)
        left -= len(text)
        if left < 0 or path.stat().st_size > MAX_BYTES:
            raise SlideError(
                f"{path.name}: over the limit of {MAX_BYTES >> 20} MB for annotations. Export fewer objects."
            )
        return text

    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                if member.lower().endswith("json") and not member.startswith("__MACOSX"):
                    with archive.open(member) as entry:
                        yield limited(entry)
    else:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield limited(file)


def _valid(polygon: shapely.Geometry) -> shapely.Geometry:
    """Freehand outlines often cross themselves."""
    if not np.isfinite(shapely.get_coordinates(polygon)).all():
        raise ValueError("a coordinate is not a number")
    return polygon if polygon.is_valid else shapely.make_valid(polygon, method="structure", keep_collapsed=False)


def _qupath(document: Any, offset: NDArray[np.integer]) -> Iterator[Annotation]:
    for feature in document if isinstance(document, list) else document.get("features", [document]):
        geometry = feature.get("nucleusGeometry") or (feature if "coordinates" in feature else feature["geometry"])
        if not geometry or geometry["type"] not in ("Polygon", "MultiPolygon", "GeometryCollection"):
            continue
        properties = feature.get("properties") or {}
        kind = properties.get("classification") or {}
        if isinstance(kind, dict):
            kind = kind.get("name") or ": ".join(kind.get("names", []))
        polygon = _valid(shape(geometry))
        yield Annotation(
            shapely.transform(polygon, lambda xy: xy + offset) if offset.any() else polygon,
            str(properties.get("name") or ""),
            str(kind),
            properties.get("objectType", properties.get("object_type")) in ("detection", "cell", "tile"),
        )


def _aperio(root: ElementTree.Element) -> Iterator[Annotation]:
    if root.find("Annotation") is None and len(root):
        raise ValueError("it has no Annotation element")
    for layer in root.iter("Annotation"):
        drawn: list[tuple[shapely.Geometry, str]] = []
        cut_out: list[tuple[shapely.Geometry, str]] = []
        for region in layer.iter("Region"):
            points = [(float(vertex.attrib["X"]), float(vertex.attrib["Y"])) for vertex in region.iter("Vertex")]
            if region.get("Type") == "2" and len(points) == 2:  # An ellipse, by two corners of its box.
                low, high = np.array(points)
                angles = np.linspace(0, 2 * np.pi, 64)
                points = ((low + high) / 2 + (high - low) / 2 * np.c_[np.cos(angles), np.sin(angles)]).tolist()
            if len(points) > 2:
                polygon = _valid(shapely.polygons(points))
                (cut_out if region.get("NegativeROA") == "1" else drawn).append((polygon, region.get("Text", "")))
        holes = shapely.union_all([polygon for polygon, _ in cut_out])
        for polygon, text in drawn:
            yield Annotation(polygon - holes if cut_out else polygon, text, layer.get("Name", ""))


def inside(polygon: shapely.Geometry, box: Box, scale: tuple[float, float] = (1, 1)) -> NDArray[np.bool_]:
    """Which pixels of `box`, each `scale` level-0 pixels in size, have their centre in the polygon."""
    shapely.prepare(polygon)
    if (side := max(box.shape)) > POINT_BY_POINT_PX:
        found = np.zeros(box.shape, bool)
        for cell in box.cells(max(side // 4, POINT_BY_POINT_PX)):
            square = shapely.box(*np.multiply(part := cell & box, scale * 2))
            if polygon.intersects(square):
                found[part.within(box)] = polygon.covers(square) or inside(polygon, part, scale)
        return found
    x, y = (np.arange(box.left, box.right) + 0.5) * scale[0], (np.arange(box.top, box.bottom) + 0.5) * scale[1]
    return np.asarray(shapely.intersects_xy(polygon, x[None], y[:, None]))
