"""Standard errors: the observed information, the sandwich, and the delta method for anything derived."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from trajmix.arrays import Array, Index
from trajmix.engine.layout import Want
from trajmix.engine.likelihood import Likelihood
from trajmix.quantity import Scale
from trajmix.threads import watched

Errors = Literal["robust", "observed"]

STEP = 1e-4
EMPTY_SANDWICH = 0.1  # of the standard error from the observed information
FLAT = 1e-3  # curvature below which a direction has a standard error above 30, on the standardised scales


@dataclass(frozen=True, eq=False)
class SamplingDesign:
    """How subjects were drawn. Every array is (n,), or None where subjects count once and are independent."""

    frequency: Array | None = None
    sampling: Array | None = None  # scaled to average one
    cluster: Index | None = None

    @property
    def weights(self) -> Array | None:
        given = [weights for weights in (self.frequency, self.sampling) if weights is not None]
        return np.prod(given, axis=0) if given else None

    @property
    def is_complex(self) -> bool:
        """Whether the log-likelihood is only a pseudo-likelihood, so that its usual theory fails."""
        return self.sampling is not None or self.cluster is not None

    def variance(self, values: Array) -> Array:
        """The covariance (a, a) of the weighted total of subjects' mean-zero `values` (a, n)."""
        weighted = values if self.weights is None else values * self.weights
        if self.cluster is None:
            return (weighted if self.frequency is None else weighted / self.frequency) @ weighted.T
        sums = np.array([np.bincount(self.cluster, row) for row in weighted])
        return sums @ sums.T * sums.shape[1] / (sums.shape[1] - 1)


class Interval(NamedTuple):
    estimate: Array
    se: Array
    lower: Array
    upper: Array
    p: Array


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The sampling covariance of the free parameters. It needs no data.

    Directions in which the likelihood is flat (a variance at zero, separation, an empty class) are held fixed, so that
    they cost only the quantities that depend on them their standard errors.
    """

    theta: Array  # (p,)
    covariance: Array  # (p, p)
    observed: Array  # (p, p), the inverse information in the other directions
    flat: Array  # (directions, p), each as long as its standard error

    @classmethod
    def of(cls, theta: Array, information: Array) -> "Uncertainty":
        """With the inverse information as the covariance."""
        curvature, directions = np.linalg.eigh(information)
        curved = curvature > FLAT
        scaled = directions.T / np.sqrt(np.abs(curvature).clip(1e-9))[:, None]
        observed = scaled[curved].T @ scaled[curved]
        return cls(theta, observed, observed, scaled[~curved])

    def jacobian(self, function: Callable[[Array], Array]) -> tuple[Array, Array]:
        """For a function from (B, p) to (B, a): its value (a,) and derivatives (p, a) at the estimate."""
        spread = 0.01 * np.sqrt(np.diag(self.observed).clip(0))
        nudges = np.diag(steps := np.where(spread > 0, spread.clip(1e-4 * STEP, STEP), STEP))
        with np.errstate(all="ignore"):
            values = function(self.theta + np.concatenate([nudges, -nudges, np.zeros_like(nudges[:1])]))
            return values[-1], (values[: len(nudges)] - values[len(nudges) : -1]) / (2 * steps[:, None])

    def errors(self, jacobian: Array) -> Array:
        """(a,), NaN for a quantity that the data leave undetermined."""
        with np.errstate(all="ignore"):
            variance, regular = (
                ((matrix @ jacobian) * jacobian).sum(axis=0) for matrix in (self.covariance, self.observed)
            )
            undetermined = ((self.flat @ jacobian) ** 2).sum(axis=0) > regular + 1e-8 * (jacobian**2).sum(axis=0)
            # The sandwich vanishes for an estimate that rests on one subject or event, so the information stands in.
            variance = np.where(variance < EMPTY_SANDWICH**2 * regular, regular, variance)
            return np.where(undetermined, np.nan, np.sqrt(variance.clip(0)))


def interval(estimate: Array, se: Array, scale: Scale, level: float = 0.95) -> Interval:
    """A Wald interval that is symmetric on `scale`, and so stays in range. `p` tests zero on that scale."""
    with np.errstate(all="ignore"):
        centre, spread = scale.forward(estimate), se * scale.slope(estimate)
        margin = ndtri(0.5 + level / 2) * spread
        lower, upper = (np.where(se == 0, estimate, scale.inverse(centre + sign * margin)) for sign in (-1, 1))
        return Interval(estimate, se, lower, upper, 2 * ndtr(-np.abs(centre / spread)))


class Curvature:
    """The log-likelihood's derivatives at an optimum, each computed when first asked for."""

    def __init__(self, likelihood: Likelihood, theta: Array, design: SamplingDesign, data_set: int = 0) -> None:
        self.likelihood, self.theta, self.design, self.owner = likelihood, theta, design, np.array([data_set])

    @cached_property
    def _units(self) -> Array:
        """(p,): shortens a step that would be over 1% of what a subject notices, as in tight, distant classes."""
        information = np.diag(self.likelihood(self.theta[None], self.owner, Want.INFORMATION).information[0])
        per_subject = np.nan_to_num(information / self.likelihood.problem.weights_or_ones[0].sum())
        return (per_subject * (STEP / 0.01) ** 2).clip(1, 1e10) ** -0.5

    @cached_property
    def information(self) -> Array:
        """Minus the Hessian (p, p), by central differences of the analytic gradient."""
        nudges = np.diag(STEP * self._units)
        nudged = self.theta + np.concatenate([nudges, -nudges])
        up, down = np.split(self.likelihood(nudged, self.owner.repeat(len(nudged))).gradient, 2)
        slopes = np.nan_to_num(down - up, posinf=0, neginf=0) / (2 * STEP * self._units[:, None])
        # Of the two estimates of an entry, that from the longer step has the less rounding error.
        trust = self._units[:, None] ** 2 / np.add.outer(self._units**2, self._units**2)
        return trust * slopes + (trust * slopes).T

    @cached_property
    def scores(self) -> Array:
        """Each subject's unweighted gradient (p, n)."""
        scores = self.likelihood.scores(self.theta[None], self.owner, np.diag(self._units))[0]
        scores /= self._units[:, None]
        return scores

    def uncertainty(self, errors: Errors) -> Uncertainty:
        with watched("Standard errors", (2 + (errors == "robust")) * len(self.likelihood.problem.shards)):
            found = Uncertainty.of(self.theta, self.information)
            if errors == "observed":
                return found
            return replace(found, covariance=found.observed @ self.design.variance(self.scores) @ found.observed)

    @cached_property
    def design_effect(self) -> float:
        """By how much weights and clusters inflate the parameters' variances, on average (Rao and Scott's mean)."""
        if not self.design.is_complex:
            return 1.0
        inverse, simple = self.uncertainty("observed").observed, SamplingDesign(self.design.weights)
        return float(
            np.vdot(inverse, self.design.variance(self.scores)) / np.vdot(inverse, simple.variance(self.scores))
        )
