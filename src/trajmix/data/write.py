"""Writing files: whole or not at all, never over the input, and with users' text kept as text."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import Any

import numpy as np
import pandas as pd

from trajmix.data.limits import check_limit
from trajmix.errors import TrajmixError

PathLike = str | os.PathLike[str]
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
# Text that a spreadsheet would run. Apostrophes before it count too, so that escaping can always be undone.
_FORMULA = r"'*\s*[=+\-@]"
_PLAIN_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_SHEET_ROWS = 1_048_575
_CELL_CHARACTERS = 32_767
_EXACT_IN_EXCEL = 10**15


def check_outputs(outputs: Iterable[PathLike | None], *, inputs: Iterable[PathLike]) -> None:
    """Refuse an output that is an input under any name, a folder, or another output. Call it before the work."""
    sources = [path for source in inputs if (path := Path(source).expanduser()).exists()]
    seen = set()
    for target in (Path(output).expanduser().resolve() for output in outputs if output is not None):
        if target.exists() and any(target.samefile(source) for source in sources):
            raise TrajmixError(f'Writing "{target}" would overwrite the input. Choose another name or folder.')
        if target.is_dir():
            raise TrajmixError(f'"{target}" is a folder. Give the name of a file to write.')
        if target in seen:
            raise TrajmixError(f'Two results would both be written to "{target}". Give each its own name.')
        seen.add(target)


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A temporary path with the same suffix, which replaces `path` only if the block finishes."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise TrajmixError(f'"{path}" is a folder or a device. Give the name of a file to write.')
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial-{token_hex(6)}{target.suffix}")
    try:
        partial.touch()
        if target.exists():
            shutil.copymode(target, partial)  # a file that the user made private stays private
        yield partial
        partial.replace(target)
    except OSError as error:
        if error.filename == str(partial):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text, atomically."""
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def table_suffix(path: PathLike) -> str:
    """The format that `write_table` would use for `path`."""
    suffix = Path(path).suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise TrajmixError(f'A table cannot be written as "{path}". End the name in {", ".join(TABLE_SUFFIXES)}.')
    return suffix


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write CSV, TSV or xlsx, by the suffix of `path`. A named index is written as the first columns.

    Text never becomes a formula: xlsx holds it in text cells, and CSV puts an apostrophe before it,
    which `tm.read` removes.
    """
    suffix = table_suffix(path)
    if suffix == ".xlsx":
        write_workbook({"Sheet1": frame}, path)
        return
    header, escaped = _escaped(frame)
    # Excel takes a file without a byte-order mark for the local code page, which matters only beyond ASCII.
    texts = [header, *(escaped[position] for position in escaped if escaped[position].dtype == "str")]
    encoding = "utf-8" if all(text.dropna().str.isascii().all() for text in texts) else "utf-8-sig"
    with atomic_path(path) as partial:
        separator = "\t" if suffix == ".tsv" else ","
        # With CRLF line ends, a lone carriage return in a cell is quoted and cannot start a row.
        escaped.to_csv(
            partial, sep=separator, header=list(header), index=False, encoding=encoding, lineterminator="\r\n"
        )


def csv_text(frame: pd.DataFrame) -> str:
    """What `write_table` would write as CSV, for printing."""
    header, escaped = _escaped(frame)
    return escaped.to_csv(header=list(header), index=False, lineterminator="\n")


def _escaped(frame: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    table = _with_index(frame)
    cells = {position: _escape(column) for position, (_, column) in enumerate(table.items())}
    return _escape(pd.Series(table.columns, dtype="str")), pd.DataFrame(cells)


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    named = any(name is not None for name in frame.index.names)
    return frame.reset_index(drop=not named, allow_duplicates=True)


def _escape(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "fiubMm":
        return column
    text = column.astype("str")
    return text.mask(text.str.match(_FORMULA) & ~text.str.fullmatch(_PLAIN_NUMBER), "'" + text)


def unescape(text: pd.Series) -> pd.Series:
    """Undo the escaping of `write_table` in a column of CSV text."""
    if text.dtype != "str" or not text.str.startswith("'").any():
        return text
    return text.mask(text.str.match("'" + _FORMULA), text.str.slice(1))


def write_workbook(sheets: Mapping[str, pd.DataFrame], path: PathLike) -> None:
    """Write an xlsx file with one table on each named sheet."""
    import xlsxwriter

    for frame in sheets.values():
        check_limit(len(frame), _SHEET_ROWS, "rows on a worksheet", "Write a .csv file instead.")
    with atomic_path(path) as partial, xlsxwriter.Workbook(partial) as book:
        bold = book.add_format({"bold": True})
        for name, frame in sheets.items():
            sheet = book.add_worksheet(re.sub(r"[\[\]:*?/\\]", " ", name)[:31])
            sheet.freeze_panes(1, 0)
            for position, (label, column) in enumerate(_with_index(frame).items()):
                sheet.write_string(0, position, str(label), bold)
                sheet.set_column(position, position, max(12, len(str(label)) + 2))
                for row, value in enumerate(column.tolist(), start=1):
                    _write_cell(sheet, row, position, value)


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    if pd.isna(value) is True:
        return
    if isinstance(value, bool | np.bool_):
        sheet.write_boolean(row, column, bool(value))
    elif isinstance(value, float | np.floating) and np.isfinite(value):
        sheet.write_number(row, column, value)
    elif isinstance(value, int | np.integer) and abs(int(value)) < _EXACT_IN_EXCEL:
        sheet.write_number(row, column, int(value))
    else:
        check_limit(len(str(value)), _CELL_CHARACTERS, "characters in a cell", "Write a .csv file instead.")
        sheet.write_string(row, column, str(value))
