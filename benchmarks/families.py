"""Interval coverage of the families that no other program was run on, and how time grows with the rows.

Usage: python benchmarks/families.py coverage [REPLICATES [FIRST_SEED [MODEL]]] | scaling

The data come from the test suite's generators, which use SciPy and none of trajmix's formulas.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import trajmix as tm

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "families"))
import family_cases
import joint_cases

SUBJECTS, STARTS = 500, 6


class Trial(NamedTuple):
    intervals: pd.DataFrame  # with lower and upper, a row for each true value
    truth: list[float]


def rows_of(fit: tm.Fit, *parts: str) -> pd.DataFrame:
    """By outcome, then term, then class, with a shared parameter once."""
    table = fit.parameters[fit.parameters["part"].isin(parts)]
    return table[~table["shared"] | (table["class"] == table["class"].iloc[0])]


def of_family(name: str, seed: int) -> Trial:
    case = family_cases.CASES[name]
    fit = family_cases.model(case).fit(family_cases.draw(case, SUBJECTS, seed), 2, starts=STARTS)
    truth = [0.5, 0.5, *family_cases.CURVES.T.ravel(), *case.own.values()]
    return Trial(rows_of(fit, "proportion", "curve", "variance", "df"), truth)


def of_random_effects(name: str, sd: tuple[float, float], curves: list[list[float]], seed: int) -> Trial:
    case, truth = family_cases.CASES[name], np.array(curves)
    data = family_cases.draw(case, SUBJECTS // (2 if sd[1] else 1), seed, truth, sd, waves=8)
    fit = family_cases.model(case, random="1 + time" if sd[1] else "1").fit(data, len(truth), starts=STARTS)
    table = rows_of(fit, "curve", "random")
    spread = [sd[0] ** 2, sd[1] ** 2, 0] if sd[1] else [sd[0] ** 2]
    return Trial(table[~table["term"].str.startswith("correlation")], [*truth.T.ravel(), *spread])


def of_dual(seed: int) -> Trial:
    linkage, joint = (
        joint_cases.DUAL.fit(joint_cases.dual_data(SUBJECTS, seed), (2, 3), starts=STARTS).linkage(),
        joint_cases.JOINT,
    )
    given = [(joint / joint.sum(axis=0)).T, joint / joint.sum(axis=1)[:, None]]
    return Trial(
        pd.concat([linkage.joint, linkage.conditional]), [*joint.ravel(), *given[0].ravel(), *given[1].ravel()]
    )


def of_dropout(seed: int) -> Trial:
    fit = joint_cases.dropout_model().fit(joint_cases.dropout_data(SUBJECTS, seed), 2, starts=STARTS)
    truth = [0.5, 0.5, *joint_cases.SCORES.T.ravel(), *joint_cases.HAZARDS.T.ravel()]
    return Trial(rows_of(fit, "proportion", "curve"), truth)


TRIALS: dict[str, Callable[[int], Trial]] = {
    **{name: partial(of_family, name) for name in ("negative_binomial", "gamma", "student_t", "truncated_normal")},
    "binary, random intercept": partial(of_random_effects, "bernoulli", (1.0, 0.0), [[-2.0, -1.0], [0.0, 3.0]]),
    "Poisson, random slope": partial(of_random_effects, "poisson", (0.4, 0.5), [[0.0, -0.5], [1.5, 1.0]]),
    "dual": of_dual,
    "dropout": of_dropout,
}


def coverage(most: int = 300, first_seed: int = 0, only: str = "") -> None:
    """An interval that could not be computed counts as a miss. Random effects get a third of the replicates."""
    print("| Model | Data sets | Parameters | Mean coverage | Lowest | Highest | CPU s a fit |")
    print("|---" * 7 + "|")
    for name, run in ({only: TRIALS[only]} if only else TRIALS).items():
        started, replicates = time.process_time(), most // 3 if "random" in name else most
        trials = (run(first_seed + seed) for seed in range(replicates))
        covered = np.mean([(table["lower"] <= truth) & (table["upper"] >= truth) for table, truth in trials], axis=0)
        figures = " | ".join(f"{value:.3f}" for value in (covered.mean(), covered.min(), covered.max()))
        seconds = (time.process_time() - started) / replicates
        print(f"| {name} | {replicates} | {len(covered)} | {figures} | {seconds:.2f} |", flush=True)


def adherence(subjects: int, waves: int) -> pd.DataFrame:
    rng, month = np.random.default_rng(0), np.linspace(0, 1, waves)
    curves = np.array([2 + 0 * month, 2 - 5 * month, -2 + 3 * month**2, -2 + 0 * month])
    y = rng.random((subjects, waves)) < expit(curves[rng.integers(4, size=subjects)])
    return pd.DataFrame({"id": np.arange(subjects).repeat(waves), "time": np.tile(month, subjects), "y": y.ravel() * 1})


def scaling() -> None:
    model = tm.lcta("y", id="id", time="time", family="bernoulli")
    model.fit(adherence(50, 12), 1)
    print("| Subjects | Waves | Rows | CPU seconds | Microseconds a row |\n|---|---|---|---|---|")
    for subjects, waves in (540, 108), (2162, 108), (8649, 27), (8649, 108):
        data, started = adherence(subjects, waves), time.process_time()
        model.fit(data, 4, starts=20)
        seconds = time.process_time() - started
        print(f"| {subjects:,} | {waves} | {len(data):,} | {seconds:.2f} | {1e6 * seconds / len(data):.2f} |")


if __name__ == "__main__":
    with threadpool_limits(1):
        {"coverage": coverage, "scaling": scaling}[sys.argv[1]](*map(int, sys.argv[2:4]), *sys.argv[4:])
