"""Observations as a family sees them, and the way from a class's parameters to their predictors and back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trajmix.arrays import Array, Index, Mask
from trajmix.data.formula import Design
from trajmix.engine.layout import Derivatives, Want, accumulate, owned, project
from trajmix.engine.observations import Observations
from trajmix.families.family import Information, LogDensity, Pointwise, Predictor

GIVEN = "given"  # the key among `Observations.extras` of what a family reads on each row


@dataclass(frozen=True, eq=False)
class Standardisation:
    """The family's own parameters are origin + unit * local, or the exponential of that where `logged`."""

    origin: Array  # (size,)
    unit: Array
    logged: Mask

    def apply(self, local: Array) -> Array:
        natural = self.origin + self.unit * local
        return np.exp(natural, out=natural, where=self.logged) if self.logged.any() else natural

    def slopes(self, natural: Array) -> Array:
        return np.where(self.logged, natural, 1) * self.unit if self.logged.any() else self.unit


class Tally:
    """Derivatives by the family's own parameters, gathered tile by tile."""

    def __init__(self, standardisation: Standardisation, local: Array, want: Want) -> None:
        self.standardisation, self.natural = standardisation, standardisation.apply(local)
        self.gradient = np.zeros(local.shape)
        self.information = np.zeros((*local.shape, local.shape[-1])) if want is Want.INFORMATION else None

    def add(self, batch: slice, points: "Points", density: LogDensity, weight: Array) -> None:
        """For points that count `weight` (K, b, rows) times each."""
        points.pull(self.gradient[:, batch], [weight * slope for slope in density.slopes()])
        if self.information is not None:
            points.pull_information(self.information[:, batch], density.weights(), weight)

    def finish(self) -> Derivatives:
        slopes = self.standardisation.slopes(self.natural)
        if self.information is not None and (slopes != 1).any():
            self.information *= slopes[..., None] * slopes[..., None, :]
        return Derivatives(self.gradient * slopes, self.information)


@dataclass(frozen=True, eq=False)
class Points:
    family: Pointwise
    y: Array  # (D or 1, rows)
    predictors: Sequence[Predictor]
    given: Array  # (g, rows or 1)

    @classmethod
    def of(cls, family: Pointwise, observations: Observations, rows: Index | slice, y: Array) -> "Points":
        """These rows' designs, with the outcomes `y`."""
        designs = {name: transposed(design, rows)[None] for name, design in observations.extras.items()}
        curve = np.ascontiguousarray(observations.curve.values[observations.curve.row[rows]].T)[None]
        return cls(family, y, family.predictors(y, curve, designs), designs[GIVEN][0])

    def owned(self, owner: Index) -> "Points":
        """With the data set of each batch row."""
        if len(self.y) == 1:
            return self
        predictors = [one._replace(design=owned(one.design, owner)) for one in self.predictors]
        return replace(self, y=self.y[owner], predictors=predictors)

    def linear(self, natural: Array) -> list[Array]:
        """Each predictor (K, b, rows or 1), from the family's parameters (K, b, size)."""
        return [project(natural[..., columns], design) for columns, design in self.predictors]

    def log_density(self, linear: Sequence[Array]) -> LogDensity:
        return self.family.log_density(self.y, linear, self.given)

    def pull(self, gradient: Array, by_predictor: Sequence[Array]) -> None:
        """Add to `gradient` (K, b, size), from derivatives (K, b, rows) by the first predictors."""
        for (columns, design), slope in zip(self.predictors, by_predictor, strict=False):
            gradient[..., columns] += accumulate(_fitted_to(design, slope), design)

    def pull_information(self, information: Array, by_pair: Information, weight: Array) -> None:
        for (first, second), each in by_pair.items():
            (rows, left), (columns, right) = self.predictors[first], self.predictors[second]
            block = _cross_product(left, _fitted_to(left, weight * each), right)
            information[..., rows, columns] += block
            if first != second:
                information[..., columns, rows] += block.mT


def transposed(design: Design, rows: Index | slice) -> Array:
    """(columns, rows), or (columns, 1) if all rows are alike."""
    return np.ascontiguousarray((design.values if len(design.values) == 1 else design.values[design.row[rows]]).T)


def _fitted_to(design: Array, by_row: Array) -> Array:
    return by_row.sum(axis=-1, keepdims=True) if design.shape[-1] == 1 else by_row


def _cross_product(left: Array, weight: Array, right: Array) -> Array:
    """left diag(weight) right', (K, b, f, g), by whichever way needs the smaller temporary array."""
    (_, f, rows), g = left.shape, right.shape[1]
    if len(left) > 1 or g > weight.shape[0] * weight.shape[1] or not f:
        return (left * weight[:, :, None]) @ right.mT
    products = (left[0, :, None] * right[0]).reshape(1, f * g, rows)
    return accumulate(weight, products).reshape(*weight.shape[:2], f, g)
