"""A fit that was read from a file. It offers all that needs no subject's data, and refuses the rest."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd

from trajmix.arrays import Array
from trajmix.errors import TrajmixError
from trajmix.inference.uncertainty import Errors, Uncertainty
from trajmix.model.fit import Fit
from trajmix.model.flags import Flag
from trajmix.model.mixture import Mixture
from trajmix.model.new_subjects import Ranges
from trajmix.model.profile import Profile
from trajmix.model.tables import MeanPrior


@dataclass(frozen=True)
class Statistics:
    """What is kept of the data and the search. In text, "{class 2}" stands for the engine's class 2, from zero."""

    loglik: float
    n_subjects: int
    n_observations: int
    effective_parameters: float
    entropy: float
    se: Errors
    converged: bool
    replication: str
    omissions: tuple[str, ...]
    flags: tuple[tuple[str, str], ...]
    warnings: tuple[str, ...]
    assigned: Array  # (K,) in the engine's order, like the rest
    appa: Array
    proportions: Array  # the fields of `MeanPrior`
    proportion_slopes: Array
    proportion_sampling: Array
    ranges: Ranges = field(default_factory=dict)

    @classmethod
    def of(cls, fit: Fit) -> "Statistics":
        if isinstance(fit, SavedFit):
            return fit.statistics
        blank = fit.relabel([f"{{class {number}}}" for number in fit.mixture.order])
        classes = fit.class_table.take(np.argsort(fit.mixture.order))
        return cls(
            fit.loglik,
            fit.n_subjects,
            fit.n_observations,
            fit.effective_parameters,
            fit.entropy,
            fit.se,
            fit.converged,
            fit.replication,
            fit.omissions(ids=False),
            blank.flags,
            tuple(blank.warnings),
            classes["assigned"].to_numpy(),
            classes["appa"].to_numpy(),
            *fit.mean_prior,
            ranges=fit.ranges,
        )


class SavedFit(Fit):
    """What `tm.load` returns."""

    statistics: Statistics

    def __init__(
        self, mixture: Mixture, uncertainty: Uncertainty, profiles: tuple[Profile, ...], statistics: Statistics
    ) -> None:
        # `Fit` is frozen, and looks for its cached properties here before it computes them from the data.
        vars(self).update(mixture=mixture, uncertainty=uncertainty, profiles=profiles, statistics=statistics)
        vars(self).update(loglik=statistics.loglik, se=statistics.se, entropy=statistics.entropy)
        vars(self).update(ranges=statistics.ranges)

    def with_mixture(self, mixture: Mixture) -> "SavedFit":
        return SavedFit(mixture, self.uncertainty, self.profiles, self.statistics)

    @property
    def sample(self) -> NoReturn:
        raise TrajmixError(
            "This needs the subjects that the model was fitted to, and a saved model holds none. Give data to "
            "predict_proba, forecast or residuals, or fit again with saved.model.fit(data, saved.classes)."
        )

    search = sample

    @property
    def n_subjects(self) -> int:
        return self.statistics.n_subjects

    @property
    def n_observations(self) -> int:
        return self.statistics.n_observations

    @property
    def effective_parameters(self) -> float:
        return self.statistics.effective_parameters

    @property
    def converged(self) -> bool:
        return self.statistics.converged

    @property
    def replication(self) -> str:
        return self.statistics.replication

    def omissions(self, *, ids: bool = True) -> tuple[str, ...]:
        return self.statistics.omissions

    @cached_property
    def flags(self) -> tuple[Flag, ...]:
        return tuple(Flag(code, self._labelled(message)) for code, message in self.statistics.flags)

    @property
    def warnings(self) -> list[str]:
        return list(map(self._labelled, self.statistics.warnings))

    def _labelled(self, text: str) -> str:
        labels = dict(zip(map(str, self.mixture.order), map(str, self.mixture.labels), strict=True))
        return re.sub(r"\{class (\d+)\}", lambda found: labels.get(found[1], found[0]), text)

    def _assigned(self) -> dict[str, Array]:
        order = list(self.mixture.order)
        return {"assigned": self.statistics.assigned[order], "appa": self.statistics.appa[order]}

    @cached_property
    def mean_prior(self) -> MeanPrior:
        return MeanPrior(
            self.statistics.proportions, self.statistics.proportion_slopes, self.statistics.proportion_sampling
        )

    @property
    def proportions(self) -> pd.Series:
        return pd.Series(self.mean_prior.estimate[list(self.mixture.order)], self.mixture.index, name="proportion")
