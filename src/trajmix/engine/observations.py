"""One outcome's rows, sorted by subject and time."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trajmix.arrays import Array, Index, Mask
from trajmix.covariance.pattern import Pairs
from trajmix.data.formula import Design
from trajmix.data.segments import fingerprints, offsets_of, rows_of, run_starts


@dataclass(frozen=True)
class Observations:
    """Data sets in a batch share everything but `y`."""

    y: Array  # (D, rows), or (1, rows) when the data sets differ only in their weights
    counts: Index  # (n,) rows of each subject; may be zero when there are other outcomes
    time: Array  # (rows,)
    wave: Index  # (rows,), -1 at own visit times
    curve: Design  # m columns, orthonormal over the rows
    random: Design  # q columns
    extras: Mapping[str, Design] = field(default_factory=dict)  # what a family needs: trials, exposure, ...

    @cached_property
    def derived(self) -> dict[object, Any]:
        """Where densities keep what they have worked out from these rows."""
        return {}

    @cached_property
    def offsets(self) -> Index:
        """(n + 1,): subject i has rows offsets[i] to offsets[i + 1]."""
        return offsets_of(self.counts)

    @cached_property
    def subject(self) -> Index:
        """(rows,)"""
        return np.arange(len(self.counts)).repeat(self.counts)

    @cached_property
    def visit(self) -> Index:
        """(rows,): each row's place among its subject's, from zero."""
        return np.arange(len(self.time)) - self.offsets[:-1].repeat(self.counts)

    def rows(self, subjects: slice) -> slice:
        return slice(self.offsets[subjects.start], self.offsets[subjects.stop])

    def take(self, subjects: Index | slice) -> "Observations":
        """A slice shares these arrays' memory."""
        rows = self.rows(subjects) if isinstance(subjects, slice) else rows_of(self.offsets, subjects)
        return self.at(rows, self.counts[subjects])

    def at(self, rows: Index | slice, counts: Index) -> "Observations":
        """These rows, as subjects with `counts` of them each."""
        return Observations(
            self.y[:, rows],
            counts,
            self.time[rows],
            self.wave[rows],
            Design(self.curve.values, self.curve.row[rows]),
            Design(self.random.values, self.random.row[rows]),
            {name: Design(design.values, design.row[rows]) for name, design in self.extras.items()},
        )

    def pairs(self, first: Index, second: Index) -> Pairs:
        both = np.stack([first, second])
        return Pairs(self.time[both], self.wave[both], first == second)

    def wave_times(self, waves: int) -> Array:
        """The mean time of each wave. One that nobody here attended gets a late, unused, time of its own."""
        time, seen = self.by_wave(self.time[:, None], waves)[:, 0], np.bincount(self.wave, minlength=waves) > 0
        return np.where(seen, time, self.time.max() + (np.ptp(self.time) + 1) * np.arange(1, waves + 1))

    def fingerprints(self) -> NDArray[np.uint64]:
        """(n,): equal for subjects whose rows are identical in the first data set."""
        designs = [design.row for design in (self.curve, self.random, *self.extras.values())]
        return fingerprints(self.offsets, [self.y[0], self.time, self.wave, *designs])

    def padded(self, values: NDArray[Any], subjects: slice, slot: Index, slots: int) -> NDArray[Any]:
        """Spread the subjects' `values` (..., their rows) over (..., slots, subjects), with zeros in empty slots."""
        rows, count = self.rows(subjects), subjects.stop - subjects.start
        spread = np.zeros((*values.shape[:-1], slots * count), values.dtype)
        subject = np.arange(count).repeat(self.counts[subjects])
        spread[..., slot[rows] * count + subject] = values
        return spread.reshape(*values.shape[:-1], slots, count)

    @cached_property
    def random_follows_waves(self) -> bool:
        """Whether everyone seen at a wave has the same Z there."""
        return self._follows_waves(self.random.row)

    @cached_property
    def time_follows_waves(self) -> bool:
        return self._follows_waves(self.time)

    def _follows_waves(self, values: NDArray[Any]) -> bool:
        at_wave = np.zeros(self.wave.max() + 2, values.dtype)
        at_wave[self.wave] = values
        return bool((at_wave[self.wave] == values).all())

    @cached_property
    def one_row_per_wave(self) -> bool:
        repeats = (self.wave[1:] <= self.wave[:-1]) & (self.visit[1:] > 0)
        return bool(self.wave.min() >= 0 and not repeats.any())

    @cached_property
    def design_groups(self) -> Index:
        """The first subject of each run of subjects with the same waves and curve design."""
        return run_starts(fingerprints(self.offsets, [self.wave, self.curve.row]))

    def attendance(self, waves: int) -> Mask:
        """(n, waves)"""
        seen = np.zeros((len(self.counts), waves), bool)
        seen[self.subject, self.wave] = True
        return seen

    def by_wave(self, values: Array, waves: int) -> Array:
        """The mean of `values` (rows, columns) at each wave: (waves, columns)."""
        totals = [np.bincount(self.wave, column, waves) for column in values.T]
        return np.reshape(totals, (-1, waves)).T / np.bincount(self.wave, minlength=waves).clip(1)[:, None]
