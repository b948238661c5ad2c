import html
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trajmix.cli import main

FILE = "it's a $file.csv"
QUICK = ["--curve", "1 + time", "--correlation", "cs", "--variance", "constant", "--jobs", "1", "--figures", "svg"]
START = ["analyze", FILE, "--id", "who", "--wide", "bp_*", "--outcome", "bp (mmHg)", "--missing", "-99", *QUICK]


@pytest.fixture(autouse=True)
def truth(tmp_path, monkeypatch):
    """Writes a wide file with two classes into the working folder."""
    monkeypatch.chdir(tmp_path)
    rng, rising = np.random.default_rng(0), np.arange(90) % 3 == 0
    values = 120 + rng.normal(size=(90, 4)) + rng.normal(size=(90, 1)) + rising[:, None] * [3, 6, 9, 12]
    values[::7, 2] = -99
    table = pd.DataFrame(values.round(2), columns=["bp_0", "bp_1", "bp_2", "bp_3"])
    table["stage"] = np.arange(90) % 4
    table.assign(who=[f"{number:03}" for number in range(90)], age=rng.integers(40, 70, 90)).to_csv(FILE, index=False)
    return rising


def tables(folder):
    return {file.name: file.read_bytes() for file in Path(folder).rglob("*.csv")}


def test_analyze_finds_the_classes_and_its_command_and_script_repeat_it(truth, tmp_path, capsys):
    further = ["--classes", "1-3", "--class-names", "flat,rising", "--predictors", "age", "--seed", "5"]
    assert main([*START, *further, "--stability", "3", "--bootstrap", "3", "--out", "out"]) == 0
    printed = capsys.readouterr().out
    assert "two classes" in printed
    assert max(map(len, printed.splitlines())) <= 80
    assigned = pd.read_csv("out/assignments.csv", dtype={"who": str})
    assert assigned["who"].tolist() == [f"{number:03}" for number in range(90)]
    assert (assigned["class"] == np.where(truth, "rising", "flat")).all()
    first, page = tables("out"), Path("out/report.html").read_text(encoding="utf-8")
    assert {"stability.csv", "predictors-coefficients.csv"} <= set(first)
    assert b"bootstrap_p" in first["class-tests.csv"]
    assert str(tmp_path) not in page

    program, *arguments = shlex.split(html.unescape(re.search("<code>(trajmix .*?)</code>", page)[1]))
    assert (program, arguments[-2:]) == ("trajmix", ["--out", "out"])
    assert main([*arguments[:-1], "again"]) == 0
    runpy.run_path("out/reproduce.py")
    assert tables("again") == tables("reproduced") == first


def test_one_class_still_gets_its_report_when_predictors_were_asked_for(capsys):
    ranked = ["--criterion", "aic", "--out", "out"]
    assert main([*START, "--classes", "1", "--predictors", "age", "--no-subject-level", *ranked]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "were not used" in printed
    assert "classes loglik AIC BIC" in printed
    assert Path("out/report.html").exists()
    assert not Path("out/assignments.csv").exists()


@pytest.mark.parametrize(
    ("further", "message"),
    [
        (["--classes", "5-2"], "Give a number, a range or a list"),
        (["--predictors", "agee"], 'Did you mean "age"'),
        (["--baseline", "time"], "changes within 90 subjects"),
        (["--stability=-1"], "stability must be a whole number"),
        (["--classes", "2-3", "--null-check", "19"], "Include 1 in --classes"),
        (["--out", FILE], "is a file"),
    ],
)
def test_refusals_come_before_any_file(further, message, tmp_path, capsys):
    assert main([*START, *further]) == 2
    assert message in capsys.readouterr().err
    assert [file.name for file in tmp_path.iterdir()] == [FILE]


def test_a_refusal_after_the_search_does_not_lose_it(capsys):
    late = ["--class-names", "a,b,c", "--distal-survival", "age,stage", "--distal", "log(age)", "--no-subject-level"]
    assert main([*START, "--classes", "2", *late, "--out", "out"]) == 2
    errors, page = capsys.readouterr().err, html.unescape(Path("out/report.html").read_text(encoding="utf-8"))
    assert "2 classes but 3 names" in errors
    assert 'for id "' in errors
    assert "2 classes but 3 names" in page
    assert 'The analysis of "age" was left out' in page
    assert "log(age)" in page.partition("<h2")[2]
    assert 'The analysis of "log(age)" was left out' not in page
    assert 'for id "' not in page
    assert Path("out/model.json").exists()


def test_ctrl_c_in_a_check_keeps_the_search_and_the_checks_before_it(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("trajmix.report.run.stability", interrupt)
    checks = ["--bootstrap", "3", "--stability", "5", "--null-check", "5"]
    assert main([*START, "--classes", "1-2", *checks, "--out", "out"]) == 130
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert re.findall(r"interrupted before the (\w+) check", page)[:2] == ["stability", "null"]
    assert pd.read_csv("out/tables/class-tests.csv")["bootstrap_p"].iloc[0] == 1 / 4


def test_the_users_own_file_is_not_overwritten(capsys):
    Path("assignments.csv").write_text("mine")
    assert main([*START, "--out", "."]) == 2
    assert '"assignments.csv", which trajmix did not write' in capsys.readouterr().err
    assert Path("assignments.csv").read_text() == "mine"
