"""Logistic regression, for confidences and types."""

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

Floats = NDArray[np.float64]

MAX_ITERATIONS = 300


def fit_logistic(terms: Floats, classes: NDArray[np.integer], weights: Floats, prior: Floats, ridge: float) -> Floats:
    """The coefficients with which `terms` (n, classes, k) best predict `classes`, pulled towards `prior` (k)."""
    truth = np.eye(terms.shape[1])[classes]

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        log_odds, shift = special.log_softmax(terms @ coefficients, 1), coefficients - prior
        errors = weights[:, None] * (np.exp(log_odds) - truth)
        value = ridge * shift @ shift - weights @ (log_odds * truth).sum(1)
        return value, np.tensordot(errors, terms, 2) + 2 * ridge * shift

    return np.asarray(optimize.minimize(loss, prior, jac=True, method="L-BFGS-B").x)


def fit_linear_classifier(terms: Floats, classes: NDArray[np.integer], count: int, ridge: float) -> Floats:
    """(count, k) weights for `terms` (n, k), of which the first is always 1."""
    mean, spread = terms.mean(0), terms.std(0)
    # Features that hardly vary here may do so elsewhere, so they are not magnified without bound.
    spread += 0.25 * spread[1:].mean()
    mean[0], spread[0] = 0, 0.1
    standard, truth = (terms - mean) / spread, np.eye(count)[classes]

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(count, -1)
        log_odds = special.log_softmax(standard @ weights.T, 1)
        gradient = (np.exp(log_odds) - truth).T @ standard + 2 * ridge * weights
        return ridge * flat @ flat - (log_odds * truth).sum(), gradient.ravel()

    start = np.zeros(count * terms.shape[1])
    fitted = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": MAX_ITERATIONS}).x
    weights: Floats = fitted.reshape(count, -1) / spread
    weights[:, 0] -= weights @ mean
    return weights


def as_rows(weights: Floats) -> tuple[tuple[float, ...], ...]:
    """As a card holds them."""
    return tuple(map(tuple, np.round(weights, 5).tolist()))
