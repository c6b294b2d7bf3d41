"""Scoring a mask against true nuclei piece by piece, with a picture of the hits, misses and false nuclei."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
import shapely

from wsiseg.evaluation.scores import Overlaps
from wsiseg.evaluation.truth import UNLABELLED, Labels, Truth
from wsiseg.geometry import Box, Pair
from wsiseg.report.pictures import Picture, crop_box, picture
from wsiseg.slides.annotations import Annotation, inside
from wsiseg.slides.slide import Slide, View

PIECE_PX = 2048
PICTURE_UM = 256
HIT, MISS, FALSE = (0, 200, 80), (30, 110, 255), (255, 200, 0)


class Comparison:
    """`found` reads the mask. With `regions`, only what lies in them is scored."""

    def __init__(self, truth: Truth, found: Callable[[Box], Labels], regions: list[Annotation]) -> None:
        self._truth, self._found = truth, found
        self._regions = shapely.union_all([region.polygon for region in regions]) if regions else None
        self._busiest = (-1, 0.0, 0.0)
        self.overlaps = Overlaps(self._pieces())

    def _read(self, box: Box) -> tuple[Labels, Labels]:
        truth = self._truth.read(box)
        if self._regions is not None:
            truth[~inside(self._regions, box)] = UNLABELLED
        return truth, self._found(box)

    def _pieces(self) -> Iterator[tuple[Labels, Labels]]:
        pieces: dict[Box, Box] = {}
        for area in self._truth.areas:
            for cell in area.cells(PIECE_PX):
                pieces[cell] = (cell & area) | pieces.get(cell, cell & area)
        for box in pieces.values():
            if self._regions is None or self._regions.intersects(shapely.box(*box)):
                truth, found = self._read(box)
                y, x = np.nonzero(truth[::4, ::4] > 0)
                middle = np.argsort(x, kind="stable")[len(x) // 2] if len(x) else None
                spot = (0, 0) if middle is None else (4 * x[middle], 4 * np.median(y))
                self._busiest = max(self._busiest, (len(x), box.left + spot[0], box.top + spot[1]))
                yield truth, found

    def picture(self, slide: Slide, mpp: Pair) -> Picture:
        """The most densely labelled area."""
        box = crop_box(*self._busiest[1:], slide.canvas, mpp, PICTURE_UM)
        rgb, (truth, found) = View(slide, (1, 1)).read(box, []), self._read(box)
        found[truth < 0] = 0
        rgb[truth < 0] = rgb[truth < 0] // 3 + 150
        true_ids, found_ids = self.overlaps.matches()
        is_hit = np.isin(found, found_ids)
        layers = (found * is_hit, HIT), (truth.clip(0) * ~np.isin(truth, true_ids), MISS), (found * ~is_hit, FALSE)
        kernel = np.ones((2 * round(0.5 / mpp[0]) + 1,) * 2, np.uint8)
        for labels, colour in layers:
            edges = cv2.morphologyEx(labels.astype(np.float64), cv2.MORPH_GRADIENT, kernel) > 0
            rgb[edges & (labels > 0)] = colour
        return picture(rgb, box, mpp)
