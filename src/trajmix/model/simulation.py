"""New outcomes from a fitted model, at the visits of its data."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trajmix.arrays import Array
from trajmix.data.formula import columns_of, quote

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
    sample, mixture = fit.sample, fit.mixture
    problem, classes = sample.problem.simulate(
        mixture.tying.local(mixture.theta[None])[:, 0], np.random.default_rng(seed)
    )
    labels = mixture.index[np.argsort(mixture.order)[classes[0]]]
    frames = []
    for response, rows, drawn in zip(sample.encoding.responses, sample.panel.rows, problem.observations, strict=True):
        outcome = response.shape.model.outcome
        name, values = as_column(outcome, response.decode(drawn.y[0], drawn))
        by_subject = sample.panel.subjects.assign(**{TRUE_CLASS: labels}).take(drawn.subject).set_axis(rows.frame.index)
        others = [column for one in fit.model.outcomes for column in one.needs.outcome]
        frames.append(rows.frame.drop(columns=others).assign(**{name: values}, **by_subject))
    together = frames[0]
    for frame in frames[1:]:
        together = together.combine_first(frame)
    return together.sort_index().reset_index(drop=True)


def as_column(outcome: str, values: Any) -> tuple[str, Any]:
    """Under the outcome's own column where its transform can be undone, and under the formula's left side if not."""
    column = columns_of(outcome)[0]
    call = re.fullmatch(rf"(?:np\.)?(\w+)\(\s*{re.escape(quote(column))}\s*\)", outcome)
    if call and call[1] in UNDO:
        return column, UNDO[call[1]](values)
    return (column if outcome.strip("`") == column else outcome), values
