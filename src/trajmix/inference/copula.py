"""The correlation of the standard normal variables that lie behind an outcome's ranks, and draws of them.

Ties weaken the correlation of normal scores, by much for a binary outcome. Mehler's formula gives the covariance of two
scores as a power series in the latent correlation, and that is what is fitted.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import ndtri

from trajmix.arrays import Array, Index
from trajmix.data.schedule import Schedule
from trajmix.engine.observations import Observations
from trajmix.inference.visits import MOST_WAVES

TERMS = 60
FEWEST_PAIRS = 30  # for two waves to have a correlation of their own, rather than one from a fitted structure
FITTED_PAIRS = 40_000


class Copula(Protocol):
    def draw(self, rng: np.random.Generator) -> Array:
        """Standard normal values (rows,)."""


@dataclass(frozen=True, eq=False)
class Unstructured:
    rows: Observations
    period: Index
    root: Array  # (waves, waves), of the correlation matrix

    def draw(self, rng: np.random.Generator) -> Array:
        complete = rng.standard_normal((len(self.rows.counts), len(self.root))) @ self.root.T
        return complete[self.rows.subject, self.period]


@dataclass(frozen=True, eq=False)
class Structured:
    """A random intercept and slope, an exponentially correlated process, and noise, scaled to unit variance."""

    rows: Observations
    time: Array  # (rows,) standardised
    theta: Array  # three entries of the random effects' root, the process's share of the rest, and its log rate

    def correlation(self, first: Index, second: Index) -> Array:
        loadings, variance = self._loadings(first), self._variance
        shared = (loadings * self._loadings(second)).sum(axis=0) + self.theta[3] * self._carried(first, second)
        return shared / np.sqrt(variance(first) * variance(second))

    def draw(self, rng: np.random.Generator) -> Array:
        rows, every = self.rows, np.arange(len(self.time))
        process, noise = rng.standard_normal((2, len(every)))
        for visit in range(1, rows.counts.max()):
            now = rows.offsets[:-1][rows.counts > visit] + visit
            carried = self._carried(now - 1, now)
            process[now] = carried * process[now - 1] + np.sqrt(1 - carried**2) * process[now]
        effects = (self._loadings(every) * rng.standard_normal((2, len(rows.counts)))[:, rows.subject]).sum(axis=0)
        total = effects + np.sqrt(self.theta[3]) * process + np.sqrt(1 - self.theta[3]) * noise
        return total / np.sqrt(self._variance(every))

    def _loadings(self, rows: Index) -> Array:
        return np.stack([self.theta[0] + self.theta[1] * self.time[rows], self.theta[2] * self.time[rows]])

    def _variance(self, rows: Index) -> Array:
        return 1 + (self._loadings(rows) ** 2).sum(axis=0)

    def _carried(self, first: Index, second: Index) -> Array:
        return np.exp(-np.exp(self.theta[4]) * np.abs(self.time[first] - self.time[second]))


def learn_copula(rows: Observations, schedule: Schedule, values: Array, period: Index) -> Copula:
    """`period` is each row's wave or bin of time, within which `values` are ranked."""
    scores, series = np.empty(len(values)), np.empty((TERMS, period.max() + 1))
    for number in range(series.shape[1]):
        scores[period == number], series[:, number] = _normal_scores(values[period == number])
    if not (0 < len(schedule.waves) <= MOST_WAVES and rows.one_row_per_wave):
        return _fit_structure(rows, schedule, scores, series, period)
    seen, spread = np.zeros((2, len(rows.counts), series.shape[1]))
    seen[rows.subject, period], spread[rows.subject, period] = 1, scores
    matrix, sparse = _latent_correlations(spread, seen, series), seen.T @ seen < FEWEST_PAIRS
    if sparse.any():
        row_at = np.unique(period, return_index=True)[1]
        matrix[sparse] = _fit_structure(rows, schedule, scores, series, period).correlation(
            *row_at[np.argwhere(sparse).T]
        )
    np.fill_diagonal(matrix, 1)
    return Unstructured(rows, period, _root(matrix, seen.mean(axis=0)))


def _normal_scores(values: Array) -> tuple[Array, Array]:
    """Each value's expected latent normal, scaled to unit variance, and that step function's Hermite coefficients."""
    _, rank, counts = np.unique(values, return_inverse=True, return_counts=True)
    cuts = ndtri(counts.cumsum()[:-1] / len(values))
    density = np.exp(-0.5 * cuts**2) / np.sqrt(2 * np.pi)
    steps = -np.diff(density, prepend=0, append=0) * len(values) / counts
    steps /= steps[rank].std() or 1
    series, before, hermite = np.zeros(TERMS), np.zeros(len(cuts)), np.diff(steps) * density
    for degree in range(1, TERMS):  # the recurrence of the orthonormal polynomials
        series[degree] = hermite.sum() / np.sqrt(degree)
        before, hermite = hermite, (cuts * hermite - np.sqrt(degree - 1) * before) / np.sqrt(degree)
    return steps[rank], series


def _latent_correlations(scores: Array, seen: Array, series: Array) -> Array:
    """From scores (n, waves), zero where unseen. Each pair rests on the subjects who were seen at both waves."""
    count = (seen.T @ seen).clip(1)
    mean = scores.T @ seen / count
    variance = (scores**2).T @ seen / count - mean**2
    observed = (scores.T @ scores / count - mean * mean.T) / np.sqrt((variance * variance.T).clip(1e-12))
    grid = np.linspace(-1, 1, 2001)
    misfit = np.abs(polyval(grid, series[:, :, None] * series[:, None]) - observed[..., None])
    return grid[(misfit + 1e-9 * np.abs(grid)).argmin(axis=-1)]  # a wave with one value has no correlation


def _root(matrix: Array, attendance: Array) -> Array:
    """Correlations from different subjects may be impossible together, so negative eigenvalues are dropped.

    Weighting by attendance makes the rarely attended waves give way.
    """
    values, vectors = np.linalg.eigh(matrix * np.sqrt(attendance * attendance[:, None]))
    root = vectors * np.sqrt(values.clip(1e-4 * attendance.min())) @ vectors.T  # the same on every processor
    return root / np.linalg.norm(root, axis=1, keepdims=True)


def _fit_structure(rows: Observations, schedule: Schedule, scores: Array, series: Array, period: Index) -> Structured:
    """Least squares on the squared differences of pairs of visits, of which near ones are drawn most often."""
    from scipy.optimize import least_squares

    rng, unit = np.random.default_rng(0), rows.time.std() or 1
    time, rate = (rows.time - rows.time.mean()) / unit, np.log(0.5 * unit / schedule.typical_gap)
    start = np.array([0.7, 0.1, 0.1, 0.5, rate])
    if not rows.visit.any():
        return Structured(rows, time, start)
    second = rng.choice(np.flatnonzero(rows.visit), FITTED_PAIRS)
    first = second - ((rows.visit[second] + 1) ** rng.random(FITTED_PAIRS)).astype(np.intp)
    observed = 1 - (scores[first] - scores[second]) ** 2 / 2
    terms = series[:, period[first]] * series[:, period[second]]
    varies = terms[1] > 0

    def misfit(theta: Array) -> Array:
        return varies * (
            polyval(Structured(rows, time, theta).correlation(first, second), terms, tensor=False) - observed
        )

    bounds = [-30, -30, 0, 0, rate - 8], [30, 30, 30, 1, rate + 4]
    return Structured(rows, time, least_squares(misfit, start, bounds=bounds, ftol=1e-6, max_nfev=40).x)
