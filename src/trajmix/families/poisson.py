"""Counts whose variance is their mean."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from trajmix.arrays import Array
from trajmix.families.counts import Counts, poisson_counts
from trajmix.families.family import LogDensity


@dataclass(frozen=True)
class Poisson(Counts):
    """Counts with a log link, and optionally a column of `exposure`."""

    name = "poisson"

    def log_density(self, y: Array, predictors: Sequence[Array], given: Array) -> LogDensity:
        log_rate = self.log_rate(predictors, given)
        rate = np.exp(log_rate)
        return LogDensity(y * log_rate - rate - gammaln(y + 1), y - rate, lambda: rate)

    def draw(self, predictors: Sequence[Array], given: Array, rng: np.random.Generator) -> Array:
        return poisson_counts(self.mean(predictors, given), rng)
