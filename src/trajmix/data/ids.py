"""Subject ids, which stay exactly as they were typed."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trajmix.arrays import Index
from trajmix.data.frames import Rows, find_column, loose
from trajmix.data.numbers import MISSING_TEXT, every_cell, is_text, plain_integers
from trajmix.errors import TrajmixError

EXACT_FLOAT = 2**53  # from here on, a float cannot tell neighbouring whole numbers apart
_ID_NAME = r"(subj(ect)?|usubj|participant|patient|pat|person|respondent|case|record|study|child|[ps])?(id|no|nr|code)?"
_ID_SUFFIX = r".*([_ .](id|Id|ID)|[a-z](Id|ID))"
_SAMPLE = 20_000  # rounding strikes all long ids alike, so this many rows show it
_PLAIN_INTEGER = r"0|-?[1-9]\d{0,17}"


def id_columns(frame: pd.DataFrame, id: str | None) -> list[Any]:
    """The id column or, when none is named, every column whose name suggests an id."""
    if id is not None:
        return [find_column(frame, id)]
    return [label for label in frame.columns if is_id(str(label), None)]


def is_id(name: str, id: str | None) -> bool:
    """Whether `name` is that of the `id` column or, when none is named, sounds like it."""
    if id is not None:
        return loose(name) == loose(id)
    return len(name) > 1 and bool(re.fullmatch(_ID_NAME, loose(name)) or re.fullmatch(_ID_SUFFIX, name))


def ids_as_typed(column: pd.Series) -> pd.Series:
    """Ids from a file: integers where that changes no character of any id, and text otherwise."""
    if column.dtype.kind == "f" and ((column % 1 == 0) & (column.abs() < EXACT_FLOAT) | column.isna()).all():
        return column.astype("Int64" if column.hasnans else "int64")
    if not is_text(column):
        return column
    text = column.astype("str")
    if (integers := plain_integers(text)) is not None:
        return pd.Series(integers, index=column.index, name=column.name)
    text = text.str.strip()
    if every_cell(text, r"\d+\.0"):  # whole numbers that went through a float, as pandas writes them beside a gap
        text = text.str.removesuffix(".0")
    if every_cell(text, _PLAIN_INTEGER):
        ids = text.mask(text.isin(MISSING_TEXT)).astype("int64[pyarrow]")
        return ids.astype("Int64" if ids.hasnans else "int64")
    return text.mask(blank) if (blank := (text == "") | (text == ".")).any() else text  # "NA" may be initials


def number_subjects(ids: pd.Series) -> Index:
    """A small number for each row's subject, or -1 without an id. Not every number need be used."""
    if ids.dtype == np.int64 and len(ids) and int(ids.max()) - int(ids.min()) < len(ids):
        return ids.to_numpy() - ids.min()
    if ids.dtype != "str" or ids.hasnans or not len(ids):
        return pd.factorize(ids)[0]
    # Looking text up is slow, and a subject's rows usually follow each other: look up the first of each run.
    starts = np.flatnonzero(np.append(True, np.asarray(ids.array[1:] != ids.array[:-1])))
    return np.repeat(pd.factorize(ids.array.take(starts))[0], np.diff(starts, append=len(ids)))


def check_ids(ids: pd.Series, others: list[Any]) -> None:
    """Refuse ids that have lost digits, and a row that has no id but a value in one of the `others` columns."""
    rows = Rows(ids.index)
    absent = np.asarray(pd.isna(ids.array))
    rounded = np.zeros(1, bool)
    if ids.dtype.kind == "f":
        exact = 2**24 if ids.dtype == np.float32 else EXACT_FLOAT
        rounded = np.abs(ids.to_numpy(float, na_value=np.nan)) >= exact
    elif is_text(ids):
        text = pa.array(ids.astype("str"))
        if others:
            absent = absent | np.asarray(pc.equal(pc.utf8_trim_whitespace(text), "").fill_null(False))
        if pc.any(pc.match_substring(text[:: len(text) // _SAMPLE + 1], "+")).as_py():
            rounded = ids.astype("str").str.fullmatch(r"\d[.,]\d+[eE]\+\d\d").to_numpy(bool)
    if rounded.any():
        raise TrajmixError(
            f'The id {ids.iloc[int(rounded.argmax())]} in "{ids.name}", {rows.first(rounded)}, was stored as a rounded '
            "number, so different subjects may share it. Export the ids again as text."
        )
    if (
        others
        and absent.any()
        and (orphans := absent & np.any([np.asarray(pd.notna(other)) for other in others], axis=0)).any()
    ):
        raise TrajmixError(
            f'"{ids.name}" is missing in {rows.first(orphans)}, where there are data. '
            "Fill in the id on every row, or remove those rows."
        )
