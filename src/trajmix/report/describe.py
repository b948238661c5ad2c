"""Models and curves in plain words."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from functools import partial

import numpy as np
import pandas as pd

from trajmix.arrays import Array
from trajmix.covariance import PATTERNS
from trajmix.data.formula import quote
from trajmix.model.binary_response import event_of
from trajmix.model.constructors import free_means, polynomial
from trajmix.model.fit import Fit
from trajmix.model.model import Model
from trajmix.report import fit_data
from trajmix.report.visits import FEW, Visits
from trajmix.report.words import decimals, listed, moment, number, percent, unquoted

METHODS = {
    "LCA": "repeated-measures latent class model",
    "LCTA": "latent class trajectory model",
    "CPMM": "covariance pattern mixture model",
    "GMM": "growth mixture model",
}
POLYNOMIALS = ("constant level", "straight line", "quadratic curve", "cubic curve")
RANDOM = ("a random intercept", "a random intercept and slope", "random quadratic curves")
PARTS = {
    "variance": "variances",
    "correlation": "correlations",
    "random": "covariances of the random effects",
    "random_scale": "scale of the random effects",
    "inflation": "zero inflation",
}
MOSTLY = 0.75
STEADY = 0.05  # the most that a category's probability may change and be said to change little
MOST_TURNS = 3
SLIGHT = 0.1  # of the standard deviation within classes: a smaller change is not called one


def family(model: Model) -> str:
    words = model.distribution.name.replace("_", " ").replace("zero ", "zero-").replace("log ", "log-")
    for name in ("Gaussian", "Bernoulli", "Poisson", "Student"):
        words = words.replace(name.lower(), name)
    return words


def dependence(model: Model) -> str:
    """What the model assumes of one subject's repeated measurements."""
    if model.random is None and model.correlation == "independent":
        return "treats a subject's measurements as independent, given the class"
    own = "level" if model.random == "1" else "curve"
    ways = [f"lets each subject have a {own} of their own about the mean"] * (model.random is not None)
    return listed(
        ways + ["allows for correlation between a subject's measurements"] * (model.correlation != "independent")
    )


def specification(model: Model, fit: Fit) -> str:
    """All that a reader needs to fit this outcome's model again."""
    distribution, several = f"the {family(model)} distribution{_settings(model)}", fit.classes > 1
    kind = f"followed a {METHODS[model.method]} ({model.method}), with" if several else "had"
    within, event = listed(_within(model)), event_of(fit.mixture.encoding.responses[fit.model.outcomes.index(model)])
    freed = listed(PARTS[part] for part in model.by_class if several)
    return (
        f"The outcome {unquoted(model.outcome)} {kind} {distribution}. {_curves(model, fit)}."
        + f' The event was "{event}".' * (event is not None)
        + f" The mean was adjusted for {model.common}{', with effects common to all classes' * several}."
        * bool(model.common)
        + f" {'Within classes, the' if several else 'The'} model had {within}."
        + f" The {freed} differed between classes." * bool(freed)
        + f" Dropout was modelled within each class, on {model.dropout}." * bool(model.dropout)
    )


def _settings(model: Model) -> str:
    given = {one.name: getattr(model.distribution, one.name) for one in fields(model.distribution)}
    plain = {name: listed(value) if isinstance(value, tuple) else value for name, value in given.items()}
    shown = "; ".join(f"{name} {value}" for name, value in plain.items() if value not in (None, ""))
    return f" ({shown})" * bool(shown)


def _curves(model: Model, fit: Fit) -> str:
    scale = " (on the linear scale)" * is_linked(model)
    if len(model.curves) > 1:
        each = [model.curves[own] for own in fit.mixture.order] if len(model.curves) == fit.classes else model.curves
        return f"The classes had, in order, {listed(f'a {_curve(model, terms)}' for terms in each)}{scale}"
    return (
        f"{'Each class had its own' if fit.classes > 1 else 'The mean was a'} {_curve(model, model.curves[0])}{scale}"
    )


def _curve(model: Model, terms: str) -> str:
    if terms.replace(" ", "") == free_means(model.wave or model.time).replace(" ", ""):
        return "level at each wave"
    if spline := re.fullmatch(rf"(?:1\+)?ns\({re.escape(quote(model.time))},df=(\d+)\)", terms.replace(" ", "")):
        return f"natural cubic spline with {spline[1]} degrees of freedom"
    return _named(model, terms, POLYNOMIALS) or f"curve in {terms}"


def _named(model: Model, terms: str, names: Sequence[str]) -> str | None:
    """The name for the degree of these terms, if they are a polynomial in time."""

    def plain(text: str) -> str:
        return text.replace(" ", "").removeprefix("1+")

    return {plain(polynomial(model.time, degree)): name for degree, name in enumerate(names)}.get(plain(terms))


def is_linked(model: Model) -> bool:
    """Whether the coefficients are on another scale than the outcome's mean."""
    return model.distribution.name not in ("gaussian", "student_t")


def _within(model: Model) -> Iterator[str]:
    if model.random is not None:
        diagonal = " (uncorrelated)" * (model.random_covariance == "diagonal")
        yield (_named(model, model.random, RANDOM) or f"random effects of {model.random}") + diagonal
    if model.correlation == "independent":
        yield "otherwise " * (model.random is not None) + "independent observations"
    else:
        yield f"{PATTERNS[model.correlation].title} correlation" + " with a nugget" * model.nugget
    if model.variance == "by_time":
        yield "a variance for each wave"


