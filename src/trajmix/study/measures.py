"""Performance measures with their Monte Carlo standard errors (`mcse`), from the records of a study."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

from trajmix.inference.criteria import criterion
from trajmix.study.replicates import OK, UNCONVERGED

CELL = ["setting", "model"]
ESTIMAND = [*CELL, "part", "term", "class"]
QUARTILES = {"median": 0.5, "q25": 0.25, "q75": 0.75}


def share_error(share: pd.Series, count: pd.Series | int) -> pd.Series:
    return (share * (1 - share) / count) ** 0.5


def winners(fits: pd.DataFrame, name: str, among: Sequence[str]) -> pd.DataFrame:
    """Each replicate's best usable fit by that criterion, in each group of `among`. Ties go to fewer classes."""
    usable = fits.dropna(subset="loglik").sort_values("classes", kind="stable")
    sizes: list[Any] = [usable[column].to_numpy() for column in ("parameters", "n_subjects")]
    value = pd.Series(criterion(name, usable["loglik"], *sizes), usable.index)
    return usable.loc[value.groupby([usable[column] for column in [*among, "replicate"]]).idxmin()]


def shares_selecting(
    fits: pd.DataFrame, criteria: Sequence[str], replicates: int, among: Sequence[str]
) -> pd.DataFrame:
    """Of all replicates, so one with no usable fit counts against every choice."""
    choices = pd.MultiIndex.from_frame(fits[[*CELL, "classes"]].drop_duplicates())
    counts = {name: winners(fits, name, among).value_counts(choices.names).reindex(choices) for name in criteria}
    table = (pd.concat(counts, names=["criterion"]).fillna(0) / replicates).rename("share").reset_index()
    table = _in_order(table)
    return table[[*CELL, "criterion", "classes", "share"]].assign(mcse=share_error(table["share"], replicates))


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    """With the rows of each setting and model together."""
    return table.iloc[np.argsort(table.groupby(CELL, sort=False).ngroup().to_numpy(), kind="stable")]


def _with_one_truth(estimates: pd.DataFrame) -> pd.DataFrame:
    """A term has a truth only if it has one in every replicate, so that all measures rest on the same fits."""
    known = estimates.assign(known=estimates["truth"].notna()).groupby(ESTIMAND)["known"].transform("all")
    return estimates.assign(truth=estimates["truth"].where(known))


def bias(estimates: pd.DataFrame) -> pd.DataFrame:
    estimates = _with_one_truth(estimates)
    error = estimates["estimate"] - estimates["truth"]
    centred = estimates["estimate"] - estimates.groupby(ESTIMAND)["estimate"].transform("mean")
    groups = estimates.assign(squared=error**2, spread=centred**2).groupby(ESTIMAND, sort=False)
    count, sd, rmse = groups.size(), groups["estimate"].std(), groups["squared"].mean() ** 0.5
    truth, mean = groups["truth"].first(), groups["estimate"].mean()
    # Mixtures' estimates have heavy tails, so the errors of SD and RMSE come from the delta method, not normal theory.
    columns = {
        "truth": truth,
        "mean": mean,
        "bias": mean - truth,
        "bias_mcse": sd / count**0.5,
        "sd": sd,
        "sd_mcse": groups["spread"].sem() / (2 * sd),
        "rmse": rmse,
        "rmse_mcse": groups["squared"].sem() / (2 * rmse),
        "fits": count,
    }
    return pd.DataFrame(columns).reset_index()


def coverage(estimates: pd.DataFrame) -> pd.DataFrame:
    """Among the fits that have an interval. Those without one are counted in `no_interval`."""
    tables, known = [], _with_one_truth(estimates).dropna(subset="truth")
    for errors in (name.removeprefix("se_") for name in estimates.columns if name.startswith("se_")):
        groups = known.groupby(ESTIMAND, sort=False)
        covered, se = groups[f"covered_{errors}"], groups[f"se_{errors}"]
        columns = {
            "errors": errors,
            "coverage": covered.mean(),
            "mcse": share_error(covered.mean(), covered.count()),
            "mean_se": se.mean(),
            "sd": groups["estimate"].std(),
            "fits": covered.count(),
            "no_interval": covered.size() - covered.count(),
        }
        tables.append(pd.DataFrame(columns).reset_index())
    return _in_order(pd.concat(tables)) if tables else pd.DataFrame(columns=ESTIMAND)


def assignment(counts: pd.DataFrame) -> pd.DataFrame:
    groups = counts.groupby([*CELL, "assigned", "true"], sort=False)["count"]
    columns = {"mean": groups.mean(), "mean_mcse": groups.sem()}
    for name, level in QUARTILES.items():
        columns |= {name: groups.quantile(level), f"{name}_mcse": groups.apply(quantile_error, level)}
    return pd.DataFrame(columns).reset_index()


def quantile_error(values: pd.Series, level: float) -> float:
    """Maritz and Jarrett's: the standard deviation of that order statistic under resampling, in closed form."""
    count = len(values)
    at_most = 1 - bdtr(round(level * (count - 1)), count, np.arange(count + 1) / count)
    chance, ordered = np.diff(at_most), np.sort(values)
    return float(np.sqrt(chance @ (ordered - chance @ ordered) ** 2))


def classification(fits: pd.DataFrame) -> pd.DataFrame:
    groups = fits.groupby(CELL, sort=False)
    columns: dict[str, pd.Series] = {}
    for name in ("accuracy", "entropy"):
        columns |= {name: groups[name].mean(), f"{name}_mcse": groups[name].sem()}
    return pd.DataFrame(columns | {"fits": groups["accuracy"].count()}).reset_index()


def failures(fits: pd.DataFrame, replicates: int) -> pd.DataFrame:
    """A fit that stopped short of convergence is still used, since its likelihood can only be too low."""
    table = (
        fits[fits["status"] != OK].groupby([*CELL, "classes", "status"], sort=False).size().reset_index(name="count")
    )
    share = table["count"] / replicates
    return table.assign(share=share, mcse=share_error(share, replicates), used=table["status"] == UNCONVERGED)
