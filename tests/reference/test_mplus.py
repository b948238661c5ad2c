"""Mplus's classification tables and TECH11, from outputs whose data cannot be shipped with the project."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trajmix as tm

REFERENCE = Path(__file__).parents[3] / "shared" / "reference"
PAIRS = [
    "pisa_diag_shared_k2",
    "pisa_diag_shared_k3",
    "pisa_unstructured_class_k2",
    "symptoms_gbtm_k3",
    "symptoms_gbtm_k4",
]
OTHERS = ["symptoms_gbtm_k2", "symptoms_lcga_orders221_k3", "cheating_lca_r3step_k2", "ex8_9_lcga_binary_k2"]

pytestmark = pytest.mark.skipif(not REFERENCE.exists(), reason="the Mplus reference outputs are not beside the project")


@cache
def fitted(name):
    case = json.loads((REFERENCE / "cases" / f"{name}.json").read_text())
    return case, tm.Model(**case["model"]).fit(pd.read_csv(REFERENCE / "data" / case["data"]), case["classes"])


@pytest.mark.parametrize("name", PAIRS)
def test_lmr_matches_mplus(name):
    case, larger = fitted(f"mplus_{name}")
    printed, smaller = case["peer_output"], fitted(case["peer_output"]["h0_case"])[1]
    for variant, wanted in ("mplus", printed["vlmr"]), ("vuong", printed["recomputed_vlmr_vuong_formula"]):
        test = tm.lmr_test(smaller, larger, variant)
        assert (test.mean, test.sd) == pytest.approx((wanted["mean"], wanted["sd"]), abs=0.02)
        assert (test.p, test.adjusted_p) == pytest.approx((wanted["p"], wanted["adjusted_p"]), abs=2e-4)
        for figure in "statistic", "adjusted_statistic", "df":
            assert getattr(test, figure) == pytest.approx(printed["vlmr"][figure], abs=0.003)


@pytest.mark.parametrize("name", PAIRS + OTHERS)
def test_classification_matches_mplus(name):
    case, fit = fitted(f"mplus_{name}")
    ranks = np.argsort(np.argsort(case["expected"]["proportions"]))
    found = fit.relabel(order=list(fit.proportions.sort_values().index[ranks])).classification()
    printed = case["peer_output"]
    assert found.table["assigned"].tolist() == printed["modal_counts"]
    np.testing.assert_allclose(found.average_posterior, printed["average_posterior"], atol=0.001)
    np.testing.assert_allclose(found.probabilities, printed["classification_probabilities"], atol=0.001)
    np.testing.assert_allclose(found.logits, printed["classification_logits"], atol=0.01)
