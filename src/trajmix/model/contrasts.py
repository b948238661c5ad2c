"""Wald contrasts between classes. They need no data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trajmix.arrays import Array
from trajmix.data.basis import INTERCEPT
from trajmix.errors import TrajmixError
from trajmix.inference.wald import Estimates, holm, require_level
from trajmix.model.analysis import Analysis
from trajmix.model.targets import Targets, curve_targets, parameter_targets

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

NOTE = "Classes were chosen to differ, so these tests describe how they do. They are no evidence that classes exist."
ROUNDING = 1e-10


@dataclass(frozen=True, eq=False, repr=False)
class Contrasts(Analysis):
    """Each class less each earlier one. `p_holm` allows for the number of pairs of classes.

    Attributes:
        parameters: Differences in every parameter that the classes do not share.
        shapes: The joint test that two curves differ by their intercepts alone, if they have intercepts.
        curves: Differences in the mean at the times asked for, on the outcome's scale.
    """

    parameters: pd.DataFrame
    shapes: pd.DataFrame
    curves: pd.DataFrame | None

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        curves = {} if self.curves is None else {"curves": self.curves}
        return {"parameters": self.parameters, "shapes": self.shapes, **curves}

    def _shown(self) -> Iterator[tuple[str, pd.DataFrame]]:
        yield "Differences in parameters", self.parameters.drop(columns="part")
        if len(self.shapes):
            yield "Curves that differ by more than their intercepts (Wald)", self.shapes
        if self.curves is not None:
            yield "Differences in the mean", self.curves.drop(columns="extrapolated")


def contrasts(fit: "Fit", times: ArrayLike | None, covariates: Mapping[str, Any] | None, level: float) -> Contrasts:
    require_level(level)
    if fit.classes < 2:
        raise TrajmixError("With one class there is nothing to compare. Fit two classes or more.")
    keys, differences, size = _differences(fit, parameter_targets(fit))
    differs = np.abs(differences.slopes).max(axis=0) > ROUNDING * size
    compared = (keys["part"] != "membership").to_numpy() & differs
    level_term = (keys["part"] == "curve") & keys["term"].str.contains(rf"\b{INTERCEPT}\b")
    has_level = level_term.groupby(keys.get("outcome", keys["part"])).transform("any")
    shaping = keys[compared & (keys["part"] == "curve") & has_level & ~level_term]
    by = [name for name in ("outcome", "class", "versus") if name in keys]
    shapes = [
        (*pair, *differences.take(own.index.to_numpy()).hypothesis().test())
        for pair, own in shaping.groupby(by, sort=False)
    ]
    curves = None if times is None else _table(*_differences(fit, curve_targets(fit, times, covariates))[:2], level)
    return Contrasts(
        "Contrasts between classes",
        (NOTE,),
        fit.n_subjects,
        pd.Series(dtype=object, name="reason"),
        _table(keys, differences, level)[compared].reset_index(drop=True),
        pd.DataFrame(shapes, columns=[*by, "statistic", "df", "p"]),
        curves,
    )


def _differences(fit: "Fit", targets: Targets) -> tuple[pd.DataFrame, Estimates, Array]:
    """With the size of what was subtracted, against which to judge a difference that is only rounding."""
    keys, mixture = targets.keys, fit.mixture
    rows = np.argsort(mixture.index.get_indexer(pd.Index(keys["class"])), kind="stable").reshape(fit.classes, -1)
    earlier, later = (rows[side].T.ravel() for side in np.triu_indices(fit.classes, 1))

    def differences(theta: Array) -> Array:
        values = np.nan_to_num(targets.values(mixture, theta))  # a term that a class's formula lacks is zero
        return values[:, later] - values[:, earlier]

    paired = keys.take(later).reset_index(drop=True)
    paired.insert(list(paired).index("class") + 1, "versus", keys["class"].to_numpy()[earlier])
    size = np.abs(np.nan_to_num(targets.values(mixture, mixture.theta[None])))[0, later]
    return paired, Estimates(fit.uncertainty, *fit.uncertainty.jacobian(differences)), size


def _table(keys: pd.DataFrame, differences: Estimates, level: float) -> pd.DataFrame:
    table, pairs = keys.assign(**differences.columns(level)), len(keys.drop_duplicates(["class", "versus"]))
    return table.assign(p_holm=np.concatenate([holm(own) for own in table["p"].to_numpy().reshape(-1, pairs)]))
