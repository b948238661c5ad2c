"""Adaptive Gauss-Hermite quadrature over each subject's random effects, with the exact gradient of its own value.

The effects are b = L u with u standard normal, so a row's curve moves by a'u, where a = L'z is its `loading`.
With h(u) the log of the integrand, nodes are centred at its mode and spread by R, where R R' inverts its curvature.
Small axes come first: u is (q, K, b, subjects), and values at the nodes are (nodes, K, b, rows).
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from trajmix.arrays import Array
from trajmix.engine.layouts.rows import Run
from trajmix.engine.linear import apply, inner
from trajmix.families.family import LogDensity

NEWTON_STEPS = 30
AT_MODE = 1e-6  # Newton's decrement; the step that follows squares the error again
NEGLIGIBLE_WEIGHT = 1e-30
NUDGE = 1e-3  # of the curve, in its units, for the third derivatives


class Rule(NamedTuple):
    nodes: Array  # (q, nodes)
    log_weights: Array  # (nodes,), less the log of the normal kernel that they assume


@cache
def hermite(points: int, dimensions: int) -> Rule:
    """The product rule for a standard normal vector."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(points)
    index = np.array(list(product(range(points), repeat=dimensions))).T
    weight = (weights / weights.sum())[index].prod(axis=0)
    grid = nodes[index][:, weight > NEGLIGIBLE_WEIGHT]
    return Rule(grid, np.log(weight[weight > NEGLIGIBLE_WEIGHT]) + 0.5 * (grid * grid).sum(axis=0))


class Integrand:
    def __init__(self, run: Run, linear: list[Array], loading: Array, unit: float) -> None:
        """`loading` is (q, K, b, rows or 1), and `unit` the size of an ordinary change in the curve."""
        self.run, self.linear, self.loading, self.unit = run, linear, loading, unit
        self._products = loading[:, None] * loading
        self._identity = np.eye(len(loading))[..., None, None, None]

    def at(self, shift: Array) -> LogDensity:
        return self.run.points.log_density([self.linear[0] + shift, *self.linear[1:]])

    def shift(self, u: Array) -> Array:
        """Of each row's curve, from u (q, ..., subjects)."""
        return inner(self.loading, self.run.by_row(u))

    def gather(self, by_row: Array) -> Array:
        """The transpose of `shift`."""
        return self.run.by_subject(self.loading * by_row)

    def spread(self, curvature: Array) -> Array:
        """R, from the rows' curvatures. It is NaN where h is not concave."""
        return _inverse_root(self._identity + self.run.by_subject(self._products * curvature))

    def solve(self, curvature: Array, vector: Array) -> Array:
        """Divide by the curvature of h or, where that is not concave, by that of its concave rows."""
        root = self.spread(curvature)
        if (failed := np.isnan(root[-1, -1])).any():
            root = np.where(failed, self.spread(curvature.clip(0)), root)
        return apply(root, apply(root.swapaxes(0, 1), vector))

    def mode(self) -> Array:
        """By Newton's method, with steps that are shortened until they climb."""
        u = np.zeros((len(self.loading), *self.linear[0].shape[:2], len(self.run.counts)))
        height, step, decrement = self._newton(u)
        reach, leverage = np.ones(height.shape), np.abs(self.loading).mean(axis=-1, keepdims=True) / self.unit
        for _ in range(NEWTON_STEPS):
            if not (decrement > AT_MODE).any():
                break
            length = np.maximum(inner(leverage, np.abs(step)), 1)  # a long step on a log scale overshoots
            trial = u + step * (reach * (1 + np.log(length)) / length)
            found = self._newton(trial)
            climbed = found[0] > height - 1e-9
            for old, new in zip((u, height, step, decrement), (trial, *found), strict=True):
                np.copyto(old, new, where=climbed)
            reach = np.where(climbed, 1, 0.3 * reach)
        return np.where(decrement > AT_MODE, u, u + step)

    def _newton(self, u: Array) -> tuple[Array, Array, Array]:
        density = self.at(self.shift(u))
        slope = self.gather(density.slope) - u
        step = self.solve(density.curvature(), slope)
        return self.run.by_subject(density.value) - 0.5 * inner(u, u), step, inner(step, slope)


