"""Linear algebra on stacks of small matrices."""

import numpy as np

from trajmix.arrays import Array

BLOCKS_PAY = 20  # rows


def inverse(matrices: Array) -> Array:
    """Invert (..., r, r). A singular matrix gives NaN, so that one wild start cannot stop its batch."""
    try:
        return np.asarray(np.linalg.inv(matrices), float)
    except np.linalg.LinAlgError:
        singular = (np.linalg.slogdet(matrices).sign == 0)[..., None, None]
        return np.where(singular, np.nan, np.linalg.inv(np.where(singular, np.eye(matrices.shape[-1]), matrices)))


def blockwise_inverse(matrices: Array) -> Array:
    """`inverse` for (B, p, p), taking separately any sets of rows that are unrelated throughout the batch."""
    if matrices.shape[-1] < BLOCKS_PAY:
        return inverse(matrices)
    linked = np.fmax.reduce(np.abs(matrices), axis=0) > 0
    block = np.arange(len(linked))  # named after its first row
    while ((lowest := np.where(linked, block, block[:, None]).min(axis=1)) < block).any():
        block = lowest
    found, size = np.zeros_like(matrices), np.bincount(block)[block]
    for width in np.unique(size):
        members = np.flatnonzero(size == width)
        grouped = members[block[members].argsort(kind="stable")].reshape(-1, width)
        where = slice(None), grouped[:, :, None], grouped[:, None, :]
        found[where] = inverse(matrices[where])
    return found


def log_determinant(matrices: Array) -> Array:
    """NaN where rounding has left a matrix with a negative determinant."""
    sign, log_size = np.linalg.slogdet(matrices)
    return log_size + np.log(sign)


def inner(first: Array, second: Array) -> Array:
    """The sum of products over the first axis. Small axes go first, so that the long ones are vectorised."""
    return np.einsum("a...,a...->...", first, second)


def apply(matrix: Array, vector: Array) -> Array:
    """(a, b, ...) times (b, ...)."""
    return np.einsum("ab...,b...->a...", matrix, vector)


def outer(first: Array, second: Array) -> Array:
    """Every product along the last axes, flattened with `second` varying fastest."""
    products = first[..., :, None] * second[..., None, :]
    return products.reshape(*products.shape[:-2], -1)


class Triangle:
    """Symmetric matrices of one size, kept as their upper triangles."""

    def __init__(self, size: int) -> None:
        self.row, self.column = np.triu_indices(size)
        self.halved = np.where(self.row == self.column, -0.5, -1.0)  # -x'Sx / 2 is linear in the triangle, by these
        self._place = np.empty((size, size), np.intp)
        self._place[self.row, self.column] = self._place[self.column, self.row] = np.arange(len(self.row))

    def __len__(self) -> int:
        return len(self.row)

    def pack(self, matrices: Array) -> Array:
        return matrices.reshape(*matrices.shape[:-2], -1).take(self.row * len(self._place) + self.column, axis=-1)

    def unpack(self, triangles: Array) -> Array:
        return triangles.take(self._place, axis=-1)
