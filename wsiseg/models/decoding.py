"""From a network's maps to nuclei, each with a confidence and a type."""

import numpy as np
from numpy.typing import NDArray

from wsiseg.models.architectures import FEATURE_STEP
from wsiseg.models.card import Card
from wsiseg.models.engine import Maps
from wsiseg.nuclei import instances
from wsiseg.nuclei.instances import Instances

Terms = NDArray[np.float32]


def describe_nuclei(maps: Maps, labels: NDArray[np.int32], count: int) -> Terms:
    """A row for each label: the terms of `instances.evidence`, then the nucleus's mean features if there are any."""
    terms = instances.evidence(maps.pixels, labels, count).astype(np.float32)
    if maps.features is None:
        return terms
    return np.hstack([terms, instances.mean_features(maps.features, labels, count) * np.float32(FEATURE_STEP)])


def softmax(logits: NDArray[np.floating]) -> NDArray[np.float32]:
    """By rows. SciPy's would cost every worker its import."""
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(odds / odds.sum(1, keepdims=True), np.float32)


def decode_with_terms(maps: Maps, card: Card) -> tuple[Instances, Terms]:
    decoding = card.decoding
    labels, field, count = instances.decode(maps.pixels, decoding.threshold, decoding.pile_gap)
    terms = describe_nuclei(maps, labels, count)
    logit = terms[:, : len(decoding.calibration)] @ np.array(decoding.calibration)
    # einsum, since a row's result from BLAS depends on how many rows there are.
    types = softmax(np.einsum("nt,kt->nk", terms, np.array(card.classifier, np.float32))) if card.types else None
    return Instances(labels, field, 1 / (1 + np.exp(-logit.clip(-30, 30))), types), terms


def decode(maps: Maps, card: Card) -> Instances:
    return decode_with_terms(maps, card)[0]
