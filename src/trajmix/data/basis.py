"""Orthonormal coordinates for a model matrix, so that a cubic in calendar years fits as well as one in 0..4."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index
from trajmix.data.formula import Design
from trajmix.errors import TrajmixError

INTERCEPT = "Intercept"


@dataclass(frozen=True, eq=False)
class Basis:
    """The engine's columns are (terms - shift) @ matrix. They have mean square one and are orthogonal."""

    names: tuple[str, ...]
    shift: Array  # (terms,) the means, where an intercept makes it free to remove them
    matrix: Array  # (terms, m)
    coordinates: Array  # (m, terms) of the shifted terms; m is less than their number if some are collinear
    noise: Array  # (terms,) what rounding alone could leave of a term that the others explain

    @classmethod
    def learn(cls, names: Sequence[str], design: Design, *, centre: bool = True, rotate: bool = True) -> "Basis":
        share = np.bincount(design.row, minlength=len(design.values)) / len(design.row)
        centred = np.array([name != INTERCEPT for name in names]) & (centre and rotate and INTERCEPT in names)
        shift = share @ design.values * centred
        triangle = np.asarray(np.linalg.qr((design.values - shift) * np.sqrt(share)[:, None], mode="r"), float)
        length = np.sqrt((triangle * triangle).sum(axis=0))
        noise = np.maximum(1e-11 * length, 1e-14 * np.abs(shift))
        kept = list(range(len(names)))
        while (redundant := _first_redundant(triangle[:, kept], noise[kept])) is not None:
            del kept[redundant]
        if not rotate:  # scaled only, for a diagonal G is diagonal in the user's own terms
            return cls(tuple(names), shift, np.diag(1 / length.clip(1e-300)), triangle, noise)
        rotation, matrix = orthonormal(triangle[:, kept]), np.zeros((len(names), len(kept)))
        coordinates = rotation.T @ triangle
        matrix[kept] = np.linalg.inv(np.triu(coordinates[:, kept]))
        return cls(tuple(names), shift, matrix, coordinates, noise)

    def apply(self, design: Design) -> Design:
        return Design((design.values - self.shift) @ self.matrix, design.row)

    def positions(self, names: Sequence[str]) -> list[int]:
        return [self.names.index(name) for name in names]

    def require_independent(self, names: Sequence[str], where: str) -> None:
        at = self.positions(names)
        coordinates = self.coordinates[:, at]
        if (bad := _first_redundant(coordinates, self.noise[at])) is None:
            return
        earlier = coordinates[:, :bad] / np.linalg.norm(coordinates[:, :bad], axis=0)
        weights = np.abs(np.linalg.lstsq(earlier, coordinates[:, bad])[0]) if bad else np.empty(0)
        partners = [name for name, weight in zip(names, weights, strict=False) if weight > 1e3 * self.noise[at[bad]]]
        cause = f"is collinear with {', '.join(partners)}" if partners else "does not vary"
        raise TrajmixError(
            f'In {where}, the term "{names[bad]}" {cause} in these data, so it has no coefficient of its own. '
            "Remove it. (A polynomial or spline needs more distinct times than it has terms besides the intercept.)"
        )

    def span(self, names: Sequence[str]) -> Array:
        """(m, terms): orthonormal directions, of which the first j span the first j terms."""
        return orthonormal(self.coordinates[:, self.positions(names)])

    def to_terms(self, names: Sequence[str]) -> Array:
        """(terms, m): turns coefficients of the engine's columns, if they lie in these terms' span, into the terms'."""
        at, span = self.positions(names), self.span(names)
        found = np.asarray(np.linalg.solve(np.triu(span.T @ self.coordinates[:, at]), span.T), float)
        if INTERCEPT in names:
            found[names.index(INTERCEPT)] -= self.shift[at] @ found
        return found

    @property
    def loadings(self) -> Array:
        """(terms, m): the engine's columns as combinations of the user's own, unshifted, terms."""
        return self.to_terms(self.names) if self.shift.any() else self.matrix


def orthonormal(columns: Array) -> Array:
    """Gram-Schmidt, in the order given."""
    rotation, triangle = np.linalg.qr(columns)
    return rotation * np.where(np.diagonal(triangle) < 0, -1, 1)


def _first_redundant(columns: Array, noise: Array) -> int | None:
    own = np.zeros(len(noise))
    own[: len(columns)] = np.abs(np.diagonal(np.linalg.qr(columns, mode="r")))
    return int((own <= noise).argmax()) if (own <= noise).any() else None


def side_by_side(designs: Sequence[Design]) -> Design:
    """Several model matrices over the same rows, as one."""
    if len(designs) == 1:
        return designs[0]
    row: Index = designs[0].row
    for design in designs[1:]:
        row = pd.factorize(row * len(design.values) + design.row)[0]
    example = np.empty(row.max(initial=-1) + 1, np.intp)
    example[row] = np.arange(len(row))
    return Design(np.hstack([design.values[design.row[example]] for design in designs]), row)
