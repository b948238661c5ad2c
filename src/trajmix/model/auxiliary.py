"""Variables that describe subjects and played no part in finding the classes, and what their analyses share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from trajmix.arguments import require_choice
from trajmix.arrays import Array, Index
from trajmix.data.columns import named_columns
from trajmix.data.frames import quoted
from trajmix.data.panel import subject_rows
from trajmix.errors import TrajmixError
from trajmix.inference.first_step import (
    Assignments,
    Densities,
    Evidence,
    FirstStep,
    Known,
    bch_weights,
    log_errors,
    modal,
)
from trajmix.inference.later_step import Combine, LaterStep, Part, mixed, weighted
from trajmix.inference.wald import require_level

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

Errors = Literal["corrected", "mplus"]

CHANGES = "is no characteristic of a subject. Use its value at baseline, or one summary of it for each subject."
LOW_ENTROPY = 0.6
FEWEST = 1.5  # subjects in a class: one alone has no spread
FEW = 20
RELATED = 3.3  # the z-value at which a variable is said to go with the number of visits


class Method(NamedTuple):
    title: str
    evidence: Callable[[FirstStep], Evidence]
    combine: Combine


METHODS = {
    "ml": Method("ML three-step", lambda first: Assignments(first, log_errors), mixed),
    "du3step": Method("ML three-step with fixed proportions", lambda first: Assignments(first, np.asarray), mixed),
    "bch": Method("BCH", lambda first: Assignments(first, bch_weights), weighted),
    "two_step": Method("two-step", Densities, mixed),
    "modal": Method("modal classes, uncorrected", modal, weighted),
}


@dataclass(frozen=True, eq=False)
class Subjects:
    """The fit's subjects who have every one of some variables."""

    fit: "Fit"
    frame: pd.DataFrame  # a row for each of `used`
    used: Index
    excluded: pd.Series

    @classmethod
    def complete(cls, fit: "Fit", table: pd.DataFrame) -> "Subjects":
        """From the result of `subject_table`."""
        used = table.index[table.notna().all(axis=1)].to_numpy()
        if not len(used):
            raise TrajmixError(f"No subject has a value for all of {quoted(table.columns)}. Check those columns.")
        return cls(fit, table.loc[used], used, lacking(fit, table))

    @property
    def copies(self) -> Array:
        return self.fit.sample.copies[self.used]

    @property
    def count(self) -> int:
        return int(self.copies.sum())

    @property
    def weights(self) -> Array:
        return self.fit.first_step.weights[self.used]

    def sizes(self, method: str) -> Array:
        """(K,): how many of them are in each class, as far as this method can tell."""
        posterior = self.fit.first_step.posterior[:, self.used]
        expected = posterior @ self.copies
        assigned = np.bincount(posterior.argmax(axis=0), self.copies, len(posterior))
        return expected if method == "two_step" else np.minimum(expected, assigned)

    def require_every_class(self, method: str) -> None:
        if (sizes := self.sizes(method)).min() < FEWEST:
            gaps = len(self.copies) < self.fit.sample.problem.subjects
            having = f" with a value for {quoted(self.frame.columns)}" * gaps
            raise TrajmixError(
                f"Class {self.fit.mixture.labels[sizes.argmin()]} has hardly any subject{having}, so it cannot be "
                f"compared. {'Check for gaps, or use' if gaps else 'Use'} fewer classes."
            )

    def step(self, method: str, parts: Sequence[Part], se: str) -> LaterStep:
        first, chosen = self.fit.first_step, METHODS[method]
        evidence = chosen.evidence(first)
        return LaterStep(first, self.used, parts, Known(evidence.values) if se == "mplus" else evidence, chosen.combine)

    def start(self, parts: Sequence[Part]) -> Array:
        """Posterior weights give estimates that are too weak, but finite and near."""
        first = self.fit.first_step
        return LaterStep(first, self.used, parts, Known(0.99 * first.posterior + 1e-3), weighted).solve()

    def notes(self, method: str, se: str, variables: Mapping[str, Array]) -> tuple[str, ...]:
        """How to read the errors, and which assumptions are in doubt. `variables` are numeric, by name."""
        if method == "modal":
            return ("Assigned classes are treated as true, which weakens associations and understates errors.",)
        found = [
            "Standard errors include the uncertainty of the classes' own parameters."
            if se == "corrected"
            else "Standard errors treat the classes' own parameters as known, as Mplus does."
        ]
        if self.fit.degenerate:
            found.append("The classes are degenerate (see the fit's warnings), so these results are unreliable.")
        if (sizes := self.sizes(method)).min() < FEW:
            label = self.fit.mixture.labels[sizes.argmin()]
            found.append(f"Class {label} has about {sizes.min():.0f} subjects here, too few to trust its intervals.")
        if self.fit.entropy < LOW_ENTROPY:
            found.append(f"At an entropy of {self.fit.entropy:.2f}, the correction is itself imprecise.")
        if method != "two_step" and (reason := self._unequal_errors(variables)):
            found.append(f'{reason}, so errors of assignment may depend on it. Compare with method="two_step".')
        return tuple(found)

    def _unequal_errors(self, variables: Mapping[str, Array]) -> str | None:
        """The three-step estimators assume that, within a class, everybody is as likely to be misassigned."""
        modelled = {column for outcome in self.fit.model.outcomes for column in outcome.needs.covariates}
        if shared := [name for name in self.frame if name in modelled]:
            return f'"{shared[0]}" is also a covariate of the curves'
        visits = np.sum([rows.counts for rows in self.fit.sample.panel.rows], axis=0)[self.used]
        for name, values in variables.items():
            if np.ptp(visits) and np.ptp(values):
                covariance = np.cov(visits, values, aweights=self.copies)
                if covariance[0, 1] ** 2 * self.count > RELATED**2 * covariance[0, 0] * covariance[1, 1]:
                    return f'"{name}" goes with the number of visits'
        return None


