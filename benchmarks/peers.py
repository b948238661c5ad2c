"""Time trajmix beside its fastest peers, in one run.

Usage: python benchmarks/peers.py [NAME_PART ...]

Each side gets the same data and number of starts, one thread, and a process of its own. Times are medians of CPU
seconds from data in memory to a finished fit. R peers need `Rscript` on the PATH; a missing one is reported as such.
"""

import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from inputs import SHARED, cpu_seconds, discrete_data, four_classes, in_new_process, paper_data

import trajmix as tm

REPEATS, PEER_REPEATS, PATIENCE = 9, 3, 20
LINE, QUADRATIC = "y ~ 1 + time", "1 + time + I(time**2)"
Timing = tuple[float, float, float]  # seconds, log-likelihood, megabytes


@dataclass(frozen=True)
class Job:
    data: Callable[[], pd.DataFrame]
    model: dict[str, Any] | None  # None runs the default `tm.select`
    peer: str
    target: float  # the least ratio of the peer's time to ours
    classes: int = 3
    starts: int = 20
    errors: bool = False  # whether the peer's time includes standard errors


def reference(name: str) -> pd.DataFrame:
    return pd.read_csv(SHARED / "reference" / "data" / f"{name}.csv")


def complete_election() -> pd.DataFrame:
    """StepMix's fastest measurement model needs complete rows."""
    return reference("election").dropna(subset="y").groupby("id").filter(lambda rows: len(rows) == 12)


def jobs() -> dict[str, Job]:
    lcta, ar1, free = {"formula": LINE}, {"formula": LINE, "correlation": "ar1"}, {"formula": "y ~ 0 + C(time)"}
    paquid = {"formula": f"IST ~ {QUADRATIC}", "common": "CEP", "random": QUADRATIC}
    inflated = {"formula": f"contacts ~ {QUADRATIC}", "by_class": ["inflation"]}
    inflated["family"] = tm.families.ZeroInflatedPoisson(inflation="1 + time")
    lca = free | {"variance": "by_time", "by_class": ["variance"]}
    small, medium, large = (partial(paper_data, subjects) for subjects in (300, 3000, 30_000))
    return {
        "LCTA, N=300": Job(small, lcta, "flexmix_gaussian", 50),
        "LCTA, N=3,000": Job(medium, lcta, "flexmix_gaussian", 200),
        "CPMM AR(1), N=300": Job(small, ar1, "OpenMx_ar1", 100),
        "CPMM AR(1), N=3,000": Job(medium, ar1, "OpenMx_ar1", 200),
        "CPMM AR(1), N=30,000": Job(large, ar1, "yardstick", 0.5),
        "GMM random intercept, N=3,000": Job(medium, lcta | {"random": "1"}, "OpenMx_cs", 200),
        "GMM own times, PAQUID": Job(partial(reference, "paquid"), paquid, "lcmm_paquid", 100, starts=30, errors=True),
        "LCA, N=588, K=4": Job(four_classes, lca, "sklearn", 10, classes=4, starts=100),
        "Zero-inflated Poisson, Toronto": Job(partial(reference, "to1adj"), inflated, "crimCV_zip", 50, starts=21),
        **{
            f"{family.capitalize()} LCTA, N=3,000": Job(
                partial(discrete_data, family, 3000), lcta | {"family": family}, f"flexmix_{family}", 100
            )
            for family in ("bernoulli", "poisson")
        },
        "Categorical LCA, election": Job(complete_election, free | {"family": "categorical"}, "stepmix", 10),
        "Default select, 2,000 x 8": Job(partial(paper_data, 2000, 8), None, "OpenMx_ar1", 1),
    }


def ours(name: str) -> tuple[float, float]:
    job = jobs()[name]
    data = job.data()

    def run() -> float:
        if job.model is None:
            return tm.select(data, outcome="y", id="id", time="time", n_jobs=1).best.loglik
        fit = tm.Model(id="id", time="time", **job.model).fit(data, job.classes, starts=job.starts, se="observed")
        if job.errors:
            assert fit.coefficients["se"].notna().all()
        return fit.loglik

    return cpu_seconds(run, REPEATS, PATIENCE)


def in_python(name: str) -> tuple[float, float]:
    job = jobs()[name]
    y = job.data().pivot(index="id", columns="time", values="y").to_numpy()
    if job.peer == "sklearn":
        from sklearn.mixture import GaussianMixture

        peer = GaussianMixture(job.classes, covariance_type="diag", tol=1e-10, max_iter=10_000, n_init=job.starts)
        return cpu_seconds(lambda: peer.set_params(random_state=0).fit(y).score(y) * len(y), PEER_REPEATS, PATIENCE)
    if job.peer == "stepmix":
        from stepmix.stepmix import StepMix

        peer = StepMix(job.classes, measurement="categorical", n_init=job.starts, random_state=0, progress_bar=0)
        codes = (y - y.min()).astype(int)
        return cpu_seconds(lambda: peer.fit(codes).score(codes) * len(y), PEER_REPEATS, PATIENCE)
    import yardstick

    waves = np.ascontiguousarray(y.T[None])
    run = partial(yardstick.fit, waves, "ar1", job.classes, np.random.default_rng(0), job.starts)
    return cpu_seconds(lambda: run()[0], REPEATS, PATIENCE)


def in_r(job: Job, repeats: int = PEER_REPEATS) -> Timing | None:
    if not shutil.which("Rscript"):
        return None
    times: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        job.data().to_csv(path := Path(folder) / "data.csv", index=False)
        command = ["Rscript", Path(__file__).with_suffix(".R"), job.peer, path, str(job.classes), str(job.starts)]
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        while len(times) < repeats and sum(times) < PATIENCE:
            process = subprocess.Popen(command, stdout=subprocess.PIPE, env=one_thread)
            printed, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
            if os.waitstatus_to_exitcode(status) == 3:
                return None
            seconds, loglik = map(float, printed.split()[-2:])
            times.append(seconds)
    return statistics.median(times), loglik, usage.ru_maxrss / 1024


def theirs(name: str, job: Job) -> Timing | None:
    if "_" in job.peer:
        return in_r(job)
    if importlib.util.find_spec(job.peer) is None:
        return None
    timing, megabytes = in_new_process(in_python, name)
    return *timing, megabytes


def main() -> None:
    sys.path.append(str(SHARED))
    print("| Job | Peer | Peer s | trajmix s | Ratio | Target | Log-likelihood gain | Peer MB | trajmix MB |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, job in jobs().items():
        if sys.argv[1:] and not any(part in name for part in sys.argv[1:]):
            continue
        package = job.peer.split("_")[0]
        try:
            (seconds, loglik), megabytes = in_new_process(ours, name)
        except FileNotFoundError:
            print(f"| {name} | {package} | data not present |")
            continue
        if (peer := theirs(name, job)) is None:
            print(f"| {name} | {package} | not installed | {seconds:.3f} | | {job.target:g}x | | | {megabytes:.0f} |")
            continue
        ratio, gain = peer[0] / seconds, loglik - peer[1]
        verdict = "" if ratio >= job.target and gain > -0.01 else " (missed)"
        times = f"{peer[0]:.2f} | {seconds:.3f} | {ratio:.{1 if ratio < 20 else 0}f}x | {job.target:g}x{verdict}"
        print(f"| {name} | {package} | {times} | {gain:+.3f} at {loglik:.2f} | {peer[2]:.0f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
