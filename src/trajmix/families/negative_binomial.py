"""Counts that vary more than Poisson's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

from trajmix.arrays import Array
from trajmix.families.counts import Counts, poisson_counts
from trajmix.families.family import Auxiliary, Information, LogDensity

LEAST_DISPERSION = 1e-6  # nearer to Poisson, the gamma functions would cancel to noise


def _dispersion(predictor: Array) -> Array:
    return LEAST_DISPERSION + np.exp(predictor)


@dataclass(frozen=True)
class NegativeBinomial(Counts):
    """Counts with a log link and variance mean + dispersion * mean ** 2, and optionally a column of `exposure`."""

    name = "negative_binomial"
    auxiliaries = (Auxiliary("variance", "dispersion", _dispersion, -1.5, regular=(1e-4, np.inf)),)

    def log_density(self, y: Array, predictors: Sequence[Array], given: Array) -> LogDensity:
        log_mean, size = self.log_rate(predictors, given), 1 / _dispersion(predictors[1])
        mean = np.exp(log_mean)
        excess = mean / size
        log_ratio, shrink = np.log1p(excess), 1 / (1 + excess)  # the ratio is of the variance to the mean
        constant = gammaln(y + size) - gammaln(size) - y * np.log(size) - gammaln(y + 1)
        slope = (y - mean) * shrink

        def by_dispersion() -> list[Array]:
            by_size = digamma(y + size) - digamma(size) - log_ratio - slope / size
            return [-by_size * size * size * np.exp(predictors[1])]

        def information() -> Information:
            return {(0, 0): mean * shrink, (1, 1): 0.5 * (excess * shrink) ** 2 / (1 + 0.5 / size)}

        value = y * log_mean - (y + size) * log_ratio + constant
        return LogDensity(value, slope, lambda: (1 + y / size) * mean * shrink * shrink, by_dispersion, information)

    def draw(self, predictors: Sequence[Array], given: Array, rng: np.random.Generator) -> Array:
        dispersion = _dispersion(predictors[1])
        return poisson_counts(rng.gamma(1 / dispersion, self.mean(predictors, given) * dispersion), rng)
