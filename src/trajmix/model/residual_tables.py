"""Observed and implied second moments of one outcome's residuals, as tables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trajmix.arrays import Array
from trajmix.inference.residuals import Products, Residuals, sums
from trajmix.inference.visits import Visits


@dataclass(frozen=True, eq=False)
class ResidualTables:
    residuals: Residuals
    classes: pd.Index
    unit: float  # of the residuals, on the outcome's scale
    sampling: Array | None  # (n,) weights

    @property
    def visits(self) -> Visits:
        return self.residuals.visits

    @cached_property
    def correlations(self) -> pd.DataFrame:
        return pd.DataFrame({"lag": self._lags, **self._by_lag(self._pair_sums.sum(axis=2))})

    @property
    def class_correlations(self) -> pd.DataFrame:
        keys = {"class": self.classes.repeat(len(self._lags)), "lag": np.tile(self._lags, len(self.classes))}
        return pd.DataFrame(keys | self._by_lag(self._pair_sums.reshape(2, 4, -1)))

    @cached_property
    def variances(self) -> pd.DataFrame:
        observed, implied = self.residuals.observed, self.residuals.implied
        totals = [sums(self._weights * one, self.visits.period).ravel() for one in (*observed[:2], *implied[:2])]
        with np.errstate(all="ignore"):
            return pd.DataFrame(
                {
                    "class": self.classes.repeat(len(self._times)),
                    "time": np.tile(self._times, len(self.classes)),
                    "observations": totals[0],
                    "observed": totals[1] / totals[0] * self.unit**2,
                    "implied": totals[3] / totals[2] * self.unit**2,
                }
            )

    @property
    def saturated(self) -> pd.DataFrame:
        """Each correlation rests on the subjects who were seen at both times."""
        period, pairs, size = self.visits.period, self.visits.pairs, len(self._times)
        cell, weight, values = (
            period[pairs[0]] * size + period[pairs[1]],
            self._weights[pairs[0]],
            self.residuals.values,
        )

        def total(terms: Array) -> Array:
            return np.bincount(cell, weight * terms, size * size).reshape(size, size).astype(float)

        first, second = (values - values.mean())[pairs]
        count, cross = (one + one.T for one in (total(np.ones(len(cell))), total(first * second)))
        with np.errstate(all="ignore"):
            mean, square = ((total(first**power) + total(second**power).T) / count for power in (1, 2))
            variance = square - mean**2  # of the row's time, among those who were also seen at the column's
            matrix = (cross / count - mean * mean.T) / np.sqrt(variance * variance.T)
        alone = np.flatnonzero(count.diagonal() == 0)  # a bin of time can hold two visits of a subject; a wave cannot
        matrix[alone, alone] = 1
        times = pd.Index(self._times, name="time")
        return pd.DataFrame(matrix, times, times)

    @cached_property
    def _weights(self) -> Array:
        """(rows,)"""
        subject = self.visits.rows.subject
        return np.ones(len(subject)) if self.sampling is None else self.sampling[subject]

    @cached_property
    def _times(self) -> Array:
        return (np.bincount(self.visits.period, self.visits.rows.time) / np.bincount(self.visits.period)).round(9)

    @cached_property
    def _lags(self) -> Array:
        return np.bincount(self.visits.lag, self.visits.gaps) / np.bincount(self.visits.lag)

    @cached_property
    def _pair_sums(self) -> Array:
        """(observed or implied, 4, K, lags): the weight, the squares of either visit, and their product."""
        first, second = self.visits.pairs
        weight = self._weights[first]

        def terms(own: Products) -> list[Array]:
            return [own.weight[:, first], own.square[:, first], own.square[:, second], own.cross]

        both = self.residuals.observed, self.residuals.implied
        return np.array([[sums(weight * term, self.visits.lag) for term in terms(own)] for own in both])

    def _by_lag(self, totals: Array) -> dict[str, Array]:
        weight, first, second, cross = totals.swapaxes(0, 1)
        with np.errstate(all="ignore"):
            correlation = cross / np.sqrt(first * second)
            semivariance = (first + second - 2 * cross) / (2 * weight) * self.unit**2
        return {
            "pairs": weight[0],
            "observed": correlation[0],
            "implied": correlation[1],
            "semivariance": semivariance[0],
            "implied_semivariance": semivariance[1],
        }
