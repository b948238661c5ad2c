"""How the classes of a dual-trajectory model's two outcomes go together."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trajmix.arrays import Array
from trajmix.errors import TrajmixError
from trajmix.inference.uncertainty import interval
from trajmix.inference.wald import require_level
from trajmix.model.tables import proportion_errors
from trajmix.quantity import PROBABILITY

if TYPE_CHECKING:
    from trajmix.model.fit import Fit


@dataclass(frozen=True)
class Linkage:
    """The first three tables end in estimate, se, lower and upper. Covariates of membership are averaged over."""

    joint: pd.DataFrame  # a column of classes for each outcome
    conditional: pd.DataFrame  # outcome, class, given: its probability in the other outcome's class `given`
    marginal: pd.DataFrame  # outcome, class
    _assign: Callable[[], pd.DataFrame] = field(repr=False)  # put off, since a saved model has no subjects

    @property
    def assignments(self) -> pd.DataFrame:
        """By id, the most probable class of each outcome."""
        return self._assign()


def linkage(fit: "Fit", level: float) -> Linkage:
    require_level(level)
    groups, order = fit.model.groups, list(fit.mixture.order)
    if groups[0] is None or groups[-1] is None:
        raise TrajmixError("Only a tm.DualTrajectory has two sets of classes to link.")
    names = [model.outcome for model in fit.model.measured]
    own = [np.array(groups[0])[order], np.array(groups[-1])[order]]  # each joint class's class in each outcome
    members = [np.eye(one.max() + 1)[one].T for one in own]  # (own classes, joint classes)
    shares, errors = proportion_errors(fit)

    def table(keys: dict[str, object], estimate: Array, slopes: Array) -> pd.DataFrame:
        found = interval(estimate, errors(slopes.T), PROBABILITY, level)
        return pd.DataFrame(keys | found._asdict()).drop(columns="p").sort_values(list(keys)[-2:], ignore_index=True)

    marginal, conditional, each = [], [], np.eye(len(shares))
    for name, classes, member, given in zip(names, own, members, own[::-1], strict=True):
        marginal.append(table({"outcome": name, "class": 1 + np.arange(len(member))}, member @ shares, member))
        alike = given[:, None] == given
        total = alike @ shares
        slopes = (each - (shares / total)[:, None] * alike) / total[:, None]
        conditional.append(table({"outcome": name, "given": given + 1, "class": classes + 1}, shares / total, slopes))
    joint = table({name: classes + 1 for name, classes in zip(names, own, strict=True)}, shares, each)
    stacked = (pd.concat(tables, ignore_index=True) for tables in (conditional, marginal))
    return Linkage(joint, next(stacked), next(stacked), partial(_assignments, fit, members, names))


def _assignments(fit: "Fit", members: list[Array], names: list[str]) -> pd.DataFrame:
    modal = np.array([1 + (fit.probabilities @ member.T).argmax(axis=1) for member in members]).T
    return fit.sample.panel.shown(modal, pd.Index(names))
