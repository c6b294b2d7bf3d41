"""True nuclei from any kind of file: classed points always, label images where there are outlines."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import shapely

from wsiseg.errors import SlideError
from wsiseg.evaluation.drawn import Drawn, Outlines
from wsiseg.evaluation.label_images import PIECE_PX, LabelImage, Labels
from wsiseg.evaluation.points import Centres, Points, read_classes, read_points
from wsiseg.geometry import Box, Pair
from wsiseg.slides.annotation_files import read_annotations
from wsiseg.slides.annotations import inside, is_ignored
from wsiseg.slides.sidecars import LABEL_SUFFIXES, POINT_SUFFIXES
from wsiseg.slides.slide import Slide

__all__ = ["UNLABELLED", "Labels", "Truth", "open_truth"]

UNLABELLED = -1


@dataclass(frozen=True)
class Truth:
    """`labelled` is the area in which every nucleus is taken to be marked; the whole slide unless `is_marked`.

    `outlines` is None for points. `notes` say what in the file was left out.
    """

    labelled: shapely.Geometry
    outlines: LabelImage | Outlines | None
    all_points: Callable[[], Points]
    is_marked: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def has_outlines(self) -> bool:
        return self.outlines is not None

    @property
    def areas(self) -> list[Box]:
        """A box around each part of the labelled area."""
        return [Box(*part.bounds).scale(1, 1) for part in shapely.get_parts(self.labelled) if part.area]

    @cached_property
    def points(self) -> Points:
        """The nuclei whose centres are in the labelled area. With outlines, their ids are the labels of `read`."""
        return self.in_labelled_area(self.all_points())

    def in_labelled_area(self, points: Points) -> Points:
        shapely.prepare(self.labelled)
        return points[shapely.intersects_xy(self.labelled, points.xy)]

    def read(self, box: Box) -> Labels:
        """0 for background, and everywhere for points; `UNLABELLED` outside the labelled area."""
        labels = self.outlines.read(box) if self.outlines else np.zeros(box.shape, np.int32)
        shapely.prepare(self.labelled)
        if not self.labelled.covers(shapely.box(*box)):
            labels[~inside(self.labelled, box)] = UNLABELLED
        return labels

    def within(self, area: shapely.Geometry) -> Truth:
        return replace(self, labelled=self.labelled & area)


def pieces_of(areas: Iterable[Box]) -> list[Box]:
    """Boxes that cover the areas, never overlap, and are small enough to read."""
    pieces: dict[Box, Box] = {}
    for area in areas:
        for cell in area.cells(PIECE_PX):
            pieces[cell] = (cell & area) | pieces.get(cell, cell & area)
    return list(pieces.values())


def open_truth(path: Path, slide: Slide, mpp: Pair, classes: Path | None = None) -> Truth:
    """`classes` is a table of the class of each number in a label image."""
    if path.name.lower().endswith(LABEL_SUFFIXES):
        return _from_label_image(path, slide, classes)
    if classes:
        raise SlideError(f"{classes.name}: a table of classes goes with a label image, but {path.name} is none.")
    if path.suffix.lower() in POINT_SUFFIXES:
        return _from_table(path, slide, mpp)
    return _from_annotations(path, slide, mpp)


def _from_label_image(path: Path, slide: Slide, table: Path | None) -> Truth:
    image, classes = LabelImage(path, slide), read_classes(table) if table else {}

    @cache
    def points() -> Points:
        centres = Centres()
        for box in pieces_of([slide.canvas]):
            centres.add(image.read(box), box)
        found = centres.points()
        if table and len(found) and classes.keys().isdisjoint(found.ids.tolist()):
            raise SlideError(f"{table.name}: none of its ids is in {path.name}. Check that they belong together.")
        return Points.of(found.xy, [classes.get(label, "") for label in found.ids.tolist()], found.ids)

    return Truth(shapely.box(*slide.canvas), image, points)


def _from_table(path: Path, slide: Slide, mpp: Pair) -> Truth:
    """A table with no rows says that the image has no nuclei."""
    bounds, canvas = slide.bounds or slide.canvas, shapely.box(*slide.canvas)
    points = read_points(path, mpp, (bounds.left, bounds.top))
    off_slide = int((~shapely.intersects_xy(canvas, points.xy)).sum())
    if off_slide > len(points) / 4:
        height, width = slide.canvas.shape
        raise SlideError(
            f"{path.name}: {off_slide:,} of its {len(points):,} points lie off {slide.name} ({width} x {height} px). "
            "Check that it belongs to this image, and that x and y are in its full-resolution pixels."
        )
    ignored = np.isin(points.classes, list(filter(is_ignored, set(points.classes))))
    left_out = Counter({"points off the image": off_slide, "points of an ignored class": int(ignored.sum())})
    return Truth(canvas, None, lambda: points[~ignored], notes=_notes(path, left_out))


def _from_annotations(path: Path, slide: Slide, mpp: Pair) -> Truth:
    drawn = Drawn(read_annotations(path, slide), mpp)
    points, has_outlines = drawn.nuclei()
    labelled = shapely.box(*slide.canvas)
    if drawn.marked is not None:
        labelled &= drawn.marked
    if drawn.ignored is not None:
        labelled -= drawn.ignored
    outlines, notes = drawn.outlines if has_outlines else None, _notes(path, drawn.left_out)
    truth = Truth(labelled, outlines, lambda: points, drawn.marked is not None, notes)
    if not len(truth.points):
        place = f"in the labelled area of {slide.name}" if len(points.within(slide.canvas)) else f"on {slide.name}"
        remedy = "Check that it belongs to this slide, and that nuclei were exported."
        raise SlideError(" ".join([f"{path.name}: holds no nucleus that lies {place}.", *notes, remedy]))
    return truth


def _notes(path: Path, left_out: Counter[str]) -> list[str]:
    counts = ", ".join(f"{what} ({count:,})" for what, count in left_out.items() if count)
    return [f"Left out of {path.name}: {counts}."] if counts else []
