"""Scoring a model, or saved masks, against labelled images."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from wsiseg.errors import UsageError
from wsiseg.evaluation.comparison import Comparison
from wsiseg.evaluation.truth import Labels, open_truth
from wsiseg.geometry import Box, Pair
from wsiseg.inputs.labelled import Labelled
from wsiseg.models.card import Model, find_model
from wsiseg.models.devices import choose_device
from wsiseg.results.ledger import MARKER, read_batch
from wsiseg.results.summary import MASK
from wsiseg.segmentation.method import Method
from wsiseg.segmentation.survey import survey
from wsiseg.segmentation.whole import labels_of, segment_whole, segmenter_for
from wsiseg.settings import Settings
from wsiseg.slides.opening import open_slide
from wsiseg.slides.pixel_size import pixel_size
from wsiseg.slides.sidecars import LABEL_SUFFIXES, TRUTH_SUFFIXES, Sidecars
from wsiseg.slides.slide import Slide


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
        are_images = all(path.name.lower().endswith(LABEL_SUFFIXES) for path in (item.labels, mask))
        mpp = (1.0, 1.0) if are_images else pixel_size(slide.name, slide.mpp, item.fallback_mpp, item.mpp)[0]
        saved = open_truth(mask, slide, mpp)
        return _scores(item, slide, mpp, lambda _: lambda box: saved.read(box).clip(0))


def score_labelled(
    items: Sequence[Labelled], settings: Settings, masks: Path | None, cores: int
) -> dict[str, dict[str, float]]:
    """Each image's scores: of its saved mask if `masks` is given, else of the settings' model."""
    if masks:
        find = _mask_finder(masks)
        return {item.name: score_mask(item, find(item)) for item in items}
    model = find_model(settings.model)
    # torch spreads one image over the cores by itself.
    side_by_side = min(cores, len(items), 8) if model.card.architecture in ("compact", "kfcm") else 1
    score = partial(score_model, model=model, settings=settings, threads=int(side_by_side > 1))
    with ThreadPoolExecutor(side_by_side) as pool:
        return {item.name: scores for item, scores in zip(items, pool.map(score, items), strict=True)}


def _mask_finder(masks: Path) -> Callable[[Labelled], Path]:
    if not masks.is_dir():
        raise UsageError(f"--masks {masks}: not a folder. Give a results folder, or one with a mask for each image.")
    if not (masks / MARKER).exists():
        sidecars = Sidecars(masks, TRUTH_SUFFIXES)
        return lambda item: sidecars.find(item.name)
    stores = {Path(s.path).resolve(): masks / name / MASK for name, s in read_batch(masks).items() if s.has_results}

    def find(item: Labelled) -> Path:
        if item.image.resolve() not in stores:
            raise UsageError(f"{masks}: holds no results for {item.image}. Run that image first.")
        return stores[item.image.resolve()]

    return find
