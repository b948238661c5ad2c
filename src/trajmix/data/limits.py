"""The stated limits, each well above what studies bring. docs/data.md lists them for users."""

from trajmix.errors import TrajmixError

MAX_ROWS = 50_000_000
MAX_COLUMNS = 40_000
MAX_CELLS = 1_000_000_000  # rows x columns of one table
MAX_SHEET_CELLS = 100_000_000  # a worksheet is held whole, empty cells included
MAX_FILE_BYTES = 8 * 2**30
MAX_LINE = 4_000_000  # characters in a row of text
MAX_VISITS = 10_000  # per subject
MAX_PATTERN_WAVES = 30  # under a toeplitz or unstructured correlation
MAX_VARIANCE_WAVES = 120  # with a variance per wave
MAX_CLASSES = 20
MAX_CATEGORIES = 100  # of an ordinal or categorical outcome


def check_limit(count: int, limit: int, what: str, remedy: str) -> None:
    """Refuse `count` of `what` (a plural, such as "rows") when it is above `limit`."""
    if count > limit:
        raise TrajmixError(f"{count:,} {what} is above the limit of {limit:,}. {remedy}")


def check_size(rows: int, columns: int) -> None:
    """Refuse a table that is too long or too wide. Call it before the table is built."""
    check_limit(rows, MAX_ROWS, "rows", "Use a sample of the subjects.")
    check_limit(columns, MAX_COLUMNS, "columns", "Save only the columns that the analysis needs.")
    check_limit(rows * columns, MAX_CELLS, "cells", "Save only the columns that the analysis needs.")
