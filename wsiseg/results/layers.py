"""What is drawn over a slide, in level-0 pixels: outlines, places and left-out areas."""

from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray

from wsiseg.geometry import Box, Pair
from wsiseg.results import colours, verdicts
from wsiseg.results.colourings import MISS, TRUTH, Colouring
from wsiseg.results.colours import Colour
from wsiseg.results.ground import Ground
from wsiseg.results.summary import Summary
from wsiseg.results.table import OUTLINE, rings_of
from wsiseg.segmentation.plan import GLASS, PEN, TISSUE
from wsiseg.slides.annotations import inside

if TYPE_CHECKING:
    from wsiseg.results.result import Result

# Farther out than this many µm per pixel, the density map takes the outlines' place.
FARTHEST_OUTLINES_UM = 1.6
# A miss that was labelled by a point is drawn as a circle.
POINT_RADIUS_UM = 3
MISS_REACH_UM = 30


class Outlines(NamedTuple):
    """Nucleus i's closed ring is `vertices[starts[i]:starts[i + 1]]`. A missed nucleus has the id 0."""

    ids: NDArray[np.integer]
    kinds: NDArray[np.integer]
    centres: NDArray[np.floating]
    starts: NDArray[np.integer]
    vertices: NDArray[np.number]


class Place(NamedTuple):
    kind: str
    name: str
    colour: Colour
    shape: shapely.Geometry
    is_left_out: bool = False

    @property
    def rings(self) -> list[NDArray[np.float64]]:
        return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(self.shape))]


class LeftOut(NamedTuple):
    """`rgba` has `scale` level-0 pixels to its own. `legend` has the tints that occur, as they look on white."""

    rgba: NDArray[np.uint8]
    scale: Pair
    legend: dict[str, Colour]


def outlines(result: Result, box: Box, mpp: Pair, colouring: Colouring) -> Outlines:
    """The nuclei that touch a box and, against true nuclei, those that were missed there."""
    rows = result.nuclei(box, list(dict.fromkeys(["id", "x_px", "y_px", OUTLINE, colouring.column])))
    centres = np.c_[rows["x_px"], rows["y_px"]]
    found = Outlines(np.asarray(rows["id"]), colouring.kinds(rows), centres, *rings_of(rows[OUTLINE]))
    return _with_misses(found, result, box, mpp) if colouring.name == TRUTH else found


def _with_misses(found: Outlines, result: Result, box: Box, mpp: Pair) -> Outlines:
    near = verdicts.read_verdicts(result.folder, box.grow(round(MISS_REACH_UM / min(mpp))))
    misses = near.filter(pc.field("kind") == verdicts.MISS)
    centres = np.c_[misses["x_px"], misses["y_px"]]
    shapes = shapely.from_wkb(misses[OUTLINE].to_numpy())
    is_point = shapely.is_missing(shapes)
    shapes[is_point] = shapely.buffer(shapely.points(centres[is_point]), POINT_RADIUS_UM / mpp[0], quad_segs=4)
    parts, owners = shapely.get_parts(shapes, return_index=True)
    rings = shapely.get_exterior_ring(parts)
    return Outlines(
        np.r_[found.ids, np.zeros(len(rings), int)],
        np.r_[found.kinds, np.full(len(rings), MISS)],
        np.r_[found.centres, centres[owners]],
        np.r_[found.starts, found.starts[-1] + np.cumsum(shapely.get_num_coordinates(rings))],
        np.r_[found.vertices, shapely.get_coordinates(rings)],
    )


def places(summary: Summary, ground: Ground | None, mpp: Pair) -> list[Place]:
    """The hot spot, the regions, and what could not be read."""
    found = []
    if spot := summary.hot_spot:
        unit_circle = shapely.Point(0, 0).buffer(1, quad_segs=32)
        circle = shapely.transform(unit_circle, lambda xy: xy * spot.radius_um / mpp + (spot.x_px, spot.y_px))
        found.append(Place("Hot spot", f"Hot spot, {spot.percent:.0f}% positive", colours.HOT_SPOT, circle))
    regions = ground.regions if ground else []
    found += [Place("Region", each.name, colours.REGION, each.polygon) for each in regions if not each.polygon.is_empty]
    if summary.unreadable_px:
        unreadable = shapely.union_all([shapely.box(*box) for box in summary.unreadable_px])
        found += [
            Place("Unreadable", "Unreadable", colours.UNREADABLE, part, True) for part in shapely.get_parts(unreadable)
        ]
    return found


def left_out(ground: Ground) -> LeftOut:
    """Where no nuclei were looked for: what was taken for glass or for pen, and what lies outside the regions."""
    kinds, scale = ground.cover
    is_outside = ~_near_regions(ground) if ground.regions else np.zeros(kinds.shape, bool)
    rgba, legend = np.zeros((*kinds.shape, 4), np.uint8), {}
    for label, where, colour, opacity in (
        ("Taken for glass", (kinds == GLASS) & ~is_outside, colours.GLASS, 0.2),
        ("Taken for pen or ink", (kinds == PEN) & ~is_outside, colours.PEN, 0.45),
        ("Outside the regions", is_outside, colours.OUTSIDE, 0.6),
    ):
        if where.any():
            # Filled as one word a pixel, which is several times quicker than by channel.
            rgba.view(np.uint32)[..., 0][where] = np.array([*colour, round(255 * opacity)], np.uint8).view(np.uint32)
            red, green, blue = (round(255 + (channel - 255) * opacity) for channel in colour)
            legend[label] = red, green, blue
    return LeftOut(rgba, scale, legend)


def analysed_tissue(ground: Ground) -> NDArray[np.bool_]:
    """For each pixel of the cover."""
    is_tissue = ground.cover.kinds == TISSUE
    return np.asarray(is_tissue & _near_regions(ground) if ground.regions else is_tissue)


def _near_regions(ground: Ground) -> NDArray[np.bool_]:
    kinds, scale = ground.cover
    within = np.zeros(kinds.shape, bool)
    for region in ground.regions:
        if not region.polygon.is_empty:
            box = Box(*region.polygon.bounds).scale(1 / scale[0], 1 / scale[1]) & Box(0, 0, *kinds.shape[::-1])
            within[box.within()] |= inside(region.polygon, box, scale)
    return np.asarray(cv2.dilate(within.view(np.uint8), np.ones((3, 3), np.uint8)), bool)
