"""A binary outcome that is written as two labels, such as "no" and "yes". The engine sees 0 and 1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import pandas as pd

from trajmix.arrays import Array
from trajmix.data.formula_factors import Level
from trajmix.data.formula_values import as_level, listing
from trajmix.engine.observations import Observations
from trajmix.errors import TrajmixError
from trajmix.families.bernoulli import Bernoulli
from trajmix.model.family_response import FamilyResponse, require_variation
from trajmix.model.label_response import labels_at, places
from trajmix.model.response import Shape, Table

DENIALS = ("no", "n", "not", "non", "none", "never", "false", "absent", "negative")  # as a label's first word


@dataclass(frozen=True, eq=False)
class BinaryResponse(FamilyResponse):
    family: Bernoulli

    def encode(self, table: Table) -> Array:
        return places(self.family.levels, self.shape, table)

    def decode(self, y: Array, observations: Observations) -> Any:
        return labels_at(self.family.levels, y)


def learn_binary(shape: Shape, table: Table) -> FamilyResponse:
    """Numbers are taken as they are, unless the family lists them."""
    levels = cast(Bernoulli, shape.model.distribution).levels
    if not levels and table.values.dtype.kind == "f":
        return FamilyResponse.learn(shape, table)
    require_variation(shape, table)
    levels = levels or two_levels(table.values.rename(shape.model.outcome))
    plain = FamilyResponse.learn(shape, replace(table, values=pd.Series(places(levels, shape, table))))
    return BinaryResponse(shape, Bernoulli(levels=levels), plain.centre, plain.unit, plain.formulas)


def two_levels(values: pd.Series) -> Sequence[Level]:
    """With the event last: the label that is not a denial, or else the later in the column's order or the alphabet."""
    seen = list(map(as_level, pd.factorize(values, sort=True)[1]))
    if len(seen) != 2:
        raise TrajmixError(
            f'"{values.name}" holds {listing(seen)}, but a Bernoulli outcome has two values. Recode it, or use '
            'family="ordinal" or "categorical".'
        )
    return sorted(seen, key=lambda label: str(label).lower().replace("-", " ").strip().split(" ")[0] not in DENIALS)


def event_of(response: object) -> Level | None:
    """The label whose probability is modelled, if the outcome is two labels."""
    return response.family.levels[1] if isinstance(response, BinaryResponse) else None
