"""A few typical visit schedules, on which questions about the covariance are cheap to answer."""

from dataclasses import dataclass

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.structure import Covariance, Dense
from trajmix.data.segments import rows_of
from trajmix.engine.linear import inverse
from trajmix.engine.observations import Observations

FEW_WAVES = 24
MOST_VISITS = 10
RARE = 0.4  # share of subjects
ROOT_RIDGE = 0.05  # the information on an entry of L vanishes with it, though the likelihood stays curved


@dataclass(frozen=True)
class Prototypes:
    dense: Dense
    coverage: Array  # (visits, visits): the share of subjects seen at both
    stretch: Array  # (c,): the root of the factor by which the data's information differs from the prototypes'

    @classmethod
    def of(cls, covariance: Covariance, observations: Observations, count: int = 4) -> "Prototypes":
        waves = len(covariance.pattern.schedule.waves) * (observations.wave.min() >= 0)  # new subjects may be off them
        whole_schedule = covariance.by_wave or (covariance.pattern.needs_waves and not covariance.pattern.markov)
        few = waves <= FEW_WAVES and observations.random_follows_waves and covariance.pattern.covers_waves
        on_waves = waves and (whole_schedule or few)
        count = 1 if on_waves and observations.random_follows_waves else count
        if (key := (cls, covariance, count)) not in observations.derived:
            choose = cls._on_waves if on_waves else cls._from_subjects
            observations.derived[key] = choose(covariance, observations, count)
        return observations.derived[key]

    @classmethod
    def _on_waves(cls, covariance: Covariance, observations: Observations, count: int) -> "Prototypes":
        """The complete schedule. Where Z differs between subjects, several subjects lend theirs."""
        waves = len(covariance.pattern.schedule.waves)
        time = observations.wave_times(waves)[None]
        random = observations.by_wave(observations.random.values[observations.random.row], waves)[None]
        if not observations.random_follows_waves:
            lenders = _spaced(np.flatnonzero(observations.counts), count)
            rows, random = rows_of(observations.offsets, lenders), random.repeat(count, axis=0)
            borrower = np.arange(count).repeat(observations.counts[lenders])
            random[borrower, observations.wave[rows]] = observations.random.values[observations.random.row[rows]]
        seen = observations.attendance(waves).astype(np.float32)
        coverage = (seen.T @ seen / len(seen)).astype(float)
        copies = len(random), 1
        dense = Dense(covariance, np.tile(time, copies), np.tile(np.arange(waves), copies), random)
        stretch = np.ones(len(covariance.parts))
        if coverage.min() < RARE:
            # EM counts missed waves as seen, which is safe but slow for a parameter of rarely seen waves alone.
            moved = dense.derived(covariance.initial(1.0)).slope != 0
            stretch = np.sqrt(((moved * coverage).max(axis=(1, 2, 3)) / RARE).clip(1e-3, 1))
        return cls(dense, coverage, np.where(np.arange(len(stretch)) < covariance.residual_size, stretch, 1))

    @classmethod
    def _from_subjects(cls, covariance: Covariance, observations: Observations, count: int) -> "Prototypes":
        """Well-observed subjects. A long series is thinned to runs of three visits, to keep near and far lags."""
        counts = observations.counts
        visits = min(int(np.quantile(counts, 1 - 1 / count, method="higher").clip(2)), counts.max(), MOST_VISITS)
        chosen, slot = _spaced(np.flatnonzero(counts >= visits), count), np.arange(visits)
        spare = (counts[chosen, None] - visits) * (slot // 3) // max((visits - 1) // 3, 1)
        rows = observations.offsets[chosen, None] + slot + spare
        random = observations.random.values[observations.random.row[rows]]
        dense = Dense(covariance, observations.time[rows], observations.wave[rows], random)
        grows = np.arange(len(covariance.parts)) < covariance.residual_size
        return cls(dense, np.ones((visits, visits)), np.where(grows, np.sqrt(counts.mean() / visits), 1.0))

    @property
    def footprint(self) -> int:
        return 2 * len(self.stretch) * int(np.prod(self.dense.shape))

    def information(self, theta: Array) -> Array:
        """One subject's expected information (..., c, c) about the covariance parameters."""
        matrix, slope = self.dense.derived(theta)
        scaled = inverse(matrix)[..., None, :, :, :] @ slope
        flat = (*theta.shape, -1)
        traces = scaled.reshape(flat) @ scaled.mT.reshape(flat).mT
        roots = np.arange(theta.shape[-1]) >= self.dense.covariance.residual_size
        return traces * (np.outer(self.stretch, self.stretch) / (2 * self.dense.shape[0])) + np.diag(ROOT_RIDGE * roots)

    def conditional_variances(self, theta: Array) -> Array:
        """(..., all visits): what is left of each visit's variance once the subject's others are known."""
        precision = np.diagonal(inverse(self.dense(theta)), axis1=-2, axis2=-1)
        return 1 / precision.reshape(*theta.shape[:-1], -1)


def _spaced(values: Index, count: int) -> Index:
    return values[(2 * np.arange(count) + 1) * len(values) // (2 * count)]
