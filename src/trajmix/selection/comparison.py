"""How the number of classes, and who is in them, move from one model to another."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trajmix.arguments import require_count
from trajmix.arrays import Array
from trajmix.errors import TrajmixError
from trajmix.model.fit import Fit
from trajmix.selection.exploration import Key
from trajmix.selection.lrt import bootstrap_test, lmr_test
from trajmix.selection.rule import BIC

if TYPE_CHECKING:
    from trajmix.selection.selection import Selection


def structures(selection: "Selection") -> pd.DataFrame:
    exploration, rows = selection.exploration, []
    for key in exploration.standings():
        candidate, by_bic = exploration.plan.candidates[key.candidate], exploration.best(BIC, [key.candidate])
        rows.append(
            {
                "model": candidate.label,
                "curve": candidate.curve,
                "structure": candidate.structure,
                "classes": key.classes,
                "at_edge": key.classes > 1 and exploration.at_edge(key),
                "score": exploration.score(key),
                "bic_classes": (by_bic or key).classes,
                "agreement": adjusted_rand(crosstab(selection.rebuild(key), selection.best, "").to_numpy(float)),
            }
        )
    return pd.DataFrame(rows)


def class_tests(selection: "Selection", draws: int, seed: int) -> pd.DataFrame:
    require_count("bootstrap", draws, 0)
    best = selection.key.classes
    rows = [_tests(selection, classes, draws, seed) for classes in (best, best + 1) if classes > 1]
    p_values = ["vlmr_p", "adjusted_p", "vuong_p", *["bootstrap_p"] * (draws > 0)]
    table = pd.DataFrame(rows, columns=["classes", "against", "statistic", "df", *p_values, "note"])
    table.attrs = {"bootstrap": draws, "seed": seed}
    return table


def _tests(selection: "Selection", classes: int, draws: int, seed: int) -> dict[str, Any]:
    """`vlmr_p` and `adjusted_p` are Mplus's variant. The note says why a test does not apply."""
    row: dict[str, Any] = {"classes": classes, "against": classes - 1, "note": ""}
    keys, workers = [Key(selection.key.candidate, count) for count in (classes - 1, classes)], selection.workers
    if absent := [key.classes for key in keys if key not in selection.exploration.found]:
        return row | {"note": f"The table has no {absent[0]}-class fit of the recommended model."}
    smaller, larger = map(selection.fit_at, keys)
    try:
        mplus, vuong = lmr_test(smaller, larger, variant="mplus"), lmr_test(smaller, larger, variant="vuong")
        row |= {"statistic": mplus.statistic, "df": mplus.df, "vlmr_p": mplus.p, "adjusted_p": mplus.adjusted_p}
        row["vuong_p"] = vuong.p
        if draws:
            row["bootstrap_p"] = bootstrap_test(
                smaller, larger, draws=draws, seed=seed, n_jobs=workers.n_jobs, scheduler=workers.scheduler
            ).p
    except TrajmixError as error:
        row["note"] = str(error)
    return row


def crosstab(rows: Fit, columns: Fit, name: str) -> pd.DataFrame:
    """Numbers of subjects, by their most probable class in each fit."""
    ids = columns.sample.panel.ids
    first, second = rows.assignments.reindex(ids), columns.assignments.reindex(ids)
    if first.isna().any():
        raise TrajmixError("The fits are of different subjects. Fit both to the same data.")
    cells = rows.mixture.index.get_indexer(pd.Index(first)) * columns.classes
    cells += columns.mixture.index.get_indexer(pd.Index(second))
    counts = np.bincount(cells, columns.sample.copies, rows.classes * columns.classes).reshape(rows.classes, -1)
    return pd.DataFrame(
        counts.astype(int), rows.mixture.index.rename(name), columns.mixture.index.rename("recommended class")
    )


def adjusted_rand(counts: Array) -> float:
    """Hubert and Arabie's index of a cross-table: 1 for the same partition, and 0 for the agreement of chance."""

    def pairs(sizes: Array) -> float:
        return float((sizes * (sizes - 1)).sum() / 2)

    first, second = pairs(counts.sum(axis=1)), pairs(counts.sum(axis=0))
    chance, most = first * second / pairs(counts.sum()), (first + second) / 2
    return 1.0 if np.isclose(most, chance, rtol=1e-12) else (pairs(counts) - chance) / (most - chance)
