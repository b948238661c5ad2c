"""Any table in memory as a pandas frame, its columns by name, and its rows in messages."""

import difflib
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from trajmix.arrays import Array, Mask
from trajmix.data.limits import check_size
from trajmix.errors import TrajmixError


def as_frame(data: object, *, id: str = "id", time: str = "time", outcome: str = "y") -> pd.DataFrame:
    """A pandas frame as it is, or any other table as one.

    A subjects-by-waves array becomes long data under the given names, with rows and waves numbered from 0.
    """
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, str | PathLike):
        raise TrajmixError(f"The data must be a table, not a file name. Use tm.read({str(data)!r}).")
    try:
        if isinstance(data, Mapping):
            return pd.DataFrame(dict(data))
        if isinstance(data, np.ndarray | list):
            return _stack_array(data, id, time, outcome)
        return _from_other_library(data)
    except TrajmixError:
        raise
    except (TypeError, ValueError) as error:
        raise TrajmixError(
            f"This {type(data).__name__} cannot be used as data ({error}). "
            "Give a pandas or polars DataFrame, or a subjects-by-waves array of numbers."
        ) from error


def _stack_array(data: Any, id: str, time: str, outcome: str) -> pd.DataFrame:
    values: Array = np.ma.filled(np.ma.asarray(data, dtype=float), np.nan)
    if values.ndim != 2:
        raise ValueError(f"it has {values.ndim} dimensions")
    check_size(values.size, 3)
    subject, wave = np.indices(values.shape).reshape(2, -1)
    return pd.DataFrame({id: subject, time: wave.astype(float), outcome: values.ravel()})


def _from_other_library(data: Any) -> pd.DataFrame:
    import narwhals as nw

    return from_arrow(nw.from_native(data).lazy().collect().to_arrow())


def from_arrow(table: Any) -> pd.DataFrame:
    """An Arrow table as a frame. Integers beside a null stay integers, so that long ids keep their digits."""
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    gaps = {column.type for column in table.columns if column.null_count}
    return table.to_pandas(types_mapper=lambda kind: exact.get(kind) if kind in gaps else None, date_as_object=False)


def loose(name: object) -> str:
    """A name without the differences that people do not mean: case, spacing and the encoding of accents."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", str(name))).casefold()


def matching_columns(columns: Iterable[Hashable], name: str) -> list[Hashable]:
    """The columns called exactly `name` or, failing that, called so up to case and spacing."""
    labels = list(columns)
    key = loose(name)
    return [label for label in labels if label == name] or [label for label in labels if loose(label) == key]


def find_column(frame: pd.DataFrame, name: str) -> Any:
    """The label of the one column that `name` means."""
    if name in frame.columns and frame.columns.is_unique:
        return name
    matches = matching_columns(frame.columns, name)
    if len(matches) > 1:
        raise TrajmixError(f'"{name}" could be any of the columns {quoted(matches)}. Give them different names.')
    if not matches:
        raise TrajmixError(f'There is no column "{name}". {suggestion(frame.columns, name)}')
    return matches[0]


def suggestion(columns: Iterable[Hashable], name: str) -> str:
    """A sentence that helps someone who asked for a column that is not there."""
    labels = {loose(label): label for label in columns}
    waves = [label for key, label in labels.items() if re.fullmatch(re.escape(loose(name)) + r"\D{0,6}\d+", key)]
    if len(waves) > 1:
        return f'The data look wide ({quoted(waves, 3)}): use --wide "{name}*", or tm.to_long(data, "{name}*").'
    if close := difflib.get_close_matches(loose(name), labels, n=1):
        return f'Did you mean "{labels[close[0]]}"?'
    return f"The columns are {quoted(labels.values(), 20)}."


def quoted(values: Iterable[object], most: int = 5) -> str:
    """The first few values, for a message."""
    listed = list(values)
    shown = ", ".join(f'"{str(value)[:60]}"' for value in listed[:most])
    return shown + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass(frozen=True)
class Rows:
    """Names rows in messages, by the frame's index (the row of the file, while one is read) and the subject."""

    index: pd.Index
    ids: pd.Series | None = None

    def first(self, mask: Mask) -> str:
        """Such as 'row 12 (id "A017") and 3 more rows'."""
        position = int(mask.argmax())
        subject = "" if self.ids is None else f' (id "{self.ids.iloc[position]}")'
        others = int(mask.sum()) - 1
        return f"row {self.index[position]}{subject}" + (f" and {counted(others, 'more row')}" if others else "")
