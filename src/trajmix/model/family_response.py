"""An outcome whose observations are independent, given the class and any random effects."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index
from trajmix.data.basis import side_by_side
from trajmix.data.formula import Design
from trajmix.data.limits import check_limit
from trajmix.engine.independent import NODES, Independent, given_of
from trajmix.engine.observations import Observations
from trajmix.engine.points import GIVEN, Standardisation
from trajmix.engine.tying import Block
from trajmix.errors import TrajmixError
from trajmix.families.family import Auxiliary, Fault, Pointwise
from trajmix.model import covariance_checks
from trajmix.model.normal_response import Scaling, curve_quantities, random_effects
from trajmix.model.response import Shape, Table
from trajmix.model.terms import Terms
from trajmix.quantity import Quantity


@dataclass(frozen=True, eq=False)
class FamilyResponse:
    """The outcome enters the engine as it is. Its parameters are standardised instead."""

    shape: Shape
    family: Pointwise
    centre: Array  # the curve's coefficients, and then the family's own parameters, where the engine's are zero
    unit: float  # of the curve and the random effects
    formulas: Mapping[str, Terms]  # of the auxiliaries that have one
    accuracy: int = 1  # of the quadrature

    @classmethod
    def learn(cls, shape: Shape, table: Table) -> Self:
        family, y = cast(Pointwise, shape.model.distribution), _numbers(shape, table)
        require_suitable_design(shape, table)
        given = table.frame[list(family.row_columns)].to_numpy(float).T
        refuse(family.faults(y, given), shape, table)
        require_variation(shape, table)
        linked = family.linked(y, given)
        scaling = Scaling.learn(shape, table.curve, linked) if family.continuous else level(shape, table.curve, linked)
        learned = {
            part: Terms.learn(text, table.frame, part, copies=table.copies) for part, text in family.formulas.items()
        }
        centre = [scaling.centre]
        for auxiliary in family.auxiliaries:
            start = auxiliary.start + 2 * np.log(scaling.unit) * (auxiliary.part == "variance")
            own = _mean_row(learned[auxiliary.part][1]) if auxiliary.part in learned else 1
            centre.append(start * own * np.ones(max(np.size(own), len(_wave_labels(shape, auxiliary)))))
        return cls(shape, family, np.concatenate(centre), scaling.unit, {part: one[0] for part, one in learned.items()})

    @property
    def own_parts(self) -> tuple[str, ...]:
        return tuple(auxiliary.part for auxiliary in self.family.auxiliaries for _ in self._names(auxiliary))

    @property
    def curve_size(self) -> int:
        return len(self.centre) - len(self.own_parts)

    @cached_property
    def density(self) -> Independent:
        random = random_effects(self.shape)
        parts = np.array(("curve",) * self.curve_size + self.own_parts + random.parts)
        origin = np.append(self.centre, np.zeros(len(random.parts)))
        unit = np.where((parts == "curve") | (parts == "random"), self.unit, 1.0)
        standardisation = Standardisation(origin, unit, parts == "threshold")
        return Independent(self.family, self.own_parts, standardisation, random, self.accuracy)

    def at_accuracy(self, accuracy: int) -> Self:
        return replace(self, accuracy=accuracy)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.shape.curves.blocks

    def encode(self, table: Table) -> Array:
        return _numbers(self.shape, table)

    def extras(self, frame: pd.DataFrame) -> Mapping[str, Design]:
        columns = [pd.factorize(frame[name].to_numpy(float)) for name in self.family.row_columns]
        given = [Design(values[:, None], row) for row, values in columns] or [_constant(len(frame), 0)]
        return {GIVEN: side_by_side(given)} | {one.part: self._design(one, frame) for one in self.family.auxiliaries}

    def _design(self, auxiliary: Auxiliary, frame: pd.DataFrame) -> Design:
        if auxiliary.part in self.formulas:
            return self.formulas[auxiliary.part].design(frame)
        waves = len(_wave_labels(self.shape, auxiliary))
        return Design(np.eye(waves), nearest_wave(self.shape, frame)) if waves else _constant(len(frame), 1)

    def decode(self, y: Array, observations: Observations) -> Any:
        return y

    def check(self, observations: Observations, table: Table, *, fitting: bool) -> None:
        if not fitting:  # `learn` has seen the others
            refuse(self.family.faults(observations.y[0], given_of(observations)), self.shape, table)
        if self.shape.model.variance == "by_time":
            require_known_waves(self.shape, observations, table)

    def jacobian(self, observations: Observations) -> Array:
        return np.zeros(len(observations.counts))

    def describe(self, local: Array) -> list[Quantity]:
        curve, own, _ = np.split(self.density.standardisation.apply(local), [self.curve_size, len(self.centre)], -1)
        found = [*self._describe_curve(curve), *self._describe_own(own)]
        if (random := self.shape.random) is not None:
            theta = local[..., len(self.centre) :]
            found += self.density.random.describe(theta, random.names, random.basis.loadings, self.unit)
        return found

    def _describe_curve(self, coefficients: Array) -> Iterable[Quantity]:
        return curve_quantities(self.shape, coefficients)

    def _describe_own(self, own: Array) -> Iterator[Quantity]:
        for auxiliary in self.family.auxiliaries:
            part, names = auxiliary.part, self._names(auxiliary)
            values = own[..., np.array(self.own_parts) == part]
            if part in self.formulas:
                terms = values @ self.formulas[part].basis.loadings.T
                yield from (Quantity(part, name, terms[..., index]) for index, name in enumerate(names))
                continue
            for name, value in zip(names, np.moveaxis(auxiliary.natural(values), -1, 0), strict=True):
                regular = (auxiliary.regular[0] < value) & (value < auxiliary.regular[1])
                yield Quantity(part, name, value, auxiliary.scale, ~regular)

    def _names(self, auxiliary: Auxiliary) -> list[str]:
        if auxiliary.part in self.formulas:
            return [f"{auxiliary.name} log odds: {term}" for term in self.formulas[auxiliary.part].names]
        return [f"{auxiliary.name} at {label}" for label in _wave_labels(self.shape, auxiliary)] or [auxiliary.name]

    def observed(self, observations: Observations) -> Mapping[Hashable, Array]:
        return {None: observations.y[0]}

    def means(self, local: Array, observations: Observations, *, marginal: bool) -> Mapping[Hashable, Quantity]:
        means, scale = self.density.means(observations, local, marginal=marginal), self.family.mean_scale
        return {None: Quantity("curve", self.shape.model.outcome, means[0], scale(given_of(observations)))}


def level(shape: Shape, curve: Design, value: Array) -> Scaling:
    """The curve nearest to a constant, among those that every class can take."""
    span = shape.curves.universal
    return Scaling(value * (span @ (span.T @ _mean_row(curve))), 1.0)


def nearest_wave(shape: Shape, frame: pd.DataFrame) -> Index:
    waves = np.array(shape.schedule.waves)
    return np.searchsorted((waves[1:] + waves[:-1]) / 2, frame[shape.model.wave or shape.model.time].to_numpy(float))


def refuse(faults: Iterable[Fault], shape: Shape, table: Table) -> None:
    for rows, problem, column in faults:
        if rows.any():
            row, values = int(rows.argmax()), table.values if column is None else table.frame[column]
            value = f"{values.iloc[row]:.10g}" if values.dtype.kind == "f" else repr(values.iloc[row])
            raise TrajmixError(f'"{column or shape.model.outcome}" is {value} for {table.whose(row)}, but {problem}')


def require_known_waves(shape: Shape, observations: Observations, table: Table) -> None:
    problem = f"the fitted model's waves are {', '.join(shape.schedule.labels[:30])}. Drop or recode the row."
    refuse([Fault(observations.wave < 0, problem, shape.model.wave or shape.model.time)], shape, table)


def require_variation(shape: Shape, table: Table) -> None:
    if (table.values == table.values.iloc[0]).all():
        raise TrajmixError(
            f'"{shape.model.outcome}" is {table.values.iloc[0]} on every row, so there is nothing to model. '
            "Check the column."
        )


def require_suitable_design(shape: Shape, table: Table) -> None:
    covariance_checks.require_suitable_schedule(shape)
    if shape.random is None:
        return
    count, name = len(shape.random.names), shape.model.distribution.name
    check_limit(count, max(NODES), f"random effects on a {name} outcome", "Keep the intercept and a slope.")
    if table.counts.max() <= count:
        raise TrajmixError(
            f'random="{shape.model.random}" is not identified, as no subject has more than {table.counts.max()} '
            f'values of "{shape.model.outcome}". Use fewer random effects, or none.'
        )


def _numbers(shape: Shape, table: Table) -> Array:
    problem = "the fitted outcome was a number. Recode it as in the data of the fit."
    refuse([Fault(np.full(len(table.values), table.values.dtype.kind != "f"), problem)], shape, table)
    return table.values.to_numpy(float)


def _wave_labels(shape: Shape, auxiliary: Auxiliary) -> list[str]:
    return shape.schedule.labels if auxiliary.part == "variance" and shape.model.variance == "by_time" else []


def _mean_row(design: Design) -> Array:
    return np.bincount(design.row, minlength=len(design.values)) @ design.values / len(design.row)


def _constant(rows: int, columns: int) -> Design:
    return Design(np.ones((1, columns)), np.zeros(rows, np.intp))
