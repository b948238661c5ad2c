"""Short versions of the papers' studies."""

import tomllib
from pathlib import Path

import pandas as pd
import pytest

import trajmix as tm
from trajmix.study import load, run
from trajmix.study.design import text_of
from trajmix.study.papers import neely_tables

PAPERS = Path(__file__).parents[3] / "shared" / "papers"


@pytest.fixture(scope="module")
def neely():
    design = tomllib.loads(text_of("neely"))
    levels = design["factors"]["generated"]
    design["factors"]["generated"] = {name: levels[name] for name in ("independent", "AR(1) 0.25", "CS 0.50")}
    design["analysis"]["classes"] = [2, 3, 4]
    return neely_tables(run(design, replicates=40, n_jobs=1))


def selected(tables, criterion, classes):
    table = tables["neely-enumeration"].query("criterion == @criterion and selected == @classes")
    return table.set_index(["fitted", "generated"])["share"]


def test_ignoring_correlation_finds_too_many_classes(neely):
    assert selected(neely, "bic", "3")["independent", "independent"] >= 0.9
    assert selected(neely, "bic", "4+")["independent", "cs"] >= 0.9
    assert selected(neely, "abic", "4+")["independent", "ar1"] >= 0.9


def test_only_the_right_pattern_protects_the_number_of_classes(neely):
    found = selected(neely, "abic", "3")
    assert min(found["ar1", "ar1"], found["cs", "cs"]) >= 0.6
    assert max(found["cs", "ar1"], found["ar1", "cs"]) <= 0.4


def test_the_wrong_pattern_pushes_the_outer_classes_apart(neely):
    bias = neely["neely-bias"].query("generated == 'cs' and term == 'intercept'").set_index(["fitted", "class"])["mean"]
    assert bias["independent", 1] < -0.2 and bias["independent", 3] > 0.2
    assert bias["cs"].abs().max() < 0.15


@pytest.mark.skipif(not PAPERS.exists(), reason="the paper's tables are not here")
def test_the_tables_have_the_papers_layout(neely):
    for name, table in neely.items():
        paper = pd.read_csv(PAPERS / f"{name}.csv", dtype={"selected": str})
        assert list(table) == list(paper)
        assert len(table.merge(paper, on=list(paper)[:5])) == len(table) == len(paper) // 3


def test_unequal_variances_make_bic_ask_for_more_classes():
    design = tomllib.loads(text_of("green-variances"))
    design["analysis"] |= {"classes": [4, 5], "starts": 10}
    found = run(design, replicates=4, n_jobs=1).recovery.set_index(["spread", "model"])["bic"]
    assert found.pop(("twofold", "shared variances")) == 0
    assert (found == 1).all()


def test_greens_classes_have_the_papers_sizes():
    assert (load("green").data()["true_class"].value_counts(sort=False) // 6).tolist() == [120, 172, 176, 120]


def test_the_blood_pressure_cohort_has_its_outline_and_misleads_lcta():
    data = tm.datasets.blood_pressure()
    assert data["year"].value_counts().to_dict() == dict.fromkeys([0, 3, 6, 10], 1354)
    assert data["true_class"].value_counts(normalize=True).round(3).tolist() == [0.898, 0.068, 0.034]
    lcta, cpmm = (one.model for one in load("blood-pressure").settings[0].candidates.values())
    assert cpmm.fit(data, 3, starts=20).bic < lcta.fit(data, 6, starts=20).bic < lcta.fit(data, 3, starts=20).bic
