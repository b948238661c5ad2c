"""Dropout, as one more binary outcome: after each visit before the final wave, whether the subject never came back."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trajmix.arrays import Index
from trajmix.data.formula import outcome_values
from trajmix.data.panel import Panel, Rows
from trajmix.data.schedule import are_shared
from trajmix.data.segments import offsets_of
from trajmix.errors import TrajmixError

if TYPE_CHECKING:
    from trajmix.model.model import Model
    from trajmix.model.response import Response
    from trajmix.model.specification import Specification

DROPOUT = "dropout"
RESPONSES = ("previous", "previous2")  # in a dropout formula: the last response before dropout, and the one before it


def with_dropout(model: "Specification", panel: Panel, learned: Iterable["Response"] = ()) -> Panel:
    """The panel with rows for the hazard. For new subjects, the final wave is that of the `learned` responses."""
    if len(panel.rows) == len(model.outcomes):
        return panel
    waves = {response.shape.model.outcome: response.shape.schedule.waves for response in learned}
    found = []
    for outcome, rows in zip(model.measured, panel.rows, strict=True):
        found.append(rows)
        if outcome.dropout is not None:
            final = waves[outcome.outcome][-1] if waves else _final_wave(outcome, rows)
            found.append(at_risk(outcome, rows.frame, outcome_values(outcome.outcome, rows.frame), rows.counts, final))
    return replace(panel, rows=tuple(found))


def still_followed(model: "Specification", panel: Panel) -> Panel:
    """For subjects whose last visit is only their latest: whether they will come back is not known yet."""

    def censored(rows: Rows) -> Rows:
        stayed, subject = rows.frame[DROPOUT].to_numpy() == 0, np.arange(len(rows.counts)).repeat(rows.counts)
        return replace(rows, frame=rows.frame[stayed], counts=np.bincount(subject[stayed], minlength=len(rows.counts)))

    outcomes = zip(model.outcomes, panel.rows, strict=True)
    return replace(panel, rows=tuple(rows if one in model.measured else censored(rows) for one, rows in outcomes))


def at_risk(model: "Model", frame: pd.DataFrame, values: pd.Series, counts: Index, final: float) -> Rows:
    """The visits after which a subject could drop out. One who misses a wave and comes back has not."""
    subject, offsets, row = np.arange(len(counts)).repeat(counts), offsets_of(counts), np.arange(len(frame))
    responses, earlier = values.array, np.maximum(row - 1, offsets[subject])
    derived = dict(zip(RESPONSES, (responses, responses.take(earlier)), strict=True))
    exposed = frame[model.wave or model.time].to_numpy() < final
    frame = frame.assign(**derived, **{DROPOUT: (row == offsets[subject + 1] - 1) * 1.0})
    return Rows(frame[exposed], np.bincount(subject[exposed], minlength=len(counts)), np.empty(0), {})


def _final_wave(model: "Model", rows: Rows) -> float:
    waves = rows.frame[model.wave or model.time].to_numpy()
    if model.wave is None and not are_shared(len(pd.unique(waves)), int(rows.counts.max()), len(waves)):
        raise TrajmixError(
            f'dropout= needs waves that subjects share, but in "{model.time}" each has their own visit times. '
            "Name a column of wave numbers with wave=."
        )
    if (waves[rows.counts.cumsum()[rows.counts > 0] - 1] == waves.max(initial=-np.inf)).all():
        raise TrajmixError(
            f'Every subject has "{model.outcome}" at the final wave, so nobody drops out. Remove dropout=.'
        )
    return float(waves.max())
