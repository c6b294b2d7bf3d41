"""Teaching a model a user's own types. Only its classifier is new, so every outline stays as it was."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from wsiseg.errors import SlideError, UsageError
from wsiseg.evaluation.classes import type_indices
from wsiseg.evaluation.pairing import pair
from wsiseg.evaluation.points import Points
from wsiseg.evaluation.truth import open_truth
from wsiseg.geometry import Box
from wsiseg.inputs.labelled import Labelled
from wsiseg.models.card import Model, write_model
from wsiseg.models.decoding import Terms, decode_with_terms
from wsiseg.models.inference import engine_for
from wsiseg.nuclei.instances import Instances, centroids, extents
from wsiseg.segmentation.method import Method
from wsiseg.segmentation.survey import survey
from wsiseg.settings import Settings
from wsiseg.slides.opening import open_slide
from wsiseg.slides.pixel_size import pixel_size
from wsiseg.training.recipe import Recipe, data_credits
from wsiseg.training.regression import Floats, as_rows, fit_linear_classifier, fit_logistic

# Only squares of this many of the model's pixels that hold labels are segmented, and no more than so many.
SQUARE_PX = 384
MAX_SQUARES = 400
MAX_TYPES = 40
MIN_PER_TYPE = 5
# Of more nuclei a sample is fitted, and so many of each class besides.
MAX_NUCLEI, KEPT_PER_CLASS = 6000, 50
FOLDS = 5
RIDGES = (0.1, 1.0, 10.0)


@dataclass(frozen=True)
class Sample:
    """The labelled nuclei that the model finds: their terms, classes, groups and splits. `missed` counts the rest."""

    terms: Terms
    classes: NDArray[np.object_]
    groups: NDArray[np.object_]
    is_validation: NDArray[np.bool_]
    missed: int


@dataclass(frozen=True)
class Taught:
    """`matrix` counts held-out nuclei by class and taught type. The parent has no accuracy if it lacks these types."""

    matrix: dict[str, dict[str, int]]
    accuracy: float
    parent_accuracy: float | None
    commonest_share: float
    missed: int


def labelled_classes(items: Sequence[Labelled]) -> tuple[set[str], bool]:
    """(the names of the classes, whether any file has outlines)."""
    names, has_outlines = set[str](), False
    for item in items:
        try:
            with open_slide(item.image) as slide:
                mpp = pixel_size(slide.name, slide.mpp, item.fallback_mpp, item.mpp)[0]
                truth = open_truth(item.labels, slide, mpp, item.classes)
                names |= set(truth.points.classes)
                has_outlines |= truth.has_outlines
        except SlideError as error:
            raise UsageError(str(error)) from error
    return names - {""}, has_outlines


def teach_types(items: Sequence[Labelled], parent: Model, recipe: Recipe, device: str, output: Path) -> Taught:
    """Write `parent` with the labels' classes as its types. Their probabilities are calibrated on held-out nuclei."""
    assert parent.path and parent.program
    sample = _sample(items, parent, device)
    types, classes = _types(sample, items[0].labels)
    terms, folds = sample.terms.astype(np.float64), _folds(sample)

    def held_out_logits(ridge: float) -> Floats:
        logits = np.zeros((len(terms), len(types)))
        for fold in set(folds) - {-1}:
            weights = fit_linear_classifier(terms[folds != fold], classes[folds != fold], len(types), ridge)
            logits[folds == fold] = terms[folds == fold] @ weights.T
        return logits[folds >= 0]

    truth = classes[folds >= 0]
    by_ridge = {ridge: held_out_logits(ridge) for ridge in RIDGES}
    ridge = max(RIDGES, key=lambda each: ((by_ridge[each].argmax(1) == truth).sum(), each))
    [gain] = fit_logistic(by_ridge[ridge][..., None], truth, np.ones(len(truth)), np.ones(1), ridge=1)
    classifier = max(gain, 0.05) * fit_linear_classifier(terms, classes, len(types), ridge)

    guesses = by_ridge[ridge].argmax(1)
    counts = Counter(zip(truth.tolist(), guesses.tolist(), strict=True))
    taught = Taught(
        matrix={name: {other: counts[i, j] for j, other in enumerate(types)} for i, name in enumerate(types)},
        accuracy=float(np.mean(guesses == truth)),
        parent_accuracy=_parent_accuracy(parent, types, terms[folds >= 0], truth),
        commonest_share=float(np.bincount(truth).max() / len(truth)),
        missed=sample.missed,
    )
    changes = {
        "types": types,
        "classifier": as_rows(classifier),
        "ihc_shifts": (),
        "data": (*parent.card.data, *data_credits(recipe, Counter(item.source for item in items))),
        "validation": {".": {"type_accuracy": taught.accuracy, "nuclei": len(truth)}},
        "parent_validation": {},
        "identity": "",
    }
    output.parent.mkdir(parents=True, exist_ok=True)
    write_model(
        output, safetensors.numpy.load_file(parent.path), parent.card.model_copy(update=changes), parent.program
    )
    return taught


