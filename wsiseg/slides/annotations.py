"""What users drew on a slide, and what its classes mean."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import shapely
from numpy.typing import NDArray

from wsiseg.geometry import Box

# A larger box is divided, and only the parts on a polygon's edge are tested point by point.
POINT_BY_POINT_PX = 64
AREA_CLASSES = ("region", "roi")

Role = Literal["annotation", "core", "detection", "cell without a nucleus", "tile", "points"]


@dataclass(frozen=True)
class Annotation:
    """A polygon on the slide's full canvas, or the points of the role "points". `kind` is its class, if it has one.

    A TMA core also has `metadata`, may be missing, and keeps in `drawn` its outline before anything is cut from it.
    """

    polygon: shapely.Geometry
    name: str = ""
    kind: str = ""
    role: Role = "annotation"
    is_missing: bool = False
    metadata: dict[str, str] = field(default_factory=dict)
    drawn: shapely.Geometry | None = None

    @property
    def is_core(self) -> bool:
        return self.role == "core"

    @property
    def case(self) -> str:
        """A core's "Case ID" as it was typed. QuPath called it "Unique ID" before 0.4."""
        typed = {key.casefold(): value for key, value in self.metadata.items()}
        return typed.get("case id") or typed.get("unique id", "")

    @property
    def marks_an_area(self) -> bool:
        """Whether its class is "Region*" or "ROI"."""
        return self.kind.casefold().rstrip("*") in AREA_CLASSES

    @property
    def is_ignored(self) -> bool:
        return is_ignored(self.kind)


def class_parts(kind: str) -> list[str]:
    """The parts of a derived class, such as "Tumor: Positive", in lower case."""
    return [part.strip() for part in kind.casefold().split(":")]


def is_ignored(kind: str) -> bool:
    """As in QuPath, a class is ignored if any part of it ends in a star. "Region*" only marks an area."""
    return bool(kind) and any(
        part.startswith("ignore") or (part.endswith("*") and part.rstrip("*") not in AREA_CLASSES)
        for part in class_parts(kind)
    )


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
