"""What a subject's outcomes say about their random effects, and quantiles of the mixtures that result."""

import numpy as np
from scipy.special import ndtr, ndtri

from trajmix.arrays import Array
from trajmix.engine.independent import NODES, Independent
from trajmix.engine.integral import Integral, Integrand, hermite
from trajmix.engine.layouts.rows import Run
from trajmix.engine.observations import Observations
from trajmix.engine.points import Points, transposed

NARROWEST = 1e-9  # of an interval, relative to the size of its ends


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
    """Of a mixture of normals for each row. The arguments are (K, rows), and a NaN gives a NaN."""
    from scipy.optimize.elementwise import find_root  # slow to import

    sd = np.sqrt(variance.clip(1e-300))
    own, matters = centre + ndtri(share) * sd, weights > 1e-12
    lower, upper = np.where(matters, own, np.inf).min(axis=0), np.where(matters, own, -np.inf).max(axis=0)
    width = upper - lower
    rows = np.flatnonzero(width > NARROWEST * np.abs(upper))

    def excess(place: Array, row: Array) -> Array:
        at = row.astype(np.intp)
        below = ndtr((lower[at] + place * width[at] - centre[:, at]) / sd[:, at])
        return np.where(matters[:, at], weights[:, at] * below, 0).sum(axis=0) - share

    found = find_root(excess, (-1.0, 2.0), args=(rows,), tolerances={"xatol": 1e-9, "fatol": 1e-10})
    lower[rows] += found.x * width[rows]
    return lower
