"""Fits by other programs on public data. Each case names its program; data/NOTICE credits the data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trajmix as tm

HERE = Path(__file__).parent


def model_of(arguments):
    if isinstance(arguments, list):
        return tm.MultiTrajectory([model_of(one) for one in arguments])
    if isinstance(family := arguments.get("family"), dict):
        arguments["family"] = getattr(tm.families, family.pop("name"))(**family)
    return tm.Model(**arguments)


@pytest.mark.parametrize("path", sorted((HERE / "cases").glob("*.json")), ids=lambda path: path.stem)
def test_default_search_reaches_the_peers_fit(path):
    case = json.loads(path.read_text())
    expected = case["expected"]
    fit = model_of(case["model"]).fit(pd.read_csv(HERE / "data" / case["data"]), case["classes"], se="observed")
    assert fit.loglik == pytest.approx(expected["loglik"], abs=0.02)
    assert (fit.n_subjects, fit.n_parameters) == (expected["n_subjects"], expected["n_parameters"])
    if fit.classes > 1:
        np.testing.assert_allclose(sorted(fit.proportions), sorted(expected["proportions"]), atol=0.004)
        assert fit.entropy == pytest.approx(expected["entropy"], abs=0.004)
    if "coefficients" not in expected:
        return
    their_order = np.argsort(expected.get("proportions", [1]))
    for label, theirs in zip(fit.proportions.sort_values().index, their_order, strict=True):
        wanted = pd.Series(expected["coefficients"][theirs])
        ours = fit.coefficients[fit.coefficients["class"] == label].set_index("term").loc[wanted.index]
        assert (abs(ours["estimate"] - wanted) <= 0.05 * ours["se"] + 0.002 * abs(wanted) + 1e-4).all()
        if "se_observed" in expected:
            np.testing.assert_allclose(ours["se"], pd.Series(expected["se_observed"][theirs]), rtol=0.03, atol=6e-4)
