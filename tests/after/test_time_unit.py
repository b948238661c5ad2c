"""Dates of new subjects are counted in the unit of the fit, whatever the defaults."""

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort

import trajmix as tm
from trajmix.cli import main

NAMES = {"id": "id", "time": "time"}
MODEL = tm.cpmm("y", **NAMES)
WEEKS = cohort(0, gap=1).assign(time=lambda frame: 2.0 * frame["wave"])[["id", "time", "y"]]
DATED = WEEKS.assign(time=pd.Timestamp("2020-01-01") + pd.to_timedelta(7 * WEEKS["time"] + WEEKS["id"], "D"))


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATED.to_csv("dated.csv", index=False)
    return "dated.csv"


@pytest.fixture
def fit(file):
    MODEL.fit(tm.read(file, time_unit="weeks", **NAMES), 2, starts=5).save("model.json")
    return tm.load("model.json")


def test_new_subjects_in_python(fit, file):
    expected, ahead = MODEL.fit(WEEKS, 2, starts=5).posterior, fit.forecast(WEEKS, times=[10])
    for new in WEEKS, DATED, tm.read(file, **NAMES), tm.read(file, time_unit="years", **NAMES):
        np.testing.assert_allclose(fit.predict_proba(new), expected, atol=1e-8)
        pd.testing.assert_frame_equal(fit.forecast(new, times=[10]), ahead)


def test_any_subset_of_the_rows_keeps_the_unit(fit, file):
    days, early = tm.read(file, **NAMES), "id == 5 and time < 40"
    expected = fit.predict_proba(WEEKS.query("id == 5 and time < 5"))
    np.testing.assert_allclose(fit.predict_proba(days.query(early)), expected, atol=1e-8)
    years = tm.read(file, time_unit="years", **NAMES).query("time < 0.1")
    assert '"time" is in years' in MODEL.fit(years, 1).summary()
    assert " is in " not in MODEL.replace(time="visit").fit(days.assign(visit=days["time"]), 1).summary()


def test_a_time_column_under_another_name(fit):
    DATED.rename(columns={"time": "seen"}).to_csv("seen.csv", index=False)
    assert main(["predict", "model.json", "seen.csv", "--time", "seen", "--time-unit", "days", "--out", "c.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("c.csv").select_dtypes(float), fit.predict_proba(WEEKS), atol=1e-6)


@pytest.mark.parametrize("further", [[], ["--time-unit", "days"]])
def test_new_subjects_on_the_command_line(fit, file, further):
    assert main(["predict", "model.json", file, "--out", "classes.csv", *further]) == 0
    found = pd.read_csv("classes.csv").select_dtypes(float)
    np.testing.assert_allclose(found, fit.predict_proba(WEEKS), atol=1e-6)


def test_dates_are_refused_where_the_fit_had_numbers(file, capsys):
    fit = MODEL.fit(WEEKS, 2, starts=5)
    with pytest.raises(tm.TrajmixError, match="fitted to numbers"):
        fit.predict_proba(DATED)
    fit.save("model.json")
    assert main(["predict", "model.json", file]) == 2
    assert "--time-unit" in capsys.readouterr().err
    assert main(["predict", "model.json", file, "--time-unit", "weeks"]) == 0


def test_the_summary_gives_the_unit_unless_the_column_was_changed(fit, file):
    assert '"time" is in weeks' in fit.summary()
    assert '"time" is in days' in MODEL.fit(DATED, 1).summary()
    rescaled = tm.read(file, **NAMES).assign(time=lambda frame: frame["time"] / 7)
    assert " is in " not in MODEL.fit(rescaled, 1).summary()
