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

    def gradient(self, projected: Array, effects: Array, posterior: Array, pooled: Array) -> Array:
        """By G, (Kc, b, q, q). `pooled` is the posterior summed over the classes that share a covariance."""
        pulled = projected - apply(self.cross, effects)  # Z' Sigma^-1 r
        observed = (pulled * posterior).transpose(1, 2, 0, 3) @ pulled.transpose(1, 2, 3, 0)
        shrunk = np.einsum("ab...,bc...->ac...", self.variance, self.cross)
        weighted = self.cross * pooled
        # Z' Sigma^-1 Z is cross - cross @ shrunk.
        expected = weighted.sum(axis=-1).transpose(2, 3, 0, 1) - np.einsum("ackbn,cekbn->kbae", weighted, shrunk)
        return 0.5 * ((observed if len(observed) == len(pooled) else observed.sum(axis=0)) - expected)

    def absorbed(self, projected: Array, posterior: Array) -> Array:
        """What the effects take from X' E^-1 X, summed with the posterior to (K, b, m, m), given Z' E^-1 X."""
        weighted = apply(self.variance[:, :, None], projected) * posterior  # (q, m, K, b, n)
        return (weighted.transpose(0, 2, 3, 1, 4) @ projected.transpose(0, 2, 3, 4, 1)).sum(axis=0)
