"""New data from a model that may have dropout, so that who is seen when must be drawn as well."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index, Mask
from trajmix.data.panel import Rows
from trajmix.data.segments import offsets_of, rows_of
from trajmix.engine.observations import Observations
from trajmix.engine.problem import Problem
from trajmix.model.dropout import at_risk
from trajmix.model.encoding import unobserved
from trajmix.model.response import Response, Shape
from trajmix.model.sample import Sample


class Redrawn(NamedTuple):
    problem: Problem
    classes: Index  # (D, n)
    frames: list[pd.DataFrame]  # each outcome's visits, still with the old outcomes


def redrawn(sample: Sample, people: Index, local: Array, rng: np.random.Generator, data_sets: int = 1) -> Redrawn:
    """New outcomes for these subjects from parameters (K, size). With dropout, there can be one data set only."""
    problem, classes = replace(sample.problem.take(people), weights=None).simulate(local, rng, data_sets)
    responses, where = sample.encoding.responses, problem.tying(len(local)).terms
    frames = [rows.frame.take(rows_of(offsets_of(rows.counts), people)) for rows in sample.panel.rows]
    observations = list(problem.observations)
    for at in (number for number, model in enumerate(sample.encoding.model.outcomes) if model.dropout is not None):
        pair, rows = slice(at, at + 2), Rows(frames[at], observations[at].counts, np.empty(0), {})
        own = [local[:, columns] for columns in where[pair]]
        frames[at], observations[pair] = _until_dropout(responses[pair], rows, own, classes, rng)
    return Redrawn(replace(problem, observations=tuple(observations)), classes, frames)


def _until_dropout(
    responses: tuple[Response, ...], rows: Rows, local: list[Array], classes: Index, rng: np.random.Generator
) -> tuple[pd.DataFrame, list[Observations]]:
    """Draw the outcome at every remaining wave, and then its hazard, and keep the visits up to the first event."""
    (outcome, hazard), (frame, subject) = responses, _completed(responses[0].shape, rows)
    index, frame = frame.index, frame.reset_index(drop=True)
    planned = unobserved(outcome, frame, np.bincount(subject, minlength=len(rows.counts)))
    y = outcome.density.draw(planned, local[0], classes, rng)
    model, values = outcome.shape.model, pd.Series(outcome.decode(y[0], planned))
    final = outcome.shape.schedule.waves[-1]
    last = departures(hazard, at_risk(model, frame, values, planned.counts, final), local[1], classes, rng)
    kept = until(last, frame.index, subject)
    counts = np.bincount(subject[kept], minlength=len(rows.counts))
    exposed = at_risk(model, frame[kept], values[kept], counts, final)
    seen = replace(unobserved(outcome, frame[kept], counts), y=y[:, kept])
    risks = replace(
        unobserved(hazard, exposed.frame, exposed.counts), y=exposed.frame.index.isin(last)[None].astype(float)
    )
    return frame[kept].set_axis(index[kept]), [seen, risks]


def departures(hazard: Response, exposed: Rows, local: Array, classes: Index, rng: np.random.Generator) -> pd.Index:
    """The visits, by their index, after which the hazard (K, size) strikes."""
    events = hazard.density.draw(unobserved(hazard, exposed.frame, exposed.counts), local, classes, rng)[0]
    return exposed.frame.index[events > 0]


def until(last: pd.Index, visits: pd.Index, subject: Index) -> Mask:
    """Whether each of the `visits` comes no later than the first of its subject's that is among the `last`."""
    leaves = visits.isin(last)
    before = leaves.cumsum() - leaves
    return np.asarray(before == before[np.searchsorted(subject, subject)])


def _completed(shape: Shape, rows: Rows) -> tuple[pd.DataFrame, Index]:
    """The rows, with a visit at each wave after a subject's last, and the subject of each.

    A new visit takes the wave's value of any column that waves determine, and carries the others forward. Its index
    is negative, as it has no row in the user's data.
    """
    frame, model, waves = rows.frame, shape.model, np.array(shape.schedule.waves)
    column, subject = model.wave or model.time, np.arange(len(rows.counts)).repeat(rows.counts)
    last = rows.counts.cumsum()[rows.counts > 0] - 1
    who, wave = np.nonzero(frame[column].to_numpy()[last, None] < waves)
    by_wave = frame.groupby(column)
    determined = [name for name in model.needs.covariates if name != column and by_wave[name].nunique().max() == 1]
    typical = by_wave[determined].first()
    typical[model.time] = by_wave[model.time].median()
    typical[column] = waves
    later = frame.take(last[who]).assign(**{name: typical[name].array.take(wave) for name in typical.columns})
    subject = np.append(subject, subject[last[who]])
    order = subject.argsort(kind="stable")
    return pd.concat([frame, later.set_axis(-1 - np.arange(len(later)))]).take(order), subject[order]
