"""The normal distribution, whose errors may be correlated."""

from dataclasses import dataclass

from trajmix.families.family import Family


@dataclass(frozen=True)
class Gaussian(Family):
    name = "gaussian"
    correlated = True
