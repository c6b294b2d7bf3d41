"""Reading QuPath's GeoJSON, and the XML of Aperio, ASAP and HALO, one annotation at a time."""

import codecs
import gzip
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast
from xml.etree import ElementTree

import ijson
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry import shape

from wsiseg.errors import SlideError
from wsiseg.slides.annotations import Annotation, Role
from wsiseg.slides.slide import Slide

MAX_BYTES = 4 << 30
MAX_COORDINATE_PX = 1e9
XML_SUFFIXES = (".xml", ".annotations")
# QuPath's object types, without case or underscores. Before 0.3 they stood in a feature's id.
ROLES: dict[str, Role] = {
    "detection": "detection", "pathdetectionobject": "detection",
    "cell": "cell without a nucleus", "pathcellobject": "cell without a nucleus",
    "tile": "tile", "pathtileobject": "tile",
    "tmacore": "core", "tmacoreobject": "core",
}  # fmt: skip
# The `Type` of a region: Aperio's is a number, and HALO's a word.
RECTANGLES, ELLIPSES, PINS, LINES = ("1", "Rectangle"), ("2", "Ellipse"), ("5", "Pin"), ("3", "4", "Ruler")


def read_annotations(path: Path, slide: Slide) -> Iterator[Annotation]:
    """Every area and group of points. QuPath's coordinates start at the scan bounds, so those are added."""
    is_xml = path.suffix.lower() in XML_SUFFIXES
    offset = np.array((slide.bounds or slide.canvas)[:2])
    try:
        for file in _members(path):
            found = _xml(file) if is_xml else (each for feature in _features(file) for each in _qupath(feature, offset))
            yield from (annotation for annotation in found if not annotation.polygon.is_empty)
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, NotImplementedError) as error:
        raise SlideError(f"{path.name}: damaged, and cannot be unpacked ({error}). Copy or export it again.") from error
    except OSError as error:
        raise SlideError(f"{path}: {error.strerror}. Check the path and its permissions.") from error
    except (
        ValueError, LookupError, TypeError, AttributeError, RuntimeError,
        ijson.JSONError, ElementTree.ParseError, shapely.errors.ShapelyError,
    ) as error:  # fmt: skip
        form = "the XML of Aperio, ASAP or HALO" if is_xml else "QuPath's GeoJSON"
        cause = str(error).partition("\n")[0].rstrip(".")
        raise SlideError(f"{path.name}: cannot be read as {form} ({cause}). Export it again.") from error


def _members(path: Path) -> Iterator[IO[bytes]]:
    """The file itself, unpacked, or each GeoJSON in a zip."""
    _check_size(path, path.stat().st_size)
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [
                member
                for member in archive.infolist()
                if member.filename.lower().endswith("json") and not member.filename.startswith("__MACOSX")
            ]
            if not members:
                raise SlideError(f"{path.name}: holds no GeoJSON. In QuPath, choose File > Export objects as GeoJSON.")
            _check_size(path, sum(member.file_size for member in members))
            for member in members:
                with archive.open(member) as entry:
                    yield entry
    elif path.suffix.lower() == ".gz":
        with gzip.open(path) as packed:
            # Only unpacking tells its size, and that is ten times as fast as parsing.
            _check_size(path, packed.seek(MAX_BYTES + 1))
            packed.seek(0)
            yield cast(IO[bytes], packed)
    else:
        with path.open("rb") as file:
            yield file


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise SlideError(f"{path.name}: over the limit of {MAX_BYTES >> 20} MB for annotations. Export fewer objects.")


def _features(file: IO[bytes]) -> Iterator[Any]:
    """The features of a collection or an array, never all in memory; or else the one object that the file holds."""
    head = file.read(4096)
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    is_array = head[start:].lstrip().startswith(b"[")
    file.seek(start)
    count = 0
    for feature in ijson.items(file, "item" if is_array else "features.item", use_float=True):
        count += 1
        yield feature
    if not count and not is_array:
        file.seek(start)
        yield from (each for each in ijson.items(file, "", use_float=True) if each.get("features") != [])


def _checked(geometry: shapely.Geometry) -> shapely.Geometry:
    """Freehand outlines often cross themselves."""
    if not (np.abs(shapely.get_coordinates(geometry)) < MAX_COORDINATE_PX).all():
        raise ValueError("a coordinate is no position on a slide")
    return geometry if geometry.is_valid else shapely.make_valid(geometry, method="structure", keep_collapsed=False)


