"""The visits at which subjects' trajectories are wanted, with their covariates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from trajmix.arrays import Array
from trajmix.data.columns import long_columns
from trajmix.data.limits import MAX_ROWS, check_limit
from trajmix.data.panel import Panel, Rows
from trajmix.errors import TrajmixError
from trajmix.model.covariance_checks import MAX_LAG
from trajmix.model.model import Model
from trajmix.model.normal_response import NormalResponse
from trajmix.model.profile import Profile


def rows_given(model: Model, data: object, panel: Panel) -> Rows:
    """The panel's subjects' rows that have a time and the covariates, whether or not they have an outcome."""
    needs = model.needs
    labels = model.distribution.often_labelled
    numeric = [*(() if labels else needs.outcome), *filter(None, [model.wave])]
    frame = long_columns(
        data, id=model.id, time=model.time, used=needs.covariates, numeric=numeric, outcomes=needs.outcome
    )
    subject = panel.ids.get_indexer(pd.Index(frame[model.id]))
    kept = np.flatnonzero((subject >= 0) & frame[[model.time, *needs.covariates]].notna().all(axis=1))
    kept = kept[np.lexsort((frame[model.time].to_numpy()[kept], subject[kept]))]
    return Rows(frame.take(kept), np.bincount(subject[kept], minlength=len(panel.ids)), np.empty(0), {})


def with_unseen(given: Rows, model: Model, panel: Panel) -> Rows:
    """A subject with no row for this outcome borrows those of another outcome that has the same covariates."""
    needed = list(dict.fromkeys([model.time, *model.needs.covariates]))
    for other in panel.rows:
        borrowed = other.counts * (given.counts == 0)
        if borrowed.any() and set(needed) <= set(other.frame):
            rows = other.frame[needed][(borrowed > 0).repeat(other.counts)]
            subject = np.concatenate([np.arange(len(borrowed)).repeat(counts) for counts in (given.counts, borrowed)])
            complete = np.append(np.ones(len(given.frame), bool), rows.notna().all(axis=1))
            frame = pd.concat([given.frame, rows], ignore_index=True)[complete]
            counts = np.bincount(subject[complete], minlength=len(borrowed))
            given = Rows(frame.take(subject[complete].argsort(kind="stable")), counts, np.empty(0), {})
    return given


def rows_at(times: Array, covariates: Mapping[str, Any], model: Model, profile: Profile, given: Rows) -> Rows:
    """Each subject at `times`. A covariate is that of the nearest row, moved on as the typical subject's moves."""
    subjects = np.flatnonzero(given.counts)
    check_limit(len(subjects) * len(times), MAX_ROWS, "forecasts", "Ask for fewer times or subjects.")
    typical = profile.frame(times, covariates).take(np.tile(np.arange(len(times)), len(subjects)))
    time, own_time = np.tile(times, len(subjects)), given.frame[model.time].to_numpy()
    row = _nearest(subjects.repeat(len(times)), time, np.arange(len(given.counts)).repeat(given.counts), own_time)
    frame, same = given.frame.take(row).reset_index(drop=True), own_time[row] == time
    typical = typical.reset_index(drop=True)
    for name, path in profile.paths.items():
        if name in covariates:
            frame[name] = typical[name]
        elif path.smooth:
            frame[name] += np.asarray(typical[name] - path.at(own_time[row]))
        elif len(path.times) > 1:
            frame[name] = np.where(same, frame[name], typical[name])
    frame = frame.assign(**{model.time: time}, **{name: frame[name].where(same) for name in model.needs.outcome})
    return Rows(frame, (given.counts > 0) * len(times), np.empty(0), {})


def _nearest(subject: Any, time: Array, own_subject: Any, own_time: Array) -> Any:
    wanted, own = (
        pd.DataFrame({"subject": whose, "time": when}).reset_index(names=name).sort_values("time", kind="stable")
        for whose, when, name in [(subject, time, "place"), (own_subject, own_time, "row")]
    )
    return (
        pd.merge_asof(wanted, own, on="time", by="subject", direction="nearest").sort_values("place")["row"].to_numpy()
    )


def reaching(response: NormalResponse, frame: pd.DataFrame) -> NormalResponse:
    """The response with a covariance at these rows. AR(1) continues past its last wave, if the waves are regular."""
    covariance, shape = response.density.covariance, response.shape
    model, schedule = shape.model, shape.schedule
    column = model.wave or model.time
    values = frame[column].to_numpy(float)
    if model.correlation == "brownian" and (frame[model.time] < 0).any():
        raise TrajmixError("Brownian motion starts at time 0, so there is no forecast before it.")
    if not covariance.needs_waves or not len(unknown := np.unique(values[schedule.index(values) < 0])):
        return response
    if covariance.pattern.markov and not covariance.by_wave:
        step = (schedule.waves[-1] - schedule.waves[0]) / (schedule.positions[-1] - schedule.positions[0])
        waves = np.append(schedule.waves, unknown)
        positions = schedule.positions[0] + (waves - waves[0]) / step
        regular = np.allclose(positions, np.append(schedule.positions, positions[-len(unknown) :].round()), 0, 1e-6)
        if regular and unknown[0] > schedule.waves[-1] and positions[-1] < MAX_LAG:
            longer = replace(schedule, waves=tuple(waves.tolist()), positions=tuple(map(round, positions)))
            return replace(response, shape=replace(shape, schedule=longer))
    changes = ['correlation="exponential" or random effects'] * covariance.pattern.needs_waves
    changes += ['variance="constant"'] * covariance.by_wave
    raise TrajmixError(
        f'"{column}" = {unknown[0]:g} is not a wave of the fitted model ({", ".join(schedule.labels[:30])}), and its '
        f"covariance is defined at the waves. Forecast at those, or fit {', with '.join(changes)}."
    )
