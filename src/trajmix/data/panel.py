"""Long data as a validated panel: who is in, who was left out and why, and an order that depends on the data alone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trajmix.arrays import Array, Index, Mask
from trajmix.data.limits import MAX_VISITS, check_limit
from trajmix.data.segments import fingerprints, mixed, offsets_of, rows_of, totals
from trajmix.data.times import Clock
from trajmix.errors import TrajmixError

FEW_VALUES = 200


class Needs(NamedTuple):
    """The columns that one outcome must have on a row for the row to count."""

    time: str
    outcome: Sequence[str]
    covariates: Sequence[str]


@dataclass(frozen=True)
class Rows:
    """One outcome's usable rows, by subject and then time."""

    frame: pd.DataFrame  # its index is the row's position in the user's data
    counts: Index  # (n,)
    planned: Array  # the times of rows that were not usable
    dropped: Mapping[str, int]  # how many rows, by reason


@dataclass(frozen=True)
class Panel:
    ids: pd.Index  # in the panel's order
    by_id: Index  # positions that sort the subjects by id, which is how results are shown
    subjects: pd.DataFrame  # what is constant within a subject
    rows: tuple[Rows, ...]
    excluded: pd.Series  # the reason, by id
    time_unit: str | None = None  # known only if times were dates or durations

    def shown(self, values: NDArray[Any], columns: pd.Index) -> pd.DataFrame:
        """(n, columns) as a frame indexed by id."""
        return pd.DataFrame(values[self.by_id], self.ids[self.by_id], columns)


def build_panel(
    frame: pd.DataFrame, id: str, needs: Sequence[Needs], constant: Mapping[str, str], optional: str | None = None
) -> Panel:
    """`constant` maps each subject-level column to the end of the message to give if it changes within a subject.

    A subject must have each of those but the `optional` one.
    """
    subject, ids = pd.factorize(frame[id], sort=True)
    ids = pd.Index(ids, name=id)
    found = [_usable(frame, subject, one) for one in needs]
    reasons = np.full(len(ids), "", object)
    source = {name: subject_rows(frame[name], subject, ids, problem) for name, problem in constant.items()}
    for name, rows in reversed(source.items()):
        reasons[(rows < 0) & (name != optional)] = f'"{name}" is missing'
    reasons[_count(subject, [usable for usable, _, _ in found], len(ids)) == 0] = "no visit has all the covariates"
    reasons[_count(subject, [measured for _, measured, _ in found], len(ids)) == 0] = "the outcome is never observed"
    kept = reasons == ""
    if not kept.any():
        why = Counter(reasons).most_common(1)[0][0] if len(ids) else "the data have no rows"
        raise TrajmixError(f"No subject is left to analyse: {why}. Check the columns for missing values.")
    chosen = [np.flatnonzero(usable & kept[subject]) for usable, _, _ in found]
    positions = [_by_subject_and_time(frame, subject, rows, one) for rows, one in zip(chosen, needs, strict=True)]
    counts = [np.bincount(subject[rows], minlength=len(ids)) for rows in positions]
    check_limit(max(int(one.max()) for one in counts), MAX_VISITS, "visits of one subject", f'Is "{id}" the right id?')
    held = {name: pd.api.extensions.take(_values(frame, name), rows, allow_fill=True) for name, rows in source.items()}
    traits = [_hashable(values) for values in held.values()]
    order = _canonical_order(frame, needs, positions, counts, traits)
    order = order[kept[order]]
    outcomes = tuple(
        Rows(frame.take(rows[rows_of(offsets_of(count), order)]), count[order], _planned(frame, one, usable), dropped)
        for one, rows, count, (usable, _, dropped) in zip(needs, positions, counts, found, strict=True)
    )
    subjects = pd.DataFrame({name: values.take(order) for name, values in held.items()}, range(len(order)))
    excluded = pd.Series(reasons[~kept], ids[~kept], object, "reason")
    unit = Clock(frame[needs[0].time].to_numpy()).recalled(frame, needs[0].time).unit
    return Panel(ids[order], order.argsort(), subjects, outcomes, excluded, unit)


