"""An outcome that none of these subjects has, as when one new subject of a model with several is classified."""

from typing import NamedTuple

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.engine.layout import Absorb, Derivatives, Tile, Want


class Unseen:
    width = footprint = 1

    def __init__(self, subjects: int) -> None:
        self.edges = np.array([0, subjects])

    def begin(self, local: Array, owner: Index, want: Want) -> "UnseenPass":
        return UnseenPass(np.zeros(local.shape), want)


class UnseenPass(NamedTuple):
    zero: Array  # (K, B, size)
    want: Want

    def log_density(self, tile: Tile) -> tuple[Array, Absorb]:
        return np.zeros((*self.zero[:, tile.batch].shape[:2], tile.subjects.stop - tile.subjects.start)), lambda _: None

    def finish(self) -> Derivatives:
        information = self.zero[..., None] * self.zero[..., None, :] if self.want is Want.INFORMATION else None
        return Derivatives(self.zero, information)
