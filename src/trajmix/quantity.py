"""A parameter as users read it, with the scale on which its interval is symmetric."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trajmix.arrays import Array, Mask


@dataclass(frozen=True)
class Scale:
    """A map from a parameter's range onto the real line."""

    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    forward: Callable[[Array], Array]


LINEAR = Scale(lambda x: x, np.ones_like, lambda x: x)
POSITIVE = Scale(np.exp, lambda x: 1 / x, np.log)
CORRELATION = Scale(np.tanh, lambda x: 1 / (1 - x * x), np.arctanh)
PROBABILITY = Scale(lambda x: 1 / (1 + np.exp(-x)), lambda x: 1 / (x * (1 - x)), lambda x: np.log(x / (1 - x)))


@dataclass(frozen=True)
class Quantity:
    """One parameter on its natural scale."""

    part: str  # "curve", "variance", "correlation", "random", ...: the names that `by_class` takes
    name: str
    value: Array  # (class, batch)
    scale: Scale = LINEAR
    on_boundary: Mask | bool = False  # broadcasts against `value`

    def take(self, classes: Sequence[int]) -> "Quantity":
        on_boundary = np.broadcast_to(self.on_boundary, self.value.shape)
        return replace(self, value=self.value[list(classes)], on_boundary=on_boundary[list(classes)])
