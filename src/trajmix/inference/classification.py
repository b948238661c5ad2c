"""How well assigning each subject to the most probable class recovers the latent classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trajmix.arrays import Array, Index

SMALLEST_PROBABILITY = 1e-6  # Mplus's floor under the classification logits


@dataclass(frozen=True, eq=False)
class Classification:
    """What depends on the subjects assigned to a class is NaN for a class that is nobody's most probable."""

    posterior: Array  # (n, K)
    weights: Array  # (n,)

    @cached_property
    def modal(self) -> Index:
        """(n,): each subject's most probable class."""
        return self.posterior.argmax(axis=1)

    @cached_property
    def joint(self) -> Array:
        """(latent, modal): the expected number of subjects."""
        return cross_table(self.posterior.T, self.modal, self.weights)

    @property
    def counts(self) -> Array:
        """(K,): the weight assigned to each class."""
        return np.bincount(self.modal, self.weights, self.posterior.shape[1]).astype(float)

    @property
    def shares(self) -> Array:
        """(K,): the mean posterior probability."""
        return self.joint.sum(axis=1) / self.weights.sum()

    @property
    def average_posterior(self) -> Array:
        """(modal, latent): P(latent class | assigned class)."""
        return _by_row(self.joint.T)

    @property
    def probabilities(self) -> Array:
        """(latent, modal): P(assigned class | latent class), the matrix Q of the three-step estimators."""
        return _by_row(self.joint)

    @property
    def logits(self) -> Array:
        """(latent, modal): the log of Q against its last column."""
        logs = np.log(self.probabilities.clip(SMALLEST_PROBABILITY))
        return logs - logs[:, -1:]

    @property
    def appa(self) -> Array:
        """(K,): the average posterior probability of assignment."""
        return self.average_posterior.diagonal()

    @property
    def occ(self) -> Array:
        """(K,): the odds of correct classification, against those of a guess from the class's share."""
        if len(self.shares) == 1:
            return np.full(1, np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.appa / (1 - self.appa) * (1 - self.shares) / self.shares


def cross_table(posterior: Array, assigned: Index, weights: Array) -> Array:
    """(latent, assigned): the expected number of subjects, from a posterior (K, n)."""
    return np.array([np.bincount(assigned, weights * own, len(posterior)) for own in posterior])


def _by_row(table: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return table / table.sum(axis=1, keepdims=True)
