"""One outcome's residuals from every class's curve: their second moments, and the directions in which to test them.

Arrays over data sets (D) hold the observed one first, and then those simulated from the fit. The outcome `y` is
(D, rows), and the classes' `means` are (K, 1, rows).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.structure import Covariance, Dense
from trajmix.data.segments import fingerprints
from trajmix.inference.visits import Visits

BLOCK_CELLS = 2_000_000
SMALLEST_CLASS = 10  # subjects; a smaller class's variance is not tested on its own
POOLED_SHARE = 0.25  # of the variance that scales a residual, so that a near-certain outcome cannot rule the test


class Products(NamedTuple):
    """Posterior-weighted terms of the second moments, in each class."""

    weight: Array  # (K, rows)
    square: Array  # (K, rows)
    cross: Array  # (K, pairs)


@dataclass(frozen=True, eq=False)
class Residuals:
    visits: Visits
    values: Array  # (rows,) the observed outcome itself
    posterior: Array  # (K, D, n)
    standard: Array  # (K, D, rows)
    observed: Products
    implied: Products
    independent: bool  # within a class, `standard` is uncorrelated if the model is right

    @classmethod
    def normal(
        cls, visits: Visits, posterior: Array, y: Array, means: Array, covariance: Covariance, theta: Array
    ) -> "Residuals":
        """Standardised as errors of prediction from earlier visits, whose mean stays zero under dropout at random."""
        raw = y - means
        standard, variance = np.empty_like(raw), np.empty_like(raw[:, 0])
        cross = np.empty((len(raw), visits.pairs.shape[1]))
        for rows in visits.blocks(BLOCK_CELLS // theta.size):
            matrices, kind = _distinct_matrices(visits, rows, covariance, theta)
            ridge = 1e-10 * matrices.max(axis=(-2, -1), keepdims=True) * np.eye(rows.shape[1])  # for a boundary fit
            whitener = np.linalg.inv(np.linalg.cholesky(matrices + ridge))[:, kind]
            standard[..., rows] = (raw[..., rows].swapaxes(1, 2) @ whitener.mT).swapaxes(1, 2)
            variance[:, rows] = matrices.diagonal(axis1=-2, axis2=-1)[:, kind]
            later, earlier = np.tril_indices(rows.shape[1], -1)
            cross[:, visits.first_pair[rows[:, later]] + earlier] = matrices[..., later, earlier][:, kind]
        observed = _products(visits, posterior[:, :1], raw[:, :1])
        implied = Products(observed.weight, observed.weight * variance, observed.weight[:, visits.pairs[0]] * cross)
        return cls(visits, y[0], posterior, standard, observed, implied, independent=True)

    @classmethod
    def simulated(cls, visits: Visits, posterior: Array, y: Array, means: Array) -> "Residuals":
        """For any family: what the model implies is read from the simulated data sets."""
        raw, independent, period = y - means, not visits.rows.random.values.shape[1], visits.period
        implied = _products(visits, posterior[:, 1:], raw[:, 1:], independent=independent)
        weight, square = sums(implied.weight, period), sums(implied.square, period)
        variance = (1 - POOLED_SHARE) * square / weight.clip(1e-300) + POOLED_SHARE * square.sum() / weight.sum()
        standard = raw / np.sqrt(variance.clip(1e-300))[:, None, period]
        return cls(
            visits, y[0], posterior, standard, _products(visits, posterior[:, :1], raw[:, :1]), implied, independent
        )

    def correlation_moments(self) -> Array:
        """(D, 4, n): correlation between neighbours and at two visits' distance, and in level and in slope."""
        visits, standard, trend = self.visits, self.standard, self._trend
        found = []
        for step in (1, 2):
            later = np.flatnonzero(visits.rows.visit >= step)
            gap = np.abs(visits.place[later] - visits.place[later - step])
            nearness = np.zeros(len(trend))
            nearness[later] = np.exp(-gap / (np.median(gap) or 1)) if len(later) else 0
            found.append(visits.by_subject(nearness * standard * np.roll(standard, step, axis=-1)))
        found += [visits.by_subject(one) ** 2 - visits.by_subject(one**2) for one in (standard, trend * standard)]
        return np.stack([(self.posterior * one).sum(axis=0) for one in found], axis=1)

    def time_moments(self) -> Array:
        """(D, 2, n): a line and a parabola in the variance over time."""
        excess, trend = self.standard**2 - 1, self._trend
        shapes = trend, trend**2 - 1
        return np.stack([(self.posterior * self.visits.by_subject(excess * one)).sum(axis=0) for one in shapes], axis=1)

    def class_moments(self) -> Array:
        """(D, classes, n): the variance of each class."""
        large = self.posterior[:, 0].sum(axis=1) >= SMALLEST_CLASS
        large &= large.sum() > 1
        return (self.posterior[large] * self.visits.by_subject(self.standard[large] ** 2 - 1)).swapaxes(0, 1)

    @property
    def _trend(self) -> Array:
        time = self.visits.rows.time
        return (time - time.mean()) / (time.std() or 1)


def sums(values: Array, group: Index) -> Array:
    """(K, groups) from values (K, items) and each item's group."""
    return np.array([np.bincount(group, own) for own in values])


def _products(visits: Visits, posterior: Array, raw: Array, *, independent: bool = False) -> Products:
    """Averaged over the data sets."""
    weight, (first, second) = posterior[..., visits.rows.subject], visits.pairs
    weighted, cross = weight * raw, np.zeros((len(raw), len(first)))
    for number in range(0 if independent else raw.shape[1]):
        cross += weighted[:, number, first] * raw[:, number, second]
    return Products(weight.mean(axis=1), (weighted * raw).mean(axis=1), cross / raw.shape[1])


def _distinct_matrices(visits: Visits, rows: Index, covariance: Covariance, theta: Array) -> tuple[Array, Index]:
    """The covariance matrices (K, kinds, visits, visits) of a block's different schedules, and each subject's kind."""
    time, wave, random = visits.rows.time, visits.rows.wave, visits.rows.random
    columns = [column[rows.ravel()] for column in (time, wave, random.row, visits.rows.visit)]
    marks = fingerprints(np.arange(len(rows) + 1) * rows.shape[1], columns)
    _, first, kind = np.unique(marks, return_index=True, return_inverse=True)
    some = rows[first]
    return Dense(covariance, time[some], wave[some], random.values[random.row[some]])(theta), kind
