"""What the families of categories share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from trajmix.data.formula_factors import Level
from trajmix.data.formula_values import as_level
from trajmix.errors import TrajmixError
from trajmix.families.family import Pointwise


@dataclass(frozen=True)
class Labelled(Pointwise):
    """The engine's `y` is the place of a row's category among `levels`, from zero.

    Means and draws follow from the categories' probabilities, so a subclass supplies neither.
    """

    levels: Sequence[Level] = field(default=(), kw_only=True)  # by default those of the data, in their own order
    numeric = False

    def __post_init__(self) -> None:
        levels = tuple(map(as_level, self.levels))
        if isinstance(self.levels, str) or len(set(levels)) < len(levels):
            raise TrajmixError(f"levels must list each category once, not {self.levels!r}.")
        object.__setattr__(self, "levels", levels)
