"""The columns that a model uses, taken from the user's table and checked."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from trajmix.data.codes import KEPT, check_codes, check_worded_codes
from trajmix.data.frames import Rows, as_frame, find_column
from trajmix.data.ids import check_ids
from trajmix.data.limits import check_size
from trajmix.data.numbers import check_categories, holds_numbers, is_text, to_numbers
from trajmix.data.times import SECONDS, Clock, TimeRules, to_time
from trajmix.errors import TrajmixError

__all__ = ["as_frame", "find_column", "in_time_unit", "long_columns", "named_columns"]

DATES_IN_NO_UNIT = (
    '"{}" holds dates, but the model was fitted to numbers, whose unit it does not know. '
    "Say which it was with --time-unit (time_unit= in tm.read)."
)


def long_columns(
    data: object, *, id: str, time: str, used: Sequence[str], numeric: Sequence[str], outcomes: Sequence[str]
) -> pd.DataFrame:
    """A new frame of `id`, `time` and the `used` columns under those names, with the same rows and a RangeIndex.

    Time and the `numeric` columns are float64. Other numbers are too; text and categories stay as they are.
    Stray text, infinity, a missing id and an undeclared missing-value code are refused by column and row.
    """
    if id == time:
        raise TrajmixError(f'"{id}" cannot be both the id and the time. Name a different column for each.')
    frame = as_frame(data, id=id, time=time, outcome=outcomes[0] if outcomes else "y")
    names = [name for name in dict.fromkeys([*outcomes, *used, *numeric]) if name not in (id, time)]
    check_size(len(frame), len(names) + 2)
    ids = _column(frame, id)
    rows = Rows(frame.index, ids)
    given = {name: _column(frame, name) for name in names}
    clock = to_time(_column(frame, time), ids, TimeRules(), []).recalled(frame, time)
    columns = {time: clock.values}
    columns |= {name: _values(column, name in numeric, rows) for name, column in given.items()}
    _check(ids, columns, frame, time)
    result = pd.DataFrame({id: ids.array, **columns})
    if KEPT in frame.attrs:
        result.attrs[KEPT] = frame.attrs[KEPT]
    clock.mark(result, time)
    return result


def in_time_unit(frame: pd.DataFrame, id: str, time: str, unit: str | None) -> pd.DataFrame:
    """With any dates, or times that were read from dates, in a fitted model's `unit`."""
    column = _column(frame, time)
    clock = to_time(column, _column(frame, id), TimeRules(unit or "days"), [])
    if clock.unit and not unit:
        raise TrajmixError(DATES_IN_NO_UNIT.format(time))
    clock = clock.recalled(frame, time)
    if unit is None or clock.unit is None:
        return frame
    converted = frame.copy(deep=False)
    clock = Clock(clock.values if clock.unit == unit else clock.values * SECONDS[clock.unit] / SECONDS[unit], unit)
    converted[column.name] = clock.values
    clock.mark(converted, time)
    return converted


def named_columns(data: object, *, id: str, used: Sequence[str], numeric: Sequence[str] = ()) -> pd.DataFrame:
    """As `long_columns`, for variables that need no time."""
    frame = as_frame(data, id=id)
    ids = _column(frame, id)
    rows = Rows(frame.index, ids)
    columns = {name: _values(_column(frame, name), name in numeric, rows) for name in used}
    _check(ids, columns, frame)
    return pd.DataFrame({id: ids.array, **columns})


def _check(ids: pd.Series, columns: dict[str, Any], frame: pd.DataFrame, time: str | None = None) -> None:
    check_ids(ids, list(columns.values()))
    for name, values in columns.items():
        if values.dtype == float:
            check_codes(values, name, Rows(frame.index, ids), frame.attrs, is_time=name == time)
        elif pd.api.types.is_string_dtype(values.dtype):
            check_worded_codes(pd.Series(values), name, Rows(frame.index, ids), frame.attrs)


def _column(frame: pd.DataFrame, name: str) -> pd.Series:
    if name in frame.index.names and name not in frame.columns:
        return pd.Series(frame.index.get_level_values(name), index=frame.index, name=name)
    return frame[find_column(frame, name)]


def _values(column: pd.Series, numeric: bool, rows: Rows) -> Any:
    if numeric or holds_numbers(column):
        return to_numbers(column, rows)
    if is_text(column):
        check_categories(column, rows)
    return column.array
