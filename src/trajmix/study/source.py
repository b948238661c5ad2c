"""Drawing data sets from a population, as a cohort samples it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index
from trajmix.data.codes import declare, suspect_codes
from trajmix.data.formula import columns_of
from trajmix.data.segments import totals
from trajmix.engine.problem import Problem
from trajmix.model.dropout import at_risk
from trajmix.model.encoding import unobserved
from trajmix.model.mixture import Mixture
from trajmix.model.redraw import departures, until
from trajmix.model.simulation import TRUE_CLASS, as_column
from trajmix.model.specification import Specification
from trajmix.model.tables import shares
from trajmix.study.cohort import Cohort

CENSUS_SUBJECTS = 200_000  # over whom class shares that depend on covariates are averaged


def without_codes(frame: pd.DataFrame) -> pd.DataFrame:
    """In simulated data, 99 is never a code for a missing value."""
    numbers = (column.to_numpy(float) for _, column in frame.items() if column.dtype.kind in "if")
    codes = [code for values in numbers for code in suspect_codes(values)]
    return declare(frame, keep=codes) if codes else frame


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
        return without_codes(pd.concat([self.visits, outcomes], axis=1).assign(**{TRUE_CLASS: true}))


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

    @property
    def is_regular(self) -> bool:
        """Whether every data set has the same visits and covariates, so that they can be fitted as a batch."""
        cohort = self.cohort
        varies = cohort.jitter or cohort.missed or np.any(cohort.dropout) or cohort.covariates
        return not varies and self.model.outcomes == self.model.measured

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
        """Of the measured outcomes. A hazard depends on their values, so it is drawn after them."""
        encoding, waves = self.mixture.encoding, len(self.cohort.schedule)
        counts, design = np.full(self.cohort.subjects, waves), encoding.membership.design(visits.iloc[::waves])
        observations = tuple(unobserved(encoding.responses[number], visits, counts) for number in encoding.measured)
        return Problem(
            tuple(encoding.terms[number] for number in encoding.measured), observations, design.values[design.row]
        )

    def draw(self, rng: np.random.Generator, data_sets: int = 1) -> Draws:
        """Several data sets at once only if the source is regular."""
        visits, mixture, order = self.visits(rng), self.mixture, np.array(self.mixture.order)
        fixed = None
        if self.cohort.sizes == "fixed":
            fixed = np.tile(order[self.cohort.fixed_classes(self.proportions)], (data_sets, 1))
        local = [mixture.tying.local(mixture.theta[None])[:, 0, where] for where in mixture.tying.terms]
        own = np.concatenate([local[number] for number in (*mixture.encoding.measured, -1)], axis=1)
        problem, classes = self.problem(visits).simulate(own, rng, data_sets, fixed)
        places, columns = order.argsort()[classes], {}
        seen = np.ones(len(visits), bool) if self.is_regular else self.cohort.attendance(places[0], rng)
        for (number, response), rows in zip(mixture.encoding.measured.items(), problem.observations, strict=True):
            model = response.shape.model
            each = pd.concat([pd.Series(response.decode(y, rows)) for y in rows.y], ignore_index=True)
            name, columns[name] = as_column(model.outcome, each)
            if model.dropout is not None:
                counts, final = totals(seen * 1, rows.offsets), visits[model.wave or model.time].max()
                exposed = at_risk(model, visits[seen], each[seen], counts, final)
                last = departures(mixture.encoding.responses[number + 1], exposed, local[number + 1], classes, rng)
                seen &= until(last, visits.index, rows.subject)
        outcomes = pd.DataFrame(columns)
        return Draws(visits, outcomes if seen.all() else outcomes[seen].reindex(outcomes.index), places, mixture.index)
