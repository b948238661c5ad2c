"""The fit command, and what all commands share."""

import json
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

import trajmix as tm
from trajmix.cli import main
from trajmix.cli.console import print_json, print_table
from trajmix.cli.input import Input
from trajmix.cli.options import ModelOptions

TRIAL = str(files("trajmix.datasets") / "schizophrenia.csv")
LINE = ["--formula", "imps79 ~ time", "--classes", "2"]


def fit_json(capsys, *arguments):
    assert main(["fit", *map(str, arguments), "--json"]) == 0
    return capsys.readouterr().out


def test_json_is_the_fit_of_the_library_and_the_same_each_time(capsys):
    options = ["--correlation", "ar1", "--membership", "drug", "--by-class", "variance,correlation"]
    printed = fit_json(capsys, TRIAL, *LINE, *options)
    assert printed == fit_json(capsys, TRIAL, *LINE, *options)
    model = tm.Model(
        "imps79 ~ time",
        id="id",
        time="time",
        correlation="ar1",
        membership="drug",
        by_class=["variance", "correlation"],
    )
    fit, result = model.fit(pd.read_csv(TRIAL), classes=2, seed=0), json.loads(printed)
    assert (result["loglik"], result["criteria"]["bic"]) == pytest.approx((fit.loglik, fit.bic))
    assert dict(zip(map(int, result["ids"]), result["assignments"], strict=True)) == fit.assignments.to_dict()
    assert [row["estimate"] for row in result["coefficients"]] == pytest.approx(fit.coefficients["estimate"].tolist())


@pytest.mark.parametrize(
    ("outcome", "options", "keywords"),
    [
        (
            "imps79",
            "--family censored_normal --lower 1 --upper 7",
            {"family": tm.families.CensoredNormal(lower=1, upper=7)},
        ),
        ("imps79o", "--family binomial --trials 4", {"family": tm.families.Binomial(trials=4)}),
        ("imps79o", "--family poisson --exposure imps79", {"family": tm.families.Poisson(exposure="imps79")}),
        ("imps79o", "--family ordinal --link probit --levels 1,2,3,4", {"family": tm.families.Ordinal(link="probit")}),
        ("imps79", "--dropout previous --cluster id", {"dropout": "previous"}),
        ("imps79", "--random time --random-covariance diagonal", {"random": "time", "random_covariance": "diagonal"}),
    ],
)
def test_options_mean_what_the_keywords_do(capsys, outcome, options, keywords):
    formula = f"{outcome} ~ time"
    result = json.loads(fit_json(capsys, TRIAL, "--formula", formula, "--classes", 1, *options.split()))
    fit = tm.Model(formula, id="id", time="time", **keywords).fit(pd.read_csv(TRIAL), classes=1)
    assert result["loglik"] == pytest.approx(fit.loglik)


def test_each_class_can_have_its_own_formula(capsys):
    assert json.loads(fit_json(capsys, TRIAL, "--formula", "imps79 ~ 1", *LINE))["n_parameters"] == 5


@pytest.mark.parametrize("name", ["classes.csv", "classes.xlsx"])
def test_assignments_merge_back_by_id(tmp_path, capsys, name):
    trial = pd.read_csv(TRIAL).head(200)
    typed = {1103: "007", 1104: "7", 1105: "=1+1", 1106: "1234567890123456789", 1107: "-a"}
    trial.assign(id=trial["id"].replace(typed)).to_csv(source := tmp_path / "trial.csv", index=False)
    result = json.loads(fit_json(capsys, source, *LINE, "--assignments", tmp_path / name))
    written = tm.read(tmp_path / name)
    assert set(typed.values()) < set(written["id"]) == set(tm.read(source)["id"])
    assert (written["id"].tolist(), written["class"].tolist()) == (result["ids"], result["assignments"])
    np.testing.assert_allclose(written.filter(like="probability").sum(axis=1), 1)


def test_a_saved_model_loads(tmp_path, capsys):
    result = json.loads(fit_json(capsys, TRIAL, *LINE, "--save", tmp_path / "model.json"))
    assert tm.load(tmp_path / "model.json").loglik == pytest.approx(result["loglik"])


