"""Outcome distributions."""

from trajmix.errors import TrajmixError
from trajmix.families.family import Family
from trajmix.families.gaussian import Gaussian

FAMILIES: dict[str, type[Family]] = {"gaussian": Gaussian}


def resolve(family: str | Family) -> Family:
    """A family from its name."""
    if isinstance(family, Family):
        return family
    if family not in FAMILIES:
        raise TrajmixError(f"There is no family {family!r}. Choose one of {', '.join(FAMILIES)}.")
    return FAMILIES[family]()
