"""Every fit that was tried, as one table."""

from typing import Any

import numpy as np
import pandas as pd

from trajmix.selection.exploration import Exploration, Key

NUMBERS = (
    *("loglik", "parameters", "score", "aic", "aicc", "caic", "bic", "bic_observations", "abic", "hq", "icl"),
    *("entropy", "smallest_class", "min_appa", "min_occ", "log_bayes_factor", "starts", "replications"),
)
COLUMNS = (
    *("model", "method", "curve", "structure", "classes", *NUMBERS),
    *("search", "subjects", "flags", "eligible", "recommended", "error"),
)
COUNTS = ("parameters", "starts", "replications", "subjects")


def tried(exploration: Exploration) -> list[Key]:
    """The table's rows, in order."""
    return sorted({*exploration.found, *exploration.errors})


def table_of(exploration: Exploration, best: Key) -> pd.DataFrame:
    rows = [
        _names(exploration, key) | _results(exploration, key) | {"recommended": key == best}
        for key in tried(exploration)
    ]
    return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(COUNTS, "Int64"))


def _names(exploration: Exploration, key: Key) -> dict[str, Any]:
    candidate = exploration.plan.candidates[key.candidate]
    return {
        "model": candidate.label,
        "method": candidate.method,
        "curve": candidate.curve,
        "structure": candidate.structure,
        "classes": key.classes,
        "error": exploration.errors.get(key, ""),
    }


def _results(exploration: Exploration, key: Key) -> dict[str, Any]:
    if key not in exploration.found:
        return {"search": "", "flags": "failed", "eligible": False}
    found, smaller = exploration.found[key], exploration.found.get(Key(key.candidate, key.classes - 1))
    measures, rule = found.measures, exploration.rule
    return {
        **measures.criteria,
        **found.statistics,
        "loglik": measures.loglik,
        "parameters": measures.parameters,
        "score": rule.score(measures),
        "smallest_class": min(measures.shares),
        "log_bayes_factor": (smaller.measures.criteria["bic"] - measures.criteria["bic"]) / 2 if smaller else np.nan,
        "search": "thorough" if found.thorough or key.classes == 1 else "quick",
        "subjects": measures.subjects,
        "flags": ", ".join([*found.flags, *["stray class"] * bool(measures.stray_classes)]),
        "eligible": rule.admits(measures),
    }
