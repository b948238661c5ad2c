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
KEPT = "trajmix.keep"  # the key in DataFrame.attrs

_NINES = [10**digits - 1 for digits in range(2, 10)]
_LARGE = {
    *(nines - step for nines in _NINES for step in (0, 1, 2)),
    *(nines // 9 * digit for nines in _NINES for digit in (7, 8)),
    *(float(f"{nines}.{decimals}") for nines in _NINES for decimals in (9, 99)),
}
_SMALL = {-7, -8, -9}  # surveys' reasons for a missing answer; as times they are ordinary
_TIME_CODES = frozenset({*_LARGE, *(-code for code in _LARGE)})
_CODES = _TIME_CODES | _SMALL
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


def _numbers(codes: list[Code]) -> list[float]:
    numbers = pd.to_numeric(pd.Series([_spelt(code).replace(",", ".") for code in codes]), errors="coerce")
    return [float(number) for number in numbers.dropna()]


def _spelt(code: Code) -> str:
    return code.strip() if isinstance(code, str) else f"{code:.15g}"


def check_codes(values: Array, name: str, rows: Rows, attrs: Mapping[Any, Any], *, is_time: bool = False) -> None:
    """Stop at a usual missing-value code that lies far outside the other values, unless `attrs` keeps it."""
    kept = attrs.get(KEPT, {})
    for code in suspect_codes(values, is_time=is_time):
        if code not in (*kept.get(EVERY_COLUMN, ()), *kept.get(loose(name), ())):
            text = _spelt(code)
            raise TrajmixError(
                f'"{name}" holds {text} in {rows.first(values == code)}, far outside its other values, so it looks '
                f'like a code for missing. If it is, use --missing "{name}={text}"; if it is a real value, use '
                f'--keep "{name}={text}". In Python, give missing={{"{name}": {text}}} or keep={{"{name}": {text}}} '
                "to tm.read or tm.declare."
            )


def suspect_codes(values: Array, *, is_time: bool = False) -> list[float]:
    """The usual codes that stand apart, above or below all the other values."""
    codes = _TIME_CODES if is_time else _CODES
    if not len(values) or codes.isdisjoint((np.fmin.reduce(values), np.fmax.reduce(values))):
        return []
    coded = np.isin(values, list(codes))
    others = values[~coded & ~np.isnan(values)]
    if not len(others):
        return []
    found, counts = np.unique(values[coded], return_counts=True)
    spread = np.quantile(others, [0, 0.1, 0.9, 1])
    dense = len(pd.unique(others)) >= _DENSE
    return [float(code) for code, n in zip(found, counts, strict=True) if _stands_apart(code, n, spread, dense)]


def _stands_apart(code: float, count: int, spread: Array, dense: bool) -> bool:
    low, tenth, ninetieth, high = spread
    if code < 0 <= low:
        return True
    gap, tail = (code - high, high - ninetieth) if code > 0 else (low - code, tenth - low)
    if code in _SMALL or gap < abs(code) / 4:
        return False
    # A long tail can throw one value far out, as costs and counts do, but not the same value twice.
    beyond_tail = count > 1 or gap > 3 * tail
    return bool(gap > 3 * (high - low) or (dense and beyond_tail and gap > (high - low) / 2))
