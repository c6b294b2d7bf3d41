"""A model's maps for one labelled image, from which nuclei can be decoded again and again at little cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wsiseg.evaluation.confusion import Confusion, compare_points, pooled_scores
from wsiseg.evaluation.points import Points
from wsiseg.evaluation.scores import Overlaps, mean_scores
from wsiseg.models.architectures import STRIDE
from wsiseg.models.card import Card, Model
from wsiseg.models.decoding import Terms, decode_with_terms
from wsiseg.models.engine import Maps
from wsiseg.models.inference import engine_for
from wsiseg.nuclei.instances import centroids, extents
from wsiseg.nuclei.shapes import enlarge, paint
from wsiseg.nuclei.stain import BACKGROUND
from wsiseg.segmentation.appearance import view_at
from wsiseg.segmentation.ownership import MIN_AREA_UM2
from wsiseg.slides.arrays import array_slide
from wsiseg.training.example import Example


@dataclass(frozen=True)
class Proposals:
    """All that a network proposes for an example, however unsure. The arrays after `labels` are indexed by label."""

    example: Example
    labels: NDArray[np.int32]
    confidence: NDArray[np.float64]
    types: NDArray[np.float32] | None
    terms: Terms

    @cached_property
    def centres(self) -> Points:
        """Of those that lie in the labelled area."""
        label_extents = extents(self.labels, len(self.confidence) - 1)
        ids = np.flatnonzero(label_extents[:, 4])
        xy = centroids(label_extents)[ids]
        return Points.of(xy, None, ids)[self.example.labels[xy[:, 1].astype(int), xy[:, 0].astype(int)] >= 0]

    def overlaps(self, min_confidence: float) -> Overlaps:
        return Overlaps([(self.example.labels, self.labels * (self.confidence >= min_confidence)[self.labels])])

    def confusion(self, min_confidence: float, names: Sequence[str]) -> Confusion:
        found = self.centres[self.confidence[self.centres.ids] >= min_confidence]
        if self.types is not None:
            found = Points.of(found.xy, np.array(names, object)[self.types[found.ids].argmax(1)])
        marks, mpp = self.example.marks, self.example.mpp
        return compare_points(Points.of(marks.xy, marks.classes), found, (mpp, mpp), names)


class Trial:
    def __init__(self, example: Example, model: Model, device: str) -> None:
        self.example = example
        slide = array_slide(example.name, "numpy", [example.balanced], "YXC")
        view = view_at(slide, (example.mpp, example.mpp), model.card.mpp)
        self._canvas, self._scale, self._window = slide.canvas, view.scale, view.canvas.grow(STRIDE).align(STRIDE)
        rgb = view.read(self._window, None, (BACKGROUND,) * 3)
        matrix = example.matrix if model.card.macenko else np.eye(3, dtype=np.float32)
        pixels, features = engine_for(model, device, 0)(rgb, matrix, example.is_ihc)
        self._maps = Maps(pixels.copy(), None if features is None else features.copy())

    def proposals(self, card: Card) -> Proposals:
        found, terms = decode_with_terms(self._maps, card, self.example.is_ihc)
        facts = extents(found.labels, len(terms) - 1)
        chosen = np.flatnonzero(facts[:, 4] * np.prod(self._scale) * self.example.mpp**2 >= MIN_AREA_UM2)
        shapes = enlarge(found, chosen, facts[chosen, :4], self._window, self._scale, self._canvas)
        return Proposals(self.example, paint(shapes, chosen, self._canvas), found.confidence, found.types, terms)


def scores_of(proposals: Sequence[Proposals], card: Card) -> dict[str, float]:
    """Outlines' scores averaged over the images that have outlines, and detection's and types' pooled over all."""
    least = card.decoding.min_confidence
    outlined = [each.overlaps(least).scores() for each in proposals if not each.example.is_points]
    by_centres = pooled_scores(each.confusion(least, card.types) for each in proposals)
    return (
        (mean_scores(outlined) if outlined else {})
        | by_centres
        | {"nuclei": sum(each.example.nuclei for each in proposals)}
    )


def scores_by_source(proposals: Sequence[Proposals], card: Card) -> dict[str, dict[str, float]]:
    sources = dict.fromkeys(each.example.source for each in proposals)
    return {name: scores_of([each for each in proposals if each.example.source == name], card) for name in sources}