class Integral:
    def __init__(self, integrand: Integrand, rule: Rule) -> None:
        self.integrand, self.rule, self.mode = integrand, rule, integrand.mode()
        self.centre = integrand.shift(self.mode)
        self.at_mode = integrand.at(self.centre)
        self.curvature = self.at_mode.curvature()
        self.root = integrand.spread(self.curvature.clip(0))
        self.u = self.mode[:, None] + np.einsum("ij...,jn->in...", self.root, rule.nodes)
        self.at_nodes = integrand.at(integrand.shift(self.u))
        height = integrand.run.by_subject(self.at_nodes.value) - 0.5 * inner(self.u, self.u)
        height += rule.log_weights[:, None, None, None]
        peak = height.max(axis=0)
        self.share = np.exp((height - peak).clip(-600))
        total = self.share.sum(axis=0)
        self.share /= total
        self.value = peak + np.log(total * np.diagonal(self.root).prod(axis=-1))  # (K, b, subjects)

    def derivatives(self) -> tuple[list[Array], Array]:
        """Of each row's subject's value: by the row's predictors (K, b, rows), and by its loading (q, K, b, rows)."""
        run = self.integrand.run
        share = run.by_row(self.share)
        pull = share * self.at_nodes.slope
        by_predictor = [pull.sum(axis=0), *(inner(share, slope) for slope in self.at_nodes.other_slopes())]
        by_node = np.tensordot(self.rule.nodes, pull, 1)
        by_loading = run.by_row(self.mode) * by_predictor[0] + apply(run.by_row(self.root), by_node)
        # The nodes move with the parameters. An exact rule would not notice, so these slopes are its error.
        by_mode = self.integrand.gather(by_predictor[0]) - np.einsum("in...,n...->i...", self.u, self.share)
        by_root = run.by_subject(self.integrand.loading[:, None] * by_node)
        by_root -= np.einsum("in...,jn->ij...", self.u * self.share, self.rule.nodes)
        moved, moved_loading = self._through_nodes(by_mode, by_root)
        return [fixed + more for fixed, more in zip(by_predictor, moved, strict=True)], by_loading + moved_loading

    def _through_nodes(self, by_mode: Array, by_root: Array) -> tuple[list[Array], Array]:
        """Carry slopes by the mode and by R back to the predictors and loadings that determine them."""
        integrand, run, q = self.integrand, self.integrand.run, len(by_mode)
        nudge = NUDGE * integrand.unit
        around = integrand.at(self.centre + nudge * np.array([1, -1])[:, None, None, None]).slopes()
        first = [(up - down) / (2 * nudge) for up, down in around]
        second = [(sum(pair) - 2 * at) / nudge**2 for pair, at in zip(around, self.at_mode.slopes(), strict=True)]
        by_factor = np.einsum("ki...,kj...->ij...", by_root, self.root) + np.eye(q)[..., None, None, None]
        by_factor *= (np.tri(q) - 0.5 * np.eye(q))[..., None, None, None]  # the derivative of a Cholesky factor
        half = np.einsum("ia...,ab...,jb...->ij...", self.root, by_factor, self.root)
        pulled = apply(run.by_row(-0.5 * (half + half.swapaxes(0, 1))), integrand.loading) * (self.curvature > 0)
        by_curvature = inner(pulled, integrand.loading)
        by_slope = integrand.solve(self.curvature, by_mode - integrand.gather(by_curvature * second[0]))
        along = integrand.shift(by_slope)
        moved = [along * one - by_curvature * two for one, two in zip(first, second, strict=True)]
        by_loading = run.by_row(self.mode) * moved[0] + run.by_row(by_slope) * self.at_mode.slope
        return moved, by_loading + 2 * self.curvature * pulled


def _inverse_root(matrix: Array) -> Array:
    """The upper triangular R (q, q, ...) with R' matrix R = I, by Gram-Schmidt."""
    if len(matrix) == 1:
        return 1 / np.sqrt(matrix)
    root = np.zeros(matrix.shape)
    for j in range(len(matrix)):
        overlap = apply(root[:j, :j].swapaxes(0, 1), matrix[:j, j])
        root[j, j] = 1 / np.sqrt(matrix[j, j] - inner(overlap, overlap))
        root[:j, j] = -apply(root[:j, :j], overlap) * root[j, j]
    return root
