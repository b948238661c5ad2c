"""Written files are whole, and users' text in them stays text."""

import csv

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trajmix as tm
from trajmix.data.write import atomic_path, check_outputs, write_table, write_text

IDS = [
    "=1+1",
    "+cmd",
    "-x",
    "@SUM(A1)",
    "'=quoted",
    "'plain",
    "-5",
    "007",
    "Zoë",
    "a,b",
    "{=1}",
    "http://a",
    "<r>a</r>",
]


def table(ids):
    return pd.DataFrame({"=id": ids, "value": [-1.5] * len(ids)})


def test_csv_escapes_formulas_and_leaves_numbers(tmp_path):
    write_table(table(IDS), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert [row[0] for row in rows] == ["'=id", "'=1+1", "'+cmd", "'-x", "'@SUM(A1)", "''=quoted", *IDS[5:]]
    assert {row[1] for row in rows[1:]} == {"-1.5"}


def test_excel_holds_the_exact_text_in_text_cells(tmp_path):
    write_table(table(IDS).assign(long=2**62 + 1), tmp_path / "a.xlsx")
    ids, values, long = openpyxl.load_workbook(tmp_path / "a.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in ids] == [(text, "s") for text in ["=id", *IDS]]
    assert (values[1].value, long[1].value) == (-1.5, str(2**62 + 1))


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.XLSX"])
def test_ids_merge_back(tmp_path, name):
    write_table(table(IDS).astype({"=id": "category"}).set_index("=id"), tmp_path / name)
    assert tm.read(tmp_path / name, id="=id").to_dict("list") == table(IDS).to_dict("list")


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.text("=+-@'\",;\t\r\n 1aé", max_size=5).map(lambda text: f"{text}x".strip()), min_size=1, max_size=6)
)
def test_any_text_survives_csv(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    write_table(table(ids), path)
    assert tm.read(path, id="=id")["=id"].tolist() == ids


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "a.txt") as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "a.txt").touch(0o600)
    write_text(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_the_input_is_protected_under_any_name(tmp_path):
    (source := tmp_path / "data.csv").touch()
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    for name in ("data.csv", "soft.csv", "hard.csv", "new/../data.csv"):
        with pytest.raises(tm.TrajmixError, match="overwrite the input"):
            check_outputs([None, tmp_path / name], inputs=[source])
    with pytest.raises(tm.TrajmixError, match="both be written"):
        check_outputs([tmp_path / "a.csv", tmp_path / "a.csv"], inputs=[source])
