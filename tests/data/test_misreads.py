"""Files that are easily misread in silence, and ordinary ones that are easily refused."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import trajmix as tm
from trajmix.data.codes import suspect_codes
from trajmix.data.columns import long_columns


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8", columns=("y",), **options):
        (path := tmp_path / "data.csv").write_bytes(text.encode(encoding))
        return tm.read(path, id="id", time="t", columns=columns, **options)

    return read_text


def take(data, *used):
    return long_columns(data, id="id", time="t", used=["y", *used], numeric=["y"], outcomes=["y"])


@pytest.mark.parametrize(
    ("text", "decimal"),
    [
        ('id,t,y,drugs\n1,0,130.125,"1,2"\n', "."),
        ("id\tt\ty\tdrugs\n1\t0\t130.125\t1,2\n", "."),
        ("id;t;y;item\n1;0;130,125;1.2\n", ","),
    ],
)
def test_another_column_alone_never_multiplies_a_value_by_1000(read, text, decimal):
    with pytest.raises(tm.TrajmixError, match=r'"y".*--decimal'):
        read(text)
    assert read(text, decimal=decimal)["y"].tolist() == [130.125]


def test_thousands_are_in_the_account(read):
    assert 'In "y", the mark separates thousands' in read("id;t;y\n1;0,5;1.250\n").attrs["account"]


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("between", [0, 3])
def test_two_stray_quotes_lose_no_rows(read, delimiter, between):
    text = 'id,t,y,note\n1,0,1,ok\n1,1,2,"\n' + "2,0,3,ok\n" * between + '3,0,4,"\n3,1,5,ok\n'
    with pytest.raises(tm.TrajmixError, match="quote in row 3"):
        read(text.replace(",", delimiter))


def test_a_note_may_have_several_lines(read):
    assert read('id,t,y,note\n1,0,1,"tired, cold,\nhungry, thin"\n1,1,2,ok\n')["y"].tolist() == [1, 2]


DAYS = pd.to_datetime(["2019-12-20", "2020-01-03", "2020-02-01"])


@pytest.mark.parametrize("spelling", ["%d%m%Y", "%m%d%Y", "%d %m %Y", "%Y-%b-%d", "%Y%m%d %H:%M", " %Y-%m-%d "])
def test_more_spellings_of_dates(read, spelling):
    text = "id,t,y\n" + "".join(f"1,{day},1\n" for day in DAYS.strftime(spelling))
    assert read(text + ",,\n1,,2\n")["t"].fillna(-1).tolist() == [0, 14, 43, -1]


def test_a_short_year_that_comes_first_is_not_taken_for_the_day(read):
    text = "id,t,y\n" + "".join(f"1,{day},1\n" for day in DAYS.strftime("%y-%m-%d"))
    with pytest.raises(tm.TrajmixError, match="--date-order ymd"):
        read(text)
    assert read(text, date_order="ymd")["t"].tolist() == [0, 14, 43]


def test_exports_of_survey_tools(read):
    imports = ",".join(['"{""ImportId"":""Q""}"'] * 4)
    qualtrics = f"Status,id,t,y\nType,Who?,When?,How much?\n{imports}\nIP,1,0,3\nIP,1,1,4\n"
    assert read(qualtrics)["y"].tolist() == [3, 4]
    assert read("id,t,y\n1,baseline_arm_1,3\n1,month_6_arm_1,4\n2,month_6_arm_2,5\n")["t"].tolist() == [0, 6, 6]
    assert read("id,t,y\n1,0,#DIV/0!\n1,1,4\n", "utf-32")["y"].isna().tolist() == [True, False]


def test_parquet_decimals_are_numbers(tmp_path):
    pd.DataFrame({"id": 1, "t": [0, 1], "y": [Decimal("1.250"), Decimal("2.125")]}).to_parquet(tmp_path / "a.parquet")
    assert take(tm.read(tmp_path / "a.parquet", id="id", time="t", columns=["y"]))["y"].tolist() == [1.25, 2.125]


@pytest.mark.parametrize("pattern", ["y_*", "wave*_y", "w*_y"])
def test_a_pattern_names_its_variable_and_passes_over_summaries(pattern):
    wide = pd.DataFrame({pattern.replace("*", label): [at] for at, label in enumerate(["1", "2", "mean"])})
    assert tm.to_long(wide, pattern)[["time", "y"]].to_numpy().tolist() == [[1, 0], [2, 1]]


RNG = np.random.default_rng(0)
PRESSURE = RNG.normal(130, 18, 500).round()
SKEWED = RNG.lognormal(5, 0.5, 500).round()


@pytest.mark.parametrize(
    ("values", "added", "found"),
    [
        (RNG.integers(0, 37, 500), [-9, -9, -8, -8, -2, -1], [-9, -8]),
        (RNG.integers(-3, 4, 500), [-9, -9], [-9]),
        (SKEWED, [-99, -99, -0.3], [-99]),
        (PRESSURE, [-1, -1], [-1]),
        (PRESSURE, [999] * 6 + [1300], [999]),
        (PRESSURE, [-99] * 6 + [-130], [-99]),
        (SKEWED, [999] * 10 + [800], [999]),
        (PRESSURE, [np.float32(999.9)], [np.float32(999.9)]),
        (RNG.integers(1, 3, 500), [9, 9], [9]),
        (RNG.integers(0, 6, 500), [9, 9], []),
        (RNG.integers(0, 37, 500), [-1, -1], []),
        ([1, 1], [-1, -1], []),
        (RNG.lognormal(7, 1, 500).round(), [999] * 4, []),
        (RNG.normal(0, 4, 500).round(), [-9, -9], []),
    ],
)
def test_codes_beside_other_odd_values(values, added, found):
    assert suspect_codes(np.array([*values, *added], float)) == found


@pytest.mark.parametrize("days", [[0, 7, 14, 77], [0, 7, 14, 98], [-77, 0, 28, 56], [0, 1, 2, 9]])
def test_a_far_visit_is_no_code(days):
    assert suspect_codes(np.array(days * 30, float), is_time=True) == []


def test_one_subjects_value_counts_once_however_many_visits_repeat_it():
    weights = np.repeat([*range(1, 15), 20, 25, 35, 60, 99], 4).astype(float)
    assert suspect_codes(weights, pd.Series(np.arange(len(weights)) // 4)) == []
    assert suspect_codes(weights, pd.Series(np.arange(len(weights)))) == [99]


def test_a_code_in_single_precision_can_be_declared():
    data = pd.DataFrame({"id": range(4), "t": 0, "y": np.float32([1, 2, 3, 99.9]).astype(float)})
    with pytest.raises(tm.TrajmixError, match=r'--missing "y=99\.9"'):
        take(data)
    assert take(tm.declare(data, missing=99.9))["y"].count() == 3


def test_a_code_among_words_is_no_category(read):
    text = "id,t,y,sex\n1,0,1,F\n2,0,2,M\n3,0,3,-99\n"
    with pytest.raises(tm.TrajmixError, match='"sex" holds -99 in row 4'):
        read(text, columns=["y", "sex"])
    with pytest.raises(tm.TrajmixError, match='"sex" holds -99'):
        take(read(text, columns=None), "sex")
    assert take(read(text, columns=None, missing=-99), "sex")["sex"].count() == 2
    assert take(read(text, columns=None, keep=-99), "sex")["sex"].count() == 3


@pytest.mark.parametrize(("suffix", "write"), [("sav", pyreadstat.write_sav), ("dta", pyreadstat.write_dta)])
def test_a_value_labelled_refused_is_no_score(tmp_path, suffix, write):
    wide = pd.DataFrame({"id": [1, 2, 3], "y_0": [1, 7, 5], "y_1": [2, 8, 6]})
    labels = {1: "none missing", 7: "severe", 8: "Don't know", 9: "Refused"}
    write(wide, path := tmp_path / f"a.{suffix}", variable_value_labels={"y_1": labels})
    options = {"id": "id", "time": "t", "wide": "y_*"}
    with pytest.raises(tm.TrajmixError, match=r'"y" holds 8 .*id "2".*labelled'):
        take(tm.read(path, **options))
    assert take(tm.read(path, missing={"y": 8}, **options))["y"].count() == 5
    assert take(tm.read(path, keep={"y": 8}, **options))["y"].count() == 6
