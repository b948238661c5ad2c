"""What is wrong or doubtful about one fit, in plain words. Nothing here needs standard errors."""

from collections.abc import Iterator
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from trajmix.data.frames import counted
from trajmix.engine.layouts.prior import log_prior
from trajmix.engine.normal import FEWEST_SUBJECTS, Normal
from trajmix.model.separation import separated

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

EMPTY = 0.5  # subjects
PASSED_OVER = 0.1  # in log-likelihood
SAME_CLASS = 0.02  # the largest difference in a standardised parameter
SEPARATED = 1e-3  # information, in subjects
UNSEEN = 1e-3  # a class's share of the rows that bear on a term, against its share of all rows
FEW_CLUSTERS = 30
DEGENERATE = frozenset({"not converged", "collapsed", "empty class", "duplicate classes"})


class Flag(NamedTuple):
    code: str
    message: str

    @property
    def degenerate(self) -> bool:
        """Whether the fit is no proper solution with this many classes."""
        return self.code in DEGENERATE


def flags_of(fit: "Fit") -> tuple[Flag, ...]:
    checks = _search, _classes, _boundaries, _separation, _infinite_curves, _unseen_terms, _design
    return tuple(flag for check in checks for flag in check(fit))


def _search(fit: "Fit") -> Iterator[Flag]:
    if not fit.search.converged:
        yield Flag(
            "not converged",
            "The optimiser did not converge, so these are not maximum likelihood estimates. Simplify the model.",
        )
    elif fit.search.integration_error:
        yield Flag(
            "inexact integral",
            "Even the finest quadrature of the random effects moved the log-likelihood by "
            f"{fit.search.integration_error:.2g}, as happens when their variance is huge. Use fewer random effects.",
        )
    if fit.search.passed_over > PASSED_OVER:
        yield Flag(
            "higher ridge",
            f"A start climbed {fit.search.passed_over:.1f} above this optimum in log-likelihood without converging, as "
            "happens when a variance heads for zero or a curve for a step. This is the best solution that converged.",
        )
    if fit.search.converged and fit.classes > 1 and fit.search.replications < 2:
        yield Flag(
            "not replicated",
            f"Only one of {fit.search.starts} starts reached this optimum, so a better one may exist. Try more starts; "
            "an optimum this hard to find often means too many classes.",
        )


def _design(fit: "Fit") -> Iterator[Flag]:
    cluster = fit.sample.design.cluster
    if cluster is not None and (count := cluster.max() + 1) < max(FEW_CLUSTERS, fit.n_parameters + 1):
        yield Flag(
            "few clusters",
            f'With {count} clusters in "{fit.model.cluster}" for {fit.n_parameters} parameters, cluster-robust errors '
            "are imprecise and tend to be too small. Consider the cluster as a covariate instead.",
        )


def _classes(fit: "Fit") -> Iterator[Flag]:
    order, labels = list(fit.mixture.order), fit.mixture.labels
    sizes, collapsed = fit.search.sizes[order], fit.search.collapsed[order]
    pooled = np.min([term.pooled(fit.search.sizes) for term in fit.sample.problem.terms], axis=0)[order]
    for label, size, in_outcomes, has_collapsed in zip(labels, sizes, pooled, collapsed, strict=True):
        if size < EMPTY <= in_outcomes:
            yield Flag("boundary", f"No subject has the pair of classes {label}, so it has no standard error.")
        elif size < EMPTY:
            yield Flag("empty class", f"Class {label} is empty{_too_many(fit)}")
        elif has_collapsed and size < FEWEST_SUBJECTS:
            yield Flag(
                "collapsed",
                f"Class {label} has collapsed onto {counted(max(round(size), 1), 'subject')}, too few for a variance, "
                "and no start found a regular solution. Look for outliers, or use fewer classes or shared variances.",
            )
        elif has_collapsed:
            yield Flag(
                "collapsed",
                f"Class {label} has collapsed: its variance is vanishing on about {size:.0f} subjects, where the "
                "likelihood has no maximum, and no start found a regular solution. Use fewer classes, variances that "
                "classes share, or a family that allows for tied values.",
            )
    local = np.concatenate(fit.mixture.local(fit.mixture.theta[None])[:-1], axis=-1)[:, 0]
    for first, second in combinations(np.flatnonzero(sizes >= EMPTY).tolist(), 2):
        close = np.abs(local[first] - local[second]).max() < SAME_CLASS
        if close and _overlap(fit, first, second) > 0.5:  # classes with little variance may be close yet distinct
            message = f"Classes {labels[first]} and {labels[second]} are the same{_too_many(fit)}"
            yield Flag("duplicate classes", message)


