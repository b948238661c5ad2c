"""Arithmetic on rows that are grouped by subject."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trajmix.arrays import Index


def offsets_of(counts: Index) -> Index:
    return np.concatenate([[0], np.cumsum(counts)])


def rows_of(offsets: Index, subjects: Index) -> Index:
    """The rows of these subjects, in their order."""
    counts = offsets[subjects + 1] - offsets[subjects]
    shift = offsets[subjects] - (np.cumsum(counts) - counts)
    return np.arange(counts.sum()) + shift.repeat(counts)


def totals(values: NDArray[Any], offsets: Index) -> NDArray[Any]:
    """Sum (..., rows) within subjects to (..., subjects). A subject with no rows gets zero."""
    present = offsets[1:] > offsets[:-1]
    if present.all():
        return np.add.reduceat(values, offsets[:-1], axis=-1)
    summed = np.zeros((*values.shape[:-1], len(present)), values.dtype)
    summed[..., present] = np.add.reduceat(values, offsets[:-1][present], axis=-1)
    return summed


def mixed(columns: Iterable[NDArray[Any]], length: int) -> NDArray[np.uint64]:
    """One 64-bit hash of each row of these 8-byte columns."""
    state = np.ones(length, np.uint64)
    for column in columns:
        state += column.view(np.uint64)
        for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):  # SplitMix64's finaliser
            state ^= state >> np.uint64(shift)
            state *= np.uint64(multiplier)
        state ^= state >> np.uint64(31)
    return state


def fingerprints(offsets: Index, columns: Iterable[NDArray[Any]]) -> NDArray[np.uint64]:
    """One hash of each subject's set of rows."""
    return totals(mixed(columns, offsets[-1]), offsets)


def run_starts(values: NDArray[Any]) -> Index:
    """Where each run of equal neighbours begins."""
    return np.flatnonzero(np.append(True, values[1:] != values[:-1]))
