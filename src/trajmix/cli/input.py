"""The options that say how to read a file, shared by every command."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from trajmix.cli.console import note
from trajmix.errors import TrajmixError

if TYPE_CHECKING:
    import pandas as pd

DATA = Group("Data", sort_key=1)
FORMAT = Group("File format (inferred unless given)", sort_key=9)
Signed = Parameter(allow_leading_hyphen=True)
Format = Parameter(group=FORMAT)


@Parameter(name="*", group=DATA)
@dataclass(frozen=True, kw_only=True)
class Input:
    """How to read the file."""

    id: str | None = None
    """The column that names the subject; "id" unless given."""
    time: str | None = None
    """The column of times, dates or labels such as "Week 4"; "time" unless given. With --wide, the name for it."""
    wide: Annotated[tuple[str, ...], Parameter(metavar="COLUMNS", show_default=False)] = ()
    """For one row per subject, the outcome's columns: `"sbp_*"`, `sbp1:sbp6` or `sbp=a,b,c`. Repeat it for each
    covariate that changes with time."""
    times: Annotated[str | None, Signed] = None
    """The times of the wide columns (`0,3,10`), columns that hold them (`"age_*"`), or a time for each label
    (`pre=0,post=1`)."""
    time_unit: Literal["seconds", "minutes", "hours", "days", "weeks", "months", "years"] | None = None
    """Dates become time since each subject's first date, in this unit: days, or a saved model's, unless given."""
    missing: Annotated[tuple[str, ...], Signed, Parameter(metavar="CODES", show_default=False)] = ()
    """Codes that mean missing, in every column (`-99,-999`) or in one (`sbp=999`). Repeatable."""
    keep: Annotated[tuple[str, ...], Signed, Parameter(metavar="CODES", show_default=False)] = ()
    """Values that look like such codes but are real, written in the same way."""
    categorical: Annotated[tuple[str, ...], Parameter(metavar="COLUMNS", show_default=False)] = ()
    """Columns to keep as categories, exactly as spelt."""
    duplicates: Literal["refuse", "first", "last", "mean", "keep"] = "refuse"
    """What to do with conflicting rows for one subject and time."""
    sheet: Annotated[str | None, Format] = None
    """The worksheet, by name or by number from 1."""
    names: Annotated[str | None, Format] = None
    """Column names for a file without a header, as in `id,y1-y4`."""
    header: Annotated[int | None, Format] = None
    """The row that holds the column names, counted from 1."""
    delimiter: Annotated[str | None, Format] = None
    """One character, or comma, semicolon, tab, bar or space."""
    decimal: Annotated[str | None, Format] = None
    """The decimal mark, "." or ","."""
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, Format] = None
    """How to read a date such as 01/02/24."""
    encoding: Annotated[str | None, Format] = None
    """The encoding of text, such as cp1250."""

    @property
    def id_name(self) -> str:
        """The name of the id column in the frame that `read` returns."""
        return self.id or "id"

    @property
    def time_name(self) -> str:
        """The name of the time column in the frame that `read` returns."""
        return self.time or "time"

    def read(self, file: Path, columns: Sequence[str] | None = None, *, outcome: str | None = None) -> "pd.DataFrame":
        """The file as a long frame, with its account printed on standard error.

        Give the `columns` that the command uses, so that only they are checked, and errors name the file's rows.
        `outcome` names the first block of wide columns.
        """
        from trajmix.data.account import ACCOUNT
        from trajmix.data.read import read

        frame = read(file, **self.arguments(columns, outcome))
        note(frame.attrs[ACCOUNT])
        return frame

    def arguments(self, columns: Sequence[str] | None, outcome: str | None) -> dict[str, Any]:
        """The keywords of `tm.read`."""
        return {
            "id": self.id if self.wide else self.id_name,
            "time": self.time_name,
            "wide": [_block(text) for text in self.wide] or None,
            "times": None if self.times is None else _times(self.times),
            "outcome": outcome,
            "columns": columns,
            "missing": _codes(self.missing),
            "keep": _codes(self.keep),
            "categorical": [name for text in self.categorical for name in split_list(text)],
            "duplicates": self.duplicates,
            "time_unit": self.time_unit or "days",
            "date_order": self.date_order,
            "sheet": self.sheet,
            "names": self.names,
            "header": self.header,
            "delimiter": self.delimiter,
            "decimal": self.decimal,
            "encoding": self.encoding,
        }


INFERRED = Input()


def split_list(text: str) -> list[str]:
    """The items of a comma-separated list."""
    return [item.strip() for item in text.split(",") if item.strip()]


def outcome_columns(outcome: str) -> Sequence[str]:
    """A name may hold any character, so an outcome is a formula only if it calls a known transform."""
    from trajmix.data.formula import columns_of

    try:
        return (columns_of(outcome) if re.fullmatch(r"\w+\(.+\)", outcome) else ()) or [outcome]
    except TrajmixError:
        return [outcome]


def _columns(text: str) -> str | list[str]:
    return split_list(text) if "," in text else text.strip()


def _block(text: str) -> str | list[str] | dict[str, str | list[str]]:
    name, equals, columns = text.rpartition("=")
    return {name.strip(): _columns(columns)} if equals else _columns(columns)


def _times(text: str) -> str | list[str] | list[float] | dict[str, float]:
    try:
        if "=" in text:
            return {label.strip(): float(time) for label, time in (item.split("=") for item in split_list(text))}
        return [float(item) for item in split_list(text)]
    except ValueError:
        if "=" in text:
            raise TrajmixError(f'--times "{text}" must give each label a number, as in "pre=0,post=1".') from None
        return _columns(text)


def _codes(options: Sequence[str]) -> dict[str, list[str]]:
    codes: dict[str, list[str]] = {}
    for text in options:
        name, equals, listed = text.partition("=")
        if not equals or name.strip() in ("", "<", ">"):  # "<=5" is a code
            name, listed = "*", text
        codes.setdefault(name.strip(), []).extend(split_list(listed))
    return codes
