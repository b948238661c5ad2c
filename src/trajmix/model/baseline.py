"""A paper's first table: the subjects' characteristics by class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trajmix.arrays import Array
from trajmix.errors import TrajmixError
from trajmix.inference.first_step import Evidence
from trajmix.inference.wald import Hypothesis, pairs
from trajmix.model.analysis import Analysis
from trajmix.model.auxiliary import FEWEST, METHODS, Subjects, lacking, require_settings, subject_table
from trajmix.model.later_outcomes import categories_of, is_categorical
from trajmix.model.summary import p_value

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

CLIPPED = "BCH weights can be negative: a share below 0 or above 1 is shown at that limit, and a variance not at all."
PARTIAL = "A subject is left out only of the variables that they lack."


@dataclass(frozen=True, eq=False, repr=False)
class Baseline(Analysis):
    """Each variable uses every subject who has it.

    Attributes:
        table: By variable, category and class: the mean or share, the standard deviation, the standard error, the
            number of subjects with a value, and the variable's Wald test that the classes are alike.
    """

    method: str
    table: pd.DataFrame
    hypotheses: Mapping[str, Hypothesis]

    @property
    def formatted(self) -> pd.DataFrame:
        """As text, with a column for each class: mean (SD), or per cent."""
        rows = []
        for variable, own in self.table.groupby("variable", sort=False):
            about = {"n": f"{own['n'].iloc[0]:,}", "p": p_value(own["p"].iloc[0])}
            for category, cells in own.groupby("category", sort=False):
                text = _shares(cells) if category != "" else _means(cells)
                by_class = {f"class {label}": cell for label, cell in zip(cells["class"], text, strict=True)}
                rows.append({"variable": variable, "category": category, **by_class, **about})
                about = dict.fromkeys(about, "")
        return pd.DataFrame(rows)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"table": self.table}

    def _shown(self) -> Iterator[tuple[str, pd.DataFrame]]:
        yield "Mean (SD) or per cent", self.formatted


def _shares(cells: pd.DataFrame) -> list[str]:
    return ["-" if np.isnan(share) else f"{share:.1%}" for share in cells["estimate"].clip(0, 1)]


def _means(cells: pd.DataFrame) -> list[str]:
    spread = cells["sd"].max()
    digits = int(np.clip(2 - np.floor(np.log10(spread)), 0, 12)) if spread > 0 else 2
    text = [f"{mean:.{digits}f} ({sd:.{digits}f})" for mean, sd in zip(cells["estimate"], cells["sd"], strict=True)]
    return [cell.replace("nan", "-") for cell in text]


def baseline(fit: "Fit", variables: str | Sequence[str], data: object, *, method: str = "bch") -> Baseline:
    """See `Fit.baseline`."""
    require_settings(fit, method, ("bch", "modal"), "corrected", 0.95)
    names = [variables] if isinstance(variables, str) else list(dict.fromkeys(variables))
    if not names:
        raise TrajmixError('Name the variables to describe, such as ["age", "sex"].')
    frame, evidence = subject_table(fit, data, names), METHODS[method].evidence(fit.first_step)
    found = {name: _describe(Subjects.complete(fit, frame[[name]]), evidence, method) for name in names}
    table = pd.concat([rows for rows, _ in found.values()], ignore_index=True)
    shares = table["category"] != ""
    impossible = np.where(
        shares, (table["estimate"] - 0.5).abs() > 0.5 + 1e-9, table["sd"].isna() & table["se"].notna()
    )
    everybody, excluded = Subjects.complete(fit, frame.dropna(how="all")[[]]), lacking(fit, frame)
    notes = everybody.notes(method, "corrected", {}) + (PARTIAL,) * bool(len(names) > 1 and len(excluded))
    return Baseline(
        f"Characteristics by class ({METHODS[method].title})",
        notes + (CLIPPED,) * bool(method == "bch" and impossible.any()),
        everybody.count,
        excluded,
        method,
        table,
        {name: hypothesis for name, (_, hypothesis) in found.items()},
    )


def _describe(subjects: Subjects, evidence: Evidence, method: str) -> tuple[pd.DataFrame, Hypothesis]:
    column, fit = subjects.frame.iloc[:, 0], subjects.fit
    categorical = is_categorical(column)
    levels, values = categories_of(column) if categorical else (("",), column.to_numpy(float)[None])
    with np.errstate(all="ignore"):
        mean, sd, covariance = _weighted_means(subjects, evidence, values)
    empty = subjects.sizes(method) < FEWEST
    mean[:, empty] = sd[:, empty] = np.nan
    se = np.where(np.isnan(mean.ravel()), np.nan, np.sqrt(np.diag(covariance).clip(0)))
    # One category's share follows from the others'.
    contrast = np.kron(np.eye(len(levels))[categorical:], pairs(fit.classes)[: fit.classes - 1])
    hypothesis = Hypothesis(contrast @ mean.ravel(), contrast @ covariance @ contrast.T)
    keys = pd.MultiIndex.from_product([[column.name], list(map(str, levels)), fit.mixture.index])
    table = keys.to_frame(index=False, name=["variable", "category", "class"])
    numbers = {"estimate": mean.ravel(), "sd": np.nan if categorical else sd.ravel(), "se": se}
    return table.assign(**numbers, n=subjects.count, p=hypothesis.test().p), hypothesis


def _weighted_means(subjects: Subjects, evidence: Evidence, values: Array) -> tuple[Array, Array, Array]:
    """For `values` (c, used): the classes' means and standard deviations (c, K), and the means' covariance."""
    first, weights = subjects.fit.first_step, subjects.weights
    centre = values.mean(axis=1, keepdims=True)
    centred = values - centre

    def means(memberships: Array) -> Array:
        own = memberships[:, subjects.used] * weights
        return centred @ own.T / own.sum(axis=1)

    mean, memberships = means(evidence.values), evidence.values[:, subjects.used]
    residual, share = centred[:, None] - mean[..., None], memberships / (memberships @ weights)[:, None]
    influence = np.zeros((mean.size, len(first.weights)))
    influence[:, subjects.used] = (residual * share).reshape(mean.size, -1)
    influence += evidence.influence(lambda memberships: means(memberships).ravel())
    size = memberships @ subjects.copies
    sd = np.sqrt((residual**2 * share) @ weights * size / (size - 1))
    return mean + centre, sd, first.design.variance(influence)
