"""Percentile intervals from refits to resampled subjects."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trajmix.arguments import require_count
from trajmix.arrays import Array
from trajmix.errors import TrajmixError
from trajmix.inference.wald import require_level
from trajmix.model.analysis import Analysis
from trajmix.model.resampling import MAX_DRAWS, resampled_fits
from trajmix.model.targets import Targets, curve_targets, parameter_targets

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

FEWEST_DRAWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Analysis):
    """The fit's own estimates, with the spread of the refits.

    Attributes:
        parameters: As `Fit.parameters`.
        failures: How many refits did not converge or lost a class. They are left out.
    """

    parameters: pd.DataFrame
    draws: int
    failures: int
    level: float
    fit: "Fit"
    theta: Array  # (draws - failures, p)

    def curves(
        self, times: ArrayLike | None = None, covariates: Mapping[str, Any] | None = None, *, marginal: bool = False
    ) -> pd.DataFrame:
        """As `Fit.curves`."""
        return _table(self.fit, curve_targets(self.fit, times, covariates, marginal=marginal), self.theta, self.level)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"parameters": self.parameters}

    def _shown(self) -> Iterator[tuple[str, pd.DataFrame]]:
        yield f"Percentile intervals ({self.level:.0%})", self.parameters


def bootstrap(fit: "Fit", draws: int, seed: int, level: float, n_jobs: int | None, scheduler: str | None) -> Bootstrap:
    require_count("draws", draws, FEWEST_DRAWS, MAX_DRAWS)
    require_count("seed", seed, 0)
    require_level(level)
    found = resampled_fits(fit, draws, seed, n_jobs=n_jobs, scheduler=scheduler)
    theta, failures = found.theta[found.ok], int((~found.ok).sum())
    if failures > draws / 2:
        raise TrajmixError(f"{failures} of {draws} refits did not converge or lost a class. Use fewer classes.")
    shares = fit.class_table.reset_index()[["class", "estimate"]].assign(part="proportion", term="proportion")
    parts = [
        shares.join(_spread(found.shares[found.ok][:, list(fit.mixture.order)], level)),
        _table(fit, parameter_targets(fit), theta, level).dropna(subset="estimate"),
    ]
    unit = "subjects" if fit.model.cluster is None else "clusters"
    notes = [f"{draws} resamples of {unit}, each refitted from the estimate and matched to its classes."]
    notes += [f"{failures} did not converge or lost a class, so the intervals may be too narrow."] * bool(failures)
    table = pd.concat(parts, ignore_index=True)[parts[1].columns]
    return Bootstrap("Bootstrap", tuple(notes), fit.n_subjects, fit.excluded, table, draws, failures, level, fit, theta)


def _table(fit: "Fit", targets: Targets, theta: Array, level: float) -> pd.DataFrame:
    estimate = targets.values(fit.mixture, fit.mixture.theta[None])[0]
    return targets.keys.assign(estimate=estimate).join(_spread(targets.values(fit.mixture, theta), level))


def _spread(draws: Array, level: float) -> pd.DataFrame:
    with np.errstate(all="ignore"):
        lower, upper = np.quantile(draws, [0.5 - level / 2, 0.5 + level / 2], axis=0, method="weibull")
        return pd.DataFrame({"se": draws.std(axis=0, ddof=1), "lower": lower, "upper": upper})
