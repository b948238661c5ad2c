"""Correlation that decays with elapsed time."""

import numpy as np

from trajmix.arrays import Array
from trajmix.covariance.pattern import Derived, Pairs, Pattern
from trajmix.quantity import POSITIVE, Quantity


class Exponential(Pattern):
    """Correlation exp(-rate * |t - s|), for any visit times."""

    title = "exponential"
    markov = True

    def measure(self, pairs: Pairs) -> Array:
        return np.abs(pairs.time[0] - pairs.time[1]) / self.schedule.typical_gap

    def correlation(self, theta: Array, measure: Array) -> Derived:
        exponent = -np.exp(theta) * measure
        value = np.exp(exponent)
        return Derived(value, (exponent * value)[..., None, :])

    def describe(self, theta: Array) -> list[Quantity]:
        per_gap = np.exp(theta[..., 0])
        no_decay_or_no_memory = (per_gap < 1e-6) | (
            per_gap * self.schedule.shortest_gap > 9 * self.schedule.typical_gap
        )
        rate = per_gap / self.schedule.typical_gap
        return [Quantity("correlation", "decay rate", rate, POSITIVE, no_decay_or_no_memory)]
