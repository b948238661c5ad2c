"""From a panel to the engine's arrays. What is learned on the way is kept, so that new subjects are coded alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index
from trajmix.data.formula import Design, outcome_values
from trajmix.data.formula_factors import Level
from trajmix.data.panel import Panel, Rows
from trajmix.data.schedule import learn_schedule
from trajmix.engine.observations import Observations
from trajmix.engine.problem import Problem, Term, tie
from trajmix.engine.tying import Tying
from trajmix.errors import TrajmixError
from trajmix.families import Bernoulli, Categorical, Family, Gaussian, LogNormal, Ordinal
from trajmix.model.binary_response import learn_binary
from trajmix.model.covariance_checks import require_recurring_times
from trajmix.model.dropout import with_dropout
from trajmix.model.family_response import FamilyResponse
from trajmix.model.known import known_classes
from trajmix.model.label_response import CategoricalResponse, OrdinalResponse
from trajmix.model.log_normal_response import LogNormalResponse
from trajmix.model.normal_response import NormalResponse
from trajmix.model.response import Response, Shape, Table
from trajmix.model.terms import Curves, Terms

if TYPE_CHECKING:
    from trajmix.model.model import Model
    from trajmix.model.specification import Specification

# Every other family has a `FamilyResponse`.
RESPONSES: dict[type[Family], Callable[[Shape, Table], Response]] = {
    Gaussian: NormalResponse.learn,
    LogNormal: LogNormalResponse.learn,
    Bernoulli: learn_binary,
    Ordinal: OrdinalResponse.learn,
    Categorical: CategoricalResponse.learn,
}


@dataclass(frozen=True, eq=False)
class Encoding:
    """A specification with its knots, levels and scalings. It holds no subject's data."""

    model: "Specification"
    responses: tuple[Response, ...]
    membership: Terms
    known: tuple[Level, ...] = ()  # the labels of the classes that `known_class` names
    time_unit: str | None = None  # if times were dates or durations

    @classmethod
    def learn(cls, model: "Specification", panel: Panel, copies: Array | None = None) -> tuple["Encoding", Problem]:
        """`copies` (n,) are frequency weights."""
        learned = [
            _learn(outcome, rows, panel.ids, copies) for outcome, rows in zip(model.outcomes, panel.rows, strict=True)
        ]
        membership, design = Terms.learn(model.membership, panel.subjects, "membership", copies=copies)
        labels, known = ((), None) if model.known_class is None else known_classes(panel.subjects[model.known_class])
        encoding = cls(model, tuple(response for response, _ in learned), membership, labels, panel.time_unit)
        observations = tuple(rows for _, rows in learned)
        return encoding, Problem(encoding.terms, observations, design.values[design.row], known=known)

    def at_accuracy(self, accuracy: int) -> "Encoding":
        """With this level of numerical integration."""
        responses = (one.at_accuracy(accuracy) if isinstance(one, FamilyResponse) else one for one in self.responses)
        return replace(self, responses=tuple(responses))

    def encode(self, panel: Panel) -> Problem:
        """New subjects."""
        observations, panel = [], with_dropout(self.model, panel, self.responses)
        for response, rows in zip(self.responses, panel.rows, strict=True):
            shape, frame = response.shape, rows.frame
            table = Table(
                frame, outcome_values(shape.model.outcome, frame), shape.curves.design(frame), rows.counts, panel.ids
            )
            observations.append(_observe(response, table, _random_design(shape, frame), fitting=False))
        design = self.membership.design(panel.subjects)
        return Problem(self.terms, tuple(observations), design.values[design.row])

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        outcomes = zip(self.responses, self.model.groups, strict=True)
        return tuple(Term(one.density, one.blocks, frozenset(one.shape.model.by_class), own) for one, own in outcomes)

    @property
    def measured(self) -> dict[int, Response]:
        """The responses that are measured, as dropout is not, by their places among the outcomes."""
        return {number: one for number, one in enumerate(self.responses) if one.shape.model in self.model.measured}

    def tying(self, classes: int) -> Tying:
        return tie(self.terms, len(self.membership.names), classes)


def unobserved(response: Response, frame: pd.DataFrame, counts: Index | None = None) -> Observations:
    """Rows at which to predict or simulate, in order of subject and time. By default each row is its own subject."""
    shape, counts = response.shape, np.ones(len(frame), np.intp) if counts is None else counts
    y, curve = np.zeros(len(frame)), shape.curves.design(frame)
    return _observations(response, frame, counts, y, curve, _random_design(shape, frame))


def _learn(model: "Model", rows: Rows, ids: pd.Index, frequency: Array | None) -> tuple[Response, Observations]:
    frame, copies = rows.frame, None if frequency is None else frequency.repeat(rows.counts)
    if not len(frame):
        raise TrajmixError(f'"{model.outcome}" is missing on every usable row. Check the column.')
    require_recurring_times(model, frame)
    curves, curve = Curves.learn(model.curves, model.common, frame, copies)
    table = Table(frame, outcome_values(model.outcome, frame), curve, rows.counts, ids, copies)
    schedule = learn_schedule(
        frame[model.time].to_numpy(), rows.counts, rows.planned, _wave_numbers(model, table), copies
    )
    random, design = None, _no_columns(len(frame))
    if model.random is not None:
        random, design = Terms.learn(
            model.random, frame, "random", rotate=model.random_covariance != "diagonal", copies=copies
        )
    learn = RESPONSES.get(type(model.distribution), FamilyResponse.learn)
    response = learn(Shape(model, curves, random, schedule), table)
    return response, _observe(response, table, design, fitting=True)


def _wave_numbers(model: "Model", table: Table) -> Array | None:
    if model.wave is None:
        return None
    numbers = table.frame[model.wave].to_numpy()
    if (fractional := numbers % 1 != 0).any():
        row = int(fractional.argmax())
        raise TrajmixError(
            f'"{model.wave}" is {numbers[row]:g} for {table.whose(row)}. Number waves 1, 2, 3 and so on.'
        )
    return numbers


def _observe(response: Response, table: Table, random: Design, *, fitting: bool) -> Observations:
    observations = _observations(response, table.frame, table.counts, response.encode(table), table.curve, random)
    response.check(observations, table, fitting=fitting)
    return observations


def _observations(
    response: Response, frame: pd.DataFrame, counts: Index, y: Array, curve: Design, random: Design
) -> Observations:
    model, time = response.shape.model, frame[response.shape.model.time].to_numpy(float)
    wave = response.shape.schedule.index(time if model.wave is None else frame[model.wave].to_numpy(float))
    return Observations(y[None], counts, time, wave, curve, random, response.extras(frame))


def _random_design(shape: Shape, frame: pd.DataFrame) -> Design:
    return _no_columns(len(frame)) if shape.random is None else shape.random.design(frame)


def _no_columns(rows: int) -> Design:
    return Design(np.empty((1, 0)), np.zeros(rows, np.intp))
