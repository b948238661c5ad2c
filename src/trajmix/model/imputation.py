"""One model fitted to multiply imputed data: classes aligned across the imputations, and estimates pooled."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trajmix.data.frames import as_frame, find_column
from trajmix.engine.search import Effort, Search
from trajmix.errors import TrajmixError
from trajmix.inference.matching import best_order
from trajmix.inference.pooling import pool
from trajmix.inference.uncertainty import Errors
from trajmix.inference.wald import require_level, with_ratios
from trajmix.model.analysis import Analysis
from trajmix.model.baseline import Baseline
from trajmix.model.distal import Distal
from trajmix.model.fit import Fit
from trajmix.model.pooled_analyses import pool_baseline, pool_distal, pool_predictors, pooled_table
from trajmix.model.predictors import Predictors
from trajmix.model.relabel import Names
from trajmix.model.specification import Specification
from trajmix.model.tables import intervals
from trajmix.model.targets import Targets, curve_targets, parameter_targets
from trajmix.quantity import PROBABILITY

ALIKE = 0.7  # the least similarity to its match in the first imputation at which a class is still the same class


@dataclass(frozen=True, eq=False, repr=False)
class Pooled(Analysis):
    """Estimates by Rubin's rules. Tables gain `df`, and `fmi`, the fraction of information that is missing.

    Attributes:
        fits: One for each imputation, with its classes in the order of the first's.
        data: The imputed data sets, from which `predictors`, `distal` and `baseline` take their variables.
    """

    fits: tuple[Fit, ...]
    data: tuple[pd.DataFrame, ...]

    @classmethod
    def of(cls, fits: Sequence[Fit], data: Sequence[pd.DataFrame]) -> "Pooled":
        first = fits[0]
        title = f"{first.model.title} with {first.classes} classes, pooled over {len(fits)} imputations"
        return cls(title, tuple(_notes(fits)), first.n_subjects, first.excluded, tuple(fits), tuple(data))

    @cached_property
    def _parameters(self) -> pd.DataFrame:
        own = [fit.parameters for fit in self.fits]
        classes = self.fits[0].classes
        shares = pooled_table([one[:classes] for one in own], PROBABILITY, 0.95)
        rest = self._pooled(parameter_targets(self.fits[0]), 0.95).dropna(subset="estimate")
        table = pd.concat([shares, rest], ignore_index=True)
        return table.assign(p=table["p"].where(own[0]["p"].notna()), shared=own[0]["shared"])

    @property
    def parameters(self) -> pd.DataFrame:
        return self._parameters.copy()

    @property
    def coefficients(self) -> pd.DataFrame:
        keys = self.fits[0].coefficients.filter(["outcome", "class", "term"])
        return keys.merge(self._parameters.query("part in ('curve', 'common')").drop(columns="part"))

    @property
    def membership(self) -> pd.DataFrame:
        keys = self.fits[0].membership[["class", "term"]]
        table = self._parameters.query("part == 'membership'").drop(
            columns=["outcome", "part", "shared"], errors="ignore"
        )
        return with_ratios(keys.merge(table), "odds_ratio")

    @property
    def proportions(self) -> pd.Series:
        return pd.concat([fit.proportions for fit in self.fits], axis=1).mean(axis=1).rename("proportion")

    @property
    def posterior(self) -> pd.DataFrame:
        """The mean over the imputations."""
        return pd.concat([fit.posterior for fit in self.fits]).groupby(level=0).mean()

    @property
    def assignments(self) -> pd.Series:
        return self.posterior.idxmax(axis=1).rename("class")

    @property
    def imputations(self) -> pd.DataFrame:
        """Each one's fit statistics, and the similarity of its least similar class to the first imputation's."""
        rows = [
            (fit.loglik, fit.bic, fit.entropy, _similarity(self.fits[0], fit).diagonal().min()) for fit in self.fits
        ]
        table = pd.DataFrame(rows, columns=["loglik", "bic", "entropy", "similarity"])
        return table.set_axis(pd.RangeIndex(1, len(rows) + 1, name="imputation")).reset_index()

    def curves(
        self,
        times: ArrayLike | None = None,
        covariates: Mapping[str, Any] | None = None,
        *,
        level: float = 0.95,
        marginal: bool = False,
    ) -> pd.DataFrame:
        require_level(level)
        return self._pooled(curve_targets(self.fits[0], times, covariates, marginal=marginal), level).drop(columns="p")

    def relabel(
        self, names: Names | None = None, *, order: Sequence[Hashable] | None = None, reference: Hashable | None = None
    ) -> "Pooled":
        return Pooled.of([fit.relabel(names, order=order, reference=reference) for fit in self.fits], self.data)

    def predictors(self, formula: str, **options: Any) -> Predictors:
        return pool_predictors(self.fits, self.data, formula, options)

    def distal(self, outcome: str, **options: Any) -> Distal:
        return pool_distal(self.fits, self.data, outcome, options)

    def baseline(self, variables: str | Sequence[str], *, method: str = "bch") -> Baseline:
        return pool_baseline(
            [fit.baseline(variables, own, method=method) for fit, own in zip(self.fits, self.data, strict=True)]
        )

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"parameters": self.parameters, "imputations": self.imputations}

    def _shown(self) -> Iterator[tuple[str, pd.DataFrame]]:
        yield "Parameters", self.parameters.drop(columns="df")
        yield "Imputations", self.imputations

    def _pooled(self, targets: Targets, level: float) -> pd.DataFrame:
        each = [intervals(fit.uncertainty, partial(targets.describe, fit.mixture)) for fit in self.fits]
        first = self.fits[0].mixture
        tables = [
            pool(np.array([one.estimate for one in found]), np.array([one.se for one in found]), quantity.scale, level)
            for quantity, *found in zip(targets.describe(first, first.theta[None]), *each, strict=True)
        ]
        return targets.keys.join(pd.concat(tables, ignore_index=True))


def fit_imputed(
    model: Specification,
    data: object,
    classes: int,
    *,
    imputation: str | None = None,
    seed: int = 0,
    starts: int | None = None,
    se: Errors = "robust",
) -> Pooled:
    """Fit `model` to each imputed data set, align the classes, and pool by Rubin's rules.

    Args:
        model: As for `Model.fit`, like `classes`, `seed`, `starts` and `se`.
        data: A list of completed data sets, or one table in which they are stacked.
        imputation: In a stacked table, the column that numbers them. An incomplete set numbered 0 is the original,
            as mice, Stata and SPSS write it, and is left out.
    """
    frames = _imputations(model, data, imputation)
    first = model.fit(frames[0], classes, seed=seed, starts=starts, se=se)
    others = []
    for number, frame in enumerate(frames[1:], 2):
        try:
            others.append(_aligned(first, _refit(first, frame, Effort.of(starts))))
        except TrajmixError as error:
            raise TrajmixError(f"In imputation {number}: {error}") from None
    return Pooled.of([first, *others], frames)


def _imputations(model: Specification, data: object, imputation: str | None) -> list[pd.DataFrame]:
    if imputation is not None:
        stacked = as_frame(data)
        column = stacked[find_column(stacked, imputation)]
        if column.hasnans:
            raise TrajmixError(f'"{imputation}" is missing on some rows. Number the imputation of every row.')
        sets = {number: own.drop(columns=column.name) for number, own in stacked.groupby(column)}
        gaps = {number: int(own.count().sum()) for number, own in sets.items()}
        frames = [own for number, own in sets.items() if number not in (0, "0") or gaps[number] == max(gaps.values())]
    elif isinstance(data, list | tuple):
        frames = [
            as_frame(one, id=model.id, time=model.outcomes[0].time, outcome=model.outcomes[0].outcome) for one in data
        ]
    else:
        raise TrajmixError("Give a list of imputed data sets, or name the column that numbers them with imputation=.")
    if len(frames) < 2:
        raise TrajmixError(
            f"Pooling needs at least two imputations, and there are {len(frames)}. Use Model.fit for one."
        )
    return frames


def _refit(first: Fit, frame: pd.DataFrame, effort: Effort) -> Fit:
    """With the first imputation's knots, centres and levels, or the coefficients would not mean the same."""
    own, mixture, seed = first.model.sample(frame), first.mixture, first.search.seed
    if not own.panel.ids.sort_values().equals(first.sample.panel.ids.sort_values()):
        raise TrajmixError("its subjects are not those of the first. Give completed copies of one data set.")
    coded = mixture.encoding.encode(own.panel)
    problem = replace(coded, weights=own.problem.weights, known=own.problem.known)
    start = mixture.tying.local(mixture.theta[None])[:, :, None]
    solution = Search(problem, seed).best(first.classes, effort, start)
    return Fit.of(replace(own, encoding=mixture.encoding, problem=problem), solution, seed=seed, se=first.se)


