"""Data with two sets of classes, and data with dropout, drawn without trajmix."""

import numpy as np
import pandas as pd
from scipy.special import expit

import trajmix as tm

JOINT = np.array([[0.25, 0.15, 0.10], [0.08, 0.17, 0.25]])
DUAL = tm.DualTrajectory(
    [
        tm.Model("score ~ 1 + time", id="id", time="time"),
        tm.Model("count ~ 1 + time", id="id", time="time", family="poisson"),
    ]
)
SCORES = np.array([[0.0, 0.0], [1.5, 0.3]])
LOG_RATES = np.array([[-0.5, 0.0], [1.0, 0.1], [2.5, -0.05]])
HAZARDS = np.array([[-3.0, 0.0], [-3.0, 0.6]])


def waves(subjects):
    return pd.DataFrame({"id": np.arange(subjects).repeat(6), "time": np.tile(np.arange(6.0), subjects)})


def line(coefficients, classes, x):
    return coefficients[classes, 0] + coefficients[classes, 1] * np.asarray(x)


def dual_data(subjects, seed):
    rng, data = np.random.default_rng(seed), waves(subjects)
    first, second = np.divmod(rng.choice(JOINT.size, subjects, p=JOINT.ravel()).repeat(6), 3)
    score, rate = rng.normal(line(SCORES, first, data["time"])), np.exp(line(LOG_RATES, second, data["time"]))
    return data.assign(score=score, count=rng.poisson(rate), first=first, second=second)


def dropout_model():
    return tm.Model("y ~ 1 + time", id="id", time="time", dropout="1 + previous")


def dropout_data(subjects, seed):
    rng, data = np.random.default_rng(seed), waves(subjects)
    classes = rng.integers(2, size=subjects).repeat(6)
    y = rng.normal(line(SCORES, classes, data["time"]))
    leaves = (rng.random(len(y)) < expit(line(HAZARDS, classes, y))).reshape(subjects, 6)
    return data.assign(y=y)[(leaves.cumsum(axis=1) - leaves == 0).ravel()].reset_index(drop=True)
