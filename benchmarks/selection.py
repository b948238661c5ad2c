"""How often a default `tm.select` finds the true number of classes, beside BIC alone and LCTA with BIC.

Usage: python benchmarks/selection.py [GROUP ...] [--replicates N] [--only TEXT] [--exhaustive] [--keep FILE]

The groups are paper300, paper750, null, other and weak. `--keep` appends each data set's outcome to a file; a later
run reads it and fits only what is missing. `--exhaustive` also fits every candidate, to show what pruning loses.
"""

import argparse
import json
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import trajmix as tm
from trajmix.arrays import Array

SEED = 2028
# Neely et al.: each class's intercept and slope.
PAPER = ((0.5, 0.0), (1.14, 0.316), (1.78, 0.632))


@dataclass(frozen=True)
class Design:
    """Polynomial classes with a random intercept and slope, and AR(1) or compound-symmetric errors."""

    curves: Sequence[Sequence[float]]
    sizes: Sequence[int]
    waves: int = 5
    ar1: float = 0.0  # the correlation one unit of time apart
    cs: float = 0.0
    sds: Sequence[float] = (1.0,)  # of the errors, by class
    random: tuple[float, float, float] = (0.0, 0.0, 0.0)  # the intercept's SD, the slope's, and their correlation
    dropout: float = 0.0  # the chance of leaving after a visit, when its value is average; higher values raise it
    jitter: float = 0.0
    binary: bool = False

    def draw(self, rng: np.random.Generator) -> pd.DataFrame:
        group = np.arange(len(self.sizes)).repeat(self.sizes)
        times = np.arange(self.waves) + rng.uniform(-self.jitter, self.jitter, (len(group), self.waves))
        y = np.array([np.polyval(self.curves[k][::-1], own) for k, own in zip(group.tolist(), times, strict=True)])
        level, slope, rho = self.random
        first, second = rng.standard_normal((2, len(group), 1))
        y += level * first + slope * (rho * first + np.sqrt(1 - rho**2) * second) * times
        if self.binary:
            y = (rng.random(y.shape) < expit(y)).astype(float)
        else:
            y += np.resize(self.sds, len(self.sizes))[group, None] * self._errors(times, rng)
        if self.dropout:
            leaves = rng.random(y.shape) < expit(np.log(self.dropout / (1 - self.dropout)) + 0.4 * (y - y.mean()))
            y[:, 1:][leaves.cumsum(axis=1)[:, :-1] > 0] = np.nan
        return pd.DataFrame({"id": np.arange(len(group)).repeat(self.waves), "time": times.ravel(), "y": y.ravel()})

    def _errors(self, times: Array, rng: np.random.Generator) -> Array:
        lag = np.abs(times[:, :, None] - times[:, None])
        correlation = self.cs + (1 - self.cs) * self.ar1**lag
        return np.matvec(np.linalg.cholesky(correlation), rng.standard_normal(times.shape))


def paper(each: int) -> dict[str, Design]:
    base, rhos = Design(PAPER, [each] * 3), (0.05, 0.1, 0.25, 0.5)
    return {
        "independent": base,
        **{f"AR(1) {rho}": replace(base, ar1=rho) for rho in rhos},
        **{f"compound symmetry {rho}": replace(base, cs=rho) for rho in rhos},
    }


def null(subjects: int) -> dict[str, Design]:
    base = Design(PAPER[1:2], [subjects])
    return {
        f"AR(1) 0.6, N={subjects}": replace(base, ar1=0.6),
        f"compound symmetry 0.4, N={subjects}": replace(base, cs=0.4),
        f"random slopes, N={subjects}": replace(base, random=(0.9, 0.35, 0.3)),
    }


