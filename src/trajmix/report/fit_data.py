"""The numbers behind the plots of one fit."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from trajmix.arguments import require_count
from trajmix.arrays import Array
from trajmix.data.segments import rows_of
from trajmix.errors import TrajmixError
from trajmix.model.curves import GRID, class_curves, default_times
from trajmix.model.fit import Fit
from trajmix.report.visits import NoVisits, Visits

MOST_POINTS = 12_000  # in all of the individual lines
QUANTILES = {"p5": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}
STEADY = 20  # subjects, for a spread of their own


def trajectories(
    fit: Fit, *, outcome: str | None = None, level: float | None = 0.95, observed: bool = True
) -> pd.DataFrame:
    """Rows of the kind "fitted" hold the curves and their bands, and "observed" the posterior-weighted means.

    The columns are outcome, category (for a categorical outcome), kind, class, time, estimate, lower, upper and
    subjects. A class has rows only where it has data. With `level=None`, no standard errors are computed.
    A loaded fit has no data, so it gives only curves, each over all of the study's time.
    """
    parts = []
    for visits in Visits.of(fit, outcome):
        for key, curve in _curves(visits, level).items():
            both = {"fitted": curve}
            if observed and not isinstance(visits, NoVisits):
                both["observed"] = visits.by_period(estimate=visits.mean(visits.comparable[key]))
            named: dict[str, Any] = {"outcome": visits.model.outcome, "category": key}
            parts += [part.assign(kind=kind, **named) for kind, part in both.items()]
    columns = ["outcome", "category", "kind", "class", "time", "estimate", "lower", "upper", "subjects"]
    table = pd.concat(parts, ignore_index=True).reindex(columns=columns)
    return table if table["category"].notna().any() else table.drop(columns="category")


def _curves(visits: Visits, level: float | None) -> dict[Hashable, pd.DataFrame]:
    fit, span = visits.fit, visits.span
    times = default_times(visits.response.shape, fit.profiles[visits.number])
    if smooth := len(times) > GRID and not np.isin(times, visits.response.shape.schedule.waves).all():
        times = np.union1d(times, span)
    inside = (span[:, :1] <= times) & (times <= span[:, 1:])
    if visits.at_waves and not smooth and len(times) == visits.seen.shape[1]:
        inside &= visits.seen >= visits.enough  # a mean of its own at each wave borrows nothing from the others
    if level is None:
        keys = {"class": fit.mixture.index.repeat(len(times)), "time": np.tile(times, fit.classes)}
        found = {key: pd.DataFrame(keys | {"estimate": mean.ravel()}) for key, mean in visits.typical(times).items()}
    else:
        table = class_curves(fit, visits.number, times, None, level, marginal=True)
        size = fit.classes * len(times)
        found = {key: table[place * size : (place + 1) * size] for place, key in enumerate(visits.observed)}
    return {key: curve[inside.ravel()] for key, curve in found.items()}


def individuals(fit: Fit, *, outcome: str | None = None, most: int = 40, seed: int = 0) -> pd.DataFrame:
    """The visits of a random sample of at most `most` subjects from each most probable class: class, id, time, value.

    The value of a categorical outcome is the place of its category, from 1. A long series of a few values, such as
    weekly yes or no, is averaged in intervals of time.
    """
    require_count("most", most, 1)
    visits, rng = Visits.of(fit, outcome)[0], np.random.default_rng(seed)
    rows, assigned = visits.rows, fit.probabilities.argmax(axis=1)
    most = min(most, max(3, int(MOST_POINTS / fit.classes / rows.counts.mean())))
    members = (np.flatnonzero((assigned == place) & (rows.counts > 0)) for place in range(fit.classes))
    chosen = rows_of(rows.offsets, np.concatenate([np.sort(rng.permutation(own)[:most]) for own in members]))
    subject, observed = rows.subject[chosen], visits.observed
    ranks = (rank * seen[chosen] for rank, seen in enumerate(observed.values(), 1))
    table = pd.DataFrame(
        {
            "class": fit.mixture.index.take(assigned[subject]),
            "id": fit.sample.panel.ids.take(subject),
            "time": rows.time[chosen],
            "value": observed[None][chosen] if None in observed else sum(ranks),
        }
    )
    if not visits.flickers:
        return table
    pooled = table.groupby([subject, visits.period[chosen]], sort=False)
    return pooled.agg({"class": "first", "id": "first", "time": "mean", "value": "mean"}).reset_index(drop=True)


def residuals(fit: Fit, *, outcome: str | None = None) -> pd.DataFrame:
    """Each class's posterior-weighted mean of observed minus fitted: class, time, subjects, residual and se.

    Categories are scored 1, 2, 3 and so on.
    """
    visits = Visits.of(fit, outcome)[0]
    return visits.by_period(residual=visits.mean(visits.gaps), se=visits.error(visits.gaps))


def normality(fit: Fit, *, outcome: str | None = None) -> pd.DataFrame:
    """Posterior-weighted quantiles of the standardised residuals: probability, normal and residual.

    Residuals are centred and scaled within each class and time, so only their shape is judged. The five most
    extreme at each end are left out.
    """
    visits = Visits.of(fit, outcome)[0]
    if visits.model.distribution.name != "gaussian":
        raise TrajmixError(f'"{visits.model.outcome}" is not modelled as Gaussian. Use the residuals plot.')
    weights, steady = visits.weights, visits.seen >= STEADY
    gaps = visits.gaps - (steady * visits.mean(visits.gaps))[:, visits.period]
    overall = (weights * gaps**2).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True).clip(1e-300)
    spread = np.sqrt(np.where(steady, visits.mean(gaps**2), overall)).clip(1e-300)
    counts = weights > 1e-4 * weights.mean()
    tail = np.clip(5 / gaps.shape[1], 1e-3, 0.25)
    normal = np.linspace(ndtri(tail), ndtri(1 - tail), 61)
    found = _quantiles((gaps / spread[:, visits.period])[counts], weights[counts], ndtr(normal))
    return pd.DataFrame({"probability": ndtr(normal), "normal": normal, "residual": found})


def _quantiles(values: Array, weights: Array, probabilities: Array) -> Array:
    return np.quantile(values, probabilities, weights=weights, method="inverted_cdf")


def posteriors(fit: Fit) -> pd.DataFrame:
    """How sure the assignments to each class are: class, subjects, mean, and quantiles from p5 to p95."""
    assigned, highest = fit.probabilities.argmax(axis=1), fit.probabilities.max(axis=1)
    weights, rows = fit.sample.problem.weights_or_ones[0], []
    for place, label in enumerate(fit.mixture.labels):
        if (own := assigned == place).any():
            spread = _quantiles(highest[own], weights[own], np.array(list(QUANTILES.values())))
            mean = np.average(highest[own], weights=weights[own])
            rows.append((label, int(fit.sample.copies[own].sum()), mean, *spread))
    return pd.DataFrame(rows, columns=["class", "subjects", "mean", *QUANTILES])


def starts(fit: Fit) -> pd.DataFrame:
    """The starts that were run to convergence, best first: rank, kind, loglik, collapsed and best."""
    table = fit.starts.query("finished").drop(columns="finished")
    table = table[np.isfinite(table["loglik"])].sort_values("loglik", ascending=False, kind="stable")
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="rank")).reset_index()


def attrition(fit: Fit, *, outcome: str | None = None) -> pd.DataFrame:
    """The posterior-weighted share of each class that is seen at that time or later: class, time and remaining."""
    visits = Visits.of(fit, outcome)[0]
    present, first, last = visits.ends
    times = np.union1d(last, first.min())
    if len(times) > 2 * GRID:
        times = np.linspace(times[0], times[-1], 2 * GRID)
    weights = visits.weights[:, visits.rows.offsets[present]]
    leaving = np.array([np.bincount(np.searchsorted(times, last, "right") - 1, own, len(times)) for own in weights])
    remaining = leaving[:, ::-1].cumsum(axis=1)[:, ::-1]
    keys = {"class": fit.mixture.index.repeat(len(times)), "time": np.tile(times, fit.classes)}
    return pd.DataFrame(keys | {"remaining": (remaining / remaining[:, :1].clip(1e-300)).ravel()})


def correlation(fit: Fit, *, outcome: str | None = None, by_class: bool = False) -> pd.DataFrame:
    """By lag, the within-class correlation of residuals and what the model implies: see `Fit.check_covariance`."""
    check, name = fit.check_covariance(), Visits.of(fit, outcome)[0].model.outcome
    table = check.class_correlations if by_class else check.correlations
    return table[table["outcome"] == name].drop(columns="outcome") if "outcome" in table else table
