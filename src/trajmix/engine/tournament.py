"""One round of the search: screen many starts briefly, run the leaders to convergence, and rank the results."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trajmix.arrays import Array, Index, Mask
from trajmix.engine.likelihood import Likelihood
from trajmix.engine.optimise import FARTHEST, STALLED, Climbers, polish, score
from trajmix.engine.starts import Starts

SAME_OPTIMUM = 0.01  # in log-likelihood
SCORING_STEPS = 8
LEG = 15  # BFGS steps before the field is judged again
HOPELESS = 0.003  # a predicted gain this small a share of the gap to the leader ends a start
ROUGH_TOLERANCE, FINAL_TOLERANCE = 1e-3, 1e-8
CONTENDING = 0.5  # how far behind a roughly finished start may be and still be finished exactly
HANDICAP = 1e12
STEEPEST = 1000.0  # log odds that are nearly a step have their optimum far beyond any variance's


class StartLog(NamedTuple):
    """What became of every start. On a large data set, the log-likelihoods are those of a subsample."""

    owner: Index
    kind: NDArray[np.str_]
    loglik: Array
    finished: Mask
    collapsed: Mask
    best: Mask  # it reached the optimum that is reported

    @classmethod
    def joined(cls, logs: Sequence["StartLog"]) -> "StartLog":
        return cls(*map(np.concatenate, zip(*logs, strict=True)))


class Field(NamedTuple):
    """Rows of a batch, judged."""

    rows: Climbers
    collapsed: Mask  # (B, K)
    stuck: Mask  # (B,) it was given every chance to converge, and did not

    @classmethod
    def judged(cls, likelihood: Likelihood, rows: Climbers, *, final: bool = False) -> "Field":
        local = likelihood.tying.local(rows.theta)
        collapsed = likelihood.problem.collapsed(local, rows.sizes.T, likelihood.tying.terms).T
        return cls(rows, collapsed, ~rows.converged if final else np.zeros(len(collapsed), bool))

    @classmethod
    def joined(cls, fields: Sequence["Field"]) -> "Field":
        rows, *verdicts = zip(*fields, strict=True)
        columns = zip(*(vars(one).values() for one in rows), strict=True)
        return cls(Climbers(*map(np.concatenate, columns)), *map(np.concatenate, verdicts))

    @property
    def merit(self) -> Array:
        """The log-likelihood, except that a solution that has collapsed, or soon will, never beats a regular one."""
        irregular = self.collapsed.any(axis=1) | self.stuck
        return self.rows.loglik.clip(-2 * HANDICAP, HANDICAP / 2) - HANDICAP * irregular

    @property
    def shortfall(self) -> Array:
        """How far each row is behind the best of its data set."""
        merit = self.merit
        return _highest(merit, self.rows.owner)[self.rows.owner] - merit

    @property
    def highest_stuck(self) -> Array:
        """(D,): the best log-likelihood among the rows that are stuck but have not collapsed."""
        regular = self.stuck & ~self.collapsed.any(axis=1)
        return _highest(np.where(regular, self.rows.loglik, -HANDICAP), self.rows.owner)

    def take(self, rows: Index) -> "Field":
        return Field(self.rows.take(rows), self.collapsed[rows], self.stuck[rows])

    def put(self, rows: Index | Mask, others: "Field") -> None:
        self.rows.put(rows, others.rows)
        self.collapsed[rows], self.stuck[rows] = others.collapsed, others.stuck

    def leading(self, count: int) -> Index:
        """For each data set in turn, the rows of its best `count` distinct optima."""
        merit, owner = self.merit, self.rows.owner
        order = np.lexsort((-merit, owner))
        order = order[np.append(True, (np.diff(owner[order]) > 0) | (-np.diff(merit[order]) > SAME_OPTIMUM))]
        return order[np.arange(len(order)) - np.searchsorted(owner[order], owner[order]) < count]


def _highest(values: Array, owner: Index) -> Array:
    best = np.full(owner.max() + 1, -np.inf)
    np.maximum.at(best, owner, values)
    return best


def screen(likelihood: Likelihood, starts: Sequence[Starts], data_sets: Index, steps: int = SCORING_STEPS) -> Field:
    """Rows run through the starts of the first data set, then those of the next."""
    local = np.concatenate([one.local for one in starts], axis=2)
    theta = likelihood.tying.free(local.reshape(len(local), -1, local.shape[-1]))
    return Field.judged(likelihood, score(likelihood, theta, data_sets.repeat(local.shape[2]), steps))


def finish(likelihood: Likelihood, rows: Climbers, *, promoted: bool = False) -> Field:
    """Converge roughly, then exactly where it can matter. When a leader collapses, those behind it matter again.

    Every row gets a first leg, unless it was `promoted` from an optimum on fewer subjects and is hopeless already.
    """
    hopeless = promoted and rows.promise < HOPELESS * (_highest(rows.loglik, rows.owner)[rows.owner] - rows.loglik)
    first = np.where(hopeless, np.inf, ROUGH_TOLERANCE)
    found = Field.judged(likelihood, _polish(likelihood, rows, first, LEG, rough=True))
    legs = np.full(len(rows.theta), (130 + 3 * rows.theta.shape[1]) // LEG)  # that each row has left
    exact = np.zeros(len(legs), bool)
    while True:
        shortfall = found.shortfall
        tolerance = ROUGH_TOLERANCE + HOPELESS * shortfall  # a start that has collapsed or is far behind stops sooner
        if (moving := (found.rows.promise > tolerance) & (found.rows.reach > STALLED) & (legs > 0) & ~exact).any():
            legs[moving] -= 1
            rows = _polish(likelihood, found.rows.take(moving), tolerance[moving], LEG, rough=True)
            found.put(moving, Field.judged(likelihood, rows))
            continue
        moving = (shortfall > SAME_OPTIMUM / 2) & (shortfall < CONTENDING)  # of those level with it, only the best
        moving[found.leading(1)] = True
        if not (moving := moving & ~exact).any():
            return found
        exact |= moving
        found.put(moving, _finish_exactly(likelihood, found.rows.take(moving)))


def _polish(
    likelihood: Likelihood, rows: Climbers, tolerance: Array | float, steps: int, *, rough: bool = False
) -> Climbers:
    farthest = np.where(likelihood.is_coefficient, STEEPEST, FARTHEST)
    return polish(likelihood, rows, tolerance, steps, rough=rough, farthest=farthest)


def _finish_exactly(likelihood: Likelihood, rows: Climbers) -> Field:
    steps = 300 + 5 * rows.theta.shape[1]
    rows.loglik, rows.gradient, rows.sizes, _ = likelihood(rows.theta, rows.owner)
    found = Field.judged(likelihood, _polish(likelihood, rows, FINAL_TOLERANCE, steps), final=True)
    if (again := found.stuck & ~found.collapsed.any(axis=1)).any():  # BFGS's metric may have gone stale on a ridge
        rows = Climbers.at(likelihood, found.rows.theta[again], found.rows.owner[again])
        found.put(again, Field.judged(likelihood, _polish(likelihood, rows, FINAL_TOLERANCE, steps), final=True))
    return found


def play(likelihood: Likelihood, starts: Sequence[Starts], data_sets: Index, finished: int) -> tuple[Field, StartLog]:
    """Screen the starts, and finish the best `finished` of each data set and all those of the kind "given"."""
    screened = screen(likelihood, starts, data_sets, SCORING_STEPS if likelihood.classes > 1 else 3)
    kind = np.repeat([one.kind for one in starts], [one.local.shape[2] for one in starts])
    is_finished = _promising(screened.merit.reshape(len(data_sets), -1), kind, finished).ravel()
    found = finish(likelihood, screened.rows.take(is_finished))
    loglik, collapsed = screened.rows.loglik, np.asarray(screened.collapsed.any(axis=1))
    loglik[is_finished], collapsed[is_finished] = found.rows.loglik, found.collapsed.any(axis=1)
    log = StartLog(screened.rows.owner, np.tile(kind, len(data_sets)), loglik, is_finished, collapsed, is_finished)
    return found, log


def _promising(merit: Array, kind: NDArray[np.str_], count: int) -> Mask:
    """(D, starts): the best `count`, with the best few of each kind sure of a place.

    A small class grows slowly, so its start would lose to the many that head straight for a common optimum.
    """
    given, kinds = kind == "given", np.unique(kind[kind != "given"])
    priority = np.ones(merit.shape, int) + given
    for own in (np.flatnonzero(kind == one) for one in kinds):
        reserved = own[np.argsort(-merit[:, own], axis=1, kind="stable")[:, : -(-count // (2 * len(kinds)))]]
        np.put_along_axis(priority, reserved, 0, axis=1)
    chosen = np.tile(given, (len(merit), 1))
    np.put_along_axis(chosen, np.lexsort((-merit, priority), axis=1)[:, :count], True, axis=1)
    return chosen
