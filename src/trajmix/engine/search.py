"""The search for the global optimum: many starts screened briefly, the leaders finished, and more if in doubt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trajmix.arrays import Array, Index, Mask
from trajmix.engine.likelihood import Likelihood
from trajmix.engine.optimise import Climbers, polish, score
from trajmix.engine.problem import Problem
from trajmix.engine.starts import Cloud, Starts, neutral_parameters

SAME_OPTIMUM = 0.01  # in log-likelihood
SCORING_STEPS = 8
ROUGH_TOLERANCE, FINAL_TOLERANCE = 1e-3, 1e-8
CONTENDING = 0.5  # how far behind a roughly finished start may be and still be finished exactly
SCREENED_SUBJECTS = 3000
PROMOTED = 4  # optima taken from the first subsample to the next


@dataclass(frozen=True)
class Effort:
    """How hard to search."""

    starts: int
    finished: int  # of those starts, how many of the leaders are run to convergence
    rounds: int = 1  # further rounds follow, up to this many in all, once several optima have appeared
    ladder: bool = False  # also start from the solution with one class fewer, which is found first

    @classmethod
    def of(cls, starts: int | None) -> "Effort":
        """For the user's `starts=`."""
        return THOROUGH if starts is None else cls(starts, min(starts, max(4, -(-starts // 5))))


# Four rounds find a basin that draws 2% of the starts with probability 0.99.
THOROUGH = Effort(starts=60, finished=24, rounds=4, ladder=True)


class StartLog(NamedTuple):
    """What became of every start. On a large data set, the log-likelihoods are those of a subsample."""

    owner: Index
    kind: NDArray[np.str_]
    loglik: Array
    finished: Mask
    collapsed: Mask
    best: Mask  # it reached the optimum that is reported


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

    @property
    def replications(self) -> Index:
        return np.bincount(self.log.owner[self.log.best], minlength=len(self.loglik))


class Finishers(NamedTuple):
    """Starts that were run to convergence."""

    rows: Climbers
    collapsed: Mask  # (B, K)

    @property
    def merit(self) -> Array:
        """The log-likelihood, except that a collapsed solution never beats a regular one."""
        return np.where(self.collapsed.any(axis=1), -1e300 + 1e285 * self.rows.loglik.clip(-1e9, 1e9), self.rows.loglik)

    def take(self, rows: Index) -> "Finishers":
        return Finishers(self.rows.take(rows), self.collapsed[rows])


class Search:
    """Finds, and remembers, the optima of one problem. The result for K depends on the seed, K and the effort only."""

    def __init__(self, problem: Problem, seed: int | Sequence[int] = 0) -> None:
        self.problem, self.seed = problem, seed
        self.samples = _growing_samples(problem.merged())
        self.likelihood = cache(lambda level, classes: Likelihood(self.samples[level], classes))
        self._screened: dict[tuple[int, Effort], Array] = {}
        self._solutions: dict[tuple[int, Effort], Solution] = {}

    def best(self, classes: int, effort: Effort = THOROUGH, given: Array | None = None) -> Solution:
        """`given` adds starts of the caller's own, as local parameters (K, D, starts, size); they are all finished."""
        if given is not None:
            return self._conclude(classes, *self._explore(classes, effort, given))
        if (classes, effort) not in self._solutions:
            self._solutions[classes, effort] = self._conclude(classes, *self._explore(classes, effort, None))
        return self._solutions[classes, effort]

    def remember(self, effort: Effort, local: Array) -> None:
        """Let the ladder grow from a solution (K, D, size) that the caller already has, rather than find it again."""
        self._screened[len(local), effort] = local

    @cached_property
    def cloud(self) -> Cloud:
        return Cloud(self.likelihood(0, 1), self._one_class[0].rows.theta[self._leaders(self._one_class[0], 1)])

    @cached_property
    def _one_class(self) -> tuple[Finishers, list[StartLog]]:
        neutral = neutral_parameters(self.samples[0])[None, :, None]
        if max(len(term.density.parts) for term in self.problem.terms) > 2:  # such covariances can have several modes
            wobble = self._rng(1, 0).standard_normal((4, neutral.shape[-1])) * np.arange(4)[:, None] / 3
            neutral = neutral + wobble * np.array(_is_spread(self.samples[0]))
        found, log = self._round(1, [Starts("one class", neutral)], np.arange(self.problem.data_sets), neutral.shape[2])
        return found, [log]

    def _rng(self, classes: int, turn: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(classes, turn)))

    def _explore(self, classes: int, effort: Effort, given: Array | None) -> tuple[Finishers, list[StartLog]]:
        """All the rounds, on the smallest sample."""
        if classes == 1 and given is None:
            return self._one_class
        active, smaller = np.arange(self.problem.data_sets), self._smaller(classes, effort)
        found, logs, best = [], [], None
        for turn in range(effort.rounds):
            starts = self._starts(classes, effort.starts, active, smaller, best, self._rng(classes, turn))
            if turn == 0 and smaller is not None:  # it equals the smaller solution, so a further class never loses
                starts.append(Starts("given", self.cloud.split(smaller[:, :, None], self._rng(classes, 0), 0).local))
            if turn == 0 and given is not None:
                starts.append(Starts("given", given))
            finishers, log = self._round(classes, starts, active, effort.finished)
            found.append(finishers)
            logs.append(log)
            together = _joined(found)
            best = self.likelihood(0, classes).tying.local(together.rows.theta[self._leaders(together, 1)])
            active = active[_in_doubt(logs, together, len(best[0]))[active]]
            if not len(active):
                break
        if given is None:
            self._screened[classes, effort] = best
        return together, logs

    def _smaller(self, classes: int, effort: Effort) -> Array | None:
        """The best local parameters (K - 1, D, size) on the smallest sample, if they are to be used."""
        if not (effort.ladder and self.problem.symmetric and classes > 1):
            return None
        if classes == 2:
            return self.cloud.fitted[None]
        if (classes - 1, effort) not in self._screened:
            self._explore(classes - 1, effort, None)
        return self._screened[classes - 1, effort]

    def _starts(
        self,
        classes: int,
        count: int,
        active: Index,
        smaller: Array | None,
        best: Array | None,
        rng: np.random.Generator,
    ) -> list[Starts]:
        if classes == 1 or count == 0:
            return []
        cloud, fifth = self.cloud.take(active), count // 5
        starts = [] if best is None else [cloud.swap(best[:, active, None].repeat(2 * fifth, axis=2), rng)]
        grown = fifth if best is None else fifth // 2
        if grown and smaller is not None:
            base = smaller[:, active, None].repeat(grown, axis=2)
            starts += [cloud.split(base, rng), cloud.outlier(base, rng)]
        elif grown:
            starts.append(cloud.outlier(cloud.clusters(classes - 1, grown, rng).local, rng))
        left = count - sum(one.local.shape[2] for one in starts)
        return [cloud.clusters(classes, left - left // 2, rng), cloud.subjects(classes, left // 2, rng), *starts]

    def _round(self, classes: int, starts: list[Starts], active: Index, finished: int) -> tuple[Finishers, StartLog]:
        likelihood, local = self.likelihood(0, classes), np.concatenate([one.local for one in starts], axis=2)
        kind = np.tile(np.repeat([one.kind for one in starts], [one.local.shape[2] for one in starts]), len(active))
        owner, theta = active.repeat(local.shape[2]), likelihood.tying.free(local.reshape(classes, len(kind), -1))
        screened = self._judge(likelihood, score(likelihood, theta, owner, SCORING_STEPS if classes > 1 else 3))
        chosen = np.union1d(
            _leaders_by_kind(screened.merit, kind, len(active), finished), np.flatnonzero(kind == "given")
        )
        finishers = self._finish(likelihood, screened.rows.take(chosen))
        loglik, collapsed, is_finished = screened.rows.loglik, screened.collapsed.any(axis=1), np.zeros(len(kind), bool)
        loglik[chosen], collapsed[chosen], is_finished[chosen] = (
            finishers.rows.loglik,
            finishers.collapsed.any(axis=1),
            True,
        )
        return finishers, StartLog(owner, kind, loglik, is_finished, collapsed, is_finished)

    def _finish(self, likelihood: Likelihood, rows: Climbers) -> Finishers:
        """Converge roughly, then exactly where it can matter."""
        found = self._judge(
            likelihood, polish(likelihood, rows, ROUGH_TOLERANCE, 150 + 3 * rows.theta.shape[1], rough=True)
        )
        merit = found.merit
        close = np.flatnonzero(merit >= _best_of(merit, rows.owner)[rows.owner] - CONTENDING)
        contenders = found.rows.take(close)
        contenders.loglik, contenders.gradient, contenders.sizes, _ = likelihood(contenders.theta, contenders.owner)
        exact = self._judge(likelihood, polish(likelihood, contenders, FINAL_TOLERANCE, 500 + 5 * rows.theta.shape[1]))
        found.rows.put(close, exact.rows)
        found.collapsed[close] = exact.collapsed
        return found

    def _judge(self, likelihood: Likelihood, rows: Climbers) -> Finishers:
        local = likelihood.tying.local(rows.theta)
        return Finishers(rows, likelihood.problem.collapsed(local, rows.sizes.T, likelihood.tying.terms).T)

    def _leaders(self, found: Finishers, count: int) -> Index:
        """For each data set in turn, its best `count` distinct optima."""
        merit, owner = found.merit, found.rows.owner
        order = np.lexsort((-merit, owner))
        first = np.append(True, np.diff(owner[order]) > 0)
        with np.errstate(invalid="ignore"):
            order = order[first | np.append(True, -np.diff(merit[order]) > SAME_OPTIMUM)]
        return order[np.arange(len(order)) - np.searchsorted(owner[order], owner[order]) < count]

    def _conclude(self, classes: int, found: Finishers, logs: list[StartLog]) -> Solution:
        """Carry the best optima up through the larger samples."""
        screened = found.rows.loglik
        for level in range(1, len(self.samples)):
            leaders, likelihood = self._leaders(found, PROMOTED // level), self.likelihood(level, classes)
            rows = score(likelihood, found.rows.theta[leaders], found.rows.owner[leaders], 0)
            found, screened = self._finish(likelihood, rows), screened[leaders]
        leaders = self._leaders(found, 1)
        (rows, collapsed), log = found.take(leaders), StartLog(*map(np.concatenate, zip(*logs, strict=True)))
        with np.errstate(invalid="ignore"):
            log = log._replace(best=log.finished & (np.abs(log.loglik - screened[leaders][log.owner]) < SAME_OPTIMUM))
        local = self.likelihood(0, classes).tying.local(rows.theta)
        return Solution(rows.theta, local, rows.loglik, rows.sizes, rows.converged, collapsed, log)


def _is_spread(problem: Problem) -> list[bool]:
    outcomes = [[False] * term.curve_size + [True] * len(term.density.parts) for term in problem.terms]
    return [flag for flags in outcomes for flag in flags] + [False] * problem.membership.shape[1]


def _joined(found: list[Finishers]) -> Finishers:
    columns = zip(*(vars(one.rows).values() for one in found), strict=True)
    return Finishers(Climbers(*map(np.concatenate, columns)), np.concatenate([one.collapsed for one in found]))


def _best_of(merit: Array, owner: Index) -> Array:
    best = np.full(owner.max() + 1, -np.inf)
    np.maximum.at(best, owner, merit)
    return best


def _in_doubt(logs: list[StartLog], found: Finishers, data_sets: int) -> Mask:
    """(D,): whether the starts that were finished disagree."""
    searched = np.concatenate([log.kind[log.finished] for log in logs]) != "given"
    merit, owner = found.merit, found.rows.owner
    elsewhere = searched & ((merit < _best_of(merit, owner)[owner] - 10 * SAME_OPTIMUM) | found.collapsed.any(axis=1))
    return np.bincount(owner[elsewhere], minlength=data_sets) > 0


def _leaders_by_kind(merit: Array, kind: NDArray[np.str_], data_sets: int, count: int) -> Index:
    """The `count` best starts of each data set, with the best few of each kind sure of a place.

    A small class grows slowly, so its start would lose to the many that head straight for a common optimum.
    """
    merit, kind = merit.reshape(data_sets, -1), kind[: len(merit) // data_sets]
    kinds = np.unique(kind[kind != "given"])
    priority = np.where(kind == "given", 2, np.ones(merit.shape, int))
    for own in (np.flatnonzero(kind == one) for one in kinds):
        reserved = own[np.argsort(-merit[:, own], axis=1, kind="stable")[:, : -(-count // (2 * len(kinds)))]]
        np.put_along_axis(priority, reserved, 0, axis=1)
    order = np.lexsort((-merit, priority), axis=1)[:, :count]
    return (order + merit.shape[1] * np.arange(data_sets)[:, None]).ravel()


def _growing_samples(problem: Problem) -> list[Problem]:
    """Subsamples on which to screen, then the whole. Each is spread evenly over the subjects' canonical order."""
    samples, weights = [], problem.weights_or_ones
    typical = weights.mean(axis=0)
    cumulative = typical.cumsum()
    for size in SCREENED_SUBJECTS, 15 * SCREENED_SUBJECTS:
        if problem.subjects > 2 * size:
            marks = (np.arange(size) + 0.5) * cumulative[-1] / size
            chosen, times = np.unique(np.searchsorted(cumulative, marks), return_counts=True)
            kept = None if problem.weights is None else times * weights[:, chosen] / typical[chosen]
            samples.append(replace(problem.take(chosen), weights=kept))
    return [*samples, problem]
