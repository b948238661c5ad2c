"""A score that piles up at its floor or ceiling: the Tobit model, which is PROC TRAJ's CNORM."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr

from trajmix.arrays import Array
from trajmix.families.bounded import BoundedNormal
from trajmix.families.family import Information, LogDensity
from trajmix.families.special import normal_log_density


@dataclass(frozen=True)
class CensoredNormal(BoundedNormal):
    """A normal variable that is recorded as `lower` or `upper` whenever it lies beyond them."""

    name = "censored_normal"

    def log_density(self, y: Array, predictors: Sequence[Array], given: Array) -> LogDensity:
        precision = np.exp(-0.5 * predictors[1])
        z = (y - predictors[0]) * precision
        side = (y <= self.bounds[0]) * 1.0 - (y >= self.bounds[1])
        # Tails are costly, so they are computed at the censored rows alone.
        at: Any = (..., np.flatnonzero(side)) if side.size == side.shape[-1] else (..., *np.nonzero(side))
        sign = side[at]
        value, pull = normal_log_density(z) - 0.5 * predictors[1], z.copy()
        inward = sign * z[at]
        value[at] = log_tail = log_ndtr(inward)
        hazard = np.exp(normal_log_density(inward) - log_tail)
        pull[at] = -sign * hazard

        def kept() -> Array:
            """The share of an exact value's information that each row has."""
            share = np.ones(z.shape)
            share[at] = (hazard * (hazard + inward)).clip(0, 1)
            return share

        def information() -> Information:
            share = kept()
            return {(0, 0): share * precision**2, (1, 1): 0.5 * share}

        return LogDensity(
            value,
            pull * precision,
            lambda: kept() * precision**2,
            lambda: [0.5 * (pull * z - (side == 0))],
            information,
        )

    def mean(self, predictors: Sequence[Array], given: Array) -> Array:
        sd, lower, upper = self.standardised(predictors)
        inside = predictors[0] * (ndtr(upper) - ndtr(lower))
        inside = inside + sd * (np.exp(normal_log_density(lower)) - np.exp(normal_log_density(upper)))
        return (inside + (self.lower or 0) * ndtr(lower) + (self.upper or 0) * ndtr(-upper)).clip(*self.bounds)

    def draw(self, predictors: Sequence[Array], given: Array, rng: np.random.Generator) -> Array:
        return rng.normal(predictors[0], np.exp(0.5 * predictors[1])).clip(*self.bounds)
