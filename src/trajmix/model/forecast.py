"""Each subject's own trajectory, fitted and forecast, and their residuals."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trajmix.arrays import Array, Index
from trajmix.data.formula import Design, outcome_values
from trajmix.data.panel import Panel
from trajmix.engine.observations import Observations
from trajmix.engine.problem import Problem
from trajmix.errors import TrajmixError
from trajmix.inference.conditional import mixture_quantile, nodes_of, posterior_shifts
from trajmix.inference.smoothing import Smoothed, smooth
from trajmix.inference.wald import require_level
from trajmix.model.curves import as_times
from trajmix.model.encoding import unobserved
from trajmix.model.family_response import FamilyResponse
from trajmix.model.log_normal_response import LogNormalResponse
from trajmix.model.mixture import with_excluded
from trajmix.model.new_subjects import new_frame
from trajmix.model.normal_response import NormalResponse
from trajmix.model.response import Response
from trajmix.model.tables import intervals
from trajmix.model.visits_ahead import reaching, rows_at, rows_given, with_unseen
from trajmix.quantity import LINEAR, POSITIVE, Scale

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

BLOCK_ROWS = 20_000
BLOCK_NODES = 1_000_000  # rows times quadrature nodes


class Belief(NamedTuple):
    """About a subject's expected outcome in each class. Arrays are (K, rows)."""

    curve: Array  # the class's own
    own: Array  # with the subject's random effects
    estimate: Array  # and their serial process
    scale: Scale  # on which the rest are normal
    expected: tuple[Array, Array]  # a centre and a variance
    measured: tuple[Array, Array] | None = None


def forecast(
    fit: "Fit",
    data: object,
    times: ArrayLike | None,
    covariates: Mapping[str, Any] | None,
    level: float,
    by_class: bool,
    ongoing: bool,
) -> pd.DataFrame:
    require_level(level)
    if not isinstance(covariates, Mapping | None):
        raise TrajmixError('covariates= must give values by name, as in {"dose": 10}.')
    data = None if data is None else new_frame(fit, data)
    panel, problem = _subjects(fit, data, ongoing)
    posterior, tables = fit.mixture.new_posterior(panel, problem).T, {}
    if covariates and times is None:
        raise TrajmixError("covariates= goes with times=. Otherwise each row has its own, so change those in the data.")
    if unknown := set(covariates or ()).difference(*(profile.paths for profile in fit.profiles)):
        raise TrajmixError(f'"{unknown.pop()}" is not a covariate of the curves. Leave it out.')
    for number, response in _measured(fit):
        model, profile = response.shape.model, fit.profiles[number]
        rows = panel.rows[number] if data is None else rows_given(model, data, panel)
        if times is not None:
            own = {name: value for name, value in (covariates or {}).items() if name in profile.paths}
            _require_waves(response, as_times(times), own)
            rows = with_unseen(rows, model, panel)
            rows = rows_at(as_times(times), own, model, profile, rows)
        response = reaching(response, rows.frame) if isinstance(response, NormalResponse) else response
        new, observed = unobserved(response, rows.frame, rows.counts), outcome_values(model.outcome, rows.frame).array
        parts = []
        for at, key, belief in _beliefs(fit, number, response, problem.observations[number], new):
            weights, keys = posterior[:, new.subject[at]], _keys(new, at, key) | {"observed": observed[at]}
            if by_class:
                for place, label in enumerate(fit.mixture.labels):
                    columns = _columns(belief, np.eye(fit.classes)[:, [place] * len(at)], level)
                    parts.append(pd.DataFrame(keys | {"class": label, "probability": weights[place]} | columns, at))
            else:
                parts.append(pd.DataFrame(keys | _columns(belief, weights, level), at))
        if parts:
            outside = profile.outside(rows.frame)
            tables[model.outcome] = _in_order(
                [one.assign(extrapolated=outside[one.index]) for one in parts], panel, new
            )
    return with_excluded(_stacked(fit, tables), panel)


def residuals(fit: "Fit", data: object, ongoing: bool) -> pd.DataFrame:
    panel, problem = _subjects(fit, None if data is None else new_frame(fit, data), ongoing)
    posterior, tables = fit.mixture.new_posterior(panel, problem).T, {}
    for number, response in _measured(fit):
        seen, parts = problem.observations[number], []
        observed = response.observed(seen)
        for at, key, belief in _beliefs(fit, number, response, seen, seen):
            curve, own = ((posterior[:, seen.subject[at]] * one).sum(axis=0) for one in (belief.curve, belief.own))
            columns = {"observed": observed[key][at], "class_curve": curve, "fitted": own}
            parts.append(pd.DataFrame(_keys(seen, at, key) | columns | {"residual": observed[key][at] - own}, at))
        if parts:
            tables[response.shape.model.outcome] = _in_order(parts, panel, seen)
    return with_excluded(_stacked(fit, tables), panel)


def _subjects(fit: "Fit", data: object, ongoing: bool) -> tuple[Panel, Problem]:
    return (fit.sample.panel, fit.sample.problem) if data is None else fit.mixture.subjects(data, ongoing=ongoing)


def _measured(fit: "Fit") -> list[tuple[int, Response]]:
    responses = enumerate(fit.mixture.encoding.responses)
    return [(number, response) for number, response in responses if response.shape.model in fit.model.measured]


