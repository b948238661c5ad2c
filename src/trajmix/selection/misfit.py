"""Whether the fitted curves miss the observed means.

Under strong correlation a curve is fitted mostly to the changes between visits. One of the wrong shape can then drift
far from the data, rather than run through them as least squares would.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from trajmix.arrays import Array
from trajmix.inference.visits import time_bins
from trajmix.model.fit import Fit
from trajmix.model.flags import Flag
from trajmix.model.normal_response import NormalResponse
from trajmix.model.residual_check import normal_values

CHANCE = 3.5  # standard errors
SLIGHT = 0.25  # standard deviations
FEWEST = 10  # subjects behind a mean


def misfit(fit: Fit, number: int) -> Iterator[Flag]:
    """For one outcome, its worst miss in any class or in all together, if chance and attendance cannot explain it."""
    response, rows = fit.mixture.encoding.responses[number], fit.sample.problem.observations[number]
    if not isinstance(response, NormalResponse):
        return
    (y,), means = normal_values(response, fit.mixture.local(fit.mixture.theta[None])[number], rows)
    period, misses = time_bins(rows, response.shape.schedule), y - means[:, 0]
    members = fit.probabilities.T * fit.sample.problem.weights_or_ones[0]
    first = np.append(True, (np.diff(period) != 0) | (np.diff(rows.subject) != 0))  # of a subject's rows in a period

    def sums(values: Array | float) -> Array:
        """(K + 1, periods): over each class's rows, and then over all."""
        by_class = np.array([np.bincount(period, own) for own in members[:, rows.subject] * values])
        return np.vstack([by_class, by_class.sum(axis=0)])

    with np.errstate(all="ignore"):
        visits, seen = sums(1.0), sums(first * 1.0)
        mean = sums(misses) / visits
        shift = mean / np.sqrt(sums(misses**2) / visits - mean**2)
        attendance = (seen / np.append(members.sum(axis=1), members.sum())[:, None]).clip(max=1)
        sampling = fit.sample.design.sampling
        effective = seen if sampling is None else seen**2 / sums(first * sampling[rows.subject])  # Kish's size
        excess = np.abs(shift) - np.fmax(_selective(attendance), SLIGHT) - CHANCE / np.sqrt(effective)
    excess = np.where((effective >= FEWEST) & np.isfinite(excess), excess, 0)
    if excess.max() > 0:
        place, worst = np.unravel_index(excess.argmax(), excess.shape)
        model, side = response.shape.model, "above" if shift[place, worst] > 0 else "below"
        whose = f" in class {fit.mixture.labels[place]}" if 1 < fit.classes > place else ""
        when = f"{model.time} {np.median(rows.time[period == worst]):.4g}"
        yield Flag(
            "poor curve",
            f'At {when}, the observed mean of "{model.outcome}"{whose} '
            f"lies {abs(shift[place, worst]):.1f} standard deviations {side} the fitted one. The curve does not suit "
            "the data, so its means mislead, and classes may make up for it. Try a more flexible curve, or a "
            "transform of the outcome.",
        )


def _selective(share: Array) -> Array:
    """The mean of the highest `share` of a normal distribution, in their own standard deviations."""
    cut = -ndtri(share)
    mean = np.exp(-0.5 * cut**2) / np.sqrt(2 * np.pi) / share
    return np.asarray(mean / np.sqrt(1 + mean * (cut - mean)))
