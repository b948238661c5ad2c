"""The mixture log-likelihood and its derivatives, for a batch of parameters. It knows no family."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from trajmix.arrays import Array, Index, Mask
from trajmix.engine.layout import Absorb, Pass, Tile, Want, owned
from trajmix.engine.layouts.prior import PriorPass
from trajmix.engine.problem import Problem
from trajmix.engine.tying import Tying
from trajmix.threads import threaded

TILE_CELLS = 100_000  # a tile's few arrays stay in cache
BATCH_CELLS = 2_000_000  # the largest array outside the tiles
SCORE_STEP = 1e-5

# glibc returns freed memory to the system unless it has seen a block this large freed (see mallopt(3)). A pass would
# then fault its temporaries in afresh every time, at up to twice the cost. The block itself is never touched.
np.empty(30 * 2**20, np.uint8)


class Evaluation(NamedTuple):
    loglik: Array  # (B,), -inf where it cannot be computed
    gradient: Array  # (B, p)
    sizes: Array  # (B, K) expected number of subjects in each class
    information: Array  # (B, p, p), or (B, 0, 0) if not asked for


class Likelihood:
    def __init__(self, problem: Problem, classes: int) -> None:
        self.problem, self.classes = problem, classes
        self.tying = problem.tying(classes)
        pieces = problem.shards or [(slice(None), problem)]
        self.shards = [Shard(piece, self.tying, subjects) for subjects, piece in pieces]

    @cached_property
    def is_coefficient(self) -> Mask:
        """(p,): whether a parameter multiplies a term of some formula, as a variance or a correlation does not."""
        local = np.ones(self.tying.matrix.shape[-1], bool)
        for term, where in zip(self.problem.terms, self.tying.terms, strict=False):
            local[where] = term.is_coefficient
        return np.abs(self.tying.matrix[..., ~local]).sum(axis=(0, 2)) < 1e-8

    def __call__(self, theta: Array, owner: Index, want: Want = Want.GRADIENT, *, rough: bool = False) -> Evaluation:
        """At theta (B, p), each row on its `owner` data set. `rough` gives seven digits a subject, and is faster."""
        parts = threaded(lambda shard: shard.evaluate(theta, owner, want, rough), self.shards)
        return parts[0] if len(parts) == 1 else Evaluation(*(np.sum(one, axis=0) for one in zip(*parts, strict=True)))

    def posterior(self, theta: Array, owner: Index) -> Array:
        """Class probabilities (K, B, n)."""
        found = np.empty((self.classes, len(theta), self.problem.subjects))
        threaded(lambda shard: shard.by_subject(theta, owner, posterior=found[..., shard.subjects]), self.shards)
        return found

    def contributions(self, theta: Array, owner: Index) -> Array:
        """Each subject's unweighted log-likelihood (B, n)."""
        found = np.empty((len(theta), self.problem.subjects))
        threaded(lambda shard: shard.by_subject(theta, owner, loglik=found[:, shard.subjects]), self.shards)
        return found

    def scores(self, theta: Array, owner: Index, directions: Array | None = None) -> Array:
        """Each subject's unweighted gradient (B, p, n), or its slopes along the rows of `directions`.

        Central differences, taken as one batch, serve every layout alike.
        """
        nudges = SCORE_STEP * (np.eye(self.tying.size) if directions is None else directions)
        found = np.empty((len(theta), len(nudges), self.problem.subjects))
        threaded(lambda shard: shard.differences(theta, owner, nudges, found[..., shard.subjects]), self.shards)
        return found


