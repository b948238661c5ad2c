"""Signs that a proper solution's classes are not the groups in the data. They are rules of thumb, not tests."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index, Mask
from trajmix.data.frames import counted, quoted
from trajmix.data.segments import totals
from trajmix.inference.visits import time_bins
from trajmix.model.fit import Fit
from trajmix.model.flags import EMPTY, Flag
from trajmix.model.normal_response import NormalResponse
from trajmix.model.residual_check import as_number, normal_values
from trajmix.selection.misfit import misfit

TINY_SHARE, TINY_SIZE = 0.05, 10
FEW = 5  # members, whom the message names
NEAR = 1.25  # standard deviations; two equal classes this close are told apart for 73% of their members
PARALLEL = 0.95  # the share of the squared distance between two curves that a constant shift accounts for
GAP = 4.0  # within-class standard deviations; equal slices of a flat distribution lie 3.5 apart
MOST_SUBJECTS = 5000
OUTLYING = 7.0  # standard deviations; a normal sample of a million reaches 5
SKEWED = 0.4
APART = 5.0  # standard deviations; classes this far from each other are no slices of a skewed distribution


def class_doubts(fit: Fit) -> tuple[Flag, ...]:
    """Tiny, near-duplicate or parallel classes, and outliers, skew or a poor curve that could explain them."""
    shapes = [
        flag for number in fit.mixture.encoding.measured for flag in (*_not_normal(fit, number), *misfit(fit, number))
    ]
    if fit.classes == 1:
        return tuple(shapes)
    return (*_tiny(fit), *_near_duplicates(fit), *_slices(fit), *shapes)


def _tiny(fit: Fit) -> Iterator[Flag]:
    for number, (label, share) in enumerate(fit.proportions.items()):
        size = share * fit.n_subjects
        if size >= EMPTY and (share < TINY_SHARE or size < TINY_SIZE):
            members = fit.probabilities.argmax(axis=1) == number
            few = f" It is the likeliest class of {_named(fit, members)}." * bool(0 < members.sum() <= FEW)
            yield Flag(
                "tiny class",
                f"Class {label} holds {share:.1%} of the subjects (about {size:,.0f}). A class this small may be a few "
                f"outliers or the tail of a skewed outcome, and may not recur in another sample.{few}",
            )


def _named(fit: Fit, subjects: Mask) -> str:
    """Such as '2 subjects ("A", "B")'."""
    panel = fit.sample.panel
    return f"{counted(int(subjects.sum()), 'subject')} ({quoted(panel.ids[panel.by_id][subjects[panel.by_id]])})"


def _distances(fit: Fit) -> Iterator[tuple[int, int, float]]:
    """The posteriors give the Bhattacharyya overlap of two classes' distributions, whatever the family."""
    root = np.sqrt(fit.probabilities)
    shared = (root.T * fit.sample.problem.weights_or_ones[0]) @ root
    sizes = shared.diagonal()
    for first, second in combinations(np.flatnonzero(sizes >= EMPTY).tolist(), 2):
        overlap = np.clip(shared[first, second] / np.sqrt(sizes[first] * sizes[second]), 1e-300, 1)
        yield first, second, np.sqrt(8 * abs(np.log(overlap)))  # between two normal classes that overlap as much


def _near_duplicates(fit: Fit) -> Iterator[Flag]:
    labels = fit.mixture.labels
    for first, second, distance in _distances(fit):
        if distance < NEAR:
            yield Flag(
                "near-duplicate classes",
                f"Classes {labels[first]} and {labels[second]} lie only {distance:.1f} standard deviations apart, over "
                "all visits together, so the data can hardly tell their members apart.",
            )


def _slices(fit: Fit) -> Iterator[Flag]:
    """Runs of neighbouring classes that, in every outcome, differ in level alone and have no gap between them."""
    problem = fit.sample.problem
    some = np.unique(np.linspace(0, problem.subjects - 1, min(problem.subjects, MOST_SUBJECTS)).astype(np.intp))
    members = fit.probabilities[some].T * problem.weights_or_ones[0, some] + 1e-300
    views = [_compare(fit, number, some, members) for number in fit.mixture.encoding.measured]
    joined, level = np.all([pairs for pairs, _ in views], axis=0), views[0][1]
    runs: list[list[int]] = []
    for own in np.argsort(level):
        if members[own].sum() >= EMPTY:
            run = next((run for run in runs if joined[run[-1], own]), None)
            runs.append([own]) if run is None else run.append(own)
    for run in runs:
        if len(run) > 1:
            *others, last = (str(fit.mixture.labels[own]) for own in sorted(run))
            yield Flag(
                "parallel classes",
                f"Classes {', '.join(others)} and {last} have nearly parallel curves, with no gap between their "
                f"members' levels. They may be slices of one continuum rather than distinct groups{_continuum(fit)}.",
            )


