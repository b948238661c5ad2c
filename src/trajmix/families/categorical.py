"""Unordered categories: a multinomial logit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from trajmix.arrays import Array
from trajmix.families.family import Information, LogDensity, Predictor
from trajmix.families.labelled import Labelled

ABSENT = -1e4  # the log odds of a category that a row's wave does not have


@dataclass(frozen=True)
class Categorical(Labelled):
    """Each category but the first has its own curve, which is its log odds against the first.

    `given` says which categories exist at each row.
    """

    name = "categorical"
    takes_random = False

    def predictors(self, y: Array, curve: Array, designs: Mapping[str, Array]) -> list[Predictor]:
        m = curve.shape[1]
        return [Predictor(slice(m * level, m * (level + 1)), curve) for level in range(len(self.levels) - 1)]

    def log_density(self, y: Array, predictors: Sequence[Array], given: Array) -> LogDensity:
        log_odds = [np.zeros(predictors[0].shape), *predictors]
        shifted = np.array([one + ABSENT * (1 - exists) for one, exists in zip(log_odds, given, strict=True)])
        shifted -= shifted.max(axis=0)
        odds = np.exp(shifted.clip(-600))
        total = odds.sum(axis=0)
        chances = odds[1:] / total
        slopes = [(y == level) - chance for level, chance in enumerate(chances, 1)]

        def information() -> Information:
            pairs = combinations_with_replacement(range(len(chances)), 2)
            return {(a, b): chances[a] * ((a == b) - chances[b]) for a, b in pairs}

        value = sum((y == level) * one for level, one in enumerate(shifted)) - np.log(total)
        return LogDensity(value, slopes[0], lambda: chances[0] * (1 - chances[0]), lambda: slopes[1:], information)
