"""One model's solution as a start for another model of the same rows."""

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.engine.problem import Problem
from trajmix.engine.starts import neutral_parameters

PROBES = 500  # rows on which two sets of columns are matched


def carry(local: Array, source: Problem, target: Problem) -> Array:
    """From `source` to `target`, both (K, 1, size): the nearest curves and shares, and the spread if it is alike."""
    start = np.tile(neutral_parameters(target), (len(local), 1, 1))
    theirs, ours = source.tying(len(local)).terms, target.tying(len(local)).terms
    for number, (old, new) in enumerate(zip(source.terms, target.terms, strict=True)):
        given, wanted = local[..., theirs[number]], start[..., ours[number]]
        before, after = source.observations[number].curve, target.observations[number].curve
        if old.curve_size == before.values.shape[1] and new.curve_size == after.values.shape[1]:
            rows = _probes(len(before.row))
            change = _change(before.values[before.row[rows]], after.values[after.row[rows]])
            wanted[..., : new.curve_size] = given[..., : old.curve_size] @ change
        if old.density == new.density:
            wanted[..., new.curve_size :] = given[..., old.curve_size :]
    subjects = _probes(source.subjects)
    start[..., ours[-1]] = local[..., theirs[-1]] @ _change(source.membership[subjects], target.membership[subjects])
    return start


def _probes(count: int) -> Index:
    """Scattered, since evenly spaced rows could all fall on one wave."""
    return np.random.default_rng(0).choice(count, min(count, PROBES), replace=False)


def _change(before: Array, after: Array) -> Array:
    """The matrix that turns coefficients of the columns `before` into the nearest ones of the columns `after`."""
    return np.asarray(np.linalg.lstsq(after, before)[0].T, float)
