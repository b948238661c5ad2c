"""Seeded inputs for the benchmarks, and the ways they are measured."""

import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

SHARED = Path(__file__).resolve().parents[2] / "shared"


def long(y: np.ndarray, **columns: np.ndarray) -> pd.DataFrame:
    """From (subjects, waves)."""
    subject, wave = np.indices(y.shape)
    wide = {"id": subject, "time": wave.astype(float), "y": y, **columns}
    return pd.DataFrame({name: np.broadcast_to(values, y.shape).ravel() for name, values in wide.items()}, copy=False)


def paper_curves(subjects: int, waves: int) -> np.ndarray:
    """The three equal classes of Neely et al."""
    group = np.arange(subjects)[:, None] * 3 // subjects
    return 0.5 + group * (0.64 + 0.316 * np.arange(waves))


def paper_data(subjects: int, waves: int = 5, seed: int = 0) -> pd.DataFrame:
    """With compound symmetry 0.25."""
    rng = np.random.default_rng(seed)
    errors = 0.5 * rng.standard_normal((subjects, 1)) + 0.75**0.5 * rng.standard_normal((subjects, waves))
    return long(paper_curves(subjects, waves) + errors)


def discrete_data(family: str, subjects: int, waves: int = 8, seed: int = 0) -> pd.DataFrame:
    rng, curves = np.random.default_rng(seed), paper_curves(subjects, waves)
    return long(rng.poisson(np.exp(0.4 * curves)) if family == "poisson" else rng.binomial(1, expit(curves - 2.5)))


def four_classes(subjects: int = 588, waves: int = 6, seed: int = 0) -> pd.DataFrame:
    """Low, high, rising and falling, with unequal spreads, in the manner of Green."""
    rng, group = np.random.default_rng(seed), np.arange(subjects) % 4
    means = np.array([-0.6, 0.6, -0.6, 0.6])[group, None] + np.array([0, 0, 0.5, -0.5])[group, None] * np.arange(waves)
    return long(means + np.array([0.6, 0.7, 0.8, 0.9])[group, None] * rng.standard_normal((subjects, waves)))


def cohort(
    subjects: int, waves: int = 6, classes: int = 3, *, missed: float = 0, own_times: bool = False, seed: int = 7
) -> pd.DataFrame:
    """Unequal classes that fan out over five years, with random slopes, serial errors, noise and two covariates."""
    rng, shape = np.random.default_rng(seed), (subjects, waves)
    shares = np.arange(classes, 0, -1) + 1.0
    group = rng.choice(classes, (subjects, 1), p=shares / shares.sum())
    time = (np.arange(waves) + 0.5 + (rng.uniform(-0.45, 0.45, shape) if own_times else np.zeros(shape))) * 5 / waves
    y = rng.standard_normal(shape)
    for wave in range(1, waves):
        y[:, wave] = 0.6 * y[:, wave - 1] + 0.8 * y[:, wave]
    age, dose = rng.normal(60, 8, (subjects, 1)), rng.standard_normal(shape)
    y += 0.4 * rng.standard_normal(shape) + 0.02 * age + 0.2 * dose + group * (1 + 0.9 * time)
    y += 0.6 * rng.standard_normal((subjects, 1)) + 0.15 * rng.standard_normal((subjects, 1)) * time
    data = long(y, time=time, wave=np.arange(waves), age=age, dose=dose, group=group)
    return data[rng.random(len(data)) >= missed] if missed else data


def cpu_seconds(job: Callable[[], Any], repeats: int = 1, patience: float = 20) -> tuple[float, Any]:
    """The median on one thread, and the job's result. Repeats stop once `patience` seconds are spent."""
    times: list[float] = []
    with threadpool_limits(1):
        while len(times) < repeats and sum(times) < patience:
            started = time.process_time()
            result = job()
            times.append(time.process_time() - started)
    return statistics.median(times), result


def _with_peak(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    return function(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_new_process(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and the peak resident megabytes of a process that did nothing else."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()
