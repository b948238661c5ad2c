"""The short account of what was read."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trajmix.arrays import Index
from trajmix.data.frames import counted

ACCOUNT = "account"  # the key in DataFrame.attrs
_SERIAL_DAYS = (25_000, 60_000)  # 1968 to 2064, as a spreadsheet counts days


def describe(frame: pd.DataFrame, name: str, subject: Index | None, time: str | None, notes: Sequence[str]) -> str:
    """Subjects, visits, time range and missing values, then all that was inferred or changed."""
    facts = [counted(len(frame), "row"), counted(frame.shape[1], "column")]
    remarks = []
    if subject is not None:
        visits = np.bincount(subject + 1)[1:]  # a missing id has the number -1
        visits = visits[visits > 0]
        each = _span(visits.min(), visits.max()) if len(visits) else "0"
        facts = [counted(len(visits), "subject"), f"{counted(len(frame), 'visit')} ({each} each)"]
    if time is not None:
        first, last = frame[time].min(), frame[time].max()
        facts.append(f"{time} {_span(first, last)}")
        if _SERIAL_DAYS[0] < first and last < _SERIAL_DAYS[1]:
            remarks.append(f'"{time}" is used as it is. If it holds spreadsheet dates, format them as dates.')
    gaps = [f"{label} {gap:,}" for label, column in frame.items() if (gap := len(column) - column.count())]
    missing = ", ".join(gaps[:8]) + (f" and {counted(len(gaps) - 8, 'more column')}" if len(gaps) > 8 else "")
    lines = [f"Read {name}: {', '.join(facts)}.", f"Missing values: {missing or 'none'}.", *notes, *remarks]
    return "\n  ".join(lines)


def _span(low: float, high: float) -> str:
    return f"{low:g}" if low == high else f"{low:g} to {high:g}"
