"""Signs that a proper solution's classes are not distinct groups of people. They are rules of thumb, not tests."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from trajmix.arrays import Array, Index, Mask
from trajmix.data.segments import totals
from trajmix.model.fit import Fit
from trajmix.model.flags import EMPTY, Flag
from trajmix.model.residual_check import as_number, measured_outcomes

TINY_SHARE, TINY_SIZE = 0.05, 10
NEAR = 1.25  # standard deviations; two equal classes this close are told apart for 73% of their members
PARALLEL = 0.95  # the share of the squared distance between two curves that a constant shift accounts for
GAP = 4.0  # within-class standard deviations; equal slices of a flat distribution lie 3.5 apart
MOST_SUBJECTS = 5000


def class_doubts(fit: Fit) -> tuple[Flag, ...]:
    """Classes that are tiny, near-duplicates, or parallel slices of one continuum, each with a sentence."""
    if fit.classes == 1:
        return ()
    return (*_tiny(fit), *_near_duplicates(fit), *_slices(fit))


def _tiny(fit: Fit) -> Iterator[Flag]:
    for label, share in fit.proportions.items():
        size = share * fit.n_subjects
        if size >= EMPTY and (share < TINY_SHARE or size < TINY_SIZE):
            yield Flag(
                "tiny class",
                f"Class {label} holds {share:.1%} of the subjects (about {size:,.0f}). A class this small may be a few "
                "outliers or the tail of a skewed outcome, and may not recur in another sample.",
            )


def _near_duplicates(fit: Fit) -> Iterator[Flag]:
    """The posteriors give the Bhattacharyya overlap of two classes' distributions, whatever the family."""
    root, labels = np.sqrt(fit.probabilities), fit.mixture.labels
    shared = (root.T * fit.sample.problem.weights_or_ones[0]) @ root
    sizes = shared.diagonal()
    for first, second in combinations(np.flatnonzero(sizes >= EMPTY), 2):
        overlap = np.clip(shared[first, second] / np.sqrt(sizes[first] * sizes[second]), 1e-300, 1)
        distance = np.sqrt(8 * abs(np.log(overlap)))  # between two normal classes that overlap as much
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
    views = [_compare(fit, number, some, members) for number in measured_outcomes(fit)]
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
                "members' levels. They may be slices of one continuum rather than distinct groups; a random intercept "
                "describes that without classes.",
            )


def _compare(fit: Fit, number: int, subjects: Index, members: Array) -> tuple[Mask, Array]:
    """For one outcome: which pairs (K, K) look like neighbouring slices, and the classes' levels (K,)."""
    response, rows = fit.mixture.encoding.responses[number], fit.sample.problem.observations[number].take(subjects)
    means = response.means(fit.mixture.local(fit.mixture.theta[None])[number], rows, marginal=True)
    curves = as_number({key: mean.value[:, 0] for key, mean in means.items()})
    scales = [curves, *(mean.scale.forward(mean.value[:, 0]) for mean in means.values() if len(means) == 1)]
    parallel = np.any([_shift_share(one) >= PARALLEL for one in scales], axis=0)
    own_levels = totals(as_number(response.observed(rows)) - curves, rows.offsets) / rows.counts.clip(1)
    spread, level = np.sqrt(np.average(own_levels**2, axis=1, weights=members)), curves.mean(axis=1)
    return parallel & (np.abs(level[:, None] - level) < GAP * (spread[:, None] + spread) / 2), level


def _shift_share(curves: Array) -> Array:
    """(K, K) from curves (K, rows)."""
    with np.errstate(all="ignore"):
        return np.array([(own - curves).mean(axis=1) ** 2 / ((own - curves) ** 2).mean(axis=1) for own in curves])
