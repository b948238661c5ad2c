"""The user's data, made ready for the engine."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trajmix.arrays import Array
from trajmix.data.columns import long_columns
from trajmix.data.frames import counted
from trajmix.data.limits import MAX_CLASSES, check_limit
from trajmix.data.panel import Panel, build_panel
from trajmix.engine.problem import Problem
from trajmix.errors import TrajmixError
from trajmix.inference.uncertainty import SamplingDesign
from trajmix.model.dropout import with_dropout
from trajmix.model.encoding import Encoding
from trajmix.model.known import require_all_known
from trajmix.threads import borrowed_threads

if TYPE_CHECKING:
    from trajmix.model.specification import Specification

SUBJECTS_PER_CLASS = 2


@dataclass(frozen=True, eq=False)
class Sample:
    encoding: Encoding
    panel: Panel
    problem: Problem
    design: SamplingDesign

    @cached_property
    def copies(self) -> Array:
        """(n,): how many people each subject stands for."""
        return np.ones(self.problem.subjects) if self.design.frequency is None else self.design.frequency

    @property
    def n_subjects(self) -> int:
        return int(self.copies.sum())

    @property
    def n_observations(self) -> int:
        model = self.encoding.model
        outcomes = zip(model.outcomes, self.problem.observations, strict=True)
        return int(sum(self.copies @ rows.counts for outcome, rows in outcomes if outcome in model.measured))

    def at_accuracy(self, accuracy: int) -> "Sample":
        """With this level of numerical integration."""
        return replace(self, encoding=self.encoding.at_accuracy(accuracy), problem=self.problem.at_accuracy(accuracy))

    @cached_property
    def jacobian(self) -> float:
        """What turns the engine's log-likelihood into that of the outcomes on their own scales."""
        outcomes = zip(self.encoding.responses, self.problem.observations, strict=True)
        return float(sum(self.problem.weights_or_ones[0] @ response.jacobian(rows) for response, rows in outcomes))

    def require_room_for(self, classes: int) -> None:
        check_limit(classes, MAX_CLASSES, "classes", "Ask for fewer.")
        require_all_known(self.encoding.known, self.encoding.model.known_class, classes)
        for outcome, term in zip(self.encoding.model.outcomes, self.problem.terms, strict=True):
            own = classes if term.groups is None else max(term.groups) + 1
            if not isinstance(outcome.formula, str) and len(outcome.formulas) != own:
                raise TrajmixError(
                    f"The model has {len(outcome.formulas)} formulas, one for each class, but classes={own}. "
                    "Make them agree, or give one formula as text."
                )
        parameters = self.encoding.tying(classes).size
        if self.n_subjects < SUBJECTS_PER_CLASS * classes or parameters >= self.n_observations:
            raise TrajmixError(
                f'{counted(self.n_subjects, "subject")} ("{self.encoding.model.id}") with {self.n_observations:,} '
                f"observations cannot support classes={classes} with {parameters} parameters. Use fewer classes or a "
                "simpler model."
            )


def draw_up(model: "Specification", data: object) -> Sample:
    return sample_on(model, panel_of(model, data, model.subject_columns))


@borrowed_threads()
def sample_on(model: "Specification", panel: Panel) -> Sample:
    panel = with_dropout(model, panel)
    design = _sampling_design(model, panel)
    encoding, problem = Encoding.learn(model, panel, design.frequency)
    weights = design.weights
    return Sample(encoding, panel, problem if weights is None else replace(problem, weights=weights[None]), design)


def panel_of(model: "Specification", data: object, constant: dict[str, str], also: tuple[str, ...] = ()) -> Panel:
    """`constant` holds the subject-level columns that are needed; see `build_panel`.

    A row counts only if it `also` has these columns, so that models with other covariates can use the same rows.
    """
    outcomes, time = model.measured, model.outcomes[0].time
    strict = [one for one in outcomes if not one.distribution.often_labelled]
    numeric = [column for outcome in strict for column in outcome.needs.outcome]
    numeric += [name for name in (model.weights, model.frequency) if name in constant]
    numeric += [name for outcome in outcomes for name in (outcome.time, outcome.wave) if name is not None]
    used = [*(column for outcome in outcomes for column in outcome.row_columns), *also, *constant]
    measured = [column for outcome in outcomes for column in outcome.needs.outcome]
    frame = long_columns(data, id=model.id, time=time, used=used, numeric=numeric, outcomes=measured)
    needs = [outcome.needs._replace(covariates=(*outcome.needs.covariates, *also)) for outcome in outcomes]
    return build_panel(frame, model.id, needs, constant, optional=model.known_class)


def _sampling_design(model: "Specification", panel: Panel) -> SamplingDesign:
    def positive(column: str | None, *, whole: bool) -> Array | None:
        if column is None:
            return None
        values = panel.subjects[column].to_numpy(float)
        if (bad := (values <= 0) | (whole & (values % 1 != 0))).any():
            raise TrajmixError(
                f'"{column}" is {values[bad][0]:g} for id "{panel.ids[bad][0]}", but it must be a positive '
                f"{'whole ' * whole}number. Correct it, or drop the subject."
            )
        return values

    frequency, sampling = positive(model.frequency, whole=True), positive(model.weights, whole=False)
    cluster = None if model.cluster is None else pd.factorize(panel.subjects[model.cluster])[0]
    if cluster is not None and not cluster.any():
        raise TrajmixError(f'"{model.cluster}" has one value only, and clusters must be several. Check the column.')
    return SamplingDesign(
        frequency, None if sampling is None else sampling / np.average(sampling, weights=frequency), cluster
    )
