"""New outcomes from a fitted model, at the visits of its data."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trajmix.arguments import require_count
from trajmix.arrays import Array
from trajmix.data.formula import columns_of, quote
from trajmix.data.limits import MAX_ROWS, check_limit
from trajmix.data.segments import offsets_of, rows_of
from trajmix.errors import TrajmixError
from trajmix.inference.uncertainty import SamplingDesign
from trajmix.model.redraw import redrawn
from trajmix.model.sample import Sample

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

TRUE_CLASS = "true_class"
UNDO: dict[str, Callable[[Array], Array]] = {
    "log": np.exp,
    "log1p": np.expm1,
    "log2": np.exp2,
    "log10": lambda values: 10**values,
}


def simulate(fit: "Fit", seed: int) -> pd.DataFrame:
    require_count("seed", seed, 0)
    if TRUE_CLASS in fit.model.columns and fit.model.known_class != TRUE_CLASS:
        raise TrajmixError(f'Simulated data hold the classes in "{TRUE_CLASS}", so rename your column of that name.')
    sample, mixture = one_by_one(fit.sample), fit.mixture
    local, everyone = mixture.tying.local(mixture.theta[None])[:, 0], np.arange(sample.problem.subjects)
    problem, classes, visits = redrawn(sample, everyone, local, np.random.default_rng(seed))
    labels = mixture.index[np.argsort(mixture.order)[classes[0]]]
    frames = []
    for response, frame, drawn in zip(sample.encoding.responses, visits, problem.observations, strict=True):
        if response.shape.model not in fit.model.measured:  # dropout shows in the visits that are absent
            continue
        outcome = response.shape.model.outcome
        name, values = as_column(outcome, response.decode(drawn.y[0], drawn))
        by_subject = sample.panel.subjects.assign(**{TRUE_CLASS: labels}).take(drawn.subject).set_axis(frame.index)
        others = [column for one in fit.model.measured for column in one.needs.outcome]
        frames.append(frame.drop(columns=others).assign(**{name: values}, **by_subject))
    together = frames[0]
    for frame in frames[1:]:
        together = together.combine_first(frame)
    if together.index.min() < 0:  # visits were added
        return together.sort_values([fit.model.id, fit.model.outcomes[0].time], ignore_index=True)
    return together.sort_index().reset_index(drop=True)


def one_by_one(sample: Sample) -> Sample:
    """With a subject of frequency 2 as two subjects, "A#1" and "A#2", who can then draw different outcomes."""
    model, panel = sample.encoding.model, sample.panel
    if model.frequency is None:
        return sample
    check_limit(sample.n_observations, MAX_ROWS, "simulated rows", "Scale the frequencies down.")
    copies = sample.copies.astype(np.intp)
    source = np.arange(len(copies)).repeat(copies)
    copy = np.arange(len(source)) - offsets_of(copies)[source]
    ids = panel.ids[source].astype(str) + "#" + pd.Index(copy + 1).astype(str)
    length, expanded = max(int(rows.frame.index.max()) for rows in panel.rows) + 1, []
    for rows in panel.rows:
        counts, frame = rows.counts[source], rows.frame.take(rows_of(offsets_of(rows.counts), source))
        frame = frame.assign(**{model.id: ids.repeat(counts)}).set_axis(frame.index + length * copy.repeat(counts))
        expanded.append(replace(rows, frame=frame, counts=counts))
    subjects = panel.subjects.take(source).assign(**{model.frequency: 1.0}).reset_index(drop=True)
    panel = replace(panel, ids=ids, by_id=ids.argsort(), subjects=subjects, rows=tuple(expanded))
    return replace(
        sample, panel=panel, problem=replace(sample.problem.take(source), weights=None), design=SamplingDesign()
    )


def as_column(outcome: str, values: Any) -> tuple[str, Any]:
    """Under the outcome's own column where its transform can be undone, and under the formula's left side if not."""
    column = columns_of(outcome)[0]
    call = re.fullmatch(rf"(?:np\.)?(\w+)\(\s*{re.escape(quote(column))}\s*\)", outcome)
    if call and call[1] in UNDO:
        return column, UNDO[call[1]](values)
    return (column if outcome.strip("`") == column else outcome), values
