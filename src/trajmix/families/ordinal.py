"""Ordered categories: a latent score, cut at thresholds that the classes share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import logit, ndtr, ndtri

from trajmix.arrays import Array
from trajmix.errors import TrajmixError
from trajmix.families.family import Information, LogDensity, Predictor
from trajmix.families.labelled import Labelled
from trajmix.families.special import normal_log_density

OPEN = 150.0  # how far the lowest and the highest category reach


class Link(NamedTuple):
    """A symmetric distribution of the latent score's error."""

    cdf: Callable[[Array], Array]
    quantile: Callable[[Array], Array]
    density: Callable[[Array, Array], Array]  # from x and cdf(x)
    log_density_slope: Callable[[Array, Array], Array]


LINKS = {
    "logit": Link(
        lambda x: 1 / (1 + np.exp(np.minimum(-x, 700))), logit, lambda _, p: p * (1 - p), lambda _, p: 1 - 2 * p
    ),
    "probit": Link(ndtr, ndtri, lambda x, _: np.exp(np.maximum(normal_log_density(x), -700)), lambda x, _: -x),
}


@dataclass(frozen=True)
class Ordinal(Labelled):
    """P(y <= c) = F(threshold c - curve), with the first threshold at zero. `levels` runs from lowest to highest.

    Its own parameters are the widths of the inner categories. Its predictors are the curve less the middle of the
    row's category, and that category's width, as these two are nearly orthogonal.
    """

    link: Literal["logit", "probit"] = "logit"
    name = "ordinal"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.link not in LINKS:
            raise TrajmixError(f'link cannot be {self.link!r}. Choose "logit" or "probit".')

    def thresholds(self, y: Array) -> Array:
        """Those that give the categories their overall shares when the curve is zero."""
        return LINKS[self.link].quantile(np.bincount(y.astype(int)).cumsum()[:-1] / len(y))

    def linked(self, y: Array, given: Array) -> Array:
        return -self.thresholds(y)[:1]

    def predictors(self, y: Array, curve: Array, designs: Mapping[str, Array]) -> list[Predictor]:
        inner, m = np.arange(1, len(self.levels) - 1)[:, None], curve.shape[1]
        own = (y[:, None] == inner) * 1.0
        middle, curve = (y[:, None] > inner) + 0.5 * own, np.broadcast_to(curve, (len(y), m, y.shape[1]))
        size = m + len(inner)
        return [Predictor(slice(0, size), np.concatenate([curve, -middle], axis=1)), Predictor(slice(m, size), own)]

    def log_density(self, y: Array, predictors: Sequence[Array], given: Array) -> LogDensity:
        link, reach = LINKS[self.link], OPEN * ((y == len(self.levels) - 1) * 1.0 - (y == 0))
        middle, half = reach - predictors[0].clip(-OPEN, OPEN), 0.5 * predictors[1] + np.abs(reach)
        near, far = half - np.abs(middle), -half - np.abs(middle)  # reflected into the tail where F is accurate
        near_mass, far_mass = link.cdf(near), link.cdf(far)
        mass = near_mass - far_mass + 1e-290
        at_near, at_far = link.density(near, near_mass) / mass, link.density(far, far_mass) / mass
        slope, by_width = np.sign(middle) * (at_near - at_far), 0.5 * (at_near + at_far)

        def curvature() -> Array:
            bend = at_near * link.log_density_slope(near, near_mass) - at_far * link.log_density_slope(far, far_mass)
            return (slope * slope - bend).clip(0)

        def information() -> Information:
            by_curve = curvature()
            return {(0, 0): by_curve, (1, 1): at_near * at_far + 0.25 * by_curve}

        return LogDensity(np.log(mass), slope, curvature, lambda: [by_width], information)
