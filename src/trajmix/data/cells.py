"""From a grid of text cells, as in a CSV file or on a worksheet, to a table of typed columns."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_low
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trajmix.data.frames import counted, loose, quoted
from trajmix.data.ids import EXACT_FLOAT
from trajmix.data.numbers import MISSING_TEXT, Spellings
from trajmix.data.source import Source
from trajmix.errors import TrajmixError

HEAD_ROWS = 100  # the header is looked for among these
_NUMBER = re.compile(r"[+-]?[\d.,]*\d[\d.,]*([eE][+-]?\d+)?")
_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|mean|average|median|sd|gesamt|summe|totale|totaal|moyenne):?")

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
        return (row + 1, list(source.names)) if has_header else (_first_data_row(filled, row), list(source.names))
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


def _first_data_row(filled: list[int], full_row: int) -> int:
    """Without a header, a row that has several cells is data even if some are empty."""
    return next((row for row in range(full_row) if filled[row] > 1), full_row)


def name_columns(body: pd.DataFrame, names: list[str], source: Source, notes: list[str]) -> pd.DataFrame:
    """The rows below the header under their names. Columns with neither a name nor a value are left out."""
    names = [re.sub(r"\s+", " ", name) for name in names]
    named = {position: names[position] if position < len(names) else "" for position in range(body.shape[1])}
    kept = {position: name for position, name in named.items() if name or _filled(body[position]).any()}
    if source.names is not None and (len(names) > body.shape[1] or not all(kept.values())):
        raise TrajmixError(f"{len(names)} names were given, but the file has {len(kept)} columns. Give one for each.")
    labels = [name or f"column {position + 1}" for position, name in kept.items()]
    if repeated := [name for name, count in Counter(labels).items() if count > 1]:
        notes.append(f"Several columns are called {quoted(repeated)}; none of them can be used under that name.")
        labels = [
            f"{name} (column {at + 1})" if name in repeated else name for at, name in zip(kept, labels, strict=True)
        ]
    return _without_margins(body[list(kept)].set_axis(labels, axis=1), notes)


def _filled(column: pd.Series) -> pd.Series:
    return column.str.strip().str.len() > 0


def _without_margins(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The table without a row of units below its header, or totals and footnotes at its end."""
    head, tail = table.head(HEAD_ROWS).fillna("").to_numpy(), table.tail(HEAD_ROWS).fillna("").to_numpy()
    start, end = 0, len(table)
    while start < min(2, len(head) - 2) and _is_units(head[start], head[2:]):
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
    is_note = len(cells) == 1 and (len(first.split()) > 2 or (first[0].isalpha() and _all_numbers(above[:-5, column])))
    return is_note or (bool(_SUMMARY.fullmatch(first)) and first not in above[:, column])


def type_columns(
    table: pd.DataFrame, labels: list[Any], source: Source, notes: list[str], *, trust_point: bool
) -> None:
    """Turn the text columns among `labels` into numbers where every cell is one, in place.

    `trust_point` says that the format writes decimals with a point. A column that is ambiguous stays text.
    """
    spelt: dict[Any, Spellings] = {}
    plain = []
    for label in labels:
        text = blank_missing(table[label])
        if source.id is None and _needs_its_digits(text):
            table[label] = text
            notes.append(f'"{label}" has leading zeros or very long numbers, as ids do, and stays text.')
        elif (numbers := _cast(text)) is None or (not trust_point and _may_be_thousands(text)):
            table[label], spelt[label] = text, Spellings(text)
        else:
            table[label] = numbers
            plain.append(label)
    agreed = source.decimal or _agreed_mark(table[plain], list(spelt.values()))
    for label, spellings in spelt.items():
        # With no sign of a decimal comma in the file, 1.234 is what it seems. 1,234 never is.
        chosen = agreed or (None if spellings.column.str.contains(",").any() else ".")
        _convert(table, label, spellings, chosen, source, notes)


