"""A population to draw data from: any model with stated parameters, or a fitted one."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat

from trajmix.arguments import require_count
from trajmix.data.formula import columns_of
from trajmix.data.frames import quoted
from trajmix.data.limits import MAX_CLASSES
from trajmix.engine.starts import neutral_parameters
from trajmix.errors import TrajmixError
from trajmix.families.bernoulli import Bernoulli
from trajmix.families.bounded import BoundedNormal
from trajmix.families.family import Pointwise
from trajmix.families.labelled import Labelled
from trajmix.model.mixture import Mixture
from trajmix.model.model import Model
from trajmix.model.response import Table
from trajmix.model.simulation import TRUE_CLASS
from trajmix.model.specification import Specification
from trajmix.study.cohort import WAVE, Cohort, require_sum_of_one
from trajmix.study.faults import Faults, Section
from trajmix.study.source import Source, without_codes
from trajmix.study.stated import MATRICES, solve

TEMPLATE_ROWS = 5000  # of the visits on which a stated model learns its levels and knots


class _Shares(Section):
    proportions: Annotated[list[PositiveFloat], Field(min_length=1, max_length=MAX_CLASSES)] | None = None


class Population:
    """A model with values for its parameters.

    Args:
        model: Any `Model`, or a fitted or loaded one, whose estimates then serve as the parameters.
        parameters: `coefficients`, with a row for each class; `proportions`, equal by default; `sd` or `variance`;
            `correlation` or `correlation_matrix`; `random_covariance`; or any part or term that `Fit.parameters`
            lists. A value is one number, or a list with an entry for each class. With several outcomes, each one's
            parameters go in a dictionary under its name, and those of a dropout model go under `dropout`.
    """

    def __init__(self, model: Any, /, **parameters: Any) -> None:
        self.fitted: Mixture | None = model if isinstance(model, Mixture) else getattr(model, "mixture", None)
        self.model: Specification = model if self.fitted is None else self.fitted.encoding.model
        self.parameters = parameters
        if not isinstance(self.model, Specification):
            raise TrajmixError(f"A population is a Model or a fitted one, not {type(model).__name__}.")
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

    def source(self, cohort: Cohort) -> Source:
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
                outcomes = {one.needs.outcome[0]: _stand_in(one, len(visits)) for one in self.model.measured}
                sample = self.model.sample(without_codes(_with_dropouts(self.model, visits.assign(**outcomes))))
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


def _with_dropouts(model: Specification, data: pd.DataFrame) -> pd.DataFrame:
    """A dropout model cannot be set up unless some drop out: here, every other subject before the last visit."""
    leaving = ~data.duplicated(model.id, keep="last") & (data[model.id] % 2 == 0)
    return data if model.outcomes == model.measured else data[~leaving]


def _require_columns(model: Specification, cohort: Cohort, visits: pd.DataFrame) -> None:
    made = [(one.id, one.time, one.wave or WAVE, TRUE_CLASS, *one.needs.outcome) for one in model.outcomes]
    if taken := [name for name in cohort.covariates if any(name in own for own in made)]:
        raise TrajmixError(f"The data have {quoted(taken)} already. Give the covariate another name.")
    needed = [*(name for one in model.measured for name in one.needs.covariates), *columns_of(model.membership)]
    if lacking := [name for name in dict.fromkeys(needed) if name not in visits]:
        raise TrajmixError(
            f"The population's model uses {quoted(lacking)}. Say how each is drawn, as in "
            f'{lacking[0]} = {{ values = [0, 1] }}, or name the time column with time = "{lacking[0]}".'
        )


def _check_cohort(source: Source, faults: Faults) -> None:
    dropout, mixture = source.cohort.dropout, source.mixture
    if isinstance(dropout, list) and len(dropout) != mixture.classes:
        faults.add("sample.dropout", f"Give one probability, or one for each of the {mixture.classes} classes.")
    if source.cohort.sizes == "fixed" and columns_of(source.model.membership):
        faults.add("sample.sizes", 'Covariates decide membership in this population, so sizes must be "random".')
    with faults.under("sample"):  # a fitted model knows only its own waves and levels
        visits = source.visits(np.random.default_rng(0))
        problem, ids = source.problem(visits), pd.Index(visits[source.model.id].unique())
        for response, rows in zip(mixture.encoding.measured.values(), problem.observations, strict=True):
            if response.shape.model.distribution.correlated:
                response.check(rows, Table(visits, pd.Series(rows.y[0]), rows.curve, rows.counts, ids), fitting=False)
