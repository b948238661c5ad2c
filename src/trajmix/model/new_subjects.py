"""New data, judged against the values that the fit saw rather than against whoever else is in the table."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trajmix.arrays import Mask
from trajmix.data.codes import with_ranges
from trajmix.data.columns import in_time_unit
from trajmix.data.frames import as_frame
from trajmix.data.panel import Panel
from trajmix.engine.problem import Problem
from trajmix.model.profile import rounded_range

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

Ranges = Mapping[str, tuple[float, float]]


def value_ranges(fit: "Fit") -> Ranges:
    """Of the numeric outcomes and covariates."""
    panel = fit.sample.panel
    columns = [panel.subjects[name] for name in fit.mixture.encoding.membership.coding.columns]
    for model, rows in zip(fit.model.outcomes, panel.rows, strict=True):
        if model in fit.model.measured:
            columns += [rows.frame[name] for name in (*model.needs.outcome, *model.needs.covariates)]
    ranges: dict[str, tuple[float, float]] = {}
    for column in (column for column in columns if column.dtype.kind == "f"):
        low, high = rounded_range(column.to_numpy())
        low = max(low, 0.0) if column.min() >= 0 else low  # or -9 would pass for a real value
        before = ranges.get(str(column.name), (low, high))
        ranges[str(column.name)] = min(low, before[0]), max(high, before[1])
    return ranges


def new_frame(fit: "Fit", data: object) -> pd.DataFrame:
    """In the fit's unit of time, and with its ranges: among one subject's values, a real 99 would look like a code."""
    first = fit.model.outcomes[0]
    frame = as_frame(data, id=first.id, time=first.time, outcome=first.needs.outcome[0])
    return with_ranges(in_time_unit(frame, first.id, first.time, fit.mixture.encoding.time_unit), fit.ranges)


def extrapolated(fit: "Fit", panel: Panel, problem: Problem) -> list[Hashable]:
    """The ids with a time or covariate outside the fit's range, or an outcome outside it by more than its width."""
    beyond = np.zeros(len(panel.ids), bool)
    for name in fit.ranges.keys() & fit.mixture.encoding.membership.coding.columns:
        beyond |= _outside(panel.subjects[name], *fit.ranges[name])
    for model, profile, rows, seen in zip(
        fit.model.outcomes, fit.profiles, panel.rows, problem.observations, strict=True
    ):
        beyond[seen.subject[profile.outside(rows.frame)]] = True
        for name in fit.ranges.keys() & model.needs.outcome:
            low, high = fit.ranges[name]
            beyond[seen.subject[_outside(rows.frame[name], 2 * low - high, 2 * high - low)]] = True
    return panel.ids[beyond].sort_values().tolist()


def _outside(column: pd.Series, low: float, high: float) -> Mask:
    values = pd.to_numeric(column, errors="coerce").to_numpy(float)  # numbered categories may come as a category
    return (values < low) | (values > high)
