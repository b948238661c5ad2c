"""One random effect on a fixed grid, for outcomes that say little about each subject's own effect.

All subjects share the nodes, so each cell is evaluated once a node and no mode has to be found. The result is the
likelihood of a true mixture, which an optimiser cannot inflate as it can that of a coarse adaptive rule. So a coarse
grid screens starts. A fine one takes over where a huge variance turns the integrands into steps.
"""

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.random_effects import RandomEffects
from trajmix.engine.layout import Absorb, Derivatives, Tile, Want
from trajmix.engine.layouts.cells import IMPOSSIBLE, Cells, Census
from trajmix.engine.linear import inner
from trajmix.engine.observations import Observations
from trajmix.engine.points import Standardisation, Tally, transposed
from trajmix.families.family import Pointwise

LITTLE_INFORMATION = 10.0  # on a subject's standardised level; with more, the nodes would be too far apart


class Grid(Cells):
    def __init__(
        self,
        family: Pointwise,
        standardisation: Standardisation,
        observations: Observations,
        census: Census,
        random: RandomEffects,
        nodes: Array,
    ) -> None:
        super().__init__(family, standardisation, observations, census)
        self.random, self.z = random, transposed(observations.random, census.example)[0]
        self.nodes = nodes[:, None, None, None]
        self.log_weights = -0.5 * self.nodes**2 - np.log(np.exp(-0.5 * nodes**2).sum())
        self.width, self.footprint = len(nodes) // 2, self.footprint * len(nodes)

    def suits(self, observations: Observations) -> bool:
        """Whether nine subjects in ten have little information, as judged at the overall curve."""
        origin = self.standardisation.apply(np.zeros((1, 1, len(self.standardisation.origin))))
        by_cell = self.points.log_density(self.points.linear(origin)).weights()[0, 0] * self.z**2
        by_subject = self.counts(0, len(observations.counts)).to_subjects(np.asarray(by_cell), np.zeros(1, np.intp))
        return bool(np.quantile(by_subject, 0.9) < LITTLE_INFORMATION)

    def begin(self, local: Array, owner: Index, want: Want) -> "GridPass":  # type: ignore[override]
        return GridPass(self, local, owner, want)


class GridPass:
    def __init__(self, layout: Grid, local: Array, owner: Index, want: Want) -> None:
        self.layout, self.owner, self.tally = layout, owner, Tally(layout.standardisation, local, want)
        self.columns = slice(-len(layout.random.parts), None)
        self.sd = layout.random.root(self.tally.natural[..., self.columns])[..., 0]  # (K, B, 1), of either sign
        curve, *others = layout.points.linear(self.tally.natural)
        self.density = layout.points.log_density([curve + layout.nodes * (self.sd * layout.z), *others])
        self.value = np.maximum(self.density.value, IMPOSSIBLE)
        self.weight, self.sizes = np.zeros(self.value.shape), np.zeros(local.shape[:2])

    def log_density(self, tile: Tile) -> tuple[Array, Absorb]:
        counts, owner = self.layout.counts(tile.subjects.start, tile.subjects.stop), self.owner[tile.batch]
        value = self.value[:, :, tile.batch]
        leading = value.shape[:-1]  # (nodes, K, b)
        odds = counts.to_subjects(value.reshape(-1, *value.shape[2:]), owner).reshape(*leading, -1)
        odds += self.layout.log_weights
        peak = odds.max(axis=0)
        odds -= peak
        np.exp(np.maximum(odds, -600, out=odds), out=odds)
        total = odds.sum(axis=0)

        def absorb(posterior: Array) -> None:
            np.multiply(odds, posterior / total, out=odds)
            self.weight[:, :, tile.batch] += counts.to_cells(odds.reshape(-1, *odds.shape[2:]), owner).reshape(
                *leading, -1
            )
            self.sizes[:, tile.batch] += posterior.sum(axis=-1)

        return peak + np.log(total), absorb

    def finish(self) -> Derivatives:
        layout, tally = self.layout, self.tally
        layout.points.pull(tally.gradient, [inner(self.weight, slope) for slope in self.density.slopes()])
        by_sd = (np.tensordot(layout.nodes.ravel(), self.weight * self.density.slope, 1) * layout.z).sum(
            axis=-1, keepdims=True
        )
        sd_slopes = layout.random.root_slopes(tally.natural[..., self.columns])[..., 0, 0]
        tally.gradient[..., self.columns] += by_sd * sd_slopes
        if tally.information is not None:
            self._inform(tally.information, sd_slopes)
        return tally.finish()

    def _inform(self, information: Array, sd_slopes: Array) -> None:
        """That of a linear mixed model in which every subject is like the average one."""
        points, z, sizes = self.layout.points, self.layout.z, self.sizes[..., None] + 1e-300
        by_pair = {pair: (self.weight * each).sum(axis=0) for pair, each in self.density.weights().items()}
        points.pull_information(information, by_pair, np.ones(1))
        on_effect, cross = (by_pair[0, 0] * z * z).sum(axis=-1, keepdims=True) / sizes, np.zeros(information.shape[:-1])
        points.pull(cross, [by_pair[0, 0] * z])
        shrink = 1 / (1 + self.sd**2 * on_effect)
        cross *= np.abs(self.sd) * np.sqrt(shrink / sizes)
        information -= cross[..., None] * cross[..., None, :]
        precision = on_effect * shrink
        on_sd = sizes * precision * (2 * self.sd**2 * precision + 0.1) * sd_slopes**2
        information[..., self.columns, self.columns] += on_sd[..., None] * np.eye(on_sd.shape[-1])
