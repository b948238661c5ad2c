"""How fits are ranked. docs/choosing.md has the evidence for the default."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trajmix.errors import TrajmixError
from trajmix.inference.criteria import PENALTIES
from trajmix.model.specification import require_choice

CRITERIA = ("default", *PENALTIES, "icl")
EASED = 3  # parameters of each further class that pay ABIC's charge: as many as a share, a level and a slope
LEAST_CHARGE = 3.0  # for each of those; ABIC's own charge falls towards zero in small samples
HURDLE = 8.0  # for having classes at all; with it a second class costs about what BIC charges
FEWEST_MEMBERS = 5.0
TIE = 0.02  # scores this close are equal, and the model listed first is preferred


@dataclass(frozen=True)
class Measures:
    """All that a rule needs to know of a fit."""

    loglik: float
    parameters: int
    class_parameters: int  # of the curves and shares of the classes after the first
    design_effect: float  # by how much weights and clusters multiply every penalty
    subjects: int
    shares: tuple[float, ...]
    criteria: Mapping[str, float]
    degenerate: bool

    @property
    def classes(self) -> int:
        return len(self.shares)

    @cached_property
    def score(self) -> float:
        """BIC, but with a lighter charge for further classes, a hurdle for having any, and a charge for small ones.

        BIC is right to be strict with covariance parameters, which can imitate classes. It is too strict with the
        classes themselves once some are known to exist, because correlated errors leave little information on them.
        """
        strict, light = (float(PENALTIES[name](np.ones(()), self.subjects)) for name in ("bic", "abic"))
        eased = min(self.class_parameters, EASED * (self.classes - 1))
        charge = strict * (self.parameters - eased) + max(light, LEAST_CHARGE) * eased + HURDLE * (self.classes > 1)
        lopsided = -2 * float(np.log(max(self.classes * min(self.shares), 1e-12)))
        return -2 * self.loglik + self.design_effect * (charge + lopsided)

    @property
    def stray_classes(self) -> int:
        """Classes of a few subjects, which describe outliers rather than groups."""
        fewest = min(FEWEST_MEMBERS, self.subjects / 10)
        return sum(share * self.subjects < fewest - 0.5 for share in self.shares)


@dataclass(frozen=True)
class Rule:
    criterion: str = "default"
    min_share: float | None = None

    def __post_init__(self) -> None:
        require_choice("criterion", self.criterion, CRITERIA)
        if self.min_share is not None and not (isinstance(self.min_share, int | float) and 0 <= self.min_share < 1):
            raise TrajmixError(f"min_share is {self.min_share!r}. Give a share of the subjects, such as 0.05 for 5%.")

    @property
    def name(self) -> str:
        return "score" if self.criterion == "default" else self.criterion.upper()

    def score(self, fit: Measures) -> float:
        """Smaller is better."""
        return fit.score if self.criterion == "default" else fit.criteria[self.criterion]

    def admits(self, fit: Measures) -> bool:
        return not fit.degenerate and min(fit.shares) >= (self.min_share or 0)

    def choose(self, fits: Sequence[Measures]) -> int | None:
        """The position of the best admissible fit, if there is one.

        The default sets stray classes aside, unless no fit without them has as many proper classes.
        """
        admitted = [place for place, fit in enumerate(fits) if self.admits(fit)]
        best = self._lowest(fits, admitted)
        if best is None or self.criterion != "default" or not fits[best].stray_classes:
            return best
        proper = fits[best].classes - fits[best].stray_classes
        tidy = [place for place in admitted if not fits[place].stray_classes and fits[place].classes == proper]
        return self._lowest(fits, tidy or [best])

    def _lowest(self, fits: Sequence[Measures], places: Sequence[int]) -> int | None:
        scores = {place: self.score(fits[place]) for place in places}
        lowest = min(scores.values(), default=np.inf)
        return next((place for place, score in scores.items() if score <= lowest + TIE), None)


BIC = Rule("bic")
