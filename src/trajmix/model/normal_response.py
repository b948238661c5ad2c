"""A Gaussian outcome: standardised on the way in, and reported in the user's units."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from trajmix.arrays import Array
from trajmix.covariance import PATTERNS
from trajmix.covariance.random_effects import RandomEffects
from trajmix.covariance.structure import Covariance
from trajmix.data.formula import Design
from trajmix.engine.normal import Normal
from trajmix.engine.observations import Observations
from trajmix.engine.tying import Block
from trajmix.errors import TrajmixError
from trajmix.model import covariance_checks
from trajmix.model.response import Shape, Table
from trajmix.quantity import Quantity


@dataclass(frozen=True, eq=False)
class Scaling:
    """The engine's outcome is (y - X centre) / unit: the residual of a least-squares fit, with variance one."""

    centre: Array  # (m,)
    unit: float

    @classmethod
    def learn(cls, shape: Shape, curve: Design, y: Array) -> "Scaling":
        name, span = shape.model.outcome, shape.curves.universal
        if y.min() == y.max():
            raise TrajmixError(f'"{name}" is {y[0]:g} on every row, so there is nothing to model. Check the column.')
        fitted, residual = np.zeros(len(span)), y
        for _ in range(2):  # the second pass mends the rounding of the first, which a large mean makes visible
            fitted += np.bincount(curve.row, residual, len(curve.values)) @ curve.values / len(y)
            residual = y - (curve.values @ fitted)[curve.row]
        peak = np.abs(residual).max()
        if peak <= 1e-12 * np.abs(y).max():
            raise TrajmixError(f'The formula reproduces "{name}" exactly, leaving no variance. Check both for a slip.')
        return cls(span @ (span.T @ fitted), float(peak * np.sqrt(np.mean((residual / peak) ** 2))))

    def encode(self, y: Array, curve: Design) -> Array:
        return (y - (curve.values @ self.centre)[curve.row]) / self.unit

    def decode(self, y: Array, curve: Design) -> Array:
        return y * self.unit + (curve.values @ self.centre)[curve.row]

    def coefficients(self, local: Array) -> Array:
        """(K, B, m) in the outcome's units."""
        return self.centre + self.unit * local[..., : len(self.centre)]


def random_effects(shape: Shape) -> RandomEffects:
    count, model = 0 if shape.random is None else len(shape.random.names), shape.model
    return RandomEffects(count, model.random_covariance == "diagonal", "random_scale" in model.by_class)


def curve_quantities(shape: Shape, coefficients: Array) -> list[Quantity]:
    """The user's terms, from coefficients (K, B, m) of the engine's columns."""
    values, common = shape.curves.coefficients(coefficients), shape.curves.common_names
    names = enumerate(shape.curves.basis.names)
    return [Quantity("common" if name in common else "curve", name, values[..., index]) for index, name in names]


@dataclass(frozen=True, eq=False)
class NormalResponse:
    shape: Shape
    scaling: Scaling

    @classmethod
    def learn(cls, shape: Shape, table: Table) -> "NormalResponse":
        covariance_checks.require_suitable_schedule(shape)
        return cls(shape, Scaling.learn(shape, table.curve, table.values.to_numpy(float)))

    @cached_property
    def density(self) -> Normal:
        model, schedule = self.shape.model, self.shape.schedule
        if model.variance == "by_time":  # the engine then works with the matrix of all the waves
            schedule = replace(schedule, span=max(schedule.span, len(schedule.waves)))
        pattern = PATTERNS[model.correlation](schedule)
        return Normal(Covariance(pattern, model.variance == "by_time", model.nugget, random_effects(self.shape)))

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.shape.curves.blocks

    def encode(self, table: Table) -> Array:
        return self.scaling.encode(table.values.to_numpy(float), table.curve)

    def extras(self, frame: pd.DataFrame) -> Mapping[str, Design]:
        return {}

    def decode(self, y: Array, observations: Observations) -> Array:
        return self.scaling.decode(y, observations.curve)

    def check(self, observations: Observations, table: Table, *, fitting: bool) -> None:
        covariance_checks.require_suitable_rows(self.shape, self.density.covariance, observations, table)
        if fitting:
            covariance_checks.require_spread(self.shape, self.density.covariance, observations, table)
            covariance_checks.require_identified(self.shape, self.density.covariance, observations)

    def jacobian(self, observations: Observations) -> Array:
        return -np.log(self.scaling.unit) * observations.counts

    def describe(self, local: Array) -> list[Quantity]:
        random, theta = self.shape.random, local[..., len(self.scaling.centre) :]
        names, loadings = ((), np.empty((0, 0))) if random is None else (random.names, random.basis.loadings)
        spread = self.density.covariance.describe(theta, names, loadings, self.scaling.unit)
        return [*curve_quantities(self.shape, self.scaling.coefficients(local)), *spread]

    def observed(self, observations: Observations) -> Mapping[Hashable, Array]:
        return {None: self.decode(observations.y[0], observations)}

    def means(self, local: Array, observations: Observations, *, marginal: bool) -> Mapping[Hashable, Quantity]:
        means = (self.scaling.coefficients(local) @ observations.curve.values.T)[..., observations.curve.row]
        return {None: Quantity("curve", self.shape.model.outcome, means)}
