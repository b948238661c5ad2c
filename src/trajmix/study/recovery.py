"""Holding a batch of fits against the truth: which fitted class is which, and what was estimated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index
from trajmix.data.formula import Coding
from trajmix.data.frames import quoted
from trajmix.engine.observations import Observations
from trajmix.errors import TrajmixError
from trajmix.inference.matching import best_order
from trajmix.model.dropout import DROPOUT
from trajmix.model.encoding import Encoding, unobserved
from trajmix.model.mixture import Mixture
from trajmix.model.response import Response, Shape
from trajmix.model.sample import Sample
from trajmix.model.tables import shares
from trajmix.quantity import PROBABILITY, Quantity
from trajmix.study.source import Source
from trajmix.study.stated import COVARIANCE_PARTS

MEAN_TIMES = 12  # the most times at which class means are recorded
OPTIMAL = "optimal"


@dataclass(frozen=True, eq=False)
class Estimands:
    """Every parameter of a mixture, with its proportions and its class means at the planned times."""

    mixture: Mixture
    visits: pd.DataFrame  # of one typical subject
    membership: Array  # (n, g)

    @classmethod
    def of(cls, sample: Sample, classes: int, visits: pd.DataFrame) -> Self:
        """With classes in the engine's order."""
        theta = np.zeros(sample.encoding.tying(classes).size)
        mixture = Mixture(sample.encoding, theta, tuple(range(classes)), tuple(range(classes)))
        return cls(mixture, visits, sample.problem.membership)

    @cached_property
    def _rows(self) -> dict[int, Observations]:
        """By the number of each outcome that is measured, which dropout is not."""
        return {number: unobserved(one, self.visits) for number, one in self.mixture.encoding.measured.items()}

    def __call__(self, theta: Array, order: Index | None = None) -> list[Quantity]:
        """Values (K, B). `order` (B or 1, K) is the class to put at each place."""
        mixture, local = self.mixture, self.mixture.local(theta)
        described = [one for one in mixture.describe(theta) if one[1].part != "membership" or self._has_covariates]
        for number, rows in self._rows.items():
            response = mixture.encoding.responses[number]
            described += [(response.shape.model.outcome, one) for one in _means(response, local[number], rows)]
        # The usual interval for a mean prior leaves out the sampling of its covariates, so none is given then.
        prior = shares(mixture, self.membership, theta).mean(axis=-1)
        described.append((None, Quantity("proportion", "proportion", prior, PROBABILITY, self._has_covariates)))
        plain = (None, mixture.encoding.model.measured[0].outcome) if len(self._rows) == 1 else (None,)
        named = [one if outcome in plain else replace(one, name=f"{outcome}: {one.name}") for outcome, one in described]
        return named if order is None else [_reordered(one, order, mixture.reference) for one in named]

    @property
    def _has_covariates(self) -> bool:
        return self.membership.shape[1] > 1


def _means(response: Response, local: Array, rows: Observations) -> list[Quantity]:
    with np.errstate(all="ignore"):
        means = response.means(local, rows, marginal=True)
    return [
        Quantity("mean", f"{_measure(category)} at {time:g}", one.value[..., visit], one.scale)
        for category, one in means.items()
        for visit, time in enumerate(rows.time)
    ]


def _measure(category: object) -> str:
    return "mean" if category is None else f"probability of {category:{'g' if isinstance(category, float) else ''}}"


def _reordered(quantity: Quantity, order: Index, reference: int) -> Quantity:
    def moved(values: Array) -> Array:
        return np.take_along_axis(np.broadcast_to(values, quantity.value.shape), order.T, axis=0)

    value = moved(quantity.value)
    if quantity.part == "membership":  # log odds are taken against the class that now stands first
        value = np.where(reference == order.T, 0, value)
        value -= value[reference].copy()
        value[reference] = np.nan
    return replace(quantity, value=value, on_boundary=moved(np.asarray(quantity.on_boundary, float)) > 0)


