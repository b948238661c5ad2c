"""What a correlation pattern supplies: its value and derivatives at pairs of visits."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trajmix.arrays import Array, Index, Mask
from trajmix.data.schedule import Schedule
from trajmix.quantity import CORRELATION, Quantity

NEARLY_ONE = 1 - 1e-5


class Derived(NamedTuple):
    value: Array  # (..., entries)
    slope: Array  # (..., parameters, entries)


class Pairs(NamedTuple):
    """Pairs of one subject's visits."""

    time: Array  # (2, pairs)
    wave: Index  # (2, pairs)
    same: Mask  # (pairs,) a visit paired with itself

    @classmethod
    def within(cls, time: Array, wave: Index) -> "Pairs":
        """Every pair of each subject's visits (subjects, visits), flattened from (subjects, visits, visits)."""

        def both(values: NDArray[Any]) -> NDArray[Any]:
            return np.stack(np.broadcast_arrays(values[:, :, None], values[:, None, :])).reshape(2, -1)

        return cls(both(time), both(wave), np.tile(np.eye(time.shape[1], dtype=bool).ravel(), len(time)))


@dataclass(frozen=True)
class Pattern(ABC):
    """A correlation function with unconstrained parameters."""

    schedule: Schedule

    title: ClassVar[str]
    needs_waves: ClassVar[bool] = False
    serial: ClassVar[bool] = True  # two visits at one time would be perfectly correlated
    markov: ClassVar[bool] = False  # a visit depends on the past only through the visit before
    mirrored: ClassVar[bool] = False  # its one parameter and the negative of it agree at every even lag
    exchangeable: ClassVar[bool] = False  # every pair of visits has the same correlation

    @property
    def follows_time(self) -> bool:
        """Whether it depends on elapsed time rather than on waves."""
        return self.serial and not self.needs_waves

    @property
    def covers_waves(self) -> bool:
        """Whether its matrix for a subject seen at every wave is always positive definite."""
        return True

    @property
    def size(self) -> int:
        return 1

    def initial(self) -> Array:
        """Parameters that give a weak correlation."""
        return np.zeros(self.size)

    @abstractmethod
    def measure(self, pairs: Pairs) -> NDArray[Any]:
        """What the correlation depends on, such as the lag: (pairs,), computed once per data set."""

    @abstractmethod
    def correlation(self, theta: Array, measure: NDArray[Any]) -> Derived:
        """For theta (..., size): the correlations (..., pairs) and their derivatives (..., size, pairs)."""

    @abstractmethod
    def describe(self, theta: Array) -> list[Quantity]:
        """The parameters as users read them."""

    @property
    def variance_unit(self) -> tuple[str, float]:
        """The name of the variance that multiplies this pattern, and the factor that puts it in the user's units."""
        return "variance", 1.0

    def lags(self, pairs: Pairs) -> Index:
        first, second = np.array(self.schedule.positions)[pairs.wave]
        return np.abs(first - second)


def correlation_quantity(name: str, rho: Array) -> Quantity:
    return Quantity("correlation", name, rho, CORRELATION, np.abs(rho) > NEARLY_ONE)
