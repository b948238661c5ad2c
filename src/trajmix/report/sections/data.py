"""The data, and what is missing from them."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from trajmix.data.frames import counted
from trajmix.report import check_plots, columns, describe
from trajmix.report.blocks import Block, Column, Items, Picture, Table, Text
from trajmix.report.run import Run
from trajmix.report.visits import ENOUGH, FEW, Visits

QUARTILES = {"lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75}
ALL_VISITS = "Every usable visit of every subject enters the likelihood, and nothing is imputed."
MISSING_AT_RANDOM = (
    "That is valid if visits are missing at random: whether one is missed may depend on values that were seen, but not "
    "on the value that was not."
)
DROPOUT_BY_CLASS = (
    "Dropout is modelled, so it may depend on the class. Within a class it must follow that model, and not depend on "
    "the value that was not seen. Other gaps must be missing at random."
)


def data(run: Run) -> Iterator[Block]:
    yield Text(" ".join(overview(visits) for visits in run.outcomes))
    notes = list(run.fit.omissions(ids=run.subject_level))
    if run.origin and run.subject_level:  # the account can quote cells of the file
        notes = [*(line.strip().removesuffix(".") for line in run.origin.account.splitlines()), *notes]
    if notes:
        yield Items([f"{note}." for note in notes])
    for visits in run.outcomes:
        yield _by_time(visits, suffix(run, visits))
    first = run.outcomes[0]
    if all(is_complete(visits) for visits in run.outcomes):
        yield Text("Every subject in the analysis was seen at every wave.")
        return
    assumed = DROPOUT_BY_CLASS if run.has_dropout_model else MISSING_AT_RANDOM
    yield Text(f"{ALL_VISITS} {assumed} The data cannot show whether this holds.")
    if np.ptp(first.ends[2]) > 0:
        yield Picture(
            "attrition",
            "How long subjects stayed",
            "The share who were seen at each time or after it."
            + " A class that is lost early has its later course estimated from few subjects." * (run.fit.classes > 1),
            partial(check_plots.attrition, run.fit),
            alt=f"Line chart of the share of subjects still to be seen, against {first.model.time}.",
        )


def suffix(run: Run, visits: Visits) -> str:
    """What tells one outcome's files from another's. Users' names are no part of a path."""
    return f"-{visits.number + 1}" * (len(run.outcomes) > 1)


def is_complete(visits: Visits) -> bool:
    waves = len(visits.response.shape.schedule.waves)
    return waves > 0 and bool((visits.rows.counts >= waves).all())


def overview(visits: Visits) -> str:
    rows, copies, when = visits.rows, visits.fit.sample.copies, describe.time_form(visits)
    counts, waves = rows.counts[rows.counts > 0], len(visits.response.shape.schedule.waves)
    median = np.quantile(counts, 0.5, weights=copies[rows.counts > 0], method="inverted_cdf")
    each = (
        f"{counts[0]} each"
        if not np.ptp(counts)
        else f"median {median:.0f} each, range {counts.min()} to {counts.max()}"
    )
    schedule = f"at {counted(waves, 'wave')}" if waves else "at each subject's own times"
    return (
        f"There were {counted(int(copies @ rows.counts), 'measurement')} of {visits.name} on "
        f"{counted(int(copies @ (rows.counts > 0)), 'subject')} ({each}), made {schedule}, from {visits.model.time} "
        f"{when(rows.time.min())} to {when(rows.time.max())}."
    )


def by_time(visits: Visits) -> pd.DataFrame:
    """The outcome at each wave or interval, over all subjects. Sampling weights are not used."""
    copies, seen = visits.fit.sample.copies[visits.rows.subject], visits.seen.sum(axis=0)
    rows = []
    for period in np.unique(visits.period):
        own = np.flatnonzero(visits.period == period)
        row = dict(zip(("time", "time_sd"), _moments(visits.rows.time[own], copies[own]), strict=True))
        row |= {"subjects": round(seen[period]), "share": round(seen[period]) / visits.fit.n_subjects}
        rows.append(row | (_distribution(visits, own, copies[own]) if row["subjects"] >= ENOUGH else {}))
    return pd.DataFrame(rows)


def _distribution(visits: Visits, own: np.ndarray, copies: np.ndarray) -> dict[str, float]:
    if None not in visits.observed:
        return {f"category {key}": np.average(seen[own], weights=copies) for key, seen in visits.observed.items()}
    values = visits.observed[None][own]
    found = dict(zip(("mean", "sd"), _moments(values, copies), strict=True))
    if visits.is_probability:
        return {"mean": found["mean"]}
    if len(values) < FEW:  # the quartiles would be single subjects' values
        return found
    quartiles = np.quantile(values, list(QUARTILES.values()), weights=copies, method="inverted_cdf")
    return found | dict(zip(QUARTILES, quartiles, strict=True))


def _moments(values: np.ndarray, copies: np.ndarray) -> tuple[float, float]:
    """The mean and the standard deviation."""
    mean = values[0] + np.average(values - values[0], weights=copies)
    return mean, np.sqrt(copies @ (values - mean) ** 2 / max(copies.sum() - 1, 1))


def _by_time(visits: Visits, suffix: str) -> Table:
    table, when, value = by_time(visits), describe.time_form(visits), describe.value_form(visits, visits.spread / 10)
    name, varies = visits.name, table["time_sd"].any()
    shown = [Column(visits.model.time, list(map(when, table["time"])), "number" if varies else "name")]
    shown += [columns.formatted("SD of time", table["time_sd"], when)] * bool(varies)
    shown += [columns.fixed("Subjects", table["subjects"]), columns.shares("Of all", table["share"])]
    mean = f"With {visits.event}" if visits.is_probability else "Mean"
    headings = {"mean": mean, "sd": "SD", "lower_quartile": "Q1", "median": "Median", "upper_quartile": "Q3"}
    for key in table.columns[4:]:
        shown.append(columns.formatted(headings.get(key, key.removeprefix("category ")), table[key], value))
    note = "Visits are pooled in equal intervals of time, each shown at its mean. " * (not visits.at_waves)
    note += "These figures are unweighted. " * (visits.fit.model.weights is not None)
    note += "A dash stands for a figure that would rest on very few subjects." * bool(table.isna().any(axis=None))
    return Table(f"data-by-time{suffix}", f"Subjects seen and observed {name}, by time", shown, table, note)
