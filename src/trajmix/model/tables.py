"""Estimates with their standard errors and intervals, as data frames."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from trajmix.arrays import Array
from trajmix.engine.layouts.prior import log_prior
from trajmix.inference.uncertainty import Interval, Uncertainty, interval
from trajmix.model.mixture import Mixture
from trajmix.quantity import CORRELATION, LINEAR, PROBABILITY, Quantity

if TYPE_CHECKING:
    from trajmix.model.fit import Fit


def intervals(
    uncertainty: Uncertainty, describe: Callable[[Array], Sequence[Quantity]], level: float = 0.95
) -> list[Interval]:
    """The delta method for quantities (K, B, ...) of theta (B, p). Each result holds arrays (K, ...)."""

    def flat(theta: Array) -> Array:
        return np.hstack([one.value.swapaxes(0, 1).reshape(len(theta), -1) for one in describe(theta)])

    quantities, errors = describe(uncertainty.theta[None]), uncertainty.errors(uncertainty.jacobian(flat)[1])
    pieces = np.split(errors, np.cumsum([one.value.size for one in quantities])[:-1])
    return [
        interval(
            one.value[:, 0], np.where(one.on_boundary, np.nan, se.reshape(one.value.shape))[:, 0], one.scale, level
        )
        for one, se in zip(quantities, pieces, strict=True)
    ]


def parameter_table(mixture: Mixture, uncertainty: Uncertainty) -> pd.DataFrame:
    """Every parameter but the proportions, with a row for each class that has it."""
    described = mixture.describe(mixture.theta[None])
    found = intervals(uncertainty, lambda theta: [quantity for _, quantity in mixture.describe(theta)])
    freed = {response.shape.model.outcome: response.shape.model.by_class for response in mixture.encoding.responses}
    rows = []
    for (outcome, quantity), numbers in zip(described, found, strict=True):
        shared = not _differs_by_class(quantity, freed.get(outcome or "", ()))
        tested = numbers if quantity.scale in (LINEAR, CORRELATION) else numbers._replace(p=numbers.p * np.nan)
        for place, values in enumerate(zip(*tested, strict=True)):
            if not np.isnan(values[0]):
                rows.append((outcome, quantity.part, mixture.labels[place], quantity.name, *values, shared))
    return pd.DataFrame(rows, columns=["outcome", "part", "class", "term", *Interval._fields, "shared"])


def _differs_by_class(quantity: Quantity, by_class: Sequence[str]) -> bool:
    if quantity.part == "random" and "random_scale" in by_class:
        return not quantity.name.startswith("correlation")
    return quantity.part in {"curve", "membership", *by_class}


def shares(mixture: Mixture, design: Array, theta: Array) -> Array:
    """Prior probabilities (K, B, n), or (K, B, 1) if they are the same for all subjects."""
    rows = design[:1] if (design == design[0]).all() else design
    return np.exp(log_prior(mixture.local(theta)[-1], rows.T[None]))


class MeanPrior(NamedTuple):
    """The classes' proportions in the engine's order, with all that their errors need of the data."""

    estimate: Array  # (K,)
    slopes: Array  # (p, K)
    sampled: Array  # (K, K), the covariance that comes from the sampling of the membership covariates


def mean_prior(fit: "Fit") -> MeanPrior:
    design, weights = fit.sample.problem.membership, fit.sample.problem.weights_or_ones[0]

    def mean(theta: Array) -> Array:
        each = (shares(fit.mixture, design, row[None])[:, 0] for row in theta)
        return np.array([own[:, 0] if own.shape[1] == 1 else own @ weights / weights.sum() for own in each])

    estimate, jacobian = fit.uncertainty.jacobian(mean)
    spread = shares(fit.mixture, design, fit.mixture.theta[None])[:, 0] - estimate[:, None]
    sampled = fit.sample.design.variance(np.broadcast_to(spread, (fit.classes, len(design)))) / weights.sum() ** 2
    back = np.argsort(fit.mixture.order)
    return MeanPrior(estimate[back], jacobian[:, back], sampled[back][:, back])


def proportion_errors(fit: "Fit") -> tuple[Array, Callable[[Array], Array]]:
    """The mean prior probabilities, and a function for the standard errors of combinations (K, a) of them."""
    found, order = fit.mean_prior, list(fit.mixture.order)
    estimate, jacobian, sampled = found.estimate[order], found.slopes[:, order], found.sampled[order][:, order]

    def errors(slopes: Array) -> Array:
        of_covariates, uncertainty = np.diag(slopes.T @ sampled @ slopes).clip(0), fit.uncertainty
        # Where covariates decide a class outright, its odds are undetermined but its share of the subjects is not.
        decided = ((uncertainty.flat @ jacobian @ slopes) ** 2).sum(axis=0) < 0.01 * of_covariates
        of_odds = uncertainty.errors(jacobian @ slopes) ** 2
        return np.sqrt(np.where(decided, np.nan_to_num(of_odds), of_odds) + of_covariates)

    return estimate, errors


def proportion_table(fit: "Fit") -> pd.DataFrame:
    estimate, errors = proportion_errors(fit)
    found = interval(estimate, errors(np.eye(fit.classes)), PROBABILITY)
    columns = {"outcome": None, "part": "proportion", "class": fit.mixture.labels, "term": "proportion"}
    return pd.DataFrame({**columns, **found._asdict(), "p": np.nan, "shared": False})


def assignment_table(posterior: pd.DataFrame, assignments: pd.Series) -> pd.DataFrame:
    """Each subject's likeliest class and the probability of every class, indexed by id."""
    table = posterior.add_prefix("probability_")
    table.insert(0, "class", assignments)
    return table
