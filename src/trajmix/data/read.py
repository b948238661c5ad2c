"""`read`: from a researcher's file to a long frame, with an account of what was done."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from trajmix.arrays import Index
from trajmix.data.account import ACCOUNT, describe
from trajmix.data.codes import Code, Codes, by_column, check_codes, check_worded_codes, record_kept
from trajmix.data.duplicates import settle_duplicates
from trajmix.data.files import clean, load
from trajmix.data.frames import Rows, find_column, loose
from trajmix.data.ids import check_ids, number_subjects
from trajmix.data.numbers import check_categories, holds_numbers, is_text, to_numbers
from trajmix.data.source import Source, expand_names
from trajmix.data.times import TimeRules, convert_time
from trajmix.data.wide import Block, Times, Wide, find_blocks, stack, time_blocks, with_subjects
from trajmix.data.write import PathLike
from trajmix.errors import TrajmixError

_EVIDENCE_COLUMNS = 50


def read(
    path: PathLike,
    *,
    id: str | None = None,
    time: str | None = None,
    wide: Wide | None = None,
    times: Times = None,
    outcome: str | None = None,
    columns: Sequence[str] | None = None,
    missing: Codes = None,
    keep: Codes = None,
    categorical: str | Sequence[str] = (),
    duplicates: str = "refuse",
    time_unit: str = "days",
    date_order: str | None = None,
    sheet: str | int | None = None,
    names: str | Sequence[str] | None = None,
    header: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read text, Excel, SPSS, Stata, SAS or Parquet. `result.attrs["account"]` says what was read and inferred.

    Args:
        path: The file. Its suffix gives the format; any other suffix means delimited text.
        id: The column that names the subject. It stays exactly as typed.
        time: The time column, which comes back as a number. For wide data, the name to give it.
        wide: For one row per subject, the columns of each variable, as in `to_long`.
        times: The times of wide columns (numbers, or a parallel block), or the number for each time label.
        outcome: The outcome column. For wide data, the name to give the first block.
        columns: Keep only these, besides id and time, and refuse stray text and undeclared codes in them now.
        missing: Codes that mean missing: `-99`, `[-99, "refused"]` or `{"sbp": 999}`.
        keep: Values that look like such codes but are real, in the same forms.
        categorical: Columns to keep as categories, exactly as spelt.
        duplicates: For conflicting rows of one subject and time: refuse, first, last, mean or keep.
        time_unit: The unit of time since baseline, for dates: seconds, minutes, hours, days, weeks, months or years.
        date_order: dmy, mdy or ymd, for dates such as 01/02/24.
        sheet: The worksheet, by name or by number from 1.
        names: Column names, for a file without a header: a list, or text such as "id, y1-y4".
        header: The row that holds the column names, counted from 1.
        delimiter: One character, or comma, semicolon, tab, bar or space.
        decimal: The decimal mark, "." or ",".
        encoding: The encoding of text, such as "cp1250".
    """
    _check_layout(id, time, wide, times)
    names = expand_names(names) if isinstance(names, str) else names
    source = Source(
        Path(path).expanduser(),
        id,
        None if times is not None else time,
        sheet,
        names,
        header,
        delimiter,
        decimal,
        encoding,
    )
    notes: list[str] = []
    table = load(source, notes)
    blocks, parallel = [], []
    if wide is not None:
        table, id, time = table if id else with_subjects(table, "id", notes), id or "id", time or "time"
        blocks, parallel = find_blocks(table, wide, outcome), time_blocks(table, times, time)
    verbatim = [categorical] if isinstance(categorical, str) else categorical
    declared = [by_column(missing), by_column(keep), by_column(dict.fromkeys(verbatim, ()))]
    absent, kept, categories = (_spread(codes, [*blocks, *parallel]) for codes in declared)
    if columns is not None:
        in_blocks = [column for block in (*blocks, *parallel) for column in block.columns]
        table = _narrow(table, [id, time, *columns, *in_blocks, *absent, *kept, *categories])
    table = clean(table, source, absent, list(categories), notes)
    record_kept(table, kept, made=[time] if blocks and time else [])
    table = _rename(table, [id] if blocks else [id, outcome, time])
    if blocks and id and time:
        table = stack(table, blocks, id, time, times, notes)
    if columns is not None:
        table = _rename(table, columns)[list(dict.fromkeys(filter(None, [id, time, *columns])))]
    if id is not None and time is not None:
        labels = times if isinstance(times, Mapping) and not blocks else None
        convert_time(table, id, time, TimeRules(time_unit, date_order, labels), notes)
    _check(table, id, time, outcome, notes, strict=columns is not None or duplicates == "mean")  # a mean hides codes
    subject: Index | None
    if id is not None and time is not None:
        table, subject = settle_duplicates(table, id, time, duplicates, notes)
    else:
        subject = None if id is None else number_subjects(table[id])
    table = table.reset_index(drop=True)
    table.attrs[ACCOUNT] = describe(table, source.path.name, subject, time, notes)
    return table


def _check_layout(id: str | None, time: str | None, wide: Wide | None, times: Times) -> None:
    if wide is None and id is None and time is not None:
        raise TrajmixError("Time is counted within subjects, so name the id column too: --id, or id= in tm.read.")
    if wide is None and times is not None and (time is None or not isinstance(times, Mapping)):
        raise TrajmixError('Times need --wide, or --time and a number for each of its labels: --times "pre=0,post=1".')
    if id is not None and id == time:
        raise TrajmixError(f'"{id}" cannot be both the id and the time. Name a different column for each.')


def _narrow(table: pd.DataFrame, wanted: Sequence[str | None]) -> pd.DataFrame:
    """Of a table with thousands of columns, those wanted, and enough others to show its decimal mark."""
    keys = {loose(name) for name in wanted if name is not None}
    # A name that is close to a wanted one stays too, to be suggested if that one is a slip.
    present = [loose(label) for label in table.columns]
    keys |= {key for name in keys - set(present) for key in get_close_matches(name, present)}
    return table.loc[:, [position < _EVIDENCE_COLUMNS or key in keys for position, key in enumerate(present)]]


def _spread(codes: dict[str, list[Code]], blocks: list[Block]) -> dict[str, list[Code]]:
    """What was said of a wide variable, as said of each of its columns."""
    columns = {loose(block.name): block.columns for block in blocks}
    spread: dict[str, list[Code]] = {}
    for name, given in codes.items():
        for column in columns.get(loose(name), [name]):
            spread.setdefault(column, []).extend(given)
    return spread


def _rename(table: pd.DataFrame, names: Sequence[str | None]) -> pd.DataFrame:
    """The table with these columns spelt as the user spelt them."""
    return table.rename(columns={find_column(table, name): name for name in names if name is not None})


def _check(
    table: pd.DataFrame, id: str | None, time: str | None, outcome: str | None, notes: list[str], *, strict: bool
) -> None:
    """Find now, while rows have their numbers in the file, what a fit would refuse.

    Unless `strict`, it is only noted, since the column may never be used.
    """
    rows = Rows(table.index, None if id is None else table[id])
    others = {label: column for label, column in table.items() if label != id}
    if id is not None:
        check_ids(table[id], list(others.values()) if strict else [])
    for label, column in others.items():
        try:
            if holds_numbers(column):
                check_codes(to_numbers(column, rows), str(label), rows, table.attrs, is_time=label == time)
            elif is_text(column):
                check_categories(column, rows, expected=label == outcome)
                if strict:
                    check_worded_codes(column, str(label), rows, table.attrs)
        except TrajmixError as problem:
            if strict:
                raise
            notes.append(str(problem))
