"""All that a report is about."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from trajmix.errors import TrajmixError
from trajmix.model.analysis import Analysis
from trajmix.model.fit import Fit
from trajmix.model.residual_check import CovarianceCheck
from trajmix.report.visits import Visits
from trajmix.selection.null_check import NullCheck
from trajmix.selection.realness import class_doubts
from trajmix.selection.selection import Selection
from trajmix.selection.stability import Stability, stability

_ONE_SUBJECT = re.compile(r'\bid "')  # only errors say this, and they quote the subject's values too
_SOME_SUBJECTS = re.compile(r'(subjects?) \(".*"(?: and [\d,]+ more)?\)', re.DOTALL)  # greedy: an id may hold anything
_CHECKS = {"bootstrap": "tests", "stability": "resampled", "null_check": "null"}  # where each option's result is kept
WITHHELD = "The reason is left out, as it names a subject."


@dataclass(frozen=True)
class Origin:
    """Where the data came from, if the command line read them."""

    loader: str  # the function of `trajmix` that gives the data, such as "read"
    file: str | None
    arguments: Mapping[str, Any]
    command: str
    account: str = ""
    credit: str = ""


class Refusal(NamedTuple):
    """A step that could not be taken. It must not cost the user the search, so the report goes on and says so."""

    consequence: str
    cause: str


@dataclass(frozen=True, eq=False)
class Run:
    """See `report` for the fields. The checks are made when first asked for, and once."""

    fit: Fit
    selection: Selection | None = None
    include: Sequence[Analysis] = ()
    bootstrap: int = 0
    stability: int = 0
    null_check: int = 0
    subject_level: bool = True
    title: str | None = None
    figures: Sequence[str] = ("png",)
    origin: Origin | None = None
    notes: Sequence[str] = ()  # further warnings
    refused: Sequence[Refusal] = ()  # earlier steps

    @property
    def seed(self) -> int:
        return self.fit.search.seed

    @cached_property
    def outcomes(self) -> list[Visits]:
        """Those that were measured, without any model of dropout."""
        return [visits for visits in Visits.of(self.fit, None) if visits.model in self.fit.model.measured]

    @cached_property
    def tried(self) -> pd.DataFrame:
        """The selection's table, or no rows."""
        return pd.DataFrame() if self.selection is None else self.selection.table

    @cached_property
    def covariance(self) -> CovarianceCheck | None:
        return None if self.fit.degenerate else self.fit.check_covariance()

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Of the number of classes."""
        return (
            pd.DataFrame() if self.selection is None else self.selection.tests(bootstrap=self.bootstrap, seed=self.seed)
        )

    @cached_property
    def resampled(self) -> Stability | Refusal | None:
        if not self.stability or self.fit.classes == 1:
            return None
        workers = self.selection.workers if self.selection else None
        n_jobs, scheduler = (workers.n_jobs, workers.scheduler) if workers else (None, None)
        try:
            return stability(self.fit, draws=self.stability, seed=self.seed, n_jobs=n_jobs, scheduler=scheduler)
        except TrajmixError as error:
            return Refusal("The stability check gave no result.", str(error))

    @cached_property
    def null(self) -> NullCheck | Refusal | None:
        if self.selection is None or not self.null_check:
            return None
        try:
            return self.selection.null_check(self.null_check, seed=self.seed)
        except TrajmixError as error:
            return Refusal("The null check gave no result.", str(error))

    def make_checks(self) -> bool:
        """Make the slower checks now, and say whether they finished before any Ctrl-C."""
        try:
            for result in _CHECKS.values():
                getattr(self, result)
        except KeyboardInterrupt:
            return False
        return True

    def cut_short(self) -> "Run":
        """With only those of the slower checks that have been made."""
        made = {result: vars(self)[result] for result in _CHECKS.values() if result in vars(self)}
        dropped: dict[str, Any] = {name: 0 for name, one in _CHECKS.items() if getattr(self, name) and one not in made}
        notes = [f"The run was interrupted before the {name.removesuffix('_check')} check." for name in dropped]
        other = replace(self, notes=[*self.notes, *notes], **dropped)
        vars(other).update(made)
        return other

    @property
    def refusals(self) -> list[Refusal]:
        """This makes the slower checks."""
        return [step for step in (*self.refused, self.resampled, self.null) if isinstance(step, Refusal)]

    @property
    def is_weighted(self) -> bool:
        return self.fit.model.weights is not None

    @property
    def has_dropout_model(self) -> bool:
        return len(self.fit.model.outcomes) > len(self.outcomes)

    @cached_property
    def warnings(self) -> list[str]:
        """Those about classes use the labels of `fit`, which may not be the selection's own."""
        found = []
        if self.selection is not None:
            stale = _doubts(self.selection.best)
            found = [warning for warning in self.selection.warnings if warning not in stale]
        return [self.safe(warning) for warning in (*found, *_doubts(self.fit), *self.notes)]

    def safe(self, message: str) -> str:
        """The message without the ids in it, if the report may not name subjects."""
        if self.subject_level:
            return message
        return WITHHELD if _ONE_SUBJECT.search(message) else _SOME_SUBJECTS.sub(r"\1", message)


def _doubts(fit: Fit) -> list[str]:
    return [*fit.warnings, *(flag.message for flag in class_doubts(fit))]