def _similarity(first: Fit, other: Fit) -> Any:
    """(K, K): the cosines between the two fits' posterior probabilities."""
    weights = np.sqrt(first.sample.problem.weights_or_ones[0][first.sample.panel.by_id])
    one, two = (fit.posterior.to_numpy().T * weights for fit in (first, other))
    return one @ two.T / np.outer(np.linalg.norm(one, axis=1), np.linalg.norm(two, axis=1)).clip(1e-300)


def _aligned(first: Fit, other: Fit) -> Fit:
    def form(fit: Fit) -> Any:
        """(K, terms): which terms each class's curve lacks."""
        described = fit.mixture.describe(fit.mixture.theta[None])
        return np.isnan([one.value[:, 0] for _, one in described if one.part == "curve"]).T

    unlike = (form(first)[:, None] != form(other)).any(axis=2)
    order = tuple(
        other.mixture.order[place] for place in best_order(_similarity(first, other) - first.classes * unlike)
    )
    return other.with_mixture(replace(other.mixture, order=order, labels=first.mixture.labels))


def _notes(fits: Sequence[Fit]) -> Iterator[str]:
    for number, fit in enumerate(fits, 1):
        yield from (f"Imputation {number}: {flag.message}" for flag in fit.flags if flag.degenerate)
        if (similarity := _similarity(fits[0], fit).diagonal()).min() < ALIKE:
            yield (
                f"Imputation {number} has no close match for class {fit.mixture.labels[similarity.argmin()]}, so its "
                "pooled estimates mix different classes. Use fewer classes."
            )
