"""How often the covariance check and the tests of K against K - 1 reject at the 5% level, on simulated data.

Usage: python benchmarks/calibration.py {size,power,lrt} [--replicates N] [--starts N] [--only TEXT]

`size` and `power` are the covariance check's, under true and false models. `lrt` tests the true K against K + 1.
"""

import argparse
import time
import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import trajmix as tm
from trajmix.arrays import Array

# Neely et al.: each class's intercept and slope, with variance one.
PAPER = ((0.5, 0.0), (1.14, 0.316), (1.78, 0.632))
DRAWS = 19  # the fewest with which the bootstrap test has an exact 5% level; one exceedance then settles it


@dataclass(frozen=True)
class Setting:
    """Data with exactly `each` subjects a class, and the model that is fitted to them."""

    model: dict[str, Any] = field(default_factory=dict)
    classes: int | None = None  # to fit, if not the true number
    curves: tuple[tuple[float, float], ...] = PAPER
    each: int = 100
    waves: int = 5
    ar1: float = 0.0
    intercept: float = 0.0  # the share of the variance that is a random intercept's
    slope: float = 0.0  # the standard deviation of a random slope
    spread: tuple[float, ...] = (1, 1, 1)  # each class's residual standard deviation
    growth: float = 0.0  # of the residual standard deviation, a wave
    missed: float = 0.0  # completely at random
    dropout: bool = False  # more likely after a high value
    jitter: float = 0.0

    def draw(self, rng: np.random.Generator) -> pd.DataFrame:
        group = np.arange(len(self.curves)).repeat(self.each)
        wave = np.tile(np.arange(self.waves), (len(group), 1))
        times, errors = wave + rng.uniform(-self.jitter, self.jitter, wave.shape), rng.normal(size=wave.shape)
        for now in range(1, self.waves):
            carried = self.ar1 ** (times[:, now] - times[:, now - 1])
            errors[:, now] = carried * errors[:, now - 1] + np.sqrt(1 - carried**2) * errors[:, now]
        errors *= np.sqrt(1 - self.intercept) * np.array(self.spread)[group, None] * (1 + self.growth * wave)
        own = np.array(self.curves)[group] + rng.normal(size=(len(group), 2)) * [np.sqrt(self.intercept), self.slope]
        y = self._outcome(own[:, :1] + own[:, 1:] * times, errors, rng)
        leaves = self.dropout * (rng.random(wave.shape) < expit(0.5 * y - 2.7))
        seen = (leaves.cumsum(axis=1) == leaves) & (rng.random(wave.shape) >= self.missed)
        subject = np.nonzero(seen)[0]
        return pd.DataFrame({"id": subject, "time": times[seen], "y": y[seen], "site": subject % 60})

    def _outcome(self, curve: Array, errors: Array, rng: np.random.Generator) -> Array:
        match self.model.get("family"):
            case "bernoulli":
                return 1.0 * (1.5 * (curve - 2) + np.log(1 / ndtr(-errors) - 1) > 0)
            case "poisson":
                return 1.0 * rng.poisson(np.exp(0.5 * curve))
        return curve + errors

    def fit(self, data: pd.DataFrame, starts: int | None, more: int = 0) -> tm.Fit:
        model = tm.Model("y ~ 1 + time", id="id", time="time", **self.model)
        return model.fit(data, (self.classes or len(self.curves)) + more, starts=starts)


LCTA = Setting()
AR1 = Setting({"correlation": "ar1"}, ar1=0.5)
SYMMETRIC = Setting({"correlation": "cs"}, intercept=0.5)
SLOPES = Setting({"random": "1 + time"}, intercept=0.3, slope=0.15)
TRUE = {"independent": LCTA, "AR(1)": AR1, "compound symmetry": SYMMETRIC, "random slopes": SLOPES}
SETTINGS = {
    "size": {
        **TRUE,
        **{f"{name}, 25% missed": replace(setting, missed=0.25) for name, setting in TRUE.items()},
        **{f"{name}, dropout": replace(setting, dropout=True) for name, setting in TRUE.items()},
        "independent, 90 subjects": replace(LCTA, each=30),
        "independent, a class too many": replace(LCTA, classes=4),
        "independent, 60 clusters": Setting({"cluster": "site"}),
        "independent, modelled dropout": Setting({"dropout": "1 + previous"}, dropout=True),
        "exponential, own times": Setting({"correlation": "exponential"}, ar1=0.5, jitter=0.4),
        "binary": Setting({"family": "bernoulli"}),
        "counts": Setting({"family": "poisson"}),
    },
    "power": {
        "AR(1) 0.25, LCTA with 3 classes": Setting(ar1=0.25),
        "AR(1) 0.25, LCTA with 4 classes": Setting(ar1=0.25, classes=4),
        "AR(1) 0.25, own times, LCTA": Setting(ar1=0.25, jitter=0.4),
        "compound symmetry 0.25, LCTA": Setting(intercept=0.25),
        "compound symmetry 0.5, AR(1) fitted": replace(SYMMETRIC, model=AR1.model),
        "AR(1) 0.5, compound symmetry fitted": replace(AR1, model=SYMMETRIC.model),
        "SD grows by 40% over the waves, LCTA": Setting(growth=0.1),
        "class SDs 0.8, 1 and 1.2, LCTA": Setting(spread=(0.8, 1, 1.2)),
        "binary with latent AR(1) 0.5, LCTA": Setting({"family": "bernoulli"}, ar1=0.5),
    },
    "lrt": {
        "independent, 1 class": replace(LCTA, curves=PAPER[:1]),
        "AR(1), 2 classes, 25% missed": replace(AR1, curves=PAPER[::2], each=60, missed=0.25),
        "independent, 3 classes": LCTA,
    },
}


def p_values(group: str, setting: Setting, data: pd.DataFrame, starts: int | None, seed: int) -> dict[str, float]:
    fit = setting.fit(data, starts)
    if group != "lrt":
        return {"check": fit.check_covariance().p}
    larger = setting.fit(data, starts, more=1)
    return {
        "bootstrap": tm.bootstrap_test(fit, larger, draws=DRAWS, stop_after=1, seed=seed, n_jobs=1).p,
        **{variant: tm.lmr_test(fit, larger, variant).p for variant in ("mplus", "vuong")},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=SETTINGS)
    parser.add_argument("--replicates", type=int, default=300)
    parser.add_argument("--starts", type=int, help="of each fit; the default search costs several times more")
    parser.add_argument("--only", default="", help="run the settings whose name holds this text")
    arguments = parser.parse_args()
    for name, setting in SETTINGS[arguments.group].items():
        if arguments.only in name:
            began, rng = time.process_time(), np.random.default_rng(zlib.crc32(name.encode()))
            found = [
                p_values(arguments.group, setting, setting.draw(rng), arguments.starts, seed)
                for seed in range(arguments.replicates)
            ]
            rates = ", ".join(f"{test} {rate:.1%}" for test, rate in (pd.DataFrame(found) <= 0.05).mean().items())
            print(f"{name:<42}{rates} of {len(found)} ({time.process_time() - began:.0f} CPU s)", flush=True)


if __name__ == "__main__":
    main()
