"""The estimates of the reported fit, and how cleanly it classifies."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from trajmix.arrays import Array, Mask
from trajmix.data.basis import INTERCEPT
from trajmix.model.curves import GRID, class_curves
from trajmix.model.dual import DualTrajectory
from trajmix.model.fit import Fit
from trajmix.model.summary import TITLES
from trajmix.report import check_plots, columns, describe, fit_data, forest_plots
from trajmix.report.blocks import Block, Column, Picture, Table, Text
from trajmix.report.run import Run
from trajmix.report.sections.data import suffix
from trajmix.report.visits import Visits
from trajmix.report.words import class_name, percent

SHOWN_TIMES, SIDE_BY_SIDE = 8, 4
LINKED = {"outcome": "Outcome", "class": "Class", "given": "Given the other's class"}
NO_ERROR = "A dash means that an estimate is on a boundary, or is not identified, and has no standard error. "


def estimates(run: Run) -> Iterator[Block]:
    fit, loglik = run.fit, f"{run.fit.loglik:,.2f}".replace("-", "\N{MINUS SIGN}")
    yield Text(" ".join(describe.specification(visits.model, fit) for visits in run.outcomes))
    yield Text(
        f"The {'pseudo-' * run.is_weighted}log-likelihood is {loglik} with {fit.n_parameters} parameters "
        f"(AIC {fit.aic:,.1f}, BIC {fit.bic:,.1f}). "
        f"Standard errors use the {TITLES[fit.se]}{' estimator' * (fit.se == 'robust')}."
        + " Intervals and p-values take the model as given: they do not allow for its having been chosen on these data."
        * (run.selection is not None)
    )
    for visits in run.outcomes:
        yield _means(fit, visits, suffix(run, visits))
    linked = [model for model in fit.model.outcomes if describe.is_linked(model)]
    note = "Coefficients are on the model's linear scale (such as log odds, log counts or a latent score). " * bool(
        linked
    )
    if any(model.random is not None for model in linked):
        note += "They describe a subject whose random effects are zero, whereas the curves average over subjects. "
    yield _parameters("coefficients", "Coefficients of the curves", fit.coefficients, note)
    if len(fit.variances):
        ordinal = all(None not in visits.observed and visits.model.random is None for visits in run.outcomes)
        yield _parameters(
            "variances", "Thresholds" if ordinal else "Variation within classes", fit.variances.drop(columns="p"), ""
        )
    if fit.classes > 1 and len(fit.mixture.encoding.membership.names) > 1:
        yield from _membership(fit)
    if isinstance(fit.model, DualTrajectory):
        yield _linkage(fit)


def _linkage(fit: Fit) -> Table:
    table = fit.linkage().conditional
    shown = [columns.names(heading, table[name]) for name, heading in LINKED.items()]
    shown += [
        columns.shares("Probability", table["estimate"]),
        columns.intervals(table["lower"], table["upper"], percent),
    ]
    return Table("linkage", "Probability of each outcome's classes, given the class of the other", shown, table)


def _means(fit: Fit, visits: Visits, suffix: str) -> Table:
    """Classes are columns if they are few, and otherwise rows, so that the table fits a page."""
    curves, categories = fit_data.trajectories(fit, outcome=visits.name), list(visits.observed)
    few = fit.classes <= SIDE_BY_SIDE and categories == [None]
    times = _round_times(visits, curves["time"][curves["kind"] == "fitted"], SHOWN_TIMES if few else SIDE_BY_SIDE)
    table = class_curves(fit, visits.number, times, None, 0.95, marginal=True)
    value = describe.value_form(visits, (table["upper"] - table["lower"]).median())
    text = [
        value(mean) + ("" if np.isnan(low) else f" ({value(low)} to {value(high)})")
        for mean, low, high in table[["estimate", "lower", "upper"]].to_numpy()
    ]
    inside = np.tile((visits.span[:, :1] <= times) & (times <= visits.span[:, 1:]), (len(categories), 1))
    unseen = inside & np.tile(_unseen(visits, times), (len(categories), 1))
    text = [cell + "*" * bool(mark) for cell, mark in zip(text, unseen.ravel(), strict=True)]
    cells, moments = np.where(inside, np.reshape(text, inside.shape), "-"), list(map(describe.time_form(visits), times))
    names = list(map(class_name, fit.mixture.labels)) if fit.classes > 1 else ["All subjects"]
    if few:
        shown = [columns.names(visits.model.time, moments), *map(Column, names, cells.tolist())]
    else:
        headings = [f"{visits.model.time} {moment}" for moment in moments]
        rows = table[:: len(times)]
        shown = [columns.names(name.capitalize(), rows[name]) for name in ("category", "class") if name in rows]
        shown += map(Column, headings, cells.T.tolist())
    note = "At the covariates of a typical subject. " * visits.has_covariates
    note += "* Hardly any of the class were seen then, so this rests on the curve's shape. " * bool(unseen.any())
    note += "A dash marks a time outside the class's data." * (not inside.all())
    title = f"Fitted {'probability of ' * visits.is_probability}{visits.event} by time, with 95% confidence intervals"
    return Table(f"curves{suffix}", title, shown, curves, note)


def _unseen(visits: Visits, times: Array) -> Mask:
    """(K, times): the waves that a class all but missed."""
    if not visits.at_waves or visits.model.wave is not None:
        return np.zeros((visits.fit.classes, len(times)), bool)
    waves = np.array(visits.response.shape.schedule.waves)
    return np.array([np.isin(times, waves[missed]) for missed in visits.seen < visits.enough])


def _round_times(visits: Visits, drawn: pd.Series, most: int) -> Array:
    """Some of the waves, or else round numbers."""
    times = np.intersect1d(drawn, visits.response.shape.schedule.waves)
    if visits.model.wave is not None or not len(times):
        times = np.unique(drawn)
    if len(times) > GRID / 2 and (visits.model.wave is not None or not visits.response.shape.schedule.waves):
        ticks = np.array(MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(times[0], times[-1]))
        times = ticks[(ticks >= times[0]) & (ticks <= times[-1])]
    return times[np.unique(np.linspace(0, len(times) - 1, most).round().astype(int))]


def _parameters(name: str, title: str, table: pd.DataFrame, note: str) -> Table:
    several = table["class"].nunique() > 1
    rows = table.assign(label=table["class"].astype(str).mask(table["shared"], "All"))
    keys = [key for key in ("outcome", "label", "part", "term") if key in rows]
    rows = rows.drop_duplicates(keys).sort_values([key for key in ("outcome", "shared") if key in rows], kind="stable")
    shown = [columns.names("Outcome", rows["outcome"])] if "outcome" in rows else []
    shown += [columns.names("Class", rows["label"])] * several
    shown += [columns.names("Term", rows["term"]), columns.formatted("Estimate", rows["estimate"])]
    shown += [columns.formatted("SE", rows["se"]), columns.intervals(rows["lower"], rows["upper"])]
    shown += [columns.p_values("p", rows["p"])] if "p" in rows else []
    note += describe.contrasts(rows["term"])
    return Table(name, title, shown, table, note + NO_ERROR * bool(rows["se"].isna().any()))


def _membership(fit: Fit) -> Iterator[Block]:
    table, against = fit.membership, class_name(fit.mixture.labels[fit.mixture.reference])
    rows = table[table["term"] != INTERCEPT]
    shown = [
        columns.names("Class", rows["class"]),
        columns.names("Term", rows["term"]),
        columns.formatted("Odds ratio", rows["odds_ratio"]),
        columns.intervals(rows["odds_ratio_lower"], rows["odds_ratio_upper"]),
        columns.p_values("p", rows["p"]),
    ]
    note = "These covariates were estimated together with the classes, and so helped to define them. "
    note += describe.contrasts(rows["term"])
    yield Table("membership", f"Odds of belonging to each class rather than to {against}", shown, table, note)
    caption = "Odds ratios with 95% confidence intervals, on a logarithmic scale."
    yield Picture("membership", "Covariates of class membership", caption, partial(forest_plots.forest, fit))


def classification(run: Run) -> Iterator[Block]:
    fit = run.fit
    if fit.classes == 1:
        return
    table, found = fit.class_table, fit.classification()
    yield Text(
        f"Each subject has a probability of belonging to each class, and is assigned to the likeliest. Entropy, which "
        f"runs from 0 to 1 where every assignment is certain, is {fit.entropy:.2f}. By the model's own reckoning, "
        f"{percent(1 - np.average(fit.probabilities.max(axis=1), weights=fit.sample.problem.weights_or_ones[0]))} of "
        "subjects are assigned to the wrong class. An analysis that treats assigned classes as known ignores "
        "that error, and tends to understate their differences."
    )
    shown = [
        columns.names("Class", table.index),
        columns.shares("Share", table["estimate"]),
        columns.intervals(table["lower"], table["upper"], percent),
        columns.fixed("Assigned", table["assigned"]),
        columns.fixed("APPA", table["appa"], 2),
        columns.formatted("OCC", found.table["occ"], lambda odds: f"{odds:.1f}" if odds < 1000 else ">999"),
    ]
    note = (
        "APPA is the average probability of the class among those assigned to it, and OCC the odds of correct "
        "classification against chance. Common rules of thumb ask for at least 0.7 and 5."
    )
    note += " Shares use the sampling weights, whereas the numbers assigned count subjects." * run.is_weighted
    yield Table("classes", "Class sizes and certainty of assignment", shown, table.assign(occ=found.table["occ"]), note)
    matrix = found.average_posterior
    shown = [columns.names("Assigned to", matrix.index)]
    shown += [columns.fixed(class_name(label), own, 2) for label, own in matrix.items()]
    title = "Average probability of each class (columns), by assigned class (rows)"
    yield Table("classification", title, shown, matrix, "Figures off the diagonal show which classes are confused.")
    yield Picture(
        "posteriors",
        "Certainty of assignment",
        "Among those assigned to each class: the median (marker), the middle half (bar) and the middle 90% (line).",
        partial(check_plots.posteriors, fit),
        alt=f"Box plots of the probability of the assigned class. Its lowest mean is {table['appa'].min():.2f}.",
    )
