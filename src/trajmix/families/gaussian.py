"""The normal distribution, the only family whose errors may be correlated."""

from trajmix.families.family import Family


class Gaussian(Family):
    name = "gaussian"
