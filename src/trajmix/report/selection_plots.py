"""Plots that compare fits."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator, StrMethodFormatter
from scipy.optimize import linear_sum_assignment

from trajmix.arrays import Array
from trajmix.model.fit import Fit
from trajmix.report import canvas, selection_data, style
from trajmix.report.canvas import Target
from trajmix.report.curve_plots import scale_name
from trajmix.report.selection_data import CRITERIA, Solutions
from trajmix.report.visits import Visits
from trajmix.report.words import percent
from trajmix.selection.selection import Selection

FIRST_LOOK = 9  # structures take looks that classes seldom reach
LINEAR_UP_TO = 10
NAME_WIDTH = 62
GAPS, BAR = 0.14, 0.13  # of the height, between a solution's classes; and half of a bar's width


@style.styled()
def criteria(selection: Selection, ax: Target = None, *, criterion: str = "score") -> Axes:
    """A criterion against the number of classes, with a line for each structure. Lower is better.

    It is drawn as the distance from the lowest value, on a scale that turns logarithmic at 10, so that close calls stay
    visible beside hopeless fits. Fits that could not be recommended are left out.
    """
    table = selection_data.criteria(selection, criterion=criterion)
    names = table.groupby("model", sort=False)["structure" if table["curve"].nunique() == 1 else "model"].first()
    ax, keys = canvas.panel(ax, 3.2 + 0.2 * sum(1 + len(name) // NAME_WIDTH for name in names)), []
    for place, model in enumerate(names.index):
        own = table[table["model"] == model]
        behind = own["behind"].where(own["eligible"])
        keys += ax.plot(own["classes"], behind, **style.look(FIRST_LOOK + place).both, lw=1.4, zorder=3 - place / 10)
    chosen = table[table["recommended"]]
    keys += ax.plot(chosen["classes"], chosen["behind"], "o", ms=14, mfc="none", color=style.INK, clip_on=False)
    ax.set_yscale("symlog", linthresh=LINEAR_UP_TO, linscale=0.8)
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.yaxis.set_minor_locator(NullLocator())
    ax.set_ylim(-1.5, max(12, 1.4 * table["behind"][table["eligible"]].max()))
    ax.set_xticks(range(table["classes"].min(), table["classes"].max() + 1))
    ax.set(xlabel="Number of classes", ylabel=f"{CRITERIA[criterion]}, above the lowest")
    ax.grid(axis="y")
    canvas.legend([ax], keys, [*names, "Recommended"], width=NAME_WIDTH)
    return ax


@style.styled()
def solutions(fits: Solutions, ax: Target = None, *, best: Fit | None = None, outcome: str | None = None) -> Any:
    """A panel of curves for each number of classes, or for each fit in a list, with each class's share.

    A class takes the colour of the class that it overlaps most in `best`: by default the recommended fit, or the last.
    """
    each, best = selection_data.fits_of(fits, best)
    table, axes = selection_data.solutions(each, best=best, outcome=outcome), canvas.panels(ax, len(each), 3.6)
    visits, ends = Visits.of(best, outcome)[0], []
    for number, (own, fit) in enumerate(zip(axes, each, strict=True), 1):
        ends.append(_draw_solution(own, table[table["solution"] == number], _looks(fit, best)))
        title = _title(fit, each) + " (degenerate)" * fit.degenerate
        own.set_title(style.literal(title, 24), fontweight="bold" if fit is best else "normal", fontsize=10)
        canvas.time_axis(own, visits, small=len(axes) > 1)
    for own, labels in zip(axes, ends, strict=True):
        if visits.is_probability and None in visits.observed:
            canvas.probability_axis(own, table[["estimate"]])
        _label_ends(own, labels)
    canvas.label_edges(axes, visits.time_label, scale_name(visits) if None in visits.observed else "Mean category")
    return canvas.one_or_all(axes)


def _title(fit: Fit, fits: list[Fit]) -> str:
    count = f"{fit.classes} class{'es' * (fit.classes > 1)}"
    if all(other.model == fit.model for other in fits):
        return count
    return f"{' + '.join(dict.fromkeys(model.method for model in fit.model.outcomes))}, {count}"


def _looks(fit: Fit, best: Fit) -> dict[Hashable, style.Look]:
    if fit.classes == 1 < best.classes:
        return {fit.mixture.labels[0]: style.Look(style.GREY, "o", "-")}
    overlap = selection_data.aligned(fit, best).T @ best.probabilities
    matched = dict(np.transpose(linear_sum_assignment(overlap, maximize=True)).tolist())
    spare = iter(range(best.classes, best.classes + fit.classes))
    places = [matched[place] if place in matched else next(spare) for place in range(fit.classes)]
    return {label: style.look(place) for label, place in zip(fit.mixture.labels, places, strict=True)}


End = tuple[float, str, str]  # the height at which a curve ends, its text and its colour


def _draw_solution(ax: Axes, table: pd.DataFrame, looks: dict[Hashable, style.Look]) -> list[End]:
    ends = []
    for label, curve in table.groupby("class", sort=False):
        ax.plot(curve["time"], curve["estimate"], **looks[label].both, lw=1.5, markevery=[-1], markersize=4)
        ends.append((curve["estimate"].iloc[-1], percent(curve["share"].iloc[0]), looks[label].color))
    return sorted(ends)


def _label_ends(ax: Axes, ends: list[End]) -> None:
    low, high = ax.get_ylim()
    size = 8.5 if len(ends) <= 10 else 6
    heights = _apart((np.array([end[0] for end in ends]) - low) / (high - low), min(size / 105, 1 / max(len(ends), 1)))
    for height, (_, text, colour) in zip(heights, ends, strict=True):
        ax.text(1, height, text, color=colour, fontsize=size, fontweight="bold", va="center", transform=ax.transAxes)


def _apart(heights: Array, gap: float) -> Array:
    """Sorted heights from 0 to 1, moved until they are `gap` apart."""
    steps = gap * np.arange(len(heights))
    return np.maximum.accumulate(heights - steps).clip(max=1 - gap * (len(heights) - 1)) + steps


@style.styled()
def movement(fits: Solutions, ax: Target = None, *, best: Fit | None = None) -> Axes:
    """How subjects move between the classes of one fit and the next, coloured by their class in `best`."""
    each, best = selection_data.fits_of(fits, best)
    table, ax = selection_data.movement(each, best=best), canvas.panel(ax, 3.9)
    table["height"] = table["subjects"] / best.n_subjects * (1 - GAPS)
    table["place"] = best.mixture.index.get_indexer(pd.Index(table["class"]))
    for step, flows in enumerate(own for _, own in table.groupby("solution")):
        left, right = _stack(flows, each[step], "from"), _stack(flows, each[step + 1], "to")
        _draw_ribbons(ax, step, left, right, flows)
        _draw_bars(ax, step, left, flows, "from")
    _draw_bars(ax, step + 1, right, flows, "to")
    many = len(each) > 6 and all(fit.model == best.model for fit in each)
    names = [str(fit.classes) if many else _title(fit, each).replace(", ", "\n") for fit in each]
    ax.set_xticks(range(len(each)), names)
    ax.set(xlim=(-0.2, len(each) - 0.8), ylim=(-0.01, 1.01), yticks=[], xlabel="Number of classes" * many)
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.tick_params(length=0)
    if best.classes > 1:
        keys: list[Line2D | Patch] = [Patch(color=style.look(place).color, alpha=0.6) for place in range(best.classes)]
        canvas.legend([ax], keys, list(canvas.shares(best).values()))
    return ax


def _stack(flows: pd.DataFrame, fit: Fit, side: str) -> pd.Series:
    """The bottom of each flow, where it meets the bars of `fit`."""
    bar = pd.Series(fit.mixture.index.get_indexer(pd.Index(flows[side])), flows.index)
    order = flows.assign(bar=bar).sort_values(["bar", "place"], kind="stable")
    gap = GAPS * (bar / (fit.classes - 1) if fit.classes > 1 else 0.5)
    return (order["height"].cumsum() - order["height"]).reindex(flows.index) + gap


def _draw_ribbons(ax: Axes, step: int, left: pd.Series, right: pd.Series, flows: pd.DataFrame) -> None:
    along = np.linspace(0, 1, 16)
    x, eased = step + BAR * 0.7 + along * (1 - 1.4 * BAR), along**2 * (3 - 2 * along)
    bottoms = left.to_numpy()[:, None] + np.outer(right - left, eased)
    shapes = [
        np.column_stack([np.append(x, x[::-1]), np.append(bottom, bottom[::-1] + height)])
        for bottom, height in zip(bottoms, flows["height"], strict=True)
    ]
    colours = [style.look(place).color for place in flows["place"]]
    ax.add_collection(PolyCollection(shapes, facecolors=colours, alpha=0.6, linewidths=0))


def _draw_bars(ax: Axes, step: int, bottoms: pd.Series, flows: pd.DataFrame, side: str) -> None:
    bars = flows.assign(bottom=bottoms).groupby(side, sort=False).agg({"bottom": "min", "height": "sum"})
    ax.bar(step, bars["height"], 1.4 * BAR, bars["bottom"], color="white", edgecolor=style.INK, linewidth=0.8)
    for label, bar in bars.iterrows():
        if bar["height"] > 0.012 * (3 + len(text := str(label)) * (len(text) > 2)):
            middle, turn = bar["bottom"] + bar["height"] / 2, 90 * (len(text) > 2)
            ax.text(step, middle, style.literal(text), ha="center", va="center_baseline", fontsize=8, rotation=turn)
