"""What the censored and the truncated normal share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from trajmix.arrays import Array
from trajmix.errors import TrajmixError
from trajmix.families.family import Auxiliary, Fault, Pointwise
from trajmix.families.special import FAR, between
from trajmix.quantity import Scale


@dataclass(frozen=True)
class BoundedNormal(Pointwise):
    """A normal variable seen only from `lower` to `upper`, either of which may be left out."""

    lower: float | None = None
    upper: float | None = None
    continuous = True
    auxiliaries = (Auxiliary("variance", "residual variance", np.exp, np.log(0.5)),)

    def __post_init__(self) -> None:
        for name, open_end in ("lower", -np.inf), ("upper", np.inf):
            bound = getattr(self, name)
            if not isinstance(bound, Real | None):
                raise TrajmixError(f"{name} must be a number, not {bound!r}.")
            object.__setattr__(self, name, None if bound in (None, open_end) else float(bound))
        if self.lower is None and self.upper is None:
            raise TrajmixError(
                f"The {self.name} family needs a bound, or both: tm.families.{type(self).__name__}(lower=0, upper=10), "
                "or --lower and --upper on the command line."
            )
        if not self.bounds[0] < self.bounds[1]:
            raise TrajmixError(f"lower ({self.lower}) must be below upper ({self.upper}).")

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf if self.lower is None else self.lower, np.inf if self.upper is None else self.upper

    def standardised(self, predictors: Sequence[Array]) -> tuple[Array, Array, Array]:
        """The standard deviation, and how many of them each bound lies above the curve."""
        sd = np.exp(0.5 * predictors[1])
        lower, upper = (((bound - predictors[0]) / sd).clip(-FAR, FAR) for bound in self.bounds)
        return sd, lower, upper

    def mean_scale(self, given: Array) -> Scale:
        lower, upper = self.bounds
        if np.isfinite(upper - lower):
            return between(lower, upper)
        bound, sign = (lower, 1) if self.upper is None else (upper, -1)
        return Scale(
            lambda x: bound + sign * np.exp(sign * x),
            lambda x: sign / (x - bound),
            lambda x: sign * np.log(sign * (x - bound)),
        )

    def faults(self, y: Array, given: Array) -> Iterator[Fault]:
        lower, upper = self.bounds
        yield Fault(y < lower, f"the scale starts at lower={lower:g}. Correct the value or the bound.")
        yield Fault(y > upper, f"the scale ends at upper={upper:g}. Correct the value or the bound.")
