"""A binary outcome, with a logit link."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, logit

from trajmix.arrays import Array
from trajmix.data.formula_factors import Level
from trajmix.errors import TrajmixError
from trajmix.families.family import Fault, LogDensity, Pointwise
from trajmix.families.labelled import as_levels
from trajmix.families.special import logistic
from trajmix.quantity import PROBABILITY, Scale


@dataclass(frozen=True)
class Bernoulli(Pointwise):
    """An outcome of 0 or 1, or of two `levels`. The curve is the log odds of a 1, or of the second level."""

    levels: Sequence[Level] = field(default=(), kw_only=True)
    name = "bernoulli"
    often_labelled = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", as_levels(self.levels))
        if len(self.levels) not in (0, 2):
            raise TrajmixError(f"A Bernoulli outcome has two levels, with the event second, not {self.levels!r}.")

    def log_density(self, y: Array, predictors: Sequence[Array], given: Array) -> LogDensity:
        chance, softplus = logistic(predictors[0])
        return LogDensity(y * predictors[0] - softplus, y - chance, lambda: chance * (1 - chance))

    def mean(self, predictors: Sequence[Array], given: Array) -> Array:
        return expit(predictors[0])

    def draw(self, predictors: Sequence[Array], given: Array, rng: np.random.Generator) -> Array:
        return (rng.random(predictors[0].shape) < expit(predictors[0])).astype(float)

    def linked(self, y: Array, given: Array) -> Array:
        return logit(y.mean(keepdims=True))

    def mean_scale(self, given: Array) -> Scale:
        return PROBABILITY

    def faults(self, y: Array, given: Array) -> Iterator[Fault]:
        yield Fault(
            (y != 0) & (y != 1),
            "a Bernoulli outcome must be 0 or 1. Name two other codes with tm.families.Bernoulli(levels=[1, 2]) or "
            '--levels, or use family="ordinal" for more than two.',
        )
