"""PROC TRAJ's habit, made systematic: start every class at a cubic, and lower the orders while BIC improves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from trajmix.arguments import require_choice, require_count
from trajmix.data.formula import columns_of
from trajmix.engine.search import THOROUGH, Effort, Search
from trajmix.errors import TrajmixError
from trajmix.inference.matching import match_classes
from trajmix.model.constructors import polynomial
from trajmix.model.fit import Fit
from trajmix.model.model import Model
from trajmix.model.sample import sample_on
from trajmix.selection.carry import carry
from trajmix.selection.rule import CRITERIA

Orders = tuple[int, ...]

HIGHEST = 5  # as in PROC TRAJ
IN_PLACE = Effort(starts=0, finished=1)  # from the fit before alone, so that each class stays the same class


@dataclass(frozen=True, eq=False, repr=False)
class OrderSearch:
    """The p-values of `fit` take no account of the search."""

    fit: Fit
    orders: Orders  # of the classes of `fit`
    log: pd.DataFrame  # every model: step, orders, loglik, parameters, the criterion, p of the dropped term, and kept

    def __repr__(self) -> str:
        return f"Polynomial orders by class: {_text(self.orders)}\n{self.log.to_string(index=False)}"


def search_orders(fit: Fit, *, highest: int = 3, criterion: str = "bic") -> OrderSearch:
    """Find a polynomial order for each class, keeping the fit's number of classes and its covariance.

    Each step tries lowering each class's order by one, and keeps the best of those if it improves the criterion.

    Args:
        fit: A fit whose curves depend on time alone.
        highest: The order at which every class starts, if the visits can support it.
        criterion: "aic", "aicc", "bic", "caic", "abic" or "hq".
    """
    require_count("highest", highest, 0, HIGHEST)
    require_choice("criterion", criterion, tuple(name for name in CRITERIA if name not in ("default", "icl")))
    times = len(np.unique(fit.sample.problem.observations[0].time))
    orders = (min(highest, times - 1),) * fit.classes
    current, step = _refit(fit, orders, THOROUGH), 0
    log = [_row(step, orders, current, criterion) | {"kept": True}]
    while lower := [(*orders[:k], order - 1, *orders[k + 1 :]) for k, order in enumerate(orders) if order]:
        trials, step = {own: _refit(current, own, IN_PLACE) for own in lower}, step + 1
        proper = {own: trial.criterion(criterion) for own, trial in trials.items() if _follows(trial, current, own)}
        best = min(proper, key=proper.__getitem__, default=None)
        kept = best if best is not None and proper[best] < current.criterion(criterion) else None
        log += [_row(step, own, trial, criterion, current) | {"kept": own == kept} for own, trial in trials.items()]
        if kept is None:
            break
        orders, current = kept, trials[kept]
    final = _refit(current, orders, THOROUGH)
    if final.loglik > current.loglik + 0.01:
        log.append(_row(step + 1, orders, final, criterion) | {"kept": True})
    return OrderSearch(final, orders, pd.DataFrame(log))


def _follows(trial: Fit, current: Fit, orders: Orders) -> bool:
    """Whether it is a proper solution in which classes have not traded places to get a higher order back."""
    places = match_classes(current.probabilities, trial.probabilities)
    return not trial.degenerate and tuple(orders[place] for place in places) == orders


def _refit(fit: Fit, orders: Orders, effort: Effort) -> Fit:
    """From the solution of `fit`, with its classes taking the orders in turn."""
    model = _with_orders(fit, orders)
    sample = sample_on(model, fit.sample.panel)
    sample.require_room_for(fit.classes)
    local = fit.mixture.tying.local(fit.mixture.theta[None])[list(fit.mixture.order)]
    given = carry(local, fit.sample.problem, sample.problem)[:, :, None] if fit.classes > 1 else None
    solution = Search(sample.problem, fit.search.seed).best(fit.classes, THOROUGH if given is None else effort, given)
    return Fit.of(sample, solution, seed=fit.search.seed, se=fit.se)


def _with_orders(fit: Fit, orders: Orders) -> Model:
    model = fit.model
    if not isinstance(model, Model) or any(set(columns_of(curve)) - {model.time} for curve in model.curves):
        raise TrajmixError(
            "The search over orders needs one outcome, and curves of time alone. Move covariates to common=."
        )
    return model.replace(formula=[f"{model.outcome} ~ {polynomial(model.time, order)}" for order in orders])


def _row(step: int, orders: Orders, fit: Fit, criterion: str, before: Fit | None = None) -> dict[str, Any]:
    """The likelihood ratio gives the p-value, except under weights or clusters, where it is not chi-square."""
    p = np.nan
    if before is not None and not fit.sample.design.is_complex:
        p = float(chdtrc(before.n_parameters - fit.n_parameters, max(2 * (before.loglik - fit.loglik), 0)))
    scores = {"loglik": fit.loglik, "parameters": fit.n_parameters, criterion: fit.criterion(criterion)}
    return {"step": step, "orders": _text(orders), **scores, "p": p}


def _text(orders: Orders) -> str:
    return " ".join(map(str, orders))
