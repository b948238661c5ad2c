"""Any supported file as a table of typed columns."""

from dataclasses import replace
from typing import Any

import pandas as pd

from trajmix.data.codes import Code, blank_codes
from trajmix.data.delimited import DELIMITER, read_delimited
from trajmix.data.frames import find_column
from trajmix.data.ids import id_columns, ids_as_typed
from trajmix.data.limits import MAX_FILE_BYTES, check_limit
from trajmix.data.numbers import blank_missing
from trajmix.data.packages import PACKAGES, read_package, read_parquet
from trajmix.data.sheets import read_sheet
from trajmix.data.source import Source
from trajmix.data.typed import type_columns
from trajmix.errors import TrajmixError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")


def load(source: Source, notes: list[str]) -> pd.DataFrame:
    """The file's cells, indexed by its row numbers."""
    path, suffix = source.path, source.path.suffix.lower()
    if not path.exists() or path.is_dir():
        raise TrajmixError(f'There is no file "{path}". Check its name and folder.')
    check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes", "Save only the columns that the analysis needs.")
    if suffix in WORKBOOKS:
        return read_sheet(source, notes)
    if suffix in PACKAGES:
        return read_package(source, notes)
    if suffix in PARQUET:
        return read_parquet(source)
    return read_delimited(source, notes)


def clean(
    table: pd.DataFrame,
    source: Source,
    missing: dict[str, list[Code]],
    categorical: list[str],
    notes: list[str],
) -> pd.DataFrame:
    """The table with ids as typed, numbers as numbers, missing values as NaN, and no empty rows."""
    ids = id_columns(table, source.id)
    verbatim = [find_column(table, name) for name in categorical]
    text = [label for label, kind in table.dtypes.items() if kind == "str" and label not in (*ids, *verbatim)]
    # Declared text, such as "<5", must go before a column can be numeric; -99 may be spelt "-99,0" until it is.
    blank_codes(table, missing, ids, notes)
    source = replace(source, delimiter=table.attrs.pop(DELIMITER, None))
    type_columns(table, text, source, notes, trust_point=source.path.suffix.lower() in WORKBOOKS)
    blank_codes(table, missing, ids, notes)
    for label in ids:
        table[label] = ids_as_typed(table[label])
    for label in verbatim:
        table[label] = _as_categories(table[label])
    table = _without_empty_rows(table, ids)
    if table.empty:
        raise TrajmixError(f'"{source.path}" has column names but no rows of data.')
    return table


def _as_categories(column: pd.Series) -> pd.Series:
    return (blank_missing(column) if column.dtype == "str" else column).astype("category")


def _without_empty_rows(table: pd.DataFrame, ids: list[Any]) -> pd.DataFrame:
    if not len(table.columns) or not table.iloc[:, 0].hasnans:
        return table
    table = table.dropna(how="all")
    for label in ids:
        if table[label].dtype == "Int64" and not table[label].hasnans:
            table[label] = table[label].astype("int64")
    return table
