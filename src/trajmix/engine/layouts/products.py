"""Any design and any times, where errors take few kinds of step: each subject enters through a few cross-products.

With U = [X, y] and c = (-beta, 1), a residual is U c, so the cost of a pass does not depend on the number of visits.
`steps` writes E^-1 as a weighted sum of T fixed matrices. Compound symmetry is one more random intercept, whose
variance may be negative.
"""

from functools import cache
from typing import NamedTuple, cast

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.structure import Covariance
from trajmix.engine.layout import Absorb, Derivatives, Tile, Want, accumulate, block_edges, owned, project
from trajmix.engine.layouts.normal import LOG_TWO_PI, NormalLayout, NormalPass
from trajmix.engine.layouts.steps import Steps, StepSums
from trajmix.engine.layouts.woodbury import Woodbury
from trajmix.engine.linear import Triangle, inner, outer
from trajmix.engine.observations import Observations

MOST_CELLS = 10_000_000  # of cross-products, unless the rows take as much memory themselves


class CrossProducts(NamedTuple):
    uu: Array  # (D, T * entries + steps + 1, n): upper triangles of U'U, the count of each step, and one
    zu: Array  # (q, D, T * (m + 1), n)
    zz: Array  # (q, q, T, n)


class Products(NormalLayout):
    @classmethod
    def cost(cls, covariance: Covariance, observations: Observations, shared: bool) -> float:
        if (steps := Steps.of(covariance, observations)) is None:
            return np.inf
        effects, columns = _effects(covariance), observations.curve.values.shape[1] + 1
        features, subjects = steps.matrices * columns * ((columns + 1) / 2 + effects), len(observations.counts)
        cells, rows = features * subjects * len(observations.y), observations.y.size
        if steps.count > 1 and cells > max(MOST_CELLS, 2 * columns * rows):
            return np.inf
        woodbury = (effects > 0) * (8 + 6 * effects + (1 + effects**3) * (1.5 if shared else 4))
        per_feature = 0.15 if len(observations.y) == 1 else 0.6  # a batch of data sets has no large product to share
        return subjects * (8 + per_feature * features + woodbury) + 10 * features

    def __init__(self, covariance: Covariance, observations: Observations, weights: Array | None, shared: bool) -> None:
        super().__init__(covariance, observations, weights, shared)
        self.steps, self.effects = cast(Steps, Steps.of(covariance, observations)), _effects(covariance)
        self.upper = Triangle(self.columns + 1)
        features = self.steps.matrices * len(self.upper)
        self.width = max(1, self.effects)
        self.edges = block_edges(len(observations.counts), 4096 if features < 30 else 512, self.width)
        self.footprint += 4 * features
        self.block = cache(self._block)

    def begin(self, local: Array, owner: Index, want: Want) -> "ProductsPass":
        return ProductsPass(self, local, owner, want)

    def _block(self, start: int, stop: int) -> CrossProducts:
        observations, rows = self.observations, self.observations.rows(slice(start, stop))
        sums, y = StepSums(self.steps, slice(start, stop)), observations.y[:, rows]
        curve = observations.curve.values[observations.curve.row[rows]].T[:, None]
        columns = [sums.arranged(column) for column in (*curve, y)]
        random = np.ones((self.effects, 1, y.shape[1]))
        random[: self.covariance.random.count, 0] = observations.random.values[observations.random.row[rows]].T
        random = sums.arranged(random)
        entries, size = len(self.upper), self.steps.matrices * len(self.upper)
        uu = np.ones((len(y), size + self.steps.count + 1, stop - start))
        for entry, (first, second) in enumerate(zip(self.upper.row, self.upper.column, strict=True)):
            uu[:, entry:size:entries] = sums.products(columns[first], columns[second])
        uu[:, size:-1] = sums.taken
        zu = np.empty((self.effects, len(y), self.steps.matrices * len(columns), stop - start))
        for index, column in enumerate(columns):
            zu[:, :, index :: len(columns)] = sums.products(random, column)
        return CrossProducts(uu, zu, sums.products(random, random[:, 0]))


def _effects(covariance: Covariance) -> int:
    return covariance.random.count + covariance.pattern.size * covariance.pattern.exchangeable


