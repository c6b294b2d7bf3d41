"""The ground that a slide's figures stand on, its tissue and regions, kept so that they can be made again."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import shapely

from wsiseg import files
from wsiseg.errors import SlideError
from wsiseg.geometry import Box, Pair
from wsiseg.results.maps import Cover, read_cover
from wsiseg.results.summary import GROUND
from wsiseg.segmentation.plan import PEN, TISSUE, Survey
from wsiseg.slides.annotations import Annotation, inside

# Regions that were exported again may have moved by their rounding.
ROUNDING_PX = 0.02


class Areas(NamedTuple):
    tissue_mm2: float
    pen_mm2: float


@dataclass(frozen=True)
class Ground:
    """`shown` is the level-0 box that overviews show: the slide, without the unscanned white around it.

    `segmented` has the regions to which the segmentation was confined, if any, and `surveyed` the areas that it
    covered. `regions` are those of today, which may have been redrawn since.
    """

    canvas: Box
    shown: Box
    mpp: Pair
    cover: Cover
    surveyed: Areas
    segmented: list[shapely.Geometry]
    regions: list[Annotation]

    @classmethod
    def of(cls, survey: Survey) -> Ground:
        plan = survey.plan
        cover, areas = Cover(survey.cover, plan.thumbnail_scale), Areas(plan.tissue_mm2, plan.pen_mm2)
        segmented = [region.polygon for region in survey.regions]
        return cls(plan.canvas, _shown_box(survey), plan.mpp, cover, areas, segmented, survey.regions)

    def save(self, folder: Path) -> None:
        """All but the cover, which `maps` writes."""
        stored = {"canvas": [*self.canvas], "shown": [*self.shown], "mpp": self.mpp}
        stored |= {"surveyed": [*self.surveyed], "segmented": shapely.to_wkb(self.segmented, hex=True).tolist()}
        files.write(folder / GROUND, orjson.dumps(stored | {"regions": stored_regions(self.regions)}))

    def covers(self, regions: list[Annotation]) -> bool:
        """Whether all nuclei in these regions, or with none in the whole slide, were looked for."""
        if not self.segmented or not regions:
            return not self.segmented
        segmented = shapely.STRtree(self.segmented)
        polygons = np.array([region.polygon for region in regions if not region.polygon.is_empty], object)
        within_one = segmented.query(polygons, predicate="covered_by")[0]
        for polygon in np.delete(polygons, within_one):
            around = shapely.union_all(segmented.geometries[segmented.query(polygon)])
            if not around.buffer(ROUNDING_PX).covers(polygon):
                return False
        return True

    def with_regions(self, regions: list[Annotation]) -> Ground:
        return replace(self, regions=regions)

    def mm2(self, polygon: shapely.Geometry) -> float:
        return float(polygon.area * self.mpp[0] * self.mpp[1] / 1e6)

    def areas(self, polygon: shapely.Geometry) -> Areas:
        """The polygon's exact area, shared out as the cover's pixels in it are."""
        if polygon.is_empty:
            return Areas(0, 0)
        kinds, scale = self.cover
        box = Box(*polygon.bounds).scale(1 / scale[0], 1 / scale[1]) & Box(0, 0, *kinds.shape[::-1])
        under = kinds[box.within()]
        if under.size and under.min() != under.max():
            under = under[inside(polygon, box, scale)]
        if not under.size:
            return Areas(self.mm2(polygon), 0)
        mm2_per_pixel = self.mm2(polygon) / under.size
        return Areas(*(int(np.count_nonzero(under == kind)) * mm2_per_pixel for kind in (TISSUE, PEN)))


def without_overlaps(polygons: Sequence[shapely.Geometry]) -> list[shapely.Geometry]:
    """Each polygon less the larger ones. One that loses nothing is given back itself."""
    tree, parts = shapely.STRtree(polygons), list(polygons)
    rank, bounds = np.argsort(np.argsort(-shapely.area(tree.geometries))), shapely.bounds(tree.geometries)
    larger, smaller = tree.query(tree.geometries)
    boxes_overlap = (bounds[larger, :2] < bounds[smaller, 2:]) & (bounds[smaller, :2] < bounds[larger, 2:])
    suspects = (rank[larger] < rank[smaller]) & boxes_overlap.all(1)
    for taker, giver in zip(larger[suspects].tolist(), smaller[suspects].tolist(), strict=True):
        shapely.prepare(polygons[taker])
        if polygons[taker].covers(parts[giver]):
            parts[giver] = shapely.Polygon()
        elif polygons[taker].intersects(parts[giver]):
            parts[giver] -= polygons[taker]
    return parts


def _shown_box(survey: Survey) -> Box:
    plan, scanned = survey.plan, survey.thumbnail[..., 1] < 255
    rows, columns = np.flatnonzero(scanned.any(1)).tolist(), np.flatnonzero(scanned.any(0)).tolist()
    if not rows:
        return plan.canvas
    return Box(columns[0], rows[0], columns[-1] + 1, rows[-1] + 1).scale(*plan.thumbnail_scale) & plan.canvas


_GEOMETRIES = ("polygon", "drawn")


def stored_regions(regions: list[Annotation]) -> dict[str, list[Any]]:
    """Regions in a form that JSON holds exactly: a list for each field."""
    stored = {each.name: [getattr(region, each.name) for region in regions] for each in fields(Annotation)}
    return stored | {name: shapely.to_wkb(stored[name], hex=True).tolist() for name in _GEOMETRIES}


def restored_regions(stored: dict[str, list[Any]]) -> list[Annotation]:
    stored = stored | {name: shapely.from_wkb(stored[name]).tolist() for name in _GEOMETRIES}
    return [Annotation(**dict(zip(stored, values, strict=True))) for values in zip(*stored.values(), strict=True)]


def read_ground(folder: Path, cover_folder: Path | None = None) -> Ground | None:
    """None for results of format 1."""
    if not (folder / GROUND).exists():
        return None
    try:
        stored, cover = orjson.loads((folder / GROUND).read_bytes()), read_cover(cover_folder or folder)
        return cover and Ground(
            canvas=Box(*stored["canvas"]),
            shown=Box(*stored["shown"]),
            mpp=tuple(stored["mpp"]),
            cover=cover,
            surveyed=Areas(*stored["surveyed"]),
            segmented=shapely.from_wkb(stored["segmented"]).tolist(),
            regions=restored_regions(stored["regions"]),
        )
    except (OSError, ValueError, LookupError, shapely.errors.ShapelyError) as error:
        raise SlideError(f"{folder / GROUND}: cannot be read ({error}). Run the slide again.") from error
