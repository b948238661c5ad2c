"""What a study found."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from trajmix.data.frames import quoted
from trajmix.data.write import write_table
from trajmix.errors import TrajmixError
from trajmix.study import measures
from trajmix.study.design import Design
from trajmix.study.measures import CELL
from trajmix.study.replicates import Records

TABLES = ("recovery", "enumeration", "choice", "bias", "coverage", "assignment", "failures")
SIZES = ("subjects", "waves", "duration")  # the factors of which a study needs enough


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """Every table begins with the setting's number, its level of each factor, and the model.

    Columns that end in `mcse` are Monte Carlo standard errors. Classes are numbered from 1 in the population's order.
    `records` holds each replicate's own fits, estimates and counts.
    """

    design: Design
    records: Records

    def __repr__(self) -> str:
        lines = [f"{self.design.title}: {self.design.replicates:,} replicates", self.summary.to_string(index=False)]
        if failed := self.failures["count"].sum():
            lines.append(f"Fits with a problem: {failed:,} of {len(self.records.fits):,}. See .failures.")
        return "\n".join(lines)

    @property
    def summary(self) -> pd.DataFrame:
        """`recovery` as text, with Monte Carlo errors in brackets."""
        table = self.recovery
        columns = {
            name: [_with_error(*pair) for pair in zip(table[name], table[f"{name}_mcse"], strict=True)]
            for name in [*self.criteria, "accuracy", "entropy"]
            if table[name].notna().any()
        }
        return table[[*self.design.factors, "model"]].assign(**columns)

    @cached_property
    def enumeration(self) -> pd.DataFrame:
        """The share of replicates in which each criterion selects each number of classes, model by model."""
        return self._labelled(self._selecting(self._choosable, CELL))

    @cached_property
    def choice(self) -> pd.DataFrame:
        """The same when a criterion chooses the model too, in the settings whose likelihoods can be compared."""
        outcomes = [
            {
                tuple((one.outcome, one.distribution) for one in own.model.outcomes)
                for own in setting.candidates.values()
            }
            for setting in self.design.settings
        ]
        comparable = [number for number, own in enumerate(outcomes, 1) if len(own) == 1]
        fits = self._choosable[self._choosable["setting"].isin(comparable)]
        return self._labelled(self._selecting(fits, ["setting"]))

    @cached_property
    def recovery(self) -> pd.DataFrame:
        """How often each criterion finds the true number of classes, and accuracy and entropy at that number."""
        table, found = measures.classification(self.records.fits), self.enumeration
        found = found[found.groupby(CELL)["classes"].transform("nunique") > 1]  # with one on offer, nothing is found
        true = found["setting"].map(dict(enumerate((one.true_classes for one in self.design.settings), 1)))
        for name in reversed(self.criteria):
            own = found.loc[(found["classes"] == true) & (found["criterion"] == name), [*CELL, "share", "mcse"]]
            columns = own.rename(columns={"share": name, "mcse": f"{name}_mcse"})
            table = table[CELL].merge(columns, how="left", on=CELL).merge(table, on=CELL)
        return self._labelled(table)

    @cached_property
    def bias(self) -> pd.DataFrame:
        """Bias, SD and RMSE of every parameter and class mean, from the fits with the true number of classes."""
        return self._labelled(measures.bias(self.records.estimates))

    @cached_property
    def coverage(self) -> pd.DataFrame:
        """Of the confidence intervals, for each kind of standard error that the design asks for."""
        table = measures.coverage(self.records.estimates)
        asked = [number for number, one in enumerate(self.design.settings, 1) if one.analysis.coverage]
        return self._labelled(table[table["setting"].isin(asked)])

    @cached_property
    def assignment(self) -> pd.DataFrame:
        """How many subjects of each true class are assigned to each class: mean, median and quartiles."""
        return self._labelled(measures.assignment(self.records.counts))

    @cached_property
    def failures(self) -> pd.DataFrame:
        """Fits that were refused, collapsed or did not converge, and whether the other tables use them."""
        return self._labelled(measures.failures(self.records.fits, self.design.replicates))

    @property
    def numeric_factors(self) -> list[str]:
        levels = self.design.levels
        return [name for name in self.design.factors if levels[name].dtype.kind in "if" and levels[name].nunique() > 1]

    @property
    def size_factors(self) -> list[str]:
        return [name for name in self.numeric_factors if name.removeprefix("sample.") in SIZES]

    def planning_factor(self, factor: str | None = None) -> str:
        """By default the first factor that sets the sample's size, or else the first whose levels are numbers."""
        if factor not in self.numeric_factors and (factor is not None or not self.numeric_factors):
            example = "Add one, such as sample.subjects = [200, 400, 800]."
            known = f"Choose from {quoted(self.numeric_factors)}." if self.numeric_factors else example
            raise TrajmixError(f"Planning needs a factor whose levels are numbers. {known}")
        return factor or [*self.size_factors, *self.numeric_factors][0]

    def needed(self, factor: str | None = None, *, target: float = 0.8) -> pd.DataFrame:
        """The lowest level of a factor from which on a criterion finds the true classes in `target` of the replicates.

        `needed` is missing where the highest level that was tried falls short.
        """
        require_target(target)
        if factor is None and self.numeric_factors and not self.size_factors:
            raise TrajmixError(
                f"No factor sets the sample's size. Name one of which more helps: {quoted(self.numeric_factors)}."
            )
        factor, rows = self.planning_factor(factor), []
        others = [*(name for name in self.design.factors if name != factor), "model"]
        for keys, curve in self.recovery.groupby(others, sort=False):
            falling = curve.sort_values(factor, ascending=False)
            for name in self.criteria:
                met = falling[(falling[name] >= target).cummin()]
                lowest = [met[column].iloc[-1] if len(met) else None for column in (factor, name, f"{name}_mcse")]
                rows.append((*keys, name, *lowest))
        table = pd.DataFrame(rows, columns=[*others, "criterion", "needed", "share", "mcse"])
        whole = self.design.levels[factor].dtype.kind == "i"
        return table.astype({"needed": "Int64" if whole else "float", "share": "float", "mcse": "float"})

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write each table as CSV, and every fit's record as fits.csv."""
        for name in TABLES:
            write_table(getattr(self, name), Path(folder) / f"{name}.csv")
        write_table(self._labelled(self.records.fits), Path(folder) / "fits.csv")

    @property
    def criteria(self) -> list[str]:
        return list(dict.fromkeys(name for one in self.design.settings for name in one.analysis.criteria))

    @cached_property
    def _choosable(self) -> pd.DataFrame:
        offered = [
            (number, name, classes)
            for number, setting in enumerate(self.design.settings, 1)
            for name, candidate in setting.candidates.items()
            for classes in candidate.classes
        ]
        return self.records.fits.merge(pd.DataFrame(offered, columns=[*CELL, "classes"]))

    def _selecting(self, fits: pd.DataFrame, among: list[str]) -> pd.DataFrame:
        return measures.shares_selecting(fits, self.criteria, self.design.replicates, among)

    def _labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        return self.design.levels.merge(table.astype({"setting": "int64"}), on="setting")


def require_target(target: float) -> None:
    if not 0 < target <= 1:
        raise TrajmixError(f"The target is a share, such as 0.8, not {target!r}.")


def _with_error(value: float, error: float) -> str:
    return "" if pd.isna(value) else f"{value:.3f}" + ("" if pd.isna(error) else f" ({error:.3f})")