class ProductsPass(NormalPass):
    def __init__(self, layout: Products, local: Array, owner: Index, want: Want) -> None:
        super().__init__(layout, local, owner, want)
        self.layout, self.noise = layout, layout.steps.weights(self.theta)
        (classes, batch, columns), effects, steps = self.curve.shape, layout.effects, layout.steps.count
        self.contrast = np.concatenate([-self.curve, np.ones((classes, batch, 1))], axis=-1)
        first, second = (self.contrast.take(side, axis=-1) for side in (layout.upper.row, layout.upper.column))
        self.squares = first * second * layout.upper.halved
        self.weights = np.zeros((classes, batch, layout.steps.matrices * len(layout.upper) + steps + 1))
        self.weights[..., : -steps - 1] = outer(self.noise.products, self.squares)
        self.weights[..., -steps - 1 : -1] = -0.5 * (np.log(self.noise.variances) + LOG_TWO_PI)
        self.totals = np.zeros_like(self.weights)
        if effects:
            self.root, self.scale = self._random_effects()
            self.projection = outer(self.noise.products, self.contrast)
            self.explained = np.zeros_like(self.projection)  # sum of U' Z b
            self.spread = np.zeros_like(self.noise.products)  # sum of E(b' Z'Z b)
            self.by_matrix = np.zeros((len(self.theta), batch, effects, effects))
            self.absorbed = np.zeros((classes, batch, columns, columns))  # what the effects take of X' E^-1 X

    def _random_effects(self) -> tuple[Array, Array]:
        """G as a root (Kc, B, q, q) and a weight for each of its columns."""
        covariance, count = self.layout.covariance, self.layout.covariance.random.count
        root = np.zeros((*self.theta.shape[:2], 1, 1)) + np.eye(self.layout.effects)
        root[..., :count, :count] = covariance.random.root(covariance.cut(self.theta).random)
        return root, np.where(np.arange(self.layout.effects) < count, 1, self.noise.shared)

    def log_density(self, tile: Tile) -> tuple[Array, Absorb]:
        block, batch = self.layout.block(tile.subjects.start, tile.subjects.stop), tile.batch
        features = owned(block.uu, self.owner[batch])
        found = project(self.weights[:, batch], features)
        absorb_effects = self._integrate(block, batch, found) if self.layout.effects else None

        def absorb(posterior: Array) -> None:
            self.totals[:, batch] += accumulate(posterior, features)
            if absorb_effects:
                absorb_effects(posterior)

        return found, absorb

    def _integrate(self, block: CrossProducts, batch: slice, log_density: Array) -> Absorb:
        """Add what the random effects change in `log_density`."""
        weights, features = self.noise.products[:, batch], [owned(zu, self.owner[batch]) for zu in block.zu]
        woodbury = Woodbury(_weighted(weights, block.zz), self.root[:, batch], self.scale[:, batch])
        projected = np.empty((len(features), *log_density.shape))
        for zu, out in zip(features, projected, strict=True):
            project(self.projection[:, batch], zu, out)
        effects = woodbury.effects(projected)
        gain = inner(effects, projected)
        gain -= woodbury.log_ratio
        gain *= 0.5
        log_density += gain

        def absorb(posterior: Array) -> None:
            pooled, weighted = self.pooled(posterior), effects * posterior
            for zu, own in zip(features, weighted, strict=True):
                self.explained[:, batch] += accumulate(own, zu)
            kept = "k" * (len(pooled) > 1)  # classes that share a covariance are summed over
            moments = np.einsum(f"akbn,ckbn->ac{kept}bn", weighted, effects).reshape(woodbury.variance.shape)
            moments += woodbury.variance * pooled
            self.spread[:, batch] += (moments @ block.zz.mT[:, :, None]).sum(axis=(0, 1))
            self.by_matrix[:, batch] += woodbury.gradient(projected, effects, posterior, pooled)
            if self.want is Want.INFORMATION:
                zx = block.zu[:, 0].reshape(len(features), weights.shape[-1], -1, pooled.shape[-1])[:, :, :-1]
                self.absorbed[:, batch] += woodbury.absorbed(_weighted(weights, zx.swapaxes(1, 2)), posterior)

        return absorb

    def finish(self) -> Derivatives:
        layout, weights, covariance = self.layout, self.noise.products, self.layout.covariance
        by_matrix_of = (*self.contrast.shape[:2], layout.steps.matrices, -1)
        triangles = self.totals[..., : -layout.steps.count - 1].reshape(by_matrix_of)
        squares = layout.upper.unpack(np.vecmat(weights, triangles))  # the sum of U' E^-1 U
        by_curve, information = np.matvec(squares, self.contrast), squares[..., :-1, :-1]
        by_weights = self.pooled(np.matvec(triangles, self.squares))
        by_variances = -0.5 * self.pooled(self.totals[..., -layout.steps.count - 1 : -1]) / self.noise.variances
        by_shared, by_random = np.zeros_like(self.noise.shared), []
        if layout.effects:
            count, explained = covariance.random.count, self.explained.reshape(by_matrix_of)
            by_curve, information = by_curve - np.vecmat(weights, explained), information - self.absorbed
            by_weights = by_weights + self.pooled(np.matvec(explained, self.contrast)) - 0.5 * self.spread
            by_shared = self.by_matrix[..., count:, count:].sum(axis=(-1, -2))[..., None]
            by_random = [covariance.random.pull(covariance.cut(self.theta).random, self.by_matrix[..., :count, :count])]
        by_theta = np.concatenate([self.noise.pull(by_weights, by_variances, by_shared), *by_random], axis=-1)
        wanted = information if self.want is Want.INFORMATION else None
        return self.derivatives(by_curve[..., :-1], by_theta, wanted, self.totals[..., -1])


def _weighted(weights: Array, products: Array) -> Array:
    """Sum products (a, c, T, n) with weights (Kc, b, T), giving (a, c, Kc, b, n)."""
    if weights.shape[-1] == 1:
        return weights * products[:, :, None]
    return weights @ products[:, :, None]
