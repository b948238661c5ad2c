"""CSV, TSV and whitespace-separated text, as columns of text."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from trajmix.data.cells import HEAD_ROWS, Grid, filled_cells, find_header, name_columns
from trajmix.data.frames import counted
from trajmix.data.ids import is_id
from trajmix.data.limits import MAX_LINE, check_limit, check_size
from trajmix.data.numbers import MISSING_TEXT
from trajmix.data.source import Source
from trajmix.data.write import unescape
from trajmix.errors import TrajmixError

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
DELIMITER = "trajmix.delimiter"  # the key in DataFrame.attrs, until the columns have their types
# One accent in a file of digits is no evidence for choosing among all the world's code pages.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_DECIMAL = re.compile(r"-?(\d+\.(\d\d?|\d{4,})|0?\.\d+)")
_PLAIN = re.compile(r"-?(0|[1-9]\d{0,14})?(\.\d+)?([eE][+-]?\d+)?")
_BLOCK = 2**18
_SNIFFED_CHARACTERS = 30_000


def read_delimited(source: Source, notes: list[str]) -> pd.DataFrame:
    """The table, indexed by the rows of the file."""
    data = _utf8(source, notes)
    lines = list(islice(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""), 10 * HEAD_ROWS))
    check_limit(max(map(len, lines), default=0), MAX_LINE, "characters in a row", "Check that the file is a table.")
    delimiter = _delimiter(lines, source.delimiter)
    head, ends = _head(lines, delimiter)
    skipped, names = find_header(head, source)
    width = max(len(row) for row in head[max(skipped - 1, 0) :])
    line_count = _count(data, "\r" if lines[0].endswith("\r") else "\n")
    check_size(line_count, width)
    start = len("".join(lines[: ends[skipped]]).encode())
    if source.names is None and _has_row_names(names, head[skipped:]):
        names = ["", *names]
    body = _body(data, start, width, delimiter, _measured_columns(head[skipped:], names, delimiter, source))
    body.index = pd.RangeIndex(ends[skipped] + 1, ends[skipped] + 1 + len(body))
    if ends[skipped] + len(body) < line_count:
        _check_quotes(body, delimiter)
    _check_widths(body, len(names), delimiter, source)
    if b"'" in data:
        body = pd.DataFrame({position: unescape(column) for position, column in body.items()})
        names = list(unescape(pd.Series(names, dtype="str")))
    called = {mark: name for name, mark in DELIMITERS.items()}.get(delimiter, f'"{delimiter}"')
    notes += [f"Columns are separated by a {called}."] if delimiter != "," else []
    notes += [f"The data start in row {ends[skipped] + 1}."] if skipped > 1 else []
    table = name_columns(body, names, source, notes)
    table.attrs[DELIMITER] = delimiter
    return table


def _utf8(source: Source, notes: list[str]) -> bytes:
    import chardet

    data = source.path.read_bytes()
    plain = data.isascii()
    evidence = _BLOCK if plain else len(data)  # the only accent may be in the last row
    encoding = source.encoding or chardet.detect(data, max_bytes=evidence, include_encodings=_ENCODINGS)["encoding"]
    if plain and encoding == "ascii":  # already UTF-8
        return data
    if encoding is None:
        raise TrajmixError(
            f'"{source.path}" is not text. Save it as CSV, or end its name as its format does, such as .xlsx or .sav.'
        )
    try:
        text = data.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise TrajmixError(
            f'"{source.path}" cannot be read as {encoding} ({error}). Give its --encoding (encoding= in tm.read).'
        ) from error
    notes += [] if encoding.lower().startswith("utf-8") else [f"The text is encoded as {encoding}."]
    return text.removeprefix("\N{BYTE ORDER MARK}").encode()


def _delimiter(lines: list[str], given: str | None) -> str:
    if given is not None:
        mark = {**DELIMITERS, "\\t": "\t", "whitespace": " "}.get(given, given)
        if len(mark.encode()) != 1 or mark in '"\r\n':
            raise TrajmixError(f'The delimiter must be one character or one of {", ".join(DELIMITERS)}, not "{given}".')
        return mark
    import clevercsv

    rows = [line.strip(" \r\n").replace("\0", "") for line in lines[:HEAD_ROWS] if line.strip()]
    sample = re.sub(r" ?([,;\t|]) ?", r"\1", re.sub(" +", " ", "\n".join(rows)[:_SNIFFED_CHARACTERS]))
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(DELIMITERS.values()))
    return (dialect and dialect.delimiter) or ","


def _head(lines: list[str], delimiter: str) -> tuple[Grid, list[int]]:
    """The first rows, and the number of lines that come before each."""
    plain = [line.replace("\t", " ").strip() + "\n" for line in lines] if delimiter == " " else lines
    reader = csv.reader(plain, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(row, reader.line_num) for row in islice(reader, HEAD_ROWS)]
    except csv.Error as error:
        raise TrajmixError(f"Row {reader.line_num} cannot be read ({error}). Look for an unclosed quote.") from error
    return [row for row, _ in rows], [0, *(end for _, end in rows)]


def _count(data: bytes, character: str) -> int:
    codes = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(codes[at : at + _BLOCK] == ord(character))) for at in range(0, len(codes), _BLOCK))


def _measured_columns(rows: Grid, names: list[str], delimiter: str, source: Source) -> list[int]:
    """The columns whose first rows are plainly measurements. Reading them as numbers at once saves half the time.

    Whole numbers without a gap may be ids, and 1.234 may be thousands, so neither is enough.
    """
    measured = []
    columns = zip(*(row for row in rows if any(row)), strict=False)
    for position, (name, cells) in enumerate(zip(names, columns, strict=False)):
        values = [cell for cell in cells if cell not in MISSING_TEXT]
        has_gaps = delimiter != ";" and 0 < len(values) < len(cells) and not any("." in cell for cell in values)
        plain = all(map(_PLAIN.fullmatch, values)) and (has_gaps or any(map(_DECIMAL.fullmatch, values)))
        measured += [position] if plain and not is_id(name, source.id) else []
    return [] if source.decimal == "," else measured


def _body(data: bytes, start: int, width: int, delimiter: str, measured: list[int]) -> pd.DataFrame:
    """The rows from byte `start` on, under the column labels 0, 1, ... All but `measured` are sure to be text."""
    # Arrow is several times faster, but reads only a strict rectangle, and lets an open quote swallow the rest.
    quoted = b'"' in data
    spaced = delimiter == " " or (quoted and b" " in data and delimiter.encode() + b' "' in data)
    if not spaced and not (quoted and _count(data, '"') % 2):
        with suppress(pa.ArrowInvalid):
            return _strict(pa.py_buffer(data).slice(start), width, delimiter, quoted, measured)
    stream = io.BytesIO(data)
    stream.seek(start)
    try:
        return pd.read_csv(
            stream,
            sep=r"\s+" if delimiter == " " else delimiter,
            names=range(width),
            dtype="str",
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    except pd.errors.ParserError as error:
        above = data.count(b"\n", 0, start)
        cause = re.sub(r"(line|row) (\d+)", lambda at: f"row {int(at[2]) + above + (at[1] == 'row')}", str(error))
        raise TrajmixError(
            f"The rows do not line up: {cause.rpartition('error: ')[2].strip()}. Look there for an unclosed quote, "
            "or for text that holds the delimiter and needs quotes."
        ) from error


def _strict(buffer: pa.Buffer, width: int, delimiter: str, quoted: bool, measured: list[int]) -> pd.DataFrame:
    from pyarrow import csv as arrow

    names = [str(position) for position in range(width)]
    types = dict.fromkeys(names, pa.large_string()) | {str(position): pa.float64() for position in measured}
    table = arrow.read_csv(
        pa.BufferReader(buffer),
        arrow.ReadOptions(column_names=names, block_size=max(2**20, 200 * width), use_threads=False),
        arrow.ParseOptions(delimiter=delimiter, newlines_in_values=quoted, ignore_empty_lines=False),
        arrow.ConvertOptions(column_types=types, null_values=MISSING_TEXT, check_utf8=False),
    )
    return table.to_pandas(use_threads=False).set_axis(range(width), axis=1)


def _has_row_names(names: list[str], rows: Grid) -> bool:
    """R's write.table begins each row with its quoted name, and has no header cell above those."""
    rows = [row for row in rows if row]
    one_more = bool(rows) and all(len(row) == len(names) + 1 and row[-1].strip() for row in rows)
    return one_more and len({row[0] for row in rows}) == len(rows) and all(row[0].isdigit() for row in rows)


