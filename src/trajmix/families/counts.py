"""What the families of counts share: a log link and an exposure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from trajmix.arrays import Array
from trajmix.errors import TrajmixError
from trajmix.families.family import Fault, Pointwise
from trajmix.quantity import POSITIVE, Scale

LARGEST_RATE = 1e15  # that the random generator takes


@dataclass(frozen=True)
class Counts(Pointwise):
    """`exposure` names a column of time at risk. The curve is the log of the rate for one unit of it."""

    exposure: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.exposure, str | None):
            raise TrajmixError(f"exposure must be the name of a column, not {self.exposure!r}.")

    @property
    def row_columns(self) -> tuple[str, ...]:
        return () if self.exposure is None else (self.exposure,)

    def log_rate(self, predictors: Sequence[Array], given: Array) -> Array:
        return predictors[0] if self.exposure is None else predictors[0] + np.log(given[0])

    def mean(self, predictors: Sequence[Array], given: Array) -> Array:
        return np.exp(self.log_rate(predictors, given))

    def linked(self, y: Array, given: Array) -> Array:
        return np.log(y.mean(keepdims=True) / (1 if self.exposure is None else given[0].mean()))

    def mean_scale(self, given: Array) -> Scale:
        return POSITIVE

    def faults(self, y: Array, given: Array) -> Iterator[Fault]:
        for column in self.row_columns:
            yield Fault(given[0] <= 0, "an exposure must be positive. Correct it, or drop the row.", column)
        yield Fault(y < 0, "a count cannot be negative. Correct it, or declare it a missing-value code.")
        yield Fault(y % 1 != 0, "a count must be a whole number. For a rate, model the count and give its exposure=.")


def poisson_counts(rate: Array, rng: np.random.Generator) -> Array:
    return rng.poisson(rate.clip(max=LARGEST_RATE)).astype(float)
