"""Successes out of a known number of trials, with a logit link."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import expit, gammaln, logit

from trajmix.arrays import Array
from trajmix.errors import TrajmixError
from trajmix.families.family import Fault, LogDensity, Pointwise
from trajmix.families.special import between, logistic
from trajmix.quantity import Scale


@dataclass(frozen=True)
class Binomial(Pointwise):
    """`trials` is one number for all rows, or the name of a column. The curve is the log odds of a success."""

    trials: int | str = 0
    name = "binomial"

    def __post_init__(self) -> None:
        if isinstance(self.trials, str):
            return
        if not (isinstance(self.trials, Real) and self.trials >= 1 and self.trials % 1 == 0):
            raise TrajmixError(
                "A binomial outcome needs its number of trials, as a positive whole number or a column: "
                'tm.families.Binomial(trials=7) or Binomial(trials="days"), or --trials on the command line.'
            )
        object.__setattr__(self, "trials", int(self.trials))

    @property
    def row_columns(self) -> tuple[str, ...]:
        return (self.trials,) if isinstance(self.trials, str) else ()

    def _trials(self, given: Array) -> Array:
        return given[0] if isinstance(self.trials, str) else np.full(1, float(self.trials))

    def log_density(self, y: Array, predictors: Sequence[Array], given: Array) -> LogDensity:
        trials, (chance, softplus) = self._trials(given), logistic(predictors[0])
        ways = gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)
        expected = trials * chance
        return LogDensity(y * predictors[0] - trials * softplus + ways, y - expected, lambda: expected * (1 - chance))

    def mean(self, predictors: Sequence[Array], given: Array) -> Array:
        return self._trials(given) * expit(predictors[0])

    def draw(self, predictors: Sequence[Array], given: Array, rng: np.random.Generator) -> Array:
        return rng.binomial(self._trials(given).astype(int), expit(predictors[0])).astype(float)

    def linked(self, y: Array, given: Array) -> Array:
        return logit((y.mean(keepdims=True) / self._trials(given).mean()).clip(max=1 - 1e-6))

    def mean_scale(self, given: Array) -> Scale:
        return between(0, self._trials(given))

    def faults(self, y: Array, given: Array) -> Iterator[Fault]:
        trials = self._trials(given)
        for column in self.row_columns:
            problem = "the number of trials must be a positive whole number. Correct it, or drop the row."
            yield Fault((trials < 1) | (trials % 1 != 0), problem, column)
        yield Fault(
            (y < 0) | (y % 1 != 0), 'successes must be whole numbers from 0. For a proportion, use family="beta".'
        )
        yield Fault(y > trials, f"there cannot be more successes than trials ({self.trials}). Correct one of them.")
