"""Wald intervals and tests for functions of the parameters."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from trajmix.arrays import Array, Index
from trajmix.errors import TrajmixError
from trajmix.inference.uncertainty import Uncertainty, interval
from trajmix.quantity import LINEAR, Scale

SINGULAR = 1e-9  # the smallest eigenvalue of a correlation matrix that can be inverted


class Test(NamedTuple):
    """A chi-square test. The statistic is NaN where the data do not determine what is tested."""

    statistic: float
    df: int
    p: float


class Hypothesis(NamedTuple):
    """That all of `value` is zero."""

    value: Array  # (a,)
    covariance: Array  # (a, a)

    def test(self) -> Test:
        df = len(self.value)
        with np.errstate(all="ignore"):
            se = np.sqrt(np.diag(self.covariance))
            correlation, z = self.covariance / np.outer(se, se), self.value / se
        if not (df and np.isfinite(correlation).all() and np.linalg.eigvalsh(correlation)[0] > SINGULAR):
            return Test(np.nan, df, np.nan)
        statistic = float(z @ np.linalg.solve(correlation, z))
        return Test(statistic, df, float(chdtrc(df, statistic)))


class Estimates(NamedTuple):
    """Functions of the parameters, linearised at the estimate."""

    uncertainty: Uncertainty
    value: Array  # (a,)
    slopes: Array  # (p, a)

    @classmethod
    def of(cls, uncertainty: Uncertainty, function: Callable[[Array], Array]) -> "Estimates":
        """`function` takes one vector of parameters, and its result is flattened."""
        return cls(uncertainty, *uncertainty.jacobian(lambda batch: np.array([function(one).ravel() for one in batch])))

    def combined(self, matrix: NDArray[Any]) -> "Estimates":
        """The linear combinations in the rows of `matrix`."""
        return Estimates(self.uncertainty, matrix @ self.value, self.slopes @ matrix.T)

    def take(self, which: Index) -> "Estimates":
        return Estimates(self.uncertainty, self.value[which], self.slopes[:, which])

    @property
    def se(self) -> Array:
        return self.uncertainty.errors(self.slopes)

    def columns(self, level: float, scale: Scale = LINEAR) -> dict[str, Array]:
        """estimate, se, lower, upper and, on a linear scale, p."""
        found = interval(self.value, self.se, scale, level)._asdict()
        return found if scale is LINEAR else {name: values for name, values in found.items() if name != "p"}

    def hypothesis(self, *, strict: bool = True) -> Hypothesis:
        """Unless `strict`, what the data leave undetermined is treated as known."""
        covariance = self.slopes.T @ self.uncertainty.covariance @ self.slopes
        return Hypothesis(self.value, covariance * np.nan if strict and np.isnan(self.se).any() else covariance)


def pairs(classes: int) -> Array:
    """(pairs, K): each class less each earlier one. The first K - 1 rows span all the differences."""
    earlier, later = np.triu_indices(classes, 1)
    return np.eye(classes)[later] - np.eye(classes)[earlier]


def pair_labels(labels: pd.Index) -> dict[str, pd.Index]:
    earlier, later = np.triu_indices(len(labels), 1)
    return {"class": labels[later], "versus": labels[earlier]}


def holm(p: Array) -> Array:
    """P-values adjusted for being several, by Holm's step-down rule."""
    order, adjusted = np.argsort(p), np.empty(len(p))  # NaN sorts last
    adjusted[order] = np.maximum.accumulate(p[order] * (len(p) - np.arange(len(p)))).clip(max=1)
    return adjusted


def with_ratios(table: pd.DataFrame | Mapping[str, Any], name: str) -> pd.DataFrame:
    """A table of log ratios, with the ratios and their intervals added under `name`."""
    names = {"estimate": name, "lower": f"{name}_lower", "upper": f"{name}_upper"}
    with np.errstate(over="ignore"):
        return pd.DataFrame(dict(table) | {new: np.exp(np.asarray(table[old], float)) for old, new in names.items()})


def require_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise TrajmixError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
