"""The two papers' figures, drawn from their bundled designs. Each fills an empty figure."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from trajmix import datasets
from trajmix.arrays import Array, Index
from trajmix.inference.matching import match_classes
from trajmix.model.fit import Fit
from trajmix.report import canvas, style
from trajmix.report.curve_plots import trajectories
from trajmix.report.words import percent
from trajmix.study.design import load
from trajmix.study.results import Results

NEELY_EXAMPLE = {"generated": "CS 0.50"}
GREEN_EXAMPLE = {"trend": "linear", "noise": "similar"}
GREEN_CLASSES = ("Rising", "Stable low", "Stable high", "Falling")


def neely_1(results: Results, figure: Figure) -> None:
    """LCTA and CPMM with 3 and 6 classes, on the simulated blood pressure cohort."""
    candidates, data = load("blood-pressure").settings[0].candidates, datasets.blood_pressure()
    cells = [(classes, name) for classes in (3, 6) for name in candidates]
    axes = canvas.panels(figure, len(cells))
    for ax, letter, (classes, name) in zip(axes, "abcd", cells, strict=True):
        fit = candidates[name].model.fit(data, classes)
        curves = fit.curves([0, 10]).groupby("class")
        for place, ((_, curve), share) in enumerate(zip(curves, fit.proportions, strict=True)):
            ax.plot(curve["time"], curve["estimate"], **style.look(place).both, label=percent(share))
        ax.set(title=f"({letter}) {name}, {classes} classes\nBIC {fit.bic:,.0f}", xticks=[0, 3, 6, 10])
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8.5, handlelength=2, borderaxespad=0)
    canvas.label_edges(axes, "Year", "Simulated SBP")


def neely_2(results: Results, figure: Figure) -> None:
    """One data set under the population's curves, and by true class."""
    number = _setting(results, NEELY_EXAMPLE)
    lines, true = _subjects(results.design.data(number))
    axes, means = canvas.panels(figure, 2), _means(results, number)
    _draw_subjects(axes[0], lines, [style.GREY] * len(lines))
    _draw_subjects(axes[1], lines, [style.look(place).color for place in true])
    for place, (_, own) in enumerate(means.groupby("class")):
        axes[0].plot(own["time"], own["truth"], **style.look(place).both, linewidth=2.4)
    axes[0].set_title("(a) Population means")
    axes[1].set_title("(b) By true class")
    _label_neely(axes)


def neely_3(results: Results, figure: Figure) -> None:
    """The same subjects, by the class that a three-class LCTA assigns them to."""
    number = _setting(results, NEELY_EXAMPLE)
    data, fit = _example_fit(results, number, "LCTA", 3)
    (lines, true), posterior = _subjects(data), fit.posterior.to_numpy()
    assigned = posterior.take(match_classes(np.eye(3)[true], posterior), axis=1).argmax(axis=1)
    axes = canvas.panels(figure, 3)
    for place, (ax, letter) in enumerate(zip(axes, "abc", strict=True)):
        own = assigned == place
        _draw_subjects(ax, lines[own], [style.look(one).color for one in true[own]])
        counts = " / ".join(map(str, np.bincount(true[own], minlength=3)))
        ax.set_title(f"({letter}) Assigned to {place + 1}\nfrom {counts}")
    _label_neely(axes)


def green_means(results: Results, figure: Figure, trend: str) -> None:
    """Green's Figures 2 and 3, with a band for the replicates where the paper has one data set."""
    levels = results.design.levels.query("trend == @trend")
    axes = canvas.panels(figure, len(levels))
    for ax, number, noise in zip(axes, levels["setting"], levels["noise"], strict=True):
        for place, (_, own) in enumerate(_means(results, number).groupby("class")):
            look, at_time = style.look(place), own.groupby("time")["estimate"]
            mean = at_time.mean()
            ax.fill_between(mean.index, at_time.quantile(0.025), at_time.quantile(0.975), fc=look.color, alpha=0.2)
            ax.plot(mean, **look.line)
            ax.plot(own.groupby("time")["truth"].first(), **look.points, markersize=4.5)
        ax.set(title=f"{noise.capitalize()} variance", xticks=range(1, 7))
    figure.suptitle("Reconstructed true means (points); estimates and their middle 95% (lines, bands)", size=10)
    canvas.label_edges(axes, "Wave", "Mean")
    canvas.legend(axes, [Line2D([], [], **style.look(place).both) for place in range(4)], GREEN_CLASSES)


def green_4(results: Results, figure: Figure) -> None:
    """Five classes fitted to one data set that has four."""
    _, fit = _example_fit(results, _setting(results, GREEN_EXAMPLE), "LCA", 5)
    trajectories(fit, figure, level=None, observed=False).set(xlabel="Wave", ylabel="Mean (reconstruction)")


def _setting(results: Results, levels: dict[str, str]) -> int:
    return 1 + [one.levels for one in results.design.settings].index(levels)


def _example_fit(results: Results, setting: int, model: str, classes: int) -> tuple[pd.DataFrame, Fit]:
    data = results.design.data(setting)
    return data, results.design.settings[setting - 1].candidates[model].model.fit(data, classes)


def _means(results: Results, setting: int) -> pd.DataFrame:
    estimates = results.records.estimates
    means = estimates[(estimates["setting"] == setting) & (estimates["part"] == "mean")]
    return means.assign(time=means["term"].str.removeprefix("mean at ").astype(float))


def _subjects(data: pd.DataFrame) -> tuple[Array, Index]:
    """Lines (n, waves, 2), and the true classes from 0."""
    true = data.groupby("id")["true_class"].first().to_numpy() - 1
    return data[["time", "y"]].to_numpy().reshape(len(true), -1, 2), true


def _draw_subjects(ax: Axes, lines: Array, colours: list[str]) -> None:
    mixed = np.random.default_rng(0).permutation(len(lines))  # so that no class is drawn over the others
    ax.add_collection(LineCollection(list(lines[mixed]), colors=[colours[one] for one in mixed], lw=0.5, alpha=0.5))
    ax.autoscale_view()


def _label_neely(axes: list[Axes]) -> None:
    axes[0].locator_params(axis="x", integer=True, nbins=5)
    canvas.label_edges(axes, "Time", "Outcome")
    keys = [Line2D([], [], **style.look(place).both) for place in range(3)]
    canvas.legend(axes, keys, [f"True class {place + 1}" for place in range(3)])


PAPER_FIGURES: dict[str, dict[str, Callable[[Results, Figure], None]]] = {
    "neely": {"neely-figure-2": neely_2, "neely-figure-3": neely_3},
    "blood-pressure": {"neely-figure-1": neely_1},
    "green": {
        "green-figure-2": partial(green_means, trend="linear"),
        "green-figure-3": partial(green_means, trend="nonlinear"),
        "green-figure-4": green_4,
    },
}
