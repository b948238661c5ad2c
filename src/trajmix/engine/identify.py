"""Whether the data can tell a covariance's parameters apart."""

import numpy as np

from trajmix.covariance.structure import Covariance
from trajmix.engine.observations import Observations
from trajmix.engine.prototypes import Prototypes


def confounded(covariance: Covariance, observations: Observations) -> list[int]:
    """Parameters that can change together while every variance and covariance that the data show stays as it is."""
    size = len(covariance.parts) - covariance.random.scaled  # the scale is identified by the other classes
    if size == 1:
        return []
    prototypes = Prototypes.of(covariance, observations, count=32)
    generic = covariance.initial(1.0) + 0.3 + 0.1 * np.sin(np.arange(len(covariance.parts)) ** 2)
    slopes = (prototypes.dense.derived(generic).slope[:size] * (prototypes.coverage > 0)).reshape(size, -1)
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300
    _, lengths, directions = np.linalg.svd(np.linalg.qr(slopes.T, mode="r"))
    flat = directions[(lengths > 1e-10).sum() :]
    return np.flatnonzero(np.linalg.norm(flat, axis=0) > 1e-4).tolist()
