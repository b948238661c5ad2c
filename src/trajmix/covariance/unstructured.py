"""One free correlation per pair of waves."""

from functools import cached_property

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.pattern import Derived, Pairs, Pattern, correlation_quantity
from trajmix.quantity import Quantity


class Unstructured(Pattern):
    """R = U U', where U is a unit lower triangle with its rows scaled to length one."""

    title = "unstructured"
    needs_waves = True

    @cached_property
    def _below(self) -> tuple[Index, Index]:
        return np.tril_indices(len(self.schedule.waves), -1)

    @property
    def size(self) -> int:
        return len(self._below[0])

    def measure(self, pairs: Pairs) -> Index:
        return pairs.wave[0] * len(self.schedule.waves) + pairs.wave[1]

    def correlation(self, theta: Array, measure: Index) -> Derived:
        (row, column), waves = self._below, len(self.schedule.waves)
        root = np.zeros((*theta.shape[:-1], waves, waves)) + np.eye(waves)
        root[..., row, column] = theta
        length = np.sqrt((root * root).sum(axis=-1))
        root /= length[..., None]
        value = root @ root.mT
        # A parameter moves only its own wave's row and column of R.
        moved = (root.mT[..., column, :] - value[..., row, :] * root[..., row, column, None]) / length[..., row, None]
        slope = np.zeros((*theta.shape, waves, waves))
        slope[..., np.arange(self.size), row, :] = moved
        slope.mT[..., np.arange(self.size), row, :] = moved
        flat_value, flat_slope = value.reshape(*theta.shape[:-1], -1), slope.reshape(*theta.shape, -1)
        return Derived(flat_value.take(measure, axis=-1), flat_slope.take(measure, axis=-1))

    def describe(self, theta: Array) -> list[Quantity]:
        (row, column), labels = self._below, self.schedule.labels
        value = self.correlation(theta, row * len(labels) + column).value
        return [
            correlation_quantity(f"correlation of {labels[earlier]} and {labels[later]}", value[..., index])
            for index, (later, earlier) in enumerate(zip(row, column, strict=True))
        ]
