"""Curves that run off to infinity, because a class's outcomes all lie at one end of their range."""

from typing import TYPE_CHECKING

import numpy as np

from trajmix.arrays import Array, Mask
from trajmix.engine.independent import Independent
from trajmix.engine.layout import Want
from trajmix.inference.uncertainty import Interval
from trajmix.quantity import Scale

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

AT_LIMIT = 1e-3  # of the range
ROUNDING = 1e-9  # a relative error that is only the noise of differences
UNDETERMINED = 5e-3  # information on the standardised scale, where a rare event that was seen once gives about 1


def separated(fit: "Fit") -> Mask:
    """(outcomes, K), in the fit's order: whether some combination of a class's terms has no information left."""
    terms, tying = fit.sample.problem.terms, fit.mixture.tying
    found = np.zeros((len(terms), fit.classes), bool)
    if not any(isinstance(term.density, Independent) for term in terms):
        return found
    information = fit.curvature.likelihood(fit.mixture.theta[None], np.zeros(1, np.intp), Want.INFORMATION).information
    amounts, directions = np.linalg.eigh(np.nan_to_num(information[0]))
    involved = (tying.local(directions.T[amounts < UNDETERMINED]) ** 2).sum(axis=1)  # (K, size)
    for number, (term, where) in enumerate(zip(terms, tying.terms, strict=False)):
        found[number] = isinstance(term.density, Independent) and involved[:, where] @ term.is_coefficient > 0.1
    return found[:, list(fit.mixture.order)]


def bounded(found: Interval, scale: Scale, sizes: Array, level: float, *, is_category: bool) -> Interval:
    """Fill in the intervals (K, times) of a bounded mean where Wald's do not exist. `sizes` (K,) are the classes'.

    At a limit, the interval is the exact one for an event that none of the class's subjects had. Elsewhere, it is
    the whole range.
    """
    lowest, highest = (scale.inverse(np.array(end)) for end in (-np.inf, np.inf))
    width = np.where(np.isfinite(highest - lowest), highest - lowest, 1)
    margin = -width * np.expm1(np.log((1 - level) / 2) / sizes[:, None].clip(1))
    low, high = found.estimate - lowest < AT_LIMIT * width, highest - found.estimate < AT_LIMIT * width
    absent = is_category & (found.estimate == 0)  # from this wave, and so rightly certain
    rounded = (found.se <= ROUNDING * np.abs(found.estimate)) & (low | high) & ~absent
    missing = rounded | (~np.isfinite(found.lower + found.upper) & (low | high | np.isfinite(highest - lowest)))
    lower = np.where(high, np.minimum(highest - margin, found.estimate), lowest)
    upper = np.where(low, np.maximum(lowest + margin, found.estimate), highest)
    filled = np.where(missing, np.broadcast_arrays(np.nan, lower, upper), [found.se, found.lower, found.upper])
    return found._replace(se=filled[0], lower=filled[1], upper=filled[2])