@dataclass(frozen=True, eq=False)
class Truth:
    """What one model's estimates should be, where the population has a parameter of the same meaning."""

    values: dict[tuple[str, str], Array]  # (K,) by part and term
    population: Encoding
    visits: pd.DataFrame
    align: str

    @classmethod
    def learn(cls, source: Source, trial: Sample, align: str) -> Self:
        """`trial` is the model on one data set from the source."""
        visits = source.typical_visits()
        visits = visits.iloc[np.unique(np.linspace(0, len(visits) - 1, MEAN_TIMES).round().astype(int))]
        mixture = replace(source.mixture, reference=0)
        true = Estimands(mixture, visits, source.resized(1).problem(source.typical_visits()).membership)
        values = {(one.part, one.name): one.value[:, 0] for one in true(mixture.theta[None])}
        values["proportion", "proportion"] = source.proportions
        if source.cohort.missed or np.any(source.cohort.dropout):  # a fit takes these absences for dropout too
            values = _without_hazard(values)
        truth, fitted = cls(values, mixture.encoding, visits, align), Estimands.of(trial, mixture.classes, visits)
        quantities = fitted(fitted.mixture.theta[None])
        known = zip(quantities, truth.of(quantities, trial.encoding), strict=True)
        orderable = [one.name for one, own in known if _are_distinct(own)]
        if align != OPTIMAL and align not in orderable:
            raise TrajmixError(
                f'Classes cannot be ordered by "{align}". Use "{OPTIMAL}", or a term that both models have and in '
                f"which all true classes differ: {quoted(orderable, 8)}."
            )
        return truth

    def of(self, quantities: Sequence[Quantity], fitted: Encoding) -> Array:
        """(quantities, K), NaN where the population has no counterpart.

        It depends on the data set, from which terms such as poly() and scale() learn their columns.
        """
        comparable, unknown = _comparable_parts(self.population, fitted), np.full(len(quantities[0].value), np.nan)
        values = {key: own for key, own in self.values.items() if comparable.get(key[0], comparable["family"])}
        if not _same_columns(_hazard(self.population), _hazard(fitted)):
            values = _without_hazard(values)
        return np.array([values.get((one.part, one.name), unknown) for one in quantities])

    def order(self, quantities: Sequence[Quantity], agreement: Array) -> Index:
        """(D, K): the fitted class for each true one. `agreement` is (D, true, fitted)."""
        if self.align == OPTIMAL:
            return np.array([best_order(own) for own in agreement])
        chosen = next(one for one in quantities if one.name == self.align and (one.part, one.name) in self.values)
        rank = self.values[chosen.part, chosen.name].argsort().argsort()
        return chosen.value.T.argsort(axis=1, kind="stable")[:, rank]


def _are_distinct(values: Array) -> bool:
    return bool(np.isfinite(values).all() and (np.diff(np.sort(values)) > 1e-7 * np.abs(values).max()).all())


def _comparable_parts(true: Encoding, fitted: Encoding) -> dict[str, bool]:
    """A straight line's slope does not estimate a parabola's linear term, nor one spline's weights another's.

    Nor does a variance that includes the random effects' estimate one that leaves them out. Parts that are not listed
    need the same outcome and family.
    """
    theirs = {one.shape.model.outcome: one.shape for one in true.responses}
    shapes = [one.shape for one in fitted.measured.values()]
    pairs = [(own, theirs[own.model.outcome]) for own in shapes if own.model.outcome in theirs]
    means = len(pairs) == len(shapes)
    family = means and all(own.model.distribution == other.model.distribution for own, other in pairs)
    curves = family and all(_same_columns(own.curves.codings, other.curves.codings) for own, other in pairs)
    sources = family and all(_same_sources_of_variance(*pair) for pair in pairs)
    membership = _same_columns([true.membership.coding], [fitted.membership.coding])
    parts = {"proportion": True, "membership": membership, "mean": means, "family": family}
    return parts | dict.fromkeys(["curve", "common"], curves) | dict.fromkeys(COVARIANCE_PARTS, sources)


def _without_hazard(values: dict[tuple[str, str], Array]) -> dict[tuple[str, str], Array]:
    return {(part, term): own for (part, term), own in values.items() if not term.startswith(f"{DROPOUT}: ")}


def _hazard(encoding: Encoding) -> list[Coding]:
    """The terms of its model for dropout."""
    shapes = (one.shape for one in encoding.responses if one.shape.model not in encoding.model.measured)
    return [coding for shape in shapes for coding in shape.curves.codings]


def _same_sources_of_variance(first: Shape, second: Shape) -> bool:
    random = ([] if shape.random is None else [shape.random.coding] for shape in (first, second))
    return first.model.nugget == second.model.nugget and _same_columns(*random)


def _same_columns(first: Sequence[Coding], second: Sequence[Coding]) -> bool:
    """The same terms, with the same knots, centres and scales."""
    names = [{name for coding in own for name in coding.names} for own in (first, second)]
    ours, theirs = ({key: state for coding in own for key, state in coding.state.items()} for own in (first, second))
    sizes = [{key: len(state) for key, state in own.items()} for own in (ours, theirs)]
    return names[0] == names[1] and sizes[0] == sizes[1] and all(_are_equal(ours[key], theirs[key]) for key in ours)


def _are_equal(first: Sequence[float], second: Sequence[float]) -> bool:
    return np.allclose(first, second, rtol=1e-9, atol=1e-9)
