"""Wide data, one row per subject, as long data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from trajmix.data.codes import KEPT, LABELLED
from trajmix.data.frames import Rows, as_frame, find_column, loose, matching_columns, quoted, suggestion
from trajmix.data.limits import check_size
from trajmix.data.numbers import check_categories, holds_numbers, is_text
from trajmix.data.times import TimeRules, convert_time, describe_times, label_times
from trajmix.errors import TrajmixError

# A block of columns is a pattern ("sbp_*"), a range ("sbp1:sbp6") or a list. Several can be named in a mapping.
Columns = str | Sequence[Any]
Wide = Columns | Mapping[str, Columns]
Times = Columns | Mapping[str, float] | None
_NAMELESS = "y"
_OCCASION = re.compile(r"(?i)[tvw]|wave|visit|time|round|fu|day|week|wk|month|year|yr")
_DERIVED = re.compile(r"\W*(mean|avg|average|median|sd|min|max|sum|total|change|diff|delta|slope|units?)")


@dataclass(frozen=True)
class Block:
    """The columns that hold one variable, and the part of each name that tells them apart."""

    name: str
    columns: list[Any]
    labels: list[str]
    listed: bool  # the user gave their order

    def in_order(self) -> list[Any]:
        times = None if self.listed else label_times(self.labels)
        return self.columns if times is None else [self.columns[at] for at in np.argsort(times, kind="stable")]

    def by_time(self, given: Mapping[str, float] | None) -> dict[float, Any]:
        times = label_times(self.labels, given) or (given and label_times([str(c) for c in self.columns], given))
        if not times or len(set(times)) < len(times):
            raise TrajmixError(
                f"The names {quoted(self.columns, 12)} do not give each column its own time. List the columns that "
                'belong together (--wide "y=a,b,c"), or give their times (--times 0,3,6; times= in Python).'
            )
        return dict(zip(times, self.columns, strict=True))


def to_long(
    data: object,
    wide: Wide | None = None,
    *,
    id: str | None = None,
    time: str = "time",
    times: Times = None,
    outcome: str | None = None,
    time_unit: str = "days",
    date_order: str | None = None,
) -> pd.DataFrame:
    """Wide data as long data: one row for each subject and wave, with the other columns repeated.

    `wide` is a pattern (`"sbp_*"`), a range (`"sbp1:sbp6"`), a list of columns, a list of patterns, or a mapping
    such as `{"sbp": "sbp_*", "drug": ["d0", "d3"]}`. A subjects-by-waves array needs none.
    `times` is a list of numbers, or a parallel block of columns; by default times are read from the names.
    `outcome` names the first block. Without `id`, the column "id" or else the index names the subjects.
    """
    frame = _array_frame(data) if isinstance(data, np.ndarray | list) else as_frame(data)
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    subject = id or "id"
    if id is None or isinstance(data, np.ndarray | list):
        frame = with_subjects(frame, subject, [])
    frame = frame.rename(columns={find_column(frame, subject): subject})
    blocks = find_blocks(frame, list(frame.columns.drop(subject)) if wide is None else wide, outcome)
    long = stack(frame, blocks, subject, time, times, [])
    convert_time(long, subject, time, TimeRules(time_unit, date_order), [])
    return long.reset_index(drop=True)


def with_subjects(frame: pd.DataFrame, id: str, notes: list[str]) -> pd.DataFrame:
    """The frame with an `id` column: its own if it has one, or else the labels of its rows."""
    if matching_columns(frame.columns, id):
        return frame
    notes.append("No id column was named, so each row is a subject, known by its row number.")
    return frame.assign(**{id: frame.index if frame.index.is_unique else np.arange(len(frame))})


def _array_frame(data: Any) -> pd.DataFrame:
    return as_frame(data).pivot(index="id", columns="time", values="y").rename_axis(index=None, columns=None)


def find_blocks(frame: pd.DataFrame, wide: Wide, outcome: str | None) -> list[Block]:
    """The blocks that `wide` describes. A block that is alone, or the first if nameless, is called `outcome`."""
    blocks = _blocks(frame, wide)
    if not blocks:
        raise TrajmixError('No wide columns were given. Name them with a pattern, such as "sbp_*".')
    names = [block.name for block in blocks]
    if outcome is not None and not matching_columns(names, outcome) and (len(names) == 1 or names[0] == _NAMELESS):
        blocks[0] = replace(blocks[0], name=outcome)
    return blocks


def time_blocks(frame: pd.DataFrame, times: Times, name: str) -> list[Block]:
    """The block of columns that holds each subject's own times, if `times` names one."""
    if times is None or isinstance(times, Mapping) or not any(isinstance(each, str) for each in times):
        return []
    return [_block(frame, times, name)]


