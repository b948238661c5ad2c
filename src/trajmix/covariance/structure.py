"""The whole within-class covariance, Z G Z' + D R D + nugget, as one vector of parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.pattern import Derived, Pairs, Pattern
from trajmix.covariance.random_effects import NO_VARIANCE, RandomEffects
from trajmix.quantity import POSITIVE, Quantity

NEGLIGIBLE = 1e-4  # of the variance within a class
VANISHED = 1e-10  # on the standardised outcome
LEAST_SHARE = 1e-8  # of the variance within a class, for one wave's own


class Pieces(NamedTuple):
    """The parameter vector (..., size), cut along its last axis."""

    log_variance: Array
    pattern: Array
    log_nugget: Array
    random: Array


@dataclass(frozen=True)
class Covariance:
    pattern: Pattern
    by_wave: bool = False
    nugget: bool = False
    random: RandomEffects = RandomEffects()  # noqa: RUF009 - frozen

    @cached_property
    def variances(self) -> int:
        return len(self.pattern.schedule.waves) if self.by_wave else 1

    @cached_property
    def parts(self) -> tuple[str, ...]:
        """For each parameter, the name under which `by_class` frees it."""
        residual = ("variance",) * self.variances + ("correlation",) * self.pattern.size + ("variance",) * self.nugget
        return residual + self.random.parts

    @cached_property
    def residual_size(self) -> int:
        """How many parameters come before those of the random effects."""
        return self.variances + self.pattern.size + self.nugget

    @property
    def needs_waves(self) -> bool:
        return self.by_wave or self.pattern.needs_waves

    def cut(self, theta: Array) -> Pieces:
        variances, nugget, random = self.variances, self.residual_size - self.nugget, self.residual_size
        pieces = Pieces(
            theta[..., :variances], theta[..., variances:nugget], theta[..., nugget:random], theta[..., random:]
        )
        if not (self.by_wave and (self.nugget or self.random.count)):
            return pieces
        # The other sources let a wave's variance drift to zero, where solving with the errors alone loses all digits.
        least = np.log(LEAST_SHARE * self._within(pieces))[..., None]
        return pieces._replace(log_variance=np.maximum(pieces.log_variance, least))

    def _within(self, pieces: Pieces) -> Array:
        """The variance of a typical visit."""
        errors = np.exp(pieces.log_variance).mean(axis=-1) + np.exp(pieces.log_nugget).sum(axis=-1)
        return np.asarray(errors + (self.random.root(pieces.random) ** 2).sum(axis=(-1, -2)))

    def initial(self, variance: float) -> Array:
        """Weak correlation, and a total near `variance`."""
        random = 0.2 * variance * (self.random.count > 0)
        each = np.log((variance - random) / (1 + self.nugget))
        pieces = [each] * self.variances, self.pattern.initial(), [each] * self.nugget, self.random.initial(random)
        return np.concatenate(pieces)

    def describe(self, theta: Array, random_names: Sequence[str], random_basis: Array, unit: float) -> list[Quantity]:
        """The parameters for an outcome that was divided by `unit`."""
        pieces, (name, factor) = self.cut(theta), self.pattern.variance_unit
        # Classes that lie far apart make every variance small on the outcome's scale, so compare with the class's own.
        least = np.clip(NEGLIGIBLE * self._within(pieces), VANISHED, NO_VARIANCE)

        def variance(name: str, log_value: Array, factor: float = 1.0) -> Quantity:
            value = np.exp(log_value)
            return Quantity("variance", name, value * factor * unit**2, POSITIVE, value < least)

        name = f"{'process' if self.nugget else 'residual'} {name}"
        names = [f"{name} at {label}" for label in self.pattern.schedule.labels] if self.by_wave else [name]
        return [
            *(variance(name, pieces.log_variance[..., index], factor) for index, name in enumerate(names)),
            *([variance("nugget variance", pieces.log_nugget[..., 0])] if self.nugget else []),
            *self.pattern.describe(pieces.pattern),
            *(
                self.random.describe(pieces.random, random_names, random_basis, unit, least)
                if self.random.count
                else []
            ),
        ]


class Process:
    """The entries of D R D at fixed pairs of visits."""

    def __init__(self, covariance: Covariance, pairs: Pairs) -> None:
        self.covariance = covariance
        self.measure = covariance.pattern.measure(pairs)
        own = np.eye(covariance.variances)
        # (variances, pairs): log(sd * sd') is linear in the log variances.
        self.loading = own[:, pairs.wave].mean(axis=1) if covariance.by_wave else own

    def at(self, theta: Array) -> "ProcessValue":
        pieces = self.covariance.cut(theta)
        scale = np.exp(pieces.log_variance @ self.loading if self.covariance.by_wave else pieces.log_variance)
        correlation = self.covariance.pattern.correlation(pieces.pattern, self.measure)
        return ProcessValue(scale * correlation.value, scale, correlation.slope, self.loading)


class ProcessValue(NamedTuple):
    value: Array  # (..., pairs)
    scale: Array
    pattern_slope: Array
    loading: Array

    def slopes(self) -> Array:
        """Derivatives by the variances and the pattern, (..., parameters, pairs)."""
        by_variance = self.value[..., None, :] * self.loading
        return np.concatenate([by_variance, self.scale[..., None, :] * self.pattern_slope], axis=-2)

    def pull(self, by_value: Array) -> Array:
        """The gradient by the variances and the pattern, from a gradient by the entries."""
        if len(self.loading) == 1:
            by_variance = np.vecdot(by_value, self.value)[..., None]
        else:
            by_variance = (by_value * self.value) @ self.loading.T
        return np.concatenate([by_variance, np.matvec(self.pattern_slope, by_value * self.scale)], axis=-1)


class Dense:
    """The covariance matrices of subjects with equally many visits: time, wave (subjects, visits) and Z."""

    def __init__(self, covariance: Covariance, time: Array, wave: Index, random: Array) -> None:
        self.covariance = covariance
        self.random = random  # (subjects, visits, q); with q = 0 the random effects are left out
        self.shape = (*time.shape, time.shape[1])
        pairs = Pairs.within(time, wave)
        self.process = Process(covariance, pairs)
        self.diagonal = pairs.same.astype(float)

    def __call__(self, theta: Array) -> Array:
        """(..., subjects, visits, visits)."""
        return self._assemble(self.process.at(theta), theta)

    def derived(self, theta: Array) -> Derived:
        """The matrices, and their derivatives (..., parameters, subjects, visits, visits)."""
        pieces, process = self.covariance.cut(theta), self.process.at(theta)
        slopes = [process.slopes()]
        if self.covariance.nugget:
            slopes.append(np.exp(pieces.log_nugget)[..., None] * self.diagonal)
        if self.random.size:
            slopes.append(self._spread(self.covariance.random.slopes(pieces.random)))
        slope = np.concatenate(slopes, axis=-2)
        return Derived(self._assemble(process, theta), slope.reshape(*slope.shape[:-1], *self.shape))

    def _assemble(self, process: ProcessValue, theta: Array) -> Array:
        pieces, value = self.covariance.cut(theta), process.value
        if self.covariance.nugget:
            value = value + np.exp(pieces.log_nugget) * self.diagonal
        if self.random.size:
            root = self.covariance.random.root(pieces.random)
            value = value + self._spread(root @ root.mT)
        return value.reshape(*theta.shape[:-1], *self.shape)

    def _spread(self, matrix: Array) -> Array:
        """Z matrix Z', flattened."""
        return matrix.reshape(*matrix.shape[:-2], -1) @ self._products

    @cached_property
    def _products(self) -> Array:
        return np.einsum("sia,sjb->absij", self.random, self.random).reshape(-1, len(self.diagonal))