GROUPS = {
    "paper300": paper(100),
    "paper750": paper(250),
    "null": null(100) | null(300) | null(2000),
    # The constants of the rule were not tuned on these.
    "other": {
        "dropout": Design(PAPER, [200] * 3, ar1=0.25, dropout=0.12),
        "unequal classes and variances": Design(
            ((0, 0), (0.5, 0.7), (4, -0.7)), [400, 75, 25], cs=0.3, sds=(0.8, 1.2, 1.6)
        ),
        "random slopes, 2 classes": Design(((0, 0), (0.5, 1.0)), [280, 120], 6, random=(1.0, 0.25, -0.2)),
        "random slopes, 3 classes": Design(((0, 0), (1, 1.0), (5, -0.6)), [250, 150, 100], random=(1.0, 0.3, 0.0)),
        "curved, 4 classes": Design(((0,), (0, 1.5, -0.3), (3, -1.5, 0.3), (3,)), [120, 100, 80, 100], 6, ar1=0.4),
        "own visit times": Design(((0, 0), (1, 0.6), (3, -0.4)), [150, 90, 60], ar1=0.4, jitter=0.45),
        "binary, random intercept": Design(((-1.5, 0), (-2, 0.8)), [300, 200], 8, random=(1, 0, 0), binary=True),
        "binary, one class": Design(((-1, 0.2),), [500], 8, random=(1.5, 0, 0), binary=True),
    },
    # The rule's weak spot, found while choosing it: a third class can stand in for a small spread of slopes.
    "weak": {"faint random slopes": Design(((0, 0), (1, 0.8)), [200, 100], sds=(0.775,), random=(0.8, 0.2, 0.0))},
}


def trial(group: str, name: str, replicate: int, exhaustive: bool) -> dict[str, object]:
    design = GROUPS[group][name]
    data = design.draw(np.random.default_rng([SEED, zlib.crc32(f"{group} {name}".encode()), replicate]))
    family, began = "bernoulli" if design.binary else "gaussian", time.process_time()
    search = partial(tm.select, data, outcome="y", id="id", time="time", family=family, n_jobs=1)
    found, seconds = search(), time.process_time() - began
    full = search(exhaustive=True) if exhaustive else found
    if found.interrupted or full.interrupted:
        raise KeyboardInterrupt
    pruning = {"same fit": full.key == found.key, "same classes": full.key.classes == found.key.classes}
    classes = {"default": found.best, "BIC": found.by("bic"), "HQ": found.by("hq"), "LCTA": found.lcta}
    return {
        **{"group": group, "design": name, "replicate": replicate, "exhaustive": exhaustive},
        **{"true": len(design.sizes), "seconds": seconds, "model": found.describe(found.key)},
        **{rule: fit.classes for rule, fit in classes.items() if fit is not None},
        **(pruning if exhaustive else {}),
    }


def report(trials: pd.DataFrame) -> None:
    """Percent correct. The error is the Monte Carlo standard error of the default's figure."""
    for group, own in trials.groupby("group", sort=False):
        right = own[["default", "BIC", "HQ", "LCTA"]].eq(own["true"], axis=0).mul(100)
        right = right.assign(fewer=100 * (own["default"] < own["true"]), seconds=own["seconds"])
        right = right.join(100 * own.filter(like="same").astype(float))
        by_design = right.groupby(own["design"], sort=False)
        table = by_design.mean().assign(error=by_design["default"].sem(), sets=by_design.size())
        error, sets = np.sqrt((table["error"] ** 2).sum()) / len(table), table["sets"].sum()
        table.loc["mean"] = dict(table.mean()) | {"error": error, "sets": sets}
        print(f"\n{group}\n{table.round(1).to_string()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS))
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--only", default="", help="only the designs with this in their name")
    parser.add_argument("--exhaustive", action="store_true")
    parser.add_argument("--keep", type=Path)
    asked = parser.parse_args()
    kept = map(json.loads, asked.keep.read_text().splitlines()) if asked.keep and asked.keep.exists() else ()
    done = {(one["group"], one["design"], one["replicate"], one["exhaustive"]): one for one in kept}
    designs = [(group, name) for group in asked.groups for name in GROUPS[group] if asked.only in name]
    for replicate in range(asked.replicates):
        for group, name in designs:
            if (key := (group, name, replicate, asked.exhaustive)) not in done:
                done[key] = trial(*key)
                if asked.keep:
                    with asked.keep.open("a") as file:
                        print(json.dumps(done[key]), file=file)
    report(pd.DataFrame([one for key, one in done.items() if key[:2] in designs and key[3] == asked.exhaustive]))


if __name__ == "__main__":
    main()
