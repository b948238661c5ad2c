"""A positive outcome whose logarithm is Gaussian."""

from dataclasses import dataclass

from trajmix.families.family import Family


@dataclass(frozen=True)
class LogNormal(Family):
    """Its log-likelihood is on the outcome's own scale, so its BIC can be compared with other families'."""

    name = "log_normal"
    correlated = True
