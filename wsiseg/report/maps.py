"""The pictures of a whole slide: its tissue, the density of its nuclei, its regions and its TMA cores."""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from wsiseg.geometry import Box
from wsiseg.report.frames import Picture, frame, jpeg, picture, shrunk, svg_path
from wsiseg.results import colours
from wsiseg.results.ground import Ground
from wsiseg.results.tally import Tally
from wsiseg.segmentation.membership import members
from wsiseg.segmentation.plan import GLASS, NEAR_TISSUE, PEN, Survey

OVERVIEW_PX = 900
THUMBNAIL_PX = 160
MAX_UNREADABLE = 2000
MAX_NAMED_REGIONS = 12
# A cell of the density grid is probed this often along each side, and counts as at least this much analysed.
PROBES = 3
LEAST_SHARE = 0.2


def _shown(ground: Ground, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    scale = ground.cover.scale
    return image[ground.shown.scale(1 / scale[0], 1 / scale[1]).within()]


def thumbnail(survey: Survey, ground: Ground) -> bytes:
    return jpeg(shrunk(_shown(ground, survey.thumbnail), THUMBNAIL_PX), 80)


def overview(survey: Survey, ground: Ground, unreadable: list[Box]) -> Picture:
    """The slide with its tissue outlined, and what was taken for glass or pen tinted."""
    rgb, cover = shrunk(_shown(ground, survey.thumbnail), OVERVIEW_PX).copy(), _shown(ground, survey.cover)
    cover = np.asarray(cv2.resize(cover, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)
    for kind, tint, share in ((GLASS, colours.GLASS, 0.2), (PEN, colours.PEN, 0.55)):
        tinted = cv2.transform(rgb, np.c_[np.eye(3) * (1 - share), np.multiply(tint, share)])
        cv2.copyTo(tinted, (cover == kind).view(np.uint8), rgb)
    edge = cv2.morphologyEx((cover >= NEAR_TISSUE).view(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2)))
    rgb[edge > 0] = colours.GREEN
    return picture(rgb, ground.shown, ground.mpp) | {"unreadable": unreadable[:MAX_UNREADABLE]}


def _share_in_regions(tally: Tally) -> NDArray[np.float64]:
    """Of each cell of the density grid. Without it, density would seem to fall towards a region's edge."""
    ground, (rows, columns) = tally.ground, tally.counts.shape
    if not ground.regions:
        return np.ones((rows, columns))
    left, top, right, bottom = ground.shown
    x = left + (np.arange(columns * PROBES) + 0.5) * (right - left) / (columns * PROBES)
    y = top + (np.arange(rows * PROBES) + 0.5) * (bottom - top) / (rows * PROBES)
    is_inside = np.zeros(len(x) * len(y))
    is_inside[members([region.polygon for region in ground.regions], np.tile(x, len(y)), y.repeat(len(x))).rows] = 1
    return np.asarray(is_inside.reshape(rows, PROBES, columns, PROBES).mean((1, 3)))


def density_map(tally: Tally) -> Picture:
    ground = tally.ground
    counts, analysed = (cv2.GaussianBlur(grid, (0, 0), 0.6) for grid in (tally.counts, _share_in_regions(tally)))
    density = counts / (tally.cell_mm2 * analysed.clip(LEAST_SHARE))
    top = float(f"{max(np.percentile(density[tally.counts > 0], 99), 1):.2g}")
    ratio = OVERVIEW_PX / 2 / max(density.shape)
    levels = cv2.resize((255 * density / top).clip(0, 255).astype(np.uint8), None, fx=ratio, fy=ratio)
    return picture(np.array(colours.ramp(256), np.uint8)[levels], ground.shown, ground.mpp) | {"top": top}


def regions_in(ground: Ground, box: Box) -> str:
    """The regions in a box as an SVG path. Its fill is their union, which would take long to compute."""
    # Edges that the clipping makes then fall outside the picture.
    around = shapely.box(*box.grow(max(box.shape) // 20 + 1))
    polygons = np.array([region.polygon for region in ground.regions], object)
    return svg_path(shapely.intersection(polygons, around).tolist(), box)


def region_names(ground: Ground) -> list[Picture]:
    """Each name at its region's top, where there are few enough to read. Cores have a map of their own."""
    named = [region for region in ground.regions if not region.is_core and not region.polygon.is_empty]
    labels = []
    for region in named if len(named) <= MAX_NAMED_REGIONS else []:
        vertices = shapely.get_coordinates(max(shapely.get_parts(region.polygon), key=lambda part: part.area))
        x, y = vertices[np.lexsort(vertices.T)[0]].tolist()
        labels.append({"name": region.name, "x": x, "y": y})
    return labels


def array_map(ground: Ground) -> Picture | None:
    """A TMA's cores where they lie, missing ones too. Each has its `region`, a place in the summary's list."""
    drawn = {
        number: shape
        for number, region in enumerate(ground.regions)
        if region.is_core and not (shape := region.drawn or region.polygon).is_empty
    }
    if not drawn:
        return None
    bounds = shapely.bounds(list(drawn.values()))
    sides = np.maximum((bounds[:, 2:] - bounds[:, :2]).min(1), 1)
    box = Box(*shapely.total_bounds(list(drawn.values()))).scale(1, 1).grow(int(np.median(sides) / 10) + 1)
    centres = ((bounds[:, :2] + bounds[:, 2:]) / 2 - box[:2]).round().tolist()
    cores = [
        {"region": number, "path": svg_path([shape], box), "x": x, "y": y, "side": round(side)}
        for (number, shape), (x, y), side in zip(drawn.items(), centres, sides.tolist(), strict=True)
    ]
    return frame(box, ground.mpp) | {"cores": cores}
