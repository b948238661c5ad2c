"""Missing-value codes: applying the declared ones, and stopping at undeclared ones."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from trajmix.arrays import Array
from trajmix.data.frames import Rows, as_frame, counted, find_column, loose
from trajmix.data.ids import id_columns
from trajmix.data.numbers import holds_numbers
from trajmix.errors import TrajmixError

Code = float | str
# One code or several, for every column; or a mapping from column to codes, where "*" is every column.
Codes = Code | Iterable[Code] | Mapping[str, Code | Iterable[Code]] | None
EVERY_COLUMN = "*"
# Keys in DataFrame.attrs, for codes by column: those that are real values, and those whose labels say they are not.
KEPT, LABELLED = "trajmix.keep", "trajmix.labelled_missing"
RANGES = "trajmix.ranges"  # and for the range in which each column is known to hold real values

_NINES = [10**digits - 1 for digits in range(2, 10)]
_FRACTIONS = [float(f"{nines}.{decimals}") for nines in _NINES[:4] for decimals in (9, 99)]
_LARGE = {
    *(nines - step for nines in _NINES for step in (0, 1, 2)),
    *(nines // 9 * digit for nines in _NINES for digit in (6, 7, 8)),
    *_FRACTIONS,
    *np.array(_FRACTIONS, np.float32).tolist(),  # as Stata stores them
}
_SIGNED = {*_LARGE, *(-code for code in _LARGE)} - {66}
_SMALL = {-7, -8, -9}  # surveys' reasons for a missing answer
_CODES = frozenset({*_SIGNED, *_SMALL, -1, 9})
_TIME_CODES = frozenset(code for code in _SIGNED if abs(code) >= 99)  # day 77 and week -8 are ordinary
_HEAPS = [*(-nines for nines in _NINES), *_NINES[1:]]  # sought even where a stray value lies beyond them
_DENSE = 15  # with this many distinct values, a gap in them means something


def by_column(codes: Codes) -> dict[str, list[Code]]:
    """Codes in any accepted form, as lists by column name."""
    named = codes if isinstance(codes, Mapping) else {} if codes is None else {EVERY_COLUMN: codes}
    return {
        name: list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        for name, given in named.items()
    }


def declare(data: object, *, missing: Codes = None, keep: Codes = None, id: str | None = None) -> pd.DataFrame:
    """A copy of `data` in which the codes in `missing` are missing, and those in `keep` count as real values.

    Each is a code, a list of codes, or a mapping from column to codes: `missing={"sbp": [-99, 999]}`.
    Codes for every column leave the `id` column alone. `keep` is recorded in the copy's `attrs`.
    """
    frame = as_frame(data).copy(deep=False)
    blank_codes(frame, by_column(missing), id_columns(frame, id), [])
    record_kept(frame, by_column(keep))
    return frame


def blank_codes(frame: pd.DataFrame, missing: dict[str, list[Code]], ids: list[Any], notes: list[str]) -> None:
    """Make the declared codes missing, in place."""
    for name, codes in missing.items():
        every = name == EVERY_COLUMN
        for label in frame.columns.difference(ids, sort=False) if every else [find_column(frame, name)]:
            column = frame[label]
            found = column.isin(_numbers(codes))
            if not holds_numbers(column):
                found |= column.astype("str").str.strip().isin([_spelt(code) for code in codes])
            if found.any():
                frame[label] = column.mask(found)
                notes.append(f'"{label}": {counted(int(found.sum()), "value")} declared missing.')


def record_kept(frame: pd.DataFrame, keep: dict[str, list[Code]], *, made: Collection[str] = ()) -> None:
    """Record in `frame.attrs` that these codes are real values. `made` names columns that are yet to be added."""
    for name, codes in keep.items():
        key = loose(name if name in (EVERY_COLUMN, *made) else find_column(frame, name))
        kept = frame.attrs.setdefault(KEPT, {})
        kept[key] = [*kept.get(key, []), *_numbers(codes)]


def with_ranges(frame: pd.DataFrame, ranges: Mapping[str, tuple[float, float]]) -> pd.DataFrame:
    """A copy in which a value within its column's range is not suspected merely for standing apart."""
    frame = frame.copy(deep=False)
    frame.attrs[RANGES] = dict(ranges)
    return frame


def _numbers(codes: list[Code]) -> list[float]:
    numbers = pd.to_numeric(pd.Series([_spelt(code).replace(",", ".") for code in codes]), errors="coerce")
    exact = [float(number) for number in numbers.dropna()]
    return exact + [float(np.float32(number)) for number in exact if number % 1]  # 99.9 in single precision too


