"""How fits are ranked. docs/choosing.md has the evidence for the default."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import log
from statistics import median
from typing import NamedTuple, Self

from trajmix.arguments import require_choice
from trajmix.errors import TrajmixError
from trajmix.inference.criteria import PENALTIES

CRITERIA = ("default", *PENALTIES, "icl")
EASED = 3  # parameters of a further class that pay ABIC's charge: as many as a share, a level and a slope
LEAST_CHARGE = 3.0  # for each of those; ABIC's own charge falls towards zero in small samples
HURDLE = 8.0  # for having classes at all; with it a second class costs about what BIC charges
FEWEST_MEMBERS = 3.0, 5.0  # of a class that is no stray: a tenth of the subjects, within these bounds
SAME_SHARE = 0.15
TIE = 0.02  # scores this close are equal, and the model listed first is preferred


class Measures(NamedTuple):
    """All that a rule needs to know of a fit."""

    loglik: float
    parameters: int
    class_parameters: int  # of the curves and shares of the classes after the first
    design_effect: float  # by how much weights and clusters multiply every penalty
    subjects: int
    observations: int
    shares: tuple[float, ...]
    criteria: Mapping[str, float]
    degenerate: bool

    @property
    def classes(self) -> int:
        return len(self.shares)

    @property
    def proper_shares(self) -> list[float]:
        """In order of size, without the stray classes: those of a few subjects, which are outliers and not groups."""
        fewest = median([*FEWEST_MEMBERS, self.subjects / 10])
        return sorted(share for share in self.shares if share * self.subjects >= fewest - 0.5)

    @property
    def stray_classes(self) -> int:
        return self.classes - len(self.proper_shares)

    def tidies(self, other: "Measures") -> bool:
        """Whether it has the other's proper classes, as far as their sizes tell, and no stray ones."""
        mine, theirs = self.proper_shares, other.proper_shares
        if not len(mine) == len(theirs) == self.classes:
            return False
        return all(abs(one - two / sum(theirs)) < SAME_SHARE for one, two in zip(mine, theirs, strict=True))


@dataclass(frozen=True)
class Rule:
    """One information criterion, or the default score.

    BIC is right to be strict with covariance parameters, which can imitate classes, and with the claim that there are
    classes at all. It is too strict with one class more, because correlated errors leave little information on it. So
    the default is BIC with that one class made cheaper, and with a charge for a class far smaller than the rest.
    A tiny sample also needs AICc's charge for parameters that are many beside the observations.
    """

    criterion: str = "default"
    min_share: float | None = None
    eased_up_to: int = 3  # classes; any further ones pay BIC's full charge

    def __post_init__(self) -> None:
        require_choice("criterion", self.criterion, CRITERIA)
        if self.min_share is not None and not (isinstance(self.min_share, int | float) and 0 <= self.min_share < 1):
            raise TrajmixError(f"min_share is {self.min_share!r}. Give a share of the subjects, such as 0.05 for 5%.")

    def informed_by(self, fits: Sequence[Measures]) -> Self:
        """With the lighter charge reaching one class beyond BIC's choice among these fits, or beyond two."""
        choice = Rule("bic", self.min_share).choose(fits)
        return replace(self, eased_up_to=max(2, 0 if choice is None else fits[choice].classes) + 1)

    def score(self, fit: Measures) -> float:
        """Smaller is better."""
        if self.criterion != "default":
            return fit.criteria[self.criterion]
        saving = log(fit.subjects) - max(log((fit.subjects + 2) / 24), LEAST_CHARGE)
        eased = min(fit.class_parameters / max(fit.classes - 1, 1), EASED) * (min(fit.classes, self.eased_up_to) - 1)
        lopsided = -2 * log(max(fit.classes * min(fit.shares), 1e-12))
        crowded = 2 * fit.parameters * (fit.parameters + 1) / max(fit.observations - fit.parameters - 1, 1)
        charges = HURDLE * (fit.classes > 1) - saving * eased + lopsided + crowded
        return fit.criteria["bic"] + fit.design_effect * charges

    def admits(self, fit: Measures) -> bool:
        return not fit.degenerate and min(fit.shares) >= (self.min_share or 0)

    def choose(self, fits: Sequence[Measures]) -> int | None:
        """The position of the best admissible fit, if there is one.

        The default sets stray classes aside, if some fit has the same proper classes without them. It then takes the
        best fit with no more than those, since any further class may be there to hold the same outliers.
        """
        admitted = [place for place, fit in enumerate(fits) if self.admits(fit)]
        best = self._lowest(fits, admitted)
        if best is None or self.criterion != "default" or not fits[best].stray_classes:
            return best
        proper = len(fits[best].proper_shares)
        tidy = [place for place in admitted if not fits[place].stray_classes and fits[place].classes <= max(proper, 1)]
        found_again = not proper or any(fits[place].tidies(fits[best]) for place in tidy)
        return self._lowest(fits, tidy) if tidy and found_again else best

    def _lowest(self, fits: Sequence[Measures], places: Sequence[int]) -> int | None:
        scores = {place: self.score(fits[place]) for place in places}
        lowest = min(scores.values(), default=0)
        return next((place for place, score in scores.items() if score <= lowest + TIE), None)


BIC = Rule("bic")
