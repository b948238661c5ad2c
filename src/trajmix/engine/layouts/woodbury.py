"""Random effects integrated out through the Woodbury identity, with the q x q algebra on the leading axes."""

from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from trajmix.arrays import Array
from trajmix.engine.linear import apply, inner


class Rank(NamedTuple):
    """One term, scale * u u', of the effects' variance given the subject's data."""

    direction: Array  # u, (q, Kc, b, n or 1)
    seen: Array  # Z' E^-1 Z u
    scale: Array  # (Kc, b, n)


class Woodbury:
    """For Sigma = Z G Z' + E, with G = sum of weight * l l' over the columns l of `root`. A weight may be negative.

    `cross` is Z' E^-1 Z (q, q, Kc, b, n), `root` is (Kc, b, q, q) and `weight` (Kc, b, q). The effects' variance is
    kept in ranks: as a matrix between two factors of E^-1, it loses all its digits when one visit's variance is tiny.
    """

    def __init__(self, cross: Array, root: Array, weight: Array) -> None:
        self.cross, self.ranks, growths = cross, list[Rank](), []
        for column, own in zip(
            root.transpose(3, 2, 0, 1)[..., None], weight.transpose(2, 0, 1)[..., None], strict=True
        ):
            direction = column
            for earlier in self.ranks:
                direction = direction - earlier.direction * (earlier.scale * inner(earlier.seen, column))
            seen = apply(cross, direction)
            growths.append(1 + own * inner(seen, column))
            self.ranks.append(Rank(direction, seen, own / growths[-1]))
        self.log_ratio = np.log(reduce(np.multiply, growths))  # log |Sigma| - log |E|

    @cached_property
    def variance(self) -> Array:
        """(q, q, Kc, b, n) of the effects, given the subject's data."""
        return reduce(np.add, (u[:, None] * (u * scale) for u, _, scale in self.ranks))

    def effects(self, projected: Array) -> Array:
        """Their conditional mean (q, K, b, n), from Z' E^-1 r."""
        return reduce(np.add, (u * (scale * inner(u, projected)) for u, _, scale in self.ranks))

    def gradient(self, projected: Array, effects: Array, posterior: Array, pooled: Array) -> Array:
        """By G, (Kc, b, q, q). `pooled` is the posterior summed over the classes that share a covariance."""
        observed = _squares(projected - apply(self.cross, effects), posterior)  # of Z' Sigma^-1 r
        expected = np.vecdot(self.cross, pooled).transpose(2, 3, 0, 1)  # of Z' Sigma^-1 Z, once the ranks are taken off
        expected -= sum(_squares(seen, scale * pooled) for _, seen, scale in self.ranks)
        return 0.5 * ((observed if len(observed) == len(pooled) else observed.sum(axis=0)) - expected)

    def absorbed(self, projected: Array, posterior: Array) -> Array:
        """What the effects take from X' E^-1 X, summed with the posterior to (K, b, m, m), given Z' E^-1 X."""
        return reduce(np.add, (_squares(inner(u, projected), scale * posterior) for u, _, scale in self.ranks))


def _squares(vectors: Array, weights: Array) -> Array:
    """The sum over subjects of weight * v v': (K, b, a, a) from (a, K or 1, b, n) and (K, b, n)."""
    return (vectors * weights).transpose(1, 2, 0, 3) @ vectors.transpose(1, 2, 3, 0)
