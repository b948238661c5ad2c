"""A log-normal outcome: the Gaussian model of its logarithm, reported on its own scale."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from trajmix.arrays import Array
from trajmix.covariance.structure import Dense
from trajmix.data.segments import totals
from trajmix.engine.observations import Observations
from trajmix.families.gamma import not_positive
from trajmix.model.family_response import refuse
from trajmix.model.normal_response import NormalResponse
from trajmix.model.response import Shape, Table
from trajmix.quantity import POSITIVE, Quantity


@dataclass(frozen=True, eq=False)
class LogNormalResponse(NormalResponse):
    @classmethod
    def learn(cls, shape: Shape, table: Table) -> Self:
        return cls(shape, NormalResponse.learn(shape, _logged(shape, table)).scaling)

    def encode(self, table: Table) -> Array:
        return super().encode(_logged(self.shape, table))

    def decode(self, y: Array, observations: Observations) -> Array:
        return np.exp(super().decode(y, observations))

    def jacobian(self, observations: Observations) -> Array:
        log_y = super().decode(observations.y[0], observations)
        return super().jacobian(observations) - totals(log_y, observations.offsets)

    def means(self, local: Array, observations: Observations, *, marginal: bool) -> Mapping[Hashable, Quantity]:
        """exp(mean + variance / 2). Between waves, a variance by wave is that of the nearest."""
        log_mean, waves = (
            super().means(local, observations, marginal=marginal)[None],
            np.array(self.shape.schedule.waves),
        )
        nearest = np.searchsorted((waves[1:] + waves[:-1]) / 2, observations.time)
        wave = np.where(observations.wave < 0, nearest, observations.wave)
        random = observations.random.values[observations.random.row, None, : None if marginal else 0]
        dense = Dense(self.density.covariance, observations.time[:, None], wave[:, None], random)
        variance = dense(local[..., len(self.scaling.centre) :])[..., 0, 0] * self.scaling.unit**2
        return {None: replace(log_mean, value=np.exp(log_mean.value + variance / 2), scale=POSITIVE)}


def _logged(shape: Shape, table: Table) -> Table:
    refuse([not_positive(table.values.to_numpy(float), "a log-normal")], shape, table)
    return replace(table, values=table.values.transform("log"))
