"""When subjects were seen: on shared waves, or each at their own times."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index


@dataclass(frozen=True)
class Schedule:
    waves: tuple[float, ...]  # the times, or the values of the wave column; empty for own visit times
    positions: tuple[int, ...]  # of each wave, counting those at which nobody was observed
    longest_lag: int  # within one subject, in positions
    span: int  # the most visits of a subject, and at least two
    typical_gap: float
    shortest_gap: float
    first_time: float
    last_time: float

    @property
    def labels(self) -> list[str]:
        return [f"{wave:.10g}" for wave in self.waves]

    def index(self, values: Array) -> Index:
        """The wave of each value, or -1 where it is none of them."""
        if not self.waves:
            return np.full(len(values), -1)
        waves = np.array(self.waves)
        found = np.searchsorted(waves, values).clip(max=len(waves) - 1)
        return np.where(waves[found] == values, found, -1)


def learn_schedule(
    time: Array, counts: Index, planned: Array, numbers: Array | None = None, copies: Array | None = None
) -> Schedule:
    """From observed rows, sorted by subject and time.

    `planned` holds the times of rows with a missing outcome, and `numbers` the user's wave column if there is one.
    `copies` are the rows' frequency weights.
    """
    last = np.cumsum(counts)[counts > 0] - 1
    gaps = np.delete(np.diff(time), last[:-1])
    gaps = gaps[gaps > 0] if gaps.any() else np.ones(1)
    values = time if numbers is None else numbers
    waves, most = np.sort(pd.unique(values)), int(counts.max())
    if numbers is not None:
        positions = (waves - waves[0]).astype(int)
    elif are_shared(len(waves), most, len(time) if copies is None else int(copies.sum())):
        positions = np.searchsorted(np.union1d(waves, pd.unique(planned)), waves)
    else:
        waves, positions = np.empty(0), np.empty(0, int)
    ends = values[np.stack([np.append(0, last[:-1] + 1), last])]
    lags = np.diff(positions[np.searchsorted(waves, ends)], axis=0) if len(waves) else np.zeros(1)
    return Schedule(
        tuple(waves.tolist()),
        tuple(positions.tolist()),
        longest_lag=int(np.abs(lags).max()),
        span=max(most, 2),
        typical_gap=float(gaps.mean()),
        shortest_gap=float(gaps.min()),
        first_time=float(time.min()),
        last_time=float(time.max()),
    )


def are_shared(times: int, most_visits: int, rows: int) -> bool:
    """Whether distinct times act as waves: some subject attends a fair share of them, or they are few and well used."""
    return (times <= 3 * most_visits and rows >= 2 * times) or (times <= 40 and rows >= 5 * times)
