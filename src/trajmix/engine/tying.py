"""Which parameters classes share: the linear map from the free parameters to every class's local ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import pairwise

import numpy as np

from trajmix.arrays import Array


class Sharing(Enum):
    SHARED = "one value for all classes"
    BY_CLASS = "a value for each class"
    CONTRAST = "a value for each class, summing to zero"

    def loading(self, classes: int) -> Array:
        """(classes, free copies), with orthogonal columns."""
        if self is Sharing.SHARED:
            return np.ones((classes, 1))
        if self is Sharing.BY_CLASS:
            return np.eye(classes)
        rank = np.arange(1, classes)
        helmert = np.triu(np.ones((classes, classes - 1))) - np.eye(classes, classes - 1, -1) * rank
        return helmert / np.sqrt(rank * (rank + 1))


@dataclass(frozen=True)
class Block:
    """Directions in one term's local parameters that are tied in the same way."""

    basis: Array  # (local size, directions)
    sharing: Sharing
    only: int | None = None  # the single class that has them, when each class has its own formula
    groups: tuple[int, ...] | None = None  # for each class, the coarser class whose copy it uses

    def loading(self, classes: int) -> Array:
        if classes == 1:
            return self.sharing.loading(1)
        own = classes if self.groups is None else max(self.groups) + 1
        loading = self.sharing.loading(own) if self.only is None else np.eye(own)[:, [self.only]]
        return loading if self.groups is None else loading[list(self.groups)]

    @property
    def symmetric(self) -> bool:
        """Whether it treats all classes alike, for any number of them."""
        return self.only is None and self.groups is None


class Tying:
    """local (K, B, size) = theta (B, p) @ matrix (K, p, size), with the terms' parameters side by side."""

    def __init__(self, terms: Sequence[Sequence[Block]], classes: int) -> None:
        edges = np.cumsum([0, *(len(blocks[0].basis) for blocks in terms)])
        self.classes = classes
        self.terms = [slice(start, stop) for start, stop in pairwise(edges.tolist())]
        rows = []
        for where, blocks in zip(self.terms, terms, strict=True):
            for block in blocks:
                loading = block.loading(classes)
                part = np.zeros((classes, loading.shape[1], block.basis.shape[1], edges[-1]))
                part[..., where] = loading[:, :, None, None] * block.basis.T
                rows.append(part.reshape(classes, -1, edges[-1]))
        self.matrix = np.concatenate(rows, axis=1)
        if classes == 1 and any(block.only is not None for blocks in terms for block in blocks):
            _, lengths, directions = np.linalg.svd(self.matrix[0], full_matrices=False)
            self.matrix = directions[None, lengths > 1e-8]  # one class spans all the classes' formulas
        self.size = self.matrix.shape[1]
        self._flat = self.matrix.transpose(1, 0, 2).reshape(self.size, -1)

    def local(self, theta: Array) -> Array:
        return theta @ self.matrix

    def free(self, local: Array) -> Array:
        """The free parameters nearest to `local`, and exactly its own if it obeys the ties."""
        return self.gradient(local) @ self._inverse_gram

    def gradient(self, by_local: Array) -> Array:
        return by_local.swapaxes(0, 1).reshape(by_local.shape[1], -1) @ self._flat.T

    def information(self, by_term: Sequence[Array]) -> Array:
        """(B, p, p) from each term's (K, B, size, size)."""
        batch = by_term[0].shape[1]
        half = np.empty((batch, self.classes, self.matrix.shape[2], self.size))
        for where, information in zip(self.terms, by_term, strict=True):
            product = information.reshape(self.classes, -1, information.shape[-1]) @ self.matrix[..., where].mT
            half[:, :, where] = product.reshape(self.classes, batch, -1, self.size).swapaxes(0, 1)
        return self._flat @ half.reshape(batch, -1, self.size)

    @cached_property
    def _inverse_gram(self) -> Array:
        return np.linalg.inv(self._flat @ self._flat.T)