def blank_missing(column: pd.Series) -> pd.Series:
    """Text without outer spaces, and missing where it says so."""
    text = pc.utf8_trim_whitespace(pa.array(column))
    absent = pc.is_in(text, pa.array(MISSING_TEXT))
    text = pc.if_else(absent, None, text) if pc.any(absent).as_py() else text
    return pd.Series(text, index=column.index, name=column.name, dtype="str")


def _cast(column: pd.Series) -> Any:
    """Plainly spelt numbers as an array, at the speed of Arrow; None if any cell is something else."""
    text = pa.array(column)
    try:
        pc.cast(text[:HEAD_ROWS], pa.float64())  # failing on a whole column of text is slow
        values = np.asarray(pc.cast(text, pa.float64()))
    except pa.ArrowInvalid:
        return None
    whole = all(np.all((part == np.rint(part)) & (np.abs(part) < EXACT_FLOAT)) for part in (values[:HEAD_ROWS], values))
    return values.astype(np.int64) if whole else values


def _all_match(text: pd.Series, pattern: str) -> bool:
    """Whether every cell that is not missing matches. The first rows settle most columns."""
    return all((part.str.fullmatch(pattern) | part.isna()).all() for part in (text.head(HEAD_ROWS), text))


def _needs_its_digits(column: pd.Series) -> bool:
    if not _all_match(column.head(HEAD_ROWS), r"-?\d+"):
        return False
    length = pc.binary_length(text := pa.array(column))
    odd = pc.or_(pc.and_(pc.starts_with(text, "0"), pc.greater(length, 1)), pc.greater(length, 15))
    return bool(pc.any(odd).as_py()) and _all_match(column, r"-?\d+")


def _may_be_thousands(text: pd.Series) -> bool:
    return _all_match(text, r"[+-]?(\d+|[1-9]\d{0,2}\.\d{3})") and bool(text.str.contains(".", regex=False).any())


def _agreed_mark(plain: pd.DataFrame, marked: list[Spellings]) -> str | None:
    """The decimal mark of the columns that leave no doubt, if they agree."""
    marks = {marks[0] for column in marked if len(marks := column.marks()) == 1 and column.has_mark()}
    if marked and any((column % 1 > 0).any() for _, column in plain.items()):
        marks.add(".")
    return marks.pop() if len(marks) == 1 else None


def _convert(
    table: pd.DataFrame, label: Any, text: Spellings, agreed: str | None, source: Source, notes: list[str]
) -> None:
    marks = text.marks()
    mark = agreed if agreed in marks else marks[0] if len(marks) == 1 else None
    if mark is None:
        return
    if source.decimal not in (None, mark) and text.has_mark():
        raise TrajmixError(
            f'"{label}" is written with the decimal mark "{mark}", not "{source.decimal}". Correct or drop --decimal.'
        )
    table[label] = text.values(mark)
    if mark == "," and (note := "Numbers have a decimal comma.") not in notes:
        notes.append(note)


def unify_categories(column: pd.Series, notes: list[str]) -> pd.Series:
    """Text in which spellings that differ only in case or spacing have become the commonest of them."""
    counts = column.value_counts()
    if len(counts) > 1000:
        return column
    groups: dict[str, list[str]] = {}
    for spelling in sorted(counts.index, key=lambda text: (-counts[text], text)):
        groups.setdefault(" ".join(loose(word) for word in spelling.split()), []).append(spelling)
    # In genotypes such as AA, Aa and aa, the case is the meaning.
    changes = {
        other: usual
        for key, (usual, *others) in groups.items()
        for other in others
        if not re.fullmatch(r"((.)\2)+", key)
    }
    if not changes:
        return column
    pairs = ", ".join(f'"{other}" as "{usual}"' for other, usual in list(changes.items())[:5])
    notes.append(f'"{column.name}": read {counted(len(changes), "other spelling")}: {pairs}.')
    return column.map(changes).fillna(column).astype("str")