def _blocks(frame: pd.DataFrame, wide: Wide) -> list[Block]:
    if isinstance(wide, Mapping):
        return [_block(frame, columns, name) for name, columns in wide.items()]
    if not isinstance(wide, str) and all(_is_block(frame, each) for each in wide):
        return [block for each in wide for block in _blocks(frame, each)]
    return [_block(frame, wide, None)]


def _is_block(frame: pd.DataFrame, columns: Any) -> bool:
    if isinstance(columns, str):
        return columns not in frame.columns and bool(re.search(r"[*:]", columns))
    return isinstance(columns, list | tuple | Mapping)


def _block(frame: pd.DataFrame, given: Columns, name: str | None) -> Block:
    if isinstance(given, str) and "*" in given:
        return _matching(frame, given, name)
    if isinstance(given, str) and _is_block(frame, given):
        first, last = (list(frame.columns).index(find_column(frame, end)) for end in given.split(":", 1))
        columns = list(frame.columns[first : last + 1])
    else:
        columns = [find_column(frame, column) for column in ([given] if isinstance(given, str) else given)]
    if not columns or len(set(columns)) < len(columns):
        raise TrajmixError(f"The wide columns {given} must be given once each, from the first to the last.")
    names = [str(column) for column in columns]
    # The shared ends, less any part of a number or word: "sbp_10" and "sbp_15" share "sbp_".
    start = re.sub(r"\d+\.?$", "", _shared_start(names)) if len(names) > 1 else re.sub(r"[\d.]+$", "", names[0])
    end = _shared_start([text[len(start) :][::-1] for text in names])[::-1].lstrip("0123456789.")
    labels = [text[len(start) : len(text) - len(end)] for text in names]
    return Block(name or _stem(start, end), columns, labels, listed=True)


def _shared_start(texts: list[str]) -> str:
    return "".join(
        letters[0] for letters in takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    )


def _matching(frame: pd.DataFrame, pattern: str, name: str | None) -> Block:
    start, _, end = pattern.partition("*")
    # Separators in the pattern are needed, though any will do: "sbp_*" takes "SBP 3" but not "sbpmed_3".
    exact = re.compile(f"{re.escape(_spaced(start))}(.+){re.escape(_spaced(end))}")
    found = {column: match[1] for column in frame.columns if (match := exact.fullmatch(_spaced(str(column).strip())))}
    found = {column: label for column, label in found.items() if not _DERIVED.fullmatch(label)}  # sbp_mean is no wave
    if not found:
        raise TrajmixError(f'No column matches "{pattern}". {suggestion(frame.columns, pattern)}')
    joined = all(label.startswith("-") for label in found.values())  # "sbp-1", "sbp-2" are not negative times
    labels = [label.removeprefix("-" if joined else "").strip() for label in found.values()]
    return Block(name or _stem(start, end), list(found), labels, listed=False)


def _spaced(name: str) -> str:
    return " ".join(loose(word) for word in re.split(r"[\s_]+", name))


def _stem(start: str, end: str) -> str:
    start, end = start.strip(" _.-"), end.strip(" _.-")
    return (end if end and (_OCCASION.fullmatch(start) or len(start) <= 1 < len(end)) else start) or end or _NAMELESS


