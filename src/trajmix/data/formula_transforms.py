"""Formula functions that learn something from the data: a mean, a scale, polynomial coefficients or knots.

Each learns from distinct values and their counts, so its cost does not grow with repeated rows. What it learns is a
flat tuple of numbers, which is all that new data and saved models need.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from trajmix.arrays import Array
from trajmix.errors import TrajmixError

MAX_DEGREE = 10
MAX_DF = 50

State = tuple[float, ...]


class Transform(Protocol):
    @property
    def width(self) -> int:
        """The number of columns."""

    def learn(self, x: Array, counts: Array) -> State:
        """The state for the increasing values x, each of which stands for `counts` rows."""

    def accepts(self, state: State) -> bool:
        """Whether `learn` could have returned these finite numbers."""

    def apply(self, x: Array, state: State) -> Array:
        """(n,) values, or an (n, width) basis."""


@dataclass(frozen=True)
class Center:
    width = 1

    def learn(self, x: Array, counts: Array) -> State:
        return (float(np.average(x, weights=counts)),)

    def accepts(self, state: State) -> bool:
        return len(state) == 1

    def apply(self, x: Array, state: State) -> Array:
        return x - state[0]


@dataclass(frozen=True)
class Scale:
    width = 1

    def learn(self, x: Array, counts: Array) -> State:
        _need_distinct(x, 2)
        mean = np.average(x, weights=counts)
        return float(mean), float(np.sqrt(counts @ (x - mean) ** 2 / (counts.sum() - 1)))

    def accepts(self, state: State) -> bool:
        return len(state) == 2 and state[1] > 0

    def apply(self, x: Array, state: State) -> Array:
        return (x - state[0]) / state[1]


@dataclass(frozen=True)
class Poly:
    """Polynomials that are orthonormal over the rows, as in R, or plain powers."""

    degree: int = 1
    raw: bool = False

    def __post_init__(self) -> None:
        _need_whole("degree", self.degree, 1, MAX_DEGREE)
        if not isinstance(self.raw, bool):
            raise TrajmixError("raw must be True or False.")

    @property
    def width(self) -> int:
        return self.degree

    def learn(self, x: Array, counts: Array) -> State:
        """The constant polynomial, then the shift and norm of each step of the three-term recurrence."""
        _need_distinct(x, self.degree + 1)
        if self.raw:
            return ()
        state = [float(counts.sum() ** -0.5)]
        previous, current, norm = np.zeros_like(x), np.full_like(x, state[0]), 0.0
        for _ in range(self.degree):
            shift = float(counts @ (x * current**2))
            following = (x - shift) * current - norm * previous
            norm = float(np.sqrt(counts @ following**2))
            previous, current = current, following / norm
            state += [shift, norm]
        return tuple(state)

    def accepts(self, state: State) -> bool:
        return len(state) == (0 if self.raw else 2 * self.degree + 1) and all(norm > 0 for norm in state[::2])

    def apply(self, x: Array, state: State) -> Array:
        if self.raw:
            return x[:, None] ** np.arange(1, self.degree + 1)
        basis = [np.zeros_like(x), np.full_like(x, state[0])]
        for last_norm, shift, norm in zip(state[:-1:2], state[1::2], state[2::2], strict=True):
            basis.append(((x - shift) * basis[-1] - last_norm * basis[-2]) / norm)
        return np.column_stack(basis[2:])


@dataclass(frozen=True)
class BSpline:
    """R's bs(): B-splines without the first, whose end pieces continue beyond the boundary knots."""

    df: int | None = None
    knots: tuple[float, ...] | None = None
    degree: int = 3
    lower_bound: float | None = None
    upper_bound: float | None = None

    def __post_init__(self) -> None:
        _need_whole("degree", self.degree, 1, MAX_DEGREE)
        if self.df is not None and self.knots is not None:
            raise TrajmixError("give df or knots, not both.")
        bounds = [bound for bound in (self.lower_bound, self.upper_bound) if bound is not None]
        knots = () if self.knots is None else self.knots
        if not isinstance(knots, tuple) or any(type(value) not in (int, float) for value in (*knots, *bounds)):
            raise TrajmixError("knots must be a list of numbers, such as knots=[2, 5], and each bound a number.")
        _need_whole("df", self.width, self._knotless_width, MAX_DF)

    @property
    def _knotless_width(self) -> int:
        return self.degree

    @property
    def width(self) -> int:
        return self._knotless_width + len(self.knots or ()) if self.df is None else self.df

    def learn(self, x: Array, counts: Array) -> State:
        """The lower boundary, the inner knots and the upper boundary."""
        _need_distinct(x, self.width + 1)
        lower = x[0] if self.lower_bound is None else self.lower_bound
        upper = x[-1] if self.upper_bound is None else self.upper_bound
        inner = sorted(self.knots) if self.knots else self._quantiles(x, counts, lower, upper)
        state = tuple(float(knot) for knot in (lower, *inner, upper))
        if not self.accepts(state):
            raise TrajmixError(f"the knots must differ and lie strictly between {lower:g} and {upper:g}.")
        return state

    def _quantiles(self, x: Array, counts: Array, lower: float, upper: float) -> list[float]:
        inside = (x >= lower) & (x <= upper)
        x, ends = x[inside], counts[inside].cumsum()
        _need_distinct(x, 2)
        shares = np.linspace(0, 1, self.width - self._knotless_width + 2)[1:-1]
        rank, fraction = np.divmod(shares * (ends[-1] - 1), 1)
        below, above = x[np.searchsorted(ends, [rank, rank + 1], side="right")]
        knots = list(below + fraction * (above - below))
        # With a few crowded waves, quantiles of the rows coincide. Those of the distinct values never do.
        return knots if self.accepts((lower, *knots, upper)) else list(np.quantile(x, shares))

    def accepts(self, state: State) -> bool:
        return len(state) == self.width - self._knotless_width + 2 and bool((np.diff(state) > 0).all())

    def apply(self, x: Array, state: State) -> Array:
        return self._basis(x, state)

    def _basis(self, x: Array, state: State, derivative: int = 0) -> Array:
        from scipy import interpolate  # slow to import

        knots = np.array(state[:1] * self.degree + state + state[-1:] * self.degree)
        all_but_first = np.eye(len(knots) - self.degree - 1)[:, 1:]
        return interpolate.BSpline(knots, all_but_first, self.degree)(x, derivative)


@dataclass(frozen=True)
class NaturalSpline(BSpline):
    """R's ns(): the cubic splines that are straight lines beyond the boundary knots."""

    def __post_init__(self) -> None:
        if self.degree != 3:
            raise TrajmixError("a natural spline is cubic. Use bs() for another degree.")
        super().__post_init__()

    @property
    def _knotless_width(self) -> int:
        return 1

    def apply(self, x: Array, state: State) -> Array:
        curvature = self._basis(np.array([state[0], state[-1]]), state, derivative=2)
        straight_ends = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
        nearest = np.clip(x, state[0], state[-1])
        basis, beyond = self._basis(nearest, state), x != nearest
        basis[beyond] += (x - nearest)[beyond, None] * self._basis(nearest[beyond], state, derivative=1)
        return basis @ straight_ends


SCALINGS = {"center": Center, "scale": Scale}
BASES = {"poly": Poly, "bs": BSpline, "ns": NaturalSpline}


def _need_whole(name: str, value: object, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise TrajmixError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")


def _need_distinct(x: Array, least: int) -> None:
    if len(x) < least:
        raise TrajmixError(f"it needs at least {least} distinct values, and the data have {len(x)}. Simplify the term.")
