"""Finding the table in a grid of cells, as in a CSV file or on a worksheet: its header, columns and rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from statistics import median_low
from typing import Any

import pandas as pd

from trajmix.data.frames import loose, quoted
from trajmix.data.numbers import MISSING_TEXT
from trajmix.data.source import Source
from trajmix.errors import TrajmixError

HEAD_ROWS = 100  # the header is looked for among these
_NUMBER = re.compile(r"[+-]?[\d.,]*\d[\d.,]*([eE][+-]?\d+)?")
_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|mean|average|median|gesamt|summe|totale|totaal|moyenne):?")

Grid = Sequence[Sequence[str]]


def find_header(head: Grid, source: Source) -> tuple[int, list[str]]:
    """How many rows come before the data, and the column names. Titles above the header are passed over."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in head]
    if not any(filled):
        raise TrajmixError(f'"{source.path}" holds no data.')
    if source.header is not None and not 1 <= source.header <= len(head):
        raise TrajmixError(f"The header row must be between 1 and {len(head)}, not {source.header}.")
    row = source.header - 1 if source.header else _first_full_row(head, filled, source.id)
    cells = [cell.strip() for cell in head[row]]
    if source.names is not None:
        has_header = source.header or {loose(name) for name in source.names} <= {loose(cell) for cell in cells}
        return (row + 1, list(source.names)) if has_header else (_first_data_row(head, row), list(source.names))
    if source.header is None and all(_NUMBER.fullmatch(cell) or cell in [*MISSING_TEXT, "*"] for cell in cells):
        raise TrajmixError(
            f'"{source.path}" has numbers in row {row + 1}, where the column names should be. Name the columns with '
            f"--names id,time,y (names= in tm.read), or use --header {row + 1} if these are the names."
        )
    return row + 1, cells


def _first_full_row(head: Grid, filled: list[int], id: str | None) -> int:
    counts = [count for count in filled if count]
    usual = median_low(counts[len(counts) // 2 :])
    for row, cells in enumerate(head):
        if id is not None and filled[row] > max(usual / 2, 1) and loose(id) in map(loose, cells):
            return row
    # A column of row numbers, as R and pandas write it, has no name.
    return next(row for row, count in enumerate(filled) if count >= usual or count == usual - 1 > 2)


def _first_data_row(head: Grid, full_row: int) -> int:
    """Without a header, a row that begins with a number or has several cells is data, even if others are empty."""
    for row in range(full_row):
        cells = [cell.strip() for cell in head[row] if cell.strip()]
        if len(cells) > 1 or any(map(_NUMBER.fullmatch, cells)):
            return row
    return full_row


def name_columns(body: pd.DataFrame, names: list[str], source: Source, notes: list[str]) -> pd.DataFrame:
    """The rows below the header under their names. Columns with neither a name nor a value are left out."""
    names = [" ".join(unicodedata.normalize("NFC", name).split()) for name in names]
    named = {position: names[position] if position < len(names) else "" for position in range(body.shape[1])}
    kept = {position: name for position, name in named.items() if name or filled_cells(body[position]).any()}
    if source.names is not None and (len(names) > body.shape[1] or not all(kept.values())):
        raise TrajmixError(f"{len(names)} names were given, but the file has {len(kept)} columns. Give one for each.")
    labels = [name or f"column {position + 1}" for position, name in kept.items()]
    if repeated := [name for name, count in Counter(labels).items() if count > 1]:
        notes.append(f"Several columns are called {quoted(repeated)}; none of them can be used under that name.")
        labels = [
            f"{name} (column {at + 1})" if name in repeated else name for at, name in zip(kept, labels, strict=True)
        ]
    return _without_margins(body[list(kept)].set_axis(labels, axis=1), notes)


def filled_cells(column: pd.Series) -> pd.Series:
    """Which cells hold something."""
    return column.str.strip().str.len() > 0 if column.dtype == "str" else column.notna()


def _without_margins(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The table without a row of units below its header, or totals and footnotes at its end."""
    head, tail = (part.astype("str").fillna("").to_numpy() for part in (table.head(HEAD_ROWS), table.tail(HEAD_ROWS)))
    start, end = 0, len(table)
    qualtrics = len(head) > 2 and head[1, 0].startswith('{"ImportId"')  # the questions, then their internal names
    while start < min(2, len(head) - 2) and (qualtrics or _is_units(head[start], head[2:])):
        notes.append(f"Row {table.index[start]} holds units or labels, not data, and was left out.")
        start += 1
    for position in range(len(tail) - 1, 0, -1):
        cells = [(at, cell.strip()) for at, cell in enumerate(tail[position]) if cell.strip()]
        if cells and not _is_footer(cells, tail[:position]):
            break
        end -= 1
        if cells:
            notes.append(f"Row {table.index[end]} ({quoted([cells[0][1]])}) is a total or a note, and was left out.")
    return table.iloc[start:end]


def _all_numbers(cells: Any) -> bool:
    texts = [cell.strip() for cell in cells if cell.strip() not in MISSING_TEXT]
    return bool(texts) and all(_NUMBER.fullmatch(text) for text in texts)


def _is_units(row: Any, below: Any) -> bool:
    if any(_NUMBER.fullmatch(cell.strip()) for cell in row):
        return False
    numeric = [_all_numbers(column) for column in below.T]
    words = [cell for cell, number in zip(row, numeric, strict=True) if number and cell.strip() not in MISSING_TEXT]
    in_brackets = all(re.fullmatch(r"\s*([(\[].*[)\]])?\s*", cell) for cell in row)
    return bool(words) and (in_brackets or numeric[0] or not row[0].strip())


def _is_footer(cells: list[tuple[int, str]], above: Any) -> bool:
    column, first = cells[0]
    if _SUMMARY.fullmatch(first):
        return first not in above[:, column]
    if first.upper() in ("SD", "SE", "N", "MIN", "MAX"):  # alone, these could be initials
        return any(_SUMMARY.fullmatch(cell.strip()) for cell in above[-4:, column])
    unlike_an_id = len(first.split()) > 2 or not any(map(str.isalnum, first))
    return len(cells) == 1 and (unlike_an_id or (first[0].isalpha() and _all_numbers(above[:-5, column])))
