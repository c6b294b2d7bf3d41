"""Choosing a trained network's decoding on validation images, through the path that `wsiseg run` takes."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from wsiseg.evaluation.scores import Overlaps, mean_scores
from wsiseg.models.card import Decoding, Model
from wsiseg.models.inference import Engine
from wsiseg.nuclei import instances
from wsiseg.segmentation.method import Method
from wsiseg.segmentation.survey import survey
from wsiseg.segmentation.whole import labels_of, segment_whole, segmenter_for
from wsiseg.settings import Settings
from wsiseg.slides.arrays import array_slide
from wsiseg.training.datasets import Example

THRESHOLDS = (-1.2, -0.9, -0.6, -0.3, 0.0, 0.3, 0.6)
PILE_GAPS = (0, 1, 2)
CONFIDENCES = (0.0, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4)
# With fewer validation nuclei than this, a choice would follow chance.
MIN_NUCLEI = 500
# A slight pull towards the calibration that a model starts with.
RIDGE = 0.5


class _Remembered:
    """An engine that runs once for each window of one image."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.maps: dict[int, NDArray[np.float32]] = {}

    def __call__(self, rgb: NDArray[np.uint8], matrix: NDArray[np.float32]) -> NDArray[np.float32]:
        key = hash(rgb.tobytes())
        if key not in self.maps:
            self.maps[key] = self._engine(rgb, matrix).copy()
        return self.maps[key]


class Trial:
    """One validation image, which can be segmented again with another decoding at little cost."""

    def __init__(self, example: Example, model: Model, device: str) -> None:
        self.example, self._slide = example, array_slide(example.name, "numpy", [example.rgb], "YXC")
        method = Method.of(model, Settings(tile_size=8192))
        self._survey = survey(self._slide, ((example.mpp, example.mpp), "option"), model.card, method)
        self._segmenter = segmenter_for(model, device)
        assert self._segmenter.engine is not None
        self._engine = _Remembered(self._segmenter.engine)

    def scores(self, decoding: Decoding) -> dict[str, float]:
        card = self._segmenter.card.model_copy(update={"decoding": decoding})
        nuclei = segment_whole(self._slide, self._survey, replace(self._segmenter, card=card, engine=self._engine))
        return Overlaps([(self.example.labels, labels_of(nuclei, self._slide.canvas))]).scores()

    def candidates(self, decoding: Decoding) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """(evidence, whether it is a true nucleus) for all that the network proposes. Call `scores` first."""
        plan = self._survey.plan
        for core, maps in zip(plan.tiles, self._engine.maps.values(), strict=True):
            window, (x, y) = plan.window(core), plan.scale
            to_image = np.array([[x, 0, (window.left + 0.5) * x - 0.5], [0, y, (window.top + 0.5) * y - 0.5]])
            flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
            truth = cv2.warpAffine(self.example.labels, to_image, window.shape[::-1], flags=flags, borderValue=(-1,))
            labels, _, count = instances.decode(maps, decoding.threshold, decoding.pile_gap)
            seen = np.flatnonzero(np.bincount(labels[truth >= 0], minlength=1)[1:] >= 12) + 1
            hits = Overlaps([(truth.astype(np.int32), labels)]).matches()[1]
            return instances.evidence(maps, labels, count)[seen], np.isin(seen, hits)
        return np.zeros((0, 5)), np.zeros(0, bool)


def scores_by_source(trials: Sequence[Trial], decoding: Decoding) -> dict[str, dict[str, float]]:
    sources = dict.fromkeys(trial.example.source for trial in trials)
    return {name: mean_scores(t.scores(decoding) for t in trials if t.example.source == name) for name in sources}


def choose_decoding(trials: Sequence[Trial], shares: Mapping[str, float], start: Decoding) -> Decoding:
    """The decoding with the best AJI plus PQ, sources counting by their share."""

    @cache
    def merit(decoding: Decoding) -> float:
        return sum(shares[name] * (s["aji"] + s["pq"]) for name, s in scores_by_source(trials, decoding).items())

    if sum(int(trial.example.labels.max()) for trial in trials) < MIN_NUCLEI:
        return start
    decoding = _climb(_climb(start, "threshold", THRESHOLDS, merit), "pile_gap", PILE_GAPS, merit)
    decoding = decoding.model_copy(update={"calibration": _calibration(trials, shares, decoding)})
    return _climb(_climb(decoding, "min_confidence", CONFIDENCES, merit), "threshold", THRESHOLDS, merit)


def _climb(start: Decoding, name: str, values: Sequence[float], merit: Callable[[Decoding], float]) -> Decoding:
    return max((start.model_copy(update={name: value}) for value in values), key=merit)


def _calibration(trials: Sequence[Trial], shares: Mapping[str, float], decoding: Decoding) -> tuple[float, ...]:
    """Logistic regression, so that a confidence is the chance of matching a true nucleus at an IoU above 0.5."""
    terms, hits = zip(*(trial.candidates(decoding) for trial in trials), strict=True)
    sources = [trial.example.source for trial, some in zip(trials, hits, strict=True) for _ in some]
    counts = Counter(sources)
    x, y, prior = np.vstack(terms), np.concatenate(hits), np.array(decoding.calibration)
    weights = np.array([shares[source] / counts[source] for source in sources])
    weights *= len(weights) / max(weights.sum(), 1e-9)

    def loss(beta: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logit, shift = x @ beta, beta - prior
        value = weights @ (np.logaddexp(0, logit) - y * logit) + RIDGE * shift @ shift
        return value, x.T @ (weights * (special.expit(logit) - y)) + 2 * RIDGE * shift

    return tuple(np.round(optimize.minimize(loss, prior, jac=True).x, 4).tolist())
