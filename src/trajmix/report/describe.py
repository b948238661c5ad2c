"""Models and curves in plain words."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from trajmix.model.fit import Fit
from trajmix.model.model import Model
from trajmix.report import fit_data
from trajmix.report.visits import Visits
from trajmix.report.words import decimals, listed, moment, number, percent

METHODS = {
    "LCA": "repeated-measures latent class model",
    "LCTA": "latent class trajectory model",
    "CPMM": "covariance pattern mixture model",
    "GMM": "growth mixture model",
}
SLIGHT = 0.2  # of the outcome's standard deviation: a smaller change is not called one


def outcome_name(model: Model) -> str:
    return model.outcome.replace("`", "")


def family(model: Model) -> str:
    words = model.distribution.name.replace("_", " ").replace("zero ", "zero-").replace("log ", "log-")
    for name in ("Gaussian", "Bernoulli", "Poisson", "Student"):
        words = words.replace(name.lower(), name)
    return words


def dependence(model: Model) -> str:
    """What the model assumes of one subject's repeated measurements."""
    if model.random is None and model.correlation == "independent":
        return "treats a subject's measurements as independent, given the class"
    ways = ["lets each subject depart from the curve of their class"] * (model.random is not None)
    return listed(
        ways + ["allows for correlation between a subject's measurements"] * (model.correlation != "independent")
    )


def specification(model: Model) -> str:
    """All that a reader needs to fit the model again."""
    common = f", with {model.common} common to all classes" * (model.common is not None)
    dropout = f" Dropout was modelled within each class, on {model.dropout}." * (model.dropout is not None)
    return (
        f"{outcome_name(model)} was modelled with a {METHODS[model.method]} ({model.method}) and a {family(model)} "
        f"distribution. The class curves had the terms {' | '.join(model.curves)}{common}. "
        f"The structure within classes was: {model.structure}.{dropout}"
    )


def time_form(visits: Visits) -> Callable[[float], str]:
    return partial(moment, span=float(np.ptp(visits.rows.time)))


def spread(visits: Visits) -> float:
    return float(next(iter(visits.observed.values())).std())


def value_form(visits: Visits) -> Callable[[float], str]:
    """How the outcome's means are written."""
    if None not in visits.observed or visits.model.distribution.name == "bernoulli":
        return lambda share: percent(min(max(share, 0), 1))
    return partial(number, places=max(decimals(spread(visits)) - 1, 0))


def courses(fit: Fit, visits: Visits) -> list[str]:
    """For each class, such as "falls from 5.1 at week 0 to 2.1 at week 6"."""
    table = fit_data.trajectories(fit, outcome=visits.model.outcome, level=None, observed=False)
    tell = _course if None in visits.observed else _commonest
    curves = (table[table["class"] == label] for label in fit.mixture.labels)
    return [tell(curve, visits) if len(curve) else "has too few visits to describe" for curve in curves]


def _course(curve: pd.DataFrame, visits: Visits) -> str:
    times, values = curve["time"].to_numpy(), curve["estimate"].to_numpy()
    value, when, slight = value_form(visits), time_form(visits), SLIGHT * spread(visits)

    def point(place: int) -> str:
        return f"{value(values[place])} at {visits.model.time} {when(times[place])}"

    if len(times) == 1:
        return f"is {point(0)}"
    if np.ptp(values) < slight:
        return f"changes little, from {point(0)} to {point(-1)}"
    ends = values[[0, -1]]
    turns = [int(values.argmax())] * bool(values.max() > ends.max() + slight / 2)
    turns += [int(values.argmin())] * bool(values.min() < ends.min() - slight / 2)
    stops = [0, *sorted(turns), len(values) - 1]
    verbs = ["rises" if change > 0 else "falls" for change in np.diff(values[stops])]
    later = [f"{verb} to {point(stop)}" for verb, stop in zip(verbs[1:], stops[2:], strict=True)]
    return ", then ".join([f"{verbs[0]} from {point(0)} to {point(stops[1])}", *later])


def _commonest(curve: pd.DataFrame, visits: Visits) -> str:
    def top(time: float) -> str:
        row = curve[curve["time"] == time].nlargest(1, "estimate").iloc[0]
        return f"{row['category']} ({percent(row['estimate'])}) at {visits.model.time} {time_form(visits)(time)}"

    return f"is most often {listed(map(top, dict.fromkeys([curve['time'].min(), curve['time'].max()])))}"
