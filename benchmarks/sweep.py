"""Every family and feature at several sizes, ranked by cost per row, to show what to make faster next.

Usage: python benchmarks/sweep.py [SUBJECTS ...] [--only NAME_PART ...] [--skip NAME_PART ...]

The cohort has three classes, six waves of which a fifth are missed, and a continuous covariate. Fits have 20 starts.
Times are CPU seconds on one thread; a command's include starting Python. variants.py sweeps the Gaussian structures.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from inputs import cohort, cpu_seconds
from scipy.special import expit

import trajmix as tm

COLUMNS = {"id": "id", "time": "time"}
Task = tuple[str, Callable[[], Any]]


def family_tasks(data: pd.DataFrame) -> Iterator[Task]:
    rng, y = np.random.default_rng(0), data["y"].to_numpy()
    centred, families = 0.4 * (y - y.mean()), tm.families
    counts, binary = rng.poisson(np.exp(0.5 * centred + 1)), rng.binomial(1, expit(centred))
    grades, positive = np.digitize(centred, [-1, 0, 1.5]), np.exp(0.5 * centred)
    outcomes = {
        "log_normal": positive,
        "student_t": y,
        families.CensoredNormal(lower=1): y.clip(1),
        families.TruncatedNormal(lower=0): np.abs(y),
        "gamma": positive,
        "exponential": rng.exponential(positive),
        "beta": expit(centred),
        "bernoulli": binary,
        families.Binomial(trials=7): rng.binomial(7, expit(centred)),
        "poisson": counts,
        "negative_binomial": rng.poisson(positive * rng.gamma(3, 1, len(y))),
        "zero_inflated_poisson": counts * (rng.random(len(y)) > 0.2),
        "ordinal": grades,
        "categorical": grades,
    }
    for family, values in outcomes.items():
        model = tm.Model("y ~ 1 + time", family=family, common="age", **COLUMNS)
        yield f"fit: {model.distribution.name}", partial(model.fit, data.assign(y=values), 3, starts=20)
    for family in "bernoulli", "poisson":
        model = tm.Model("y ~ 1 + time", family=family, random="1", **COLUMNS)
        yield f"fit: {family}, random intercept", partial(model.fit, data.assign(y=outcomes[family]), 3, starts=20)
    both = [tm.Model("y ~ 1 + time", **COLUMNS), tm.Model("events ~ 1 + time", family="poisson", **COLUMNS)]
    yield "fit: two outcomes", partial(tm.MultiTrajectory(both).fit, data.assign(events=counts), 3, starts=20)
    yield "fit: dropout", partial(both[0].replace(dropout="1 + previous").fit, data, 3, starts=20)


def feature_tasks(data: pd.DataFrame, folder: Path) -> Iterator[Task]:
    model = tm.Model("y ~ 1 + time", common="age", random="1", correlation="ar1", **COLUMNS)
    data = data.assign(later=data["group"] + np.sin(data["id"]))
    fit, larger = (model.fit(data, classes, starts=20) for classes in (3, 4))
    data.to_csv(file := folder / "data.csv", index=False)
    fit.save(saved := folder / "model.json")
    fresh = partial(replace, fit)  # a copy without the cached results
    times = np.unique(data["time"]).tolist()
    sample = {"subjects": fit.n_subjects, "times": times, "covariates": {"age": {"values": [50, 60, 70]}}}
    design = {"population": fit, "sample": sample, "analysis": {"classes": [3]}}
    yield from {
        "fit: Gaussian, AR(1) and random intercept": partial(model.fit, data, 3, starts=20),
        "fit: the same, default search": partial(model.fit, data, 3),
        "standard errors": lambda: fresh().coefficients,
        "covariance check": lambda: fresh().check_covariance().p,
        "Vuong-Lo-Mendell-Rubin test": lambda: tm.lmr_test(fresh(), replace(larger)),
        "bootstrap test, 19 draws": partial(tm.bootstrap_test, fit, larger, draws=19, n_jobs=1),
        "stability, 20 draws": partial(tm.stability, fit, draws=20, n_jobs=1),
        "predictors": partial(fit.predictors, "age", data),
        "later outcome": partial(fit.distal, "later", data),
        "predict_proba": partial(fit.predict_proba, data),
        "forecast": partial(fit.forecast, times=[1.25]),
        "simulate": fit.simulate,
        "read": partial(tm.read, file, **COLUMNS),
        "report": lambda: tm.report(fit, folder / "report.html"),
        "select": partial(tm.select, data, outcome="y", n_jobs=1, **COLUMNS),
        "study, 5 replicates": lambda: tm.study.run(design, replicates=5, n_jobs=1),
        "command: fit": partial(command, "fit", file, "--formula=y ~ time", "--classes=3", "--correlation=ar1"),
        "command: predict": partial(command, "predict", saved, file, "--out", folder / "classes.csv"),
        "command: analyze": partial(command, "analyze", file, "--outcome=y", "--jobs=1", "--out", folder / "out"),
    }.items()


def command(*arguments: str | Path) -> None:
    program, one_thread = Path(sys.executable).with_name("trajmix"), os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([program, *arguments], check=True, capture_output=True, env=one_thread)


def seconds(task: Callable[[], Any]) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return cpu_seconds(task)[0] + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", type=int, default=[300, 3000, 300_000])
    parser.add_argument("--only", nargs="+", default=[""])
    parser.add_argument("--skip", nargs="+", default=[])
    options, table = parser.parse_args(), {}
    for subjects in options.subjects:
        data = cohort(subjects, missed=0.2)[["id", "time", "y", "age", "group"]]
        with tempfile.TemporaryDirectory() as folder:
            for name, task in (*family_tasks(data), *feature_tasks(data, Path(folder))):
                if any(part in name for part in options.only) and not any(part in name for part in options.skip):
                    table.setdefault(name, []).append(taken := seconds(task))
                    print(f"{subjects:,} {name}: {taken:.2f}", file=sys.stderr)
    sizes = " | ".join(f"{subjects:,}" for subjects in options.subjects)
    print(f"| Task | {sizes} | Microseconds a row, at the largest |\n|---|{'--:|' * (len(options.subjects) + 1)}")
    for name, times in sorted(table.items(), key=lambda item: -item[1][-1]):
        print(f"| {name} | {' | '.join(f'{one:.2f}' for one in times)} | {1e6 * times[-1] / len(data):.1f} |")


if __name__ == "__main__":
    main()