def _parent_accuracy(parent: Model, types: Sequence[str], terms: Floats, truth: NDArray[np.intp]) -> float | None:
    meant = type_indices(np.array(types, object), parent.card.types)
    if meant.min() < 0 or len(set(meant)) < len(meant):
        return None
    return float(np.mean((terms @ np.array(parent.card.classifier).T).argmax(1) == meant[truth]))


def _types(sample: Sample, file: Path) -> tuple[tuple[str, ...], NDArray[np.intp]]:
    """(the types, each nucleus's). Names that differ only in case or spaces are one, under the commonest spelling."""
    spellings: dict[str, str] = {}
    keys = [" ".join(name.casefold().split()) for name in sample.classes]
    for (key, name), _ in Counter(zip(keys, sample.classes, strict=True)).most_common():
        spellings.setdefault(key, name.strip())
    distinct, classes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    types = tuple(spellings[key] for key in distinct)
    if not 2 <= len(types) <= MAX_TYPES:
        raise UsageError(
            f"{file}: the labels that lie on nuclei have {len(types)} classes. Give from 2 to {MAX_TYPES} or, to teach "
            "where nuclei are, use --teach outlines."
        )
    if counts.min() < MIN_PER_TYPE:
        raise UsageError(
            f'{file}: the class "{types[counts.argmin()]}" has {counts.min()} labels on nuclei that the model finds. '
            f"Label at least {MIN_PER_TYPE} of each class, and better 50, or leave that class out."
        )
    return types, classes


def _folds(sample: Sample) -> NDArray[np.intp]:
    """In which fold each nucleus is held out, or -1: as the data says, else by group, else at random."""
    if sample.is_validation.any() and not sample.is_validation.all():
        return sample.is_validation.astype(np.intp) - 1
    groups = np.unique(sample.groups, return_inverse=True)[1]
    units = groups if groups.max() + 1 >= FOLDS else np.arange(len(groups))
    return np.asarray(np.random.default_rng(0).permutation(units.max() + 1)[units] % FOLDS)


def _sample(items: Sequence[Labelled], model: Model, device: str) -> Sample:
    terms, classes, owners, missed = [], list[str](), list[Labelled](), 0
    for item in items:
        try:
            for points, found, described in _squares(item, model, device, max(MAX_SQUARES // len(items), 1)):
                labels = _labels_at(points, found, model.card.mpp)
                terms.append(described[labels[labels > 0]])
                classes += points.classes[labels > 0].tolist()
                owners += [item] * len(terms[-1])
                missed += len(points) - len(terms[-1])
        except SlideError as error:
            raise UsageError(str(error)) from error
    shuffled = np.random.default_rng(0).permutation(len(classes))
    in_that_order = np.array(classes, object)[shuffled]
    of_each_class = [shuffled[in_that_order == name][:KEPT_PER_CLASS] for name, _ in Counter(classes).most_common(1000)]
    kept = np.unique(np.concatenate([shuffled[:MAX_NUCLEI], *of_each_class]))
    return Sample(
        terms=np.vstack(terms or [np.zeros((0, 0), np.float32)])[kept],
        classes=np.array(classes, object)[kept],
        groups=np.array([item.group or item.name for item in owners], object)[kept],
        is_validation=np.array([item.split == "validation" for item in owners], bool)[kept],
        missed=missed,
    )


def _squares(item: Labelled, model: Model, device: str, most: int) -> Iterator[tuple[Points, Instances, Terms]]:
    """(classed points in a window's pixels, the nuclei in that window, their terms)."""
    with open_slide(item.image) as slide:
        size = pixel_size(slide.name, slide.mpp, item.fallback_mpp, item.mpp)
        points = open_truth(item.labels, slide, size[0], item.classes).points
        points = points[points.classes != ""]
        surveyed = survey(slide, size, model.card, Method.of(model, Settings()), assay=item.assay)
        plan, engine = surveyed.plan, engine_for(model, device, 0)
        xy = points.xy / plan.scale
        corners, square_of = np.unique(xy // SQUARE_PX, axis=0, return_inverse=True)
        for square in random.Random(0).sample(range(len(corners)), min(most, len(corners))):
            own = square_of == square
            window = plan.window(Box(*xy[own].min(0), *xy[own].max(0)).scale(1, 1).grow(1))
            rgb = surveyed.read(slide, window)
            found, terms = decode_with_terms(engine(rgb, plan.stain_matrix(rgb), not plan.is_he), model.card)
            yield Points.of(xy[own] - window[:2], points.classes[own]), found, terms


def _labels_at(points: Points, found: Instances, mpp: float) -> NDArray[np.int32]:
    """The nucleus that each point lies on, else one whose centre is near, else 0."""
    labels: NDArray[np.int32] = found.labels[points.xy[:, 1].astype(int), points.xy[:, 0].astype(int)]
    label_extents = extents(found.labels, len(found.confidence) - 1)
    free, beside = np.setdiff1d(np.flatnonzero(label_extents[:, 4]), labels), np.flatnonzero(labels == 0)
    paired, partners = pair(points.xy[beside] * mpp, centroids(label_extents)[free] * mpp)
    labels[beside[paired]] = free[partners]
    return labels
