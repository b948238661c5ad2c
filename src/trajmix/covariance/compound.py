"""Compound symmetry."""

import numpy as np

from trajmix.arrays import Array
from trajmix.covariance.pattern import NEARLY_ONE, Derived, Pairs, Pattern
from trajmix.quantity import CORRELATION, Quantity


class CompoundSymmetry(Pattern):
    """One correlation for every pair of visits, from its positive-definite limit below zero up to one."""

    title = "compound symmetry"
    serial = False
    exchangeable = True

    @property
    def covers_waves(self) -> bool:
        return self.schedule.span >= len(self.schedule.waves)

    def measure(self, pairs: Pairs) -> Array:
        return (~pairs.same).astype(float)

    def correlation(self, theta: Array, measure: Array) -> Derived:
        # theta is the log ratio of the matrix's two eigenvalues, so both stay positive.
        visits, ratio = self.schedule.span, np.exp(theta)
        rho = (ratio - 1) / (ratio + visits - 1)
        slope = visits * ratio / (ratio + visits - 1) ** 2
        return Derived(1 + (rho - 1) * measure, (slope * measure)[..., None, :])

    def describe(self, theta: Array) -> list[Quantity]:
        rho = self.correlation(theta, np.ones(1)).value[..., 0]
        at_limit = (rho > NEARLY_ONE) | (-rho * (self.schedule.span - 1) > NEARLY_ONE)
        return [Quantity("correlation", "correlation", rho, CORRELATION, at_limit)]
