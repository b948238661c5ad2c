"""Independent observations with few distinct values.

Each distinct pair of design row and outcome is a cell. It is evaluated once, and a matrix of how often each subject
falls in each cell carries log-densities to the subjects and posteriors back.
"""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index
from trajmix.data.segments import run_starts
from trajmix.engine.layout import Absorb, Derivatives, Tile, Want, accumulate, even_edges, owned, project
from trajmix.engine.observations import Observations
from trajmix.engine.points import Points, Standardisation, Tally
from trajmix.families.family import Pointwise

BLOCK = 1024  # subjects
DENSE_CELLS_PER_VISIT = 16  # a dense product does about this many operations in the time of one sparse one
DENSE_ENTRIES = 20_000_000
IMPOSSIBLE = -1e30  # stands in for a log-density of minus infinity, which a count of zero would turn into NaN


class Census(NamedTuple):
    cell: Index  # (D, rows)
    example: Index  # (cells,) a row with each cell's design
    y: Array  # (1, cells)

    @classmethod
    def of(cls, observations: Observations) -> "Census":
        """The cells that occur in any of the data sets."""
        y, design = observations.y, observations.curve.row
        for extra in observations.random, *observations.extras.values():
            if len(extra.values) > 1:
                design = pd.factorize(design * len(extra.values) + extra.row)[0]
        value, values = pd.factorize(y.ravel())
        cell, keys = pd.factorize((design * len(values) + value.reshape(y.shape)).ravel())
        first = np.empty(len(keys), np.intp)
        first[cell] = np.arange(len(cell))
        return cls(cell.reshape(y.shape), first % max(y.shape[1], 1), y.ravel()[first][None])


class DenseCounts:
    def __init__(self, cell: Index, counts: Index, cells: int) -> None:
        shape = len(cell), cells, len(counts)
        place = (np.arange(len(cell))[:, None] * cells + cell) * len(counts) + np.arange(len(counts)).repeat(counts)
        self.matrix = np.bincount(place.ravel(), minlength=np.prod(shape)).reshape(shape).astype(float)

    def to_subjects(self, by_cell: Array, owner: Index) -> Array:
        return project(by_cell, owned(self.matrix, owner))

    def to_cells(self, by_subject: Array, owner: Index) -> Array:
        return accumulate(by_subject, owned(self.matrix, owner))


class SparseCounts:
    def __init__(self, cell: Index, counts: Index, cells: int) -> None:
        from scipy.sparse import csr_array

        ones, offsets = np.ones(cell.shape[1]), np.append(0, counts.cumsum())
        self.matrices = [csr_array((ones, own, offsets), shape=(len(counts), cells)) for own in cell]
        self.transposes = [matrix.T for matrix in self.matrices]

    def to_subjects(self, by_cell: Array, owner: Index) -> Array:
        return self._multiply(by_cell, owner, back=False)

    def to_cells(self, by_subject: Array, owner: Index) -> Array:
        return self._multiply(by_subject, owner, back=True)

    def _multiply(self, values: Array, owner: Index, *, back: bool) -> Array:
        matrices = self.transposes if back else self.matrices
        owner = owner if len(matrices) > 1 else np.zeros_like(owner)
        found = np.empty((*values.shape[:2], matrices[0].shape[0]))
        for start, stop in pairwise([*run_starts(owner), len(owner)]):
            product = matrices[owner[start]] @ values[:, start:stop].reshape(-1, values.shape[-1]).T
            found[:, start:stop] = product.T.reshape(len(values), stop - start, -1)
        return found


class Cells:
    width = 1

    def __init__(
        self, family: Pointwise, standardisation: Standardisation, observations: Observations, census: Census
    ) -> None:
        cells, subjects = len(census.example), len(observations.counts)
        self.standardisation, self.points = standardisation, Points.of(family, observations, census.example, census.y)
        dense = cells <= DENSE_CELLS_PER_VISIT * observations.counts.mean()
        kind = DenseCounts if dense and len(census.cell) * cells * subjects <= DENSE_ENTRIES else SparseCounts
        self.edges = even_edges(subjects, BLOCK if kind is DenseCounts else max(4 * BLOCK, cells))
        self.footprint = cells * (4 + 4 * len(self.points.predictors))

        @cache
        def counts(start: int, stop: int) -> DenseCounts | SparseCounts:
            subjects = slice(start, stop)
            return kind(census.cell[:, observations.rows(subjects)], observations.counts[subjects], cells)

        self.counts = counts

    def begin(self, local: Array, owner: Index, want: Want) -> "CellsPass":
        return CellsPass(self, local, owner, want)


class CellsPass:
    def __init__(self, layout: Cells, local: Array, owner: Index, want: Want) -> None:
        self.layout, self.owner, self.tally = layout, owner, Tally(layout.standardisation, local, want)
        self.density = layout.points.log_density(layout.points.linear(self.tally.natural))
        self.value = np.maximum(self.density.value, IMPOSSIBLE)
        self.weight = np.zeros(self.value.shape)  # (K, B, cells) expected number of observations

    def log_density(self, tile: Tile) -> tuple[Array, Absorb]:
        counts, owner = self.layout.counts(tile.subjects.start, tile.subjects.stop), self.owner[tile.batch]

        def absorb(posterior: Array) -> None:
            self.weight[:, tile.batch] += counts.to_cells(posterior, owner)

        return counts.to_subjects(self.value[:, tile.batch], owner), absorb

    def finish(self) -> Derivatives:
        self.tally.add(slice(None), self.layout.points, self.density, self.weight)
        return self.tally.finish()
