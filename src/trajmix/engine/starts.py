"""Starting values that need no user, for any family.

One scoring step from the one-class fit, taken on a single subject's data, gives that subject's own curve. Classes start
at such curves, chosen at random, spread out, or added to a solution that is already known.
Local parameters here are (K, D, starts, size).
"""

from copy import copy
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trajmix.arrays import Array, Index
from trajmix.engine.layout import owned
from trajmix.engine.likelihood import Likelihood
from trajmix.engine.linear import inverse
from trajmix.engine.optimise import Climbers
from trajmix.engine.problem import Problem
from trajmix.engine.tying import Sharing

Kind = Literal["one class", "given", "subjects", "central", "k-means++", "outlier", "split", "swap", "nudge"]

OUTLIER_SHARES = 0.02, 0.06, 0.15  # of the largest class
NO_ROOT, FAR_OUT = 0.003, 5.0  # of a random effect's SD; of a log variance, log odds or other unbounded parameter
INFLATION_SPREAD = 6.0  # in log odds; a late onset can be told by a steep inflation as well as by the rate
FARTHEST_CURVE = 4.0  # a one-step estimate overshoots on a log or logit scale, so long ones are damped


class Starts(NamedTuple):
    kind: Kind
    local: Array  # (K, D, starts, size)


def neutral_parameters(problem: Problem) -> Array:
    """(D, size): each density's own first guess, and a flat prior."""
    outcomes = [term.density.initial(rows) for term, rows in zip(problem.terms, problem.observations, strict=True)]
    parts = [*outcomes, np.zeros((1, problem.membership.shape[1]))]
    return np.concatenate([np.broadcast_to(part, (problem.data_sets, part.shape[1])) for part in parts], axis=1)


def one_class_starts(problem: Problem, rng: np.random.Generator | None = None) -> Starts:
    """The neutral start and, given `rng`, three more where a rich covariance may have several modes."""
    local = neutral_parameters(problem)[None, :, None]
    if rng is not None and max(len(term.density.parts) for term in problem.terms) > 2:
        local = local + _spread(problem) * rng.standard_normal((4, local.shape[-1])) * np.arange(4)[:, None] / 3
    return Starts("one class", local)


def released(problem: Problem, local: Array) -> Array:
    """`local` drawn back from any boundary. The gradient vanishes there, so more data could not pull it away."""
    is_root = _parts(problem) == "random"
    return np.where(is_root & (np.abs(local) < NO_ROOT), 0.1, local.clip(-FAR_OUT, FAR_OUT))


