"""What every outcome distribution supplies."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from trajmix.arrays import Array, Mask
from trajmix.quantity import LINEAR, POSITIVE, Scale

Information = Mapping[tuple[int, int], Array | float]


class LogDensity(NamedTuple):
    """One observation's log-density and derivatives. What is seldom needed is computed only when called."""

    value: Array
    slope: Array  # by the first predictor, which is the curve
    curvature: Callable[[], Array]  # minus the second derivative by the first predictor, exactly
    other_slopes: Callable[[], Sequence[Array]] = tuple
    # The upper triangle over predictors. It only steers the optimiser: it may be rough, but never indefinite.
    information: Callable[[], Information] | None = None

    def slopes(self) -> list[Array]:
        return [self.slope, *self.other_slopes()]

    def weights(self) -> Information:
        return {(0, 0): self.curvature()} if self.information is None else self.information()


class Predictor(NamedTuple):
    """A linear function of some of a class's parameters."""

    columns: slice
    design: Array  # (data sets or 1, parameters, rows or 1)


class Auxiliary(NamedTuple):
    """A further predictor, such as a log variance."""

    part: str  # "variance" may differ by wave, and "inflation" has a formula
    name: str
    natural: Callable[[Array], Array]  # from the predictor to the parameter that users know
    start: float  # for a continuous outcome's "variance", relative to the log of the outcome's own variance
    scale: Scale = POSITIVE
    regular: tuple[float, float] = (0, np.inf)  # outside these, the parameter is on its boundary


class Fault(NamedTuple):
    rows: Mask
    problem: str  # continues '"y" is 3 for id "A", but ...'
    column: str | None = None  # if it is not the outcome's


@dataclass(frozen=True)
class Family:
    """The distribution of an outcome within a class."""

    name: ClassVar[str]
    numeric: ClassVar[bool] = True  # whether the outcome must be a number rather than a label
    often_labelled: ClassVar[bool] = False  # if so, text is more likely its labels than a slip among its numbers
    correlated: ClassVar[bool] = False  # whether a subject's errors may follow a correlation pattern
    takes_random: ClassVar[bool] = True

    @property
    def columns(self) -> tuple[str, ...]:
        """Further data columns that a row needs, such as the number of trials."""
        return ()

    @property
    def parts(self) -> tuple[str, ...]:
        """The kinds of parameter that it has besides the curve's."""
        return ("variance", "correlation")

    @property
    def has_dispersion(self) -> bool:
        return "variance" in self.parts


@dataclass(frozen=True)
class Pointwise(Family):
    """A family whose observations are independent, given the class and any random effects.

    Methods take `y`, `predictors` (the curve, then the auxiliaries) and `given` (one array for each of `row_columns`).
    All of these broadcast against each other, with the rows last.
    """

    continuous: ClassVar[bool] = False  # if so it is standardised, and a class's variance can collapse
    auxiliaries: ClassVar[tuple[Auxiliary, ...]] = ()

    @property
    def row_columns(self) -> tuple[str, ...]:
        return ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.row_columns

    @property
    def formulas(self) -> Mapping[str, str]:
        """The terms of each auxiliary that has some, by its part."""
        return {}

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(auxiliary.part for auxiliary in self.auxiliaries)

    def predictors(self, y: Array, curve: Array, designs: Mapping[str, Array]) -> list[Predictor]:
        """From the curve's design (1, m, rows) and each auxiliary's."""
        own = [curve, *(designs[auxiliary.part] for auxiliary in self.auxiliaries)]
        ends = np.cumsum([design.shape[1] for design in own]).tolist()
        return [Predictor(slice(end - design.shape[1], end), design) for end, design in zip(ends, own, strict=True)]

    def log_density(self, y: Array, predictors: Sequence[Array], given: Array) -> LogDensity:
        raise NotImplementedError

    def mean(self, predictors: Sequence[Array], given: Array) -> Array:
        raise NotImplementedError

    def draw(self, predictors: Sequence[Array], given: Array, rng: np.random.Generator) -> Array:
        raise NotImplementedError

    def linked(self, y: Array, given: Array) -> Array:
        """The outcomes on the curve's scale; for a discrete family, their overall level alone."""
        return y

    def mean_scale(self, given: Array) -> Scale:
        """On which a confidence interval for the mean is symmetric."""
        return LINEAR

    def faults(self, y: Array, given: Array) -> Iterator[Fault]:
        """The rows that it cannot take."""
        return iter(())
