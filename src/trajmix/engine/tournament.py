"""One round of the search: screen many starts briefly, run the leaders to convergence, and rank the results."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trajmix.arrays import Array, Index, Mask
from trajmix.engine.likelihood import Likelihood
from trajmix.engine.optimise import Climbers, polish, score
from trajmix.engine.starts import Starts

SAME_OPTIMUM = 0.01  # in log-likelihood
SCORING_STEPS = 8
ROUGH_TOLERANCE, FINAL_TOLERANCE = 1e-3, 1e-8
CONTENDING = 0.5  # how far behind a roughly finished start may be and still be finished exactly
HANDICAP = 1e12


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

    @classmethod
    def judged(cls, likelihood: Likelihood, rows: Climbers) -> "Field":
        local = likelihood.tying.local(rows.theta)
        return cls(rows, likelihood.problem.collapsed(local, rows.sizes.T, likelihood.tying.terms).T)

    @classmethod
    def joined(cls, fields: Sequence["Field"]) -> "Field":
        columns = zip(*(vars(one.rows).values() for one in fields), strict=True)
        return cls(Climbers(*map(np.concatenate, columns)), np.concatenate([one.collapsed for one in fields]))

    @property
    def merit(self) -> Array:
        """The log-likelihood, except that a collapsed solution never beats a regular one."""
        return self.rows.loglik.clip(-2 * HANDICAP, HANDICAP / 2) - HANDICAP * self.collapsed.any(axis=1)

    @property
    def shortfall(self) -> Array:
        """How far each row is behind the best of its data set."""
        merit, owner = self.merit, self.rows.owner
        best = np.full(owner.max() + 1, -np.inf)
        np.maximum.at(best, owner, merit)
        return best[owner] - merit

    def take(self, rows: Index) -> "Field":
        return Field(self.rows.take(rows), self.collapsed[rows])

    def leading(self, count: int) -> Index:
        """For each data set in turn, the rows of its best `count` distinct optima."""
        merit, owner = self.merit, self.rows.owner
        order = np.lexsort((-merit, owner))
        order = order[np.append(True, (np.diff(owner[order]) > 0) | (-np.diff(merit[order]) > SAME_OPTIMUM))]
        return order[np.arange(len(order)) - np.searchsorted(owner[order], owner[order]) < count]


def screen(likelihood: Likelihood, starts: Sequence[Starts], data_sets: Index, steps: int = SCORING_STEPS) -> Field:
    """Rows run through the starts of the first data set, then those of the next."""
    local = np.concatenate([one.local for one in starts], axis=2)
    theta = likelihood.tying.free(local.reshape(len(local), -1, local.shape[-1]))
    return Field.judged(likelihood, score(likelihood, theta, data_sets.repeat(local.shape[2]), steps))


def finish(likelihood: Likelihood, rows: Climbers) -> Field:
    """Converge roughly, then exactly where it can matter."""
    size = rows.theta.shape[1]
    found = Field.judged(likelihood, polish(likelihood, rows, ROUGH_TOLERANCE, 150 + 3 * size, rough=True))
    close = np.flatnonzero(found.shortfall <= CONTENDING)
    contenders = found.rows.take(close)
    contenders.loglik, contenders.gradient, contenders.sizes, _ = likelihood(contenders.theta, contenders.owner)
    exact = Field.judged(likelihood, polish(likelihood, contenders, FINAL_TOLERANCE, 500 + 5 * size))
    found.rows.put(close, exact.rows)
    found.collapsed[close] = exact.collapsed
    return found


def play(likelihood: Likelihood, starts: Sequence[Starts], data_sets: Index, finished: int) -> tuple[Field, StartLog]:
    """Screen the starts, and finish the best `finished` of each data set and all those of the kind "given"."""
    screened = screen(likelihood, starts, data_sets, SCORING_STEPS if likelihood.classes > 1 else 3)
    kind = np.repeat([one.kind for one in starts], [one.local.shape[2] for one in starts])
    is_finished = _promising(screened.merit.reshape(len(data_sets), -1), kind, finished).ravel()
    found = finish(likelihood, screened.rows.take(is_finished))
    loglik, collapsed = screened.rows.loglik, screened.collapsed.any(axis=1)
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
