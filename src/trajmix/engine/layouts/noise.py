"""Solving with E, the covariance of the errors about a subject's own curve, for the `Visits` layout.

Columns x are (columns, Kc, b, slots, n), with zeros in the slots that a subject does not fill. Each kind of noise
writes E^-1 as F' T^-1 F: `solve` gives F x and T^-1 F x, and `lift` applies F'.
"""

from collections.abc import Callable
from functools import cache
from typing import Protocol

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.markov import Transition
from trajmix.covariance.structure import Covariance, Dense, Process
from trajmix.engine.layout import Tile
from trajmix.engine.layouts.missing import MissingPatterns
from trajmix.engine.linear import inner
from trajmix.engine.observations import Observations


class Solver(Protocol):
    log_size: Array  # (Kc, b, n) log |E|

    def solve(self, columns: Array) -> tuple[Array, Array]: ...

    def lift(self, solved: Array) -> Array: ...

    def pull(self, columns: Array, solved: Array, weighted: Array, pooled: Array) -> Array:
        """The gradient (Kc, b, c) of -(pooled * log |E| + sum of weighted quadratic forms in the columns) / 2."""


class Noise(Protocol):
    slot: Index  # (rows,)
    footprint: int

    def slots(self, subjects: slice) -> int: ...

    def begin(self, theta: Array) -> Callable[[Tile], Solver]: ...


class Patterned:
    """Any pattern over waves: one precision matrix for each set of missed waves."""

    def __init__(self, covariance: Covariance, observations: Observations) -> None:
        self.waves, self.slot = len(covariance.pattern.schedule.waves), observations.wave
        seen, self.pattern = np.unique(observations.attendance(self.waves), axis=0, return_inverse=True)
        self.patterns = MissingPatterns(seen)
        wave = np.arange(self.waves)[None]
        self.dense = Dense(covariance, np.zeros(wave.shape), wave, np.empty((1, self.waves, 0)))
        self.footprint = 3 * self.patterns.size * self.waves**2

    def slots(self, subjects: slice) -> int:
        return self.waves

    def begin(self, theta: Array) -> Callable[[Tile], Solver]:
        matrix, slope = self.dense.derived(theta)
        precision, log_size = (np.moveaxis(one, 2, -1).copy() for one in self.patterns.invert(matrix[:, :, 0]))

        def solver(tile: Tile) -> Solver:
            own, size = (one[:, tile.batch].take(self.pattern[tile.subjects], axis=-1) for one in (precision, log_size))
            return PatternedSolver(own, size, slope[:, tile.batch, :, 0])

        return solver


class PatternedSolver:
    def __init__(self, precision: Array, log_size: Array, slope: Array) -> None:
        self.precision, self.log_size, self.slope = precision, log_size, slope

    def solve(self, columns: Array) -> tuple[Array, Array]:
        return columns, np.einsum("kbijn,ckbjn->ckbin", self.precision, columns)

    def lift(self, solved: Array) -> Array:
        return solved

    def pull(self, columns: Array, solved: Array, weighted: Array, pooled: Array) -> Array:
        by_matrix = (weighted @ solved.mT).sum(axis=0) - np.matvec(self.precision, pooled[:, :, None])
        return 0.5 * np.einsum("kbcij,kbij->kbc", self.slope, by_matrix)


class Serial:
    """A Markov process, with or without a nugget, at any times. The cost is linear in the visits."""

    footprint = 1

    def __init__(self, covariance: Covariance, observations: Observations) -> None:
        self.covariance, self.observations, self.slot = covariance, observations, observations.visit
        self.block = cache(lambda start, stop: Chain(self, slice(start, stop)))

    def slots(self, subjects: slice) -> int:
        return max(1, int(self.observations.counts[subjects].max()))

    def begin(self, theta: Array) -> Callable[[Tile], Solver]:
        return lambda tile: SerialSolver(self.block(tile.subjects.start, tile.subjects.stop), theta[:, tile.batch])


class Chain:
    """A block of subjects' visits, each paired with itself and with the visit before."""

    def __init__(self, noise: Serial, subjects: slice) -> None:
        observations, slots = noise.observations, noise.slots(subjects)
        self.covariance = noise.covariance
        self.filled = (np.arange(slots)[:, None] < observations.counts[subjects]).astype(float)  # (slots, n)
        self.linked = self.filled * (np.arange(slots) > 0)[:, None]
        rows = observations.rows(subjects)
        now = observations.padded(np.arange(rows.start, rows.stop), subjects, noise.slot, slots).ravel()
        before = now - self.linked.ravel().astype(int)

        self.lagged, self.own = (Process(noise.covariance, observations.pairs(first, now)) for first in (before, now))
        self.stationary = not noise.covariance.by_wave and bool((self.own.measure == self.own.measure[0]).all())
        if self.stationary:
            self.own = Process(noise.covariance, observations.pairs(now[:1], now[:1]))


