"""The parts of a later step: a multinomial logit for the class, and a regression for each kind of outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import digamma, gammaln

from trajmix.arrays import Array, Index
from trajmix.inference.later_step import Pull, Scores

LEAST_DISPERSION = 1e-5  # as good as Poisson, and far from where log-gamma differences lose their digits


def log_shares(odds: Array) -> Array:
    """Log probabilities (c + 1, ...) from log odds (c, ...) against the first category."""
    shares = np.concatenate([np.zeros((1, *odds.shape[1:])), odds])
    shares -= shares.max(axis=0)
    shares -= np.log(np.exp(shares).sum(axis=0))
    return shares


@dataclass(frozen=True, eq=False)
class Membership:
    """P(class | covariates). The parameters (K - 1, q) are log odds against the first class."""

    classes: int
    design: Array  # (q, n)

    @property
    def size(self) -> int:
        return (self.classes - 1) * len(self.design)

    def at(self, beta: Array) -> tuple[Array, Pull]:
        prior = log_shares(beta.reshape(self.classes - 1, len(self.design)) @ self.design)
        return prior, lambda weights: [Scores(weights[1:] - np.exp(prior[1:]) * weights.sum(axis=0), self.design)]


class Local(NamedTuple):
    log_density: Array  # (K, n)
    by_predictor: Array  # (c, K, n)
    by_extra: Callable[[Array], Array] = lambda weights: weights[:0]  # from weights (K, n) to scores (extras, n)


class Outcome(Protocol):
    """The values of a later outcome, and their distribution given c linear predictors in each class."""

    @property
    def predictors(self) -> int: ...

    def extras(self, classes: int) -> int:
        """How many further parameters it has."""

    def at(self, predictor: Array, extra: Array) -> Local: ...

    def means(self, predictor: Array, extra: Array) -> Array:
        """(m, K, n): what is reported for each class."""


@dataclass(frozen=True, eq=False)
class Regression:
    """P(outcome | class, covariates). The parameters are intercepts (c, K), slopes (c, q) and the outcome's extras."""

    outcome: Outcome
    classes: int
    design: Array  # (q, n), centred

    @property
    def size(self) -> int:
        return self.outcome.predictors * (self.classes + len(self.design)) + self.outcome.extras(self.classes)

    def cut(self, beta: Array) -> tuple[Array, Array, Array]:
        c, q = self.outcome.predictors, len(self.design)
        slopes, extra = c * self.classes, c * (self.classes + q)
        return beta[:slopes].reshape(c, self.classes), beta[slopes:extra].reshape(c, q), beta[extra : self.size]

    def at(self, beta: Array) -> tuple[Array, Pull]:
        intercepts, slopes, extra = self.cut(beta)
        local = self.outcome.at(intercepts[..., None] + (slopes @ self.design)[:, None], extra)

        def pull(weights: Array) -> list[Scores]:
            residual = local.by_predictor * weights
            by_class = Scores(residual.reshape(-1, weights.shape[1]))
            return [by_class, Scores(residual.sum(axis=1), self.design), Scores(local.by_extra(weights))]

        return local.log_density, pull

    def means(self, beta: Array, weights: Array) -> Array:
        """(m, K): each class's mean if it had everybody's covariates."""
        intercepts, slopes, extra = self.cut(beta)
        if not len(self.design):
            return self.outcome.means(intercepts[..., None], extra)[..., 0]
        each = self.outcome.means(intercepts[..., None] + (slopes @ self.design)[:, None], extra)
        return each @ weights / weights.sum()


@dataclass(frozen=True, eq=False)
class Continuous:
    """Least squares or, where the whole distribution matters, a normal with a variance for each class."""

    y: Array  # standardised
    centre: float
    unit: float
    variances: bool
    predictors = 1

    def extras(self, classes: int) -> int:
        return classes * self.variances

    def at(self, predictor: Array, extra: Array) -> Local:
        residual = self.y - predictor
        if not self.variances:
            return Local(-0.5 * residual[0] ** 2, residual)
        scaled = residual * np.exp(-extra)[:, None]
        squares = (scaled * residual)[0]
        return Local(-0.5 * (squares + extra[:, None]), scaled, lambda weights: 0.5 * weights * (squares - 1))

    def means(self, predictor: Array, extra: Array) -> Array:
        return self.centre + self.unit * predictor


