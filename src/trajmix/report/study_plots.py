"""Plots of a Monte Carlo study's results."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from trajmix.arguments import require_choice
from trajmix.report import canvas, style
from trajmix.report.canvas import Target
from trajmix.report.paper_plots import PAPER_FIGURES
from trajmix.study.results import Results

MOST_BARS = 40  # settings that a page can show
MOST_PANELS = MOST_CURVES = 12
VERDICTS = {"Too few classes": "#e69f00", "The true number": "#0072b2", "Too many": "#f0c3db"}


@style.styled()
def study_enumeration(results: Results, ax: Target = None, *, criterion: str | None = None) -> Any:
    """For each model and setting, how often a criterion selects too few classes, the true number, or too many.

    A bar that stops short of 1 has replicates with no usable fit. The numbers are in `results.enumeration`.
    """
    criterion, settings = _criterion(results, criterion), results.design.settings
    table = results.enumeration[results.enumeration["criterion"] == criterion]
    true = np.array([one.true_classes for one in settings])[table["setting"] - 1]
    table = table.assign(verdict=np.sign(table["classes"] - true) + 1)
    axes = canvas.panels(ax, table["model"].nunique())
    for own, (model, rows) in zip(axes, table.groupby("model", sort=False), strict=True):
        shares = rows.pivot_table("share", "setting", "verdict", "sum").reindex(columns=range(3)).fillna(0)
        for (verdict, share), colour in zip(shares.items(), VERDICTS.values(), strict=True):
            own.barh(shares.index, share, left=shares.cumsum(axis=1)[verdict] - share, color=colour, height=0.75)
        own.set_yticks(range(1, len(settings) + 1), [style.literal(_named(one.levels), 32) for one in settings])
        own.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        own.set(xlim=(0, 1), ylim=(len(settings) + 0.6, 0.4), title=style.literal(model, 20) * (len(axes) > 1))
    if ax is None or isinstance(ax, Figure):
        grid = axes[0].get_gridspec()
        height = 1.1 + (0.6 + 0.26 * len(settings)) * (1 if grid is None else grid.nrows)
        axes[0].figure.figure.set_figheight(height)
    canvas.label_edges(axes, f"Share, by {criterion.upper()}", "")
    canvas.legend(axes, [Patch(color=colour) for colour in VERDICTS.values()], list(VERDICTS))
    return canvas.one_or_all(axes)


@style.styled()
def planning(
    results: Results, ax: Target = None, *, factor: str | None = None, criterion: str | None = None, target: float = 0.8
) -> Any:
    """How often a criterion finds the true number of classes, and how well they are assigned, against a factor.

    Bars span two Monte Carlo errors either way. The numbers are in `results.recovery`.
    """
    criterion, factor = _criterion(results, criterion), results.planning_factor(factor)
    axes, curves = canvas.panels(ax, 2, share=False), _curves(results, factor)
    titles = {criterion: f"{criterion.upper()} finds the true classes", "accuracy": "Subjects correctly assigned"}
    for own, (measure, title) in zip(axes, titles.items(), strict=True):
        for place, curve in enumerate(curves.values()):
            errors = 2 * curve[f"{measure}_mcse"]
            own.errorbar(curve[factor], curve[measure], errors, elinewidth=1, **style.look(place).both)
        own.set(ylim=(0, 1.03), title=title, xlabel=style.literal(factor, 30))
        own.xaxis.get_major_locator().set_params(nbins=5, integer=results.recovery[factor].dtype.kind == "i")  # type: ignore[call-arg]
        own.grid(axis="y")
    axes[0].axhline(target, color=style.GREY, linewidth=1, linestyle=":")
    axes[0].set_ylabel("Share")
    canvas.legend(axes, [one.lines[0] for one in axes[0].containers], list(curves))  # type: ignore[attr-defined]
    return canvas.one_or_all(axes)


def _curves(results: Results, factor: str) -> dict[str, pd.DataFrame]:
    table = results.recovery.sort_values(factor, kind="stable")
    others = [name for name in [*results.design.factors, "model"] if name != factor and table[name].nunique() > 1]
    others = others or ["model"]
    return {_named(dict(zip(others, keys, strict=True))): rows for keys, rows in table.groupby(others, sort=False)}


def _criterion(results: Results, criterion: str | None) -> str:
    chosen = criterion or ("bic" if "bic" in results.criteria else results.criteria[0])
    require_choice("criterion", chosen, tuple(results.criteria))
    return chosen


def _named(levels: dict[str, Any]) -> str:
    return ", ".join(level if isinstance(level, str) else f"{name} {level}" for name, level in levels.items())


def study_figures(name: str, results: Results, target: float) -> Iterator[tuple[str, Figure]]:
    """What `trajmix study` draws, by file name: whatever fits on a page, and the figures of a bundled paper."""
    cells = results.enumeration[["setting", "model", "classes"]].nunique()
    if cells["classes"] > 1 and cells["setting"] <= MOST_BARS and cells["model"] <= MOST_PANELS:
        yield "enumeration", _on_a_page(study_enumeration, results)
    if results.numeric_factors and len(_curves(results, results.planning_factor())) <= MOST_CURVES:
        yield "planning", _on_a_page(planning, results, target=target)
    for stem, plot in PAPER_FIGURES.get(name, {}).items():
        yield stem, _on_a_page(plot, results)


@style.styled()
def _on_a_page(plot: Any, results: Results, **options: Any) -> Figure:
    figure = style.figure()
    plot(results, figure, **options)
    return figure
