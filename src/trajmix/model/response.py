"""How an outcome's values enter the engine and how its parameters come back out. Each kind of family has its own."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd

from trajmix.arrays import Array, Index
from trajmix.data.formula import Design
from trajmix.data.schedule import Schedule
from trajmix.engine.layout import Density
from trajmix.engine.observations import Observations
from trajmix.engine.tying import Block
from trajmix.model.terms import Curves, Terms
from trajmix.quantity import Quantity

if TYPE_CHECKING:
    from trajmix.model.model import Model


@dataclass(frozen=True, eq=False)
class Shape:
    """All that was learned about an outcome's design. It holds no subject's data."""

    model: "Model"
    curves: Curves
    random: Terms | None
    schedule: Schedule


@dataclass(frozen=True, eq=False)
class Table:
    """One outcome's rows as the user gave them, in the panel's order."""

    frame: pd.DataFrame
    values: pd.Series  # the formula's left side
    curve: Design
    counts: Index
    ids: pd.Index
    copies: Array | None = None  # (rows,) frequency weights, for whatever is learned from the rows

    def whose(self, row: int) -> str:
        """Such as 'id "A017"', for a message."""
        return f'id "{self.ids[int(self.counts.cumsum().searchsorted(row, "right"))]}"'


class Response(Protocol):
    """Learned from the data of a fit, and holding none of them."""

    @property
    def shape(self) -> Shape: ...

    @property
    def density(self) -> Density: ...

    @property
    def blocks(self) -> tuple[Block, ...]:
        """How classes share the curve's parameters."""

    def encode(self, table: Table) -> Array:
        """The engine's y (rows,). Raises on a value that the family cannot take."""

    def extras(self, frame: pd.DataFrame) -> Mapping[str, Design]:
        """Whatever else the density reads on each row."""

    def decode(self, y: Array, observations: Observations) -> Any:
        """The inverse of `encode`, for simulated values."""

    def check(self, observations: Observations, table: Table, *, fitting: bool) -> None:
        """Raise if these rows do not suit the model or, when `fitting`, cannot identify it."""

    def jacobian(self, observations: Observations) -> Array:
        """(n,): what to add to each subject's log-likelihood in the engine to have it on the outcome's own scale."""

    def describe(self, local: Array) -> list[Quantity]:
        """Every parameter on its natural scale, from local parameters (K, B, size)."""

    def observed(self, observations: Observations) -> Mapping[Hashable, Array]:
        """What was seen on each row (rows,), under the keys and on the scale of `means`."""

    def means(self, local: Array, observations: Observations, *, marginal: bool) -> Mapping[Hashable, Quantity]:
        """Expected outcomes (K, B, rows) under the key None, or each category's probability under its label.

        `marginal` averages over the random effects, rather than setting them to zero.
        """
