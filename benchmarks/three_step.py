"""Bias and coverage of the estimators that follow the classes, in simulated cohorts with an entropy near 0.7.

Usage: python benchmarks/three_step.py [--replicates 1000] [--subjects 1000] [--jobs N]
"""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import trajmix as tm
from trajmix.parallel import Failure, Workers

MODEL = tm.Model("y ~ 1 + time", id="id", time="time", random="1")
TIMES = np.arange(4.0)
CURVES = np.array([[0, 0], [0.4, 0.65], [1.6, 1.0]])  # an intercept and a slope for each class
LOG_ODDS = np.array([[0, 0], [-0.2, 0.7], [-0.5, 1.0]])  # of each class: an intercept, and the effect of x
EFFECTS = np.array([0, 0.8, 1.4])  # of each class on every later outcome, on the scale of its link


def cohort(subjects: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The visits, and one row a subject."""
    x = rng.normal(size=subjects)
    group = (LOG_ODDS[:, 0] + np.outer(x, LOG_ODDS[:, 1]) + rng.gumbel(size=(subjects, 3))).argmax(axis=1)
    y = CURVES[group, :1] + CURVES[group, 1:] * TIMES + rng.normal(0, 0.5, (subjects, 1))
    y += rng.normal(0, 0.96, y.shape)
    effect, censoring = EFFECTS[group], rng.uniform(0, 4, subjects)
    event = rng.weibull(1.5, subjects) * np.exp((1.5 - effect) / 1.5)
    later = {
        "continuous": effect + 0.5 * x + rng.normal(size=subjects),
        "binary": rng.random(subjects) < expit(effect - 0.7),
        "count": rng.poisson(np.exp(effect) * rng.gamma(3, 1 / 3, subjects)),
        "survival": np.minimum(event, censoring),
        "died": event < censoring,
    }
    visits = pd.DataFrame(
        {"id": np.arange(subjects).repeat(len(TIMES)), "time": np.tile(TIMES, subjects), "y": y.ravel()}
    )
    return visits, pd.DataFrame({"id": np.arange(subjects), "x": x, **later})


def replicate(size: int, seed: int) -> pd.DataFrame:
    """Classes 2 and 3 against class 1, by every estimator."""
    visits, subjects = cohort(size, np.random.default_rng(seed))
    fit, tables = MODEL.fit(visits, 3, starts=10), {}
    for method, se in ("ml", "corrected"), ("two_step", "corrected"), ("ml", "mplus"):
        found = fit.predictors("x", subjects, method=method, se=se)
        tables["predictor", method + ", Mplus errors" * (se == "mplus")] = found.coefficients[1::2]
    tables["predictor", "naive"] = found.naive[1::2]
    requests = {
        "continuous": {"adjust": "x"},
        "binary": {},
        "count": {"kind": "count"},
        "survival": {"event": "died"},
    }
    for outcome, options in requests.items():
        for method in ("ml",) if outcome == "binary" else ("bch", "ml"):  # without covariates, the two are the same
            found = fit.distal(outcome, subjects, method=method, **options)
            tables[outcome, method] = found.pairwise[:2]
        tables[outcome, "naive"] = found.naive.pairwise[:2]
    table = pd.concat(tables, names=["analysis", "estimator"]).reset_index()
    place = table["class"].to_numpy() - 1
    return table.assign(
        truth=np.where(table["analysis"] == "predictor", LOG_ODDS[place, 1], EFFECTS[place]), entropy=fit.entropy
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--subjects", type=int, default=1000)
    parser.add_argument("--jobs", type=int)
    arguments, began = parser.parse_args(), time.perf_counter()
    found = Workers(arguments.jobs).map(partial(replicate, arguments.subjects), range(arguments.replicates), "Cohorts")
    failures = [one for one in found if isinstance(one, Failure)]
    table = pd.concat([one for one in found if not isinstance(one, Failure)])
    table["bias %"] = 100 * (table["estimate"] / table["truth"] - 1)
    table["coverage %"] = 100.0 * table["truth"].between(table["lower"], table["upper"])
    groups = table.groupby(["analysis", "estimator", "class"], sort=False)
    summary = (
        groups[["bias %", "coverage %"]].mean().assign(**{"se / sd": groups["se"].mean() / groups["estimate"].std()})
    )
    print(summary.unstack("class", sort=False).round(2).to_string())
    print(f"Mean entropy {table['entropy'].mean():.3f}; {len(failures)} of {len(found)} cohorts failed.")
    print(*{one.message for one in failures}, f"{time.perf_counter() - began:.0f} s", sep="\n")


if __name__ == "__main__":
    main()
