"""Information criteria and the quality of a classification. Arrays broadcast, so a batch of fits costs no more."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from trajmix.arrays import Array

# What each criterion charges for p parameters and n subjects.
PENALTIES: dict[str, Callable[[Array, float], Array]] = {
    "aic": lambda p, n: 2 * p,
    "aicc": lambda p, n: np.where(n > p + 1, 2 * p * n / np.maximum(n - p - 1, 1), np.inf),
    "bic": lambda p, n: p * np.log(n),
    "caic": lambda p, n: p * (np.log(n) + 1),
    "abic": lambda p, n: p * np.log((n + 2) / 24),
    "hq": lambda p, n: 2 * p * np.log(np.log(n)),
}


def criterion(name: str, loglik: ArrayLike, parameters: ArrayLike, subjects: float) -> Array:
    """Smaller is better."""
    return -2 * np.asarray(loglik) + PENALTIES[name](np.asarray(parameters, float), subjects)


def uncertainty_of_classes(posterior: Array, weights: Array) -> Array:
    """The summed entropy of posteriors (..., n, K)."""
    return np.vecdot(-xlogy(posterior, posterior).sum(axis=-1), weights)


def relative_entropy(posterior: Array, weights: Array) -> Array:
    """From 0, where classes cannot be told apart, to 1, where every subject's class is certain (as with one class)."""
    most = weights.sum(axis=-1) * np.log(max(posterior.shape[-1], 2))
    return 1 - uncertainty_of_classes(posterior, weights) / most
