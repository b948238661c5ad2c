"""What predicts class membership, estimated without moving the classes."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trajmix.arrays import Array
from trajmix.data.basis import INTERCEPT
from trajmix.data.formula import columns_of
from trajmix.data.frames import as_frame
from trajmix.errors import TrajmixError
from trajmix.inference.regressions import Membership, log_shares
from trajmix.inference.uncertainty import Uncertainty
from trajmix.inference.wald import Estimates, Hypothesis, with_ratios
from trajmix.model.analysis import Analysis
from trajmix.model.auxiliary import METHODS, Subjects, require_settings, subject_table
from trajmix.model.terms import Terms
from trajmix.quantity import PROBABILITY

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

SEPARATION = "A predictor rules a class in or out entirely, so an odds ratio is infinite and has no standard error."


@dataclass(frozen=True, eq=False, repr=False)
class Predictors(Analysis):
    """A multinomial logit for the latent class.

    Attributes:
        coefficients: Log odds against the `reference` class, and the odds ratios, with their intervals.
        naive: The same from modal classes, with no correction.
        tests: For each term, the Wald test that it has no effect on any class.
    """

    formula: str
    method: str
    se: str
    level: float
    labels: tuple[Hashable, ...]
    reference: Hashable
    coefficients: pd.DataFrame
    naive: pd.DataFrame
    tests: pd.DataFrame
    terms: Terms
    hypotheses: Mapping[str, Hypothesis]
    predict: Callable[[pd.DataFrame], pd.DataFrame]

    def probabilities(self, covariates: object) -> pd.DataFrame:
        """Class probabilities, with intervals, at each row of a table such as {"sex": ["f", "m"], "age": 50}."""
        if isinstance(covariates, Mapping) and all(np.ndim(value) == 0 for value in covariates.values()):
            covariates = {name: [value] for name, value in covariates.items()}
        return self.predict(as_frame(covariates))

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"coefficients": self.coefficients, "tests": self.tests, "naive": self.naive}

    def _shown(self) -> Iterator[tuple[str, pd.DataFrame]]:
        columns = {"odds_ratio": "odds ratio", "odds_ratio_lower": "lower", "odds_ratio_upper": "upper", "p": "p"}
        odds = self.coefficients[["class", "term", *columns]].rename(columns=columns)
        odds = odds.assign(naive=self.naive["odds_ratio"])
        yield f"Odds ratios against class {self.reference}", odds[odds["term"] != INTERCEPT]
        yield "Effect on any class (Wald)", self.tests


def predictors(
    fit: "Fit",
    formula: str,
    data: object,
    *,
    method: str = "ml",
    reference: Hashable | None = None,
    se: str = "corrected",
    level: float = 0.95,
    terms: Terms | None = None,
) -> Predictors:
    """See `Fit.predictors`. Given `terms` keep the coding of another data set."""
    require_settings(fit, method, ("ml", "two_step"), se, level)
    if not isinstance(formula, str) or not columns_of(formula):
        raise TrajmixError('The predictors must be a formula that names columns, such as "sex + age".')
    place = fit.mixture.reference if reference is None else fit.mixture.place(reference)
    subjects = Subjects.complete(fit, subject_table(fit, data, columns_of(formula)))
    subjects.require_every_class(method)
    terms = terms or Terms.learn(formula, subjects.frame, "predictors", copies=subjects.copies)[0]
    design = terms.matrix(subjects.frame)
    parts = [Membership(fit.classes, np.ascontiguousarray(design.T))]
    start = subjects.start(parts)
    steps = subjects.step(method, parts, se), subjects.step("modal", parts, se)
    found, naive = (step.uncertainty(step.solve(start)) for step in steps)
    log_odds = partial(_log_odds, terms=terms, classes=fit.classes, reference=place)
    estimates, labels = Estimates.of(found, log_odds), fit.mixture.index
    hypotheses = _hypotheses(estimates, terms, fit.classes)
    plain = terms.coding.design(subjects.frame)
    notes = subjects.notes(method, se, dict(zip(terms.coding.sources, plain.values[plain.row].T, strict=True)))
    return Predictors(
        f"Predictors of class: {formula} ({METHODS[method].title})",
        notes + (SEPARATION,) * bool(len(found.flat)),
        subjects.count,
        subjects.excluded,
        formula,
        method,
        se,
        level,
        fit.mixture.labels,
        fit.mixture.labels[place],
        _coefficients(estimates, labels.delete(place), terms, level),
        _coefficients(Estimates.of(naive, log_odds), labels.delete(place), terms, level),
        tests_table({term: hypothesis.test() for term, hypothesis in hypotheses.items()}),
        terms,
        hypotheses,
        partial(_probabilities, found, terms, labels, level),
    )


def tests_table(tests: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame([{"term": term, **test._asdict()} for term, test in tests.items()])


def _log_odds(beta: Array, terms: Terms, classes: int, reference: int) -> Array:
    """(K - 1, terms)"""
    odds = np.vstack([np.zeros(len(terms.names)), beta.reshape(classes - 1, -1) @ terms.basis.loadings.T])
    return np.delete(odds - odds[reference], reference, axis=0)


def _coefficients(estimates: Estimates, labels: pd.Index, terms: Terms, level: float) -> pd.DataFrame:
    keys = {"class": labels.repeat(len(terms.names)), "term": terms.names * len(labels)}
    return with_ratios({**keys, **estimates.columns(level)}, "odds_ratio")


def _hypotheses(estimates: Estimates, terms: Terms, classes: int) -> dict[str, Hypothesis]:
    source = np.tile(terms.coding.sources, classes - 1)
    tested = [term for term in dict.fromkeys(terms.coding.sources) if term != INTERCEPT]
    return {term: estimates.take(np.flatnonzero(source == term)).hypothesis() for term in tested}


def _probabilities(found: Uncertainty, terms: Terms, labels: pd.Index, level: float, at: pd.DataFrame) -> pd.DataFrame:
    design = terms.matrix(at).T
    shares = Estimates.of(found, lambda beta: np.exp(log_shares(beta.reshape(len(labels) - 1, -1) @ design)).T)
    keys = at[list(terms.coding.columns)].take(np.arange(len(at)).repeat(len(labels))).reset_index(drop=True)
    table: dict[str, Any] = {"class": labels.tolist() * len(at), **shares.columns(level, PROBABILITY)}
    return keys.rename(columns={name: f"{name}_" for name in table}).assign(**table)
