"""First-order autoregression over waves."""

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.pattern import Derived, Pairs, Pattern, correlation_quantity
from trajmix.quantity import Quantity


class AR1(Pattern):
    """Correlation rho ** lag, with lags counted in waves."""

    title = "AR(1)"
    needs_waves = True
    markov = True
    mirrored = True

    def initial(self) -> Array:
        return np.array([0.1])  # at zero, data with no neighbouring waves give no gradient

    def measure(self, pairs: Pairs) -> Index:
        return self.lags(pairs)

    def correlation(self, theta: Array, measure: Index) -> Derived:
        rho, lag = np.tanh(theta), np.arange(measure.max(initial=0) + 1)
        slope = lag * rho ** np.maximum(lag - 1, 0) * (1 - rho * rho)
        return Derived((rho**lag).take(measure, axis=-1), slope.take(measure, axis=-1)[..., None, :])

    def describe(self, theta: Array) -> list[Quantity]:
        return [correlation_quantity("correlation at lag 1", np.tanh(theta[..., 0]))]
