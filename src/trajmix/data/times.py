"""Time as a number, from numbers, dates, durations or ordered labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trajmix.arrays import Array
from trajmix.data.dates import check_date_codes, looks_like_dates, numeric_dates, parse_dates
from trajmix.data.frames import Rows, loose, quoted
from trajmix.data.ids import number_subjects
from trajmix.data.numbers import Spellings, distinct_texts, holds_numbers, to_numbers
from trajmix.errors import TrajmixError

SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}
SECONDS |= {"months": 2629800, "years": 31557600}  # a year is 365.25 days, and a month a twelfth of that
_UNIT_WORDS = {word: unit for unit in SECONDS for word in (unit, unit[:-1])}
_UNIT_WORDS |= {"min": "minutes", "h": "hours", "hr": "hours", "d": "days", "w": "weeks", "wk": "weeks"}
_UNIT_WORDS |= {"mo": "months", "y": "years", "yr": "years"}
UNIT = "trajmix.time_unit"  # the key in DataFrame.attrs
_EVIDENCE_ROWS = 100_000
_BASELINE = {"baseline", "base", "bl"}
# A hyphen that follows a letter joins ("visit-1"); any other is a minus sign ("Week -1").
_LABEL = re.compile(r"(\D*?)((?:(?<![^\W_])-)?\d+(?:[.,]\d+)?)(\D*)")


@dataclass(frozen=True)
class TimeRules:
    """What the user said about time: the unit for dates, their order, and the number for each label."""

    unit: str = "days"
    date_order: str | None = None
    labels: Mapping[str, float] | None = None

    @property
    def step(self) -> np.timedelta64:
        if self.unit not in _UNIT_WORDS:
            raise TrajmixError(f'The time unit "{self.unit}" is not one of {", ".join(SECONDS)}.')
        return np.timedelta64(SECONDS[_UNIT_WORDS[self.unit]], "s")

    def clock(self, values: Array) -> "Clock":
        return Clock(values, _UNIT_WORDS[self.unit])


class Clock(NamedTuple):
    """A column of times as float64."""

    values: Array
    unit: str | None = None  # known only if they were dates or durations

    def recalled(self, frame: pd.DataFrame, name: str) -> "Clock":
        """If it has no unit, with the one that `mark` left for this column, unless it has been rescaled since.

        Any subset of the rows keeps within the latest time, and on the grid, such as whole days, that they had.
        """
        if self.unit or frame.attrs.get(UNIT, {}).get("column") != loose(name):
            return self
        marked = frame.attrs[UNIT]
        ticks = (supposed := self._replace(unit=marked["unit"]))._some_ticks()
        on_grid = np.count_nonzero(ticks % marked["grid"]) <= 0.1 * len(ticks)
        return supposed if on_grid and np.fmax.reduce(self.values, initial=0) <= marked["latest"] else self

    def mark(self, frame: pd.DataFrame, name: str) -> None:
        if self.unit is not None:
            grid, latest = int(np.gcd.reduce(self._some_ticks())) or 1, float(np.fmax.reduce(self.values, initial=0))
            frame.attrs[UNIT] = {"column": loose(name), "unit": self.unit, "grid": grid, "latest": latest}

    def _some_ticks(self) -> NDArray[np.int64]:
        """Milliseconds, from the first rows that are no baseline."""
        some = self.values[:_EVIDENCE_ROWS]
        return np.rint(some[np.abs(some) > 0] * (1e3 * SECONDS[self.unit or "days"])).astype(np.int64)


def convert_time(frame: pd.DataFrame, id: str, time: str, rules: TimeRules, notes: list[str]) -> None:
    """`to_time`, in place."""
    clock = to_time(frame[time], frame[id], rules, notes)
    frame[time] = clock.values
    clock.mark(frame, time)


def to_time(column: pd.Series, ids: pd.Series, rules: TimeRules, notes: list[str]) -> Clock:
    """What was inferred on the way is added to `notes`."""
    if holds_numbers(column) and rules.labels is None:
        return _from_numbers(column, ids, rules, notes)
    if column.dtype.kind == "M":
        return _since_baseline(
            pd.to_datetime(column, utc=True, cache=False).astype("datetime64[us, UTC]"), ids, rules, notes
        )
    if column.dtype.kind == "m":
        notes.append(f'"{column.name}" holds durations, now in {rules.unit}.')
        return rules.clock(column.astype("timedelta64[us]").to_numpy() / rules.step)
    text = distinct_texts(column)
    if rules.labels is None:
        if looks_like_dates(text.head(100_000).dropna().drop_duplicates().astype("str")):
            return _since_baseline(parse_dates(text, rules.date_order, Rows(column.index, ids)), ids, rules, notes)
        if (spellings := Spellings(text)).marks() or spellings.meant_as_numbers():
            return _from_numbers(text, ids, rules, notes)
    return Clock(_from_labels(text.astype("str"), _stated_order(column), rules, notes))


def _from_numbers(column: pd.Series, ids: pd.Series, rules: TimeRules, notes: list[str]) -> Clock:
    values = to_numbers(column, Rows(column.index, ids))
    dates = numeric_dates(values, str(column.name), rules.date_order, Rows(column.index, ids))
    return Clock(values) if dates is None else _since_baseline(dates.rename(str(column.name)), ids, rules, notes)


def _since_baseline(dates: pd.Series, ids: pd.Series, rules: TimeRules, notes: list[str]) -> Clock:
    instants = dates.to_numpy("datetime64[us]")  # in UTC
    check_date_codes(instants, str(dates.name), Rows(ids.index, ids))
    subject = number_subjects(ids)
    elapsed = instants.view(np.int64).astype(float)  # whole microseconds, so differences are exact
    elapsed[np.isnat(instants)] = np.nan
    baseline = np.full(subject.max(initial=0) + 2, np.nan)  # the last is for rows without an id
    np.fmin.at(baseline, subject, elapsed)
    notes.append(f'"{dates.name}" holds dates, now {rules.unit} since each subject\'s first date (see --time-unit).')
    elapsed -= baseline[subject]
    return rules.clock(np.divide(elapsed, rules.step / np.timedelta64(1, "us"), out=elapsed))


def _stated_order(column: pd.Series) -> list[str] | None:
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        return [str(label).strip() for label in column.dtype.categories]
    return None


def _from_labels(text: pd.Series, order: list[str] | None, rules: TimeRules, notes: list[str]) -> Array:
    labels = order or list(text.dropna().unique())
    times = label_times(labels, rules.labels)
    # A stated order overrules the numbers in the labels, unless it is merely alphabetical: W0, W12, W4.
    if order and rules.labels is None and (times is None or (times != sorted(times) and order != sorted(order))):
        times = [float(position) for position in range(len(order))]
    if times is None:
        raise TrajmixError(
            f'The labels in "{text.name}" ({quoted(labels, 8)}) do not say when each visit was. Give a time for each, '
            f'as in --times "{labels[0]}=0,..." (times={{"{labels[0]}": 0, ...}} in tm.read).'
        )
    notes.append(f'"{text.name}" holds labels: {describe_times(labels, times)}.')
    return np.asarray(text.map(dict(zip(labels, times, strict=True))), np.float64)


def describe_times(labels: Sequence[object], times: Sequence[float]) -> str:
    """Such as "Week 0 = 0, Week 4 = 4", in order of time."""
    pairs = [f"{label} = {time:g}" for time, label in sorted(zip(times, map(str, labels), strict=True))]
    return ", ".join(pairs if len(pairs) <= 10 else [*pairs[:5], "...", pairs[-1]])


def label_times(labels: Sequence[str], given: Mapping[str, float] | None = None) -> list[float] | None:
    """The time of each label, as `given` or as the labels spell it. None if any of them is in doubt."""
    if given is not None:
        times = {_label_key(label): float(time) for label, time in given.items()}
        keys = [_label_key(label) for label in labels]
        return [times[key] for key in keys] if times.keys() >= set(keys) else None
    labels = [re.sub(r"_arm_\d+$", "", label) for label in labels]  # as REDCap names its events
    numbered = [label for label in labels if loose(label) not in _BASELINE]
    numbers = _spelt_numbers(numbered)
    # Beside "Week 0" or "Week -2", a baseline need not be at 0.
    if numbers is None or (len(numbered) < len(labels) and min(numbers, default=1) <= 0):
        return None
    spelt = dict(zip(numbered, numbers, strict=True))
    return [spelt.get(label, 0.0) for label in labels]


def _label_key(label: object) -> str:
    return loose(label).removesuffix(".0")


def _spelt_numbers(labels: list[str]) -> list[float] | None:
    matches = [match for label in labels if (match := _LABEL.fullmatch(label))]
    if len(matches) < len(labels):
        return None
    numbers = [float(match[2].replace(",", ".")) for match in matches]
    words = [re.sub(r"[-.]", "", loose(match[1] + match[3])) for match in matches]
    if len(set(words)) <= 1:
        return numbers
    if not _UNIT_WORDS.keys() >= set(words):
        return None
    seconds = [SECONDS[_UNIT_WORDS[word]] for word in words]  # mixed units are put in the smallest of them
    smallest = min(seconds)
    return [number * length / smallest for number, length in zip(numbers, seconds, strict=True)]
