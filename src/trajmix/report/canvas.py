"""What the plots share: where they draw, and how they name classes and axes."""

from collections.abc import Hashable, Sequence
from math import ceil
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from trajmix.errors import TrajmixError
from trajmix.model.fit import Fit
from trajmix.report import style
from trajmix.report.visits import Visits
from trajmix.report.words import class_name, percent

# Axes to draw on, an empty figure to size and fill, or None for a new figure.
Target = Axes | Sequence[Axes] | Figure | None
PANEL_HEIGHT = 1.9  # inches


def panel(target: Target, height: float = style.HEIGHT) -> Axes:
    return panels(target, 1, height)[0]


def panels(target: Target, count: int, height: float = style.HEIGHT, *, share: bool = True) -> list[Axes]:
    """`count` axes. New ones lie in a grid and, if they `share` their scales, are labelled at its edges only."""
    if target is not None and not isinstance(target, Figure):
        given = list(np.ravel(cast(Any, target)))
        if len(given) < count:
            raise TrajmixError(f"This plot has {count} panels. Give it that many axes, an empty figure, or neither.")
        return given[:count]
    if target is None:
        from matplotlib import pyplot

        target = pyplot.figure(layout="constrained")
    columns = min(count, 2 if count == 4 or not share else 3 if count <= 12 else 4)
    rows = ceil(count / columns)
    target.set_size_inches(style.WIDTH, height if count == 1 else 1.3 + PANEL_HEIGHT * rows)
    made: list[Axes] = []
    for place in range(count):
        first = made[0] if made and share else None
        ax = target.add_subplot(rows, columns, place + 1, sharex=first, sharey=first)
        ax.tick_params(labelleft=not share or place % columns == 0, labelbottom=not share or place + columns >= count)
        made.append(ax)
    return made


def one_or_all(axes: list[Axes]) -> Any:
    """As `pyplot.subplots` does: the axes, or an array of several."""
    return axes[0] if len(axes) == 1 else np.array(axes)


def label_edges(axes: Sequence[Axes], x: object, y: object) -> None:
    """Name the axes that show their tick labels."""
    width = 45 if len(axes) == 1 else 22
    for ax in axes:
        if ax.xaxis.get_tick_params()["labelbottom"]:
            ax.set_xlabel(style.literal(x, width))
        if ax.yaxis.get_tick_params()["labelleft"]:
            ax.set_ylabel(style.literal(y, width - 5))


def time_axis(ax: Axes, visits: Visits, *, small: bool = False) -> None:
    """Whole times get whole ticks."""
    schedule = visits.response.shape.schedule
    whole = bool(schedule.waves) and visits.model.wave is None and all(wave % 1 == 0 for wave in schedule.waves)
    digits = len(f"{max(abs(schedule.first_time), abs(schedule.last_time)):.0f}")
    ticks = (4 if small else 8) - (digits > 3) * (1 if small else 2)
    ax.xaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=whole))


def probability_axis(ax: Axes, shown: pd.DataFrame) -> None:
    """From zero, so that a small change looks small."""
    top = min(1.0, 1.05 * float(np.nanmax(shown.to_numpy(float)))) or 1
    ax.set_ylim(-0.03 * top, 1.03 * top)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0 if top > 0.2 else None))


def shares(fit: Fit) -> dict[Hashable, str]:
    """Such as "Class 2 (31%)", by label."""
    if fit.classes == 1:
        return {fit.mixture.labels[0]: "All subjects"}
    return {label: f"{class_name(label)} ({percent(share)})" for label, share in fit.proportions.items()}


def class_keys(fit: Fit) -> list[Artist]:
    return [Line2D([], [], **style.look(place).both) for place in range(fit.classes)]


def legend(axes: Sequence[Axes], handles: Sequence[Artist], labels: Sequence[object], *, width: int = 34) -> None:
    """Above a single panel or below several, so that the plot keeps its width. A long one goes to the right."""
    texts = [style.literal(label, width) for label in labels]
    longest = max(len(line) for text in texts for line in text.splitlines() or [""])
    inches = cast(Figure, axes[0].get_figure(root=True)).get_figwidth()
    if len(axes) == 1:
        inches *= axes[0].get_position().width / 0.85
    columns = int(np.clip(inches // (0.62 + 0.079 * longest), 1, len(texts)))
    rows = ceil(len(texts) / columns)
    options: dict[str, Any] = {"ncols": ceil(len(texts) / rows), "columnspacing": 1.2, "handletextpad": 0.5}
    order = np.argsort(np.arange(len(texts)) % options["ncols"], kind="stable")  # to be read along the rows
    ordered = [handles[place] for place in order], [texts[place] for place in order]
    if len(axes) > 1:
        axes[0].figure.legend(*ordered, loc="outside lower center", **options)
    elif rows > 4 and longest <= 26:
        style.legend(axes[0], handles, labels)
    else:
        axes[0].legend(*ordered, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0.2, borderpad=0.3, **options)


def class_legend(axes: Sequence[Axes], fit: Fit) -> None:
    if fit.classes > 1:
        legend(axes, class_keys(fit), list(shares(fit).values()))
