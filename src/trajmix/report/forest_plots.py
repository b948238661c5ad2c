"""Forest plots of what predicts the classes and of what follows them."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from trajmix.errors import TrajmixError
from trajmix.model.distal import Distal
from trajmix.model.fit import Fit
from trajmix.model.predictors import Predictors
from trajmix.report import canvas, forest_data, style
from trajmix.report.canvas import Target
from trajmix.report.words import class_name

WIDEST_RATIO = 1000.0  # an interval runs off the plot beyond this


@style.styled()
def forest(result: Predictors | Distal | Fit, ax: Target = None) -> Axes:
    """Estimates and intervals by class, from `fit.predictors`, `fit.distal`, or a fit with `membership` terms.

    Predictors are shown as odds ratios against the reference class, and a later outcome as each class's own level.
    """
    table = forest_data.forest(result)
    if table.empty:
        raise TrajmixError("There are no odds ratios to plot. Give the model membership=, or use fit.predictors.")
    labels = list(result.mixture.labels if isinstance(result, Fit) else result.labels)
    groups = table["term"].nunique()
    ax = canvas.panel(ax, 1.2 + 0.22 * len(table) + 0.14 * groups)
    if isinstance(result, Distal):
        subject = table["term"].iloc[0] if groups == 1 else ""
        ax.set_xlabel(style.literal(f"{result.measure.capitalize()}: {subject or result.outcome}", 50))
    else:
        reference = next(label for label in labels if label not in set(table["class"]))
        ax.set_xlabel(style.literal(f"Odds ratio against {class_name(reference)}", 50))
        _ratio_axis(ax, table)
    _draw_rows(ax, table, labels, grouped=groups > 1 or not isinstance(result, Distal))
    ax.grid(axis="x")
    return ax


def _ratio_axis(ax: Axes, table: pd.DataFrame) -> None:
    values = table[["estimate", "lower", "upper"]].to_numpy().clip(1 / WIDEST_RATIO, WIDEST_RATIO)
    low, high = np.log(min(np.nanmin(values), 1)), np.log(max(np.nanmax(values), 1))
    ax.set_xscale("log")
    ax.set_xlim(np.exp(low - 0.06 * (high - low)), np.exp(high + 0.06 * (high - low)))
    ax.xaxis.set_major_locator(LogLocator(subs=(1,) if high - low > 6 else (1, 2, 5)))  # linear, if too few
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.axvline(1, color=style.GREY, linewidth=0.9)


def _draw_rows(ax: Axes, table: pd.DataFrame, labels: Sequence[Hashable], *, grouped: bool) -> None:
    rows = pd.Series(np.arange(len(table)) + 0.7 * pd.factorize(table["term"])[0], table.index)
    shown = {label: style.look(place) for place, label in enumerate(labels) if label in set(table["class"])}
    for label, look in shown.items():
        own = table[table["class"] == label]
        ax.hlines(rows[own.index], own["lower"], own["upper"], look.color, linewidth=1.8)
        ax.plot(own["estimate"], rows[own.index], **look.points, markersize=7)
    ax.set_ylim(rows.max() + 0.8, -0.8)
    if not grouped:
        ax.set_yticks(rows, [style.literal(class_name(label), 26) for label in table["class"]])
        return
    middles = rows.groupby(table["term"], sort=False).mean()
    ax.set_yticks(middles, [style.literal(term, 26) for term in middles.index])
    canvas.legend([ax], [Line2D([], [], **look.points) for look in shown.values()], list(map(class_name, shown)))
