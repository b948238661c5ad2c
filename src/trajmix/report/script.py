"""A Python script that makes the same report again. Users' text enters it only through `repr`."""

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields
from typing import Any

import numpy as np

from trajmix import __version__
from trajmix.families.family import Family
from trajmix.model.analysis import Analysis
from trajmix.model.baseline import Baseline
from trajmix.model.distal import Distal
from trajmix.model.fit import Fit
from trajmix.model.predictors import Predictors
from trajmix.model.specification import Specification
from trajmix.report.run import Run

WIDTH = 80
FOLDER = "reproduced"


class Name(str):
    """A piece of the script itself, rather than a value."""


DATA = Name("data")


def source(value: Any) -> str:
    """An expression that gives `value`."""
    if isinstance(value, Name):
        return value
    if isinstance(value, Specification | Family):
        return _constructor(value)
    if isinstance(value, np.generic | np.ndarray):
        return source(value.tolist())
    if isinstance(value, Mapping):
        return _enclosed("{", [f"{source(key)}: {source(item)}" for key, item in value.items()], "}")
    if isinstance(value, list | tuple):
        return _enclosed("[", list(map(source, value)), "]")
    if isinstance(value, float) and not np.isfinite(value):
        return f'float("{value}")'
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and not set(value) & set("\"'") else text


def call(function: str, *arguments: Any, **keywords: Any) -> Name:
    """Keywords that are None are left out."""
    named = [f"{name}={source(value)}" for name, value in keywords.items() if value is not None]
    return Name(_enclosed(f"{function}(", [*map(source, arguments), *named], ")"))


def _enclosed(opening: str, items: list[str], closing: str) -> str:
    line = f"{opening}{', '.join(items)}{closing}"
    if len(line) <= WIDTH - 12 and "\n" not in line:
        return line
    return "\n    ".join([opening, *(item.replace("\n", "\n    ") + "," for item in items)]) + f"\n{closing}"


def _constructor(value: Specification | Family) -> str:
    given = {one.name: getattr(value, one.name) for one in fields(value) if one.init and one.name != "sizes"}
    defaults = {one.name: one.default for one in fields(value) if one.default is not MISSING}
    first = [given.pop(name) for name in ("formula", "models") if name in given]
    changed = {name: own for name, own in given.items() if name not in defaults or own != defaults[name]}
    return call(f"tm.{'families.' * isinstance(value, Family)}{type(value).__name__}", *first, **changed)


def script(run: Run) -> str:
    heading = f'"""Repeats an analysis by trajmix {__version__}, and writes its report to the folder "{FOLDER}"."""'
    found = f'print(f"Log-likelihood {{fit.loglik:.3f}}; the first run had {run.fit.loglik:.3f}.")'
    return "\n\n".join([heading, *_data(run), "\n".join([*_fit(run), found]), _report(run)]) + "\n"


def _data(run: Run) -> Iterator[str]:
    origin, model = run.origin, run.outcomes[0].model
    if origin is not None:
        file = [] if origin.file is None else [origin.file]
        yield "import trajmix as tm"
        yield f"data = {call(f'tm.{origin.loader}', *file, **origin.arguments)}"
        return
    yield "import sys\n\nimport trajmix as tm"
    yield (
        'if len(sys.argv) != 2:\n    sys.exit("Name the data file: one row for each visit, as it was analysed.")\n'
        f"data = {call('tm.read', Name('sys.argv[1]'), id=run.fit.model.id, time=model.time, duplicates='keep')}"
    )


def _fit(run: Run) -> Iterator[str]:
    fit = run.fit
    if run.selection is not None:
        yield f"selection = {call('tm.select', DATA, **run.selection.arguments)}"
        yield "fit = selection.best"
    else:
        classes, se = getattr(fit.model, "sizes", fit.classes), None if fit.se == "robust" else fit.se
        yield f"model = {source(fit.model)}"
        yield f"fit = {call('model.fit', DATA, classes=classes, seed=run.seed, starts=fit.search.asked, se=se)}"
    if changes := _relabelling(fit):
        yield f"fit = {call('fit.relabel', **changes)}"


def _relabelling(fit: Fit) -> dict[str, Any]:
    """What turns the classes as they were first numbered into the fit's."""
    now, first = fit.mixture, fit.first_numbering
    order = [first.labels[first.order.index(own)] for own in now.order]
    if (tuple(order), now.labels, now.reference) == (first.labels, first.labels, first.reference):
        return {}
    return {"order": order, "names": list(now.labels), "reference": now.labels[now.reference]}


def _report(run: Run) -> str:
    steps = [step for result in run.include if (step := _step(result)) is not None]
    skipped = "# Some of the report's further analyses are not repeated here.\n" * (len(steps) < len(run.include))
    relabelled = run.selection is not None and bool(_relabelling(run.fit))
    return skipped + call(
        "tm.report",
        Name("fit" if run.selection is None else "selection"),
        FOLDER,
        fit=Name("fit") if relabelled else None,
        include=steps or None,
        bootstrap=run.bootstrap or None,
        stability=run.stability or None,
        null_check=run.null_check or None,
        subject_level=None if run.subject_level else False,
        title=run.title,
        figures=None if list(run.figures) == ["png"] else run.figures,
    )


def _step(result: Analysis) -> Name | None:
    if isinstance(result, Baseline):
        return call("fit.baseline", result.table["variable"].unique().tolist(), DATA, method=result.method)
    if not isinstance(result, Predictors | Distal):
        return None
    shared = {"method": result.method, "se": result.se, "level": None if result.level == 0.95 else result.level}
    if isinstance(result, Predictors):
        return call("fit.predictors", result.formula, DATA, reference=result.reference, **shared)
    times = result.means["time"].unique().tolist() if "time" in result.means else None
    own = {name: getattr(result, name) for name in ("kind", "adjust", "event", "exposure")}
    return call("fit.distal", result.outcome, DATA, **own, times=times, **shared)
