"""Errors with heavy tails, so that outliers need not become a class."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import digamma, expit, gammaln

from trajmix.arrays import Array
from trajmix.errors import TrajmixError
from trajmix.families.family import Auxiliary, Information, LogDensity, Pointwise
from trajmix.families.special import between

MOST_DF = 1000.0  # indistinguishable from the normal


def _df(predictor: Array) -> Array:
    return 1 + (MOST_DF - 1) * expit(predictor)


SQUARED_SCALE = Auxiliary("variance", "squared scale", np.exp, np.log(0.35))
DF = Auxiliary("df", "degrees of freedom", _df, -5.0, between(1, MOST_DF), regular=(1.001, 0.9 * MOST_DF))


@dataclass(frozen=True)
class StudentT(Pointwise):
    """Student t errors. Unless `df` fixes them, the degrees of freedom are estimated, and shared by the classes."""

    df: float | None = None
    name = "student_t"
    continuous = True

    def __post_init__(self) -> None:
        if self.df is not None and not (isinstance(self.df, Real) and 1 <= self.df <= MOST_DF):
            raise TrajmixError(f"df must be from 1 to {MOST_DF:g}, not {self.df!r}. Leave it out to estimate it.")

    @property
    def auxiliaries(self) -> tuple[Auxiliary, ...]:  # type: ignore[override]
        return (SQUARED_SCALE, DF) if self.df is None else (SQUARED_SCALE,)

    def _degrees(self, predictors: Sequence[Array]) -> Array:
        return _df(predictors[2]) if self.df is None else np.full(1, float(self.df))

    def log_density(self, y: Array, predictors: Sequence[Array], given: Array) -> LogDensity:
        df, precision, residual = self._degrees(predictors), np.exp(-predictors[1]), y - predictors[0]
        squared = residual * residual * precision
        log_kernel, weight = np.log1p(squared / df), (df + 1) / (df + squared)
        constant = gammaln(0.5 * (df + 1)) - gammaln(0.5 * df) - 0.5 * (np.log(np.pi * df) + predictors[1])
        df_slope = (df - 1) * (MOST_DF - df) / (MOST_DF - 1)

        def other_slopes() -> list[Array]:
            by_scale = 0.5 * (weight * squared - 1)
            if self.df is not None:
                return [by_scale]
            by_df = 0.5 * (digamma(0.5 * (df + 1)) - digamma(0.5 * df) - log_kernel) + by_scale / df
            return [by_scale, by_df * df_slope]

        def curvature() -> Array:
            return weight * precision * (df - squared) / (df + squared)

        def information() -> Information:
            by_df = {(2, 2): 3.5 * (df_slope / (df * (df + 2))) ** 2} if self.df is None else {}
            return {(0, 0): weight * precision, (1, 1): 0.5 * df / (df + 2), **by_df}

        value = constant - 0.5 * (df + 1) * log_kernel
        return LogDensity(value, weight * residual * precision, curvature, other_slopes, information)

    def mean(self, predictors: Sequence[Array], given: Array) -> Array:
        return predictors[0]

    def draw(self, predictors: Sequence[Array], given: Array, rng: np.random.Generator) -> Array:
        errors = rng.standard_t(self._degrees(predictors), predictors[0].shape)
        return predictors[0] + np.exp(0.5 * predictors[1]) * errors
