"""The density of a subject's outcomes when they are independent, given the class and any random effects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from trajmix.arrays import Array, Index, Mask
from trajmix.covariance.random_effects import RandomEffects
from trajmix.engine.integral import hermite
from trajmix.engine.layout import Layout
from trajmix.engine.layouts.cells import Cells, Census
from trajmix.engine.layouts.grid import Grid
from trajmix.engine.layouts.quadrature import Quadrature
from trajmix.engine.layouts.rows import Rows
from trajmix.engine.normal import shrunken
from trajmix.engine.observations import Observations
from trajmix.engine.points import GIVEN, Points, Standardisation, transposed
from trajmix.families.family import Pointwise
from trajmix.families.labelled import Labelled

# Nodes on each axis at each level of accuracy, by the number of random effects. The first level is for screening.
NODES = {1: (5, 11, 21, 41, 81, 161), 2: (3, 7, 11, 17, 27, 41), 3: (3, 5, 7, 11, 15, 19)}
GRIDS = {0: np.linspace(-4, 4, 19), 4: np.linspace(-6, 6, 121), 5: np.linspace(-7, 7, 351)}  # where a `Grid` suits
RANDOM_VARIANCE = 0.4
CELL_SHARE = 0.4  # of the rows; with more cells than this, evaluating each row is as fast
EFFECTS = np.linspace(-10, 10, 161)  # for averaging a curve over a standard normal effect


@dataclass(frozen=True, eq=False)
class Independent:
    """Its local parameters are the curve's, the family's own, and then those of the random effects."""

    family: Pointwise
    own_parts: tuple[str, ...]
    standardisation: Standardisation
    random: RandomEffects
    accuracy: int = 1  # of the quadrature

    @property
    def parts(self) -> tuple[str, ...]:
        return self.own_parts + self.random.parts

    def initial(self, observations: Observations) -> Array:
        effects = self.random.initial(RANDOM_VARIANCE)
        return np.append(np.zeros(len(self.standardisation.origin) - len(effects)), effects)[None]

    def at_accuracy(self, accuracy: int) -> "Independent":
        return replace(self, accuracy=accuracy)

    @property
    def accuracies(self) -> int:
        return len(NODES.get(self.random.count, ()))

    def layout(self, observations: Observations, weights: Array | None, shared: bool) -> Layout:
        if self.random.count == 1 and self.accuracy in GRIDS and not self.family.continuous:
            census, nodes = Census.of(observations), GRIDS[self.accuracy]
            grid = Grid(self.family, self.standardisation, observations, census, self.random, nodes)
            if grid.suits(observations):
                return grid
        if count := self.random.count:
            rule = hermite(NODES[count][self.accuracy], count)
            return Quadrature(self.family, self.standardisation, observations, self.random, rule)
        probe = observations.y[0, :2000]
        if len(np.unique(probe)) < 0.9 * len(probe):
            census = Census.of(observations)
            if len(census.example) <= max(100, CELL_SHARE * observations.y.shape[1]):
                return Cells(self.family, self.standardisation, observations, census)
        return Rows(self.family, self.standardisation, observations)

    def collapsed(self, observations: Observations, local: Array, sizes: Array) -> Mask:
        if not (self.family.continuous and self.family.has_dispersion):  # the likelihood is then bounded
            return np.zeros(sizes.shape, bool)
        log_variance = local[..., -len(self.parts) :][..., np.array(self.parts) == "variance"]
        own = np.ptp(log_variance, axis=0).max(axis=-1) > 1e-8
        return shrunken(np.exp(log_variance.clip(-50, 50)), own, sizes, observations.counts.mean(), local.shape[-1])

    def means(self, observations: Observations, local: Array, *, marginal: bool) -> Array:
        """(categories or 1, K, B, rows): each category's probability, or else the mean."""
        natural = self.standardisation.apply(local)
        at = self._shifted_means(observations, natural)
        if not (marginal and self.random.count):
            return at(0)
        sd = np.linalg.norm(self._root(natural).mT @ transposed(observations.random, slice(None)), axis=-2)
        weights = np.exp(-0.5 * EFFECTS**2)
        return reduce(np.add, (weight * at(sd * z) for z, weight in zip(EFFECTS, weights / weights.sum(), strict=True)))

    def _shifted_means(self, observations: Observations, natural: Array) -> Callable[[Array | float], Array]:
        """The means as a function of what is added to the curve."""
        outcomes = [(points, points.linear(natural)) for points in self._outcomes(observations)]
        return lambda shift: np.array([self._expectation(one, [own[0] + shift, *own[1:]]) for one, own in outcomes])

    def shifted_means(self, observations: Observations, local: Array, shifts: Array) -> Array:
        """As `means`, with the curve moved by each of `shifts` (nodes, K, B, rows): (categories or 1, nodes, ...)."""
        natural, found = self.standardisation.apply(local), []
        for points in self._outcomes(observations):
            curve, *others = points.linear(natural)
            found.append(self._expectation(points, list(np.broadcast_arrays(curve + shifts, *others))))
        return np.array(found)

    def draw(self, observations: Observations, local: Array, classes: Index, rng: np.random.Generator) -> Array:
        natural, own = self.standardisation.apply(local), classes[:, observations.subject]
        effects = np.matvec(self._root(natural)[classes], rng.standard_normal((*classes.shape, self.random.count)))
        shift = np.vecdot(effects[:, observations.subject], observations.random.values[observations.random.row])

        def linear(points: Points) -> list[Array]:
            curve, *others = (np.take_along_axis(one[:, 0], own, 0) for one in points.linear(natural[:, None]))
            return [curve + shift, *others]

        outcomes = self._outcomes(observations)
        if not isinstance(self.family, Labelled):
            return self.family.draw(linear(outcomes[0]), outcomes[0].given, rng)
        below = np.cumsum([self._expectation(points, linear(points)) for points in outcomes], axis=0)
        return (below < rng.random(own.shape) * below[-1]).sum(axis=0).astype(float)

    def _root(self, natural: Array) -> Array:
        return self.random.root(natural[..., natural.shape[-1] - len(self.random.parts) :])

    def _outcomes(self, observations: Observations) -> list[Points]:
        """The rows with each category in turn as their outcome, or once if the outcome is a number."""
        levels = len(self.family.levels) if isinstance(self.family, Labelled) else 1
        zero = np.zeros((1, len(observations.time)))
        return [Points.of(self.family, observations, slice(None), zero + level) for level in range(levels)]

    def _expectation(self, points: Points, linear: list[Array]) -> Array:
        with np.errstate(all="ignore"):
            if isinstance(self.family, Labelled):
                return np.exp(points.log_density(linear).value)
            return self.family.mean(linear, points.given)


def given_of(observations: Observations) -> Array:
    return transposed(observations.extras[GIVEN], slice(None))
