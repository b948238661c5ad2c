"""Outcome distributions. docs/families.md gives their formulas, and says how to add one."""

from trajmix.errors import TrajmixError
from trajmix.families.bernoulli import Bernoulli as Bernoulli
from trajmix.families.beta import Beta as Beta
from trajmix.families.binomial import Binomial as Binomial
from trajmix.families.categorical import Categorical as Categorical
from trajmix.families.censored_normal import CensoredNormal as CensoredNormal
from trajmix.families.family import Family as Family
from trajmix.families.gamma import Exponential as Exponential
from trajmix.families.gamma import Gamma as Gamma
from trajmix.families.gaussian import Gaussian as Gaussian
from trajmix.families.log_normal import LogNormal as LogNormal
from trajmix.families.negative_binomial import NegativeBinomial as NegativeBinomial
from trajmix.families.ordinal import Ordinal as Ordinal
from trajmix.families.poisson import Poisson as Poisson
from trajmix.families.student import StudentT as StudentT
from trajmix.families.truncated_normal import TruncatedNormal as TruncatedNormal
from trajmix.families.zero_inflated import ZeroInflatedPoisson as ZeroInflatedPoisson

_CONTINUOUS = Gaussian, LogNormal, StudentT, CensoredNormal, TruncatedNormal, Gamma, Exponential, Beta
_DISCRETE = Bernoulli, Binomial, Poisson, NegativeBinomial, ZeroInflatedPoisson, Ordinal, Categorical
FAMILIES: dict[str, type[Family]] = {family.name: family for family in (*_CONTINUOUS, *_DISCRETE)}


def resolve(family: str | Family) -> Family:
    """A family from its name."""
    if isinstance(family, Family):
        return family
    if not isinstance(family, str) or family not in FAMILIES:
        raise TrajmixError(f"There is no family {family!r}. Choose one of {', '.join(FAMILIES)}.")
    return FAMILIES[family]()