def subject_rows(column: pd.Series, subject: Index, ids: pd.Index, problem: str) -> Index:
    """For each subject a row that holds the value of a column that must not change, or -1 if it is always missing."""
    values, present = column.to_numpy(), np.flatnonzero(column.notna().to_numpy() & (subject >= 0))
    rows = np.full(len(ids), -1)
    rows[subject[present]] = present
    changing = np.unique(subject[present[values[present] != values[rows[subject[present]]]]])
    if len(changing):
        count = f"{len(changing):,} subject{'s' * (len(changing) > 1)}"
        raise TrajmixError(f'"{column.name}" changes within {count} (first: id "{ids[changing[0]]}"), so it {problem}')
    return rows


def _usable(frame: pd.DataFrame, subject: Index, needs: Needs) -> tuple[Mask, Mask, dict[str, int]]:
    """The rows with everything, the rows with an outcome, and the number that each column costs."""
    usable, dropped = subject >= 0, {}
    for name in dict.fromkeys([*needs.outcome, needs.time, *needs.covariates]):
        lost = usable & pd.isna(_values(frame, name))
        usable = usable & ~lost
        if lost.any():
            dropped[f'"{name}" is missing'] = int(lost.sum())
        if name == needs.outcome[-1]:
            measured = usable
    return usable, measured, dropped


def _count(subject: Index, masks: list[Mask], subjects: int) -> Index:
    return np.bincount(subject[np.logical_or.reduce(masks)], minlength=subjects)


def _planned(frame: pd.DataFrame, needs: Needs, usable: Mask) -> Array:
    times = frame[needs.time].to_numpy()[~usable]
    return times[~np.isnan(times)]


def _by_subject_and_time(frame: pd.DataFrame, subject: Index, rows: Index, needs: Needs) -> Index:
    time = frame[needs.time].to_numpy()

    def steps() -> tuple[Index, Array]:
        return np.diff(subject[rows]), np.diff(time[rows])

    across, along = steps()
    if ((across < 0) | ((across == 0) & (along < 0))).any():
        rows = rows[time[rows].argsort()]
        rows = rows[subject[rows].argsort(kind="stable")]
        across, along = steps()
    if ((across == 0) & (along == 0)).any():  # repeated times: the values settle the order
        ranks = [_ranks(_values(frame, name).take(rows)) for name in [*needs.covariates, *needs.outcome]]
        rows = rows[np.lexsort((*ranks, time[rows], subject[rows]))]
    return rows


def _canonical_order(
    frame: pd.DataFrame, needs: Sequence[Needs], positions: list[Index], counts: list[Index], traits: list[NDArray[Any]]
) -> Index:
    """By number of visits, then design, then outcomes, so that like subjects are neighbours.

    Designs enter by their ranks and outcomes by a weighted sum, so the units of time and outcome change nothing.
    """
    designs, level, rest = [], np.zeros(len(counts[0])), list(traits)
    for number, (one, rows, count) in enumerate(zip(needs, positions, counts, strict=True)):
        offsets = offsets_of(count)
        columns = [_values(frame, name).take(rows) for name in dict.fromkeys([one.time, *one.covariates])]
        ranks = [_ranks(column) for column in columns if _has_few_values(column)]
        designs.append(fingerprints(offsets, ranks))
        visit = np.arange(len(rows)) - offsets[:-1].repeat(count)
        for values in (_values(frame, name).take(rows) for name in one.outcome):
            numbers = np.asarray(values) if values.dtype.kind == "f" else _ranks(values).astype(float)
            level += totals(numbers * (1 + 0.01 * np.sin(np.arange(count.max()) + np.pi * number / 7))[visit], offsets)
            columns.append(values)
        rest.append(fingerprints(offsets, map(_hashable, columns)))
    design = (np.sum(counts, axis=0).astype(np.uint64) << np.uint64(44)) | (mixed(designs, len(level)) >> np.uint64(20))
    return np.lexsort((mixed(rest, len(level)), level, design))


def _values(frame: pd.DataFrame, name: str) -> Any:
    """A NumPy array where the column is one, and pandas's own for text and categories."""
    return frame[name].values


def _has_few_values(column: Any) -> bool:
    return len(pd.unique(column[: 20 * FEW_VALUES])) <= FEW_VALUES and len(pd.unique(column)) <= FEW_VALUES


def _ranks(column: Any) -> Index:
    return pd.factorize(column, sort=True)[0].astype(np.int64)


def _hashable(column: Any) -> NDArray[Any]:
    return np.asarray(column) + 0.0 if column.dtype.kind == "f" else _ranks(column)  # adding zero removes -0.0
