"""`trajmix predict`, and the options of `trajmix fit` for what follows the classes."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort

import trajmix as tm
from trajmix.cli import main

FIT = ["--formula", "y ~ time", "--classes", "2", "--starts", "4"]


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = cohort(0, 80).eval("died = id % 3 > 0").eval("visits = id % 4 + group")
    data = data.assign(site=np.array(["01", "02", "x"])[data["id"] % 3], died=data["died"] * 1)
    data.to_csv("visits.csv", index=False)
    return data


def test_a_saved_model_scores_a_new_file(data, capsys):
    assert main(["fit", "visits.csv", *FIT, "--common", "site", "--class-names", "=low,high", "--save", "m.json"]) == 0
    new = data.query("site != 'x' and id < 6").assign(site=lambda rows: rows["site"].mask(rows["id"] == 3))
    new.rename(columns={"id": "patient"}).to_csv("new.csv", index=False)
    capsys.readouterr()
    assert (
        main(
            [
                "predict",
                "m.json",
                "new.csv",
                "--id",
                "patient",
                "--forecasts",
                "f.csv",
                "--at",
                "2,9",
                "--residuals",
                "r.csv",
            ]
        )
        == 0
    )
    printed, model = capsys.readouterr(), tm.load("m.json")
    table = pd.read_csv(io.StringIO(printed.out), index_col="id")
    np.testing.assert_allclose(table.filter(like="probability"), model.predict_proba(new))
    assert set(table["class"]) == {"'=low", "high"}
    assert 'Left out: 1 subject ("3")' in printed.err
    np.testing.assert_allclose(pd.read_csv("f.csv")["estimate"], model.forecast(new, [2, 9])["estimate"])
    assert len(pd.read_csv("r.csv")) == 15
    assert main(["predict", "m.json", "visits.csv", "--json", "--out", "classes.xlsx"]) == 0
    assert (
        json.loads(capsys.readouterr().out)["n_subjects"] == len(pd.read_excel("classes.xlsx", engine="openpyxl")) == 80
    )


def test_predict_refuses_with_a_message(data, capsys):
    main(["fit", "visits.csv", *FIT, "--common", "site", "--save", "m.json"])
    data.drop(columns="site").to_csv("lacking.csv", index=False)
    data.assign(site="y").to_csv("unseen.csv", index=False)
    for arguments, message in [
        (["m.json", "lacking.csv"], 'no column "site"'),
        (["m.json", "unseen.csv"], "not among the model's levels"),
        (["visits.csv", "m.json"], "not a saved model"),
        (["m.json", "visits.csv", "--out", "visits.csv"], "overwrite the input"),
        (["m.json", "visits.csv", "--at", "3"], "--forecasts"),
        (["m.json", "visits.csv", "--at", "soon", "--forecasts", "f.csv"], "list of numbers"),
    ]:
        assert main(["predict", *arguments]) == 2
        assert message in capsys.readouterr().err


def test_fit_relates_the_classes_to_other_variables(data, capsys):
    after = ["--class-order", "2,1", "--class-names", "high,low", "--reference", "low", "--baseline", "age,site"]
    after += [
        "--predictors",
        "treated",
        "--distal",
        "site",
        "--distal-count",
        "visits",
        "--distal-survival",
        "age,died",
    ]
    after += ["--adjust", "treated", "--contrasts", "--bootstrap", "20", "--cluster", "id"]
    assert main(["fit", "visits.csv", *FIT, *after, "--json", "--tables", "all.xlsx"]) == 0
    analyses = json.loads(capsys.readouterr().out)["analyses"]
    fit = tm.Model("y ~ time", id="id", time="time").fit(data, 2, starts=4)
    expected = fit.predictors("treated", data).coefficients["estimate"]
    assert [(row["class"], row["estimate"]) for row in analyses[1]["coefficients"]] == [
        ("high", pytest.approx(value, abs=1e-4)) for value in expected
    ]
    assert len(analyses) == 7
    assert "ratio" in pd.read_excel("all.xlsx", "5 pairwise", engine="openpyxl")


def test_fit_pools_imputations_from_files_or_a_stacked_file(data, capsys):
    other = data.assign(age=data["age"] + data["id"] % 5, y=data["y"] + data["dose"] / 4)
    other.to_csv("second.csv", index=False)
    pd.concat([data.assign(imp=1), other.assign(imp=2)]).to_csv("stacked.csv", index=False)
    records = []
    for files in ["visits.csv", "--imputed", "second.csv"], ["stacked.csv", "--imputation", "imp"]:
        assert main(["fit", *files, *FIT, "--predictors", "age", "--json"]) == 0
        printed = capsys.readouterr()
        records.append(json.loads(printed.out))
        assert "repeated subject" not in printed.err
    assert records[0] == records[1]
    assert records[0]["analyses"][0]["coefficients"][1]["fmi"] > 0
    assert main(["fit", "stacked.csv", "--imputation", "imp", *FIT, "--save", "m.json"]) == 2
