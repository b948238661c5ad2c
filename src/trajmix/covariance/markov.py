"""A Markov process as a regression of each visit on the one before."""

import numpy as np

from trajmix.arrays import Array

PINNED = 1e-8  # stands in for the zero variance of Brownian motion at time 0


class Transition:
    """From the variances of a visit and of the one before, and their covariance, which is zero for a first visit."""

    def __init__(self, variance: Array, previous: Array, carried: Array) -> None:
        self.previous, self.carried = np.where(previous > 0, previous, PINNED), carried
        self.phi = carried / self.previous
        self.innovation = np.where(variance > 0, variance, PINNED) - self.phi * carried  # its variance

    def pull(self, by_phi: Array, by_innovation: Array) -> tuple[Array, Array]:
        """Gradients by `previous` and `carried`. That by `variance` is `by_innovation` itself."""
        through_phi = (by_phi - by_innovation * self.carried) / self.previous
        return -through_phi * self.phi, through_phi - by_innovation * self.phi
