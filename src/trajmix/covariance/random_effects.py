"""The covariance G of the random effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.pattern import NEARLY_ONE
from trajmix.quantity import CORRELATION, POSITIVE, Quantity

NO_VARIANCE = 1e-6  # on the standardised outcome


@dataclass(frozen=True)
class RandomEffects:
    """G = L L'. The entries of L may take either sign, so a zero variance is an ordinary point for the optimiser."""

    count: int = 0
    diagonal: bool = False
    scaled: bool = False  # a last parameter multiplies L by exp(theta), for classes with proportional G

    @cached_property
    def _entries(self) -> tuple[Index, Index]:
        return (np.arange(self.count), np.arange(self.count)) if self.diagonal else np.tril_indices(self.count)

    @cached_property
    def _placement(self) -> Array:
        """(entries, q * q): puts each parameter in its place in L."""
        row, column = self._entries
        return np.eye(self.count**2)[row * self.count + column]

    @property
    def parts(self) -> tuple[str, ...]:
        return ("random",) * len(self._placement) + ("random_scale",) * self.scaled

    def initial(self, variance: float) -> Array:
        """Uncorrelated effects that together contribute `variance`."""
        row, column = self._entries
        return np.append((row == column) * np.sqrt(variance / max(self.count, 1)), np.zeros(int(self.scaled)))

    def root(self, theta: Array) -> Array:
        """L (..., q, q)."""
        entries = theta[..., :-1] * np.exp(theta[..., -1:]) if self.scaled else theta
        return (entries @ self._placement).reshape(*theta.shape[:-1], self.count, self.count)

    def root_slopes(self, theta: Array) -> Array:
        """dL/dtheta (..., parameters, q, q)."""
        slopes = self._placement.reshape(len(self._placement), self.count, self.count)
        if not self.scaled:
            return slopes
        return np.concatenate(
            [slopes * np.exp(theta[..., -1, None, None, None]), self.root(theta)[..., None, :, :]], -3
        )

    def slopes(self, theta: Array) -> Array:
        """dG/dtheta (..., parameters, q, q)."""
        half = self.root_slopes(theta) @ self.root(theta).mT[..., None, :, :]
        return half + half.mT

    def pull(self, theta: Array, by_matrix: Array) -> Array:
        """The gradient (..., parameters) of a function whose gradient by G is `by_matrix`, which is symmetric."""
        by_root = 2 * by_matrix @ self.root(theta)
        return (self.root_slopes(theta) * by_root[..., None, :, :]).sum(axis=(-1, -2))

    def describe(
        self, theta: Array, names: Sequence[str], basis: Array, unit: float, least: Array | float = NO_VARIANCE
    ) -> list[Quantity]:
        """G for the user's terms, where the engine's columns are `terms @ basis` and its outcome is in `unit`s.

        A variance below `least` counts as zero.
        """
        root = basis @ self.root(theta)
        matrix = root @ root.mT
        variance = np.diagonal(matrix, axis1=-2, axis2=-1)
        vanished = variance < np.multiply.outer(least, (basis * basis).sum(axis=1))
        found = [
            Quantity("random", f"variance of {name}", unit**2 * variance[..., a], POSITIVE, vanished[..., a])
            for a, name in enumerate(names)
        ]
        singular = np.linalg.svd(self.root(theta), compute_uv=False).min(axis=-1, initial=1) ** 2 < least
        for a, b in () if self.diagonal else combinations(range(self.count), 2):
            pair, covariance = f"{names[a]} and {names[b]}", matrix[..., a, b]
            rho = covariance / np.sqrt(variance[..., a] * variance[..., b] + 1e-300)
            undefined = vanished[..., a] | vanished[..., b] | (singular & (np.abs(rho) > NEARLY_ONE))
            found.append(Quantity("random", f"covariance of {pair}", unit**2 * covariance))
            found.append(Quantity("random", f"correlation of {pair}", rho, CORRELATION, undefined))
        return found