def _too_many(fit: "Fit") -> str:
    """The end of a sentence about a class that adds nothing."""
    log = fit.search.log
    if not (log.collapsed & ~log.best & (log.loglik > fit.loglik + 1)).any():
        return ", so the data support fewer classes."
    return (
        ". The starts that did better collapsed, on tied values or an outlier. Use variances that classes share, a "
        "family that allows for ties, or fewer classes."
    )


def _overlap(fit: "Fit", first: int, second: int) -> float:
    """The cosine between two classes' posterior probabilities."""
    one, other = fit.posterior.to_numpy().T[[first, second]]
    return float(one @ other / np.sqrt((one @ one) * (other @ other)))


def _boundaries(fit: "Fit") -> Iterator[Flag]:
    found = []
    for _, quantity in fit.mixture.describe(fit.mixture.theta[None]):
        at = np.broadcast_to(quantity.on_boundary, quantity.value.shape)[:, 0]
        classes = ", ".join(str(label) for label, flagged in zip(fit.mixture.labels, at, strict=True) if flagged)
        if at.any():
            found.append(quantity.name if at.all() else f"{quantity.name} (class {classes})")
    if found:
        listed = "; ".join(found[:6]) + (f"; and {len(found) - 6} more" if len(found) > 6 else "")
        yield Flag(
            "boundary",
            f"On the boundary of what is possible: {listed}. Such an estimate has no standard error, and the others' "
            "treat it as known. A simpler model may fit as well.",
        )


def _infinite_curves(fit: "Fit") -> Iterator[Flag]:
    occupied = fit.search.sizes[list(fit.mixture.order)] >= EMPTY
    described = fit.mixture.describe(fit.mixture.theta[None])
    named = {outcome for outcome, one in described if one.part == "curve" and np.any(one.on_boundary)}  # as boundaries
    for outcome, at in zip(fit.model.outcomes, separated(fit) & occupied, strict=True):
        if at.any() and outcome.outcome not in named:
            yield Flag(
                "separation",
                f"Separation in class {', '.join(map(str, fit.mixture.index[at]))}: some probability or rate of "
                f'"{outcome.outcome}" is on the boundary of its range, so the terms behind it are infinite and have '
                "no standard errors. The curves and the classification can still be used.",
            )


def _unseen_terms(fit: "Fit") -> Iterator[Flag]:
    """A class with nobody at a wave, or in a category, says nothing about its mean there."""
    if fit.classes == 1:
        return
    problem = fit.sample.problem
    for response, term, rows in zip(fit.mixture.encoding.responses, problem.terms, problem.observations, strict=True):
        if not isinstance(term.density, Normal) or term.groups:
            continue
        curves, design = response.shape.curves, rows.curve
        for label, number, posterior in zip(fit.mixture.labels, fit.mixture.order, fit.probabilities.T, strict=True):
            names = curves.own[number % len(curves.own)].names
            columns = design.values @ curves.basis.span(names)
            weights = np.bincount(design.row, posterior[rows.subject], len(columns))
            least = np.linalg.eigvalsh(columns.T * weights @ columns)[0]
            if posterior.sum() >= EMPTY and least < UNSEEN * weights.sum():
                yield Flag(
                    "undetermined",
                    f'Class {label} has next to no visits that bear on some term of "{response.shape.model.outcome}", '
                    "as when none of its subjects is seen at a wave or is in a category. There its curve is arbitrary. "
                    "Use a simpler curve, common= or fewer classes.",
                )


def _separation(fit: "Fit") -> Iterator[Flag]:
    design = fit.sample.problem.membership
    if design.shape[1] == 1 or fit.classes == 1:
        return
    prior = np.exp(log_prior(fit.mixture.local(fit.mixture.theta[None])[-1], design.T[None]))[:, 0]
    decided = [
        f"class {label}"
        for label, share in zip(fit.mixture.labels, prior, strict=True)
        if share.sum() >= EMPTY and np.linalg.eigvalsh(design.T * (share * (1 - share)) @ design)[0] < SEPARATED
    ]
    if decided:
        yield Flag(
            "separation",
            f"The membership covariates rule {' and '.join(decided)} in or out entirely for some subjects, so an "
            "odds ratio is infinite and has no standard error. The curves are unaffected.",
        )
