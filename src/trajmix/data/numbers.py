"""Numbers from text, as people in any locale write them."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trajmix.arrays import Array, Mask
from trajmix.data.frames import Rows
from trajmix.errors import TrajmixError

MISSING_TEXT = ["", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "#NULL!", "<NA>"]
# Among numbers these can mean nothing else. They include Stata's .a to .z and SAS's ._ as exported.
_MISSING_NUMBER = r"(?i)(\.[a-z_]?|n/?a|#n/a|nan|null|#(null|div/0|value|num|ref)!|<na>|)"
_SPELLING = {
    ".": r"[+-]?((\d+|[1-9]\d{0,2}([, '\x{2019}]\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?",
    ",": r"[+-]?((\d+|[1-9]\d{0,2}([. '\x{2019}]\d{3})+)(,\d*)?|,\d+)([eE][+-]?\d+)?",
}
_FEW_LEVELS = 8  # text with fewer distinct numbers than this may be categories, such as 0, 1, 2 and "3+"
_RARE = 0.02
_SAMPLE = 1000
_SMALLEST = np.array([1, 0, *10 ** np.arange(1, 15)])  # by number of digits, without a leading zero


def is_text(column: pd.Series) -> bool:
    """Whether the column holds text or mixed objects, and not declared categories."""
    return pd.api.types.is_string_dtype(column.dtype)


class Spellings:
    """The distinct texts of one column, read under a decimal point and under a decimal comma."""

    def __init__(self, column: pd.Series) -> None:
        self.column = column
        self._codes, distinct = pd.factorize(column.astype("str"))
        text = pd.Series(distinct, dtype="str")
        if not text.str.isascii().all():
            text = text.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
        self._text = text.str.strip()
        self._missing = self._text.str.fullmatch(_MISSING_NUMBER).to_numpy(bool)
        self._valid = {mark: _fullmatch(self._text, pattern) for mark, pattern in _SPELLING.items()}

    def marks(self) -> list[str]:
        """The decimal marks under which every cell is a number. Two mean that the column is ambiguous."""
        marks = [mark for mark, valid in self._valid.items() if (valid | self._missing).all()]
        return marks if self.has_mark() else marks[:1]

    def has_mark(self, marks: str = ".,") -> bool:
        return bool(self._text[~self._missing].str.contains(f"[{marks}]").any())

    def has_words(self) -> bool:
        """Whether some cell is neither missing nor a number under either mark."""
        return not (self._missing | self._valid["."] | self._valid[","]).all()

    def values(self, mark: str) -> Array:
        plain = self._text.where(self._valid[mark]).str.replace(rf"[^\deE+\-{mark}]", "", regex=True)
        numbers = plain.str.replace(",", ".").astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
        return np.append(numbers, np.nan)[self._codes]

    def strays(self) -> Mask:
        """The rows that are not numbers, under the mark that suits most rows."""
        return min((self._by_row(~valid & ~self._missing) for valid in self._valid.values()), key=np.count_nonzero)

    def meant_as_numbers(self, *, expected: bool = False) -> bool:
        """Whether this is a column of numbers spoilt by stray text or ambiguity, and not one of categories."""
        if marks := self.marks():
            return len(marks) > 1
        strays = np.count_nonzero(self.strays()) / np.count_nonzero(self._by_row(~self._missing))
        levels = np.count_nonzero(self._valid["."] | self._valid[","])
        return bool(strays < (0.5 if expected or levels >= _FEW_LEVELS else _RARE))

    def problem(self, rows: Rows) -> str:
        """Why the column cannot be read as numbers, and the remedy."""
        name = self.column.name
        if self.marks():
            marked = self._by_row(self._text.str.contains(r"\d[.,]").to_numpy(bool))
            return (
                f'"{name}" holds "{self.column.iloc[int(marked.argmax())]}" in {rows.first(marked)}, where the mark '
                'may separate decimals or thousands. Give the decimal mark: --decimal "," or --decimal "." '
                "(decimal= in tm.read)."
            )
        strays = self.strays()
        value, only_labels = str(self.column.iloc[int(strays.argmax())])[:60], bool(strays.sum() == self.column.count())
        return (
            f'"{name}" holds text that is not a number: "{value}" in {rows.first(strays)}. Correct it, or declare it '
            f'missing with --missing "{name}={value}" (missing= in tm.read or tm.declare).'
        ) + ' An outcome of labels needs the family "bernoulli", "ordinal" or "categorical".' * only_labels

    def _by_row(self, by_text: Mask) -> Mask:
        return np.append(by_text, False)[self._codes]


def _fullmatch(text: pd.Series, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(pa.array(text), f"^{pattern}$"), dtype=bool)


def blank_missing(column: pd.Series) -> pd.Series:
    """Text without outer spaces, and missing where it says so."""
    text = pc.utf8_trim_whitespace(pa.array(column))
    absent = pc.is_in(text, pa.array(MISSING_TEXT))
    text = pc.if_else(absent, None, text) if pc.any(absent).as_py() else text
    return pd.Series(text, index=column.index, name=column.name, dtype="str")


def distinct_texts(column: pd.Series) -> pd.Series:
    """As `blank_missing`, but as categories, so that all later work is done once for each distinct text."""
    stated = isinstance(column.dtype, pd.CategoricalDtype)
    codes, distinct = (column.cat.codes.to_numpy(), column.cat.categories) if stated else pd.factorize(column)
    tidy = blank_missing(pd.Series(distinct).astype("str")).astype("category")
    return pd.Series(tidy.array.take(codes, allow_fill=True), column.index, name=column.name)


def every_cell(text: pd.Series, pattern: str) -> bool:
    """Whether all text that is not missing matches. The first rows settle most columns."""
    distinct = (part.drop_duplicates().dropna() for part in (text.head(_SAMPLE), text))
    return all((part.str.fullmatch(pattern) | part.isin(MISSING_TEXT)).all() for part in distinct)


def cast_text(column: pd.Series, kind: str) -> Any:
    """Plainly spelt numbers as an array, at the speed of Arrow; None if any cell is something else."""
    text = pa.array(column)
    try:
        pc.cast(text[:_SAMPLE], kind)  # failing on a whole column of text is slow
        return np.asarray(pc.cast(text, kind))
    except pa.ArrowInvalid:
        return None


def plain_integers(column: pd.Series) -> Any:
    """The column as int64 if every cell is up to 15 digits with no sign or leading zero; otherwise None."""
    values = None if column.hasnans else cast_text(column, "int64")
    if values is None:
        return None
    digits = np.asarray(pc.binary_length(pa.array(column)))
    return values if digits.max(initial=0) < len(_SMALLEST) and (values >= _SMALLEST[digits]).all() else None


def holds_numbers(column: pd.Series) -> bool:
    """Whether the column's type is numeric, or it holds number objects only."""
    if column.dtype == object:
        kinds = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
        return pd.api.types.infer_dtype(column) in kinds
    return column.dtype.kind in "fiub"


