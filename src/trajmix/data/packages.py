"""Files that carry their own types: SPSS, Stata, SAS and Parquet."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from trajmix.data.codes import LABELLED
from trajmix.data.frames import from_arrow, loose, matching_columns, quoted
from trajmix.data.limits import check_size
from trajmix.data.source import Source
from trajmix.data.times import label_times
from trajmix.errors import TrajmixError

# Suffix: the program's name, and the function of pyreadstat.
PACKAGES = {
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS transport", "read_xport"),
}
_NO_ANSWER = re.compile(
    r"(?i)[\W\d]*(missing( data| value)?|refus(al|ed)( to answer)?|(don.?t|do not) know\b.*|no (answer|response)"
    r"|(in|not )applicable|not (answered|asked|ascertained))\W*"
)


def read_package(source: Source, notes: list[str]) -> pd.DataFrame:
    """The file's values. Its user-defined missing codes are missing, and a labelled number stays a number."""
    import pyreadstat

    program, function = PACKAGES[source.path.suffix.lower()]
    reader: Callable[..., Any] = getattr(pyreadstat, function)
    try:
        _, about = reader(source.path, metadataonly=True, encoding=source.encoding)
        check_size(about.number_rows or 0, about.number_columns)
        frame, about = reader(source.path, dates_as_pandas_datetime=True, encoding=source.encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise TrajmixError(
            f'"{source.path}" cannot be read as a {program} file ({error}). Save it again, or give its --encoding.'
        ) from error
    labelled = dict(about.variable_value_labels)
    for time in matching_columns(labelled, source.time) if source.time else ():
        if _labels_hold_the_times(frame[time], labelled[time]):
            frame[time] = frame[time].map(labelled.pop(time))
    if labelled:
        notes.append(f"Value labels of {quoted(labelled)} are not applied; write C(name) to fit numbers as categories.")
    frame = frame.infer_objects().set_axis(pd.RangeIndex(1, len(frame) + 1))
    if doubted := {loose(name): codes for name, labels in labelled.items() if (codes := _non_answers(labels))}:
        frame.attrs[LABELLED] = doubted
    return frame


def _non_answers(labels: dict[Any, str]) -> list[float]:
    """The numbers with labels such as "Refused". Files often label these without defining them as missing."""
    return [float(code) for code, label in labels.items() if not isinstance(code, str) and _NO_ANSWER.fullmatch(label)]


def _labels_hold_the_times(column: pd.Series, labels: dict[Any, str]) -> bool:
    """Whether the values merely count visits, 1, 2, 3, while their labels give uneven times: Week 0, 4 and 12."""
    codes = np.unique(column.dropna()) if column.dtype.kind in "fi" else np.empty(0)
    times = label_times([labels.get(code, "") for code in codes])
    return times is not None and bool((np.diff(codes) == 1).all() and np.diff(times, 2).any())


def read_parquet(source: Source) -> pd.DataFrame:
    """The file's columns, with those of a named pandas index."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with source.path.open("rb") as file:
            table = parquet.ParquetFile(file)
            check_size(table.metadata.num_rows, table.metadata.num_columns)
            frame = from_arrow(table.read())
    except pa.ArrowException as error:
        raise TrajmixError(f'"{source.path}" cannot be read as Parquet ({error}). Save it again.') from error
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame.columns])
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
