"""Whether the data can tell a covariance's parameters apart."""

import numpy as np

from trajmix.arrays import Array
from trajmix.covariance.structure import Covariance, Dense
from trajmix.engine.observations import Observations
from trajmix.engine.prototypes import Prototypes

MOST_ENTRIES = 4_000_000  # of the derivatives at pairs of visits


def confounded(covariance: Covariance, observations: Observations) -> list[int]:
    """Parameters that can change together while every variance and covariance that the data show stays as it is."""
    size = len(covariance.parts) - covariance.random.scaled  # the scale is identified by the other classes
    if size == 1:
        return []
    prototypes = Prototypes.of(covariance, observations, count=32)
    generic = covariance.initial(1.0) + 0.3 + 0.1 * np.sin(np.arange(len(covariance.parts)) ** 2)
    slopes = (prototypes.dense.derived(generic).slope[:size] * (prototypes.coverage > 0)).reshape(size, -1)
    if not _flat(slopes):
        return []
    # A refusal must not rest on a few subjects: they may all be of one group, or lack the lag that matters.
    others = _pairs(covariance, observations).derived(generic).slope[:size].reshape(size, -1)
    return _flat(np.hstack([slopes, others]))


def _pairs(covariance: Covariance, observations: Observations) -> Dense:
    """Visits from all over the data, each with the subject's first visit and with the one before."""
    visit, most = observations.visit, MOST_ENTRIES // (8 * len(covariance.parts))
    later = np.flatnonzero(visit)
    later = later if len(later) <= most else np.random.default_rng(0).choice(later, most, replace=False)
    rows = np.column_stack([np.append(later - visit[later], later - 1), np.tile(later, 2)])
    rows = rows if len(rows) else np.arange(min(len(visit), most))[:, None]
    random = observations.random.values[observations.random.row[rows]]
    return Dense(covariance, observations.time[rows], observations.wave[rows], random)


def _flat(slopes: Array) -> list[int]:
    """The parameters that take part in a dependence among these derivatives (parameters, entries)."""
    slopes = slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300)
    _, lengths, directions = np.linalg.svd(np.linalg.qr(slopes.T, mode="r"))
    flat = directions[(lengths > 1e-10).sum() :]
    return np.flatnonzero(np.linalg.norm(flat, axis=0) > 1e-4).tolist()
