"""Shared waves: within a group of like subjects, the log-density is linear in a few features of y.

Subjects are grouped by design and missed waves. A pass is then two matrix products around the softmax. Arrays here are
(B, covariances, groups, classes that share each, ...), so that a sum over groups is part of one matrix product.
"""

from functools import cache, cached_property
from itertools import pairwise

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.structure import Covariance, Dense
from trajmix.engine.layout import Absorb, Derivatives, Tile, Want, accumulate, even_edges, owned, project
from trajmix.engine.layouts.missing import MissingPatterns
from trajmix.engine.layouts.normal import LOG_TWO_PI, NormalLayout, NormalPass
from trajmix.engine.linear import Triangle
from trajmix.engine.observations import Observations

MOST_WAVES = 120
CACHED_CELLS = 1_000_000


class Moments(NormalLayout):
    @classmethod
    def cost(cls, covariance: Covariance, observations: Observations, shared: bool) -> float:
        waves = len(covariance.pattern.schedule.waves)
        if not (0 < waves <= MOST_WAVES and observations.one_row_per_wave and observations.random_follows_waves):
            return np.inf
        pattern = covariance.pattern
        if not pattern.covers_waves or (pattern.follows_time and not observations.time_follows_waves):
            return np.inf
        features = waves + 1 if shared else (waves + 1) * (waves + 2) / 2
        per_group = (600 + 14 * waves**2 + 0.3 * waves**3) * (0.5 if shared else 1)
        return len(observations.counts) * (8 + 0.15 * features) + (len(observations.design_groups) + 1) * per_group

    def __init__(self, covariance: Covariance, observations: Observations, weights: Array | None, shared: bool) -> None:
        super().__init__(covariance, observations, weights, shared)
        subjects, first = len(observations.counts), observations.design_groups
        self.waves = waves = len(covariance.pattern.schedule.waves)
        self.bounds = np.append(first, subjects)
        self.y = observations.padded(observations.y, slice(0, subjects), observations.wave, waves)  # (D, r, n)
        leaders = observations.take(first)
        curve = leaders.curve.values[leaders.curve.row].T
        self.design = leaders.padded(curve, slice(0, len(first)), leaders.wave, waves).T.copy()  # (G, r, m)
        self.constant = LOG_TWO_PI * leaders.counts
        self.patterns = MissingPatterns(leaders.attendance(waves))
        time = leaders.wave_times(waves)[None]
        random = leaders.by_wave(leaders.random.values[leaders.random.row], waves)[None]
        self.dense = Dense(covariance, time, np.arange(waves)[None], random)
        self.upper = Triangle(waves)
        self.edges = even_edges(subjects, int(np.clip(32 * subjects // len(first), 384, 4096)))
        self.footprint += 3 * max(self.patterns.size, len(first)) * waves * max(waves, self.columns)
        self.segments = cache(self._segments)
        self.kept_features = cache(self._features)

    def begin(self, local: Array, owner: Index, want: Want) -> "MomentsPass":
        return MomentsPass(self, local, owner, want)

    def _segments(self, start: int, stop: int) -> list[tuple[int, slice]]:
        """The groups in a block, each with its place there."""
        groups = range(np.searchsorted(self.bounds, start, "right") - 1, np.searchsorted(self.bounds, stop))
        inside = (self.bounds.clip(start, stop) - start).tolist()
        return [(group, slice(inside[group], inside[group + 1])) for group in groups]

    def features(self, start: int, stop: int, quadratic: bool) -> Array:
        """Products of y take r / 2 times its memory, so for a large data set they are made afresh."""
        kept = not quadratic or self.y.size * self.waves <= CACHED_CELLS
        return (self.kept_features if kept else self._features)(start, stop, quadratic)

    def _features(self, start: int, stop: int, quadratic: bool) -> Array:
        """(D, features, n): y, one, and if asked the products of y."""
        y = self.y[..., start:stop]
        products = [y[:, self.upper.row] * y[:, self.upper.column]] if quadratic else []
        return np.concatenate([y, np.ones_like(y[:, :1]), *products], axis=1)

    @cached_property
    def second_moments(self) -> Array:
        """(D, G, r, r): the sum of y y' in each group, which is all that a shared covariance needs of it."""
        weighted = self.y if self.weights is None else self.y * self.weights[:, None]
        groups = [slice(*ends) for ends in pairwise(self.bounds)]
        return np.stack([weighted[..., group] @ self.y[..., group].mT for group in groups], axis=1)


class MomentsPass(NormalPass):
    def __init__(self, layout: Moments, local: Array, owner: Index, want: Want) -> None:
        super().__init__(layout, local, owner, want)
        self.layout, self.quadratic = layout, want is Want.SUBJECTS or not layout.shared
        (classes, batch, columns), (groups, waves, _) = self.curve.shape, layout.design.shape
        matrix, slope = layout.dense.derived(self.theta.swapaxes(0, 1))
        self.slope = slope.reshape(batch, len(self.theta), -1, waves * waves)
        self.precision, log_size = layout.patterns.invert(matrix[:, :, 0])  # (B, Kc, G, r, r)
        means = self.curve.swapaxes(0, 1).reshape(batch * classes, columns) @ layout.design.reshape(-1, columns).T
        self.means = means.reshape(batch, len(self.theta), -1, groups, waves).swapaxes(2, 3)
        self.linear = self.means @ self.precision
        weights = np.empty((*self.linear.shape[:-1], waves + 1 + self.quadratic * len(layout.upper)))
        weights[..., :waves] = self.linear
        squares = np.einsum("...r,...r->...", self.linear, self.means)
        weights[..., waves] = -0.5 * (squares + (log_size + layout.constant)[..., None])
        if self.quadratic:
            weights[..., waves + 1 :] = (layout.upper.pack(self.precision) * layout.upper.halved)[..., None, :]
        self.totals = np.zeros_like(weights)
        # As (G, K, B, features). One of the two class axes has length one, so these are views.
        self._weights, self._totals = (
            array.transpose(2, 1, 3, 0, 4).reshape(groups, classes, batch, -1) for array in (weights, self.totals)
        )

    def log_density(self, tile: Tile) -> tuple[Array, Absorb]:
        block, weights = (tile.subjects.start, tile.subjects.stop), self._weights[:, :, tile.batch]
        features = owned(self.layout.features(*block, self.quadratic), self.owner[tile.batch])
        segments = self.layout.segments(*block)
        if len(segments) == 1:
            found = project(weights[segments[0][0]], features)
        else:
            found = np.empty((*weights.shape[1:3], features.shape[-1]))
            for group, where in segments:
                project(weights[group], features[..., where], found[..., where])

        def absorb(posterior: Array) -> None:
            totals = self._totals[:, :, tile.batch]
            for group, where in segments:
                totals[group] += accumulate(posterior[..., where], features[..., where])

        return found, absorb

    def finish(self) -> Derivatives:
        layout, precision, waves = self.layout, self.precision, self.layout.waves
        (classes, batch, _), stacked = self.curve.shape, (*precision.shape[:2], -1, waves)
        sums, sizes = self.totals[..., :waves], self.totals[..., waves : waves + 1]
        remainder: Array | float = 0.0
        if self.quadratic:
            squares = layout.upper.unpack(self.totals[..., 0, waves + 1 :])
        else:
            squares = owned(layout.second_moments, self.owner)[:, None]
            remainder = -0.5 * np.vecdot(precision.reshape(batch, -1), squares.reshape(len(squares), -1))
        pulled = sums @ precision
        residual = pulled - sizes * self.linear  # P times the summed residuals
        # The sum over groups of P (scatter - size * Sigma) P, with the scatter about each class's mean.
        spread = squares @ precision
        spread.reshape(*spread.shape[:3], -1)[..., :: waves + 1] -= sizes.sum(axis=-2)
        linear = self.linear.reshape(stacked)
        pull = precision.reshape(stacked).mT @ spread.reshape(stacked)
        pull -= linear.mT @ pulled.reshape(stacked) + residual.reshape(stacked).mT @ linear
        by_theta = 0.5 * np.matvec(self.slope, pull.reshape(batch, -1, waves * waves))
        by_curve = residual.swapaxes(2, 3).reshape(batch * classes, -1) @ layout.design.reshape(-1, layout.columns)
        information = self._curve_information(sizes[..., 0]).swapaxes(0, 1) if self.want is Want.INFORMATION else None
        by_curve, sizes = by_curve.reshape(batch, classes, -1), sizes.sum(axis=2).reshape(batch, classes)
        return self.derivatives(by_curve.swapaxes(0, 1), by_theta.swapaxes(0, 1), information, sizes.T, remainder)

    def _curve_information(self, sizes: Array) -> Array:
        """(B, K, m, m)"""
        design, (classes, batch, columns) = self.layout.design, self.curve.shape
        each = (design.mT @ (self.precision @ design)).reshape(*sizes.shape[:3], -1)
        return (sizes.mT @ each).reshape(batch, classes, columns, columns)
