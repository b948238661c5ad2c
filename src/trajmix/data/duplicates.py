"""Several rows for one subject and time."""

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index
from trajmix.data.frames import Rows, counted
from trajmix.data.ids import number_subjects
from trajmix.data.numbers import holds_numbers
from trajmix.errors import TrajmixError

RULES = ("refuse", "first", "last", "mean", "keep")
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def settle_duplicates(
    frame: pd.DataFrame, id: str, time: str, rule: str, notes: list[str]
) -> tuple[pd.DataFrame, Index]:
    """One row for each subject and time, and the subjects' numbers by row, which are costly to find again.

    Rows that agree are merged; `rule` decides between values that conflict.
    """
    if rule not in RULES:
        raise TrajmixError(f'The rule for duplicates, "{rule}", is not one of {", ".join(RULES)}.')
    subject, times = number_subjects(frame[id]), frame[time].to_numpy(float) + 0.0  # adding 0 makes -0.0 into 0.0
    positions = _repeated(subject, times)
    if not len(positions):
        return frame, subject
    groups = frame.iloc[positions].groupby([subject[positions], times[positions]], sort=False)
    extra = counted(len(positions) - groups.ngroups, "row")
    where = Rows(frame.index[positions], frame[id].iloc[positions]).first(groups.cumcount().to_numpy() > 0)
    if rule == "keep":
        notes.append(f"Kept {extra} with a repeated subject and time, as further observations: {where}.")
        return frame, subject
    conflicts = groups.nunique() > 1
    if rule == "refuse" and conflicts.any(axis=None):
        raise TrajmixError(_describe(conflicts, frame.iloc[positions], np.asarray(groups.ngroup(), np.intp), id, time))
    merged = groups.last() if rule == "last" else groups.first()
    for name in conflicts.columns[conflicts.any()] if rule == "mean" else ():
        if not holds_numbers(frame[name]):
            raise TrajmixError(f'"{name}" conflicts and is not a number, so it has no mean. Use first or last.')
        merged[name] = groups[name].mean()
    differ = int(conflicts.any(axis=1).sum())
    outcome = f"took the {rule} of the values at {counted(differ, 'visit')}" if differ else "their values agree"
    notes.append(f"Merged {extra} with a repeated subject and time ({outcome}): {where}.")
    merged.index = frame.index[positions[groups.cumcount().to_numpy() == 0]]
    single = np.ones(len(frame), bool)
    single[positions] = False
    result = pd.concat([frame[single], merged]).sort_index(kind="stable")
    result.attrs = frame.attrs
    return result, number_subjects(result[id])


def _repeated(subject: Index, times: Array) -> Index:
    """The positions of all rows that share their subject and time with another."""
    if np.all((subject[1:] > subject[:-1]) | ((subject[1:] == subject[:-1]) & (times[1:] > times[:-1]))):
        return np.empty(0, np.intp)
    # Sorting one scrambled key is ten times faster than hashing pairs; the few matches are then checked exactly.
    key = subject.astype(np.uint64) * _SCRAMBLE + times.view(np.uint64)
    ordered = np.sort(key)
    matches = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(matches):
        return np.empty(0, np.intp)
    found = np.flatnonzero(pd.Series(key).isin(matches).to_numpy() & (subject >= 0) & ~np.isnan(times))
    return found[pd.DataFrame({0: subject[found], 1: times[found]}).duplicated(keep=False).to_numpy()]


def _describe(conflicts: pd.DataFrame, rows: pd.DataFrame, group: Index, id: str, time: str) -> str:
    visits = conflicts.any(axis=1).to_numpy()
    first = int(visits.argmax())
    name, visit = conflicts.iloc[first].idxmax(), rows[group == first]
    values = " and ".join(f"{value} in row {row}" for row, value in visit[name].dropna().drop_duplicates()[:3].items())
    return (
        f'Id "{visit[id].iloc[0]}" has different values of "{name}" at {time} {visit[time].iloc[0]:g}: {values} '
        f"({counted(int(visits.sum()), 'such visit')}). Correct the file, or choose a rule: --duplicates first, last, "
        "mean or keep (duplicates= in tm.read)."
    )
