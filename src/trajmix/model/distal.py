"""How a later outcome differs between the classes, corrected for errors of assignment."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trajmix.arguments import require_choice
from trajmix.arrays import Array
from trajmix.data.basis import INTERCEPT
from trajmix.data.formula import columns_of, outcome_values, quote
from trajmix.data.frames import as_frame, matching_columns
from trajmix.errors import TrajmixError
from trajmix.inference.later_step import LaterStep, NoSolution, Part, mixed
from trajmix.inference.regressions import Continuous, Membership, Regression
from trajmix.inference.wald import Estimates, Hypothesis, Test, holm, pair_labels, pairs, with_ratios
from trajmix.model.analysis import Analysis
from trajmix.model.auxiliary import METHODS, Subjects, require_settings, subject_table
from trajmix.model.curves import as_times
from trajmix.model.later_outcomes import KINDS, Given, Modelled, kind_of
from trajmix.model.terms import Terms

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

COLLAPSED = -12.0  # the log of a variance, on the standardised outcome
SHIFTED = 0.2  # the share of a class that the outcome may move before the class is no longer the same
BOUNDARY = "An estimate is on the boundary (none or all of a class), so it and its ratios have no standard error."
NO_BCH = "The BCH weights, of which some are negative, give a class an impossible probability or rate"


@dataclass(frozen=True, eq=False, repr=False)
class Distal(Analysis):
    """A later outcome by latent class.

    Attributes:
        means: Each class's `measure`. With adjustment, as if the class had the covariates of the whole sample.
        test: The Wald test that all classes are alike.
        pairwise: The `effect` of each class against each earlier one. A ratio's `estimate` is its logarithm.
        coefficients: Of the adjustment covariates, on the same scale.
        naive: The same analysis of modal classes, with no correction.
    """

    outcome: str
    kind: str
    method: str
    se: str
    level: float
    labels: tuple[Hashable, ...]
    adjust: str | None
    event: str | None
    exposure: str | None
    means: pd.DataFrame
    test: Test
    pairwise: pd.DataFrame
    coefficients: pd.DataFrame
    terms: Terms
    hypothesis: Hypothesis
    naive: "Distal | None" = None

    @property
    def measure(self) -> str:
        return KINDS[self.kind].measure

    @property
    def effect(self) -> str:
        return KINDS[self.kind].effect

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        both = [self] if self.naive is None else [self, self.naive]
        tables = {
            "means": self.means,
            "tests": pd.DataFrame([{"method": one.method, **one.test._asdict()} for one in both]),
            "pairwise": self.pairwise,
        }
        tables |= {"coefficients": self.coefficients} if len(self.coefficients) else {}
        return tables | ({"naive_means": self.naive.means, "naive_pairwise": self.naive.pairwise} if self.naive else {})

    def _shown(self) -> Iterator[tuple[str, pd.DataFrame]]:
        def beside(name: str) -> pd.DataFrame:
            own = _as_effects(getattr(self, name))
            return own if self.naive is None else own.assign(naive=_as_effects(getattr(self.naive, name))["estimate"])

        yield f"{self.measure.capitalize()} by class", beside("means")
        yield "Any difference between classes (Wald)", self.tables["tests"]
        yield f"{self.effect.capitalize()}s", beside("pairwise")
        if len(self.coefficients):
            yield f"Covariates ({self.effect}s)", beside("coefficients")


def _as_effects(table: pd.DataFrame) -> pd.DataFrame:
    if "ratio" not in table:
        return table
    shown = table.assign(estimate=table["ratio"], lower=table["ratio_lower"], upper=table["ratio_upper"])
    return shown.drop(columns=["se", "ratio", "ratio_lower", "ratio_upper"])


def distal(
    fit: "Fit",
    outcome: str,
    data: object,
    *,
    kind: str | None = None,
    adjust: str | None = None,
    event: str | None = None,
    exposure: str | None = None,
    times: ArrayLike | None = None,
    method: str | None = None,
    se: str = "corrected",
    level: float = 0.95,
    terms: Terms | None = None,
) -> Distal:
    """See `Fit.distal`. Given `terms` keep the coding of another data set."""
    require_settings(fit, method or "bch", ("bch", "ml", "two_step", "du3step"), se, level)
    require_choice("kind", kind or "continuous", tuple(KINDS))
    if not isinstance(outcome, str):
        raise TrajmixError("The outcome must be the name of one column, given before the data.")
    for name, value in ("adjust", adjust), ("event", event), ("exposure", exposure):
        if not isinstance(value, str | None):
            raise TrajmixError(f'{name}= must be text, not {value!r}. Join terms with +, as in "age + sex".')
    if outcome in (event, exposure):
        raise TrajmixError(f'"{outcome}" is the outcome, so it cannot also be its event or exposure. Name two columns.')
    data = as_frame(data)
    is_term = ("(" in outcome or "`" in outcome) and not matching_columns(data.columns, outcome)
    text = outcome if is_term else quote(outcome)
    numeric = [name for name in (event, exposure) if name is not None]
    if both := {*columns_of(text), *numeric} & set(columns_of(adjust or "1")):
        raise TrajmixError(f'"{both.pop()}" is part of the outcome, so it cannot also be adjusted for.')
    names = list(dict.fromkeys([*columns_of(text), *numeric, *columns_of(adjust or "1")]))
    subjects = Subjects.complete(fit, subject_table(fit, data, names, numeric))
    subjects.require_every_class(method or "bch")
    terms = terms or Terms.learn(adjust or "1", subjects.frame, "adjust", copies=subjects.copies)[0]
    if INTERCEPT not in terms.names:
        raise TrajmixError(f'adjust="{adjust}" removes the intercept, but each class needs one. Drop the "0 +".')
    at = None if times is None else as_times(times)
    given = Given(subjects, outcome_values(text, subjects.frame), event, exposure, at, whole_distribution=False)
    comparison = Comparison(outcome, kind_of(given, kind), given, adjust, terms, se, level)
    return replace(comparison.corrected(method), naive=comparison.by("modal"))


@dataclass(frozen=True, eq=False)
class Comparison:
    """A checked request, which any method can answer."""

    outcome: str
    kind: str
    given: Given
    adjust: str | None
    terms: Terms
    se: str
    level: float

    def corrected(self, asked: str | None) -> Distal:
        method = asked or KINDS[self.kind].method
        try:
            return self.by(method)
        except NoSolution:
            if method != "bch":
                raise
            if asked:
                raise NoSolution(f'{NO_BCH}. Use method="ml", which stays in range.') from None
        found = self.by("ml")
        return replace(found, notes=(f"{NO_BCH}, so ML is used.", *found.notes))

    def by(self, method: str) -> Distal:
        given, kind, subjects = self.given, KINDS[self.kind], self.given.subjects
        latent, classes = METHODS[method].combine is mixed, subjects.fit.classes
        modelled = kind.model(given._replace(whole_distribution=latent))
        design = np.ascontiguousarray(self.terms.matrix(subjects.frame).T)  # the constant comes first
        regression = Regression(modelled.outcome, classes, design[1:])
        parts: list[Part] = [regression]
        if latent and (method != "du3step" or self.adjust):  # covariates may go with the class too
            parts.append(Membership(classes, design))
        step = subjects.step(method, parts, self.se)
        beta = self._solve(step, regression, subjects.start(parts) if latent else None)
        found, weights, labels = step.uncertainty(beta), subjects.weights, subjects.fit.mixture.index
        means = Estimates.of(found, lambda beta: regression.means(beta, weights).T)
        intercepts = Estimates.of(found, lambda beta: modelled.unit * regression.cut(beta)[0].T)
        loadings = self.terms.basis.loadings[1:, 1:]
        slopes = Estimates.of(found, lambda beta: modelled.unit * loadings @ regression.cut(beta)[1].T)
        differences = intercepts.combined(np.kron(pairs(classes), np.eye(modelled.outcome.predictors)))
        by_class = _keyed({"class": labels}, modelled.reported, means.columns(self.level, kind.scale))
        pairwise = _keyed(pair_labels(labels), modelled.compared, differences.columns(self.level))
        hypothesis, adjusted = (
            _all_alike(intercepts, means, classes),
            f", adjusted for {self.adjust}" * bool(self.adjust),
        )
        return Distal(
            f"Later outcome: {self.outcome}{adjusted} ({METHODS[method].title})",
            self._notes(method, modelled, step, beta) + (BOUNDARY,) * bool(np.isnan(differences.se).any()),
            subjects.count,
            subjects.excluded,
            self.outcome,
            self.kind,
            method,
            self.se,
            self.level,
            subjects.fit.mixture.labels,
            self.adjust,
            given.event,
            given.exposure,
            pd.DataFrame({name: values for name, values in by_class.items() if name != "p"}),
            hypothesis.test(),
            effects(pairwise | {"p_holm": holm(pairwise["p"])}, self.kind),
            effects(_keyed({"term": self.terms.names[1:]}, modelled.compared, slopes.columns(self.level)), self.kind),
            self.terms,
            hypothesis,
        )

    def _solve(self, step: LaterStep, regression: Regression, start: Array | None) -> Array:
        if not (isinstance(regression.outcome, Continuous) and regression.outcome.variances):
            return step.solve(start)
        try:
            beta = step.solve(start)
            if regression.cut(beta)[2].min() > COLLAPSED:
                return beta
        except NoSolution:
            pass
        raise TrajmixError(
            f'The variance of "{self.outcome}" vanishes in one class, as many subjects share a value, so it is not '
            'normal within classes. Use method="bch", which assumes no distribution, or kind="categorical".'
        )

    def _notes(self, method: str, modelled: Modelled, step: LaterStep, beta: Array) -> tuple[str, ...]:
        subjects, values = self.given.subjects, self.given.values
        numbers = np.asarray(values if values.dtype.kind == "f" else pd.factorize(values, sort=True)[0], float)
        notes = (*modelled.note, *subjects.notes(method, self.se, {self.outcome: numbers}))
        if step.combine is mixed:
            before = step.first.posterior[:, subjects.used] @ subjects.weights
            if (np.abs(step.memberships(beta) @ subjects.weights - before) > SHIFTED * before).any():
                return (*notes, 'The outcome changed the size of a class by over a fifth. Compare with method="bch".')
        return notes


def effects(table: pd.DataFrame | Mapping[str, Any], kind: str) -> pd.DataFrame:
    return pd.DataFrame(table) if kind == "continuous" else with_ratios(table, "ratio")


def _keyed(
    outer: Mapping[str, Any], inner: Mapping[str, Sequence[Any]], columns: Mapping[str, Array]
) -> dict[str, Any]:
    """The columns after their keys: every `inner` key for each of the `outer` ones."""
    each = max(map(len, inner.values()), default=1)
    keys = {name: [value for value in values for _ in range(each)] for name, values in outer.items()}
    repeats = len(columns["estimate"]) // each
    return {**keys, **{name: list(values) * repeats for name, values in inner.items()}, **columns}


def _all_alike(intercepts: Estimates, means: Estimates, classes: int) -> Hypothesis:
    """On the scale of the link or, where that is infinite for a class, on the scale of the means."""
    each, differences = len(intercepts.value) // classes, pairs(classes)[: classes - 1]
    hypothesis = intercepts.combined(np.kron(differences, np.eye(each))).hypothesis()
    if np.isfinite(hypothesis.covariance).all():
        return hypothesis
    return means.combined(np.kron(differences, np.eye(len(means.value) // classes)[-each:])).hypothesis(strict=False)
