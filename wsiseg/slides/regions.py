"""Regions of interest: the parts of a slide to which a run is confined."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import shapely

from wsiseg.errors import SlideError
from wsiseg.slides.annotations import Annotation, read_annotations
from wsiseg.slides.slide import Slide


def read_regions(path: Path, slide: Slide) -> list[Annotation]:
    """The file's annotations, clipped to the slide and given distinct names.

    As in QuPath, a class that starts with "Ignore" is cut out of the others.
    """
    drawn = [annotation for annotation in read_annotations(path, slide) if not annotation.is_detection]
    ignored = [annotation.polygon for annotation in drawn if annotation.kind.lower().startswith("ignore")]
    drawn = [annotation for annotation in drawn if not annotation.kind.lower().startswith("ignore")]
    if not drawn:
        raise SlideError(f"{path.name}: holds no annotation with an area. Draw regions, and export them again.")
    canvas = shapely.box(*slide.canvas)
    allowed = canvas - shapely.union_all(ignored) if ignored else canvas
    seen: Counter[str] = Counter()
    regions = []
    for number, annotation in enumerate(drawn, 1):
        name = annotation.name or annotation.kind or f"Region {number}"
        if not (annotation.polygon & canvas).area:
            height, width = slide.canvas.shape
            raise SlideError(
                f'{path.name}: the region "{name}" lies off {slide.name} ({width} x {height} px). '
                "Check that it was drawn on this slide, and exported in full-resolution pixels."
            )
        seen[name] += 1
        name = f"{name} ({seen[name]})" if seen[name] > 1 else name
        regions.append(replace(annotation, name=name, polygon=annotation.polygon & allowed))
    return regions
