"""Choosing a trained network's decoding, and calibrating its confidence and types, on validation images."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache

import numpy as np

from wsiseg.evaluation.classes import type_indices
from wsiseg.evaluation.pairing import pair
from wsiseg.models.card import Card, Decoding
from wsiseg.training.regression import Floats, as_rows, fit_logistic
from wsiseg.training.trials import Proposals, Trial, scores_by_source

THRESHOLDS = (-1.2, -0.9, -0.6, -0.3, 0.0, 0.3, 0.6)
PILE_GAPS = (0, 1, 2)
CONFIDENCES = (0.0, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4)
# With fewer validation nuclei than this, a choice would follow chance.
MIN_NUCLEI = 500
# A slight pull towards the calibration that a model starts with.
CONFIDENCE_RIDGE = 0.5
# A strong one for types, whose shares in a few images say little about other tissue.
TYPE_RIDGE = 100.0
IMPOSSIBLE_LOGIT = -100.0


def merit(scores: Mapping[str, Mapping[str, float]], shares: Mapping[str, float]) -> float:
    """The mean of AJI and PQ, or for points detection F1, with sources counting by their share."""
    by_source = [(each["aji"] + each["pq"]) / 2 if "aji" in each else each["detection_f1"] for each in scores.values()]
    return float(np.average(by_source, weights=[shares[name] + 1e-9 for name in scores]))


def tuned(card: Card, trials: Sequence[Trial], shares: Mapping[str, float]) -> Card:
    """The card with the decoding of the best merit, and calibrated. Sources with a share of 0 serve only the types."""
    if sum(trial.example.nuclei for trial in trials) < MIN_NUCLEI:
        return card
    judged = [trial for trial in trials if shares[trial.example.source]] or trials

    def with_decoding(decoding: Decoding) -> Card:
        return card.model_copy(update={"decoding": decoding})

    @lru_cache(maxsize=1)
    def proposals(decoding: Decoding) -> list[Proposals]:
        return [trial.proposals(with_decoding(decoding)) for trial in judged]

    @cache
    def merit_of(decoding: Decoding) -> float:
        unfiltered = proposals(decoding.model_copy(update={"min_confidence": 0.0}))
        return merit(scores_by_source(unfiltered, with_decoding(decoding)), shares)

    decoding = _climb(card.decoding, "threshold", THRESHOLDS, merit_of)
    decoding = decoding.model_copy(update={"calibration": _confidence(proposals(decoding), shares, decoding)})
    for name, values in (("min_confidence", CONFIDENCES), ("pile_gap", PILE_GAPS), ("threshold", THRESHOLDS)):
        decoding = _climb(decoding, name, values, merit_of)
    card = with_decoding(decoding)
    return with_calibrated_types(card, [trial.proposals(card) for trial in trials])


def _climb(start: Decoding, name: str, values: Sequence[float], merit_of: Callable[[Decoding], float]) -> Decoding:
    """Step to a neighbouring value for as long as that is better."""
    options = [start.model_copy(update={name: value}) for value in values]
    here = int(np.abs(np.subtract(values, getattr(start, name))).argmin())
    while (best := max(options[max(here - 1, 0) : here + 2], key=merit_of)) != options[here]:
        here = options.index(best)
    return best


def _weights(sources: Sequence[str], shares: Mapping[str, float]) -> Floats:
    """For each nucleus, so that sources count by their share."""
    counts = Counter(sources)
    weights: Floats = np.array([shares[source] / counts[source] for source in sources])
    return weights * len(weights) / max(float(weights.sum()), 1e-9)


def _confidence(proposals: Sequence[Proposals], shares: Mapping[str, float], decoding: Decoding) -> tuple[float, ...]:
    """So that a confidence is the chance of matching a true nucleus at an IoU above 0.5."""
    prior, outlined = np.array(decoding.calibration), [each for each in proposals if not each.example.is_points]
    if not outlined:
        return decoding.calibration
    terms = np.vstack([each.terms[each.centres.ids, : len(prior)] for each in outlined])
    hits = np.concatenate([np.isin(each.centres.ids, each.overlaps(0).matches()[1]) for each in outlined])
    weights = _weights([each.example.source for each in outlined for _ in each.centres.ids], shares)
    by_class = np.stack([np.zeros_like(terms), terms], 1, dtype=np.float64)
    return tuple(np.round(fit_logistic(by_class, hits.astype(int), weights, prior, CONFIDENCE_RIDGE), 4).tolist())


def with_calibrated_types(card: Card, proposals: Sequence[Proposals]) -> Card:
    """Fit one temperature, and a shift for each type, to the labelled classes."""
    terms, classes, sources = [], [], list[str]()
    for each in proposals if card.types else ():
        marks, mpp = each.example.marks, each.example.mpp
        true, found = pair(marks.xy * mpp, each.centres.xy * mpp)
        given = type_indices(marks.classes[true], card.types)
        terms.append(each.terms[each.centres.ids[found[given >= 0]]])
        classes.append(given[given >= 0])
        sources += [each.example.source] * len(classes[-1])
    if len(sources) < MIN_NUCLEI:
        return card
    classifier, count = np.array(card.classifier), len(card.types)
    logits, answers = np.vstack(terms) @ classifier.T, np.concatenate(classes)
    # A source that never marks a type says nothing against that type.
    for source in set(sources):
        is_own = np.array(sources) == source
        logits[np.ix_(is_own, np.bincount(answers[is_own], minlength=count) == 0)] = IMPOSSIBLE_LOGIT
    by_class = np.dstack([logits, np.broadcast_to(np.eye(count), (len(logits), count, count))])
    prior, weights = np.r_[1.0, np.zeros(count)], _weights(sources, dict.fromkeys(sources, 1.0))
    gain, *shifts = fit_logistic(by_class, answers, weights, prior, TYPE_RIDGE)
    classifier *= gain
    classifier[:, 0] += shifts
    return card.model_copy(update={"classifier": as_rows(classifier)})