def stack(frame: pd.DataFrame, blocks: list[Block], id: str, time: str, times: Times, notes: list[str]) -> pd.DataFrame:
    """The long frame, whose index still names the rows of `frame`. Time may not be a number yet."""
    waves, values = _layout(frame, blocks, time, times, notes)
    used = {column for columns in waves.values() for column in columns}
    others = [column for column in frame.columns if column not in used]
    names = [time, *(block.name for block in blocks)]
    if len(set(names)) < len(names) or any(matching_columns(others, name) for name in names):
        raise TrajmixError(
            f"The long columns would be called {quoted(names)}, but a name is "
            'already in use. Choose another, as in --wide "y=sbp_*" (wide={"y": "sbp_*"}) or --time.'
        )
    count = len(waves[blocks[0].name])
    check_size(len(frame) * count, len(others) + len(blocks) + 1)
    subject, wave = np.divmod(np.arange(len(frame) * count), count)
    rows = Rows(frame.index, frame[id])
    stacked = {name: _end_to_end(frame, cols, rows).take(wave * len(frame) + subject) for name, cols in waves.items()}
    long = frame[others].take(subject)
    long = long.assign(**({} if values is None else {time: np.array(values)[wave]}), **stacked)
    long = long[list(dict.fromkeys([id, time, *waves, *others]))]
    long.attrs = {key: _by_block(frame.attrs[key], waves) for key in (KEPT, LABELLED) if key in frame.attrs}
    return long if values is not None else long[long[list(waves)].notna().any(axis=1).to_numpy()]


def _by_block(codes: dict[str, list[float]], waves: dict[str, list[Any]]) -> dict[str, list[float]]:
    """Codes by column, with those of wide columns under their long name too."""
    by_name = {loose(name): [code for c in cols for code in codes.get(loose(c), [])] for name, cols in waves.items()}
    return by_name | codes


def _layout(
    frame: pd.DataFrame, blocks: list[Block], time: str, times: Times, notes: list[str]
) -> tuple[dict[str, list[Any]], list[float] | None]:
    """Each long column's wide columns by wave (None where it was not measured), and the waves' times if shared."""
    values: list[float] | None = None
    if times is None or isinstance(times, Mapping):
        timed = {block.name: block.by_time(times) for block in blocks}
        values = sorted({value for columns in timed.values() for value in columns})
        waves = {name: [columns.get(value) for value in values] for name, columns in timed.items()}
        count = len(values)
    elif parallel := time_blocks(frame, times, time):
        waves = {block.name: block.in_order() for block in [*parallel, *blocks]}
        count = len(waves[time])
    else:
        waves, values = {block.name: block.in_order() for block in blocks}, [float(value) for value in times]
        count = len(set(values))
    for name, columns in waves.items():
        if len(columns) != count or (values and len(values) != count):
            raise TrajmixError(
                f'"{name}" has {len(columns)} columns ({quoted(columns, 12)}), but there are {count} different times. '
                "Give one time for each column."
            )
        measured: dict[Any, Any] = {
            column: value for column, value in zip(columns, values or columns, strict=True) if column is not None
        }
        listing = describe_times(list(measured), list(measured.values())) if values else quoted(columns, 10)
        notes.append(f'"{name}" comes from the wide columns {listing}.')
    return waves, values


def _end_to_end(frame: pd.DataFrame, columns: list[Any], rows: Rows) -> Any:
    """The columns one after the other, as one array. An empty or absent column takes the type of the others."""
    filled = {column: frame[column] for column in columns if column is not None and frame[column].notna().any()}
    if any(holds_numbers(values) for values in filled.values()):
        for values in filter(is_text, filled.values()):
            check_categories(values, rows, expected=True)
    empty = next(iter(filled.values()), pd.Series(dtype=float)).iloc[:0].array.take([-1] * len(frame), allow_fill=True)
    joined = pd.concat([filled.get(column, pd.Series(empty)) for column in columns], ignore_index=True)
    return (joined.astype("category") if empty.dtype == "category" else joined).array
