"""Outcomes whose values are categories. The engine sees their places, and users see their labels."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from scipy.special import softmax

from trajmix.arrays import Array, Mask
from trajmix.data.formula import Design
from trajmix.data.formula_factors import Level
from trajmix.data.formula_values import as_level, listing
from trajmix.data.limits import MAX_CATEGORIES, check_limit
from trajmix.engine.observations import Observations
from trajmix.engine.points import GIVEN
from trajmix.engine.tying import Block, Sharing
from trajmix.errors import TrajmixError
from trajmix.families.family import Fault
from trajmix.families.labelled import Labelled
from trajmix.families.ordinal import Ordinal
from trajmix.model import family_response
from trajmix.model.family_response import FamilyResponse, level, nearest_wave, refuse
from trajmix.model.normal_response import curve_quantities
from trajmix.model.response import Shape, Table
from trajmix.quantity import PROBABILITY, Quantity

CERTAIN = 2e-5  # a probability this near to 0 or 1 is on the boundary


@dataclass(frozen=True, eq=False)
class LabelResponse(FamilyResponse):
    family: Labelled

    def encode(self, table: Table) -> Array:
        return places(self.family.levels, self.shape, table)

    def decode(self, y: Array, observations: Observations) -> Any:
        return labels_at(self.family.levels, y, ordered=isinstance(self.family, Ordinal))

    def observed(self, observations: Observations) -> Mapping[Hashable, Array]:
        return {label: (observations.y[0] == place) * 1.0 for place, label in enumerate(self.family.levels)}

    def means(self, local: Array, observations: Observations, *, marginal: bool) -> Mapping[Hashable, Quantity]:
        chances = zip(self.family.levels, self.density.means(observations, local, marginal=marginal), strict=True)
        return {label: Quantity("curve", self.shape.model.outcome, chance, PROBABILITY) for label, chance in chances}


@dataclass(frozen=True, eq=False)
class OrdinalResponse(LabelResponse):
    @classmethod
    def learn(cls, shape: Shape, table: Table) -> Self:
        family, dtype = cast(Ordinal, _with_levels(shape, table)), table.values.dtype
        stated = cast(Ordinal, shape.model.distribution).levels or getattr(dtype, "ordered", False)
        if not stated and len(family.levels) > 2 and any(isinstance(label, str) for label in family.levels):
            raise TrajmixError(
                f'"{shape.model.outcome}" holds labels ({listing(family.levels)}) whose order is not known. List them '
                'from lowest to highest in tm.families.Ordinal(levels=[...]) or --levels, or use family="categorical".'
            )
        y = places(family.levels, shape, table)
        curve = level(shape, table.curve, family.linked(y, np.empty(0))).centre
        return cls(shape, family, np.append(curve, np.log(np.diff(family.thresholds(y)))), 1.0, {})

    @property
    def own_parts(self) -> tuple[str, ...]:
        return ("threshold",) * (len(self.family.levels) - 2)

    def _describe_own(self, own: Array) -> Iterator[Quantity]:
        thresholds = np.moveaxis(own.cumsum(axis=-1), -1, 0)
        for (below, above), value in zip(pairwise(self.family.levels[1:]), thresholds, strict=True):
            yield Quantity("threshold", f"threshold between {below} and {above}", value)


@dataclass(frozen=True, eq=False)
class CategoricalResponse(LabelResponse):
    """With free probabilities at each wave, as in LCA, each wave has only the categories seen there."""

    at_waves: Array | None = None  # (waves, m) the curve's design, if it frees every wave and has no other term
    present: Mask | None = None  # (waves, categories)

    @classmethod
    def learn(cls, shape: Shape, table: Table) -> Self:
        family = _with_levels(shape, table)
        y, at_waves = places(family.levels, shape, table).astype(int), _wave_designs(shape, table)
        if at_waves is None:
            log_odds = np.log(np.bincount(y)[1:] / np.count_nonzero(y == 0))
            return cls(shape, family, level(shape, table.curve, log_odds[:, None]).centre.ravel(), 1.0, {})
        counts = np.zeros((len(at_waves), len(family.levels)))
        np.add.at(counts, (nearest_wave(shape, table.frame), y), 1)
        log_odds = np.log(counts.clip(1) / counts[:, :1].clip(1))[:, 1:]
        return cls(shape, family, np.linalg.solve(at_waves, log_odds).T.ravel(), 1.0, {}, 1, at_waves, counts > 0)

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        own = np.eye(len(self.family.levels) - 1)
        if self.at_waves is None or self.present is None:
            return tuple(
                replace(block, basis=np.kron(own, block.basis).astype(float)) for block in self.shape.curves.blocks
            )
        free = self.present & (self.present.cumsum(axis=1) > 1)  # a wave's first category is its reference
        directions = np.kron(own, np.linalg.inv(self.at_waves))[:, free[:, 1:].T.ravel()]
        return (Block(np.linalg.qr(directions)[0], Sharing.BY_CLASS),)

    def extras(self, frame: pd.DataFrame) -> Mapping[str, Design]:
        if self.present is None:
            return {GIVEN: Design(np.ones((1, len(self.family.levels))), np.zeros(len(frame), np.intp))}
        return {GIVEN: Design(self.present.astype(float), nearest_wave(self.shape, frame))}

    def check(self, observations: Observations, table: Table, *, fitting: bool) -> None:
        if self.present is not None and not fitting:
            unseen = ~self.present[observations.extras[GIVEN].row, observations.y[0].astype(int)]
            problem = "the fitted data never had that category at that wave. Recode or drop the row."
            refuse([Fault(unseen, problem)], self.shape, table)

    def _describe_curve(self, coefficients: Array) -> Iterable[Quantity]:
        first, *others = self.family.levels
        by_level = coefficients.reshape(*coefficients.shape[:2], len(others), -1)
        if self.at_waves is not None and self.present is not None:
            return self._probabilities(by_level @ self.at_waves.T, self.present.T)
        return [
            replace(quantity, name=f"{label} against {first}: {quantity.name}")
            for place, label in enumerate(others)
            for quantity in curve_quantities(self.shape, by_level[:, :, place])
        ]

    def _probabilities(self, log_odds: Array, present: Mask) -> Iterator[Quantity]:
        """From (K, B, categories - 1, waves)."""
        chances = softmax(np.where(present, np.insert(log_odds, 0, 0, axis=2), -np.inf), axis=2)
        for wave, place in np.argwhere((present & (present.sum(axis=0) > 1)).T):
            name, chance = (
                f"P({self.family.levels[place]}) at {self.shape.schedule.labels[wave]}",
                chances[..., place, wave],
            )
            yield Quantity("curve", name, chance, PROBABILITY, np.minimum(chance, 1 - chance) < CERTAIN)


def _with_levels(shape: Shape, table: Table) -> Labelled:
    """The categories that occur: in the family's order, or else a pandas categorical's, or else sorted."""
    family, dtype, seen = cast(Labelled, shape.model.distribution), table.values.dtype, table.values.unique()
    family_response.require_suitable_design(shape, table)
    family_response.require_variation(shape, table)
    remedy = "Merge some, or use a family for numbers."
    check_limit(len(seen), MAX_CATEGORIES, f'categories of "{shape.model.outcome}"', remedy)
    present: set[Level] = set(map(as_level, seen))
    order = family.levels or map(as_level, getattr(dtype, "categories", ()))
    levels = [label for label in order if label in present]
    if not levels:
        levels = list(family.levels) or sorted(present, key=lambda label: (isinstance(label, str), label))
    return replace(family, levels=tuple(levels))


def places(levels: Sequence[Level], shape: Shape, table: Table) -> Array:
    codes, seen = pd.factorize(table.values)
    place = {label: number for number, label in enumerate(levels)}
    y = np.array([place.get(as_level(value), -1) for value in seen], float)[codes]
    refuse([Fault(y < 0, f"the model's categories are {listing(levels)}. Recode or drop the row.")], shape, table)
    return y


def labels_at(levels: Sequence[Level], y: Array, *, ordered: bool = False) -> Any:
    """The inverse of `places`."""
    labels = pd.Index(levels)
    if labels.dtype.kind in "ifb":
        return labels.to_numpy()[y.astype(int)]
    return pd.Categorical.from_codes(y.astype(int), labels, ordered=ordered)


def _wave_designs(shape: Shape, table: Table) -> Array | None:
    curves, design, waves = shape.curves, table.curve, len(shape.schedule.waves)
    if len(curves.codings) > 1 or not curves.own[0].levels or design.values.shape != (waves, waves):
        return None
    wave, row = nearest_wave(shape, table.frame), np.zeros(waves, np.intp)
    row[wave] = design.row
    return design.values[row] if (row[wave] == design.row).all() else None