class Shard:
    """The likelihood of a run of subjects, worked through in tiles."""

    def __init__(self, problem: Problem, tying: Tying, subjects: slice) -> None:
        self.problem, self.tying, self.subjects = problem, tying, subjects
        layouts = problem.layouts
        edges = np.unique(np.concatenate([layout.edges for layout in layouts])).tolist()
        self._blocks = [slice(start, stop) for start, stop in pairwise(edges)]
        self._width = tying.classes * max(layout.width for layout in layouts)
        footprint = max(tying.size * tying.matrix.shape[2], *(layout.footprint for layout in layouts))
        self._chunk = max(1, BATCH_CELLS // (tying.classes * footprint))

    @np.errstate(all="ignore")  # a wild step is the optimiser's to reject
    def evaluate(self, theta: Array, owner: Index, want: Want, rough: bool) -> Evaluation:
        parts = [self._evaluate(theta[rows], owner[rows], want, rough) for rows in _cut(len(theta), self._chunk)]
        return parts[0] if len(parts) == 1 else Evaluation(*map(np.concatenate, zip(*parts, strict=True)))

    @np.errstate(all="ignore")
    def by_subject(
        self, theta: Array, owner: Index, loglik: Array | None = None, posterior: Array | None = None
    ) -> None:
        """Fill `loglik` (B, n) and `posterior` (K, B, n), if they are given."""
        for rows in _cut(len(theta), self._chunk):
            passes = self._begin(theta[rows], owner[rows], Want.SUBJECTS)
            for tile in self._tiles(rows.stop - rows.start):
                joint, _ = _joint(passes, tile)
                own = _normalise(joint, None, rough=False)
                if loglik is not None:
                    loglik[rows][tile] = own
                if posterior is not None:
                    posterior[:, rows][:, *tile] = joint

    def differences(self, theta: Array, owner: Index, nudges: Array, slopes: Array) -> None:
        """Fill `slopes` (B, nudges, n)."""
        for some in _cut(len(nudges), max(1, BATCH_CELLS // slopes[:, 0].size)):
            nudged = theta[:, None, None] + np.stack([nudges[some], -nudges[some]])
            rows = nudged.reshape(-1, self.tying.size)
            loglik = np.empty((len(rows), self.problem.subjects))
            self.by_subject(rows, owner.repeat(len(rows) // len(theta)), loglik)
            up, down = loglik.reshape(*nudged.shape[:-1], -1).swapaxes(0, 1)
            slopes[:, some] = (up - down) / (2 * SCORE_STEP)

    def _evaluate(self, theta: Array, owner: Index, want: Want, rough: bool) -> Evaluation:
        passes, loglik, weights = self._begin(theta, owner, want), np.zeros(len(theta)), self.problem.weights
        for tile in self._tiles(len(theta)):
            joint, absorbers = _joint(passes, tile)
            weight = None if weights is None else owned(weights[:, tile.subjects], owner[tile.batch])
            by_subject = _normalise(joint, weight, rough)
            loglik[tile.batch] += by_subject.sum(axis=-1) if weight is None else np.vecdot(by_subject, weight)
            for absorb in absorbers:
                absorb(joint)
        terms = [one.finish() for one in passes]
        for term in terms:
            loglik += term.remainder
        gradient = self.tying.gradient(np.concatenate([term.gradient for term in terms], axis=-1))
        by_term = [term.information for term in terms if term.information is not None]
        information = self.tying.information(by_term) if by_term else np.empty((len(theta), 0, 0))
        loglik[~np.isfinite(loglik + gradient.sum(axis=-1))] = -np.inf
        return Evaluation(loglik, gradient, cast(PriorPass, passes[-1]).sizes.T, information)

    def _begin(self, theta: Array, owner: Index, want: Want) -> list[Pass]:
        local, terms = self.tying.local(theta), zip(self.problem.layouts, self.tying.terms, strict=True)
        return [layout.begin(local[..., where], owner, want) for layout, where in terms]

    def _tiles(self, batch: int) -> Iterator[Tile]:
        for subjects in self._blocks:
            rows = max(1, TILE_CELLS // (self._width * (subjects.stop - subjects.start)))
            yield from (Tile(some, subjects) for some in _cut(batch, rows))


def _cut(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def _joint(passes: list[Pass], tile: Tile) -> tuple[Array, list[Absorb]]:
    """log P(class, outcomes): outcomes are independent given the class."""
    joint, first = passes[0].log_density(tile)
    absorbers = [first]
    for other in passes[1:]:
        log_density, absorb = other.log_density(tile)
        joint += log_density
        absorbers.append(absorb)
    return joint, absorbers


def _normalise(joint: Array, weights: Array | None, rough: bool) -> Array:
    """Turn `joint` (K, b, n) into the weighted posterior in place, and return each subject's log-likelihood."""
    peak = joint.max(axis=0)
    joint -= peak
    odds = joint.astype(np.float32) if rough else joint  # single precision is several times faster to exponentiate
    np.maximum(odds, -80 if rough else -600, out=odds)  # subnormal numbers are slow
    np.exp(odds, out=odds)
    mass = odds.sum(axis=0)
    peak += np.log(mass)
    odds *= 1 / mass if weights is None else (weights / mass).astype(odds.dtype, copy=False)
    if rough:
        joint[...] = odds
    return peak
