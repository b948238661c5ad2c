"""Independent observations that seldom repeat, evaluated row by row within each tile."""

from functools import cache
from typing import NamedTuple

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.data.segments import offsets_of, totals
from trajmix.engine.layout import Absorb, Derivatives, Tile, Want, block_edges
from trajmix.engine.observations import Observations
from trajmix.engine.points import Points, Standardisation, Tally, transposed
from trajmix.families.family import Pointwise

BLOCK = 4000  # values that one class and batch row evaluate at once


class Run(NamedTuple):
    """The rows of some neighbouring subjects."""

    points: Points
    random: Array  # (q, rows or 1)
    counts: Index
    offsets: Index

    def by_subject(self, by_row: Array) -> Array:
        return totals(by_row, self.offsets)

    def by_row(self, by_subject: Array) -> Array:
        return by_subject.repeat(self.counts, axis=-1)


class Rows:
    def __init__(
        self, family: Pointwise, standardisation: Standardisation, observations: Observations, load: int = 1
    ) -> None:
        """`load` is the number of values for each row."""
        self.standardisation = standardisation
        self.width = load * max(1, round(observations.counts.mean()))
        self.edges = block_edges(len(observations.counts), max(1, BLOCK // self.width), self.width)
        self.footprint = len(standardisation.origin) ** 2

        @cache
        def run(start: int, stop: int) -> Run:
            rows, counts = observations.rows(slice(start, stop)), observations.counts[start:stop]
            points = Points.of(family, observations, rows, observations.y[:, rows])
            return Run(points, transposed(observations.random, rows), counts, offsets_of(counts))

        self._run = run

    def run(self, tile: Tile, owner: Index) -> Run:
        run = self._run(tile.subjects.start, tile.subjects.stop)
        return run._replace(points=run.points.owned(owner[tile.batch]))

    def begin(self, local: Array, owner: Index, want: Want) -> "RowsPass":
        return RowsPass(self, local, owner, want)


class RowsPass:
    def __init__(self, layout: Rows, local: Array, owner: Index, want: Want) -> None:
        self.layout, self.owner, self.tally = layout, owner, Tally(layout.standardisation, local, want)

    def log_density(self, tile: Tile) -> tuple[Array, Absorb]:
        run, natural = self.layout.run(tile, self.owner), self.tally.natural[:, tile.batch]
        if not run.offsets[-1]:  # these subjects have only other outcomes
            return np.zeros((*natural.shape[:2], len(run.counts))), lambda _: None
        return self.evaluate(run, natural, tile.batch)

    def evaluate(self, run: Run, natural: Array, batch: slice) -> tuple[Array, Absorb]:
        density = run.points.log_density(run.points.linear(natural))

        def absorb(posterior: Array) -> None:
            self.tally.add(batch, run.points, density, run.by_row(posterior))

        return run.by_subject(density.value), absorb

    def finish(self) -> Derivatives:
        return self.tally.finish()
