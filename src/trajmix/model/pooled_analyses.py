"""Predictors, later outcomes and baseline characteristics, pooled over imputations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from trajmix.errors import TrajmixError
from trajmix.inference.later_step import NoSolution
from trajmix.inference.pooling import pool, pooled_test
from trajmix.inference.wald import holm, with_ratios
from trajmix.model.analysis import Analysis
from trajmix.model.baseline import Baseline
from trajmix.model.distal import NO_BCH, Distal, distal, effects
from trajmix.model.fit import Fit
from trajmix.model.later_outcomes import KINDS
from trajmix.model.predictors import Predictors, predictors, tests_table
from trajmix.quantity import LINEAR, PROBABILITY, Scale

Result = TypeVar("Result", bound=Analysis)


def pooled_table(tables: Sequence[pd.DataFrame], scale: Scale, level: float) -> pd.DataFrame:
    """The columns before `estimate` name the rows, and must agree."""
    keys = [table.iloc[:, : list(table).index("estimate")].reset_index(drop=True) for table in tables]
    if not all(own.equals(keys[0]) for own in keys):
        raise TrajmixError("A category is absent from some imputations, so they cannot be pooled. Merge rare ones.")
    estimates, errors = (np.array([table[name] for table in tables], float) for name in ("estimate", "se"))
    found = keys[0].join(pool(estimates, errors, scale, level))
    return found if "p" in tables[0] else found.drop(columns="p")


def _merged(results: Sequence[Result], **tables: Any) -> Result:
    notes = tuple(dict.fromkeys(note for result in results for note in result.notes))
    return replace(
        results[0], title=f"{results[0].title}, pooled over {len(results)} imputations", notes=notes, **tables
    )


def pool_predictors(
    fits: Sequence[Fit], data: Sequence[pd.DataFrame], formula: str, options: Mapping[str, Any]
) -> Predictors:
    first, level = predictors(fits[0], formula, data[0], **options), options.get("level", 0.95)
    others = zip(fits[1:], data[1:], strict=True)
    each = [first, *(predictors(fit, formula, own, **options, terms=first.terms) for fit, own in others)]
    return _merged(
        each,
        coefficients=with_ratios(pooled_table([one.coefficients for one in each], LINEAR, level), "odds_ratio"),
        naive=with_ratios(pooled_table([one.naive for one in each], LINEAR, level), "odds_ratio"),
        tests=tests_table({term: pooled_test([one.hypotheses[term] for one in each]) for term in first.hypotheses}),
        predict=lambda at: pooled_table([one.predict(at) for one in each], PROBABILITY, level),
    )


def pool_distal(fits: Sequence[Fit], data: Sequence[pd.DataFrame], outcome: str, options: Mapping[str, Any]) -> Distal:
    try:
        return _pool_distal(fits, data, outcome, options)
    except NoSolution:
        if options.get("method"):
            raise
    # BCH can suit the first imputation and fail in a later one, and all must use one method.
    found = _pool_distal(fits, data, outcome, {**options, "method": "ml"})
    return replace(found, notes=(f"{NO_BCH}, so ML is used.", *found.notes))


def _pool_distal(fits: Sequence[Fit], data: Sequence[pd.DataFrame], outcome: str, options: Mapping[str, Any]) -> Distal:
    first, level = distal(fits[0], outcome, data[0], **options), options.get("level", 0.95)
    same = {**options, "terms": first.terms, "kind": first.kind, "method": first.method}
    same |= {"times": first.means["time"].unique()} if first.event else {}
    each = [first, *(distal(fit, outcome, own, **same) for fit, own in zip(fits[1:], data[1:], strict=True))]
    return replace(_pooled_distal(each, level), naive=_pooled_distal([one.naive or one for one in each], level))


def _pooled_distal(each: Sequence[Distal], level: float) -> Distal:
    kind, pairwise = each[0].kind, pooled_table([one.pairwise for one in each], LINEAR, level)
    return _merged(
        each,
        means=pooled_table([one.means for one in each], KINDS[kind].scale, level),
        test=pooled_test([one.hypothesis for one in each]),
        pairwise=effects(pairwise.assign(p_holm=holm(pairwise["p"].to_numpy())), kind),
        coefficients=effects(pooled_table([one.coefficients for one in each], LINEAR, level), kind),
    )


def pool_baseline(each: Sequence[Baseline]) -> Baseline:
    pooled, first = pooled_table([one.table for one in each], LINEAR, 0.95), each[0]
    p = {name: pooled_test([one.hypotheses[name] for one in each]).p for name in first.hypotheses}
    sd = np.sqrt(np.mean([one.table["sd"] ** 2 for one in each], axis=0))
    return _merged(
        each, table=first.table.assign(estimate=pooled["estimate"], se=pooled["se"], sd=sd, p=pooled["variable"].map(p))
    )
