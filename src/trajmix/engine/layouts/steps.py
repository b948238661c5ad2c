"""Errors whose precision is a weighted sum of a few fixed matrices, for the `Products` layout.

A *step* is a kind of move from one visit to the next, such as a lag of two waves. For a column x, x' E^-1 x sums
w x^2 over the rows of each step and, under a Markov pattern, also -w phi 2 x x_before and w phi^2 x_before^2.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index
from trajmix.covariance.markov import Transition
from trajmix.covariance.pattern import Pairs
from trajmix.covariance.structure import Covariance, Process
from trajmix.data.segments import mixed, offsets_of, totals
from trajmix.engine.observations import Observations

MOST_STEPS = 120


class Weights(NamedTuple):
    """All (Kc, B, ...)."""

    products: Array  # one for each fixed matrix
    variances: Array  # of each step's innovation
    shared: Array  # (Kc, B, 1): the covariance of every pair of visits, under compound symmetry
    pull: Callable[[Array, Array, Array], Array]  # from gradients by those three to that by the parameters


class Steps:
    def __init__(self, covariance: Covariance, observations: Observations, step: Index) -> None:
        self.observations, self.step, self.serial = observations, step, covariance.pattern.serial
        self.count = int(step.max()) + 1
        self.matrices = self.count * (3 if self.serial else 1)
        now = np.empty(self.count, np.intp)
        now[step] = np.arange(len(step))
        self.linked = observations.visit[now] > 0
        before = now - self.linked
        # Each step's visit with itself, with the one before, and that one with itself.
        pairs = observations.pairs(np.concatenate([now, before, before]), np.concatenate([now, now, before]))
        self.process = Process(covariance, pairs._replace(same=np.repeat([True, False, True], self.count)))

    @classmethod
    def of(cls, covariance: Covariance, observations: Observations) -> "Steps | None":
        """None if the errors are not of this kind, or if the steps are too many."""
        if (key := (cls, covariance)) not in observations.derived:
            pattern, step = covariance.pattern, None
            fits = not covariance.nugget and (pattern.markov or (pattern.exchangeable and not covariance.by_wave))
            rows = len(observations.time)
            if fits and (rows < 10_000 or _number(covariance, observations, 3000).max() < MOST_STEPS):
                step = _number(covariance, observations, rows)
            few = step is not None and step.max() < MOST_STEPS
            observations.derived[key] = cls(covariance, observations, step) if step is not None and few else None
        return observations.derived[key]

    def weights(self, theta: Array) -> Weights:
        process, count = self.process.at(theta), self.count
        variance, carried, previous = (process.value[..., part * count : (part + 1) * count] for part in range(3))
        if not self.serial:
            noise = variance - carried

            def pull_exchangeable(by_weight: Array, by_noise: Array, by_shared: Array) -> Array:
                by_noise = by_noise - by_weight / (noise * noise)
                return process.pull(np.concatenate([by_noise, by_shared - by_noise, 0 * by_noise], axis=-1))

            return Weights(1 / noise, noise, carried[..., :1], pull_exchangeable)
        move = Transition(variance, previous, carried * self.linked)
        weight, phi = 1 / move.innovation, move.phi

        def pull_serial(by_products: Array, by_innovation: Array, _: Array) -> Array:
            own, across, earlier = (by_products[..., part * count : (part + 1) * count] for part in range(3))
            by_innovation = by_innovation - (own - phi * (across - phi * earlier)) * weight * weight
            by_previous, by_carried = move.pull(weight * (2 * phi * earlier - across), by_innovation)
            return process.pull(np.concatenate([by_innovation, by_carried * self.linked, by_previous], axis=-1))

        products = np.concatenate([weight, -weight * phi, weight * phi * phi], axis=-1)
        return Weights(products, move.innovation, carried[..., :1], pull_serial)


class StepSums:
    """Products of columns through each fixed matrix, for a block of subjects."""

    def __init__(self, steps: Steps, subjects: slice) -> None:
        observations, self.steps, self.size = steps.observations, steps, subjects.stop - subjects.start
        subject = np.arange(self.size).repeat(observations.counts[subjects])
        cell = steps.step[observations.rows(subjects)] * self.size + subject
        taken, now = np.bincount(cell, minlength=steps.count * self.size), cell.argsort(kind="stable")
        self.taken, self.offsets = taken.reshape(steps.count, self.size), offsets_of(taken)  # (steps, n) times each
        # A first visit has phi = 0, so what it is paired with does not matter.
        self.order = np.array([now, now - 1] if steps.serial else [now])

    def arranged(self, column: Array) -> Array:
        """From (..., rows) to (..., 1 or 2, rows) by step, with the visit before if errors are serial."""
        return column.take(self.order, axis=-1)

    def products(self, first: Array, second: Array) -> Array:
        """(..., matrices, n), from two arranged columns."""
        summed = totals(first * second, self.offsets)
        if self.steps.serial:
            across = totals(np.einsum("...ar,...ar->...r", first, second[..., ::-1, :]), self.offsets)
            summed = np.insert(summed, 1, across, axis=-2)
        return summed.reshape(*summed.shape[:-2], self.steps.matrices, self.size)


def _number(covariance: Covariance, observations: Observations, rows: int) -> Index:
    """The step of each of the first `rows` rows."""
    pattern, now = covariance.pattern, np.arange(rows)
    keys: list[Array | Index] = [observations.wave[:rows]] * covariance.by_wave
    if pattern.serial:
        before = now - (observations.visit[:rows] > 0)
        pairs: list[Pairs] = [observations.pairs(before, now), observations.pairs(now, now)]
        keys += [pattern.measure(pair).round(12) + 0.0 for pair in pairs] + [now - before]
        keys += [observations.wave[before]] * covariance.by_wave
    return pd.factorize(mixed(keys, rows))[0] if keys else np.zeros(rows, np.intp)
