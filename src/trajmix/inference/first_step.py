"""What a fitted mixture says about each subject's class, and how the mixture's own sampling error travels on.

An *influence* (a, n) holds each subject's first-order effect on `a` statistics, so that `SamplingDesign.variance` of
it is their covariance. Influences add, which is all that stacking two sets of estimating equations takes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.engine.layouts.prior import log_prior
from trajmix.errors import TrajmixError
from trajmix.inference.classification import cross_table
from trajmix.inference.uncertainty import STEP, Curvature

TINY = 1e-300
WORST_CONDITION = 1e6

Statistic = Callable[[Array], Array]


class FirstStep:
    """The mixture, held fixed. Arrays over classes and subjects are (K, n), with the classes in `order`."""

    def __init__(self, curvature: Curvature, order: tuple[int, ...]) -> None:
        self.curvature, self.order, self.design = curvature, list(order), curvature.design
        self.weights = curvature.likelihood.problem.weights_or_ones[0]
        self.posterior = self._posterior(curvature.theta)

    def _posterior(self, theta: Array) -> Array:
        return self.curvature.likelihood.posterior(theta[None], self.curvature.owner)[self.order, 0]

    def log_densities(self, theta: Array) -> Array:
        """log P(outcomes | class), up to a constant for each subject."""
        likelihood = self.curvature.likelihood
        local = likelihood.tying.local(theta[None])[..., likelihood.tying.terms[-1]]
        prior = log_prior(local, likelihood.problem.membership.T[None])[self.order, 0]
        return np.log(self._posterior(theta).clip(TINY)) - prior

    @cached_property
    def assigned(self) -> Index:
        """The modal class given the outcomes alone.

        Membership covariates are left out, or the assignment would depend on them, and on all that they correlate
        with, within the true class. The three-step estimators assume that it does not.
        """
        shares = (self.posterior @ self.weights).clip(TINY)
        return (self.log_densities(self.curvature.theta) + np.log(shares)[:, None]).argmax(axis=0)

    def _log_joint(self, posterior: Array) -> Array:
        return np.log((cross_table(posterior, self.assigned, self.weights) / self.weights.sum()).clip(TINY))

    @cached_property
    def log_joint(self) -> Array:
        """(K, K): log P(true class, assigned class)."""
        if len(np.unique(self.assigned)) < len(self.order):
            raise TrajmixError(
                "One class is nobody's likeliest, so errors of assignment cannot be corrected. "
                'Use method="two_step", or fewer classes.'
            )
        return self._log_joint(self.posterior)

    @cached_property
    def _joint_slopes(self) -> Array:
        # Any fixed rule of assignment gives a consistent estimator, so the rule's error has no first-order effect.
        return _slopes(lambda theta: self._log_joint(self._posterior(theta)).ravel(), self.curvature.theta)

    @cached_property
    def _inverse_information(self) -> Array:
        return self.curvature.uncertainty("observed").observed

    def _carried(self, by_theta: Array) -> Array:
        return by_theta.T @ self._inverse_information @ self.curvature.scores

    def through_parameters(self, statistic: Statistic) -> Array:
        """The influence on a function of the mixture's parameters."""
        return self._carried(_slopes(statistic, self.curvature.theta))

    def through_joint(self, statistic: Statistic) -> Array:
        """The influence on a function of `log_joint`, which varies with the parameters and is itself a sample mean."""
        shape, total = self.log_joint.shape, self.weights.sum()
        slopes = _slopes(lambda flat: statistic(flat.reshape(shape)), self.log_joint.ravel())  # (K * K, a)
        influence = self._carried(self._joint_slopes @ slopes) - slopes.sum(axis=0)[:, None] / total
        relative = self.posterior * np.exp(-self.log_joint)[:, self.assigned] / total
        for by_assigned, own in zip(slopes.reshape(*shape, -1), relative, strict=True):
            influence += by_assigned.T[:, self.assigned] * own
        return influence


def _slopes(function: Statistic, at: Array) -> Array:
    """(len(at), a), one direction at a time, since each evaluation is as large as the data."""
    return np.array([function(at + nudge) - function(at - nudge) for nudge in STEP * np.eye(len(at))]) / (2 * STEP)


class Evidence(Protocol):
    """What a later step is told about the classes."""

    @property
    def values(self) -> Array:
        """(K, n): weights, or log-likelihoods of the classes."""

    def influence(self, statistic: Statistic) -> Array | float:
        """The first step's influence on a function of `values`."""


@dataclass(frozen=True, eq=False)
class Known:
    """Values that are treated as free of error."""

    values: Array

    def influence(self, statistic: Statistic) -> float:
        return 0.0


@dataclass(frozen=True, eq=False)
class Densities:
    """Each class's own likelihood of the outcomes: the two-step estimator of Bakk and Kuha (2018)."""

    first: FirstStep

    @cached_property
    def values(self) -> Array:
        return self.first.log_densities(self.first.curvature.theta)

    def influence(self, statistic: Statistic) -> Array:
        return self.first.through_parameters(lambda theta: statistic(self.first.log_densities(theta)))


@dataclass(frozen=True, eq=False)
class Assignments:
    """Values that depend on a subject only through the class assigned."""

    first: FirstStep
    table: Statistic  # from `log_joint` to the values, both (true class, assigned class)

    @cached_property
    def values(self) -> Array:
        return self._spread(self.first.log_joint)

    def influence(self, statistic: Statistic) -> Array:
        return self.first.through_joint(lambda log_joint: statistic(self._spread(log_joint)))

    def _spread(self, log_joint: Array) -> Array:
        return self.table(log_joint)[:, self.first.assigned]


def log_errors(log_joint: Array) -> Array:
    """log P(assigned class | true class): the ML three-step estimator of Vermunt (2010)."""
    return log_joint - np.log(np.exp(log_joint).sum(axis=1, keepdims=True))


def bch_weights(log_joint: Array) -> Array:
    """The weights of Bolck, Croon and Hagenaars (2004), which undo the errors on average. Some are negative."""
    errors = np.exp(log_errors(log_joint))
    if np.linalg.cond(errors) > WORST_CONDITION:
        raise TrajmixError("Two classes cannot be told apart, so there are no BCH weights. Use fewer classes.")
    return np.linalg.inv(errors).T


def modal(first: FirstStep) -> Known:
    """All of each subject in the likeliest class, which is the naive analysis."""
    return Known(np.eye(len(first.order))[:, first.posterior.argmax(axis=0)])
