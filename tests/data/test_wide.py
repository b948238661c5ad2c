"""Wide data as long data."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import trajmix as tm

NAN = np.nan


def wide(*names):
    """Two subjects, with the values 1, 2, 3 and 4, missing, 6."""
    return pd.DataFrame([["a", 1, 2, 3], ["b", 4, NAN, 6]], columns=["id", *names])


@pytest.mark.parametrize(
    ("names", "columns", "name", "times"),
    [
        (("sbp_0", "sbp_3", "sbp_10"), "sbp_*", "sbp", [0, 3, 10]),
        (("SBP 0", "Sbp 3", "sbp_10 "), "sbp_*", "sbp", [0, 3, 10]),
        (("imps79_10", "imps79_12", "imps79_15"), ["imps79_10", "imps79_12", "imps79_15"], "imps79", [10, 12, 15]),
        (("y1", "y2", "y3"), "y1:y3", "y", [1, 2, 3]),
        (("t0_bmi", "t6_bmi", "t12_bmi"), "*_bmi", "bmi", [0, 6, 12]),
        (("t10_bmi", "t20_bmi", "t30_bmi"), "t10_bmi:t30_bmi", "bmi", [10, 20, 30]),
        (("y_baseline", "y_6m", "y_12m"), "y_*", "y", [0, 6, 12]),
        (("y_-1", "y_0.5", "y_2"), "y_*", "y", [-1, 0.5, 2]),
        (("y-1", "y-2", "y-3"), "y*", "y", [1, 2, 3]),
        (("y-1", "y-2", "y-3"), "y-1:y-3", "y", [1, 2, 3]),
        (("y.1", "y.2", "y.3"), "y*", "y", [1, 2, 3]),
        ((2001, 2002, 2004), None, "y", [2001, 2002, 2004]),
        (("Week 0", "Week 2", "Week 4"), {"pain": "week *"}, "pain", [0, 2, 4]),
    ],
)
def test_times_come_from_the_names(names, columns, name, times):
    long = tm.to_long(wide(*names), columns)
    assert list(long.columns) == ["id", "time", name]
    assert long["id"].tolist() == list("aaabbb")
    np.testing.assert_array_equal(long[["time", name]].T, [times * 2, [1, 2, 3, 4, NAN, 6]])


def test_a_pattern_is_in_numeric_order_and_a_list_in_its_own():
    frame = wide("y10", "y2", "y1")
    assert tm.to_long(frame, "y*", times=[0, 5, 7])["y"].tolist()[:3] == [3, 2, 1]
    assert tm.to_long(frame, ["y10", "y2", "y1"], times=[0, 5, 7])["y"].tolist()[:3] == [1, 2, 3]


def test_covariates_line_up_by_time():
    frame = wide("y_0", "y_1", "y_2").assign(drug_2=["on", "off"], drug_0=["off", "off"], sex=["f", "m"])
    long = tm.to_long(pl.from_pandas(frame), ["y_*", "drug_*"], time="year")
    assert list(long.columns) == ["id", "year", "y", "drug", "sex"]
    assert long["drug"].fillna("?").tolist() == ["off", "?", "on", "off", "?", "off"]
    assert long["sex"].tolist() == list("fffmmm")


def test_times_from_a_parallel_block():
    frame = wide("o1", "o2", "o3").assign(age1=[10, 20], age2=[11.5, NAN], age3=[13, 24])
    long = tm.to_long(frame, "o*", times="age*", time="age")
    np.testing.assert_array_equal(long[["age", "o"]].T, [[10, 11.5, 13, 20, 24], [1, 2, 3, 4, 6]])
    dated = wide("o1", "o2", "o3").assign(d1="2020-01-01", d2=["2020-01-08", None], d3="2020-01-29")
    assert tm.to_long(dated, "o*", times=["d1", "d2", "d3"], time_unit="weeks")["time"].tolist() == [0, 1, 4, 0, 4]


def test_an_array_needs_no_names():
    long = tm.to_long(np.array([[1.0, 2], [3, 4]]), times=[0, 6], outcome="sbp", id="who")
    assert long.to_dict("list") == {"who": [0, 0, 1, 1], "time": [0, 6, 0, 6], "sbp": [1, 2, 3, 4]}


def test_agrees_with_pandas_on_a_random_table():
    rng = np.random.default_rng(0)
    names = [f"{stem}_{time}" for stem in "xy" for time in (0, 2, 11, 30)]
    frame = pd.DataFrame(rng.normal(size=(20, 8)), columns=rng.permutation(names)).assign(id=rng.permutation(20))
    expected = pd.wide_to_long(frame, ["x", "y"], "id", "time", sep="_").sort_index()
    np.testing.assert_array_equal(tm.to_long(frame, ["x_*", "y_*"]).set_index(["id", "time"]).sort_index(), expected)


@pytest.mark.parametrize(
    ("frame", "columns", "options", "message"),
    [
        (wide("y_0", "y_1", "y_end"), "y_*", {}, "y_end.*its own time"),
        (wide("y_1", "y_01", "y_2"), "y_*", {}, "its own time"),
        (wide("y_0", "y_1", "y_2"), "z_*", {}, "No column matches"),
        (wide("y_0", "y_1", "y_2"), "y_*", {"times": [0, 1]}, "3 columns.*2 different times"),
        (wide("y_0", "y_1", "y_2"), "y_*", {"times": [0, 1, 1]}, "3 columns.*2 different times"),
        (wide("y_0", "y_1", "y"), "y_*", {}, "already in use"),
        (wide("y_0", "y_1", "time"), "y_*", {}, "already in use"),
        (wide("y_0", "y_1", "y_2"), "y_*", {"id": "who"}, 'no column "who"'),
    ],
)
def test_refusals(frame, columns, options, message):
    with pytest.raises(tm.TrajmixError, match=message):
        tm.to_long(frame, columns, **options)


def test_codes_are_declared_for_a_variable_or_for_one_of_its_columns(tmp_path):
    (path := tmp_path / "wide.csv").write_text("id,y_0,y_1\n1,-99,2\n2,3,999\n3,<5,1\n")
    long = tm.read(path, wide="y_*", missing={"y": -99, "y_0": "<5"}, keep={"y_1": 999}, columns=["y"])
    np.testing.assert_array_equal(long["y"], [NAN, 2, 3, 999, NAN, 1])
    with pytest.raises(tm.TrajmixError, match=r'"<5" in row 4 \(id "3"\)'):
        tm.read(path, wide="y_*", missing=[-99, 999], outcome="y", columns=["y"])


def test_a_code_among_parallel_times_is_declared_under_the_name_of_time(tmp_path):
    others = "".join(f"c{position}," for position in range(60))
    (path := tmp_path / "wide.csv").write_text(f"{others}y1,y2,t1,t2\n{'0,' * 60}5,6,0,1\n{'0,' * 60}7,,0,999\n")
    with pytest.raises(tm.TrajmixError, match='--missing "time=999"'):
        tm.read(path, wide="y*", times="t*", columns=["y"])
    long = tm.read(path, wide="y*", times="t*", columns=["y", "c59"], missing={"time": 999})
    assert long.to_dict("list") == {"id": [2, 2, 3], "time": [0, 1, 0], "y": [5, 6, 7], "c59": [0, 0, 0]}