class Cloud:
    """Every subject's own curve, as a departure from the one-class fit."""

    def __init__(self, likelihood: Likelihood, one_class: Climbers) -> None:
        problem, tying, theta, owner = likelihood.problem, likelihood.tying, one_class.theta, one_class.owner
        self.fitted = tying.local(theta)[0]  # (D, size)
        self.axes, self.spread = _axes(likelihood), _spread(problem)  # (f, size) and (size,)
        self.neutral = np.where(self.spread, neutral_parameters(problem), self.fitted)
        self.weights = problem.weights_or_ones
        self.level = np.zeros_like(self.spread, float)  # the direction that multiplies a class's prior by e
        self.level[tying.terms[-1]] = np.linalg.lstsq(problem.membership[:500], np.ones(min(problem.subjects, 500)))[0]
        directions = tying.free(self.axes[None])
        information = directions @ inverse(one_class.metric) @ directions.T
        information = information / self.weights.sum(axis=1)[:, None, None] + 1e-6 * np.eye(len(directions))
        points = np.nan_to_num(inverse(information) @ likelihood.scores(theta, owner, directions))
        length = np.sqrt((points * points).sum(axis=1, keepdims=True)) / FARTHEST_CURVE + 1e-12
        self.points = points * (np.log1p(length) / length)  # (D, f, n)
        self.information = np.nan_to_num(information)

    def take(self, data_sets: Index) -> "Cloud":
        part = copy(self)
        part.fitted, part.neutral = self.fitted[data_sets], self.neutral[data_sets]
        part.points, part.information = self.points[data_sets], self.information[data_sets]
        part.weights = owned(self.weights, data_sets)
        return part

    def subjects(self, classes: int, count: int, rng: np.random.Generator) -> Starts:
        """Each class at the curve of a random subject."""
        centres = np.stack([self._draw(self.weights[:, None], count, rng) for _ in range(classes)])
        return Starts("subjects", self._local(centres, np.ones(centres.shape[:-1]), rng))

    def central(self, classes: int, count: int, rng: np.random.Generator) -> Starts:
        """Classes close to the one-class fit. They part slowly, so no subject is caught early in the wrong one."""
        centres = np.stack([self._draw(self.weights[:, None], count, rng) for _ in range(classes)])
        return Starts("central", self.fitted[:, None] + np.geomspace(0.05, 0.5, count)[:, None] * centres @ self.axes)

    def clusters(self, classes: int, count: int, rng: np.random.Generator) -> Starts:
        """k-means++ seeds, each moved to the mean of the subjects nearest to it."""
        distances, chance = [], self.weights[:, None]
        for _ in range(classes):
            distances.append(self._distances(self._draw(chance, count, rng)))
            chance = self.weights[:, None] * np.min(distances, axis=0)
        members = (distances == np.min(distances, axis=0)) * self.weights[:, None]
        sizes = members.sum(axis=-1) + 1e-9
        return Starts("k-means++", self._local(members @ self.points.mT / sizes[..., None], sizes + 1, rng))

    def outlier(self, base: Array, rng: np.random.Generator) -> Starts:
        """`base` with one more, small, class at a subject who is far from all the others."""
        centres = (base - self.fitted[:, None]) @ self.axes.T
        distance = np.min([self._distances(centre) for centre in centres], axis=0)
        distance /= distance.max(axis=-1, keepdims=True) + 1e-300
        distance[:, ::3] **= 2
        chosen = self._draw(self.weights[:, None] * distance * distance, base.shape[2], rng)
        largest = (base @ self.level).argmax(axis=0)[None, ..., None]
        added = np.take_along_axis(base, largest, axis=0)[0]
        added += (chosen - np.take_along_axis(centres, largest, axis=0)[0]) @ self.axes
        added += np.log(rng.choice(OUTLIER_SHARES, (*added.shape[:2], 1))) * self.level
        added += 0.5 * self._wobble(base, rng) * (np.arange(base.shape[2]) % 2)[:, None]
        return Starts("outlier", np.concatenate([base, added[None]]))

    def split(self, base: Array, rng: np.random.Generator, apart: float = 0.3) -> Starts:
        """`base` with each of its classes in turn cut in two, along the line between two random subjects."""
        count = base.shape[2]
        first, second = (self._draw(self.weights[:, None], count, rng) for _ in range(2))
        offset = apart * (
            (first - second) @ self.axes + rng.standard_normal((*base.shape[1:3], 1)) * self._wobble(base, rng)
        )
        cut = (np.arange(count) % len(base) == np.arange(len(base))[:, None])[:, None, :, None]
        halved = base - np.log(2) * self.level * cut
        return Starts("split", np.concatenate([halved + cut * offset, (halved * cut).sum(axis=0)[None] - offset]))

    def swap(self, best: Array, rng: np.random.Generator) -> Starts:
        """`best` with a class dropped and another added elsewhere. Classes may differ in form, so are shuffled."""
        order = rng.random(best.shape[:-1]).argsort(axis=0)[..., None]
        kept, half = np.take_along_axis(best, order, axis=0)[1:], best.shape[2] // 2
        moved = [self.split(kept[:, :, :half], rng), self.outlier(kept[:, :, half:], rng)]
        return Starts("swap", np.concatenate([starts.local for starts in moved], axis=2))

    def nudge(self, best: Array, rng: np.random.Generator) -> Starts:
        """`best` with every class moved a little. Long series have nearby optima that differ by a few subjects."""
        classes, count = len(best), best.shape[2]
        first, second = (
            np.stack([self._draw(self.weights[:, None], count, rng) for _ in range(classes)]) for _ in range(2)
        )
        moves = (first - second) @ self.axes + self.spread * rng.standard_normal(best.shape)
        return Starts("nudge", best + np.geomspace(0.05, 0.4, count)[:, None] * moves)

    def _wobble(self, like: Array, rng: np.random.Generator) -> Array:
        return self.spread * rng.standard_normal(like.shape[1:])

    def _draw(self, chance: Array, count: int, rng: np.random.Generator) -> Array:
        """The curves (D, count, f) of subjects drawn in proportion to `chance` (D or 1, count or 1, n)."""
        cumulative = chance.cumsum(axis=-1)
        target = rng.random((len(self.points), count, 1)) * cumulative[..., -1:]
        return np.take_along_axis(self.points.mT, (cumulative >= target).argmax(axis=-1)[..., None], axis=1)

    def _distances(self, centres: Array) -> Array:
        """Squared, (D, starts, n). Alternate starts measure them between curves, and in the one-class fit's metric."""
        found = np.empty((*centres.shape[:2], self.points.shape[-1]))
        for first, metric in enumerate([np.eye(len(self.axes)), self.information]):
            own, pulled = centres[:, first::2], metric @ self.points
            squares = (pulled * self.points).sum(axis=1)[:, None] + np.vecdot(own @ metric, own)[..., None]
            found[:, first::2] = squares - 2 * own @ pulled
        return np.abs(found, out=found)

    def _local(self, centres: Array, sizes: Array, rng: np.random.Generator) -> Array:
        """Classes at these curves. The one-class covariance has soaked up the classes, so most starts drop it."""
        keeps_covariance = (np.arange(centres.shape[2]) % 4 == 1)[:, None]
        base = np.where(keeps_covariance, self.fitted[:, None], self.neutral[:, None])
        return base + centres @ self.axes + np.log(sizes)[..., None] * self.level


def _axes(likelihood: Likelihood) -> Array:
    """An orthonormal basis of the directions in which classes' curves differ."""
    directions, everything = [], np.eye(likelihood.tying.matrix.shape[2])
    for term, where in zip(likelihood.problem.terms, likelihood.tying.terms, strict=False):
        own = everything[where][: term.curve_size]
        directions += [block.basis.T @ own for block in term.curve if block.sharing is not Sharing.SHARED]
    _, lengths, axes = np.linalg.svd(np.concatenate(directions), full_matrices=False)
    return axes[lengths > 1e-8]


def _spread(problem: Problem) -> Array:
    """(size,): how widely to scatter the local parameters that belong neither to a curve nor to the prior."""
    parts = _parts(problem)
    return np.where(parts == "inflation", INFLATION_SPREAD, 1.0) * ~np.isin(parts, ["curve", "prior"])


def _parts(problem: Problem) -> NDArray[np.str_]:
    """(size,): what each local parameter belongs to."""
    parts = [part for term in problem.terms for part in (*["curve"] * term.curve_size, *term.density.parts)]
    return np.array([*parts, *["prior"] * problem.membership.shape[1]])
