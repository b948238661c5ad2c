"""Refuse a covariance that does not suit the visits, or that they cannot identify, and say why."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trajmix.arrays import Mask
from trajmix.covariance import PATTERNS
from trajmix.covariance.structure import Covariance
from trajmix.data.limits import MAX_PATTERN_WAVES, MAX_VARIANCE_WAVES, check_limit
from trajmix.engine.identify import confounded
from trajmix.engine.observations import Observations
from trajmix.errors import TrajmixError
from trajmix.model.response import Shape, Table
from trajmix.model.terms import as_category

if TYPE_CHECKING:
    from trajmix.model.model import Model

MAX_LAG = 100_000
MANY_TIES = 10  # enough visits to pull any curve through their one value
SAME_TIME = 1e-6  # of the range of the times; it covers numbers that were once stored in single precision


def require_recurring_times(model: "Model", frame: pd.DataFrame) -> None:
    """Where each distinct time stands for a wave, the times must recur, and exactly."""
    free_means = any(as_category(model.time, text) for text in (*model.curves, model.common or ""))
    by_wave = model.wave is None and (model.variance == "by_time" or PATTERNS[model.correlation].needs_waves)
    if not (free_means or by_wave):
        return
    times = np.sort(pd.unique(frame[model.time].to_numpy()))
    if len(frame) < 2 * len(times) and model.frequency is None:
        if free_means:
            raise TrajmixError(
                f'A free mean at each time needs waves that subjects share, but "{model.time}" has {len(times):,} '
                f"values on {len(frame):,} rows. Use a curve, or a column of wave numbers, as in tm.lca(..., wave=)."
            )
    elif len(times) <= MAX_VARIANCE_WAVES and (close := np.diff(times) < SAME_TIME * np.ptp(times)).any():
        first, second = times[close.argmax() :][:2].tolist()
        raise TrajmixError(
            f'"{model.time}" has the values {first!r} and {second!r}, which would count as two waves. Round the column.'
        )


def require_suitable_schedule(shape: Shape) -> None:
    model, schedule, pattern = shape.model, shape.schedule, PATTERNS[shape.model.correlation]
    by_wave, waves = model.variance == "by_time", len(schedule.waves)
    if (pattern.needs_waves or by_wave) and not waves:
        setting = f'correlation="{model.correlation}"' if pattern.needs_waves else 'variance="by_time"'
        other = 'correlation="exponential" or random effects' if pattern.needs_waves else 'variance="constant"'
        raise TrajmixError(
            f'{setting} needs waves that subjects share, but in "{model.time}" each has their own visit times (from '
            f"{schedule.first_time:g} to {schedule.last_time:g}). Use {other}, or name a column of wave numbers "
            "with wave=."
        )
    if pattern.needs_waves and not schedule.longest_lag:
        raise TrajmixError(f'No subject is seen at two waves of "{model.time}", so no correlation can be estimated.')
    if pattern.needs_waves:
        positions, remedy = schedule.positions[-1] + 1, 'Use correlation="ar1" or "exponential".'
        check_limit(positions, MAX_LAG, "waves", "Number the waves 1, 2, 3 and so on.")
        if not pattern.markov:
            check_limit(positions, MAX_PATTERN_WAVES, f"waves under the {pattern.title} pattern", remedy)
    if by_wave:
        check_limit(waves, MAX_VARIANCE_WAVES, "waves with their own variance", 'Use variance="constant".')


def require_suitable_rows(shape: Shape, covariance: Covariance, observations: Observations, table: Table) -> None:
    model, pattern = shape.model, covariance.pattern
    column = model.wave if model.wave and covariance.needs_waves else model.time
    values = table.frame[column].to_numpy()

    def refuse(rows: Mask, name: str, problem: str) -> None:
        if rows.any():
            row = int(rows.argmax())
            raise TrajmixError(f'"{name}" is {table.frame[name].iloc[row]:g} for {table.whose(row)}, {problem}')

    if covariance.needs_waves:
        known = ", ".join(shape.schedule.labels[:30])
        refuse(
            observations.wave < 0, column, f"which is not a wave of the fitted model ({known}). Drop or recode the row."
        )
    later = observations.visit > 0
    if pattern.serial or (covariance.by_wave and not pattern.markov):
        problem = (
            f"on more than one row, and the {pattern.title} pattern allows one visit at a time. "
            "Average or drop the repeats, or use random effects instead."
        )
        refuse(later & (np.diff(values, prepend=0) == 0), column, problem)
        refuse(
            later & (np.diff(values, prepend=0) < 0), column, "after a later wave. Number the waves in order of time."
        )
        if pattern.follows_time:
            refuse(later & (np.diff(observations.time, prepend=0) == 0), model.time, problem)
    if model.correlation == "brownian":
        refuse(observations.time < 0, model.time, "but Brownian motion starts at time 0. Shift the times.")
        unspread = ~np.any(observations.random.values, axis=1)[observations.random.row] & (not model.nugget)
        problem = 'where Brownian motion has no variance. Add nugget=True or random="1".'
        refuse((observations.time == 0) & unspread, model.time, problem)


def require_spread(shape: Shape, covariance: Covariance, observations: Observations, table: Table) -> None:
    """A wave's own variance goes to zero if the outcome has one value there, and the curve is free to meet it."""
    if not covariance.by_wave or covariance.nugget or covariance.random.count:
        return
    wave, values, column = observations.wave, table.values.to_numpy(float), shape.model.wave or shape.model.time
    example = np.empty(covariance.variances)
    example[wave] = values
    for number in np.flatnonzero(np.bincount(wave, values != example[wave]) == 0):
        rows = np.flatnonzero(wave == number)
        direction = observations.curve.values[observations.curve.row[rows]].sum(axis=0) @ shape.curves.universal
        has_own_mean = direction @ direction > (1 - 1e-8) * len(wave) * len(rows)
        if has_own_mean or len(rows) >= MANY_TIES:
            where = f'where "{column}" is {shape.schedule.labels[number]}'
            cause = f'"{shape.model.outcome}" is {example[number]:g} on every row {where}'
            raise TrajmixError(
                f"{cause if len(rows) > 1 else f'Only {table.whose(rows[0])} is seen {where}'}, so that wave has no "
                'variance of its own. Drop the wave, or use variance="constant".'
            )


def require_identified(shape: Shape, covariance: Covariance, observations: Observations) -> None:
    if not (culprits := confounded(covariance, observations)):
        return
    correlation = f'correlation="{shape.model.correlation}"'
    sources = ["the residual variance"] * covariance.variances + [correlation] * covariance.pattern.size
    sources += ["the nugget"] * covariance.nugget + [f'random="{shape.model.random}"'] * len(covariance.random.parts)
    names = list(dict.fromkeys(sources[index] for index in culprits))
    if len(names) == 1:
        example = "two waves are never observed together"
        if culprits[0] >= covariance.residual_size:
            example = "a term does not vary within subjects"
        cause = f"some parameters of {names[0]} are not determined, as when {example}"
    else:
        cause = f"{', '.join(names[:-1])} and {names[-1]} can offset each other and give the same covariances"
    raise TrajmixError(
        f"This covariance is not identified by these visits (at most {observations.counts.max()} a subject): {cause}. "
        "Drop one of these parts, or choose a simpler one."
    )
