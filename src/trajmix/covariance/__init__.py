"""Within-class covariance: correlation patterns, variances and random effects."""

from trajmix.covariance.ar1 import AR1
from trajmix.covariance.brownian import Brownian
from trajmix.covariance.compound import CompoundSymmetry
from trajmix.covariance.exponential import Exponential
from trajmix.covariance.independent import Independent
from trajmix.covariance.pattern import Pattern
from trajmix.covariance.toeplitz import Toeplitz
from trajmix.covariance.unstructured import Unstructured

PATTERNS: dict[str, type[Pattern]] = {
    "independent": Independent,
    "cs": CompoundSymmetry,
    "ar1": AR1,
    "toeplitz": Toeplitz,
    "unstructured": Unstructured,
    "exponential": Exponential,
    "brownian": Brownian,
}
