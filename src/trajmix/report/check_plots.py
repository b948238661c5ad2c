"""Plots that check one fit."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from trajmix.model.fit import Fit
from trajmix.report import canvas, fit_data, style
from trajmix.report.canvas import Target
from trajmix.report.visits import Visits
from trajmix.report.words import class_name

SHORT = 3.2  # inches
FEW_PAIRS = 30


@style.styled()
def residuals(fit: Fit, ax: Target = None, *, outcome: str | None = None) -> Axes:
    """Each class's mean residual over time, with two standard errors either side. A pattern means a wrong curve."""
    table, visits, ax = fit_data.residuals(fit, outcome=outcome), Visits.of(fit, outcome)[0], canvas.panel(ax, 3.5)
    gap = np.ptp(visits.rows.time) / max(visits.seen.shape[1], 6)
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    for place, label in enumerate(fit.mixture.labels):
        own, look = table[table["class"] == label], style.look(place)
        time = own["time"] + 0.5 * gap * (place - (fit.classes - 1) / 2) / fit.classes  # side by side
        ax.vlines(time, own["residual"] - 2 * own["se"], own["residual"] + 2 * own["se"], look.color, linewidth=1)
        ax.plot(time, own["residual"], **look.points, markersize=4.5)
    canvas.time_axis(ax, visits)
    canvas.label_edges([ax], visits.time_label, "Observed minus fitted")
    canvas.class_legend([ax], fit)
    return ax


@style.styled()
def normality(fit: Fit, ax: Target = None, *, outcome: str | None = None) -> Axes:
    """Within-class residuals against normal quantiles. A bend means skewness or a floor, which can pose as classes."""
    table, ax = fit_data.normality(fit, outcome=outcome), canvas.panel(ax, SHORT)
    ax.axline((0, 0), slope=1, color=style.GREY, linewidth=0.8)
    ax.plot(table["normal"], table["residual"], "o", color=style.INK, markersize=3.5)
    canvas.label_edges([ax], "Normal quantile", "Standardised residual")
    return ax


@style.styled()
def posteriors(fit: Fit, ax: Target = None) -> Axes:
    """The probability with which subjects belong to the class they are assigned: median, quartiles, and 5% to 95%."""
    table, ax = fit_data.posteriors(fit).set_index("class"), canvas.panel(ax, 0.9 + 0.42 * fit.classes)
    for place, label in enumerate(fit.mixture.labels):
        if label in table.index:
            own, look = table.iloc[table.index.get_loc(label)], style.look(place)
            ax.hlines([place] * 2, own[["p5", "p25"]], own[["p95", "p75"]], look.color, linewidths=[1.2, 7])
            ax.plot(own["median"], place, **look.points, markerfacecolor="white", markersize=9, markeredgewidth=1.5)
    ax.set_yticks(range(fit.classes), [style.literal(class_name(label), 22) for label in fit.mixture.labels])
    ax.set(xlim=(min(0.5, table["p5"].min()) - 0.03, 1.02), ylim=(fit.classes - 0.4, -0.6))
    ax.set_xlabel("Probability of the assigned class")
    ax.grid(axis="x")
    return ax


@style.styled()
def starts(fit: Fit, ax: Target = None) -> Axes:
    """The log-likelihood that each finished start reached. A long first step means that the optimum was replicated."""
    table, ax = fit_data.starts(fit), canvas.panel(ax, 2.9)
    kinds: dict[str, tuple[pd.Series, dict[str, Any]]] = {
        "Reported optimum": (table["best"], {"marker": "o", "color": style.INK}),
        "Other optimum": (~table["best"] & ~table["collapsed"], {"marker": "o", "color": style.GREY, "mfc": "white"}),
        "Collapsed": (~table["best"] & table["collapsed"], {"marker": "x", "color": style.GREY}),
    }
    gap = table["loglik"] - fit.loglik
    drawn = {
        name: ax.plot(table["rank"][chosen], gap[chosen], linestyle="none", markersize=4.5, **look)[0]
        for name, (chosen, look) in kinds.items()
        if chosen.any()
    }
    if np.ptp(gap) < 1:
        ax.set_ylim(-1.05, 0.3)  # or rounding error would fill the plot
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Finished starts, best first", ylabel="Log-likelihood minus\nthe reported one")
    canvas.legend([ax], list(drawn.values()), list(drawn))
    return ax


@style.styled()
def attrition(fit: Fit, ax: Target = None, *, outcome: str | None = None) -> Axes:
    """The share of each class that is still to be seen, over time."""
    table, visits, ax = fit_data.attrition(fit, outcome=outcome), Visits.of(fit, outcome)[0], canvas.panel(ax, 3.4)
    for place, label in enumerate(fit.mixture.labels):
        own = table[table["class"] == label]
        ax.plot(own["time"], own["remaining"], **style.look(place).both, markevery=max(1, len(own) // 8), ms=4.5)
    ax.set_ylim(-0.02, 1.04)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y")
    canvas.time_axis(ax, visits)
    canvas.label_edges([ax], visits.time_label, "Seen then or later")
    canvas.class_legend([ax], fit)
    return ax


@style.styled()
def correlation(fit: Fit, ax: Target = None, *, outcome: str | None = None, by_class: bool = False) -> Axes:
    """The correlation of a subject's residuals by lag (points), against what the model implies (line).

    Points that rest on fewer than 30 pairs of visits are hollow.
    """
    table, ax = fit_data.correlation(fit, outcome=outcome, by_class=by_class), canvas.panel(ax, SHORT)
    pooled, visits = style.Look(style.INK, "o", "-"), Visits.of(fit, outcome)[0]
    series = {"": (table, pooled)}
    if by_class:
        places = enumerate(fit.mixture.labels)
        series = {class_name(label): (table[table["class"] == label], style.look(place)) for place, label in places}
    ax.axhline(0, color=style.FAINT, linewidth=1, zorder=0)
    for own, look in series.values():
        ax.plot(own["lag"], own["implied"], **look.line, marker="_" if len(own) == 1 else "", markersize=24)
        for few, points in own.groupby(own["pairs"] < FEW_PAIRS):
            ax.plot(points["lag"], points["observed"], **look.points, markerfacecolor="white" if few else look.color)
    ax.set_ylim(
        min(0, table["observed"].min(), table["implied"].min()) - 0.06, max(1.03, table["observed"].max() + 0.06)
    )
    irregular = fit.check_covariance().irregular
    ax.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=not irregular, min_n_ticks=1))
    apart = f"Gap in {visits.time_label}" if irregular else "Waves apart"
    canvas.label_edges([ax], apart, "Correlation within class")
    if by_class:
        canvas.class_legend([ax], fit)
    else:
        keys = [Line2D([], [], **pooled.points), Line2D([], [], **pooled.line)]
        canvas.legend([ax], keys, ["Observed", "Implied by the model"])
    return ax
