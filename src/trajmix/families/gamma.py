"""Positive outcomes whose spread grows with their mean, with a log link."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

from trajmix.arrays import Array
from trajmix.families.family import Auxiliary, Fault, Information, LogDensity, Pointwise
from trajmix.families.special import rough_trigamma
from trajmix.quantity import POSITIVE, Scale


def not_positive(y: Array, family: str) -> Fault:
    return Fault(
        y <= 0, f"{family} outcome must be above 0. For a heap at zero, use the censored_normal family with lower=0."
    )


@dataclass(frozen=True)
class Gamma(Pointwise):
    """The curve is the log of the mean, and the variance is mean ** 2 / shape."""

    name = "gamma"
    continuous = True
    auxiliaries = (Auxiliary("variance", "shape", lambda predictor: np.exp(-predictor), np.log(0.5)),)

    def shape(self, predictors: Sequence[Array]) -> Array:
        return np.exp(-predictors[1])

    def log_density(self, y: Array, predictors: Sequence[Array], given: Array) -> LogDensity:
        shape, log_y = self.shape(predictors), np.log(y)
        log_ratio = log_y - predictors[0]
        excess = np.expm1(log_ratio)
        kernel, own = log_ratio - excess, len(self.auxiliaries)

        def by_shape() -> list[Array]:
            return [shape * (digamma(shape) - np.log(shape) - kernel)][:own]

        def information() -> Information:
            return {(0, 0): shape} | ({(1, 1): shape * (shape * rough_trigamma(shape) - 1)} if own else {})

        value = shape * kernel + (shape * (np.log(shape) - 1) - gammaln(shape) - log_y)
        return LogDensity(value, shape * excess, lambda: shape * (1 + excess), by_shape, information)

    def mean(self, predictors: Sequence[Array], given: Array) -> Array:
        return np.exp(predictors[0])

    def draw(self, predictors: Sequence[Array], given: Array, rng: np.random.Generator) -> Array:
        shape = self.shape(predictors)
        return rng.gamma(shape, np.exp(predictors[0]) / shape).clip(1e-300)

    def linked(self, y: Array, given: Array) -> Array:
        return np.log(y)

    def mean_scale(self, given: Array) -> Scale:
        return POSITIVE

    def faults(self, y: Array, given: Array) -> Iterator[Fault]:
        yield not_positive(y, "a gamma or exponential")


@dataclass(frozen=True)
class Exponential(Gamma):
    """The gamma distribution with shape 1."""

    name = "exponential"
    auxiliaries = ()  # type: ignore[assignment]

    def shape(self, predictors: Sequence[Array]) -> Array:
        return np.ones(1)
