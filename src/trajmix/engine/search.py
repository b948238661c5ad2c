"""The search for the global optimum: rounds of starts for as long as there is doubt, on samples of growing size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from trajmix.arrays import Array, Index, Mask
from trajmix.engine.likelihood import Likelihood
from trajmix.engine.problem import Problem
from trajmix.engine.starts import Cloud, Starts, one_class_starts, released
from trajmix.engine.tournament import SAME_OPTIMUM as SAME_OPTIMUM
from trajmix.engine.tournament import Field, finish, play, screen
from trajmix.engine.tournament import StartLog as StartLog
from trajmix.threads import watched

USUAL_PASSES = 20  # over all of a large data set, for the estimate of the time left
SAMPLE_SIZES = 3000, 45_000  # each is used if the data have over twice as many subjects
PROMOTED = 4, 2  # distinct optima taken from each sample to the next
MOST_MOVES = 5  # rounds of moves from the best optimum; one that finds nothing better is the last
INTEGRATION_TOLERANCE = 2e-3
ANOTHER_OPTIMUM = 0.1  # a gap in log-likelihood that rough convergence does not explain


@dataclass(frozen=True)
class Effort:
    """How hard to search."""

    starts: int
    finished: int  # of those starts, how many of the leaders are run to convergence
    rounds: int = 1  # once several optima have appeared, this many times the starts, and then moves from the best
    ladder: bool = False  # also start from the solution with one class fewer, which is found first

    @classmethod
    def of(cls, starts: int | None) -> "Effort":
        """For the user's `starts=`."""
        return THOROUGH if starts is None else cls(starts, min(starts, max(4, -(-starts // 5))))


# 240 starts find a basin that draws 2% of them with probability 0.99. All are finished, because on hard cases a start's
# rank after screening says little about where it will end.
THOROUGH = Effort(starts=80, finished=80, rounds=3, ladder=True)
# In its place under quadrature, where a pass costs 20 to 100 times more.
INTEGRATING = Effort(starts=40, finished=12, rounds=2, ladder=True)


@dataclass(frozen=True)
class Solution:
    """The best optimum of each data set. A collapsed one is here only if nothing else was found."""

    theta: Array  # (D, p)
    local: Array  # (K, D, size)
    loglik: Array  # (D,)
    sizes: Array  # (D, K)
    converged: Mask  # (D,)
    collapsed: Mask  # (D, K)
    log: StartLog
    passed_over: Array  # (D,) how much higher a start climbed that neither converged nor collapsed
    accuracy: int | None = None  # the level of numerical integration that was needed, if there is any
    integration_error: float = 0.0  # how far the log-likelihood moved between the two finest levels tried

    @property
    def replications(self) -> Index:
        return np.bincount(self.log.owner[self.log.best], minlength=len(self.loglik))


class Standing(NamedTuple):
    """The optima found on one sample."""

    field: Field
    log: StartLog
    origin: Array  # (rows of the field,) the log-likelihood that each has in the log

    @classmethod
    def of(cls, field: Field, log: StartLog) -> "Standing":
        return cls(field, log, field.rows.loglik)

    @property
    def in_doubt(self) -> Mask:
        """(D,): whether the starts that were finished disagree."""
        searched = self.log.kind[self.log.finished] != "given"
        elsewhere = (self.field.shortfall > ANOTHER_OPTIMUM) | self.field.collapsed.any(axis=1)
        return np.bincount(self.field.rows.owner, searched & elsewhere) > 0

    def joined(self, field: Field, log: StartLog) -> "Standing":
        origin = np.append(self.origin, field.rows.loglik)
        return Standing(Field.joined([self.field, field]), StartLog.joined([self.log, log]), origin)

    def finished_on(self, likelihood: Likelihood, count: int) -> "Standing":
        """Its best `count` optima, carried to a larger sample or a finer quadrature."""
        leaders = self.field.leading(count)
        rows = self.field.rows.take(leaders)
        before = rows.sizes.sum(axis=1)
        rows.loglik, rows.gradient, rows.sizes, _ = likelihood(rows.theta, rows.owner, rough=True)
        rows.metric *= (before / rows.sizes.sum(axis=1))[:, None, None]  # what BFGS has learned still holds, to scale
        return Standing(finish(likelihood, rows, promoted=True), self.log, self.origin[leaders])


class Search:
    """Finds, and remembers, the optima of one problem. The result for K depends on the seed, K and the effort only."""

    def __init__(self, problem: Problem, seed: int | Sequence[int] = 0) -> None:
        self.problem, self.seed = problem, seed
        self.samples = _growing_samples(problem.merged().at_accuracy(0) if problem.accuracies else problem.merged())
        self._everyone = np.arange(problem.data_sets)
        self._likelihoods: dict[tuple[int, int], Likelihood] = {}
        self._clouds: dict[int, Cloud] = {}
        self._standings: dict[tuple[int, int, Effort], Standing] = {}
        self._remembered: dict[tuple[int, Effort], Array] = {}

    def best(self, classes: int, effort: Effort = THOROUGH, given: Array | None = None) -> Solution:
        """`given` adds starts of the caller's own, as local parameters (K, D, starts, size); they are all finished."""
        with watched("Fitting", USUAL_PASSES * len(self.samples[-1].shards)):
            standing = self._standing(len(self.samples) - 1, classes, self._affordable(effort), given)
            (field, log, origin), accuracy, error = self._refine(classes, standing)
        leaders = field.leading(1)
        rows, collapsed, _ = field.take(leaders)
        log = log._replace(best=log.finished & np.isclose(log.loglik, origin[leaders][log.owner], 0, SAME_OPTIMUM))
        local = self._likelihood(0, classes).tying.local(rows.theta)
        beyond = field.highest_stuck - rows.loglik
        return Solution(
            rows.theta, local, rows.loglik, rows.sizes, rows.converged, collapsed, log, beyond, accuracy, error
        )

    def remember(self, effort: Effort, local: Array) -> None:
        """Let the ladder grow from a solution (K, D, size) that the caller already has, rather than find it again."""
        self._remembered[len(local), self._affordable(effort)] = local

    def _standing(self, level: int, classes: int, effort: Effort, given: Array | None = None) -> Standing:
        if given is None and (level, classes, effort) in self._standings:
            return self._standings[level, classes, effort]
        if level:
            found = self._promote(level, classes, effort, self._standing(level - 1, classes, effort, given))
        else:
            found = self._explore(classes, effort, given)
        if given is None:
            self._standings[level, classes, effort] = found
        return found

    def _explore(self, classes: int, effort: Effort, given: Array | None) -> Standing:
        """All the rounds, on the smallest sample."""
        likelihood, rng = self._likelihood(0, classes), self._rng(classes, 0)
        smaller = self._smaller(0, classes, effort)
        starts = self._fresh(classes, effort.starts, self._everyone, smaller, rng) + self._matching(0, smaller)
        starts += [] if given is None else [Starts("given", given)]
        found = Standing.of(*play(likelihood, starts, self._everyone, effort.finished if classes > 1 else 4))
        if classes == 1 or effort.rounds == 1 or not len(active := np.flatnonzero(found.in_doubt)):
            return found
        starts = self._fresh(classes, (effort.rounds - 1) * effort.starts, active, smaller, rng)
        found = found.joined(*play(likelihood, starts, active, (effort.rounds - 1) * effort.finished))
        for _ in range(MOST_MOVES):
            leaders, cloud = found.field.take(found.field.leading(1)), self._cloud(0).take(active)
            best = likelihood.tying.local(leaders.rows.theta)[:, active, None].repeat(effort.starts // 4 + 1, axis=2)
            starts = [cloud.swap(best, rng), cloud.nudge(best[:, :, ::2], rng)]
            found = found.joined(*play(likelihood, starts, active, effort.finished))
            active = np.flatnonzero(found.field.merit[found.field.leading(1)] > leaders.merit + SAME_OPTIMUM)
            if not len(active):
                break
        return found

    def _promote(self, level: int, classes: int, effort: Effort, below: Standing) -> Standing:
        """Finish a smaller sample's best optima on this one."""
        likelihood = self._likelihood(level, classes)
        field, _, _ = standing = self._released(likelihood, below.finished_on(likelihood, PROMOTED[level - 1]))
        if level > 1 or (smaller := self._smaller(level, classes, effort)) is None:
            return standing
        # A class that is too small or too faint for the first sample may show in this one.
        cloud, rng = self._cloud(level), self._rng(classes, level)
        base = smaller[:, :, None].repeat(effort.starts // 12 + 1, axis=2)
        starts = [cloud.split(base, rng), cloud.outlier(base, rng), *self._matching(level, smaller)]
        grown, log = play(likelihood, starts, self._everyone, 2)
        new = np.flatnonzero(grown.merit > field.merit[field.leading(1)][grown.rows.owner] + SAME_OPTIMUM)
        return standing.joined(grown.take(new), log) if len(new) else standing

    def _released(self, likelihood: Likelihood, standing: Standing) -> Standing:
        """An optimum that lay on a boundary in a subsample gets a second run, from inside."""
        leaders = standing.field.leading(1)
        local = likelihood.tying.local(standing.field.rows.theta[leaders])
        inside = released(self.problem, local)
        if not len(moved := np.flatnonzero((inside != local).any(axis=(0, 2)))):
            return standing
        again = finish(likelihood, screen(likelihood, [Starts("given", inside[:, moved, None])], moved, 2).rows)
        origin = np.append(standing.origin, standing.origin[leaders[moved]])
        return Standing(Field.joined([standing.field, again]), standing.log, origin)

    def _refine(self, classes: int, standing: Standing) -> tuple[Standing, int | None, float]:
        """Finish the leaders with more quadrature nodes, until yet more would not change the log-likelihood."""
        if not (levels := self.problem.accuracies):
            return standing, None, 0.0
        needed, _ = self._adequate(classes, standing, levels.start)
        accuracy, count = max(levels.start, min(needed, levels[-1] - 1)), 3  # the finest rule is for one leader only
        while True:
            standing = standing.finished_on(Likelihood(self.samples[-1].at_accuracy(accuracy), classes), count)
            needed, error = self._adequate(classes, standing, accuracy)
            if needed == accuracy:
                return standing, accuracy, error
            accuracy, count = needed, 1

    def _adequate(self, classes: int, standing: Standing, least: int) -> tuple[int, float]:
        """The first accuracy that agrees with the next at the leaders, or else the last, with the gap that remains."""
        rows, last = standing.field.rows.take(standing.field.leading(1)), self.problem.accuracies[-1]
        levels, error = range(min(least, last - 1), last + 1), 0.0
        values = (
            Likelihood(self.samples[-1].at_accuracy(one), classes)(rows.theta, rows.owner).loglik for one in levels
        )
        for accuracy, (coarse, fine) in zip(levels, pairwise(values), strict=False):
            error = float(np.abs(fine - np.nan_to_num(coarse)).max(initial=0, where=np.isfinite(fine + coarse)))
            if error < max(INTEGRATION_TOLERANCE, 1e-7 * self.problem.subjects):
                return max(accuracy, least), 0.0
        return last, error

    def _affordable(self, effort: Effort) -> Effort:
        return INTEGRATING if effort == THOROUGH and self.problem.accuracies else effort

    def _smaller(self, level: int, classes: int, effort: Effort) -> Array | None:
        """The best local parameters (K - 1, D, size), if they are to be used."""
        if not (effort.ladder and self.problem.symmetric and classes > 1):
            return None
        if (classes - 1, effort) in self._remembered:
            return self._remembered[classes - 1, effort]
        field = self._standing(level, classes - 1, effort).field
        return self._likelihood(level, classes - 1).tying.local(field.rows.theta[field.leading(1)])

    def _matching(self, level: int, smaller: Array | None) -> list[Starts]:
        """The smaller solution with a class repeated. It has the same likelihood, so a further class never loses."""
        if smaller is None:
            return []
        return [Starts("given", self._cloud(level).split(smaller[:, :, None], self._rng(0, 0), apart=0).local)]

    def _fresh(
        self, classes: int, count: int, active: Index, smaller: Array | None, rng: np.random.Generator
    ) -> list[Starts]:
        """`count` starts of mixed kinds for each active data set."""
        if count == 0:
            return []
        if classes == 1:
            return [one_class_starts(self.samples[0], rng)]
        cloud, fifth, starts = self._cloud(0).take(active), count // 5, []
        if fifth and smaller is not None:
            base = smaller[:, active, None].repeat(fifth, axis=2)
            starts += [cloud.split(base, rng), cloud.outlier(base, rng)]
        elif fifth:
            starts.append(cloud.outlier(cloud.clusters(classes - 1, fifth, rng).local, rng))
        central = (left := count - fifth * len(starts)) // 5
        shares = {
            cloud.clusters: -((central - left) // 2),
            cloud.subjects: (left - central) // 2,
            cloud.central: central,
        }
        return [make(classes, share, rng) for make, share in shares.items() if share] + starts

    def _likelihood(self, level: int, classes: int) -> Likelihood:
        if (level, classes) not in self._likelihoods:
            self._likelihoods[level, classes] = Likelihood(self.samples[level], classes)
        return self._likelihoods[level, classes]

    def _cloud(self, level: int) -> Cloud:
        if level not in self._clouds:  # a few steps towards the one-class fit are enough to place starts
            likelihood, starts = self._likelihood(level, 1), one_class_starts(self.samples[level])
            self._clouds[level] = Cloud(likelihood, screen(likelihood, [starts], self._everyone, 4).rows)
        return self._clouds[level]

    def _rng(self, classes: int, turn: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(classes, turn)))


def _growing_samples(problem: Problem) -> list[Problem]:
    """Subsamples on which to screen, then the whole. Each is spread evenly over the subjects' canonical order."""
    samples, weights = [], problem.weights_or_ones
    sizes = (size // 3 if problem.accuracies else size for size in SAMPLE_SIZES)  # quadrature is dear
    for size in (size for size in sizes if problem.subjects > 2 * size):
        typical = weights.mean(axis=0)
        marks = (np.arange(size) + 0.5) * typical.sum() / size
        chosen, times = np.unique(np.searchsorted(typical.cumsum(), marks), return_counts=True)
        kept = None if problem.weights is None else times * weights[:, chosen] / typical[chosen]
        samples.append(replace(problem.take(chosen), weights=kept))
    return [*samples, problem]
