"""The general Gaussian layout: any design and any times, at a cost that is linear in the rows.

Subjects with similar numbers of visits are padded into blocks, with the subject axis last. The errors' covariance is
solved by `noise`, and the random effects are integrated out by `woodbury`.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.structure import Covariance
from trajmix.engine.layout import Absorb, Derivatives, Tile, Want, accumulate, block_edges, owned, project
from trajmix.engine.layouts.noise import Noise, Patterned, Serial, Solver
from trajmix.engine.layouts.normal import LOG_TWO_PI, NormalLayout, NormalPass
from trajmix.engine.layouts.woodbury import Woodbury
from trajmix.engine.linear import apply, inner
from trajmix.engine.observations import Observations

BLOCK_SUBJECTS = 1024
PADDING_WORTH_A_CUT = 250  # slots


class Block(NamedTuple):
    y: Array  # (D, slots, n)
    curve: Array  # (m, slots, n)
    random: Array  # (q, 1, 1, slots, n)
    constant: Array  # (n,)


class Visits(NormalLayout):
    @classmethod
    def cost(cls, covariance: Covariance, observations: Observations, shared: bool) -> float:
        waves, effects = len(covariance.pattern.schedule.waves), covariance.random.count
        per_slot = 12 + 0.3 * observations.curve.values.shape[1] + (8 if shared else 14) * effects
        if covariance.pattern.markov:
            noise = (30 + 25 * covariance.nugget + 0.3 * covariance.variances) * (0.4 if shared else 1)
            return len(observations.time) * (per_slot + noise)
        if not (observations.one_row_per_wave and covariance.pattern.covers_waves):
            return np.inf
        return len(observations.counts) * waves * (per_slot + 1.5 * waves * (1 + effects))

    def __init__(self, covariance: Covariance, observations: Observations, weights: Array | None, shared: bool) -> None:
        super().__init__(covariance, observations, weights, shared)
        subjects, serial = len(observations.counts), covariance.pattern.markov
        self.noise: Noise = (Serial if serial else Patterned)(covariance, observations)
        edges = block_edges(subjects, BLOCK_SUBJECTS, self.noise.slots(slice(None)))
        self.edges = np.union1d(edges, cuts_by_length(observations.counts) * serial)
        # A recursion's steps must each be wide enough to pay for themselves, even if the tile then leaves the cache.
        longest = 12 if covariance.nugget else np.inf
        self.width = int(min(np.ceil(observations.counts.mean()), longest)) * (1 if serial else 2)
        self.footprint += self.noise.footprint + self.columns**2
        self.block = cache(self._block)

    def begin(self, local: Array, owner: Index, want: Want) -> "VisitsPass":
        return VisitsPass(self, local, owner, want)

    def _block(self, start: int, stop: int) -> Block:
        observations, subjects = self.observations, slice(start, stop)
        rows, slots = observations.rows(subjects), self.noise.slots(subjects)
        designs = (design.values[design.row[rows]].T for design in (observations.curve, observations.random))
        y, curve, random = (
            observations.padded(values, subjects, self.noise.slot, slots)
            for values in (observations.y[:, rows], *designs)
        )
        return Block(y, curve, random[:, None, None], LOG_TWO_PI * observations.counts[subjects].astype(float))


def cuts_by_length(counts: Index) -> Index:
    """Start a new block wherever longer series would make the current one pay for much padding."""
    cuts = [0]
    for subject in np.flatnonzero(np.diff(np.maximum.accumulate(counts), prepend=-1)).tolist():
        members = counts[cuts[-1] : subject]
        if counts[subject] * len(members) - members.sum() > max(PADDING_WORTH_A_CUT, 0.25 * members.sum()):
            cuts.append(subject)
    return np.array(cuts)


class VisitsPass(NormalPass):
    def __init__(self, layout: Visits, local: Array, owner: Index, want: Want) -> None:
        super().__init__(layout, local, owner, want)
        self.layout, self.solver, covariance = layout, layout.noise.begin(self.theta), layout.covariance
        self.random = covariance.cut(self.theta).random
        self.root = covariance.random.root(self.random)
        self.sizes, self.by_curve = np.zeros(self.curve.shape[:2]), np.zeros(self.curve.shape)
        self.by_residual = np.zeros((*self.theta.shape[:2], covariance.residual_size))
        self.by_matrix = np.zeros_like(self.root)
        self.information = np.zeros((*self.curve.shape, layout.columns)) if want is Want.INFORMATION else None

    def log_density(self, tile: Tile) -> tuple[Array, Absorb]:
        block, batch, solver = self.layout.block(tile.subjects.start, tile.subjects.stop), tile.batch, self.solver(tile)
        design, sharing = block.curve.reshape(1, len(block.curve), block.y[0].size), len(self.curve) // len(self.theta)
        # Each class's residuals and the columns of Z are solved together: (sharing + q, Kc, b, slots, n).
        columns = np.empty((sharing + len(block.random), *solver.log_size.shape[:2], *block.y.shape[1:]))
        by_class = (len(self.curve), *columns.shape[2:])
        means = project(self.curve[:, batch], design).reshape(by_class)
        np.subtract(owned(block.y, self.owner[batch]), means, out=columns[:sharing].reshape(by_class))
        columns[sharing:] = block.random
        differences, solved = solver.solve(columns)
        residual, pulled = differences[:sharing].reshape(by_class), solved[:sharing].reshape(by_class)
        found = np.einsum("kbjn,kbjn->kbn", residual, pulled) + (solver.log_size + block.constant)
        woodbury = None
        if len(block.random):
            cross = np.einsum("akbjn,ckbjn->ackbn", differences[sharing:], solved[sharing:])
            woodbury = Woodbury(cross, self.root[:, batch], np.ones(self.root[:, batch].shape[:-1]))
            projected = np.einsum("akbjn,kbjn->akbn", solved[sharing:], residual)
            effects = woodbury.effects(projected)
            found += woodbury.log_ratio - inner(effects, projected)
        found *= -0.5

        def absorb(posterior: Array) -> None:
            pooled, weighted = self.pooled(posterior), np.empty_like(solved)
            if woodbury is not None:
                self.by_matrix[:, batch] += woodbury.gradient(projected, effects, posterior, pooled)
                for both in columns, solved:  # the errors about each subject's own curve
                    both[:sharing].reshape(by_class)[...] -= inner(both[sharing:], effects[..., None, :])
                weighted[sharing:] = apply((woodbury.variance * pooled)[..., None, :], solved[sharing:])
            np.multiply(pulled, posterior[:, :, None], out=weighted[:sharing].reshape(by_class))
            self.by_residual[:, batch] += solver.pull(columns, solved, weighted, pooled)
            self.by_curve[:, batch] += accumulate(solver.lift(weighted[:sharing]).reshape(*by_class[:2], -1), design)
            self.sizes[:, batch] += posterior.sum(axis=-1)
            if self.information is not None:
                self.information[:, batch] += _curve_information(block, solver, woodbury, solved[sharing:], posterior)

        return found, absorb

    def finish(self) -> Derivatives:
        by_random = self.layout.covariance.random.pull(self.random, self.by_matrix)
        by_theta = np.concatenate([self.by_residual, by_random], axis=-1)
        return self.derivatives(self.by_curve, by_theta, self.information, self.sizes)


def _curve_information(
    block: Block, solver: Solver, woodbury: Woodbury | None, random: Array, posterior: Array
) -> Array:
    """The posterior-weighted sum of X' Sigma^-1 X, (K, b, m, m). `random` is Z as `solver` solved it."""
    shape = (len(block.curve), *solver.log_size.shape[:2], *block.y.shape[1:])
    differences, solved = solver.solve(np.broadcast_to(block.curve[:, None, None], shape))
    weighted = (solved * posterior[:, :, None]).reshape(shape[0], *posterior.shape[:2], -1)
    found = weighted.transpose(1, 2, 0, 3) @ differences.reshape(*shape[:3], -1).transpose(1, 2, 3, 0)
    if woodbury is None:
        return found
    return found - woodbury.absorbed(np.einsum("akbjn,mkbjn->amkbn", random, differences), posterior)
