"""Maximise a batch of starts at once: a few scoring steps in EM's metric, then BFGS begun from that metric."""

from dataclasses import dataclass, fields
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from trajmix.arrays import Array, Index, Mask
from trajmix.engine.layout import Want
from trajmix.engine.likelihood import Evaluation
from trajmix.engine.linear import blockwise_inverse

RIDGE = 0.05  # in subjects; keeps the step of an empty class finite
LONGEST_STEP = 2.0
FARTHEST = 60.0  # no regular optimum lies this far out on the standardised scales
STALLED = 1e-7
CONVERGED = 1e-3  # predicted gain below which a row that can move no further has still converged


class Objective(Protocol):
    def __call__(self, theta: Array, owner: Index, want: Want = ..., *, rough: bool = ...) -> Evaluation: ...


@dataclass
class Climbers:
    """The state of every row of a batch."""

    theta: Array  # (B, p)
    owner: Index  # (B,) data set
    loglik: Array
    gradient: Array
    sizes: Array  # (B, K)
    metric: Array  # (B, p, p), an estimate of the inverse of minus the Hessian
    reach: Array  # (B,) the multiple of the full step to try next

    @classmethod
    def at(cls, objective: Objective, theta: Array, owner: Index, *, rough: bool = False) -> "Climbers":
        found = objective(theta, owner, Want.INFORMATION, rough=rough)
        return cls(theta.copy(), owner, *found[:3], _metric(found.information), np.ones(len(theta)))

    def take(self, rows: NDArray[Any]) -> "Climbers":
        return Climbers(*(getattr(self, field.name)[rows] for field in fields(self)))

    def put(self, rows: Index | Mask, others: "Climbers") -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(others, field.name)

    @property
    def promise(self) -> Array:
        """The gain in log-likelihood that a full step predicts."""
        with np.errstate(all="ignore"):
            return 0.5 * np.vecdot(np.matvec(self.metric, self.gradient), self.gradient)

    @property
    def converged(self) -> Mask:
        return np.isfinite(self.loglik) & (self.promise < CONVERGED)

    def move(self, accepted: Mask, step: Array, found: Evaluation) -> None:
        np.add(self.theta, step, out=self.theta, where=accepted[:, None])
        np.copyto(self.loglik, found.loglik, where=accepted)
        np.copyto(self.gradient, found.gradient, where=accepted[:, None])
        np.copyto(self.sizes, found.sizes, where=accepted[:, None])


def _metric(information: Array) -> Array:
    return blockwise_inverse(information + RIDGE * np.eye(information.shape[-1]))


def score(objective: Objective, theta: Array, owner: Index, steps: int) -> Climbers:
    """Steps that follow EM's path, which keeps a start in its own basin. They are only as exact as screening needs."""
    with np.errstate(all="ignore"):
        rows = Climbers.at(objective, theta, owner, rough=True)
        for done in range(1, steps + 1):
            step = rows.reach[:, None] * np.matvec(rows.metric, rows.gradient)
            step = np.copysign(np.log1p(np.abs(step)), step)  # exact for a log variance or log rate that is too small
            step *= LONGEST_STEP / np.abs(step).max(axis=-1, keepdims=True).clip(LONGEST_STEP)
            refresh = done in {1, 2, 4, steps}  # the metric soon settles
            found = objective(rows.theta + step, owner, Want.INFORMATION if refresh else Want.GRADIENT, rough=True)
            accepted = found.loglik > rows.loglik - 1e-4
            rows.move(accepted, step, found)
            if refresh:
                np.copyto(rows.metric, _metric(found.information), where=accepted[:, None, None])
            rows.reach = np.where(accepted, np.minimum(2 * rows.reach, 1), 0.3 * rows.reach)
    return rows


def polish(
    objective: Objective,
    start: Climbers,
    tolerance: Array | float,
    steps: int,
    *,
    rough: bool = False,
    farthest: Array | float = FARTHEST,
) -> Climbers:
    """BFGS until each row's predicted gain is below `tolerance`. Finished rows leave the batch."""
    index = np.arange(len(start.theta))
    result, rows = start.take(index), start.take(index)
    rows.reach[:] = 1
    floor = tolerance + 1e-14 * np.abs(rows.loglik)  # gains below rounding error cannot be seen
    with np.errstate(all="ignore"):
        for _ in range(steps):
            direction = np.matvec(rows.metric, rows.gradient)
            slope = np.vecdot(direction, rows.gradient)
            live = (slope > 2 * floor) & (rows.reach > STALLED) & (np.abs(rows.theta) < farthest).all(axis=-1)
            if not live.all():
                result.put(index[~live], rows.take(~live))
                if not live.any():
                    return result
                rows, index, floor = rows.take(live), index[live], floor[live]
                direction, slope = direction[live], slope[live]
            length = np.minimum(rows.reach, LONGEST_STEP / np.abs(direction).max(axis=-1))
            _step(objective, rows, length[:, None] * direction, length, slope, rough)
    result.put(index, rows)
    return result


def _step(objective: Objective, rows: Climbers, step: Array, length: Array, slope: Array, rough: bool) -> None:
    found = objective(rows.theta + step, rows.owner, rough=rough)
    gain, expected = found.loglik - rows.loglik, length * slope
    accepted = gain >= 1e-4 * expected
    change = rows.gradient - found.gradient
    curvature = np.vecdot(step, change)
    curved = accepted & (curvature > 1e-3 * expected)
    scale = np.where(curved, 1 / curvature, 0)[:, None]
    pulled = np.where(curved[:, None], np.matvec(rows.metric, change), 0)
    partner = scale * (0.5 * (1 + scale * np.vecdot(np.nan_to_num(change), pulled)[:, None]) * step - pulled)
    update = step[:, :, None] * partner[:, None, :]
    rows.metric += update
    rows.metric += update.mT
    rows.move(accepted, step, found)
    shorter = np.fmax(0.1, np.minimum(0.5, 0.5 * expected / (expected - gain)))  # the peak of a parabola
    rows.reach = np.where(curved, 1, length * np.where(accepted, 3, shorter))
