"""Each family with data drawn by SciPy, and its density as SciPy has it. Nothing here uses trajmix's formulas."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logsumexp

import trajmix as tm
from trajmix import families as f


class Law(NamedTuple):
    log_density: Callable
    draw: Callable
    mean: Any


def scipy_law(frozen):
    return Law(getattr(frozen, "logpmf", None) or frozen.logpdf, lambda rng: frozen.rvs(random_state=rng), frozen.mean)


def censored(eta, own, rows):
    normal = stats.norm(eta, np.sqrt(own["residual variance"]))

    def log_density(y):
        return np.select([y <= -1, y >= 2], [normal.logcdf(-1), normal.logsf(2)], normal.logpdf(y))

    def mean():  # the integral of the survival function
        cuts = (np.arange(3000) + 0.5) / 1000 - 1
        return -1 + normal.sf(cuts.reshape(-1, *[1] * np.ndim(eta))).sum(axis=0) / 1000

    return Law(log_density, lambda rng: normal.rvs(random_state=rng).clip(-1, 2), mean)


def truncated(eta, own, rows):
    sd = np.sqrt(own["residual variance"])
    return scipy_law(stats.truncnorm((-2 - eta) / sd, (3 - eta) / sd, eta, sd))


def inflated(eta, own, rows):
    extra = expit(own["inflation log odds: Intercept"] + own["inflation log odds: time"] * rows["time"].to_numpy())
    poisson = stats.poisson(np.exp(eta) * rows["exposure"].to_numpy())
    return Law(
        lambda y: np.log(extra * (y == 0) + (1 - extra) * poisson.pmf(y)),
        lambda rng: poisson.rvs(random_state=rng) * (rng.random(eta.shape) > extra),
        lambda: (1 - extra) * poisson.mean(),
    )


def ordinal(error):
    def law(eta, own, rows):
        cuts = np.array([-np.inf, 0, own["threshold between 1 and 2"], own["threshold between 2 and 3"], np.inf])
        return Law(
            lambda y: np.log(error.cdf(cuts[y.astype(int) + 1] - eta) - error.cdf(cuts[y.astype(int)] - eta) + 1e-300),
            lambda rng: np.searchsorted(cuts[1:], eta + error.rvs(size=eta.shape, random_state=rng)),
            lambda: sum(error.sf(cut - eta) for cut in cuts[1:-1]),
        )

    return law


def negative_binomial(eta, own, rows):
    size = 1 / own["dispersion"]
    return scipy_law(stats.nbinom(size, size / (size + np.exp(eta) * rows["exposure"].to_numpy())))


def plain(make):
    return lambda eta, own, rows: scipy_law(make(eta, own, rows))


class Case(NamedTuple):
    family: Any
    law: Callable  # of the linear predictor, the family's own parameters by name, and the rows
    own: dict


CUTS = {"threshold between 1 and 2": 0.8, "threshold between 2 and 3": 1.8}
CASES = {
    "log_normal": Case(
        "log_normal",
        plain(lambda eta, own, _: stats.lognorm(np.sqrt(own["residual variance"]), scale=np.exp(eta))),
        {"residual variance": 0.4},
    ),
    "student_t": Case(
        "student_t",
        plain(lambda eta, own, _: stats.t(own["degrees of freedom"], eta, np.sqrt(own["squared scale"]))),
        {"squared scale": 0.4, "degrees of freedom": 4.0},
    ),
    "student_t with 5 df": Case(
        f.StudentT(df=5),
        plain(lambda eta, own, _: stats.t(5, eta, np.sqrt(own["squared scale"]))),
        {"squared scale": 0.4},
    ),
    "censored_normal": Case(f.CensoredNormal(lower=-1, upper=2), censored, {"residual variance": 0.8}),
    "truncated_normal": Case(f.TruncatedNormal(lower=-2, upper=3), truncated, {"residual variance": 0.6}),
    "gamma": Case(
        "gamma", plain(lambda eta, own, _: stats.gamma(own["shape"], scale=np.exp(eta) / own["shape"])), {"shape": 3.0}
    ),
    "exponential": Case("exponential", plain(lambda eta, *_: stats.expon(scale=np.exp(eta))), {}),
    "beta": Case(
        "beta",
        plain(lambda eta, own, _: stats.beta(own["precision"] * expit(eta), own["precision"] * expit(-eta))),
        {"precision": 15.0},
    ),
    "bernoulli": Case("bernoulli", plain(lambda eta, *_: stats.bernoulli(expit(eta))), {}),
    "binomial": Case(
        f.Binomial(trials="trials"), plain(lambda eta, _, rows: stats.binom(rows["trials"].to_numpy(), expit(eta))), {}
    ),
    "poisson": Case("poisson", plain(lambda eta, *_: stats.poisson(np.exp(eta))), {}),
    "negative_binomial": Case(f.NegativeBinomial(exposure="exposure"), negative_binomial, {"dispersion": 0.4}),
    "zero_inflated_poisson": Case(
        f.ZeroInflatedPoisson(inflation="1 + time", exposure="exposure"),
        inflated,
        {"inflation log odds: Intercept": -1.0, "inflation log odds: time": 0.5},
    ),
    "ordinal": Case("ordinal", ordinal(stats.logistic), CUTS),
    "ordinal probit": Case(f.Ordinal(link="probit"), ordinal(stats.norm), CUTS),
}
CURVES = np.array([[-1.0, 0.3], [1.0, 0.8]])


def visits(subjects, rng, waves=6, jitter=0.0, missed=0.1):
    time = np.tile(np.linspace(0, 1, waves), subjects) + jitter * rng.random(subjects * waves)
    rows = pd.DataFrame({"id": np.arange(subjects).repeat(waves), "time": time})
    rows = rows.assign(trials=rng.integers(2, 6, len(rows)), exposure=rng.choice([1.0, 2.0], len(rows)))
    return rows[rng.random(len(rows)) >= missed].reset_index(drop=True)


def draw(case, subjects=150, seed=0, curves=CURVES, sd=(0.0, 0.0), **design):
    """Classes of equal size. `sd` is that of a random intercept and of an independent random slope."""
    rng = np.random.default_rng(seed)
    rows, classes = visits(subjects, rng, **design), rng.integers(len(curves), size=subjects)
    own = (curves[classes] + sd * rng.standard_normal((subjects, 2)))[rows["id"]]
    y = case.law(own[:, 0] + own[:, 1] * rows["time"].to_numpy(), case.own, rows).draw(rng)
    return rows.assign(y=y * 1.0, truth=classes[rows["id"]])


def model(case, **options):
    return tm.Model("y ~ 1 + time", id="id", time="time", family=case.family, **options)


def estimates(fit, label):
    table = fit.parameters.query("part != 'membership'")
    return table[table["class"] == label].set_index("term")["estimate"]


def effects_grid(own, points):
    """Random intercepts and slopes on a plain grid (2, nodes), with their log weights."""
    axis, variance = np.linspace(-7, 7, points), own.get("variance of Intercept")
    if variance is None:
        return np.zeros((2, 1)), np.zeros(1)
    if "variance of time" in own:
        covariance = own.get("covariance of Intercept and time", 0)
        values, vectors = np.linalg.eigh([[variance, covariance], [covariance, own["variance of time"]]])
        z, root = np.reshape(np.meshgrid(axis, axis), (2, -1)), vectors * np.sqrt(values.clip(0))
    else:
        z, root = axis[None], np.array([[np.sqrt(variance)], [0]])
    log_weights = -0.5 * (z * z).sum(axis=0)
    return root @ z, log_weights - logsumexp(log_weights)


def class_log_densities(case, fit, data, points=121):
    """(K, n) from the reported estimates, by SciPy's density and the trapezoid rule."""
    found, time, member = [], data["time"].to_numpy(), pd.get_dummies(data["id"]).to_numpy(float)
    for label in fit.proportions.index:
        own = estimates(fit, label)
        effects, log_weights = effects_grid(own, points)
        eta = own["Intercept"] + effects[0][:, None] + (own["time"] + effects[1][:, None]) * time
        with np.errstate(divide="ignore"):
            by_row = case.law(eta, own, data).log_density(data["y"].to_numpy()).clip(-1e9)
        found.append(logsumexp(by_row @ member + log_weights[:, None], axis=0))
    return np.array(found)


def log_likelihood(case, fit, data, points=121):
    joint = class_log_densities(case, fit, data, points) + np.log(fit.proportions.to_numpy())[:, None]
    return logsumexp(joint, axis=0).sum()
