"""A proportion strictly between 0 and 1, with a logit link."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, expit, gammaln, logit, zeta

from trajmix.arrays import Array
from trajmix.families.family import Auxiliary, Fault, Information, LogDensity, Pointwise
from trajmix.families.special import rough_trigamma
from trajmix.quantity import PROBABILITY, Scale


@dataclass(frozen=True)
class Beta(Pointwise):
    """The curve is the logit of the mean, and the variance is mean * (1 - mean) / (1 + precision)."""

    name = "beta"
    continuous = True
    auxiliaries = (Auxiliary("variance", "precision", lambda predictor: np.exp(-predictor), np.log(0.1)),)

    def log_density(self, y: Array, predictors: Sequence[Array], given: Array) -> LogDensity:
        precision, a, b = _shapes(predictors)
        log_y, log_rest = np.log(y), np.log1p(-y)
        by_a, by_b, a_slope = log_y - digamma(a), log_rest - digamma(b), a * b / precision
        slope = (by_a - by_b) * a_slope

        def curvature() -> Array:
            return (zeta(2, a) + zeta(2, b)) * a_slope**2 - slope * (b - a) / precision

        def by_precision() -> list[Array]:
            return [-(a * by_a + b * by_b + precision * digamma(precision))]

        def information() -> Information:
            return {(0, 0): (rough_trigamma(a) + rough_trigamma(b)) * a_slope**2, (1, 1): 0.5 + 0.5 / (1 + 4 * a_slope)}

        value = (a - 1) * log_y + (b - 1) * log_rest + gammaln(precision) - gammaln(a) - gammaln(b)
        return LogDensity(value, slope, curvature, by_precision, information)

    def mean(self, predictors: Sequence[Array], given: Array) -> Array:
        return expit(predictors[0])

    def draw(self, predictors: Sequence[Array], given: Array, rng: np.random.Generator) -> Array:
        return rng.beta(*_shapes(predictors)[1:]).clip(1e-300, np.nextafter(1, 0))

    def linked(self, y: Array, given: Array) -> Array:
        return logit(y)

    def mean_scale(self, given: Array) -> Scale:
        return PROBABILITY

    def faults(self, y: Array, given: Array) -> Iterator[Fault]:
        yield Fault(
            (y <= 0) | (y >= 1),
            "a beta outcome must lie strictly between 0 and 1. Rescale it or, if the bounds do occur, use the "
            "censored_normal family with lower=0 and upper=1.",
        )


def _shapes(predictors: Sequence[Array]) -> tuple[Array, Array, Array]:
    precision = np.exp(-predictors[1])
    return precision, precision * expit(predictors[0]), precision * expit(-predictors[0])
