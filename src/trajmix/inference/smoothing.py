"""A subject's Gaussian trajectory at any visits, given the visits seen, in one class."""

from typing import NamedTuple

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.pattern import Pairs
from trajmix.covariance.structure import Covariance, Dense, Process
from trajmix.data.segments import offsets_of, totals
from trajmix.engine.observations import Observations

JITTER = 1e-10  # on the standardised outcome; Brownian motion has no variance at time zero


class Smoothed(NamedTuple):
    """Each array is (new rows,)."""

    own: Array  # the class's curve plus the expected random effects
    mean: Array  # with the expected serial process too
    variance: Array  # of that, including the error of the curve's coefficients
    noise: Array  # the further variance of a measurement
    serial: Array  # the process's variance before anything is seen


class Kriged(NamedTuple):
    """For columns U (c, seen rows), where R is the covariance of the errors."""

    solved: Array  # (c, seen rows): R^-1 U
    carried: Array  # (c, new rows): the expected process, were U the errors
    variance: Array  # (new rows,) of the process
    noise: Array
    serial: Array


def smooth(covariance: Covariance, local: Array, error: Array, seen: Observations, new: Observations) -> Smoothed:
    """From one class's parameters, and the sampling covariance (m, m) of its curve's. Both sets have the same subjects.

    The random effects enter by the Woodbury identity, so that the cost is linear in the visits.
    """
    curve, theta = np.split(local, [len(error)])
    root, q = covariance.random.root(covariance.cut(theta).random), covariance.random.count

    def designs(rows: Observations) -> Array:
        return np.vstack([(rows.random.values @ root)[rows.random.row].T, rows.curve.values[rows.curve.row].T])

    at_seen, at_new = designs(seen), designs(new)
    columns = np.vstack([at_seen, seen.y[0] - curve @ at_seen[q:]])
    krige = _recursively if covariance.pattern.markov or covariance.pattern.exchangeable else _on_waves
    found = krige(covariance, theta, seen, new, columns)
    cross = totals(at_seen[:q, None] * found.solved, seen.offsets).transpose(2, 0, 1)  # (n, q, c)
    spread = np.linalg.inv(np.eye(q) + cross[..., :q])
    effects = (spread @ cross)[new.subject]
    unexplained = at_new - found.carried[:-1]
    loading = unexplained[:q].T
    by_effects = np.vecmat(loading, effects)
    by_curve, level = unexplained[q:].T - by_effects[:, q:-1], curve @ at_new[q:]
    variance = np.vecdot(np.vecmat(loading, spread[new.subject]), loading) + np.vecdot(by_curve @ error, by_curve)
    return Smoothed(
        level + np.vecdot(at_new[:q].T, effects[..., -1]),
        level + found.carried[-1] + by_effects[:, -1],
        found.variance + variance,
        found.noise,
        found.serial,
    )


def _recursively(covariance: Covariance, theta: Array, seen: Observations, new: Observations, given: Array) -> Kriged:
    """A Kalman filter and smoother over the old and new visits together, for all subjects at once.

    An exchangeable correlation is a constant process plus noise. The algebra holds even if its variance is negative.
    """
    time, wave, subject = (np.append(getattr(seen, name), getattr(new, name)) for name in ("time", "wave", "subject"))
    order, counts = np.lexsort((time, wave * covariance.pattern.needs_waves, subject)), seen.counts + new.counts
    starts = offsets_of(counts)[:-1]
    visits = [order[starts[counts > visit] + visit] for visit in range(counts.max())]
    rows, before = np.arange(len(time)), np.empty(len(time), np.intp)
    before[order] = np.roll(order, 1)
    before[visits[0]] = visits[0]

    def entries(first: Index, *, same: bool = False) -> Array:
        both = np.stack([first, rows])
        return Process(covariance, Pairs(time[both], wave[both], np.full(len(rows), same))).at(theta).value

    serial, link = entries(rows), entries(before) * (before != rows)
    noise = entries(rows, same=True) - serial + np.exp(covariance.cut(theta).log_nugget).sum()
    decay = np.divide(link, serial[before], out=np.zeros(len(rows)), where=serial[before] != 0)
    values = np.vstack([given.T, np.zeros((len(new.time), len(given)))])
    mean, variance, precision = np.zeros(values.shape), serial - decay * link, np.zeros(len(rows))
    for now in visits:
        last = before[now]
        gain = variance[last] * precision[last]
        mean[now] = decay[now, None] * (mean[last] + gain[:, None] * (values[last] - mean[last]))
        variance[now] += decay[now] ** 2 * variance[last] * (1 - gain)
        precision[now] = (now < len(seen.time)) / (variance[now] + noise[now] + JITTER)
    solved, pull, weight = np.zeros(values.shape), np.zeros(values.shape), np.zeros(len(rows))
    for now in reversed(visits):  # `pull` and `weight` arrive holding what the later visits say
        solved[now] = precision[now, None] * (values[now] - mean[now] - variance[now, None] * pull[now])
        pull[now] += solved[now]
        weight[now] = precision[now] + (1 - variance[now] * precision[now]) ** 2 * weight[now]
        pull[before[now]] += decay[now, None] * pull[now]
        weight[before[now]] += decay[now] ** 2 * weight[now]
    old, own = slice(len(seen.time)), slice(len(seen.time), None)
    carried = mean[own] + variance[own, None] * pull[own]
    return Kriged(solved[old].T, carried.T, (variance - variance**2 * weight)[own], noise[own], serial[own])


def _on_waves(covariance: Covariance, theta: Array, seen: Observations, new: Observations, given: Array) -> Kriged:
    """One inverse for each pattern of attendance. The waves are few."""
    waves = len(covariance.pattern.schedule.waves)
    full = Dense(covariance, np.zeros((1, waves)), np.arange(waves)[None], np.empty((1, waves, 0)))(theta)[0]
    noise = np.exp(covariance.cut(theta).log_nugget).sum()
    process = full - noise * np.eye(waves)
    patterns, pattern = np.unique(seen.attendance(waves), axis=0, return_inverse=True)
    both = patterns[:, None] & patterns[..., None]
    inverse = np.linalg.inv(np.where(both, full, np.eye(waves))) * both
    spread = np.zeros((len(seen.counts), waves, len(given)))
    spread[seen.subject, seen.wave] = given.T
    solved, serial = inverse[pattern] @ spread, process.diagonal()
    variance = serial - ((inverse @ process) * process).sum(axis=1)
    carried = (process @ solved)[new.subject, new.wave].T
    at = pattern[new.subject], new.wave
    return Kriged(
        solved[seen.subject, seen.wave].T, carried, variance[at], np.full(len(new.time), noise), serial[new.wave]
    )
