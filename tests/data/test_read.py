"""Reading small files whose right answer is plain to see."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlsxwriter

import trajmix as tm
from trajmix.data import limits
from trajmix.data.columns import long_columns

NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return tm.read(path, **options)

    return read_text


@pytest.mark.parametrize("named", [None, "id"])
@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7"],
        ["1234567890123456789", "1234567890123456788"],
        ["99999999999999999999", "99999999999999999998"],
        ["1.10", "1.1"],
        ["1e5", "100000"],
        ["+7", "7"],
        ["0x1F", "31"],
        ["NA", "JB"],
        ["ab", "AB"],
        ["José", "Jose"],
    ],
)
def test_ids_stay_as_typed(read, ids, named):
    frame = read(f"id,t,y\n{ids[0]},0,1\n,,\n{ids[1]},0,2\n", id=named)
    assert frame["id"].astype("str").tolist() == ids


@pytest.mark.parametrize("last", ["007", "1234567890123456789"])
def test_an_unnamed_id_keeps_its_digits_however_late_they_come(read, last):
    frame = read("who,y\n" + "7,1.5\n" * 3000 + f"{last},2\n")
    assert frame["who"].iloc[[0, -1]].tolist() == ["7", last]


def test_leading_zeros_outside_the_id_are_numbers(read):
    assert read("id,month\n1,07\n2,12\n", id="id")["month"].tolist() == [7, 12]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("id,y\n1,NA\n2,.\n3,\n4,.b\n5,n/a\n6,2\n", {}, [NAN] * 5 + [2]),
        ("id;y\n1;1.234,5\n2;2,25\n", {}, [1234.5, 2.25]),
        ("id;y\n1;1\N{NO-BREAK SPACE}234,5\n2;\N{MINUS SIGN}2\n", {}, [1234.5, -2]),
        ('id,y\n1,"1,234.5"\n2,7\n', {}, [1234.5, 7]),
        ('id,y,x\n1,"1,234",0.5\n2,7,1\n', {}, [1234, 7]),
        ("id;y;x\n1;1,234;0,5\n2;7;1\n", {}, [1.234, 7]),
        ("id;y;x\n1;1.234;0,5\n2;7;1\n", {}, [1234, 7]),
        ("id,y\n1,1.234\n2,7\n", {}, [1.234, 7]),
        ("id;y\n1;1,234\n2;7\n", {"decimal": ","}, [1.234, 7]),
        ("id;y\n1;1,234\n2;7\n", {"decimal": "."}, [1234, 7]),
        ("id;y\n1;1.234\n2;7\n", {"decimal": ","}, [1234, 7]),
        ("id;y\n1;-99,0\n2;<5\n3;1,5\n", {"missing": [-99, "<5"]}, [NAN, NAN, 1.5]),
        ("id,y\n999,999\n2,1\n", {"missing": 999}, [NAN, 1]),
        ("id,y\n1,999\n2,1\n", {"keep": {"y": 999}}, [999, 1]),
        ("id,x,y\n1,2\n2,3,4\n", {}, [NAN, 4]),
        ('id, note, y\n1, "a, b", 3\n2, "c", 4\n', {}, [3, 4]),
        ('id,note,y\n1,"a\nb",3\n2,5\'11",4\n', {}, [3, 4]),
        ("id,y\n1,TRUE\n2,NA\n3,false\n", {}, [1, NAN, 0]),
        ("id,note,y\n1,a\0b,3\n" + "2,c,4\n" * 50 + "\x1a", {}, [3] + [4] * 50),
        ("id,y\nAB,3\nSD,4\n", {}, [3, 4]),
        ("id,y\nAB,3\nCD,4\nMean,3.5\nSD,0.7\n", {}, [3, 4]),
        ("id,y\r1,3\r2,4\r", {}, [3, 4]),
        ('"id" "y"\n"1" 8 3.5\n"2" 9 4\n', {}, [3.5, 4]),
        (",id,y\n0,8,3.5\n1,9,4\n", {}, [3.5, 4]),
        ("id,y\n,mmHg\n1,3\n2,4\n3,5\nTotal,12\nSource: the clinic's records\n", {}, [3, 4, 5]),
        (" 1  *\n 2  4.5\n", {"names": "id y", "missing": "*"}, [NAN, 4.5]),
        ("1,,\n2,4,1\n3,5,1\n", {"names": ["id", "y", "x"]}, [NAN, 4, 5]),
        ("ID,Y\n1,3\n", {"names": ["id", "y"]}, [3]),
        ("a,b\n1,3\n", {"names": ["id", "y"], "header": 1}, [3]),
        ("id:y\n1:3\n", {"delimiter": ":"}, [3]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_values_are_read_as_meant(read, text, options, expected):
    np.testing.assert_array_equal(read(text, id="id", columns=["y"], **options)["y"], expected)


MANY = "".join(f"{row},0,{row}.5\n" for row in range(1, 200))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (f"Title\n\nid,t,y\n{MANY}\n200,0,<5\n", {}, r'"<5" in row 204 \(id "200"\)'),
        (f"id,t,y\n{MANY}200,0,-99\n", {}, r'-99 in row 201 \(id "200"\)'),
        (f"id,t,y\n{MANY}200,0,inf\n", {}, "infinite in row 201"),
        (f"id,t,y\n{MANY}200,0,1,5\n", {}, "row 201"),
        (f'id,t,y\n{MANY}200,0,"1\n201,0,2\n', {}, "row 201.*unclosed quote"),
        ("id,t,y\n1,0,2\n2,0,1,5\n3,0,2\n", {}, "Row 3 has more cells"),
        ("id t y\n1 0 2\n2 5\n3 0 2\n", {}, "Row 3 has fewer"),
        ("id;t;y\n1;0;1,234\n2;0;5\n", {}, '"y" holds "1,234" in row 2.*--decimal'),
        ("id;t;y\n1;0;1,5\n", {"decimal": "."}, "decimal mark"),
        ("id,t,y\n1,01/02/2020,1\n", {}, '"t".*--date-order'),
        ("id,t,y\n1,0,1\n,1,2\n", {}, '"id" is missing in row 3'),
        ("id,t,y\n1.23457E+18,0,1\n", {}, "rounded"),
        ("id,t,y\n1,0,1\n2,0,5\n1,0,2\n", {}, r'Id "1" .* "y" at t 0: 1 in row 2 and 2 in row 4.*--duplicates'),
        ("id,t,y,y\n1,0,1,2\n", {}, r'no column "y"'),
        ("1 0 2.5\n2 0 3.5\n", {}, "--names"),
        ("1 0 2.5\n2 0 3.5\n", {"names": "id t"}, "2 names were given"),
        ("id,t,y\n", {}, "no rows"),
        ("", {}, "no data"),
        (bytes(range(256)) * 9, {}, "not text"),
        ("id,t,y\né,0,1\n", {"encoding": "nonsense"}, "--encoding"),
        ("id,t,y\n1,0,1\n", {"times": [0, 1]}, "--wide"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_refusals_name_the_row_of_the_file(read, text, options, message):
    with pytest.raises(tm.TrajmixError, match=message):
        read(text, id="id", time="t", columns=["y"], **options)


def test_a_doubtful_column_stops_only_the_model_that_uses_it(read):
    frame = read('id,t,y,cost\n1,0,1,"1,234"\n2,0,2,5\n', id="id", time="t")
    assert "--decimal" in frame.attrs["account"]
    assert len(long_columns(frame, id="id", time="t", used=["y"], numeric=["y"], outcomes=["y"])) == 2
    with pytest.raises(tm.TrajmixError, match="--decimal"):
        long_columns(frame, id="id", time="t", used=["y", "cost"], numeric=["y"], outcomes=["y"])


@pytest.mark.parametrize("suffix", [".sav", ".dta", ".sas7bdat", ".xpt", ".xlsx", ".xls", ".parquet"])
def test_a_damaged_file_is_refused(tmp_path, suffix):
    (path := tmp_path / f"data{suffix}").write_bytes(b"id,y\n1,2\n" * 50)
    with pytest.raises(tm.TrajmixError, match="cannot be read as"):
        tm.read(path)


@pytest.mark.parametrize(
    ("rule", "expected"), [("first", [1, 5]), ("last", [3, 5]), ("mean", [2, 5]), ("keep", [1, 5, 3, 5])]
)
def test_rules_for_conflicting_rows(read, rule, expected):
    frame = read("id,t,y\n1,0,1\n2,0,5\n1,0,3\n2,0,5\n", id="id", time="t", duplicates=rule)
    assert frame["y"].tolist() == expected
    assert "2 rows with a repeated subject and time" in frame.attrs["account"]


def test_rows_that_agree_are_merged_and_reported(read):
    frame = read("id,t,y,x\n1,0,1,\n1,1,2,3\n1,1,2,3\n1,0,,4\n1,,7,7\n1,,8,8\n", id="id", time="t")
    np.testing.assert_array_equal(frame[["t", "y", "x"]], [[0, 1, 4], [1, 2, 3], [NAN, 7, 7], [NAN, 8, 8]])
    assert (
        'Merged 2 rows with a repeated subject and time (their values agree): row 4 (id "1")' in frame.attrs["account"]
    )


def test_the_account_says_what_was_inferred(read):
    text = "id;seen;y;sex\n1;13.01.2020;1,5;Male\n1;27.01.2020;;male \n2;14.01.2020;2;Male\n"
    assert read(text, id="id", time="seen", time_unit="weeks").attrs["account"].splitlines() == [
        "Read data.csv: 2 subjects, 3 visits (1 to 2 each), seen 0 to 2.",
        "  Missing values: y 1.",
        "  Columns are separated by a semicolon.",
        '  "sex": read 1 other spelling: "male " as "Male".',
        "  Numbers have a decimal comma.",
        '  "seen" holds dates, now weeks since each subject\'s first date (see --time-unit).',
    ]


def test_case_is_kept_where_it_is_the_meaning(read):
    frame = read("id,gene,grade\n1,AA,a\n2,Aa,A\n3,aa,A\n", categorical="grade")
    assert (frame["gene"].tolist(), frame["grade"].tolist()) == (["AA", "Aa", "aa"], ["a", "A", "A"])


def test_options_settle_dates_and_labels(read):
    text = "id,t\n1,01/02/2020\n1,01/03/2020\n"
    assert [read(text, id="id", time="t", date_order=order)["t"][1] for order in ("dmy", "mdy")] == [29, 1]
    assert read("id,t\n1,Pre\n1,post\n", id="id", time="t", times={"pre": 0, "post": 6})["t"].tolist() == [0, 6]
    assert read("id,t\n1,1\n1,2\n", id="id", time="t", times={"1": 0, "2": 6})["t"].tolist() == [0, 6]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_one_late_accent_is_decoded(read, encoding):
    assert read(("id,y\n" + "Ann,1\n" * 40_000 + "Zoë,2\n").encode(encoding))["id"].iloc[-1] == "Zoë"


def test_packages_own_missing_codes_and_labels(tmp_path):
    frame = pd.DataFrame({"id": [1.0, 2.0, 3.0], "y": [0.0, 8.0, 2.0]})
    labels = {"y": {0: "none", 2: "some"}}
    pyreadstat.write_sav(frame, tmp_path / "a.sav", missing_ranges={"y": [8]}, variable_value_labels=labels)
    pyreadstat.write_dta(frame.assign(y=[0.0, "a", 2.0]), tmp_path / "a.dta", missing_user_values={"y": ["a"]})
    pyreadstat.write_xport(frame.assign(y=[0.0, NAN, 2.0]), tmp_path / "a.xpt")
    for name in ("a.sav", "a.dta", "a.xpt"):
        pd.testing.assert_frame_equal(tm.read(tmp_path / name), pd.DataFrame({"id": [1, 2, 3], "y": [0, NAN, 2]}))


@pytest.mark.parametrize(
    ("labels", "times"),
    [
        ({1: "Baseline", 2: "Week 4", 3: "Week 12"}, [0, 4, 12]),
        ({0: "Wave 1", 1: "Wave 2", 2: "Wave 3"}, [0, 1, 2]),
        ({0: "Visit 1", 4: "Visit 2", 12: "Visit 4"}, [0, 4, 12]),
        ({1: "pre", 2: "post", 3: "late"}, [1, 2, 3]),
    ],
)
def test_value_labels_give_the_time_only_when_the_values_count_visits(tmp_path, labels, times):
    frame = pd.DataFrame({"id": 1.0, "visit": np.array(list(labels), float)})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels={"visit": labels})
    assert tm.read(tmp_path / "a.sav", id="id", time="visit")["visit"].tolist() == times


@pytest.mark.parametrize("counts", [(43939, 43946), (1587168000, 1587772800), (1587168000000, 1587772800000)])
def test_dates_stored_as_counts(read, counts):
    text = "id,date,age\n" + "".join(f"1,{count},{count}\n" for count in counts)
    assert read(text, id="id", time="date")["date"].tolist() == [0, 7]
    assert read(text, id="id", time="age")["age"].tolist() == list(counts)


def test_whole_ids_written_as_floats(read):
    assert read("id,y\n1103.0,1\n7.0,2\n")["id"].tolist() == [1103, 7]


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for position, row in enumerate(rows):
                sheet.write_row(position + 1, 1, row)
    return path


def test_sheets(tmp_path):
    notes = [["about", "this", "study"]] * 9
    path = workbook(
        tmp_path / "a.xlsx", Notes=notes, Empty=[], Data=[["id", "y", "x"], ["007", 1.234, "1,5"], [7, 2, 2]]
    )
    for options in ({"id": "id"}, {"sheet": "data"}, {"sheet": 3}):
        assert tm.read(path, **options).to_dict("list") == {"id": ["007", "7"], "y": [1.234, 2], "x": [1.5, 2]}
    with pytest.raises(tm.TrajmixError, match='no sheet "Dta"'):
        tm.read(path, sheet="Dta")
    with pytest.raises(tm.TrajmixError, match="no data"):
        tm.read(path, sheet="Empty")


def test_an_id_merged_over_its_visits_belongs_to_each(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "t"])
        sheet.merge_range(1, 0, 2, 0, "A")
        sheet.write(3, 0, "B")
        sheet.write_column(1, 1, [0, 1, 0])
    assert tm.read(tmp_path / "a.xlsx").to_dict("list") == {"id": ["A", "A", "B"], "t": [0, 1, 0]}


def test_an_id_that_excel_has_rounded_is_refused(tmp_path):
    with pytest.raises(tm.TrajmixError, match="rounded"):
        tm.read(workbook(tmp_path / "a.xlsx", Data=[["id", "y"], [1234567890123456789, 1]]), id="id")


def test_small_files_that_would_fill_memory_are_refused(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "id")
        sheet.write(1_000_000, 16_000, 1)
    with pytest.raises(tm.TrajmixError, match="cells on a sheet is above the limit"):
        tm.read(tmp_path / "a.xlsx")
    names = [f"c{position}" for position in range(limits.MAX_COLUMNS + 1)]
    with pytest.raises(tm.TrajmixError, match="columns is above the limit"):
        read(",".join(names) + "\n1\n", delimiter=",")
    with pytest.raises(tm.TrajmixError, match="cells is above the limit"):
        read(",".join(names[:-1]) + "\n" + "1,2\n" * 30_000, delimiter=",")
