"""Excel and OpenDocument worksheets, as columns of text."""

import re
import zipfile
from datetime import timedelta
from itertools import islice
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from trajmix.data.cells import HEAD_ROWS, find_header, name_columns
from trajmix.data.frames import loose, matching_columns, quoted
from trajmix.data.limits import MAX_FILE_BYTES, MAX_SHEET_CELLS, check_limit, check_size
from trajmix.data.source import Source
from trajmix.errors import TrajmixError

_EXACT_IN_EXCEL = 1e15
_REMEDY = "Copy the table alone to a new workbook, or save it as CSV."


def read_sheet(source: Source, notes: list[str]) -> pd.DataFrame:
    """The table on the chosen sheet, indexed by the sheet's row numbers."""
    try:
        _check_extent(source)
        with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = _choose(book, source)
            check_size(sheet.height, sheet.width)
            if others := [name for name in book.sheet_names if name != sheet.name]:
                notes.append(f'Read the sheet "{sheet.name}"; --sheet chooses among {quoted(others)}.')
            grid = [[_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise TrajmixError(
            f'"{source.path}" cannot be read as a workbook ({error}). Save it as .xlsx or CSV, without a password.'
        ) from error
    _fill_merged(grid, sheet.merged_cell_ranges if grid else None)
    skipped, names = find_header(grid[:HEAD_ROWS], source)
    notes += [f"The data start in row {skipped + 1}."] if skipped > 1 else []
    rows = pd.RangeIndex(skipped + 1, len(grid) + 1)
    return name_columns(pd.DataFrame(grid[skipped:], rows, range(len(grid[0])), "str"), names, source, notes)


def _check_extent(source: Source) -> None:
    """Refuse a sheet whose rectangle would not fit in memory: one far-off cell in a small file can make it so."""
    if not zipfile.is_zipfile(source.path):
        return
    with zipfile.ZipFile(source.path) as archive:
        check_limit(sum(part.file_size for part in archive.infolist()), MAX_FILE_BYTES, "bytes unpacked", _REMEDY)
        for part in (name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)):
            with archive.open(part) as xml:
                corner = re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d+)"', xml.read(4096))
            if corner:
                columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(corner[1])))
                check_limit(columns * int(corner[2]), MAX_SHEET_CELLS, "cells on a sheet", _REMEDY)


def _choose(book: CalamineWorkbook, source: Source) -> Any:
    """The sheet asked for; otherwise the largest visible one, among those that name the id column if any does."""
    if source.sheet is None:
        shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        names = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown]
        sheets = (_load(book, name, source) for name in names or book.sheet_names)
        return max(sheets, key=lambda sheet: (_names_id(sheet, source.id), sheet.height * sheet.width))
    numbered = {str(number): name for number, name in enumerate(book.sheet_names, start=1)}
    by_name = matching_columns(book.sheet_names, source.sheet) if isinstance(source.sheet, str) else []
    name = str(by_name[0]) if by_name else numbered.get(str(source.sheet))
    if name is None:
        raise TrajmixError(
            f'There is no sheet "{source.sheet}". Give one of {quoted(book.sheet_names, 20)}, or its number from 1.'
        )
    return _load(book, name, source)


def _load(book: CalamineWorkbook, name: str, source: Source) -> Any:
    return book.get_sheet_by_name(name, load_merged_cells=source.path.suffix.lower() != ".ods")


def _fill_merged(grid: list[list[str]], ranges: Any) -> None:
    """Repeat a cell that is merged down a column, as an id often is over a subject's visits."""
    for (top, left), (bottom, right) in ranges or ():
        for row in grid[top + 1 : bottom + 1] if left == right < len(grid[0]) else ():
            row[left] = grid[top][left]


def _names_id(sheet: Any, id: str | None) -> bool:
    rows = islice(sheet.iter_rows(), HEAD_ROWS) if sheet.height else ()
    return id is not None and any(loose(cell) == loose(id) for row in rows for cell in row if isinstance(cell, str))


def _text(cell: Any) -> str:
    """A cell spelt so that it reads back exactly. One route then serves numbers, and numbers stored as text."""
    if isinstance(cell, float):
        if abs(cell) >= _EXACT_IN_EXCEL:
            return f"{cell:.16e}"  # shows that digits may have been lost, should this be an id
        return str(int(cell)) if cell.is_integer() else repr(cell)
    return repr(cell / timedelta(days=1)) if isinstance(cell, timedelta) else str(cell)
