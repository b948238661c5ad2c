"""Plots of the classes' curves."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from trajmix.errors import TrajmixError
from trajmix.model.fit import Fit
from trajmix.report import canvas, fit_data, style
from trajmix.report.canvas import Target
from trajmix.report.visits import FEW, Visits
from trajmix.report.words import class_name


@style.styled()
def trajectories(
    fit: Fit, ax: Target = None, *, outcome: str | None = None, level: float | None = 0.95, observed: bool = True
) -> Any:
    """Each class's mean curve, its confidence band, its observed means and its share, where the class has data.

    Several outcomes, or the categories of one, get a panel each.

    Args:
        fit: The fitted model.
        ax: Axes to draw on, one for each panel; an empty figure to fill; or None for a new figure.
        outcome: Which outcome to show, of several.
        level: Of the pointwise band, or None for no band.
        observed: Whether to mark the posterior-weighted means. Those of fewer than ten subjects are hollow.
    """
    table = fit_data.trajectories(fit, outcome=outcome, level=level, observed=observed)
    outcomes = Visits.of(fit, outcome)
    wanted = [(visits, key) for visits in outcomes for key in visits.observed]
    axes = canvas.panels(ax, len(wanted), 4.2, share=len(outcomes) == 1)
    for own, (visits, key) in zip(axes, wanted, strict=True):
        draw_curves(own, fit, part_of(table, visits, key), small=len(axes) > 1)
        canvas.time_axis(own, visits, small=len(axes) > 1)
        if visits.is_probability:
            canvas.probability_axis(
                own, (table if len(outcomes) == 1 else part_of(table, visits, key))[["estimate", "upper"]]
            )
        if key is not None:
            own.set_title(style.literal(f"{visits.name} = {key}", 24))
    for own, (visits, key) in zip(axes, wanted, strict=True):
        canvas.label_edges([own], visits.time_label, scale_name(visits, key))
    canvas.class_legend(axes, fit)
    return canvas.one_or_all(axes)


def categories(fit: Fit, ax: Target = None, *, outcome: str | None = None, level: float | None = 0.95) -> Any:
    """For an ordinal or categorical outcome, each category's probability over time in each class."""
    if all(None in visits.observed for visits in Visits.of(fit, outcome)):
        raise TrajmixError("The outcome has no categories to show. Use the trajectories plot.")
    return trajectories(fit, ax, outcome=outcome, level=level)


def part_of(table: pd.DataFrame, visits: Visits, key: Hashable) -> pd.DataFrame:
    """The rows of `fit_data.trajectories` for one panel."""
    own = table[table["outcome"] == visits.model.outcome]
    return own if key is None else own[own["category"] == key]


def scale_name(visits: Visits, key: Hashable = None) -> str:
    if key is not None:
        return "Probability"
    return f"Probability of {visits.event}" if visits.is_probability else visits.name


def draw_curves(ax: Axes, fit: Fit, table: pd.DataFrame, *, small: bool = False) -> None:
    """One panel. Without observed means, the markers that tell classes apart go on the curves."""
    fitted, seen = (table[table["kind"] == kind] for kind in ("fitted", "observed"))
    size = 3.8 if small or seen["time"].nunique() > 12 * fit.classes else 5.5
    for place, label in enumerate(fit.mixture.labels):
        look, curve, means = style.look(place), fitted[fitted["class"] == label], seen[seen["class"] == label]
        marked = {} if len(seen) else {"marker": look.marker, "markersize": size, "markevery": max(1, len(curve) // 4)}
        ax.plot(curve["time"], curve["estimate"], **look.line, **marked, label=style.literal(class_name(label)))
        for few, points in means.groupby(means["subjects"] < FEW):
            face = "white" if few else look.color
            ax.plot(points["time"], points["estimate"], **look.points, markersize=size, markerfacecolor=face)
    low, high = table["estimate"].min(), table["estimate"].max()
    reach = (high - low) / 2 or np.inf
    for place, label in enumerate(fit.mixture.labels):
        band = fitted[(fitted["class"] == label) & fitted["lower"].notna()]
        if len(band):
            ax.fill_between(band["time"], band["lower"], band["upper"], color=style.look(place).color, alpha=0.15, lw=0)
    if fitted["lower"].min() < low - 4 * reach or fitted["upper"].max() > high + 4 * reach:
        ax.set_ylim(low - reach, high + reach)  # a band without bounds runs off the plot, and does not flatten it
    ax.grid(axis="y")


@style.styled()
def individuals(fit: Fit, ax: Target = None, *, outcome: str | None = None, most: int = 40, seed: int = 0) -> Any:
    """A panel for each class: its curve over the lines of at most `most` of its subjects, drawn at random.

    An outcome with only a few values is jittered, so that the lines can be told apart.
    """
    visits = Visits.of(fit, outcome)[0]
    name = visits.model.outcome
    table, curves = (
        fit_data.individuals(fit, outcome=name, most=most, seed=seed),
        fit_data.trajectories(fit, outcome=name, level=None, observed=False),
    )
    if visits.has_few_values and not visits.flickers and len(values := np.unique(table["value"])) > 1:
        shift = np.random.default_rng(seed).uniform(-0.1, 0.1, len(table)) * np.diff(values).min()
        table["value"] += shift[pd.factorize(table["id"])[0]]
    axes, sizes = canvas.panels(ax, fit.classes, 3.6), np.bincount(fit.probabilities.argmax(axis=1), None, fit.classes)
    for place, (own, label) in enumerate(zip(axes, fit.mixture.labels, strict=True)):
        shown = _draw_subjects(own, table[table["class"] == label], style.look(place).color)
        if None in visits.observed:
            curve = curves[curves["class"] == label]
            own.plot(curve["time"], curve["estimate"], color=style.INK, linewidth=2.2)
        else:
            own.set_yticks(range(1, len(visits.observed) + 1), [style.literal(key, 14) for key in visits.observed])
        title = class_name(label) if fit.classes > 1 else "All subjects"
        own.set_title(f"{style.literal(title, 22)}\n{shown:,} of {sizes[place]:,} shown", fontsize=10)
        canvas.time_axis(own, visits, small=len(axes) > 1)
    canvas.label_edges(axes, visits.time_label, visits.event)
    return canvas.one_or_all(axes)


def _draw_subjects(ax: Axes, table: pd.DataFrame, colour: str) -> int:
    """Returns how many there are."""
    points = table[["time", "value"]].to_numpy(float)
    lines = np.split(points, np.flatnonzero(np.diff(pd.factorize(table["id"])[0])) + 1) if len(table) else []
    ax.add_collection(LineCollection(lines, colors=colour, linewidths=0.7, alpha=0.45))
    if single := [line[0] for line in lines if len(line) == 1]:
        ax.plot(*np.transpose(single), ".", color=colour, alpha=0.6, markersize=3)
    ax.autoscale_view()
    return len(lines)
