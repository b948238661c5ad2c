"""Class curves on the outcome's scale, with pointwise confidence bands."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trajmix.arrays import Array
from trajmix.errors import TrajmixError
from trajmix.inference.wald import require_level
from trajmix.model.encoding import unobserved
from trajmix.model.family_response import FamilyResponse
from trajmix.model.response import Shape
from trajmix.model.separation import bounded
from trajmix.model.tables import intervals
from trajmix.model.terms import as_category
from trajmix.quantity import Quantity

if TYPE_CHECKING:
    from trajmix.model.fit import Fit
    from trajmix.model.profile import Profile

GRID = 60


def class_curves(
    fit: "Fit", number: int, times: ArrayLike | None, covariates: Mapping[str, Any] | None, level: float, marginal: bool
) -> pd.DataFrame:
    """For the outcome with this number."""
    require_level(level)
    if not isinstance(covariates, Mapping | None):
        raise TrajmixError('covariates must give values by name, as in {"age": 50}.')
    response, profile = fit.mixture.encoding.responses[number], fit.profiles[number]
    grid = default_times(response.shape, profile) if times is None else as_times(times)
    frame = profile.frame(grid, covariates)
    rows = unobserved(response, frame)

    def means(theta: Array) -> Mapping[Any, Quantity]:
        return response.means(fit.mixture.local(theta)[number], rows, marginal=marginal)

    found = intervals(fit.uncertainty, lambda theta: list(means(theta).values()), level)
    if isinstance(response, FamilyResponse):
        sizes, estimates = fit.proportions.to_numpy() * fit.n_subjects, means(fit.mixture.theta[None]).values()
        found = [
            bounded(numbers, one.scale, sizes, level, is_category=len(estimates) > 1)
            for numbers, one in zip(found, estimates, strict=True)
        ]
    keys = {"class": fit.mixture.index.repeat(len(grid)), "time": np.tile(grid, fit.classes)}
    tables = [
        pd.DataFrame(
            keys
            | ({} if category is None else {"category": category})
            | {name: getattr(numbers, name).ravel() for name in ("estimate", "se", "lower", "upper")}
        )
        for category, numbers in zip(means(fit.mixture.theta[None]), found, strict=True)
    ]
    return pd.concat(tables, ignore_index=True).assign(
        extrapolated=np.tile(profile.outside(frame), fit.classes * len(tables))
    )


def default_times(shape: Shape, profile: "Profile") -> Array:
    """A fine grid, unless the curve exists only at the waves."""
    model, schedule = shape.model, shape.schedule
    stepped = [path.times for path in profile.paths.values() if not path.smooth and len(path.times) > 1]
    for term, levels in (item for coding in shape.curves.codings for item in coding.levels.items()):
        if as_category(model.time, term):
            return np.sort(np.array(levels, float))
    if stepped and any(coding.levels for coding in shape.curves.codings):
        return np.array(stepped[0])
    waves = schedule.waves if model.wave is None and len(schedule.waves) < GRID else ()
    exact = np.union1d([schedule.first_time, schedule.last_time], waves)
    grid, span = np.linspace(exact[0], exact[-1], GRID + 1), np.ptp(exact) or 1
    between = grid[np.abs(grid[:, None] - exact).min(axis=1) > 1e-6 * span]
    return np.union1d(between.round(10 - min(int(np.log10(span)), 0)), exact)


def as_times(times: ArrayLike) -> Array:
    try:
        found = np.atleast_1d(np.asarray(times, float))
    except (TypeError, ValueError):
        found = np.array([np.nan])
    if found.ndim != 1 or not found.size or not np.isfinite(found).all():
        raise TrajmixError(f"The times must be a list of numbers, such as [0, 3, 6], not {times!r}.")
    return found
