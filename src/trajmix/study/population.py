"""A population to draw data from: any model with stated parameters, or a fitted one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat

from trajmix.arguments import require_count
from trajmix.arrays import Array, Index
from trajmix.data.codes import declare, suspect_codes
from trajmix.data.formula import columns_of
from trajmix.data.frames import quoted
from trajmix.data.limits import MAX_CLASSES
from trajmix.engine.problem import Problem
from trajmix.engine.starts import neutral_parameters
from trajmix.errors import TrajmixError
from trajmix.families.bernoulli import Bernoulli
from trajmix.families.bounded import BoundedNormal
from trajmix.families.family import Pointwise
from trajmix.families.labelled import Labelled
from trajmix.model.encoding import unobserved
from trajmix.model.mixture import Mixture
from trajmix.model.model import Model
from trajmix.model.response import Table
from trajmix.model.simulation import TRUE_CLASS, as_column
from trajmix.model.specification import Specification
from trajmix.model.tables import shares
from trajmix.study.cohort import WAVE, Cohort, require_sum_of_one
from trajmix.study.faults import Faults, Section
from trajmix.study.stated import MATRICES, solve

TEMPLATE_ROWS = 5000  # of the visits on which a stated model learns its levels and knots
CENSUS_SUBJECTS = 200_000  # over whom class shares that depend on covariates are averaged


class _Shares(Section):
    proportions: Annotated[list[PositiveFloat], Field(min_length=1, max_length=MAX_CLASSES)] | None = None


class Population:
    """A model with values for its parameters.

    Args:
        model: Any `Model`, or a fitted or loaded one, whose estimates then serve as the parameters.
        parameters: `coefficients`, with a row for each class; `proportions`, equal by default; `sd` or `variance`;
            `correlation` or `correlation_matrix`; `random_covariance`; or any part or term that `Fit.parameters`
            lists. A value is one number, or a list with an entry for each class. With several outcomes, each one's
            parameters go in a dictionary under its name.
    """

    def __init__(self, model: Any, /, **parameters: Any) -> None:
        self.fitted: Mixture | None = model if isinstance(model, Mixture) else getattr(model, "mixture", None)
        self.model: Specification = model if self.fitted is None else self.fitted.encoding.model
        self.parameters = parameters
        if not isinstance(self.model, Specification):
            raise TrajmixError(f"A population is a Model or a fitted one, not {type(model).__name__}.")
        if any(one.dropout is not None for one in self.model.measured):
            raise TrajmixError("A population cannot have a dropout model. Give the chance of dropout with the sample.")
        for one in self.model.outcomes:
            if taken := {one.id, *one.needs.outcome} & {one.wave or WAVE, TRUE_CLASS} or {one.time} & {TRUE_CLASS}:
                raise TrajmixError(f'Simulated data have a column "{min(taken)}" of their own. Use another name.')
        if self.fitted is not None and parameters:
            raise TrajmixError("A fitted model has its parameters already. To change them, state them all for a Model.")

    def __repr__(self) -> str:
        return f"<Population: {self.model.title}>"

    def simulate(self, subjects: int, *, seed: int = 0, **sample: Any) -> pd.DataFrame:
        """One data set in long form, with each subject's class in `true_class`. A missed visit has no outcome.

        Args:
            subjects: How many there are.
            seed: The same seed gives the same data.
            sample: `times` or `waves`, and any other key of a design's [sample] table.
        """
        require_count("seed", seed, 0)
        faults, source = Faults(), None
        cohort = Cohort.read({"subjects": subjects, **sample}, faults, "sample")
        with faults.under(""):
            source = self.source(cohort)
        faults.raise_any()
        assert source is not None
        return source.draw(np.random.default_rng(seed)).data(0)

    def source(self, cohort: Cohort) -> "Source":
        """This population as that cohort samples it."""
        faults, mixture = Faults(), self.fitted
        template = cohort.resized(max(50, TEMPLATE_ROWS // len(cohort.schedule)))
        visits = template.visits(self.model, np.random.default_rng(0))
        with faults.under("sample.covariates"):
            _require_columns(self.model, cohort, visits)
        if mixture is None:
            with faults.under("population.parameters"):
                mixture = self._solved(None if faults.found else visits)
        if mixture is not None and not faults.found:
            _check_cohort(Source(mixture, template), faults)
        faults.raise_any()
        assert mixture is not None
        return Source(mixture, cohort)

    def _solved(self, visits: pd.DataFrame | None) -> Mixture | None:
        faults, mixture = Faults(), None
        proportions = read_proportions(self.parameters, faults)
        rest = {name: value for name, value in self.parameters.items() if name != "proportions"}
        classes = len(proportions or ()) or _number_of_classes(rest)
        if proportions and (self.model.membership != "1" or "membership" in rest):
            faults.add("proportions", "The membership coefficients decide these. Give only those.")
        if self.model.membership == "1":
            log_shares = np.log(proportions or np.ones(classes))
            rest.setdefault("membership", log_shares - log_shares[0])
        if visits is not None:
            with faults.under(""):
                outcomes = {one.needs.outcome[0]: _stand_in(one, len(visits)) for one in self.model.outcomes}
                sample = self.model.sample(_without_codes(visits.assign(**outcomes)))
                sample.require_room_for(classes)
                mixture = solve(sample.encoding, neutral_parameters(sample.problem)[0], classes, rest)
        faults.raise_any()
        return mixture


def read_proportions(parameters: Mapping[str, Any], faults: Faults, key: str = "") -> list[float] | None:
    proportions = faults.read(_Shares, key, {"proportions": parameters.get("proportions")}).proportions
    if proportions is not None:
        require_sum_of_one(proportions, faults, f"{key}.proportions".lstrip("."))
    return proportions


def _number_of_classes(parameters: Mapping[str, Any]) -> int:
    """A list has an entry for each class, or one for all. The coefficients decide, where there are any."""
    if isinstance(rows := parameters.get("coefficients"), Sequence | np.ndarray):
        return max(1, len(rows))
    lists = [one for name, one in parameters.items() if np.iterable(one) and name not in MATRICES]
    return max([1, *(_number_of_classes(one) if isinstance(one, Mapping) else len(list(one)) for one in lists)])


def _stand_in(model: Model, rows: int) -> Any:
    """Any outcomes that the family accepts. They set only the scale on which the engine holds the parameters."""
    family, rng = model.distribution, np.random.default_rng(0)
    if isinstance(family, Labelled) or (isinstance(family, Bernoulli) and family.levels):
        if not family.levels:
            raise TrajmixError(f'List the categories: family = {{ name = "{family.name}", levels = [1, 2, 3] }}.')
        return pd.Index(family.levels).take(rng.integers(len(family.levels), size=rows))
    if isinstance(family, Pointwise) and not family.continuous:
        return rng.integers(2, size=rows)
    lower, upper = family.bounds if isinstance(family, BoundedNormal) else (0, 1)
    lower, upper = upper - 1 if np.isinf(lower) else lower, lower + 1 if np.isinf(upper) else upper
    return lower + (upper - lower) * rng.uniform(0.1, 0.9, rows)


def _without_codes(frame: pd.DataFrame) -> pd.DataFrame:
    """In simulated data, 99 is never a code for a missing value."""
    numbers = (column.to_numpy(float) for _, column in frame.items() if column.dtype.kind in "if")
    codes = [code for values in numbers for code in suspect_codes(values)]
    return declare(frame, keep=codes) if codes else frame


def _require_columns(model: Specification, cohort: Cohort, visits: pd.DataFrame) -> None:
    made = [(one.id, one.time, one.wave or WAVE, TRUE_CLASS, *one.needs.outcome) for one in model.outcomes]
    if taken := [name for name in cohort.covariates if any(name in own for own in made)]:
        raise TrajmixError(f"The data have {quoted(taken)} already. Give the covariate another name.")
    needed = [*(name for one in model.outcomes for name in one.needs.covariates), *columns_of(model.membership)]
    if lacking := [name for name in dict.fromkeys(needed) if name not in visits]:
        raise TrajmixError(
            f"The population's model uses {quoted(lacking)}. Say how each is drawn, as in "
            f'{lacking[0]} = {{ values = [0, 1] }}, or name the time column with time = "{lacking[0]}".'
        )


def _check_cohort(source: "Source", faults: Faults) -> None:
    dropout, mixture = source.cohort.dropout, source.mixture
    if isinstance(dropout, list) and len(dropout) != mixture.classes:
        faults.add("sample.dropout", f"Give one probability, or one for each of the {mixture.classes} classes.")
    if source.cohort.sizes == "fixed" and columns_of(source.model.membership):
        faults.add("sample.sizes", 'Covariates decide membership in this population, so sizes must be "random".')
    with faults.under("sample"):  # a fitted model knows only its own waves and levels
        visits = source.visits(np.random.default_rng(0))
        problem, ids = source.problem(visits), pd.Index(visits[source.model.id].unique())
        for response, rows in zip(mixture.encoding.responses, problem.observations, strict=True):
            if response.shape.model.distribution.correlated:
                response.check(rows, Table(visits, pd.Series(rows.y[0]), rows.curve, rows.counts, ids), fitting=False)


@dataclass(frozen=True, eq=False)
class Draws:
    """Data sets that share their visits."""

    visits: pd.DataFrame
    outcomes: pd.DataFrame  # each data set's rows in turn
    classes: Index  # (D, n): each subject's place in the population's order
    labels: pd.Index

    def __len__(self) -> int:
        return len(self.classes)

    def take(self, data_sets: range) -> Self:
        rows = slice(data_sets.start * len(self.visits), data_sets.stop * len(self.visits))
        return replace(self, outcomes=self.outcomes.iloc[rows], classes=self.classes[data_sets.start : data_sets.stop])

    def data(self, number: int) -> pd.DataFrame:
        outcomes = self.take(range(number, number + 1)).outcomes.set_axis(self.visits.index)
        true = self.labels[self.classes[number]].repeat(len(self.visits) // self.classes.shape[1])
        return _without_codes(pd.concat([self.visits, outcomes], axis=1).assign(**{TRUE_CLASS: true}))


@dataclass(frozen=True, eq=False)
class Source:
    """A population and the way it is sampled."""

    mixture: Mixture
    cohort: Cohort

    @property
    def model(self) -> Specification:
        return self.mixture.encoding.model

    @cached_property
    def proportions(self) -> Array:
        """(K,) in the population's order."""
        subjects = CENSUS_SUBJECTS if columns_of(self.model.membership) else 1
        census = self.cohort.model_copy(update={"subjects": subjects, "times": self.cohort.schedule[:1].tolist()})
        design = self.mixture.encoding.membership.design(census.visits(self.model, np.random.default_rng(0)))
        return shares(self.mixture, design.values[design.row], self.mixture.theta[None])[:, 0].mean(axis=1)

    def resized(self, subjects: int) -> Self:
        return replace(self, cohort=self.cohort.resized(subjects))

    def visits(self, rng: np.random.Generator) -> pd.DataFrame:
        return self._renumbered(self.cohort.visits(self.model, rng))

    def typical_visits(self) -> pd.DataFrame:
        return self._renumbered(self.cohort.typical_visits(self.model))

    def _renumbered(self, visits: pd.DataFrame) -> pd.DataFrame:
        """Waves count from the model's own first one."""
        shapes = [response.shape for response in self.mixture.encoding.responses]
        first = {shape.model.wave: shape.schedule.waves[0] for shape in shapes if shape.model.wave}
        return visits.assign(**{name: visits[name] - visits[name].min() + int(first[name]) for name in first})

    def problem(self, visits: pd.DataFrame) -> Problem:
        encoding, waves = self.mixture.encoding, len(self.cohort.schedule)
        counts, design = np.full(self.cohort.subjects, waves), encoding.membership.design(visits.iloc[::waves])
        observations = tuple(unobserved(response, visits, counts) for response in encoding.responses)
        return Problem(encoding.terms, observations, design.values[design.row])

    def draw(self, rng: np.random.Generator, data_sets: int = 1) -> Draws:
        """Several data sets at once only if the cohort is regular."""
        visits, mixture, order = self.visits(rng), self.mixture, np.array(self.mixture.order)
        fixed = None
        if self.cohort.sizes == "fixed":
            fixed = np.tile(order[self.cohort.fixed_classes(self.proportions)], (data_sets, 1))
        local = mixture.tying.local(mixture.theta[None])[:, 0]
        problem, classes = self.problem(visits).simulate(local, rng, data_sets, fixed)
        columns, places = {}, order.argsort()[classes]
        for response, rows in zip(mixture.encoding.responses, problem.observations, strict=True):
            each = pd.concat([pd.Series(response.decode(y, rows)) for y in rows.y], ignore_index=True)
            name, columns[name] = as_column(response.shape.model.outcome, each)
        outcomes = pd.DataFrame(columns)
        if not self.cohort.is_regular:
            outcomes = outcomes[self.cohort.attendance(places[0], rng)].reindex(outcomes.index)
        return Draws(visits, outcomes, places, mixture.index)