def to_numbers(column: pd.Series, rows: Rows) -> Array:
    """The column as float64, with NaN for missing values. Anything else is refused by row."""
    if holds_numbers(column):
        values = column.to_numpy(float, na_value=np.nan)
    else:
        spellings = Spellings(column)
        marks = spellings.marks()
        if not marks or (len(marks) > 1 and spellings.has_mark(",")):
            raise TrajmixError(spellings.problem(rows))
        values = spellings.values(marks[0])
    if (infinite := np.isinf(values)).any():
        raise TrajmixError(
            f'"{column.name}" is infinite in {rows.first(infinite)}. Correct the value or make it missing.'
        )
    return values


def check_categories(column: pd.Series, rows: Rows, *, expected: bool = False) -> None:
    """Refuse text that would be fitted as categories only because of stray entries among its numbers.

    Where numbers are `expected`, as in an outcome, a majority of them is enough.
    """
    if holds_numbers(column):  # such as Decimal objects
        return
    sample = column.iloc[:: len(column) // _SAMPLE + 1].dropna().astype("str")
    if len(sample) and sample.str.match(r"\W*\d").mean() < 0.25:
        return
    spellings = Spellings(column)
    if spellings.meant_as_numbers(expected=expected):
        raise TrajmixError(
            f'{spellings.problem(rows)} If these are categories, use --categorical "{column.name}" '
            '(categorical= in tm.read, or .astype("category")).'
        )