def test_the_summary_is_the_result_and_the_account_is_not(capsys):
    assert main(["fit", TRIAL, *LINE]) == 0
    printed = capsys.readouterr()
    assert "BIC" in printed.out and "Read schizophrenia.csv" not in printed.out
    assert printed.err.startswith("Read schizophrenia.csv: 437 subjects, 1,603 visits (2 to 5 each), time 0 to 6.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fti"], 'Did you mean "fit"'),
        (["fit", TRIAL], "--formula"),
        (["fit", TRIAL, *LINE, "--corelation", "ar1"], "--correlation"),
        (["fit", "absent.csv", *LINE], 'no file "absent.csv"'),
        (["fit", TRIAL, *LINE, "--time", "tiem"], 'Did you mean "time"'),
        (["fit", TRIAL, *LINE, "--common", "drugs"], 'Did you mean "drug"'),
        (["fit", TRIAL, *LINE, "--lower", "0"], "--family censored_normal"),
        (["fit", TRIAL, *LINE, "--times", "a=b"], "each label a number"),
        (["fit", TRIAL, *LINE, "--assignments", "classes.doc"], ".xlsx"),
        (["fit", TRIAL, "--formula", "imps79", "--classes", "2"], "one ~"),
        (["fit", TRIAL, "--formula", "imps79 ~ time", "--classes", "21"], "20"),
    ],
)
def test_a_refusal_exits_with_2_and_a_message(arguments, message, capsys):
    assert main(arguments) == 2
    printed = capsys.readouterr()
    assert message in printed.err.partition("Error: ")[2]
    assert not printed.out


def test_an_undeclared_code_stops_the_run_until_it_is_declared_or_kept(tmp_path, capsys):
    trial = pd.read_csv(TRIAL).head(200)
    trial.loc[5, "imps79"] = -99
    trial.to_csv(source := tmp_path / "trial.csv", index=False)
    arguments = [str(source), "--formula", "imps79 ~ time", "--classes", "1"]
    assert main(["fit", *arguments]) == 2
    assert "-99 in row 7" in capsys.readouterr().err
    fits = [json.loads(fit_json(capsys, *arguments, option, "imps79=-99")) for option in ("--missing", "--keep")]
    assert [fit["n_observations"] for fit in fits] == [199, 200]


def test_a_wide_file_read_as_long_gets_a_hint(tmp_path, capsys):
    (source := tmp_path / "wide.csv").write_text("id,imps79_0,imps79_1\n1,2,3\n")
    assert main(["fit", str(source), *LINE]) == 2
    assert '--wide "imps79*"' in capsys.readouterr().err


@pytest.mark.parametrize("option", ["--save", "--assignments"])
def test_output_never_overwrites_the_input(tmp_path, capsys, option):
    (source := tmp_path / "data.csv").write_text("precious")
    assert main(["fit", str(source), *LINE, option, str(source)]) == 2
    assert "overwrite the input" in capsys.readouterr().err
    assert source.read_text() == "precious"


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "Interrupted.\n"),
        (PermissionError(13, "Permission denied", "a.csv"), 2, 'Error: "a.csv": Permission denied.\n'),
        (tm.TrajmixError("[time] \x1b[2J"), 2, "Error: [time] \\x1b[2J\n"),
    ],
)
def test_a_run_ends_cleanly(monkeypatch, capsys, error, status, message):
    def fail(*arguments, **options):
        raise error

    monkeypatch.setattr(Input, "read", fail)
    assert main(["fit", TRIAL, *LINE]) == status
    assert capsys.readouterr().err == message


def test_help_has_examples_and_loads_no_numerical_library():
    script = (
        "import sys; from trajmix.cli import main\n"
        "assert main(['--version']) == main(['--help']) == main(['fit', '--help']) == 0\n"
        "assert not {'numpy', 'pandas', 'scipy'} & set(sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert tm.__version__ in printed and "trajmix fit visits.csv" in printed


def test_only_the_options_given_reach_the_model():
    assert ModelOptions().given() == {}
    options = ModelOptions(family="censored-normal", lower=0.0, common="log(age) + sex", weights="w")
    assert options.given() == {
        "family": tm.families.CensoredNormal(lower=0.0),
        "common": "log(age) + sex",
        "weights": "w",
    }
    assert options.columns(["y ~ t", "y ~ 1"]) == ["y", "t", "age", "sex", "w"]


def test_tables_keep_every_digit_and_bracket(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "40")
    numbers = {f"column_{position}": [-123456.789] for position in range(9)}
    print_table(pd.DataFrame({"term": ["C(x)[time] :smile:"], **numbers, "p": [np.nan]}), formats={"column_0": ".1f"})
    assert (
        capsys.readouterr().out.splitlines()[-1].split() == ["C(x)[time]", ":smile:", "-123456.8"] + ["-123456.789"] * 8
    )


def test_json_is_strict(capsys):
    print_json({"a": np.float64("nan"), "b": pd.DataFrame({"n": [np.int64(1)], "x": [np.inf]}), "c": (None, np.True_)})
    assert json.loads(capsys.readouterr().out) == {"a": None, "b": [{"n": 1, "x": None}], "c": [None, True]}
