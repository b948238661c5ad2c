"""The class prior: a multinomial logit in the subject's covariates."""

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.engine.layout import Absorb, Derivatives, Tile, Want, accumulate, owned, project

EXCLUDED = -1e4  # the log prior of a class that a subject is known not to be in


def log_prior(local: Array, design: Array) -> Array:
    """(K, B, n) from coefficients (K, B, g) and a design (1, g, n)."""
    odds = project(local, design)
    odds -= odds.max(axis=0)
    odds -= np.log(np.exp(odds).sum(axis=0))
    return odds


class Prior:
    width = 1

    def __init__(self, design: Array, weights: Array, known: Index | None) -> None:
        self.constant = bool((design == design[0]).all())
        self.design = np.ascontiguousarray((design[:1] if self.constant else design).T[None])  # (1, g, n or 1)
        self.weights = weights
        self.total = weights.sum(axis=1)
        self.known = known
        self.edges = np.array([0, len(design)])
        self.footprint = design.shape[1] ** 2

    def begin(self, local: Array, owner: Index, want: Want) -> "PriorPass":
        return PriorPass(self, local, owner, want)


class PriorPass:
    def __init__(self, layout: Prior, local: Array, owner: Index, want: Want) -> None:
        self.layout, self.local, self.owner = layout, local, owner
        self.sizes = np.zeros(local.shape[:2])
        self.gradient = np.zeros(local.shape)
        self.information = np.zeros((*local.shape, local.shape[-1])) if want is Want.INFORMATION else None
        self.log_shares = log_prior(local, layout.design) if layout.constant else None

    def log_density(self, tile: Tile) -> tuple[Array, Absorb]:
        """Unlike an outcome's, the result may have a subject axis of length one, and is not to be written to."""
        design = self.layout.design[..., tile.subjects]
        constant = self.log_shares
        prior = log_prior(self.local[:, tile.batch], design) if constant is None else constant[:, tile.batch]

        def absorb(posterior: Array) -> None:
            self.sizes[:, tile.batch] += posterior @ np.ones(posterior.shape[-1])
            if constant is None:
                weights = owned(self.layout.weights[:, tile.subjects], self.owner[tile.batch])
                self._add(tile.batch, posterior, np.exp(prior) * weights, design)

        if self.layout.known is None or len(prior) == 1:
            return prior, absorb
        known = self.layout.known[tile.subjects]
        return prior + EXCLUDED * ((known >= 0) & (known != np.arange(len(prior))[:, None, None])), absorb

    def _add(self, batch: slice, observed: Array, expected: Array, design: Array) -> None:
        self.gradient[:, batch] += accumulate(observed - expected, design)
        if self.information is not None:
            # With the mean of the two counts, a scoring step is close to log(observed / expected), the EM update.
            products = (design[0, :, None] * design[0]).reshape(1, -1, design.shape[-1])
            target = self.information[:, batch]
            target += 0.5 * accumulate(observed + expected, products).reshape(target.shape)

    def finish(self) -> Derivatives:
        if self.log_shares is not None:
            expected = np.exp(self.log_shares) * owned(self.layout.total, self.owner)[:, None]
            self._add(slice(None), self.sizes[..., None], expected, self.layout.design)
        return Derivatives(self.gradient, self.information)
