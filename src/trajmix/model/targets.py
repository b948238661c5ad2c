"""A fit's parameters and curves as functions of theta, for contrasts, the bootstrap and pooling to share."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trajmix.arrays import Array
from trajmix.model.curves import as_times, default_times
from trajmix.model.encoding import unobserved
from trajmix.model.mixture import Mixture
from trajmix.quantity import Quantity

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

NUMBERS = ["estimate", "se", "lower", "upper"]


class Targets(NamedTuple):
    """Quantities with a value in each class. `keys` has a row for each value, by quantity and then by class."""

    keys: pd.DataFrame
    describe: Callable[[Mixture, Array], list[Quantity]]

    def values(self, mixture: Mixture, theta: Array) -> Array:
        """(B, rows of `keys`), NaN where a class lacks the quantity."""
        return np.hstack([one.value.swapaxes(0, 1).reshape(len(theta), -1) for one in self.describe(mixture, theta)])


def parameter_targets(fit: "Fit") -> Targets:
    """Every parameter but the proportions."""
    described = fit.mixture.describe(fit.mixture.theta[None])
    rows = [(outcome, one.part, label, one.name) for outcome, one in described for label in fit.mixture.labels]
    keys = pd.DataFrame(rows, columns=["outcome", "part", "class", "term"])
    return Targets(
        keys if len(fit.model.outcomes) > 1 else keys.drop(columns="outcome"),
        lambda mixture, theta: [one for _, one in mixture.describe(theta)],
    )


def curve_targets(
    fit: "Fit", times: ArrayLike | None, covariates: Mapping[str, Any] | None, *, marginal: bool = False
) -> Targets:
    """The rows of `fit.curves`."""
    keys, grids = fit.curves(times, covariates, marginal=marginal).drop(columns=NUMBERS), []
    for response, profile in zip(fit.mixture.encoding.responses, fit.profiles, strict=True):
        grid = default_times(response.shape, profile) if times is None else as_times(times)
        own = {name: value for name, value in (covariates or {}).items() if name in profile.paths}
        grids.append(unobserved(response, profile.frame(grid, own)))

    def describe(mixture: Mixture, theta: Array) -> list[Quantity]:
        outcomes = zip(mixture.encoding.responses, mixture.local(theta), grids, strict=False)
        return [mean for one, local, rows in outcomes for mean in one.means(local, rows, marginal=marginal).values()]

    return Targets(keys, describe)