def lacking(fit: "Fit", table: pd.DataFrame) -> pd.Series:
    """By id, why each subject does not have every variable of a `subject_table`."""
    panel = fit.sample.panel
    reasons = np.full(len(panel.ids), "the id is not in these data", object)
    reasons[table.index] = ""
    for name in reversed(table.columns):
        reasons[table.index[table[name].isna()]] = f'"{name}" is missing'
    excluded = pd.Series(reasons, panel.ids, object, "reason").iloc[panel.by_id]
    return excluded[excluded != ""]


def subject_table(fit: "Fit", data: object, names: Sequence[str], numeric: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each of the fit's subjects in `data`, long or not, indexed by their place in the fit."""
    id, ids = fit.model.id, fit.sample.panel.ids
    if id in names:
        raise TrajmixError(f'"{id}" is the id, and no characteristic of a subject. Name another column.')
    frame = named_columns(data, id=id, used=names, numeric=numeric)
    subject = ids.get_indexer(pd.Index(frame[id]))
    if not (subject >= 0).any():
        raise TrajmixError(
            f'No "{id}" in these data is one of the fit\'s, such as {ids[:1].tolist()[0]!r}. '
            "Give the same subjects, with ids of the same type."
        )
    rows = {name: subject_rows(frame[name], subject, ids, CHANGES) for name in names}
    columns = {name: frame[name].reindex(at).array for name, at in rows.items()}
    if dates := [name for name, column in columns.items() if column.dtype.kind in "mM"]:
        raise TrajmixError(f'"{dates[0]}" holds dates or durations. Convert it to a number, such as of years.')
    return pd.DataFrame(columns, range(len(ids))).take(np.unique(subject[subject >= 0]))


def require_settings(fit: "Fit", method: str, methods: tuple[str, ...], se: str, level: float) -> None:
    require_choice("method", method, methods)
    require_choice("se", se, get_args(Errors))
    require_level(level)
    if fit.classes < 2:
        raise TrajmixError("With one class there is nothing to compare. Fit two classes or more.")