def _qupath(feature: Any, offset: NDArray[np.integer]) -> Iterator[Annotation]:
    properties = feature.get("properties") or {}
    for child in properties.get("childObjects", []):
        yield from _qupath(child, offset)
    nucleus = feature.get("nucleusGeometry")
    drawn = nucleus or (feature if "coordinates" in feature else feature["geometry"])
    if not drawn or "LineString" in drawn["type"]:
        return
    geometry = _checked(shape(drawn))
    if drawn.get("isEllipse") and geometry.area:
        geometry = _ellipse(np.reshape(geometry.bounds, (2, 2)))
    if offset.any():
        geometry = shapely.transform(geometry, lambda xy: xy + offset)
    object_type = str(properties.get("objectType") or properties.get("object_type") or feature.get("id"))
    role = "detection" if nucleus else ROLES.get(object_type.lower().replace("_", ""), "annotation")
    if drawn["type"] in ("Point", "MultiPoint"):
        role = "points"
    elif drawn["type"] == "GeometryCollection":
        geometry = shapely.union_all([part for part in shapely.get_parts(geometry) if part.area])
    kind = properties.get("classification") or ""
    if isinstance(kind, dict):
        kind = kind.get("name") or kind.get("names", "")
    name, kind = str(properties.get("name") or ""), ": ".join(kind) if isinstance(kind, list) else str(kind)
    if role == "core":
        metadata = {key: str(value) for key, value in (properties.get("metadata") or {}).items() if value is not None}
        yield Annotation(geometry, name, kind, role, properties.get("isMissing") is True, metadata, geometry)
    else:
        yield Annotation(geometry, name, kind, role)


def _xml(file: IO[bytes]) -> Iterator[Annotation]:
    """ASAP's `Annotation` is one shape. Aperio's and HALO's is a layer of regions, whose name is their class."""
    events = ElementTree.iterparse(file, ("start", "end"))
    _, root = next(events)
    if root.tag not in ("Annotations", "ASAP_Annotations") and not root.tag.endswith("Annotation"):
        raise ValueError(f"it starts with <{root.tag}>")
    drawn: list[tuple[shapely.Geometry, str]] = []
    holes: list[shapely.Geometry] = []
    for element in (element for event, element in events if event == "end"):
        if element.tag == "Region":
            geometry = _region(element)
            if element.get("NegativeROA") in ("1", "true", "True"):
                holes.append(geometry)
            else:
                drawn.append((geometry, element.get("Text", "")))
            element.clear()
        elif element.tag == "Annotation":
            if element.find("Coordinates") is not None:
                yield _asap(element)
            yield from _layer(drawn, holes, element.get("Name", ""))
            drawn, holes = [], []
            element.clear()


def _layer(drawn: list[tuple[shapely.Geometry, str]], holes: list[shapely.Geometry], kind: str) -> Iterator[Annotation]:
    tree = shapely.STRtree(holes)
    for geometry, name in drawn:
        if isinstance(geometry, shapely.MultiPoint):
            yield Annotation(geometry, name, kind, "points")
            continue
        for hole in tree.geometries[tree.query(geometry)]:
            if not hole.covers(geometry):  # What was drawn inside a hole is an island.
                geometry -= hole
        yield Annotation(geometry, name, kind)


def _vertices(elements: list[ElementTree.Element]) -> NDArray[np.float64]:
    """These programs write a decimal comma where the computer's language has one."""
    return np.array([[float(each.attrib[axis].replace(",", ".")) for axis in "XY"] for each in elements]).reshape(-1, 2)


def _polygon(vertices: NDArray[np.float64]) -> shapely.Geometry:
    return _checked(shapely.polygons(vertices)) if len(vertices) > 2 else shapely.Polygon()


def _ellipse(corners: NDArray[np.float64]) -> shapely.Geometry:
    """The ellipse in a box, with about one vertex for each pixel of its edge."""
    centre, radii = corners.mean(0), np.ptp(corners, axis=0) / 2
    per_quarter = int(np.clip(radii.sum(), 16, 256))
    angles = np.linspace(0, 2 * np.pi, 4 * per_quarter, endpoint=False)
    return _polygon(centre + radii * np.c_[np.cos(angles), np.sin(angles)])


def _region(region: ElementTree.Element) -> shapely.Geometry:
    form, vertices = region.get("Type"), _vertices([*region.iter("Vertex"), *region.iter("V")])
    if form in LINES or region.get("HasEndcaps") == "1":
        return shapely.Polygon()
    if form in PINS:
        return _checked(shapely.MultiPoint(vertices))
    if form in RECTANGLES and len(vertices) == 2:
        return _checked(shapely.box(*vertices.ravel()))
    return _ellipse(vertices) if form in ELLIPSES and len(vertices) == 2 else _polygon(vertices)


def _asap(element: ElementTree.Element) -> Annotation:
    """A spline is taken as the polygon through its points."""
    vertices = _vertices(sorted(element.iter("Coordinate"), key=lambda each: int(each.get("Order", 0))))
    name, group = element.get("Name", ""), element.get("PartOfGroup", "None")
    kind = "" if group == "None" else group
    if element.get("Type") in ("Dot", "PointSet"):
        return Annotation(_checked(shapely.MultiPoint(vertices)), name, kind, "points")
    return Annotation(shapely.Polygon() if element.get("Type") == "Measurement" else _polygon(vertices), name, kind)
