"""What a subject's outcomes say about their random effects, and quantiles of the mixtures that result."""

import numpy as np
from scipy.special import ndtr, ndtri

from trajmix.arrays import Array, Index
from trajmix.engine.independent import NODES, Independent
from trajmix.engine.integral import Integral, Integrand, hermite
from trajmix.engine.layouts.rows import Run
from trajmix.engine.observations import Observations
from trajmix.engine.points import Points, transposed

MOST_STEPS = 60
TOLERANCE = 1e-10


def nodes_of(density: Independent) -> int:
    return NODES[density.random.count][density.accuracy] ** density.random.count if density.random.count else 1


def posterior_shifts(density: Independent, local: Array, seen: Observations, new: Observations) -> tuple[Array, Array]:
    """How far the random effects move the curve at each quadrature node, and the node's posterior weight.

    `local` is (K, 1, size), and both results are (nodes, K, 1, new rows).
    """
    if not (count := density.random.count):
        return np.zeros((1, len(local), 1, len(new.time))), np.ones((1, len(local), 1, len(new.time)))
    natural, everything = density.standardisation.apply(local), slice(None)
    root = density.random.root(natural[..., -len(density.random.parts) :])
    run = Run(
        Points.of(density.family, seen, everything, seen.y),
        transposed(seen.random, everything),
        seen.counts,
        seen.offsets,
    )
    at_seen, at_new = (np.einsum("kbij,ri->jkbr", root, rows.random.values[rows.random.row]) for rows in (seen, new))
    integrand = Integrand(run, run.points.linear(natural), at_seen, float(density.standardisation.unit[0]))
    integral = Integral(integrand, hermite(NODES[count][density.accuracy], count))
    return np.einsum("jkbr,jnkbr->nkbr", at_new, integral.u[..., new.subject]), integral.share[..., new.subject]


def mixture_quantile(share: float, weights: Array, centre: Array, variance: Array) -> Array:
    """Of a mixture of normals for each row, from arrays (K, rows): Newton's method, kept in a shrinking bracket."""
    sd = np.sqrt(variance.clip(1e-300))
    own = centre + ndtri(share) * sd
    found, lower, upper = (weights * own).sum(axis=0), own.min(axis=0), own.max(axis=0)
    rows: Index = np.arange(len(found))
    for _ in range(MOST_STEPS):
        z = (found[rows] - centre) / sd
        excess = (weights * ndtr(z)).sum(axis=0) - share
        lower, upper = np.where(excess < 0, found[rows], lower), np.where(excess > 0, found[rows], upper)
        newton = found[rows] - excess * np.sqrt(2 * np.pi) / (weights * np.exp(-0.5 * z * z) / sd).sum(axis=0)
        live = (np.abs(excess) > TOLERANCE) & (upper - lower > TOLERANCE * np.abs(upper))
        if not live.any():
            break
        found[rows[live]] = np.where((lower < newton) & (newton < upper), newton, (lower + upper) / 2)[live]
        rows = rows[live]
        lower, upper, weights, centre, sd = (one[..., live] for one in (lower, upper, weights, centre, sd))
    return found
