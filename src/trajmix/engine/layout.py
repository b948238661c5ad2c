"""What the mixture likelihood asks of each of its terms.

A term is the class prior or one outcome. Its `Density` knows the model and no data. Its `Layout` holds one data set
(or a batch) in the form that is cheapest to evaluate. A `Pass` is one evaluation at a batch of parameters: the
likelihood asks it for log-densities one cache-sized tile at a time, and hands back the posterior for the gradient.

A term sees only its *local* parameters (K, B, size): every class's own copy, whether or not classes share them.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from trajmix.arrays import Array, Index, Mask
from trajmix.engine.observations import Observations

LONG_BLOCK = 24_000  # array elements for one class and batch row


class Want(IntEnum):
    SUBJECTS = 0  # each subject's whole log-density, and nothing else
    GRADIENT = 1
    INFORMATION = 2  # the gradient, and the complete-data information


class Tile(NamedTuple):
    batch: slice
    subjects: slice


class Derivatives(NamedTuple):
    gradient: Array  # (K, B, size); only the sum over classes matters for a parameter that they share
    information: Array | None  # (K, B, size, size), positive semi-definite; it steers steps, so it may be rough
    remainder: Array | float = 0.0  # (B,) log-likelihood that is the same in every class and was left out of the tiles


Absorb = Callable[[Array], None]


class Pass(Protocol):
    def log_density(self, tile: Tile) -> tuple[Array, Absorb]:
        """A fresh array (K, batch, subjects), and a function to call with the weighted posterior of that shape."""

    def finish(self) -> Derivatives:
        """Called after the last tile, unless only `Want.SUBJECTS` was asked."""


class Layout(Protocol):
    edges: Index  # where it wants the subjects cut into blocks; it must cope with further cuts
    width: int  # array elements per class, batch row and subject in a tile, so that tiles fit the cache
    footprint: int  # array elements per class and batch row outside the tiles, so that a batch fits in memory

    def begin(self, local: Array, owner: Index, want: Want) -> Pass:
        """`owner` (B,) is the data set of each batch row."""


class Density(Protocol):
    """The distribution of one outcome within a class. Its local parameters are the curve's, then `parts`."""

    @property
    def parts(self) -> tuple[str, ...]:
        """For each parameter after the curve's, the name under which `by_class` frees it."""

    def initial(self, observations: Observations) -> Array:
        """(D, size): a rough one-class fit whose spread is that of a single class."""

    def layout(self, observations: Observations, weights: Array | None, shared: bool) -> Layout:
        """`weights` is (D or 1, n). `shared` says that classes differ in their curves only."""

    def collapsed(self, observations: Observations, local: Array, sizes: Array) -> Mask:
        """(K, B): classes, of these expected sizes, that owe their likelihood to a vanishing spread."""

    def draw(self, observations: Observations, local: Array, classes: Index, rng: np.random.Generator) -> Array:
        """New outcomes (D, rows) for subjects in `classes` (D, n), from parameters (K, size)."""


@runtime_checkable
class Approximate(Density, Protocol):
    """A density that integrates numerically. Accuracy 0 is good enough only for screening starts."""

    @property
    def accuracy(self) -> int: ...

    @property
    def accuracies(self) -> int:
        """How many levels it has, or zero if it is exact after all."""

    def at_accuracy(self, accuracy: int) -> "Approximate": ...


def owned(by_data_set: Array, owner: Index) -> Array:
    """The entry of each batch row's data set. A single data set is left to broadcast."""
    return by_data_set if len(by_data_set) == 1 else by_data_set[owner]


def project(coefficients: Array, features: Array, out: Array | None = None) -> Array:
    """(K, b, f) times (b or 1, f, n), giving (K, b, n)."""
    classes, batch, width = coefficients.shape
    if len(features) == 1 and out is None:
        return (coefficients.reshape(classes * batch, width) @ features[0]).reshape(classes, batch, -1)
    if out is None:
        out = np.empty((classes, batch, features.shape[-1]))
    if len(features) == 1:
        return np.matmul(coefficients, features[0], out=out)
    np.matmul(coefficients.swapaxes(0, 1), features, out=out.swapaxes(0, 1))
    return out


def accumulate(posterior: Array, features: Array) -> Array:
    """The transpose of `project`: (K, b, n) against (b or 1, f, n), giving (K, b, f)."""
    if len(features) > 1:
        return (posterior.swapaxes(0, 1) @ features.mT).swapaxes(0, 1)
    classes, batch, subjects = posterior.shape
    return (posterior.reshape(classes * batch, subjects) @ features[0].T).reshape(classes, batch, -1)


def even_edges(subjects: int, block: int) -> Index:
    """Cuts into equal blocks of at most `block` subjects."""
    blocks = -(-subjects // block)
    return np.arange(blocks + 1) * subjects // blocks


def block_edges(subjects: int, block: int, width: int) -> Index:
    """As `even_edges`. A large data set only finishes a few starts, so it needs longer blocks to fill its tiles."""
    return even_edges(subjects, max(block, min(subjects // 10, LONG_BLOCK // width)))
