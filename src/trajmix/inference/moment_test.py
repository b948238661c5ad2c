"""A conditional moment test: are sums over subjects as near zero as the fitted model says that they should be?

Each moment is first cleared of what the likelihood's scores predict of it, as in Neyman's C(alpha) test. What is left
does not feel the error in the estimates, so nothing is refitted and any random subset of the subjects will serve. The
variance comes from simulated subjects, because one estimated from the data makes such tests reject too often.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from trajmix.arrays import Array
from trajmix.inference.uncertainty import SamplingDesign

NO_INFORMATION = 1e-10  # in a subject's score; below it, only the rounding of finite differences is left
ABSORBED = 0.01  # a direction is not tested if the model's own parameters leave less than this share of its variance


class Verdict(NamedTuple):
    statistic: float
    df: int
    p: float  # NaN where the model leaves nothing to test


class MomentTest:
    """Arrays are (D, rows of moments or scores, n): the observed data, then D - 1 >= 2 data sets from the fit."""

    def __init__(self, scores: Array, design: SamplingDesign) -> None:
        self.design, simulated = design, _deviations(scores)
        whitener = _whitener(simulated @ simulated.T / simulated.shape[1], NO_INFORMATION)
        self.scores, self.simulated = whitener @ scores, whitener @ simulated

    def __call__(self, moments: Array, *, centred: bool) -> Verdict:
        """`centred` says that the moments' expectation is known to be zero. Otherwise it is simulated as well."""
        draws, subjects, raw = len(moments) - 1, moments.shape[-1], _deviations(moments)
        pooled = raw.shape[1]
        left = moments - (raw @ self.simulated.T / pooled) @ self.scores
        simulated = _deviations(left) / np.sqrt(1 - len(self.simulated) / (subjects * (draws - 1)))
        distinct = _whitener(raw @ raw.T / pooled, 1e-9 * (raw**2).sum() / pooled)
        axes = _whitener(distinct @ simulated @ simulated.T @ distinct.T / pooled, ABSORBED) @ distinct
        df = len(axes)
        if not df:
            return Verdict(np.nan, 0, np.nan)
        observed = axes @ (left[0] if centred else (left[0] - left[1:].mean(axis=0)) / np.sqrt(1 + 1 / draws))
        if self.design.is_complex:
            return self._design_based(observed)
        lengths = ((axes @ simulated) ** 2).sum(axis=0)
        # Tails heavier than the model's, beyond chance, widen the sums without being a fault of its covariance.
        inflation = (observed.var(axis=1).sum() - 2 * lengths.std() / np.sqrt(subjects)) / df
        statistic = (observed.sum(axis=1) ** 2).sum() / subjects / max(1, inflation)
        # Rare events and small classes leave the sums far from normal, so the chi-square is scaled to match.
        scale = 1 + max(lengths.var() - 2 * df, 0) / (2 * df * subjects)
        return Verdict(float(statistic), df, float(chdtrc(df / scale, statistic / scale)))

    def _design_based(self, observed: Array) -> Verdict:
        """The simulation knows nothing of weights and clusters, so the data must supply the variance."""
        weights, variance = self.design.weights, self.design.variance(observed)
        total = observed.sum(axis=1) if weights is None else observed @ weights
        standard = _whitener(variance, 1e-9 * variance.trace()) @ total
        return Verdict(float(standard @ standard), len(standard), float(chdtrc(len(standard), standard @ standard)))


def _deviations(values: Array) -> Array:
    """(rows, simulated subjects) about each subject's own mean, scaled to keep their variance."""
    simulated = values[1:]
    deviations = (simulated - simulated.mean(axis=0)) / np.sqrt(1 - 1 / len(simulated))
    return deviations.swapaxes(0, 1).reshape(values.shape[1], len(simulated) * values.shape[2])


def _whitener(variance: Array, least: float) -> Array:
    """Rows that make uncorrelated variables of variance one, from the directions with more variance than `least`."""
    values, vectors = np.linalg.eigh(variance)
    kept = values > least
    return vectors.T[kept] / np.sqrt(values[kept])[:, None]


def combined(p: Array, weights: Array) -> float:
    """The chance that any of several nearly independent tests does this well, given each one's share of the level."""
    tested = np.isfinite(p)
    if not tested.any():
        return np.nan
    with np.errstate(divide="ignore"):
        return float(-np.expm1(np.log1p(-p[tested]) * weights[tested].sum() / weights[tested]).max())
