"""Poisson counts with extra zeros."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, gammaln

from trajmix.arrays import Array
from trajmix.data.formula import columns_of
from trajmix.errors import TrajmixError
from trajmix.families.counts import Counts, poisson_counts
from trajmix.families.family import Auxiliary, Information, LogDensity
from trajmix.families.special import logistic
from trajmix.quantity import PROBABILITY


@dataclass(frozen=True)
class ZeroInflatedPoisson(Counts):
    """Each observation is an extra zero with log odds given by the terms of `inflation`, or else Poisson."""

    inflation: str = "1"
    name = "zero_inflated_poisson"
    auxiliaries = (Auxiliary("inflation", "inflation", expit, -1.5, PROBABILITY),)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.inflation, str):
            raise TrajmixError(f'inflation must be terms such as "1 + time", not {self.inflation!r}.')

    @property
    def formulas(self) -> Mapping[str, str]:
        return {"inflation": self.inflation}

    @property
    def columns(self) -> tuple[str, ...]:
        return *self.row_columns, *columns_of(self.inflation)

    def log_density(self, y: Array, predictors: Sequence[Array], given: Array) -> LogDensity:
        log_rate, log_odds = self.log_rate(predictors, given), predictors[1]
        rate, zero = np.exp(log_rate), y == 0
        chance, softplus = logistic(log_odds)
        # Written so that a huge rate cancels nowhere: a zero then has the probability of an extra one.
        counted = np.where(zero, expit(-log_odds - rate), 1)  # the probability that it is no extra zero
        extra, at_risk = 1 - counted, rate * counted

        def information() -> Information:
            return {(0, 0): at_risk, (1, 1): chance * (1 - chance)}

        value = np.where(zero, np.logaddexp(log_odds, -rate), y * log_rate - rate - gammaln(y + 1)) - softplus
        return LogDensity(
            value, y - at_risk, lambda: at_risk * (1 - rate * extra), lambda: [extra - chance], information
        )

    def mean(self, predictors: Sequence[Array], given: Array) -> Array:
        return super().mean(predictors, given) * expit(-predictors[1])

    def draw(self, predictors: Sequence[Array], given: Array, rng: np.random.Generator) -> Array:
        counts = poisson_counts(super().mean(predictors, given), rng)
        return counts * (rng.random(counts.shape) >= expit(predictors[1]))
