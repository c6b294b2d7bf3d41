"""Scoring a model, or saved masks, against labelled images."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from wsiseg.geometry import Box, Pair
from wsiseg.models.card import Model
from wsiseg.models.devices import choose_device
from wsiseg.outputs.scoring import Comparison
from wsiseg.segmentation.method import Method
from wsiseg.segmentation.survey import survey
from wsiseg.segmentation.whole import labels_of, segment_whole, segmenter_for
from wsiseg.settings import Settings
from wsiseg.slides import formats
from wsiseg.slides.opening import open_slide
from wsiseg.slides.pixel_size import pixel_size
from wsiseg.slides.slide import Slide
from wsiseg.slides.truth import Labels, open_truth
from wsiseg.training.datasets import Labelled


def _scores(
    item: Labelled, slide: Slide, mpp: Pair, found: Callable[[list[Box]], Callable[[Box], Labels]]
) -> dict[str, float]:
    truth = open_truth(item.labels, slide, mpp)
    return Comparison(truth, found(truth.areas), []).overlaps.scores()


def score_model(item: Labelled, model: Model, settings: Settings, threads: int = 0) -> dict[str, float]:
    """Segment as `wsiseg run` would, but only the tiles near what was labelled."""
    with open_slide(item.image) as slide:
        size = pixel_size(slide.name, slide.mpp, item.fallback_mpp, item.mpp)

        def found(areas: list[Box]) -> Callable[[Box], Labels]:
            surveyed = survey(slide, size, model.card, Method.of(model, settings)).near(areas)
            segmenter = segmenter_for(model, choose_device(settings.device), threads)
            return partial(labels_of, segment_whole(slide, surveyed, segmenter))

        return _scores(item, slide, size[0], found)


def score_mask(item: Labelled, mask: Path) -> dict[str, float]:
    """`mask` is in any form that true nuclei may take."""
    with open_slide(item.image) as slide:
        # Only polygons need the pixel size, to tell nuclei from the regions around them.
        are_images = all(path.name.lower().endswith(formats.LABEL_SUFFIXES) for path in (item.labels, mask))
        mpp = (1.0, 1.0) if are_images else pixel_size(slide.name, slide.mpp, item.fallback_mpp, item.mpp)[0]
        saved = open_truth(mask, slide, mpp)
        return _scores(item, slide, mpp, lambda _: lambda box: saved.read(box).clip(0))
