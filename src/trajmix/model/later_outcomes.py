"""The kinds of later outcome: how each is recognised, checked, modelled and reported."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Mask
from trajmix.data.formula import learn, quote
from trajmix.errors import TrajmixError
from trajmix.inference.regressions import Categories, Continuous, Counts, Outcome, Survival
from trajmix.model.auxiliary import Subjects
from trajmix.quantity import LINEAR, POSITIVE, PROBABILITY, Scale

MAX_CATEGORIES = 20
MAX_PIECES = 20  # of the baseline hazard
EVENTS_PER_PIECE = 10


class Given(NamedTuple):
    """An outcome as the user gave it."""

    subjects: Subjects
    values: pd.Series
    event: str | None
    exposure: str | None
    times: Array | None
    whole_distribution: bool  # whether the method needs it, rather than only the mean

    def refuse(self, column: pd.Series, bad: Mask, problem: str) -> None:
        if bad.any():
            id = self.subjects.fit.sample.panel.ids[self.subjects.used[bad.argmax()]]
            raise TrajmixError(f'"{column.name}" is {column.iloc[bad.argmax()]:g} for id "{id}", but {problem}')

    def numbers(self) -> Array:
        if self.values.dtype.kind != "f":
            raise TrajmixError(f'"{self.values.name}" holds categories, not numbers. Use kind="categorical".')
        return self.values.to_numpy(float)


class Modelled(NamedTuple):
    outcome: Outcome
    reported: dict[str, Sequence[Any]] = {}  # noqa: RUF012 - the key column of the means, if they are several
    compared: dict[str, Sequence[Any]] = {}  # noqa: RUF012 - and that of the linear predictors
    unit: float = 1.0  # of the linear predictors
    note: tuple[str, ...] = ()


class Kind(NamedTuple):
    model: Callable[[Given], Modelled]
    method: str  # the default
    measure: str
    scale: Scale
    effect: str


def categories_of(values: pd.Series) -> tuple[tuple[Any, ...], Array]:
    """The levels, in the order that a formula gives them, and their indicators (levels, n)."""
    if values.nunique() > MAX_CATEGORIES:
        raise TrajmixError(f'"{values.name}" has more than {MAX_CATEGORIES} categories. Group them, or use numbers.')
    coding, design = learn(f"0 + C({quote(str(values.name))})", values.to_frame())
    return next(iter(coding.levels.values())), design.values[design.row].T


def is_categorical(values: pd.Series) -> bool:
    """Text, a category, or numbers with two values."""
    return values.dtype.kind != "f" or values.nunique() <= 2


def _continuous(given: Given) -> Modelled:
    y, weights = given.numbers(), given.subjects.weights
    centre = float(np.average(y, weights=weights))
    unit = float(np.sqrt(np.average((y - centre) ** 2, weights=weights)))
    return Modelled(Continuous((y - centre) / unit, centre, unit, given.whole_distribution), unit=unit)


def _categorical(given: Given) -> Modelled:
    levels, indicators = categories_of(given.values)
    outcome, note = Categories(indicators.argmax(axis=0), len(levels) - 1), f'Odds are against the value "{levels[0]}".'
    return Modelled(outcome, {"category": levels[len(levels) == 2 :]}, {"category": levels[1:]}, note=(note,))


def _binary(given: Given) -> Modelled:
    if (count := given.values.nunique()) != 2:
        raise TrajmixError(f'"{given.values.name}" has {count} values, so it is not binary. Use kind="categorical".')
    return _categorical(given)


def _count(given: Given) -> Modelled:
    y, weights, exposure = given.numbers(), given.subjects.weights, np.ones(len(given.values))
    given.refuse(given.values, (y < 0) | (y % 1 != 0), 'a count is a whole number from 0. Use kind="continuous".')
    if given.exposure is not None:
        column = given.subjects.frame[given.exposure]
        exposure = column.to_numpy(float)
        given.refuse(column, exposure <= 0, "an exposure must be positive. Correct it, or make it missing.")
    return Modelled(Counts(y, exposure, float(y @ weights / (exposure @ weights)), given.whole_distribution))


def _time_to_event(given: Given) -> Modelled:
    column, time, weights = given.subjects.frame[str(given.event)], given.numbers(), given.subjects.weights
    event = column.to_numpy(float)
    given.refuse(column, ~np.isin(event, (0, 1)), "it must be 1 for the event and 0 for censoring. Recode it.")
    given.refuse(given.values, time < 0, "a time to an event cannot be negative. Correct it, or make it missing.")
    if not event.any():
        raise TrajmixError(f'"{given.event}" is never 1, so there are no events to compare. Check its coding.')
    pieces = int(np.clip(given.subjects.copies @ event // EVENTS_PER_PIECE, 1, MAX_PIECES))
    inner = np.unique(_quantiles(time, given.subjects.copies * event, np.arange(1, pieces) / pieces))
    cuts = np.concatenate([[0], inner[(inner > 0) & (inner < time[event > 0].max())], [np.inf]])
    times = _quantiles(time, given.subjects.copies, np.array([0.5])) if given.times is None else given.times
    if not ((times > 0) & (times <= time.max())).all():
        raise TrajmixError(f"Survival is known after 0 and up to {time.max():g}. Choose times= in that range.")
    outcome = Survival(time, event, cuts, float(event @ weights / (time @ weights)), times)
    note = f"Hazards are taken to be proportional, with a baseline in {len(cuts) - 1} constant pieces."
    return Modelled(outcome, {"time": times.tolist()}, note=(note,))


def _quantiles(values: Array, copies: Array, shares: Array) -> Array:
    order = np.argsort(values)
    ends = copies[order].cumsum()
    return values[order[np.searchsorted(ends, shares * ends[-1])]]


# ML needs the outcome's whole distribution to be right, which for categories it always is.
KINDS = {
    "continuous": Kind(_continuous, "bch", "mean", LINEAR, "difference"),
    "binary": Kind(_binary, "ml", "probability", PROBABILITY, "odds ratio"),
    "categorical": Kind(_categorical, "ml", "probability", PROBABILITY, "odds ratio"),
    "count": Kind(_count, "bch", "rate", POSITIVE, "rate ratio"),
    "time_to_event": Kind(_time_to_event, "bch", "survival", PROBABILITY, "hazard ratio"),
}


def kind_of(given: Given, asked: str | None) -> str:
    """Whole numbers are not taken for counts unless the user says so: they are as often scores."""
    if given.values.nunique() < 2:
        raise TrajmixError(f'"{given.values.name}" is the same for every subject, so there is nothing to compare.')
    if given.event is not None or given.exposure is not None:
        guess = "count" if given.event is None else "time_to_event"
    elif is_categorical(given.values):
        guess = "binary" if given.values.nunique() == 2 else "categorical"
    else:
        guess = "continuous"
    kind = asked or guess
    if kind == "time_to_event" and given.event is None:
        raise TrajmixError("A time to an event needs event=, the column that is 1 for the event and 0 for censoring.")
    for name, owner in ("event", "time_to_event"), ("times", "time_to_event"), ("exposure", "count"):
        if getattr(given, name) is not None and kind != owner:
            raise TrajmixError(f'{name}= applies only to kind="{owner}", and this outcome is {kind}. Leave it out.')
    return kind
