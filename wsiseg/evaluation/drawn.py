"""Sorting what was drawn in a truth file into nuclei, points, labelled areas and what is ignored."""

import sys
import tempfile
import weakref
from array import array
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray

from wsiseg.evaluation.label_images import Labels
from wsiseg.evaluation.points import Points
from wsiseg.geometry import Box, Pair
from wsiseg.results.geojson import HOT_SPOT
from wsiseg.slides.annotations import Annotation, inside

# An annotation larger than any nucleus marks an area.
MAX_NUCLEUS_UM2 = 2500
IN_MEMORY_BYTES = 64 << 20
BATCH = 4096
# The class of every nucleus from a model without types.
NO_CLASS = ["Nucleus", "nucleus"]


class Outlines:
    """Polygons, labelled from 1 in order of falling area. A whole slide's wait in a nameless temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._waiting: list[shapely.Geometry] = []
        self._starts = array("q", [0])
        self._bounds, self._areas, self._centres = array("d"), array("d"), array("d")
        self._classes: list[str] = []
        self._places = np.zeros(0, np.intp)  # For each label, how many polygons were added before it.

    def __len__(self) -> int:
        return len(self._classes)

    def add(self, polygon: shapely.Geometry, kind: str) -> None:
        self._waiting.append(polygon)
        self._classes.append(sys.intern(kind))
        if len(self._waiting) == BATCH:
            self._flush()

    def finish(self) -> None:
        """Call this after the last `add`."""
        self._flush()
        self._places = np.argsort(-np.frombuffer(self._areas), kind="stable")
        self._bounds = array("d", np.reshape(self._bounds, (-1, 4))[self._places].tobytes())

    def _flush(self) -> None:
        polygons, self._waiting = np.array(self._waiting, object), []
        for wkb in shapely.to_wkb(polygons):
            self._starts.append(self._starts[-1] + self._file.write(wkb))
        self._bounds.frombytes(shapely.bounds(polygons).tobytes())
        self._areas.frombytes(shapely.area(polygons).tobytes())
        self._centres.frombytes(shapely.get_coordinates(shapely.centroid(polygons)).tobytes())

    def points(self) -> Points:
        return Points.of(
            np.reshape(self._centres, (-1, 2))[self._places], np.array(self._classes, object)[self._places]
        )

    @cached_property
    def _by_top(self) -> tuple[NDArray[np.intp], NDArray[np.float64], float]:
        """(the polygons from top to bottom, their tops, the greatest height)"""
        _, top, _, bottom = np.reshape(self._bounds, (-1, 4)).T
        order = np.argsort(top)
        return order, top[order], (bottom - top).max(initial=0)

    def _near(self, box: Box) -> NDArray[np.intp]:
        """The polygons whose bounds touch the box, from the largest to the smallest."""
        order, tops, tallest = self._by_top
        band = np.sort(order[slice(*np.searchsorted(tops, (box.top - tallest, box.bottom)))])
        left, _, right, bottom = np.frombuffer(self._bounds).reshape(-1, 4)[band].T
        near: NDArray[np.intp] = band[(left < box.right) & (right > box.left) & (bottom > box.top)]
        return near

    def _polygon(self, index: int) -> shapely.Geometry:
        place = self._places[index]
        self._file.seek(self._starts[place])
        return shapely.from_wkb(self._file.read(self._starts[place + 1] - self._starts[place]))

    def read(self, box: Box) -> Labels:
        """Where two overlap, the smaller is painted last and wins."""
        labels = np.zeros(box.shape, np.int32)
        for index in self._near(box).tolist():
            part = Box(*self._bounds[4 * index : 4 * index + 4]).scale(1, 1) & box  # type: ignore[arg-type]
            if not part.empty:
                labels[part.within(box)][inside(self._polygon(index), part)] = index + 1
        return labels

    def polygons(self, nuclei: Points) -> NDArray[np.object_]:
        return np.array([self._polygon(label - 1) for label in nuclei.ids], object)

    def holding(self, xy: NDArray[np.float64]) -> NDArray[np.int64]:
        """The label at each point, or 0."""
        held = np.zeros(len(xy), np.int64)
        for number, (x, y) in enumerate(xy.tolist() if len(self) else []):
            for index in self._near(Box(x - 1, y - 1, x + 1, y + 1)).tolist():
                if shapely.intersects_xy(self._polygon(index), x, y):
                    held[number] = index + 1
        return held


class Drawn:
    """`marked` is the labelled area if the file marks one. `left_out` counts what is neither that nor a nucleus."""

    def __init__(self, annotations: Iterable[Annotation], mpp: Pair) -> None:
        self.outlines, self.left_out = Outlines(), Counter[str]()
        self._points: list[Annotation] = []
        ignored, areas = [], []
        for each in annotations:
            if each.role in ("tile", "cell without a nucleus"):
                self.left_out["tiles" if each.role == "tile" else "cells without a nucleus"] += 1
            elif each.role == "points":
                self._points += [] if each.is_ignored else [each]
            elif each.is_ignored:
                ignored.append(each.polygon)
            elif each.role != "detection" and (
                each.is_core or each.marks_an_area or each.polygon.area * mpp[0] * mpp[1] > MAX_NUCLEUS_UM2
            ):
                areas.append(each)
            else:
                self.outlines.add(each.polygon, each.kind)
        self.outlines.finish()
        areas = [area for area in areas if not self._is_our_hot_spot(area)]
        self.ignored = shapely.union_all(ignored) if ignored else None
        self.marked = self._marked(areas) if areas else None

    def _is_our_hot_spot(self, area: Annotation) -> bool:
        """wsiseg's own GeoJSON has one, among nuclei that go on beyond it."""
        if area.kind != HOT_SPOT or shapely.intersects_xy(area.polygon, self.outlines.points().xy).all():
            return False
        self.left_out["hot spots"] += 1
        return True

    def _marked(self, areas: list[Annotation]) -> shapely.Geometry:
        """Where an area has the class "Region*", the others were drawn for another purpose."""
        is_explicit = any(area.marks_an_area for area in areas)
        kept = []
        for area in areas:
            if area.is_missing:
                self.left_out["missing TMA cores"] += 1
            elif is_explicit and not area.marks_an_area:
                what = "TMA cores" if area.is_core else f'"{area.kind}" areas' if area.kind else "areas with no class"
                self.left_out[f'{what} beside a "Region*"'] += 1
            else:
                kept.append(area.polygon)
        return shapely.union_all(kept)

    def nuclei(self) -> tuple[Points, bool]:
        """(the nuclei, whether they have outlines).

        A classed point gives its class to the outline that holds it. Other points are nuclei only if they outnumber
        the outlines, which then count by their centres.
        """
        outlined = self.outlines.points()
        outlined.classes[np.isin(outlined.classes, NO_CLASS)] = ""
        counts = [shapely.get_num_coordinates(each.polygon) for each in self._points]
        xy = shapely.get_coordinates([each.polygon for each in self._points])
        classes = np.repeat(np.array([each.kind for each in self._points], object), counts)
        held = self.outlines.holding(xy)
        gives_class = (held > 0) & (classes != "")
        outlined.classes[held[gives_class] - 1] = classes[gives_class]
        loose = held == 0
        if loose.sum() <= len(outlined):
            self.left_out += Counter({"points outside the outlines": int(loose.sum())})
            return outlined, True
        # Users often name a group of points instead of giving it a class.
        names = np.repeat(np.array([each.kind or each.name for each in self._points], object), counts)
        return Points.of(np.r_[outlined.xy, xy[loose]], np.r_[outlined.classes, names[loose]]), False