@dataclass(frozen=True, eq=False)
class Categories:
    """A multinomial logit against the first category."""

    code: Index
    predictors: int

    def extras(self, classes: int) -> int:
        return 0

    def at(self, predictor: Array, extra: Array) -> Local:
        shares, seen = log_shares(predictor), self.code == np.arange(self.predictors + 1)[:, None, None]
        return Local((shares * seen).sum(axis=0), seen[1:] - np.exp(shares[1:]))

    def means(self, predictor: Array, extra: Array) -> Array:
        """Of two categories, only the second."""
        return np.exp(log_shares(predictor))[self.predictors == 1 :]


@dataclass(frozen=True, eq=False)
class Counts:
    """Poisson or, where the whole distribution matters, negative binomial with a dispersion for each class."""

    y: Array
    exposure: Array
    rate: float  # overall, so that the intercepts lie near zero
    dispersed: bool
    predictors = 1

    def extras(self, classes: int) -> int:
        return classes * self.dispersed

    def at(self, predictor: Array, extra: Array) -> Local:
        y, mean = self.y, self.rate * self.exposure * np.exp(predictor[0])
        if not self.dispersed:
            return Local(y * predictor[0] - mean, (y - mean)[None])
        size, (values, which) = 1 / (LEAST_DISPERSION + np.exp(extra))[:, None], self._distinct
        growth, pull = np.log1p(mean / size), (y - mean) / (size + mean)
        rising = (gammaln(values + size) - gammaln(size) - values * np.log(size))[:, which]
        by_size = (digamma(values + size) - digamma(size))[:, which] - growth - pull
        by_extra = -by_size * size**2 * np.exp(extra)[:, None]
        return Local(rising + y * predictor[0] - (y + size) * growth, (size * pull)[None], lambda w: w * by_extra)

    @cached_property
    def _distinct(self) -> tuple[Array, Index]:
        return np.unique(self.y, return_inverse=True)

    def means(self, predictor: Array, extra: Array) -> Array:
        return self.rate * np.exp(predictor)


@dataclass(frozen=True, eq=False)
class Survival:
    """Proportional hazards, with a baseline that is constant between `cuts`.

    Cox's partial likelihood cannot serve: BCH weights make late risk sets negative, and a mixture needs the baseline.
    """

    time: Array
    event: Array
    cuts: Array  # (pieces + 1,), from zero to infinity
    rate: float  # overall
    reported: Array  # the times at which survival is reported
    predictors = 1

    def extras(self, classes: int) -> int:
        return len(self.cuts) - 2

    def _at_risk(self, time: Array) -> Array:
        """(pieces, times)"""
        return self.rate * (time.clip(self.cuts[:-1, None], self.cuts[1:, None]) - self.cuts[:-1, None])

    @cached_property
    def _pieces(self) -> tuple[Array, Index, Index]:
        """The time at risk in each, each subject's last piece, and who had the event after the first."""
        piece = np.searchsorted(self.cuts[1:], self.time)
        return self._at_risk(self.time), piece, np.flatnonzero(self.event * piece)

    def at(self, predictor: Array, extra: Array) -> Local:
        (at_risk, piece, later), baseline, risk = self._pieces, np.append(0, extra), np.exp(predictor[0])
        expected = risk * (np.exp(baseline) @ at_risk)

        def by_extra(weights: Array) -> Array:
            scores = at_risk[1:] * -(weights * risk).sum(axis=0)
            scores *= np.exp(extra)[:, None]
            scores[piece[later] - 1, later] += weights[:, later].sum(axis=0)
            return scores

        return Local(self.event * (predictor[0] + baseline[piece]) - expected, (self.event - expected)[None], by_extra)

    def means(self, predictor: Array, extra: Array) -> Array:
        cumulative = np.exp(np.append(0, extra)) @ self._at_risk(self.reported)
        return np.exp(-cumulative[:, None, None] * np.exp(predictor))