def _continuum(fit: Fit) -> str:
    """The end of a sentence on parallel classes: what the model lacks to describe a continuum of levels."""
    models = fit.model.measured
    if all(one.random is not None or one.correlation in ("cs", "toeplitz", "unstructured") for one in models):
        return ": the model lets subjects differ in level, but only by a normal distribution"
    return "; a random intercept describes that without classes" * all(one.distribution.takes_random for one in models)


def _not_normal(fit: Fit, number: int) -> Iterator[Flag]:
    """Gross outliers and skew in an outcome that is modelled as normal. A mixture bends itself to describe either."""
    response, rows = fit.mixture.encoding.responses[number], fit.sample.problem.observations[number]
    if not isinstance(response, NormalResponse):
        return
    (y,), means = normal_values(response, fit.mixture.local(fit.mixture.theta[None])[number], rows)
    own, period = fit.probabilities.argmax(axis=1)[rows.subject], time_bins(rows, response.shape.schedule)
    misses, name = np.abs(y - means[own, 0, np.arange(len(y))]), response.shape.model.outcome
    outlying = misses > OUTLYING * np.maximum(_robust_sd(misses, own), _robust_sd(misses, period))
    if outlying.any():
        subjects = _named(fit, np.bincount(rows.subject, outlying, len(fit.probabilities)) > 0)
        yield Flag(
            "outliers",
            f'"{name}" is more than {OUTLYING:g} standard deviations from the class\'s curve at '
            f"{counted(int(outlying.sum()), 'visit')} of {subjects}. Such values can invent or "
            "hide classes, and decide the covariance. Check them, and refit without any that are errors.",
        )
    if not any(distance < APART for *_, distance in _distances(fit)):
        return
    values = pd.Series(y[~outlying])
    skewness = np.mean((centred := values - values.groupby(period[~outlying]).transform("mean")) ** 3)
    skewness /= np.mean(centred**2) ** 1.5
    if abs(skewness) > max(SKEWED, 2 * np.sqrt(6 / fit.n_subjects)):
        yield Flag(
            "skewed outcome",
            f'"{name}" is skewed on the scale of the model (skewness {skewness:.1f}). Real classes can cause that, but '
            "a mixture also finds classes in any skewed population. The null check helps to tell the two apart.",
        )


def _robust_sd(misses: Array, groups: Index) -> Array:
    """(rows,): that of each row's group, from the 90th percentile of its absolute residuals."""
    return pd.Series(misses).groupby(groups).transform("quantile", 0.9).to_numpy(float) / 1.645


def _compare(fit: Fit, number: int, subjects: Index, members: Array) -> tuple[Mask, Array]:
    """For one outcome: which pairs (K, K) look like neighbouring slices, and the classes' levels (K,)."""
    response, rows = fit.mixture.encoding.responses[number], fit.sample.problem.observations[number].take(subjects)
    means = response.means(fit.mixture.local(fit.mixture.theta[None])[number], rows, marginal=True)
    curves = as_number({key: mean.value[:, 0] for key, mean in means.items()})
    with np.errstate(all="ignore"):  # a probability or a rate may be on its boundary
        scales = [curves, *(mean.scale.forward(mean.value[:, 0]) for mean in means.values() if len(means) == 1)]
    parallel = np.any([_shift_share(one) >= PARALLEL for one in scales], axis=0)
    own_levels = totals(as_number(response.observed(rows)) - curves, rows.offsets) / rows.counts.clip(1)
    spread, level = np.sqrt(np.average(own_levels**2, axis=1, weights=members)), curves.mean(axis=1)
    return parallel & (np.abs(level[:, None] - level) < GAP * (spread[:, None] + spread) / 2), level


def _shift_share(curves: Array) -> Array:
    """(K, K) from curves (K, rows)."""
    with np.errstate(all="ignore"):
        return np.array([(own - curves).mean(axis=1) ** 2 / ((own - curves) ** 2).mean(axis=1) for own in curves])
