"""A normal outcome that cannot occur outside its bounds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from trajmix.arrays import Array
from trajmix.families.bounded import BoundedNormal
from trajmix.families.family import Information, LogDensity
from trajmix.families.special import normal_log_density


@dataclass(frozen=True)
class TruncatedNormal(BoundedNormal):
    """A normal variable, given that it lies from `lower` to `upper`. Nothing piles up at the bounds."""

    name = "truncated_normal"

    def log_density(self, y: Array, predictors: Sequence[Array], given: Array) -> LogDensity:
        sd, lower, upper = self.standardised(predictors)
        log_mass, at_lower, at_upper = _interval(lower, upper)
        z, first, second = (y - predictors[0]) / sd, at_lower - at_upper, 1 + lower * at_lower - upper * at_upper

        def curvature() -> Array:
            return (second - first * first).clip(0) / (sd * sd)

        def information() -> Information:
            return {(0, 0): curvature(), (1, 1): 0.5}

        value = normal_log_density(z) - 0.5 * predictors[1] - log_mass
        return LogDensity(value, (z - first) / sd, curvature, lambda: [0.5 * (z * z - second)], information)

    def mean(self, predictors: Sequence[Array], given: Array) -> Array:
        sd, lower, upper = self.standardised(predictors)
        _, at_lower, at_upper = _interval(lower, upper)
        return predictors[0] + sd * (at_lower - at_upper)

    def draw(self, predictors: Sequence[Array], given: Array, rng: np.random.Generator) -> Array:
        sd, lower, upper = self.standardised(predictors)
        sign, near, far = _tails(lower, upper)
        z = sign * ndtri_exp(near + np.log1p(rng.random(near.shape) * np.expm1(far - near)))
        return (predictors[0] + sd * z).clip(*self.bounds)


def _tails(lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """The sign that reflects an interval into the lower tail, where log Phi is accurate, and log Phi at its ends."""
    sign = np.where(lower + upper > 0, -1.0, 1.0)
    return sign, log_ndtr(np.minimum(upper, -lower)), log_ndtr(np.minimum(lower, -upper))


def _interval(lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """The log of a standard normal interval's mass, and the density at each end divided by that mass."""
    _, near, far = _tails(lower, upper)
    log_mass = near + np.log(-np.expm1(far - near))
    return log_mass, np.exp(normal_log_density(lower) - log_mass), np.exp(normal_log_density(upper) - log_mass)
