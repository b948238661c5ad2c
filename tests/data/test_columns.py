"""The columns that a model takes from a table in memory."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

import trajmix as tm
from trajmix.data.codes import suspect_codes
from trajmix.data.columns import long_columns


def visits(**changes):
    columns = {"id": ["a", "a", "b", "b"], "t": [0, 1, 0, 2], "y": [1.5, None, 3.0, 4.0], "arm": ["x", "x", "z", "z"]}
    return pd.DataFrame(columns | changes)


def take(data, *used):
    return long_columns(data, id="id", time="t", used=["y", *used], numeric=["y"], outcomes=["y"])


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.set_axis([9, 9, 3, 1]),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype("category"),
        lambda frame: frame.astype("str"),
        lambda frame: frame.set_index(["id", "t"]),
        lambda frame: frame.rename(columns={"y": " Y ", "id": "ID"}),
        lambda frame: frame.to_dict("list"),
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
    ],
)
def test_every_kind_of_table_gives_the_same_columns(convert):
    result = take(convert(visits()), "arm")
    assert list(result.columns) == ["id", "t", "y", "arm"]
    assert result.index.equals(pd.RangeIndex(4))
    assert (list(result["id"]), list(result["arm"])) == (["a", "a", "b", "b"], ["x", "x", "z", "z"])
    assert result["t"].dtype == result["y"].dtype == np.float64
    np.testing.assert_array_equal(result[["t", "y"]], [[0, 1.5], [1, np.nan], [0, 3], [2, 4]])


def test_an_array_is_subjects_by_waves():
    result = take(np.ma.masked_equal([[1, 2, 3], [4, -1, 6]], -1))
    np.testing.assert_array_equal(result.T, [[0, 0, 0, 1, 1, 1], [0, 1, 2, 0, 1, 2], [1, 2, 3, 4, np.nan, 6]])


def test_the_input_is_never_changed():
    data = visits()
    result = take(data, "arm")
    result.loc[0, ["id", "y", "arm"]] = ["q", 0.0, "q"]
    tm.declare(data, missing=3, keep=999)
    pd.testing.assert_frame_equal(data, visits())
    assert not data.attrs


def test_long_polars_ids_keep_their_digits_beside_an_empty_row():
    ids = [2**62 + 1, 2**62 + 2, None]
    result = take(pl.DataFrame({"id": ids, "t": [0, 0, None], "y": [1.0, 2.0, None]}))
    assert result["id"].dropna().tolist() == ids[:2]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (visits(y=["1", "2", "<5", "4"]), r'"y" holds text .* "<5" in row 2 \(id "b"\)'),
        (visits(y=["1,234", "2", "3", "4"]), "--decimal"),
        (visits(y=[1, 2, 3, np.inf]), r'"y" is infinite in row 3 \(id "b"\)'),
        (visits(id=["a", None, "b", "b"]), '"id" is missing in row 1'),
        (visits(id=["a", " ", "b", "b"]), '"id" is missing in row 1'),
        (visits(id=[1e18, 1e18, 2e18, 2e18]), "rounded"),
        (visits(y=[1, 2, -99, 4]), r'"y" holds -99 in row 2 \(id "b"\).*--missing "y=-99".*--keep "y=-99"'),
        (visits(t=[0, 1, 0, 999]), '"t" holds 999'),
        (visits(arm=[0, 0, 1, 9999]), '"arm" holds 9999'),
        (visits(t=["pre", "post", "pre", "post"]), "--times"),
        (visits(t=["Baseline", "Week 0", "Baseline", "Week 4"]), "--times"),
        (visits(t=["01/02/2020", "03/04/2020"] * 2), "--date-order"),
        (visits(t=["13/02/2020", "02/14/2020", "15/02/2020", "16/02/2020"]), "02/14/2020.* row 1"),
        (visits(t=["2020-01-01", "1900-01-01", "2020-01-01", "2020-02-01"]), "1900-01-01 in row 1"),
        (visits().rename(columns={"arm": "arms"}), 'Did you mean "arms"'),
        (visits().rename(columns={"y": "y_1", "arm": "y_2"}), "look wide"),
        (visits().rename(columns={"y": "Y", "arm": "y "}), "could be any"),
        ("file.csv", "tm.read"),
        (3, "cannot be used as data"),
        (np.zeros(3), "1 dimensions"),
    ],
)
def test_refusals_name_the_cause(data, message):
    with pytest.raises(tm.TrajmixError, match=message):
        take(data, "arm")


def test_stray_text_does_not_turn_a_covariate_into_categories():
    data = pd.DataFrame({"id": range(20), "t": 0, "y": 1.0, "age": [*map(str, range(40, 59)), ">89"]})
    with pytest.raises(tm.TrajmixError, match=r'">89" in row 19'):
        take(data, "age")
    assert take(data.astype({"age": "category"}), "age")["age"].nunique() == 20
    assert take(data.assign(age=["0", "1", "2", "3+"] * 5), "age")["age"].nunique() == 4


DAYS = [dt.datetime(2020, 2, 28), dt.datetime(2020, 3, 13), dt.datetime(2021, 1, 5), dt.datetime(2020, 12, 31)]
FORMATS = "%Y-%m-%d|%Y/%m/%d|%d/%m/%Y|%m/%d/%y|%d.%m.%Y %H:%M|%d %B %Y|%b %d, %Y|%d%b%Y|%d-%b-%y|%d%b%Y:%H:%M:%S|%Y%m%d"


@pytest.mark.parametrize(
    "dates",
    [
        DAYS,
        [day.date() for day in DAYS],
        pd.DatetimeIndex(DAYS, tz="Asia/Tokyo"),
        pd.array(DAYS, dtype="timestamp[s][pyarrow]"),
        pd.array([day.date() for day in DAYS], dtype="date32[pyarrow]"),
        pd.to_timedelta([0, 14, 5, 0], unit="D"),
        [int(f"{day:%Y%m%d}") for day in DAYS],
        ["2020-02-28T01:00+01:00", "2020-03-13T00:00Z", "2021-01-04T19:00-05:00", "2020-12-31T00:00Z"],
        *([day.strftime(spelling) for day in DAYS] for spelling in FORMATS.split("|")),
    ],
)
def test_dates_are_days_since_each_baseline(dates):
    assert take(visits(t=dates))["t"].tolist() == [0, 14, 5, 0]


@pytest.mark.parametrize(
    ("labels", "times"),
    [
        (["Week 0", "Week 10", "week 2", "WEEK10"], [0, 10, 2, 10]),
        (["Baseline", "3 months", "Baseline", "12 months"], [0, 3, 0, 12]),
        (["Day -7", "Day 0", "Week 2", "Day 1"], [-7, 0, 14, 1]),
        (["1 month", "6 months", "1 year", "2 years"], [1, 6, 12, 24]),
        (["visit-1", "visit-2"] * 2, [1, 2, 1, 2]),
        (["31/12/68", "01/01/69", "31/12/68", "02/01/69"], [0, 1, 0, 2]),
        (pd.Categorical(["pre", "post", "pre", "late"], ["pre", "post", "late"], ordered=True), [0, 1, 0, 2]),
        (pd.Categorical(["W0", "W12", "W0", "W4"], ["W0", "W4", "W12"], ordered=True), [0, 12, 0, 4]),
        (pd.Categorical(["W0", "W12", "W0", "W4"], ["W0", "W12", "W4"], ordered=True), [0, 12, 0, 4]),
        (pd.Categorical([0, 6, 0, 3], ordered=True), [0, 6, 0, 3]),
    ],
)
def test_labels_give_their_times(labels, times):
    assert take(visits(t=labels))["t"].tolist() == times


RNG = np.random.default_rng(0)
PRESSURE = RNG.normal(130, 18, 500).round()


@pytest.mark.parametrize(
    ("values", "added", "found"),
    [
        (PRESSURE, [999], [999]),
        (PRESSURE, [-99, -999, 9999], [-999, -99, 9999]),
        (PRESSURE, [99, 99, 88, 77], []),
        (RNG.integers(1, 8, 500), [97, 98, 99], [97, 98, 99]),
        (RNG.integers(0, 61, 500), [99, 99], [99]),
        (RNG.integers(0, 61, 500), [-9], [-9]),
        (RNG.normal(0, 1, 500), [-99], [-99]),
        (RNG.normal(0, 3, 500), [-9], []),
        (RNG.normal(0, 40, 500).clip(-98, 98), [-99, 99], []),
        (RNG.lognormal(8, 1, 500), [-99], [-99]),
        (RNG.lognormal(5, 1.5, 500), [999, 9999], []),
        (np.exp(np.linspace(0, 2.5, 200) ** 2), [999], []),
        (RNG.integers(65, 92, 500), [99], []),
        ([0, 30, 60], [99, 99], []),
        ([], [99, 99], []),
    ],
)
def test_codes_are_told_from_real_values(values, added, found):
    assert suspect_codes(np.array([*values, *added, np.nan], float)) == found


def test_skewed_counts_are_not_mistaken_for_codes():
    rng = np.random.default_rng(1)
    samples = (np.rint(rng.lognormal(rng.uniform(1, 5), rng.uniform(0.5, 2), 100)) for _ in range(2000))
    assert sum(bool(suspect_codes(sample)) for sample in samples) <= 2


def test_a_code_can_be_declared_or_kept():
    data = visits(y=[1, 2, 999, 4])
    assert take(tm.declare(data, missing={"Y": 999}))["y"].isna().tolist() == [False, False, True, False]
    kept = tm.declare(data, keep={"y": [999]})
    assert take(take(kept[kept["t"] < 5]))["y"][2] == 999
    with pytest.raises(tm.TrajmixError, match='"y" holds 999'):
        take(tm.declare(data, keep={"t": 999}))


def test_a_code_for_every_column_spares_the_id():
    assert tm.declare(visits(id=[999, 999, 1, 1]), missing=999)["id"].tolist() == [999, 999, 1, 1]
