"""Regions of interest: the parts of a slide to which a run is confined."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import shapely

from wsiseg.errors import SlideError
from wsiseg.slides.annotation_files import read_annotations
from wsiseg.slides.annotations import Annotation
from wsiseg.slides.slide import Slide


def read_regions(path: Path, slide: Slide) -> list[Annotation]:
    """The file's annotations and TMA cores, with distinct names, clipped to the slide and less what is ignored.

    A missing core is listed with an empty polygon, so that it holds no nuclei.
    """
    drawn, ignored, passed_over = [], [], set()
    for annotation in read_annotations(path, slide):
        if annotation.role not in ("annotation", "core"):
            passed_over.add("points" if annotation.role == "points" else "detections")
        elif annotation.is_ignored and not annotation.is_missing:
            ignored.append(annotation.polygon)
            passed_over.add(f'the class "{annotation.kind}", which is cut out of other regions')
        else:
            drawn.append(annotation)
    if not drawn:
        only = f", only {' and '.join(sorted(passed_over))}" if passed_over else " (lines and points have none)"
        raise SlideError(f"{path.name}: holds no region with an area{only}. Draw regions, and export them again.")
    if all(annotation.is_missing for annotation in drawn):
        raise SlideError(f"{path.name}: every TMA core is marked as missing. Mark the good ones as valid in QuPath.")

    canvas, cut_outs = shapely.box(*slide.canvas), shapely.STRtree(ignored)
    names = _distinct([each.name or each.kind or f"Region {number}" for number, each in enumerate(drawn, 1)])
    regions = []
    for annotation, name in zip(drawn, names, strict=True):
        polygon = shapely.Polygon() if annotation.is_missing else _areas(annotation.polygon & canvas)
        if polygon.is_empty and not annotation.is_missing:
            height, width = slide.canvas.shape
            raise SlideError(
                f'{path.name}: the region "{name}" lies off {slide.name} ({width} x {height} px). '
                "Check that it was drawn on this slide, and exported in full-resolution pixels."
            )
        if len(near := cut_outs.query(polygon)):
            polygon -= shapely.union_all(cut_outs.geometries[near])
        regions.append(replace(annotation, name=name, polygon=polygon))
    if all(region.polygon.is_empty for region in regions):
        raise SlideError(f"{path.name}: every region lies wholly in an ignored area. Redraw them, or its class.")
    return regions


def _areas(geometry: shapely.Geometry) -> shapely.Geometry:
    """Clipping leaves lines and points where a polygon touches the edge."""
    if isinstance(geometry, shapely.Polygon | shapely.MultiPolygon):
        return geometry
    return shapely.union_all([part for part in shapely.get_parts(geometry) if part.area])


def _distinct(names: list[str]) -> list[str]:
    """Repeats are numbered, with numbers that no name in the file has already."""
    taken, last_number, distinct = set(names), Counter[str](), []
    for name in names:
        last_number[name] += 1
        if last_number[name] > 1:
            while f"{name} ({last_number[name]})" in taken:
                last_number[name] += 1
            name = f"{name} ({last_number[name]})"
            taken.add(name)
        distinct.append(name)
    return distinct
