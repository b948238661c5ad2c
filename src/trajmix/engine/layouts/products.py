"""Any visit times, with equal and equally correlated errors: each subject enters through a few cross-products.

The covariance is Z G Z' + v I. Compound symmetry is one more random intercept, whose variance may be negative. With
U = [X, y] and c = (-beta, 1), a residual is U c, so the cost of a pass does not depend on the number of visits.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.pattern import Pairs
from trajmix.covariance.structure import Covariance, Process
from trajmix.data.segments import totals
from trajmix.engine.layout import Absorb, Derivatives, Tile, Want, accumulate, even_edges, owned, project
from trajmix.engine.layouts.normal import LOG_TWO_PI, NormalLayout, NormalPass
from trajmix.engine.layouts.woodbury import Woodbury
from trajmix.engine.linear import inner
from trajmix.engine.observations import Observations


class CrossProducts(NamedTuple):
    uu: Array  # (D, entries + 2, n): the upper triangle of U'U, the number of visits, and one
    zu: Array  # (q, D, m + 1, n)
    zz: Array  # (q, q, 1, 1, n)


class Products(NormalLayout):
    @classmethod
    def cost(cls, covariance: Covariance, observations: Observations, shared: bool) -> float:
        if covariance.by_wave or not covariance.pattern.exchangeable:
            return np.inf
        effects, columns = covariance.random.count + covariance.pattern.size, observations.curve.values.shape[1] + 1
        woodbury = (effects > 0) * (8 + 6 * effects + (1 + effects**3) * (1.5 if shared else 4))
        return len(observations.counts) * (8 + 0.08 * columns * (columns + 4 * effects) + woodbury)

    def __init__(self, covariance: Covariance, observations: Observations, weights: Array | None, shared: bool) -> None:
        super().__init__(covariance, observations, weights, shared)
        self.effects = covariance.random.count + covariance.pattern.size
        self.upper = np.triu_indices(self.columns + 1)
        self.halved = np.where(self.upper[0] == self.upper[1], -0.5, -1.0)
        # A variance and a covariance are all that an exchangeable pattern has.
        self.process = Process(covariance, Pairs(np.zeros((2, 2)), np.zeros((2, 2), int), np.array([True, False])))
        self.edges = even_edges(len(observations.counts), 4096)
        self.width = max(1, self.effects)
        self.footprint += 3 * (self.columns + 1) ** 2
        self.block = cache(self._block)

    def begin(self, local: Array, owner: Index, want: Want) -> "ProductsPass":
        return ProductsPass(self, local, owner, want)

    def _block(self, start: int, stop: int) -> CrossProducts:
        observations, rows = self.observations, self.observations.rows(slice(start, stop))
        offsets, y = observations.offsets[start : stop + 1] - rows.start, observations.y[:, rows]
        columns = [*observations.curve.values[observations.curve.row[rows]].T[:, None], y]
        random = np.ones((self.effects, 1, y.shape[1]))
        random[: self.covariance.random.count, 0] = observations.random.values[observations.random.row[rows]].T
        uu = np.ones((len(y), len(self.halved) + 2, stop - start))
        for entry, (first, second) in enumerate(zip(*self.upper, strict=True)):
            uu[:, entry] = totals(columns[first] * columns[second], offsets)
        uu[:, -2] = observations.counts[start:stop]
        zu = np.empty((self.effects, len(y), len(columns), stop - start))
        for index, column in enumerate(columns):
            zu[:, :, index] = totals(random * column, offsets)
        return CrossProducts(uu, zu, totals(random[:, None, None] * random[None, :, None], offsets))


class ProductsPass(NormalPass):
    def __init__(self, layout: Products, local: Array, owner: Index, want: Want) -> None:
        super().__init__(layout, local, owner, want)
        self.layout, self.process = layout, layout.process.at(self.theta)
        (classes, batch, columns), effects = self.curve.shape, layout.effects
        self.noise = self.process.value[..., :1] - self.process.value[..., 1:]  # v (Kc, B, 1)
        self.contrast = np.concatenate([-self.curve, np.ones((classes, batch, 1))], axis=-1)
        self.weights = np.zeros((classes, batch, len(layout.halved) + 2))
        first, second = (self.contrast.take(side, axis=-1) for side in layout.upper)
        self.weights[..., :-2] = first * second * (layout.halved / self.noise)
        self.weights[..., -2:-1] = -0.5 * (np.log(self.noise) + LOG_TWO_PI)
        self.totals = np.zeros_like(self.weights)
        self.explained = np.zeros_like(self.contrast)  # sum of U' Z b
        if effects:
            self.root, self.scale = self._random_effects()
            self.by_matrix = np.zeros((len(self.theta), batch, effects, effects))
            self.absorbed = np.zeros((classes, batch, columns, columns))  # sum of X' Z M Z' X

    def _random_effects(self) -> tuple[Array, Array]:
        """G as a root (Kc, B, q, q) and a weight for each of its columns."""
        covariance, count = self.layout.covariance, self.layout.covariance.random.count
        root = np.zeros((*self.theta.shape[:2], 1, 1)) + np.eye(self.layout.effects)
        root[..., :count, :count] = covariance.random.root(covariance.cut(self.theta).random)
        return root, np.where(np.arange(self.layout.effects) < count, 1, self.process.value[..., 1:])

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
        """Add what the random effects change in `log_density`. The algebra is in units of v."""
        noise, features = self.noise[:, batch], [owned(zu, self.owner[batch]) for zu in block.zu]
        woodbury = Woodbury(block.zz, self.root[:, batch], self.scale[:, batch] / noise)
        projected = np.empty((len(features), *log_density.shape))
        for zu, out in zip(features, projected, strict=True):
            project(self.contrast[:, batch], zu, out)
        effects = woodbury.effects(projected)
        gain = inner(effects, projected)
        gain *= 0.5 / noise
        log_density += gain
        log_density -= 0.5 * woodbury.log_ratio

        def absorb(posterior: Array) -> None:
            for zu, weighted in zip(features, effects * posterior, strict=True):
                self.explained[:, batch] += accumulate(weighted, zu)
            observed, expected = woodbury.gradient(projected, effects, posterior, self.pooled(posterior))
            self.by_matrix[:, batch] += (self.pooled(observed) / noise[..., None] - expected) / (2 * noise[..., None])
            if self.want is Want.INFORMATION:
                zx = block.zu[:, 0, :-1]
                products = np.einsum("ain,bjn->abnij", zx, zx).reshape(len(zx) ** 2, zx.shape[-1], -1)
                weighted = (woodbury.variance * posterior).reshape(len(products), -1, zx.shape[-1])
                self.absorbed[:, batch] += (weighted @ products).sum(axis=0).reshape(self.absorbed[:, batch].shape)

        return absorb

    def finish(self) -> Derivatives:
        layout, noise, covariance = self.layout, self.noise, self.layout.covariance
        squares = np.empty((*self.contrast.shape, self.contrast.shape[-1]))
        squares[..., *layout.upper] = squares.mT[..., *layout.upper] = self.totals[..., :-2]
        pulled = (np.matvec(squares, self.contrast) - self.explained) / noise  # sum of U' Sigma^-1 r
        # Scaling v and G together only scales Sigma, which gives the gradient by v from that by G.
        by_scale = 0.5 * self.pooled(np.vecdot(pulled, self.contrast) - self.totals[..., -2])
        by_shared, by_random, information = np.zeros_like(by_scale), [], squares[..., :-1, :-1]
        if layout.effects:
            count, information = covariance.random.count, information - self.absorbed
            by_scale -= np.vecdot(self.root * self.scale[..., None, :], self.by_matrix @ self.root).sum(axis=-1)
            by_shared = self.by_matrix[..., count:, count:].sum(axis=(-1, -2))
            by_random = [covariance.random.pull(covariance.cut(self.theta).random, self.by_matrix[..., :count, :count])]
        by_noise = by_scale / noise[..., 0]
        by_residual = self.process.pull(np.stack([by_noise, by_shared - by_noise], axis=-1))
        return self.derivatives(
            pulled[..., :-1],
            np.concatenate([by_residual, *by_random], axis=-1),
            information / noise[..., None] if self.want is Want.INFORMATION else None,
            self.totals[..., -1],
        )
