"""The multivariate normal density of a subject's outcomes."""

from dataclasses import dataclass

import numpy as np

from trajmix.arrays import Array, Index, Mask
from trajmix.covariance.markov import Transition
from trajmix.covariance.structure import VANISHED, Covariance, Dense, Process
from trajmix.engine.layout import Layout
from trajmix.engine.layouts.moments import Moments
from trajmix.engine.layouts.normal import NormalLayout
from trajmix.engine.layouts.products import Products
from trajmix.engine.layouts.visits import Visits
from trajmix.engine.observations import Observations
from trajmix.engine.prototypes import Prototypes

LAYOUTS: tuple[type[NormalLayout], ...] = (Moments, Products, Visits)
CLASS_VARIANCE = 0.5  # a first guess at the share of the standardised outcome's variance that lies within classes
COLLAPSED = 1e-5  # of the variance of a typical class
SUSPECT = 1e-2  # the same, for a class with few subjects to pin its covariance down
FEWEST_SUBJECTS = 2.5


def shrunken(variance: Array, own: Mask, sizes: Array, visits: float, parameters: int) -> Mask:
    """(K, B): whether any of a class's variances (K or 1, B, ...) is vanishing. `own` (B,) says that they differ."""
    with np.errstate(all="ignore"):
        typical = (sizes[..., None] * variance).sum(axis=0) / sizes.sum(axis=0)[:, None]
        ratio = (variance / typical).min(axis=-1)
    few = (sizes < 5 + 2 * parameters) & (sizes * visits < 50 * parameters)
    alone = own & (sizes < FEWEST_SUBJECTS) & (sizes > 0.5) & (sizes * visits < 10 * parameters)
    return ~((variance.min(axis=-1) > VANISHED) & (ratio > np.where(few, SUSPECT, COLLAPSED))) | alone


@dataclass(frozen=True)
class Normal:
    """For an outcome that has been centred on its overall curve and scaled to unit variance."""

    covariance: Covariance

    @property
    def parts(self) -> tuple[str, ...]:
        return self.covariance.parts

    def initial(self, observations: Observations) -> Array:
        start = np.append(np.zeros(observations.curve.values.shape[1]), self.covariance.initial(CLASS_VARIANCE))
        starts = np.tile(start, (len(observations.y), 1))
        if self.covariance.pattern.mirrored:
            starts[self._alternates(observations), self.covariance.variances - len(self.parts)] *= -1
        return starts

    def _alternates(self, observations: Observations) -> Mask:
        """(D,): whether to start below zero, where mostly even lags give the correlation an optimum on each side.

        Neighbouring visits then differ more than those two apart, whatever the levels of subjects and classes.
        """
        position = np.array(self.covariance.pattern.schedule.positions)[observations.wave]
        lag = np.diff(position) * (observations.visit[1:] > 0)
        one, two = lag == 1, lag == 2
        if not 0 < one.sum() < two.sum():
            return np.zeros(len(observations.y), bool)
        squares = np.diff(observations.y) ** 2
        return squares[:, one].mean(axis=1) > squares[:, two].mean(axis=1)

    def layout(self, observations: Observations, weights: Array | None, shared: bool) -> Layout:
        cheapest = min(LAYOUTS, key=lambda layout: layout.cost(self.covariance, observations, shared))
        return cheapest(self.covariance, observations, weights, shared)

    def collapsed(self, observations: Observations, local: Array, sizes: Array) -> Mask:
        """The likelihood is unbounded where a class's own covariance becomes singular on a few subjects."""
        theta = local[..., -len(self.parts) :]
        own = np.any(np.abs(theta - theta[:1]) > 1e-8, axis=(0, -1))  # (B,) whether the classes' covariances differ
        with np.errstate(all="ignore"):
            variance = Prototypes.of(self.covariance, observations).conditional_variances(
                theta[: None if own.any() else 1]
            )
        return shrunken(variance, own, sizes, observations.counts.mean(), local.shape[-1])

    def draw(self, observations: Observations, local: Array, classes: Index, rng: np.random.Generator) -> Array:
        curve, theta = np.split(local, [observations.curve.values.shape[1]], axis=1)
        pieces, subject, own = self.covariance.cut(theta), observations.subject, classes[:, observations.subject]
        y = (curve @ observations.curve.values.T)[own, observations.curve.row]
        standard = rng.standard_normal((*classes.shape, self.covariance.random.count))
        effects = np.matvec(self.covariance.random.root(pieces.random)[classes], standard)
        y += np.vecdot(effects[:, subject], observations.random.values[observations.random.row])
        if not self.covariance.pattern.markov:
            return y + self._patterned_errors(observations, theta, classes, rng)
        y += self._markov_errors(observations, theta, own, rng)
        if self.covariance.nugget:
            y += np.exp(0.5 * pieces.log_nugget[own, 0]) * rng.standard_normal(y.shape)
        return y

    def _markov_errors(self, observations: Observations, theta: Array, own: Index, rng: np.random.Generator) -> Array:
        errors, starts = rng.standard_normal(own.shape), observations.offsets[:-1]

        def entries(first: Index, second: Index) -> Array:
            value = Process(self.covariance, observations.pairs(first, second)).at(theta).value
            return value[own[:, second], np.arange(len(second))]

        for visit in range(observations.counts.max()):
            now = starts[observations.counts > visit] + visit
            before = now - (visit > 0)
            move = Transition(entries(now, now), entries(before, before), entries(before, now) * (visit > 0))
            errors[:, now] = move.phi * errors[:, before] + np.sqrt(move.innovation.clip(0)) * errors[:, now]
        return errors

    def _patterned_errors(
        self, observations: Observations, theta: Array, classes: Index, rng: np.random.Generator
    ) -> Array:
        """Draw complete schedules, and keep the visits that were made."""
        on_waves = self.covariance.needs_waves
        slots = len(self.covariance.pattern.schedule.waves) if on_waves else observations.counts.max()
        wave = np.arange(slots)[None]
        matrices = Dense(self.covariance, np.zeros(wave.shape), wave, np.empty((1, slots, 0)))(theta)[:, 0]
        values, vectors = np.linalg.eigh(matrices)  # unlike Cholesky, it accepts a fit on the boundary
        errors = rng.standard_normal((*classes.shape, slots))
        # The symmetric root is unique. Eigenvectors of equal values are not, and differ between processors.
        for number, root in enumerate(vectors * np.sqrt(values.clip(0))[:, None] @ vectors.mT):
            errors[classes == number] = errors[classes == number] @ root.T
        return errors[:, observations.subject, observations.wave if on_waves else observations.visit]
