"""The numbers behind the plots that compare fits."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from trajmix.arguments import require_choice
from trajmix.errors import TrajmixError
from trajmix.model.fit import Fit
from trajmix.report import fit_data
from trajmix.selection.selection import Selection

CRITERIA = {
    **{name: name.upper() for name in ("bic", "abic", "aic", "caic", "hq", "icl")},
    **{"aicc": "AICc", "score": "Score"},
}
MOST_STRUCTURES = 7

Solutions = Selection | Sequence[Fit]


def criteria(selection: Selection, *, criterion: str = "score") -> pd.DataFrame:
    """The recommended structure, the standard ones and the next best, each with the recommended curve if it was tried.

    The columns are model, curve, structure, classes, value, behind (the lowest eligible value), eligible and
    recommended.
    """
    if not isinstance(selection, Selection):
        raise TrajmixError("This plot compares the fits of a search. Give it the result of tm.select.")
    require_choice("criterion", criterion, tuple(CRITERIA))
    table = selection.table.dropna(subset=criterion).assign(value=lambda own: own[criterion])
    table["behind"] = table["value"] - table.loc[table["eligible"], "value"].min()
    curve = table.loc[table["recommended"], "curve"].item()
    standard = table["model"].isin([one.label for one in selection.exploration.plan.candidates if one.core])
    ranked = table.assign(other=table["curve"] != curve, further=~standard & ~table["recommended"])
    ranked = ranked.sort_values(
        ["recommended", "other", "further", "eligible", "value"], ascending=[False, True, True, False, True]
    )
    own_models = all(one.place is None for one in selection.exploration.plan.candidates)
    models = ranked.drop_duplicates("model" if own_models else "structure")["model"][:MOST_STRUCTURES]
    columns = ["model", "curve", "structure", "classes", "value", "behind", "eligible", "recommended"]
    return pd.concat([table.loc[table["model"] == model, columns] for model in models], ignore_index=True)


def recommended(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of a selection's table in which the recommended model was fitted."""
    return table[table["model"] == table.loc[table["recommended"], "model"].item()].dropna(subset="loglik")


def fits_of(solutions: Solutions, best: Fit | None) -> tuple[list[Fit], Fit]:
    """The fits, and the one whose classes set the colours. `best` takes the place of the fit that it relabels."""
    if isinstance(solutions, Selection):
        fits = [solutions.fit(classes=int(classes)) for classes in recommended(solutions.table)["classes"]]
        best = best or solutions.best
    else:
        fits = list(solutions) if isinstance(solutions, Sequence) else []
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise TrajmixError("This plot compares fits. Give it the result of tm.select, or a list of fits.")
    best = best or fits[-1]
    return [best if np.array_equal(fit.mixture.theta, best.mixture.theta) else fit for fit in fits], best


def aligned(fit: Fit, best: Fit) -> np.ndarray:
    """The posterior (n, K) of `fit`, in the order of `best`'s subjects."""
    where = fit.sample.panel.ids.get_indexer(best.sample.panel.ids)
    if (where < 0).any():
        raise TrajmixError("The fits are of different subjects. Fit them all to the same data.")
    return fit.probabilities[where]


def solutions(fits: Solutions, *, best: Fit | None = None, outcome: str | None = None) -> pd.DataFrame:
    """Each fit's curves: solution (from 1), classes, class, share, time and estimate.

    Categories are scored 1, 2, 3 and so on.
    """
    parts = []
    for number, fit in enumerate(fits_of(fits, best)[0], 1):
        table = fit_data.trajectories(fit, outcome=outcome or fit.model.outcomes[0].outcome, level=None, observed=False)
        if "category" in table:
            table["estimate"] *= pd.factorize(table["category"])[0] + 1
        table = table.groupby(["class", "time"], sort=False)["estimate"].sum().reset_index()
        table.insert(1, "share", table["class"].map(fit.proportions))
        parts.append(pd.DataFrame({"solution": number, "classes": fit.classes}, table.index).join(table))
    return pd.concat(parts, ignore_index=True)


def movement(fits: Solutions, *, best: Fit | None = None) -> pd.DataFrame:
    """The subjects who go from a class of one fit to a class of the next: solution, from, to, class and subjects.

    `class` is theirs in the recommended fit, and `solution` numbers the first of the two fits from 1.
    """
    each, best = fits_of(fits, best)
    if len(each) < 2:
        raise TrajmixError("Subjects move between two fits or more, and there is only one.")
    assigned, own = [aligned(fit, best).argmax(axis=1) for fit in each], best.probabilities.argmax(axis=1)
    parts = []
    for number, (pair, places) in enumerate(zip(pairwise(each), pairwise(assigned), strict=True), 1):
        shape = (pair[0].classes, pair[1].classes, best.classes)
        counts = np.bincount(np.ravel_multi_index((*places, own), shape), best.sample.copies, np.prod(shape))
        labels = [fit.mixture.index for fit in (*pair, best)]
        keys = pd.MultiIndex.from_product(labels, names=["from", "to", "class"]).to_frame(index=False)
        keys.insert(0, "solution", number)
        parts.append(keys.assign(subjects=counts.astype(int))[counts > 0])
    return pd.concat(parts, ignore_index=True)
