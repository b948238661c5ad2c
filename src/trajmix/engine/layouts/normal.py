"""What the three Gaussian layouts share."""

from abc import ABC, abstractmethod

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.structure import Covariance
from trajmix.engine.layout import Absorb, Derivatives, Tile, Want
from trajmix.engine.observations import Observations
from trajmix.engine.prototypes import Prototypes

LOG_TWO_PI = float(np.log(2 * np.pi))


class NormalLayout(ABC):
    edges: Index
    width = 1
    footprint: int

    def __init__(self, covariance: Covariance, observations: Observations, weights: Array | None, shared: bool) -> None:
        self.covariance, self.observations, self.weights, self.shared = covariance, observations, weights, shared
        self.columns = observations.curve.values.shape[1]
        self.prototypes = Prototypes.of(covariance, observations)
        self.footprint = self.prototypes.footprint

    @classmethod
    @abstractmethod
    def cost(cls, covariance: Covariance, observations: Observations, shared: bool) -> float:
        """Rough nanoseconds per class and start for one pass, or infinity if this layout cannot hold the model."""

    @abstractmethod
    def begin(self, local: Array, owner: Index, want: Want) -> "NormalPass": ...


class NormalPass(ABC):
    def __init__(self, layout: NormalLayout, local: Array, owner: Index, want: Want) -> None:
        self.prototypes, self.owner, self.want = layout.prototypes, owner, want
        self.curve = local[..., : layout.columns]  # (K, B, m)
        self.theta = local[: 1 if layout.shared else None, :, layout.columns :]  # (K or 1, B, c)

    @abstractmethod
    def log_density(self, tile: Tile) -> tuple[Array, Absorb]: ...

    @abstractmethod
    def finish(self) -> Derivatives: ...

    def pooled(self, by_class: Array) -> Array:
        """Summed over the classes that share a covariance."""
        return by_class if len(by_class) == len(self.theta) else by_class.sum(axis=0, keepdims=True)

    def derivatives(
        self,
        by_curve: Array,
        by_theta: Array,
        curve_information: Array | None,
        sizes: Array,
        remainder: Array | float = 0,
    ) -> Derivatives:
        m, size = by_curve.shape[-1], by_curve.shape[-1] + by_theta.shape[-1]
        gradient = np.zeros((*sizes.shape, size))
        gradient[..., :m] = by_curve
        gradient[: len(by_theta), :, m:] = by_theta
        if curve_information is None:
            return Derivatives(gradient, None, remainder)
        information = np.zeros((*sizes.shape, size, size))
        information[..., :m, :m] = curve_information
        information[..., m:, m:] = sizes[..., None, None] * self.prototypes.information(self.theta)
        return Derivatives(gradient, information, remainder)
