"""Random effects integrated out through the Woodbury identity, with the q x q algebra on the leading axes."""

import numpy as np

from trajmix.arrays import Array
from trajmix.engine.linear import apply, inner


class Woodbury:
    """For Sigma = Z G Z' + E, with G = sum of weight * l l' over the columns l of `root`. A weight may be negative.

    `cross` is Z' E^-1 Z (q, q, Kc, b, n), `root` is (Kc, b, q, q) and `weight` (Kc, b, q).
    """

    def __init__(self, cross: Array, root: Array, weight: Array) -> None:
        self.cross = cross
        columns, weights = root.transpose(3, 2, 0, 1)[..., None], np.moveaxis(weight, -1, 0)[..., None]
        variance, ratio = np.zeros(()), np.ones(())
        for index, (column, scale) in enumerate(zip(columns, weights, strict=True)):  # one rank at a time
            seen = apply(cross, column)
            unexplained = column - apply(variance, seen) if index else column
            growth = 1 + scale * inner(seen, unexplained)
            update = unexplained[:, None] * (unexplained * (scale / growth))
            variance, ratio = (variance + update, ratio * growth) if index else (update, growth)
        self.variance = variance  # (q, q, Kc, b, n) of the effects, given the subject's data
        self.log_ratio = np.log(ratio)  # log |Sigma| - log |E|

    def effects(self, projected: Array) -> Array:
        """Their conditional mean (q, K, b, n), from Z' E^-1 r."""
        return apply(self.variance, projected)

    def gradient(self, projected: Array, effects: Array, posterior: Array, pooled: Array) -> tuple[Array, Array]:
        """Twice the gradient by G is the first result (K, b, q, q) less the second (Kc, b, q, q).

        The first is quadratic in E^-1 and the second linear, so a caller may work with E up to a factor.
        """
        pulled = projected - apply(self.cross, effects)  # Z' Sigma^-1 r
        observed = np.moveaxis(pulled * posterior, 0, 2) @ np.moveaxis(pulled, 0, 3)
        shrunk = np.einsum("ab...,bc...->ac...", self.variance, self.cross)
        remaining = self.cross - np.einsum("ab...,bc...->ac...", self.cross, shrunk)  # Z' Sigma^-1 Z
        return observed, np.vecdot(remaining, pooled).transpose(2, 3, 0, 1)
