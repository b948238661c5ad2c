"""Dates from text. The order of day and month is taken from the data or from the user, never guessed."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trajmix.arrays import Array
from trajmix.data.frames import Rows
from trajmix.errors import TrajmixError

DATE_ORDERS = ("dmy", "mdy", "ymd")
_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)"
)
_DATE_NAME = r"(?i)date|datum|fecha|timestamp"
# The range of a count, and the seconds in its unit: days (spreadsheets, Stata, SAS), seconds and milliseconds.
_COUNTS = ((1e4, 1e5, 86400.0), (1e8, 2e10, 1.0), (1e11, 5e12, 1e-3))
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?([T ].*)?|\d{4}-\d\d|\d{8}[T ]\d.*"
_YEAR_LAST = r"(\d\d?)[-/. ] ?(\d\d?)[-/. ] ?(\d{4}|\d\d)((?:,? .*)?)"
_UNSEPARATED = r"(0[1-9]|[12]\d|3[01])(0[1-9]|[12]\d|3[01])(19\d\d|20[0-4]\d)"
_NAMED_MONTH = (
    rf"(?i)([a-z]+,? )?((\d\d?(st|nd|rd|th)?|\d{{4}})\W*{_MONTH}\W*\d\d|{_MONTH}\W*(\d\d?\w*\W+\d\d|\d{{4}})).*"
)


def looks_like_dates(text: pd.Series) -> bool:
    """Whether most of these distinct texts are spelt like dates."""
    sample = text.head(1000)
    return bool(
        np.any([sample.str.fullmatch(form) for form in (_YEAR_FIRST, _YEAR_LAST, _NAMED_MONTH)], 0).mean() >= 0.5
    )


def numeric_dates(values: Array, name: str, order: str | None, rows: Rows) -> pd.Series | None:
    """The dates that these numbers stand for, if they do: 20240131, 31012024, or a count in a column called a date.

    A count's origin differs between programs. It is left at 1970, since only differences are used.
    """
    low, high = np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)
    for smallest, largest, seconds in _COUNTS if re.search(_DATE_NAME, name) else ():
        if smallest < low and high < largest:
            return pd.Series(np.rint(values * seconds * 1e6).astype("datetime64[us]"))
    if not 1_01_1900 <= low <= high <= 31_12_2100:
        return None
    digits = pd.Series(values, name=name).astype("str").str.removesuffix(".0").str.zfill(8)
    dates = pd.to_datetime(digits, format="%Y%m%d", errors="coerce")
    if low > 1900_00_00 and high < 2101_00_00 and dates.count() == digits.count():
        return dates
    if digits.dropna().str.fullmatch(_UNSEPARATED).all():
        return parse_dates(digits.str.replace(_UNSEPARATED, r"\1/\2/\3", regex=True), order, rows)
    return None


def check_date_codes(instants: NDArray[np.datetime64], name: str, rows: Rows) -> None:
    """Stop at the dates that databases write for "unknown". One would move a subject's whole time axis."""
    coded = (instants < np.datetime64("1900-01-02")) | (instants >= np.datetime64("9000"))
    others = instants[~coded & ~np.isnat(instants)] if coded.any() else instants[:0]
    if len(others) and others.min() > np.datetime64("1930"):
        raise TrajmixError(
            f'"{name}" holds the date {instants[coded][0].astype("datetime64[D]")} in {rows.first(coded)}, far from '
            f'the others. Correct it, or declare it as it is spelt in the file: --missing "{name}=...".'
        )


def parse_dates(column: pd.Series, order: str | None, rows: Rows) -> pd.Series:
    """A column of text as instants in UTC."""
    if order is not None and order not in DATE_ORDERS:
        raise TrajmixError(f'The date order "{order}" is not one of {", ".join(DATE_ORDERS)}.')
    categories = column.astype("category").cat
    codes, text = categories.codes.to_numpy(), pd.Series(categories.categories).astype("str")
    present = np.zeros(len(text) + 1, bool)  # a text that was declared missing says nothing of the others' order
    present[codes] = True
    text = text.where(present[:-1])
    year_last = text.str.fullmatch(_YEAR_LAST)
    spelt_out = text.where(text.str.fullmatch(_YEAR_FIRST) | text.str.fullmatch(_NAMED_MONTH))
    if year_last.any():
        spelt_out[year_last] = _year_first(text[year_last], order, str(column.name))
    dates = pd.Series(_instants(spelt_out).array.take(codes, allow_fill=True), column.index, name=column.name)
    if (unread := dates.isna().to_numpy() & (codes >= 0)).any():
        raise TrajmixError(
            f'"{column.name}" holds "{column.iloc[int(unread.argmax())]}" in {rows.first(unread)}, which is not a date '
            "like the others. Correct it, declare it with --missing, or check --date-order (date_order= in tm.read)."
        )
    return dates


def _instants(text: pd.Series) -> pd.Series:
    dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    # SAS joins the time of day to the date with a colon. A year that comes first is followed by the month.
    others = text[dates.isna()].str.replace(r"([A-Za-z]\d{2,4}):", r"\1 ", regex=True)
    others = others.mask(others.str.match(r"\d{4}\W(1[3-9]|[2-9]\d)"))
    return dates.fillna(pd.to_datetime(others, format="mixed", utc=True, errors="coerce").dt.as_unit("us"))


def _year_first(text: pd.Series, order: str | None, name: str) -> pd.Series:
    parts = text.str.extract(_YEAR_LAST)
    fields = parts[[0, 1, 2]].astype(int)
    if order is None:
        day_first, month_first = (fields[0] > 12).sum(), (fields[1] > 12).sum()
        if not day_first and not month_first and (differs := fields[0] != fields[1]).any():
            raise TrajmixError(
                f'The dates in "{name}", such as "{text[differs].iloc[0]}", may have the day or the month first. '
                "Say which with --date-order dmy or --date-order mdy (date_order= in tm.read)."
            )
        if not month_first and fields[2].between(1, 31).all() and np.ptp(fields[0]) < np.ptp(fields[2]):
            raise TrajmixError(
                f'The dates in "{name}", such as "{text.iloc[0]}", may have the day or the year first. '
                "Say which with --date-order dmy or --date-order ymd (date_order= in tm.read)."
            )
        order = "dmy" if day_first >= month_first else "mdy"
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    if year.max() < 100:
        # The century that keeps the study shortest: 98, 99 and 01 are four years, as are 67, 68 and 70.
        years = np.unique(year)
        start = years[np.diff(years, prepend=years[-1] - 100).argmax()]
        year = (year - start) % 100 + start + (1900 if start > 50 else 2000)
    month_text, day_text = (part.astype("str").str.zfill(2) for part in (month, day))
    return year.astype("str") + "-" + month_text + "-" + day_text + parts[3].str.lstrip(",")
