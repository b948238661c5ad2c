"""What the families of categories share."""

from collections.abc import Iterable, Sequence, Set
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
    often_labelled = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", as_levels(self.levels))


def as_levels(given: object) -> tuple[Level, ...]:
    if isinstance(given, Iterable) and not isinstance(given, str | Set):
        levels = tuple(map(as_level, given))
        if len(set(levels)) == len(levels):
            return levels
    raise TrajmixError(f"levels must list each category once, in order, not {given!r}.")
