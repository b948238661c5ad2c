"""Brownian motion from time zero."""

import numpy as np

from trajmix.arrays import Array
from trajmix.covariance.pattern import Derived, Pairs, Pattern
from trajmix.quantity import Quantity


class Brownian(Pattern):
    """Covariance proportional to min(t, s). It depends on where time starts."""

    title = "Brownian motion"
    markov = True

    @property
    def size(self) -> int:
        return 0

    @property
    def variance_unit(self) -> tuple[str, float]:
        return "variance per unit time", 1 / self.schedule.last_time

    def measure(self, pairs: Pairs) -> Array:
        return pairs.time.min(axis=0) / self.schedule.last_time

    def correlation(self, theta: Array, measure: Array) -> Derived:
        return Derived(measure, np.empty((*theta.shape, len(measure))))

    def describe(self, theta: Array) -> list[Quantity]:
        return []