def _spelt(code: Code) -> str:
    return code.strip() if isinstance(code, str) else f"{code:.15g}"


def check_codes(values: Array, name: str, rows: Rows, attrs: Mapping[Any, Any], *, is_time: bool = False) -> None:
    """Stop at a usual missing-value code that lies far outside the other values, unless `attrs` keeps it."""
    for code in attrs.get(LABELLED, {}).get(loose(name), ()):
        if code in values:
            _refuse_unless_kept(code, name, f"{rows.first(values == code)}, labelled as a lack of answer", attrs)
    low, high = attrs.get(RANGES, {}).get(name, (0, 0))
    for code in suspect_codes(values, rows.ids, is_time=is_time):
        if code in _HEAPS or not low < code < high:
            _refuse_unless_kept(code, name, f"{rows.first(values == code)}, far outside its other values", attrs)


def check_worded_codes(column: pd.Series, name: str, rows: Rows, attrs: Mapping[Any, Any]) -> None:
    """Stop at such a code among categories that are words, where it would be fitted as one more."""
    labels = pd.Series(column.dropna().unique())
    numbers = pd.to_numeric(labels, errors="coerce")
    if numbers.hasnans and numbers.dropna().isin(_SIGNED | _SMALL).all():
        for label, code in zip(labels[numbers.notna()], numbers.dropna(), strict=True):
            _refuse_unless_kept(float(code), name, f"{rows.first(column.isin([label]).to_numpy())}, among words", attrs)


def _refuse_unless_kept(code: float, name: str, where: str, attrs: Mapping[Any, Any]) -> None:
    kept = attrs.get(KEPT, {})
    if code not in (*kept.get(EVERY_COLUMN, ()), *kept.get(loose(name), ())):
        text = _spelt(round(code, 2))
        raise TrajmixError(
            f'"{name}" holds {text} in {where}, so it looks like a code for missing. '
            f'If it is, use --missing "{name}={text}"; if it is a real value, use --keep "{name}={text}". In Python, '
            f'give missing={{"{name}": {text}}} or keep={{"{name}": {text}}} to tm.read or tm.declare.'
        )


def suspect_codes(values: Array, ids: pd.Series | None = None, *, is_time: bool = False) -> list[float]:
    """The usual codes that stand apart from the other values."""
    codes = _TIME_CODES if is_time else _CODES
    low, high = np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)
    codes -= {9} if high != 9 or np.any((values > 3) & (values < 9)) else set()  # it is a code only beside 0 to 3
    heaps = [code for code in _HEAPS if low <= code <= high and _is_heap(code, values)]
    if codes.isdisjoint((low, high)) and not heaps:
        return []
    coded = np.isin(values, list(codes))
    others = values[~coded & ~np.isnan(values)]
    if not len(others):
        return []
    # Subjects are counted, not rows: one subject's weight or baseline value is repeated on each of their visits.
    holders = pd.Series(np.flatnonzero(coded) if ids is None else ids.array[coded])
    counts = holders.groupby(values[coded]).nunique()
    spread = np.quantile(others, [0, 0.1, 0.9, 1])
    dense = len(pd.unique(others)) >= _DENSE
    return [
        float(code)
        for code, count in zip(counts.index, counts, strict=True)
        if _stands_apart(code, count, spread, dense) or (dense and code in heaps and count > 2)
    ]


def _stands_apart(code: float, count: int, spread: Array, dense: bool) -> bool:
    low, tenth, ninetieth, high = spread
    gap, tail = (code - high, high - ninetieth) if code > 0 else (low - code, tenth - low)
    if code == -1:  # a real value too often to be doubted for its sign alone
        return bool(dense and count > 1 and low > 0 and gap > (high - low) / 4)
    if code == 9:
        return bool(count > 1 and gap > 3 * (high - low) > 0)
    if code < 0 and (low >= 0 or (count > 1 and gap > -code / 2)):
        return True
    if code in _SMALL or gap < abs(code) / 4:
        return False
    # A long tail can throw one value far out, as costs and counts do, but not the same value twice.
    beyond_tail = count > 1 or gap > 3 * tail
    return bool(gap > 3 * (high - low) or (dense and beyond_tail and gap > (high - low) / 2))


def _is_heap(code: float, values: Array) -> bool:
    """Whether the code outnumbers the few values that come near it or pass it, as typing errors and long tails do."""
    count = np.count_nonzero(values == code)
    if count < 3:
        return False
    near = np.count_nonzero(values > 0.75 * code if code > 0 else values < 0.75 * code) - count
    return bool(near < min(count / 2, len(values) / 20))