def contrasts(terms: Iterable[object]) -> str:
    """How to read the first term that is a category, if there is one."""
    if found := next(filter(None, (re.fullmatch(r"[^:]+\[T\.([^:]+)\]", str(term)) for term in terms)), None):
        return f"{found[0]} compares {found[1]} with the reference category, which has no row. "
    return ""


def search(fit: Fit) -> str:
    record = fit.search
    finished = f"{record.finished:,} were run to convergence and " * (record.finished < record.starts)
    return f"Of {record.starts:,} starting values, {finished}{record.replications:,} reached the reported solution."


def time_form(visits: Visits) -> Callable[[float], str]:
    return partial(moment, span=float(np.ptp(visits.rows.time)))


def value_form(visits: Visits, finest: float = np.inf) -> Callable[[float], str]:
    """How the outcome's means are written. A difference of `finest` stays visible."""
    if visits.is_probability:
        return lambda share: percent(min(max(share, 0), 1)) if finest > 0.03 else f"{share:.1%}"
    places = decimals(2 * visits.spread) - 1
    return partial(number, places=max(0, places, min(decimals(finest) - 2, places + 2)))


def courses(fit: Fit, visits: Visits) -> list[str]:
    """For each class, such as "falls from 5.1 at week 0 to 2.1 at week 6"."""
    table = fit_data.trajectories(fit, outcome=visits.name, level=None, observed=False)

    def told(place: int, curve: pd.DataFrame) -> str:
        if not len(curve):
            return "has too few visits to describe"
        return _course(curve, visits, place) if None in visits.observed else _commonest(curve, visits)

    labels = enumerate(fit.mixture.labels)
    return [told(place, _attended(table[table["class"] == label], visits, place)) for place, label in labels]


def _attended(curve: pd.DataFrame, visits: Visits, place: int) -> pd.DataFrame:
    """Its ends, and the waves at which the class was well seen. A bend between those may be the formula's doing."""
    if not visits.at_waves or visits.model.wave is not None:
        return curve
    waves = np.array(visits.response.shape.schedule.waves)[visits.seen[place] >= FEW]
    return curve[curve["time"].isin([curve["time"].min(), *waves, curve["time"].max()])]


def _course(curve: pd.DataFrame, visits: Visits, place: int) -> str:
    times, values = curve["time"].to_numpy(), curve["estimate"].to_numpy()
    value, when, slight = value_form(visits), time_form(visits), SLIGHT * visits.spread

    def point(stop: int) -> str:
        return f"{value(values[stop])} at {visits.time_word} {when(times[stop])}"

    if len(times) == 1:
        return f"is {point(0)}"
    if np.ptp(values) < slight:
        return f"changes little, from {point(0)} to {point(-1)}"
    stops = _stops(values, 2 * slight)
    verbs = ["rises" if change > 0 else "falls" for change in np.diff(values[stops])]
    later = [f"{verb} to {point(stop)}" for verb, stop in zip(verbs[1:], stops[2:], strict=True)]
    story = ", then ".join([f"{verbs[0]} from {point(0)} to {point(stops[1])}", *later])
    if visits.could_be_chance(place, times[stops]):
        return f"{story}, which could be chance"
    return story if later or abs(values[-1] - values[0]) < 2 * slight else story + _pace(times, values, visits)


def _stops(values: Array, least: float) -> list[int]:
    """The ends, and the main turns between them. The smallest swing is smoothed away until all are worth telling."""
    rising = np.diff(values) > 0
    stops = [0, *(1 + np.flatnonzero(rising[1:] != rising[:-1])).tolist(), len(values) - 1]
    while len(stops) > 2 and ((swings := np.abs(np.diff(values[stops]))).min() <= least or len(stops) > 2 + MOST_TURNS):
        smallest = int(swings.argmin())
        del stops[max(smallest, 1) : min(smallest + 2, len(stops) - 1)]
    return stops


def _pace(times: Array, values: Array, visits: Visits) -> str:
    """Such as ", mostly by week 3", if three quarters of the change fall in one half of the time."""
    done, middle = (values - values[0]) / (values[-1] - values[0]), (times[0] + times[-1]) / 2
    if (reached := times[done >= MOSTLY][0]) <= middle:
        return f", mostly by {visits.time_word} {time_form(visits)(reached)}"
    begun = times[done <= 1 - MOSTLY][-1]
    return f", mostly after {visits.time_word} {time_form(visits)(begun)}" if begun >= middle else ""


def _commonest(curve: pd.DataFrame, visits: Visits) -> str:
    def top(time: float) -> str:
        row = curve[curve["time"] == time].nlargest(1, "estimate").iloc[0]
        return f"{row['category']} ({percent(row['estimate'])}) at {visits.time_word} {time_form(visits)(time)}"

    steady = curve["time"].nunique() > 1 and curve.groupby("category")["estimate"].agg(np.ptp).max() < STEADY
    ends = dict.fromkeys([curve["time"].min(), curve["time"].max()])
    return f"{'changes little, and ' * bool(steady)}is most often {listed(map(top, ends))}"
