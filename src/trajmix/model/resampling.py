"""Refits to resampled subjects, with every refit's classes matched to the original's."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from trajmix.arrays import Array, Mask
from trajmix.engine.likelihood import Likelihood
from trajmix.engine.problem import Problem
from trajmix.engine.search import Effort, Search
from trajmix.errors import TrajmixError
from trajmix.inference.matching import match_classes
from trajmix.inference.uncertainty import SamplingDesign
from trajmix.model.flags import EMPTY
from trajmix.parallel import Failure, Result, Workers

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

MAX_DRAWS = 100_000
BLOCK_ROWS = 1_000_000
FROM_ESTIMATE = Effort(starts=0, finished=0)  # no random starts: each refit stays in the original's basin


class Resamples(NamedTuple):
    theta: Array  # (D, p), laid out like the fit's own
    ok: Mask  # (D,) it converged, with no class empty or collapsed
    shares: Array  # (D, K) of the resample in each class


def blocks_of(draws: int, rows: int, most: int) -> list[tuple[int, int]]:
    """The number and size of each batch of draws. They depend on the data alone, never on the cores."""
    size = min(most, max(1, BLOCK_ROWS // rows))
    return [(number, min(size, draws - start)) for number, start in enumerate(range(0, draws, size))]


def unless_failed(outcome: Result | Failure) -> Result:
    if isinstance(outcome, Failure):
        raise TrajmixError(outcome.message) if outcome.deliberate else RuntimeError(outcome.trace)
    return outcome


def resampled_fits(
    fit: "Fit",
    draws: int,
    seed: int = 0,
    effort: Effort = FROM_ESTIMATE,
    *,
    n_jobs: int | None = None,
    scheduler: str | None = None,
) -> Resamples:
    """Subjects, or else whole clusters, are drawn with replacement. The fit's own estimate is always one start."""
    problem = replace(fit.sample.problem)  # without its caches, which workers need not receive
    refit = partial(_refit, problem, fit.sample.design, fit.mixture.theta, fit.classes, effort, seed)
    blocks = Workers(n_jobs, scheduler).map(
        refit, blocks_of(draws, sum(len(rows.time) for rows in problem.observations), 25), "Resampling"
    )
    return Resamples(*map(np.concatenate, zip(*map(unless_failed, blocks), strict=True)))


def resampling_weights(design: SamplingDesign, subjects: int, draws: int, rng: np.random.Generator) -> Array:
    """(draws, n): each subject's weight in each resample."""
    if design.cluster is not None:
        clusters = design.cluster.max() + 1
        counts = rng.multinomial(clusters, np.full(clusters, 1 / clusters), draws)[:, design.cluster]
        return counts.astype(float) * (1 if design.weights is None else design.weights)
    people = np.ones(subjects) if design.frequency is None else design.frequency
    counts = rng.multinomial(int(people.sum()), people / people.sum(), draws)
    return counts.astype(float) * (1 if design.sampling is None else design.sampling)


def _refit(
    problem: Problem,
    design: SamplingDesign,
    theta: Array,
    classes: int,
    effort: Effort,
    seed: int,
    block: tuple[int, int],
) -> Resamples:
    number, size = block
    weights = resampling_weights(design, problem.subjects, size, np.random.default_rng([seed, number]))
    likelihood = Likelihood(problem, classes)
    tying, owner = likelihood.tying, np.zeros(1, np.intp)
    start = tying.local(np.tile(theta, (size, 1)))[:, :, None]
    found = Search(replace(problem, weights=weights), [seed, number]).best(classes, effort, start)
    original, matched = likelihood.posterior(theta[None], owner)[:, 0].T, found.theta.copy()
    shares = found.sizes / found.sizes.sum(axis=1, keepdims=True)
    ok = found.converged & ~found.collapsed.any(axis=1) & (found.sizes.min(axis=1) >= EMPTY)
    for draw in np.flatnonzero(ok) if problem.known is None else ():
        posterior = likelihood.posterior(found.theta[draw, None], owner)[:, 0].T
        order = match_classes(original, posterior, problem.weights_or_ones[0])
        local = found.local[order, draw, None]
        if np.allclose(tying.local(tying.free(local)), local):  # classes of different forms cannot change places
            matched[draw], shares[draw] = tying.free(local)[0], shares[draw, order]
    return Resamples(matched, ok, shares)
