"""A regression on or of the latent classes, estimated after them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from typing import NamedTuple, Protocol

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.engine.layout import Want
from trajmix.engine.likelihood import Evaluation
from trajmix.engine.optimise import FARTHEST, Climbers, polish
from trajmix.errors import TrajmixError
from trajmix.inference.first_step import Evidence, FirstStep
from trajmix.inference.uncertainty import STEP, Uncertainty

TOLERANCE = 1e-13
MOST_STEPS = 1000
LEVEL = 1e-3  # a gradient, in subjects, below which the objective has levelled off


class NoSolution(TrajmixError):
    """The estimating equations have no root, as when BCH weights add up to a negative probability."""


class Scores(NamedTuple):
    """Subjects' gradients for (c, q) parameters, as the two factors of their outer product."""

    residual: Array  # (c, n)
    design: Array | None = None  # (q, n), or None for a single one

    def total(self, weights: Array) -> Array:
        return self.residual @ weights if self.design is None else ((self.residual * weights) @ self.design.T).ravel()

    def each(self) -> Array:
        product = self.residual if self.design is None else self.residual[:, None] * self.design
        return product.reshape(-1, self.residual.shape[1])


Pull = Callable[[Array], list[Scores]]


class Part(Protocol):
    """One factor of a subject's likelihood within each class."""

    @property
    def size(self) -> int: ...

    def at(self, beta: Array) -> tuple[Array, Pull]:
        """Log-densities (K, n), and a function from weights (K, n) to the scores of their weighted sum."""


Combine = Callable[[Array, Array], tuple[Array, Array]]


def weighted(log_density: Array, weights: Array) -> tuple[Array, Array]:
    """Each subject counts in each class with a fixed weight."""
    return (weights * log_density).sum(axis=0), weights


def mixed(log_density: Array, evidence: Array) -> tuple[Array, Array]:
    """The class stays latent, and the evidence is one more factor of its likelihood."""
    joint = log_density + evidence
    peak = joint.max(axis=0)
    odds = np.exp(joint - peak)
    mass = odds.sum(axis=0)
    return peak + np.log(mass), odds / mass


@dataclass(frozen=True, eq=False)
class LaterStep:
    first: FirstStep
    used: Index  # the subjects who have every variable
    parts: Sequence[Part]
    evidence: Evidence
    combine: Combine

    def solve(self, start: Array | None = None) -> Array:
        beta = np.zeros(sum(part.size for part in self.parts)) if start is None else start
        with np.errstate(all="ignore"):
            found = polish(self, Climbers.at(self, beta[None], np.zeros(1, np.intp)), TOLERANCE, MOST_STEPS)
        # Far out, separation levels off at a bound, whereas negative weights or a vanishing variance go on rising.
        rising = np.abs(found.theta).max(initial=0) >= FARTHEST and np.abs(found.gradient).max() > LEVEL
        if rising or not found.converged[0]:
            raise NoSolution("The estimates do not converge. Use fewer terms, merge rare categories or change method=.")
        return found.theta[0]

    def uncertainty(self, beta: Array) -> Uncertainty:
        """The sandwich of both steps' estimating equations, stacked."""
        influence = np.zeros((len(beta), len(self.first.weights)))
        influence[:, self.used] = self._scores(beta)
        influence += self.evidence.influence(lambda values: self._totals(beta, values)[1])
        bread = Uncertainty.of(beta, self._information(beta))
        return replace(bread, covariance=bread.observed @ self.first.design.variance(influence) @ bread.observed)

    def memberships(self, beta: Array) -> Array:
        """(K, used): how much each subject counts in each class."""
        return self._evaluate(beta, self.evidence.values)[1]

    def __call__(self, theta: Array, owner: Index, want: Want = Want.GRADIENT, *, rough: bool = False) -> Evaluation:
        """As the optimiser asks, for a batch of one."""
        value, gradient = self._totals(theta[0], self.evidence.values)
        information = np.empty((0, 0))
        if want is Want.INFORMATION:  # it only steers the first steps, so the scores' outer product will do
            scores = self._scores(theta[0])
            information = (scores * self.first.weights[self.used]) @ scores.T
        value = value if np.isfinite(value + gradient.sum()) else -np.inf
        return Evaluation(np.array([value]), gradient[None], np.empty((1, 0)), information[None])

    def _evaluate(self, beta: Array, values: Array) -> tuple[Array, Array, list[Scores]]:
        ends = accumulate(part.size for part in self.parts)
        found = [part.at(beta[end - part.size : end]) for part, end in zip(self.parts, ends, strict=True)]
        value, shares = self.combine(reduce(np.add, (density for density, _ in found)), values.take(self.used, axis=1))
        return value, shares, [scores for _, pull in found for scores in pull(shares)]

    def _scores(self, beta: Array) -> Array:
        return np.concatenate([one.each() for one in self._evaluate(beta, self.evidence.values)[2]])

    def _totals(self, beta: Array, values: Array) -> tuple[float, Array]:
        (value, _, scores), weights = self._evaluate(beta, values), self.first.weights[self.used]
        return value @ weights, np.concatenate([one.total(weights) for one in scores])

    def _information(self, beta: Array) -> Array:
        values, nudges = self.evidence.values, STEP * np.eye(len(beta))
        change = np.array([self._totals(beta - one, values)[1] - self._totals(beta + one, values)[1] for one in nudges])
        return (change + change.T) / (4 * STEP)
