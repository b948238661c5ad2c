"""No correlation."""

import numpy as np

from trajmix.arrays import Array
from trajmix.covariance.pattern import Derived, Pairs, Pattern
from trajmix.quantity import Quantity


class Independent(Pattern):
    """Visits are uncorrelated."""

    title = "independent"
    serial = False
    markov = True
    exchangeable = True

    @property
    def size(self) -> int:
        return 0

    def measure(self, pairs: Pairs) -> Array:
        return pairs.same.astype(float)

    def correlation(self, theta: Array, measure: Array) -> Derived:
        return Derived(measure, np.empty((*theta.shape, len(measure))))

    def describe(self, theta: Array) -> list[Quantity]:
        return []
