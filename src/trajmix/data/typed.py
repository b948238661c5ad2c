"""Giving a file's text columns their types."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trajmix.data.dates import looks_like_dates
from trajmix.data.frames import counted, loose
from trajmix.data.ids import EXACT_FLOAT
from trajmix.data.numbers import (
    MISSING_TEXT,
    Spellings,
    blank_missing,
    cast_text,
    distinct_texts,
    every_cell,
    plain_integers,
)
from trajmix.data.source import Source
from trajmix.errors import TrajmixError

_PROBE = 100  # the first rows settle most questions about a column
_MOST_CATEGORIES = 1000
_FEW_CATEGORIES = 20  # while the id is unknown, a column with more may be it
_LOGICAL = {"false": 0, "true": 1}
_COMMA_NOTE = "Numbers have a decimal comma."


def type_columns(
    table: pd.DataFrame, labels: list[Any], source: Source, notes: list[str], *, trust_point: bool
) -> None:
    """Turn the text columns among `labels` into numbers where every cell is one, in place.

    `trust_point` says that the format writes decimals with a point. A column that is ambiguous stays text.
    """
    spelt: dict[Any, Spellings] = {}
    for label in labels:
        if (integers := plain_integers(table[label])) is not None:
            table[label] = integers
            continue
        head = Spellings(table[label].head(_PROBE))
        if head.has_words() and loose(label) == loose(source.time) and looks_like_dates(head.column):
            table[label] = distinct_texts(table[label])
        elif head.has_words():
            table[label] = _words(table[label], _FEW_CATEGORIES if source.id is None else _MOST_CATEGORIES, notes)
        elif head.has_mark(","):
            spelt[label] = Spellings(table[label])
        elif (numbers := _plain_numbers(table, label, source, trust_point)) is not None:
            table[label] = numbers
        elif source.id is None and _needs_its_digits(table[label]):
            notes.append(f'"{label}" has leading zeros or very long numbers, as ids do, and stays text.')
        else:
            spelt[label] = Spellings(table[label])
    agreed = source.decimal or (_agreed_mark(table, list(spelt.values())) if spelt else None)
    for label, spellings in spelt.items():
        if (mark := _mark(spellings, agreed, source)) is not None:
            table[label] = spellings.values(mark)
            notes += [_COMMA_NOTE] if mark == "," and _COMMA_NOTE not in notes else []
            if len(spellings.marks()) > 1 and not spellings.has_mark(mark):
                notes.append(f'In "{label}", the mark separates thousands (see --decimal).')


def _plain_numbers(table: pd.DataFrame, label: Any, source: Source, trust_point: bool) -> Any:
    """The column as an array, if it is spelt plainly and beyond doubt. Its text is tidied in place."""
    text = table[label] = blank_missing(table[label])
    values = cast_text(text, "float64")
    if values is None or (source.id is None and _needs_its_digits(text)):
        return None
    if not trust_point and _may_be_thousands(text):
        return None
    whole = all(np.all((part == np.rint(part)) & (np.abs(part) < EXACT_FLOAT)) for part in (values[:_PROBE], values))
    return values.astype(np.int64) if whole else values


def _needs_its_digits(text: pd.Series) -> bool:
    return every_cell(text, r"-?\d+") and bool(text.drop_duplicates().str.fullmatch(r"0\d+|-?\d{16,}").any())


def _may_be_thousands(text: pd.Series) -> bool:
    if not every_cell(text, r"[+-]?(\d+|[1-9]\d{0,2}\.\d{3})"):
        return False
    return bool(text.drop_duplicates().str.contains(".", regex=False).any())


def _agreed_mark(table: pd.DataFrame, spelt: list[Spellings]) -> str | None:
    """The decimal mark of the columns that leave no doubt, if they agree."""
    marks = {marks[0] for column in spelt if len(marks := column.marks()) == 1 and column.has_mark()}
    if any((column % 1 > 0).any() for _, column in table.select_dtypes(float).items()):
        marks.add(".")
    return marks.pop() if len(marks) == 1 else None


def _mark(spellings: Spellings, agreed: str | None, source: Source) -> str | None:
    marks, usual = spellings.marks(), "," if source.delimiter == ";" else "."
    if len(marks) > 1 and agreed is None:
        return None if spellings.has_mark(",") else "."  # 1.234 is what it seems; 1,234 never is
    if agreed and len(marks) > 1:
        # Another column's "1,2" may be a list, and its "1.2" a code. To read thousands, the delimiter must agree.
        return agreed if source.decimal or spellings.has_mark(agreed) or agreed == usual else None
    if marks and source.decimal not in (None, marks[0], usual) and spellings.has_mark():
        name = spellings.column.name
        raise TrajmixError(
            f'"{name}" is written with the decimal mark "{marks[0]}", not "{source.decimal}". '
            f'Correct --decimal, or use --categorical "{name}" if it holds no numbers.'
        )
    return marks[0] if marks else None


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _words(column: pd.Series, most: int, notes: list[str]) -> pd.Series:
    """Text in which spellings that differ only in case or spacing have become the commonest of them.

    TRUE and FALSE become 1 and 0.
    """
    counts = column.value_counts()
    if len(counts) > most:
        distinct = pd.Series(counts.index)
        return column if blank_missing(distinct).equals(distinct) else blank_missing(column)
    spellings = list(counts.sort_index().sort_values(ascending=False, kind="stable").index)
    usual: dict[str, str] = {}
    read_as: dict[str, str | None] = {}
    for spelling in spellings:
        text = _tidy(spelling)
        key = " ".join(loose(word) for word in text.split())
        genotype = re.fullmatch(r"((.)\2)+", key)  # in AA, Aa and aa, the case is the meaning
        read_as[spelling] = None if text in MISSING_TEXT else text if genotype else usual.setdefault(key, text)
    if all(text is None or loose(text) in _LOGICAL for text in read_as.values()):
        return column.map({old: _LOGICAL.get(loose(old)) for old in spellings}).astype(float)
    if merged := [f'"{old}" as "{new}"' for old, new in read_as.items() if new not in (None, _tidy(old))]:
        notes.append(f'"{column.name}": read {counted(len(merged), "other spelling")}: {", ".join(merged[:5])}.')
    if all(old == new for old, new in read_as.items()):
        return column
    position = pc.index_in(pa.array(column), pa.array(spellings, pa.large_string()))
    return pd.Series(pa.array(read_as.values(), pa.large_string()).take(position), column.index, "str", column.name)
