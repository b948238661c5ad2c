"""Functions that several families need, safe in the far tails."""

import numpy as np
from scipy.special import expit

from trajmix.arrays import Array
from trajmix.quantity import Scale

LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)
FAR = 1e10  # stands in for an infinite standardised bound, as it gives no NaN when multiplied by zero


def logistic(x: Array) -> tuple[Array, Array]:
    """1 / (1 + exp(-x)), and log(1 + exp(x))."""
    softplus = np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    return np.exp(x - softplus), softplus


def normal_log_density(z: Array) -> Array:
    return -0.5 * z * z - LOG_ROOT_TWO_PI


def rough_trigamma(x: Array) -> Array:
    """Within 2%, and many times faster than the exact function."""
    return 1 / (x * x) + 1 / (x + 0.5)


def between(lower: float | Array, upper: float | Array) -> Scale:
    """The logit of a value's place between two bounds."""
    return Scale(
        lambda x: lower + (upper - lower) * expit(x),
        lambda x: (upper - lower) / ((x - lower) * (upper - x)),
        lambda x: np.log((x - lower) / (upper - x)),
    )