def _require_waves(response: Response, times: Array, covariates: Mapping[str, Any]) -> None:
    wave, last = response.shape.model.wave, response.shape.schedule.last_time
    if wave is not None and wave not in covariates and times.max() > last:
        raise TrajmixError(f'The wave at a time after {last:g} is unknown. Give it, as in covariates={{"{wave}": 7}}.')


def _keys(rows: Observations, at: Index, key: Hashable) -> dict[str, Any]:
    return {"time": rows.time[at]} | ({} if key is None else {"category": key})


def _in_order(parts: list[pd.DataFrame], panel: Panel, rows: Observations) -> pd.DataFrame:
    """By id and visit, with the ids in front. The parts are indexed by row."""
    table = pd.concat(parts)
    table = table.take(np.lexsort((table.index, panel.by_id.argsort()[rows.subject[table.index]])))
    return table.set_axis(panel.ids[rows.subject[table.index]]).reset_index(allow_duplicates=True)


def _stacked(fit: "Fit", tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables, names=["outcome"]).reset_index(level=0, drop=len(fit.model.measured) == 1)
    return table.reset_index(drop=True)


def _columns(belief: Belief, weights: Array, level: float) -> dict[str, Array]:
    columns = {"estimate": (weights * belief.estimate).sum(axis=0)}
    for prefix, normal in ("", belief.expected), ("prediction_", belief.measured):
        for name, share in ("lower", 0.5 - level / 2), ("upper", 0.5 + level / 2):
            if normal is not None:
                with np.errstate(all="ignore"):
                    columns[prefix + name] = belief.scale.inverse(mixture_quantile(share, weights, *normal))
    return columns


def _beliefs(
    fit: "Fit", number: int, response: Response, seen: Observations, new: Observations
) -> Iterator[tuple[Index, Hashable, Belief]]:
    """For each block of subjects, and each category: the places of the rows among `new`, and the belief there."""
    size = (
        min(BLOCK_ROWS, BLOCK_NODES // nodes_of(response.density))
        if isinstance(response, FamilyResponse)
        else BLOCK_ROWS
    )
    block = (seen.offsets + new.offsets)[:-1] // size
    for subjects in np.split(np.arange(len(block)), np.flatnonzero(np.diff(block)) + 1):
        at = np.arange(new.offsets[subjects[0]], new.offsets[subjects[-1] + 1])
        if len(at):
            believe = _family_beliefs if isinstance(response, FamilyResponse) else _normal_beliefs
            with np.errstate(all="ignore"):
                found = believe(fit, number, cast(Any, response), _compact(seen, subjects), _compact(new, subjects))
            yield from ((at, key, belief) for key, belief in found.items())


def _compact(rows: Observations, subjects: Index) -> Observations:
    """Without the other subjects' rows of the curve's design, which at own visit times are most of it."""
    own = rows.take(subjects)
    distinct, row = np.unique(own.curve.row, return_inverse=True)
    return replace(own, curve=Design(own.curve.values[distinct], row))


def _normal_beliefs(
    fit: "Fit", number: int, response: NormalResponse, seen: Observations, new: Observations
) -> dict[Hashable, Belief]:
    mixture, scaling = fit.mixture, response.scaling
    local = mixture.local(mixture.theta[None])[number]
    slopes = mixture.local(np.eye(len(mixture.theta)))[number][..., : len(scaling.centre)]  # (K, p, m)
    errors = slopes.mT @ fit.uncertainty.covariance @ slopes
    each = (
        smooth(response.density.covariance, own[0], error, seen, new) for own, error in zip(local, errors, strict=True)
    )
    found = Smoothed(*map(np.array, zip(*each, strict=True)))
    own, mean = (scaling.decode(values, new.curve) for values in (found.own, found.mean))
    variance, noise, serial = (values * scaling.unit**2 for values in found[2:])
    curve, measured = response.means(local, new, marginal=False)[None].value[:, 0], (mean, variance + noise)
    if not isinstance(response, LogNormalResponse):
        return {None: Belief(curve, own, mean, LINEAR, (mean, variance), measured)}
    means = np.exp(own + (serial + noise) / 2), np.exp(mean + (variance + noise) / 2)
    return {None: Belief(curve, *means, POSITIVE, (mean + noise / 2, variance), measured)}


def _family_beliefs(
    fit: "Fit", number: int, response: FamilyResponse, seen: Observations, new: Observations
) -> dict[Hashable, Belief]:
    """Within a class, the expected outcome is taken to be normal on the scale of the class curve's interval."""
    mixture = fit.mixture
    local = mixture.local(mixture.theta[None])[number]
    curves = response.means(local, new, marginal=False)
    bands = intervals(
        fit.uncertainty, lambda theta: list(response.means(mixture.local(theta)[number], new, marginal=False).values())
    )
    shifts, shares = posterior_shifts(response.density, local, seen, new)
    at_nodes, found = response.density.shifted_means(new, local, shifts)[-len(curves) :], {}
    for (key, curve), band, values in zip(curves.items(), bands, at_nodes, strict=True):
        linked = np.nan_to_num(curve.scale.forward(values), posinf=40, neginf=-40)
        mean, centre = ((shares * one).sum(axis=0)[:, 0] for one in (values, linked))
        spread = (shares * (linked - centre[:, None]) ** 2).sum(axis=0)[:, 0]
        error = np.nan_to_num(band.se * curve.scale.slope(band.estimate), posinf=0)  # a boundary is taken as known
        found[key] = Belief(curve.value[:, 0], mean, mean, curve.scale, (centre, spread + error**2))
    return found
