"""What every kind of model shares: subjects, class membership, and how it is fitted."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, get_args

from trajmix.arguments import require_choice, require_count
from trajmix.data.formula import columns_of
from trajmix.engine.search import Effort, Search, Solution
from trajmix.errors import TrajmixError
from trajmix.inference.uncertainty import Errors
from trajmix.model.fit import Fit
from trajmix.model.sample import Sample, draw_up

if TYPE_CHECKING:
    from trajmix.model.model import Model

MAX_STARTS = 100_000


@dataclass(frozen=True, kw_only=True)
class Specification(ABC):
    """One or several outcomes that share a set of classes."""

    id: str
    membership: str = "1"
    weights: str | None = None
    frequency: str | None = None
    cluster: str | None = None
    known_class: str | None = None

    @property
    @abstractmethod
    def measured(self) -> tuple["Model", ...]:
        """The model of each outcome in the data."""

    @cached_property
    def outcomes(self) -> tuple["Model", ...]:
        """Those, each followed by the model of its dropout if it has one."""
        return tuple(one for model in self.measured for one in (model, model.hazard) if one is not None)

    @property
    def groups(self) -> tuple[tuple[int, ...] | None, ...]:
        """For each outcome that has classes of its own, which of them each joint class has."""
        return (None,) * len(self.outcomes)

    @property
    @abstractmethod
    def title(self) -> str:
        """A short description, for tables."""

    @property
    def subject_columns(self) -> dict[str, str]:
        """The columns that describe a subject, each with what to say if it changes within one."""
        predictor = "cannot predict class membership. Use its baseline value, or move it to common=."
        roles = {"a weight": self.weights, "a frequency": self.frequency, "a cluster": self.cluster}
        design = {
            column: f"cannot be {role}. Give each subject one value."
            for role, column in {**roles, "a known class": self.known_class}.items()
            if column is not None
        }
        return dict.fromkeys(columns_of(self.membership), predictor) | design

    @property
    def columns(self) -> tuple[str, ...]:
        """Every data column that the model uses."""
        by_row = (column for outcome in self.measured for column in outcome.row_columns)
        return tuple(dict.fromkeys([self.id, *by_row, *self.subject_columns]))

    def is_within(self, other: "Specification") -> bool:
        """Whether `other`, given more classes, has this model as a special case."""
        return self == other

    def sample(self, data: object) -> Sample:
        """The data as the engine will see them. One sample serves every number of classes."""
        return draw_up(self, data)

    def fit(
        self, data: object, classes: int, *, seed: int = 0, starts: int | None = None, se: Errors = "robust"
    ) -> Fit:
        """Fit by maximum likelihood, using every visit of every subject.

        Args:
            data: Long data, with one row for each visit. It is never changed.
            classes: The number of latent classes.
            seed: Seeds the random starts.
            starts: How many starts to try. By default 80, and over 240 once several optima have appeared.
            se: "robust" for sandwich standard errors, or "observed" for the observed information.
        """
        require_count("classes", classes, 1)
        require_count("seed", seed, 0)
        if starts is not None:
            require_count("starts", starts, 1, MAX_STARTS)
        require_choice("se", se, get_args(Errors))
        sample = self.sample(data)
        if se == "observed" and sample.design.is_complex:
            raise TrajmixError('With sampling weights or clusters, only the sandwich is valid. Use se="robust".')
        sample.require_room_for(classes)
        fit = Fit.of(sample, self.solve(sample, classes, seed, Effort.of(starts)), seed=seed, se=se)
        return replace(fit, search=replace(fit.search, asked=starts))

    def solve(self, sample: Sample, classes: int, seed: int, effort: Effort) -> Solution:
        return Search(sample.problem, seed).best(classes, effort)