class SerialSolver:
    """F subtracts phi times the previous visit. That leaves T diagonal, or tridiagonal (L D L') with a nugget."""

    def __init__(self, chain: Chain, theta: Array) -> None:
        self.chain, self.own, self.lagged = chain, chain.own.at(theta), chain.lagged.at(theta)
        shape = (*theta.shape[:2], *chain.filled.shape)
        variance = self.own.value.reshape((*shape[:2], 1, 1) if chain.stationary else shape)
        previous = variance if chain.stationary else np.roll(variance, 1, axis=-2)
        self.move = Transition(variance, previous, self.lagged.value.reshape(shape) * chain.linked)
        self.phi, pivot = self.move.phi, self.move.innovation
        self.multiplier: Array | None = None  # below the diagonal of L
        if chain.covariance.nugget:
            self.nugget = np.exp(chain.covariance.cut(theta).log_nugget)[..., None]
            beside = -self.nugget * self.phi
            pivot += self.nugget - beside * self.phi
            self.multiplier = np.zeros(shape)
            for slot in range(1, shape[2]):
                np.divide(beside[:, :, slot], pivot[:, :, slot - 1], out=self.multiplier[:, :, slot])
                pivot[:, :, slot] -= self.multiplier[:, :, slot] * beside[:, :, slot]
        self.reciprocal = chain.filled / pivot
        self.log_size = np.einsum("kbjn,jn->kbn", np.log(pivot), chain.filled)

    def solve(self, columns: Array) -> tuple[Array, Array]:
        differences = columns.copy()
        differences[..., 1:, :] -= self.phi[..., 1:, :] * columns[..., :-1, :]
        if self.multiplier is None:
            return differences, differences * self.reciprocal
        solved = differences.copy()
        for slot in range(1, solved.shape[-2]):
            solved[..., slot, :] -= self.multiplier[:, :, slot] * solved[..., slot - 1, :]
        solved *= self.reciprocal
        return differences, _backwards(solved, -self.multiplier)

    def lift(self, solved: Array) -> Array:
        lifted = solved.copy()
        lifted[..., :-1, :] -= self.phi[..., 1:, :] * solved[..., 1:, :]
        return lifted

    def pull(self, columns: Array, solved: Array, weighted: Array, pooled: Array) -> Array:
        phi, multiplier, pooled = self.phi, self.multiplier, pooled[:, :, None]
        own = self.reciprocal if multiplier is None else _backwards(self.reciprocal.copy(), multiplier**2)  # of T^-1
        expected = pooled * own
        by_diagonal = 0.5 * (inner(weighted, solved) - expected)
        by_phi, by_nugget = _with_previous(weighted, columns), []
        if multiplier is not None:
            by_beside = _with_previous(weighted, solved) + multiplier * expected
            by_phi += self.nugget * (2 * phi * by_diagonal - by_beside)
            by_nugget = [(by_diagonal + phi * (phi * by_diagonal - by_beside)).sum(axis=(-1, -2))[..., None]]
            by_nugget[0] *= self.nugget[..., 0]
        by_previous, by_lagged = self.move.pull(by_phi, by_diagonal)
        by_lagged *= self.chain.linked
        by_diagonal[..., :-1, :] += by_previous[..., 1:, :]
        flat = (*phi.shape[:2], -1)
        by_own = by_diagonal.reshape(flat)
        by_own = by_own.sum(axis=-1, keepdims=True) if self.chain.stationary else by_own
        return np.concatenate([self.own.pull(by_own) + self.lagged.pull(by_lagged.reshape(flat)), *by_nugget], axis=-1)


def _backwards(values: Array, factor: Array) -> Array:
    """In place, from the last slot: add `factor` times each slot to the one before."""
    for slot in range(values.shape[-2] - 1, 0, -1):
        values[..., slot - 1, :] += factor[:, :, slot] * values[..., slot, :]
    return values


def _with_previous(later: Array, earlier: Array) -> Array:
    """The products of each slot with the one before, summed over columns. The first slot gets zero."""
    found = np.zeros(later.shape[1:])
    found[..., 1:, :] = inner(later[..., 1:, :], earlier[..., :-1, :])
    return found
