"""`select`: from the user's arguments to a plan, and from the plan to a `Selection`."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import fields
from numbers import Integral
from typing import Any, get_args

import pandas as pd

from trajmix.arguments import require_choice, require_count
from trajmix.data.columns import long_columns
from trajmix.data.formula import columns_of, outcome_values, quote, split_outcome
from trajmix.data.frames import as_frame, matching_columns, quoted
from trajmix.data.limits import MAX_CLASSES
from trajmix.data.panel import Panel
from trajmix.errors import TrajmixError
from trajmix.families.family import Family
from trajmix.inference.uncertainty import Errors
from trajmix.model.model import Model
from trajmix.model.sample import sample_on
from trajmix.model.specification import Specification
from trajmix.parallel import Workers
from trajmix.selection.candidates import Candidate, default_candidates, own_candidates, shared_panel
from trajmix.selection.exploration import Exploration, Plan
from trajmix.selection.rule import Rule
from trajmix.selection.selection import Selection
from trajmix.selection.suitability import Advice, advise
from trajmix.selection.walk import explore


def select(
    data: object,
    *,
    outcome: str | None = None,
    id: str | None = None,
    time: str | None = None,
    curve: str | Sequence[str] | None = None,
    family: str | Family | None = None,
    models: Sequence[Specification] | None = None,
    classes: int | Iterable[int] | None = None,
    criterion: str = "default",
    min_share: float | None = None,
    exhaustive: bool = False,
    seed: int = 0,
    se: Errors = "robust",
    n_jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Selection:
    """Choose the number of classes, the curve and the within-subject covariance together.

    Args:
        data: Long data, with one row for each visit. It is never changed.
        outcome: The outcome's column, or an expression such as "log(crp)".
        id: The column that identifies subjects.
        time: The column of visit times.
        curve: Terms such as "1 + year", or a list of alternatives. By default, those that the visits can support.
        family: The outcome's distribution. By default, the one that suits its values.
        models: Your own candidates, in place of the arguments above.
        classes: The numbers of classes to try. By default from 1 up, while the best is at the edge.
        criterion: "default", or one of "aic", "aicc", "bic", "caic", "abic", "hq" and "icl".
        min_share: Recommend no fit with a class smaller than this share of the subjects.
        exhaustive: Fit every default candidate, not only the neighbours of the leading ones.
        seed: Seeds the random starts.
        se: "robust" for sandwich standard errors, or "observed" for the observed information.
        n_jobs: The most cores to use; by default all. The result does not depend on it.
        scheduler: The address of a Dask scheduler, to use in place of this machine's cores.
        progress: Whether to draw progress bars. By default, only in a terminal or a notebook.
        **options: Further arguments of `Model` for every candidate, such as `common`, `membership`, `wave` and
            `weights`. Giving `correlation` or `random`, or `variance` or `by_class`, fixes that part of the search.
    """
    require_count("seed", seed, 0)
    require_choice("se", se, get_args(Errors))
    rule, workers, counts = Rule(criterion, min_share), Workers(n_jobs, scheduler, progress), _class_counts(classes)
    if models is not None:
        models = list(models) if isinstance(models, Iterable) else [models]
    described = {"outcome": outcome, "id": id, "time": time, "curve": curve, "family": family, **options}
    described = {name: value for name, value in described.items() if value is not None}
    settings = {"models": models, "classes": counts, "min_share": min_share, "criterion": criterion, "seed": seed}
    arguments = _without_defaults({**described, **settings, "exhaustive": exhaustive, "se": se})
    candidates, panel, notes = _defaults(data, described) if models is None else _own(data, models, described)
    if se == "observed" and (candidates[0].model.weights or candidates[0].model.cluster):
        raise TrajmixError('With sampling weights or clusters, only the sandwich is valid. Use se="robust".')
    exploration = Exploration(Plan(tuple(candidates), counts, rule, seed, exhaustive), panel)
    try:
        explore(exploration, workers)
    except KeyboardInterrupt:
        if exploration.best() is None:
            raise
        warnings.warn("The search was interrupted. The selection holds only the fits that had finished.", stacklevel=2)
        return Selection(exploration, workers, se, arguments, notes, interrupted=True)
    return Selection(exploration, workers, se, arguments, notes)


def _without_defaults(arguments: dict[str, Any]) -> dict[str, Any]:
    defaults = select.__kwdefaults__ or {}
    return {name: value for name, value in arguments.items() if name == "seed" or value != defaults.get(name)}


Prepared = tuple[list[Candidate], Panel, tuple[str, ...]]


def _own(data: object, models: Sequence[Specification], described: dict[str, Any]) -> Prepared:
    if described:
        raise TrajmixError(f"With models=, each model has its own settings. Remove {quoted(described)}, or the models.")
    candidates = own_candidates(models)
    return candidates, shared_panel(data, [one.model for one in candidates]), ()


def _defaults(data: object, described: dict[str, Any]) -> Prepared:
    if missing := [name for name in ("outcome", "id", "time") if not isinstance(described.get(name), str)]:
        raise TrajmixError(f'Name the column of {quoted(missing)}, as in outcome="sbp", id="id", time="year".')
    outcome, curve = described.pop("outcome"), described.pop("curve", ())
    if unknown := set(described) - {field.name for field in fields(Model) if field.name != "formula"}:
        hint = " Covariates go in common=, or in membership= to predict the class." * ("covariates" in unknown)
        raise TrajmixError(f"select has no argument {quoted(sorted(unknown))}. See help(tm.select).{hint}")
    frame = as_frame(data, id=described["id"], time=described["time"], outcome=outcome)
    curves = [curve] if isinstance(curve, str) else list(curve)
    if matching_columns(frame.columns, outcome) or not set(outcome) & set("(~*/+"):
        outcome = quote(outcome)
    elif "~" in outcome:
        outcome, terms = split_outcome(outcome)
        curves.insert(0, terms)
    notes: tuple[str, ...] = ()
    if "family" not in described:
        described["family"], reason = _advice(frame, outcome, described["id"], described["time"])
        if described["family"] != "gaussian" and described.get("correlation", "independent") != "independent":
            raise TrajmixError(
                f"{reason} But that family takes no correlation pattern. Remove correlation=, or set "
                'family="gaussian" (--family) to go ahead regardless.'
            )
        notes = () if reason is None else (f"{reason} Set family= to choose another.",)
    given = [Model(f"{outcome} ~ {terms}", **described) for terms in curves or ["1"]]
    panel = shared_panel(frame, given)
    # The plainest model shows the schedule, and any fault of the data, before anything is fitted.
    plain = given[0].replace(random=None, correlation="independent", nugget=False, variance="constant", by_class=())
    candidates = default_candidates(given[0], sample_on(plain, panel), curves, frozenset(described))
    return candidates, panel, notes


def _advice(frame: pd.DataFrame, outcome: str, id: str, time: str) -> Advice:
    columns = columns_of(outcome)
    checked = long_columns(frame, id=id, time=time, used=columns, numeric=(), outcomes=columns)
    return advise(outcome_values(outcome, checked.dropna(subset=list(columns))).rename(outcome.strip("`")))


def _class_counts(classes: int | Iterable[int] | None) -> tuple[int, ...] | None:
    if classes is None:
        return None
    counts = []
    for count in classes if isinstance(classes, Iterable) and not isinstance(classes, str | Integral) else [classes]:
        require_count("classes", count, 1, MAX_CLASSES)
        counts.append(int(count))
    if not counts:
        raise TrajmixError("classes is empty. Give a number or several, such as range(1, 6).")
    return tuple(sorted(set(counts)))
