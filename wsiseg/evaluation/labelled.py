"""Scoring a model, or saved masks, against labelled images."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from wsiseg.errors import SlideError, UsageError
from wsiseg.evaluation.confusion import Confusion
from wsiseg.evaluation.found import Found
from wsiseg.evaluation.matching import match
from wsiseg.evaluation.truth import Truth, open_truth
from wsiseg.geometry import Pair
from wsiseg.inputs.labelled import Labelled
from wsiseg.models.card import Model, find_model
from wsiseg.models.devices import choose_device
from wsiseg.results.ledger import MARKER, read_ledger
from wsiseg.results.summary import Summary
from wsiseg.segmentation.method import Method
from wsiseg.segmentation.survey import survey
from wsiseg.segmentation.whole import labels_of, segment_whole, segmenter_for
from wsiseg.settings import Settings
from wsiseg.slides.opening import open_slide
from wsiseg.slides.pixel_size import pixel_size
from wsiseg.slides.sidecars import LABEL_SUFFIXES, TRUTH_SUFFIXES, Sidecars


@dataclass(frozen=True)
class Scored:
    """One image's scores. `notes` say what in its labels was left out."""

    scores: dict[str, float]
    confusion: Confusion | None
    notes: list[str]


def _scored(truth: Truth, found: Found, mpp: Pair | None) -> Scored:
    matching = match(truth, found, mpp)
    return Scored(matching.scores, matching.confusion, truth.notes)


def score_model(item: Labelled, model: Model, settings: Settings, threads: int = 0) -> Scored:
    """Segment as `wsiseg run` would, but only the tiles near what was labelled."""
    with open_slide(item.image) as slide:
        size = pixel_size(slide.name, slide.mpp, item.fallback_mpp, item.mpp)
        truth = open_truth(item.labels, slide, size[0], item.classes)
        surveyed = survey(slide, size, model.card, Method.of(model, settings), assay=item.assay or settings.assay)
        segmenter = segmenter_for(model, choose_device(settings.device), threads)
        nuclei = segment_whole(slide, surveyed.near(truth.areas), segmenter)
        found = Found.of_table(partial(labels_of, nuclei), pa.Table.from_batches([nuclei]), model.card.types)
        return _scored(truth, found, size[0])


def score_mask(item: Labelled, mask: Path) -> Scored:
    """`mask` is in any form that true nuclei may take. Two label images need no pixel size, but for their centres."""
    with open_slide(item.image) as slide:
        are_images = all(path.name.lower().endswith(LABEL_SUFFIXES) for path in (item.labels, mask))
        try:
            mpp: Pair | None = pixel_size(slide.name, slide.mpp, item.fallback_mpp, item.mpp)[0]
        except SlideError:
            if not are_images:
                raise
            mpp = None
        truth = open_truth(item.labels, slide, mpp or (1, 1), item.classes)
        return _scored(truth, Found.of_saved(open_truth(mask, slide, mpp or (1, 1))), mpp)


def score_results(item: Labelled, folder: Path, summary: Summary) -> Scored:
    """The nuclei in a slide's results folder."""
    assert summary.settings is not None
    with open_slide(item.image) as slide:
        truth = open_truth(item.labels, slide, summary.settings.mpp, item.classes)
        return _scored(truth, Found.of_results(folder, slide.canvas, summary.types), summary.settings.mpp)


def score_labelled(items: Sequence[Labelled], settings: Settings, masks: Path | None, cores: int) -> dict[str, Scored]:
    """Each image's scores: of its saved mask if `masks` is given, else of the settings' model."""
    if masks:
        score_saved = _scorer_of(masks)
        return {item.name: score_saved(item) for item in items}
    model = find_model(settings.model)
    # torch spreads one image over the cores by itself.
    side_by_side = (
        min(cores, len(items), 8) if model.program or model.card.architecture in ("compact-untyped", "kfcm") else 1
    )
    score = partial(score_model, model=model, settings=settings, threads=int(side_by_side > 1))
    with ThreadPoolExecutor(side_by_side) as pool:
        return {item.name: scores for item, scores in zip(items, pool.map(score, items), strict=True)}


def _scorer_of(masks: Path) -> Callable[[Labelled], Scored]:
    if not masks.is_dir():
        raise UsageError(f"--masks {masks}: not a folder. Give a results folder, or one with a mask for each image.")
    if not (masks / MARKER).exists():
        sidecars = Sidecars(masks, TRUTH_SUFFIXES)
        return lambda item: score_mask(item, sidecars.find(item.name))
    rows = {Path(row.path).resolve(): row for row in read_ledger(masks) if row.summary.has_results}

    def score(item: Labelled) -> Scored:
        if (row := rows.get(item.image.resolve())) is None:
            raise UsageError(f"{masks}: holds no results for {item.image}. Run that image first.")
        return score_results(item, row.folder, row.summary)

    return score
