"""The visits on which residuals are studied: a bounded excerpt of the data, its pairs of visits, and bins of time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.data.schedule import Schedule
from trajmix.data.segments import offsets_of, totals
from trajmix.engine.observations import Observations
from trajmix.engine.problem import Problem

MOST_SUBJECTS, MOST_ROWS, MOST_VISITS = 10_000, 60_000, 50
MOST_WAVES = 30  # more are put into bins
BINS, ROWS_IN_A_BIN = 10, 40


def excerpt(problem: Problem, copies: Array, rng: np.random.Generator) -> tuple[Problem, Index]:
    """An unweighted problem of bounded size, and the subject behind each of its people.

    Many people are sampled at random, and a long series gives a stretch of consecutive visits.
    """
    people = int(copies.sum())
    visits = max(copies @ rows.counts.clip(max=MOST_VISITS) for rows in problem.observations) / people
    most = min(MOST_SUBJECTS, int(MOST_ROWS / visits))
    drawn = np.arange(people) if people <= most else np.sort(rng.choice(people, most, replace=False))
    chosen = np.searchsorted(copies.cumsum(), drawn, "right")
    stretches = tuple(_stretch(rows, chosen, rng) for rows in problem.observations)
    known = None if problem.known is None else problem.known[chosen]
    return replace(
        problem, observations=stretches, membership=problem.membership[chosen], weights=None, known=known
    ), chosen


def _stretch(rows: Observations, subjects: Index, rng: np.random.Generator) -> Observations:
    counts = rows.counts[subjects].clip(max=MOST_VISITS)
    first = rows.offsets[subjects] + rng.integers(rows.counts[subjects] - counts + 1)
    return rows.at(np.arange(counts.sum()) + (first - offsets_of(counts)[:-1]).repeat(counts), counts)


@dataclass(frozen=True, eq=False)
class Visits:
    rows: Observations
    schedule: Schedule

    @property
    def irregular(self) -> bool:
        """Whether subjects have their own visit times."""
        return not self.schedule.waves

    @cached_property
    def place(self) -> Array:
        """(rows,): the wave's position, or else the time."""
        return self.rows.time if self.irregular else np.array(self.schedule.positions, float)[self.rows.wave]

    @cached_property
    def period(self) -> Index:
        """(rows,): the wave or bin of time, numbered from zero."""
        return time_bins(self.rows, self.schedule)

    def blocks(self, most: int) -> Iterator[Index]:
        """The rows (subjects, visits) of subjects with equally many visits, with at most `most` pairs in a block."""
        for count in np.unique(self.rows.counts[self.rows.counts > 0]):
            rows = self.rows.offsets[:-1][self.rows.counts == count, None] + np.arange(count)
            yield from np.array_split(rows, min(len(rows), -(-rows.size * count // most)))

    @cached_property
    def pairs(self) -> Index:
        """(2, pairs): the earlier and the later row of every pair of one subject's visits, by the later row."""
        visit = self.rows.visit
        later = np.arange(len(visit)).repeat(visit)
        return np.stack([(np.arange(len(visit)) - visit - self.first_pair)[later] + np.arange(len(later)), later])

    @cached_property
    def first_pair(self) -> Index:
        """(rows,): where the pairs that end at this row begin."""
        return offsets_of(self.rows.visit)[:-1]

    @cached_property
    def gaps(self) -> Array:
        """(pairs,) in waves, or else in time."""
        return np.abs(np.diff(self.place[self.pairs], axis=0)[0])

    @cached_property
    def lag(self) -> Index:
        """(pairs,): the lag or bin of gaps, numbered from zero."""
        return bins(self.gaps) if self.irregular else np.unique(self.gaps, return_inverse=True)[1]

    def by_subject(self, values: Array) -> Array:
        """Sums (..., n) of values (..., rows)."""
        return totals(values, self.rows.offsets)


def time_bins(rows: Observations, schedule: Schedule, most: int = BINS) -> Index:
    """(rows,): the wave where waves are few, or else a bin of time. They are numbered from zero, and none is empty."""
    if 0 < len(schedule.waves) <= MOST_WAVES:
        return np.unique(rows.wave, return_inverse=True)[1]
    return bins(rows.time, most)


def bins(values: Array, most: int = BINS) -> Index:
    """Bins with about equally many values."""
    count = min(most, len(values) // ROWS_IN_A_BIN)
    edges = np.quantile(values, np.arange(1, count) / count) if count > 1 else np.empty(0)
    return np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
