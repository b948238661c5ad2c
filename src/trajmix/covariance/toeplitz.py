"""One free correlation per lag."""

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.pattern import Derived, Pairs, Pattern, correlation_quantity
from trajmix.quantity import Quantity

STEP = 1e-30  # a complex step has no rounding error, however small


class Toeplitz(Pattern):
    """Parameterised by partial autocorrelations, which span exactly the positive definite Toeplitz matrices."""

    title = "Toeplitz"
    needs_waves = True

    @property
    def size(self) -> int:
        return self.schedule.longest_lag

    def measure(self, pairs: Pairs) -> Index:
        return self.lags(pairs)

    def correlation(self, theta: Array, measure: Index) -> Derived:
        nudged = np.tanh(theta[..., None, :] + 1j * STEP * np.eye(self.size))
        by_lag = autocorrelations(nudged, max(self.size, measure.max(initial=0)))
        return Derived(by_lag.real[..., 0, :].take(measure, axis=-1), (by_lag.imag / STEP).take(measure, axis=-1))

    def describe(self, theta: Array) -> list[Quantity]:
        by_lag = autocorrelations(np.tanh(theta), self.size)
        return [correlation_quantity(f"correlation at lag {lag}", by_lag[..., lag]) for lag in range(1, self.size + 1)]


def autocorrelations(partial: Array, longest: int) -> Array:
    """Durbin-Levinson recursion: correlations at lags 0..longest. Partial ones past those given are zero."""
    rho = np.ones((*partial.shape[:-1], longest + 1), partial.dtype)
    weights = np.zeros_like(rho)  # of the best linear prediction from the preceding waves, nearest first
    unexplained = rho[..., :1].copy()
    for lag in range(longest):
        earlier = weights[..., :lag]
        rho[..., lag + 1] = (earlier * rho[..., lag:0:-1]).sum(axis=-1)
        if lag < partial.shape[-1]:
            new = partial[..., lag : lag + 1]
            rho[..., lag + 1 : lag + 2] += new * unexplained
            weights[..., :lag] = earlier - new * earlier[..., ::-1]
            weights[..., lag : lag + 1] = new
            unexplained *= 1 - new * new
    return rho
