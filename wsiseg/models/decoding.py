"""From a network's maps to nuclei, each with a confidence and a type."""

import numpy as np
from numpy.typing import NDArray

from wsiseg.models.architectures import FEATURE_STEP
from wsiseg.models.card import Card
from wsiseg.models.engine import Maps
from wsiseg.nuclei import instances
from wsiseg.nuclei.instances import Instances

Terms = NDArray[np.float32]


def softmax(logits: NDArray[np.floating]) -> NDArray[np.float32]:
    """By rows. SciPy's would cost every worker its import."""
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(odds / odds.sum(1, keepdims=True), np.float32)


def type_logits(terms: Terms, card: Card, is_ihc: bool) -> NDArray[np.float32]:
    # einsum, since a row's result from BLAS depends on how many rows there are.
    logits: NDArray[np.float32] = np.einsum("nt,kt->nk", terms, np.array(card.classifier, np.float32))
    return logits + np.array(card.ihc_shifts, np.float32) if is_ihc and card.ihc_shifts else logits


def decode_with_terms(maps: Maps, card: Card, is_ihc: bool = False) -> tuple[Instances, Terms]:
    """The terms have a row for each label: its evidence, then its mean features if the network has any."""
    decoding = card.decoding
    labels, field, evidence = instances.decode(maps.pixels, decoding.threshold, decoding.pile_gap, decoding.lean)
    logit, terms = evidence @ decoding.calibration, evidence.astype(np.float32)
    if maps.features is not None:
        features = instances.mean_features(maps.features, labels, len(terms) - 1)
        terms = np.hstack([terms, features * np.float32(FEATURE_STEP)])
    types = softmax(type_logits(terms, card, is_ihc)) if card.types else None
    return Instances(labels, field, 1 / (1 + np.exp(-logit.clip(-30, 30))), types), terms


def decode(maps: Maps, card: Card, is_ihc: bool = False) -> Instances:
    return decode_with_terms(maps, card, is_ihc)[0]
