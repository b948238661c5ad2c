"""Every family can be reached from the command line."""

import json

import pytest
from families.family_cases import CASES, draw, model
from families.joint_cases import dropout_data, dropout_model

from trajmix.cli import main

OPTIONS = {
    "log_normal": "log_normal",
    "student_t with 5 df": "student_t --df 5",
    "truncated_normal": "truncated_normal --lower=-2 --upper 3",
    "binomial": "binomial --trials trials",
    "zero_inflated_poisson": "zero_inflated_poisson --inflation time --exposure exposure",
    "ordinal probit": "ordinal --link probit --levels 0,1,2,3",
}


def loglik_of(data, options, folder, capsys):
    data.to_csv(path := folder / "data.csv", index=False)
    common = ["--formula", "y ~ 1 + time", "--id", "id", "--time", "time", "--classes", "1", "--json"]
    assert main(["fit", str(path), *common, *options.split()]) == 0
    return json.loads(capsys.readouterr().out)["loglik"]


@pytest.mark.parametrize("name", OPTIONS)
def test_a_family_and_its_settings(name, tmp_path, capsys):
    data = draw(CASES[name], 40)
    found = loglik_of(data, f"--family {OPTIONS[name]}", tmp_path, capsys)
    assert found == pytest.approx(model(CASES[name]).fit(data, 1).loglik, abs=1e-5)


def test_dropout(tmp_path, capsys):
    data = dropout_data(80, 0)
    found = loglik_of(data, "--dropout previous", tmp_path, capsys)
    assert found == pytest.approx(dropout_model().fit(data, 1).loglik, abs=1e-5)