def _check_quotes(body: pd.DataFrame, delimiter: str) -> None:
    """Refuse a cell of several lines that is as wide as a row: two stray quotes have swallowed the rows between."""
    text: pd.DataFrame = body.select_dtypes("str")
    for _, column in text.items():
        cells = column[column.str.contains("[\r\n]")]
        marks = cells.str.count(re.escape(delimiter))
        breaks = cells.str.count("\r\n|\r|\n")
        # Prose has commas and spaces too, but not just as many as rows have.
        swallowed = (marks == breaks * (body.shape[1] - 1)) & cells.str.contains(rf"[\r\n].*\d{re.escape(delimiter)}")
        if swallowed.any():
            raise TrajmixError(
                f"A quote in row {swallowed.idxmax()} is not closed until a later row, so the rows between would be "
                "lost. Remove the quote, or close it."
            )


def _check_widths(body: pd.DataFrame, width: int, delimiter: str, source: Source) -> None:
    """Refuse rows whose cells have moved sideways: they would be read under the wrong names."""
    if source.names is None and body.shape[1] > width and (extra := filled_cells(body[width])).any():
        raise TrajmixError(
            f"Row {extra.idxmax()} has more cells than the header's {width} ({counted(int(extra.sum()), 'such row')}). "
            f'Look there for a number or text that holds "{delimiter}" and needs quotes, or give the --delimiter.'
        )
    if delimiter == " " and width <= body.shape[1] and (short := (body[0] != "") & (body[width - 1] == "")).any():
        raise TrajmixError(
            f"Row {short.idxmax()} has fewer than {width} cells, and spaces do not show which one is empty. "
            'Write "." or NA for a missing value, and keep each record on one line.'
        )
