"""Who is sampled and when they are seen: the [sample] table of a design."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from trajmix.arrays import Array, Index, Mask
from trajmix.data.limits import MAX_VISITS, check_limit
from trajmix.model.specification import Specification
from trajmix.study.faults import Faults, Section

MAX_SIMULATED_ROWS = 5_000_000
WAVE = "wave"

Chance = Annotated[float, Field(ge=0, lt=1)]


class Covariate(Section):
    """Constant within a subject: one of some values, or else normal."""

    values: Annotated[list[float] | list[str], Field(min_length=1)] | None = None
    probabilities: list[Annotated[float, Field(ge=0)]] | None = None
    mean: float = 0.0
    sd: Annotated[float, Field(gt=0)] = 1.0

    @property
    def typical(self) -> float | str:
        return self.mean if self.values is None else self.values[0]

    def draw(self, subjects: int, rng: np.random.Generator) -> Any:
        if self.values is None:
            return rng.normal(self.mean, self.sd, subjects)
        chances = None if self.probabilities is None else np.divide(self.probabilities, sum(self.probabilities))
        return rng.choice(self.values, subjects, p=chances)


class Cohort(Section):
    subjects: Annotated[int, Field(ge=1)]
    sizes: Literal["random", "fixed"] = "random"
    times: Annotated[list[float], Field(min_length=1, max_length=MAX_VISITS)] | None = None
    waves: Annotated[int, Field(ge=1, le=MAX_VISITS)] | None = None
    duration: Annotated[float, Field(gt=0)] | None = None
    jitter: Annotated[float, Field(ge=0)] = 0.0
    missed: Chance = 0.0
    dropout: Chance | list[Chance] = 0.0
    covariates: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def read(cls, table: Mapping[str, Any], faults: Faults, key: str) -> Self:
        """Whatever is faulty is noted and given a harmless value."""
        cohort = faults.read(cls, key, table, subjects=1000)
        covariates = {
            name: _covariate(given, faults, f"{key}.covariates.{name}") for name, given in cohort.covariates.items()
        }
        cohort = cohort.model_copy(update={"covariates": covariates})
        if ("times" in table) == ("waves" in table) or ("times" in table and "duration" in table):
            faults.add(f"{key}.times", "Give either times, or waves with an optional duration.")
        gap = np.diff(cohort.schedule).min(initial=np.inf)
        if gap <= 0:
            faults.add(f"{key}.times", "The times must increase.")
            return cohort.model_copy(update={"times": sorted(set(cohort.schedule)), "jitter": 0.0})
        with faults.under(f"{key}.subjects"):
            check_limit(cohort.rows, MAX_SIMULATED_ROWS, "rows in one data set", "Use fewer subjects or visits.")
        if cohort.jitter > gap / 2:
            faults.add(f"{key}.jitter", f"Visits could change order. Use at most half the shortest gap: {gap / 2:g}.")
            return cohort.model_copy(update={"jitter": 0.0})
        return cohort

    @property
    def schedule(self) -> Array:
        """The planned times."""
        if self.times is not None:
            return np.array(self.times)
        waves = self.waves or 5  # only a faulty design has neither
        return np.arange(waves, dtype=float) if self.duration is None else np.linspace(0, self.duration, waves)

    @property
    def rows(self) -> int:
        return self.subjects * len(self.schedule)

    def resized(self, subjects: int) -> Self:
        return self.model_copy(update={"subjects": subjects})

    def visits(self, model: Specification, rng: np.random.Generator) -> pd.DataFrame:
        """Every planned visit, by subject and time. The first is always on time."""
        times = np.tile(self.schedule, (self.subjects, 1))
        if self.jitter:
            times[:, 1:] += rng.uniform(-self.jitter, self.jitter, times[:, 1:].shape)
        return _frame(model, times, {name: one.draw(self.subjects, rng) for name, one in self.covariates.items()})

    def typical_visits(self, model: Specification) -> pd.DataFrame:
        """One subject who keeps to the schedule, with each covariate at its mean or its first value."""
        return _frame(model, self.schedule[None], {name: [one.typical] for name, one in self.covariates.items()})

    def fixed_classes(self, proportions: Array) -> Index:
        """(n,): the nearest whole sizes, by largest remainder."""
        exact = proportions * self.subjects
        sizes = np.floor(exact + 1e-6).astype(np.intp)
        sizes[np.argsort((sizes - exact).round(6), kind="stable")[: self.subjects - sizes.sum()]] += 1
        return np.arange(len(sizes)).repeat(sizes)

    def attendance(self, classes: Index, rng: np.random.Generator) -> Mask:
        """(rows,) for subjects in `classes` (n,). Everyone attends the first visit."""
        later = (self.subjects, len(self.schedule) - 1)
        hazard = np.array(self.dropout)[classes, None] if isinstance(self.dropout, list) else self.dropout
        stays = np.logical_and.accumulate(rng.random(later) >= hazard, axis=1)
        return np.insert(stays & (rng.random(later) >= self.missed), 0, True, axis=1).ravel()


def require_sum_of_one(shares: list[float], faults: Faults, key: str) -> bool:
    """Two decimals are enough only if they add up; thirds may be written as 0.333."""
    if abs(sum(shares) - 1) > 1.001e-3:
        faults.add(key, f"They sum to {sum(shares):g}, and must sum to 1.")
        return False
    return True


def _covariate(table: object, faults: Faults, key: str) -> Covariate:
    if not isinstance(table, Mapping):
        faults.add(key, "Give a table, such as { values = [0, 1] } or { mean = 60, sd = 10 }.")
        return Covariate()
    covariate = faults.read(Covariate, key, table)
    if "values" in table and table.keys() & {"mean", "sd"}:
        faults.add(key, "Give either values, or a mean and sd.")
    if covariate.probabilities is None:
        return covariate
    if len(covariate.probabilities) != len(covariate.values or ()):
        faults.add(f"{key}.probabilities", "Give one for each of the values.")
    elif require_sum_of_one(covariate.probabilities, faults, f"{key}.probabilities"):
        return covariate
    return covariate.model_copy(update={"probabilities": None})


def _frame(model: Specification, times: Array, covariates: Mapping[str, Any]) -> pd.DataFrame:
    subjects, waves = times.shape
    columns: dict[str, Any] = {model.id: np.arange(1, subjects + 1).repeat(waves)}
    for outcome in model.outcomes:
        columns |= {outcome.wave or WAVE: np.tile(np.arange(1, waves + 1), subjects), outcome.time: times.ravel()}
    return pd.DataFrame(columns | {name: np.repeat(values, waves) for name, values in covariates.items()})
