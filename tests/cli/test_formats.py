"""One real trial, written in every format and form, gives one fit through the command line."""

import json
from importlib.resources import files

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlwt

from trajmix.cli import main

TRIAL = pd.read_csv(files("trajmix.datasets") / "schizophrenia.csv")
LONG = pd.DataFrame(
    {
        "id": TRIAL["id"],
        "time": TRIAL["time"],
        "imps": TRIAL["imps79"],
        "arm": np.where(TRIAL["drug"], "drug", "placebo"),
    }
)
WIDE = LONG.pivot(index=["id", "arm"], columns="time", values="imps").add_prefix("imps_").reset_index()
WAVES = list(WIDE.columns[2:])
DATES = pd.Timestamp("2019-12-02") + pd.to_timedelta(LONG["id"] % 90 + 7 * LONG["time"], unit="D")
# Dates count from each patient's first visit, and a few patients missed week 0: an empty row marks it.
START = LONG.assign(time=DATES - pd.to_timedelta(7 * LONG["time"], unit="D"), imps=np.nan).drop_duplicates("id")
DATED = pd.concat([START, LONG.assign(time=DATES)], ignore_index=True)
BY_WEEK = ["--time-unit", "weeks"]
IS_WIDE = ["--wide", "imps_*"]


def csv(frame, above="", encoding="utf-8", **options):
    return lambda path: path.write_bytes((above + frame.to_csv(index=False, **options)).encode(encoding))


def xls(frame):
    def write(path):
        book = xlwt.Workbook()
        sheet = book.add_sheet("data")
        for row, cells in enumerate([frame.columns, *frame.to_numpy()]):
            for column, cell in enumerate(cells):
                sheet.write(row, column, None if pd.isna(cell) else cell)
        book.save(path)

    return write


def second_sheet(path):
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        pd.DataFrame({"about": ["NIMH trial"]}).to_excel(book, sheet_name="notes")
        WIDE.to_excel(book, sheet_name="data", index=False, startrow=3, startcol=1)
        book.sheets["data"].write(0, 0, "Severity by week")


def package(write, frame, **options):
    return lambda path: write(frame, path, **options)


def own_times():
    """As PROC TRAJ takes them: each patient's visits from left to right, with their times in a second block."""
    visits = LONG.assign(visit=LONG.groupby("id").cumcount() + 1).rename(columns={"imps": "o", "time": "t"})
    table = visits.pivot(index=["id", "arm"], columns="visit")
    return table.set_axis([f"{name}{visit}" for name, visit in table.columns], axis=1).reset_index()


ACCENTED = LONG.rename(columns={"imps": "sévérité totale"}).replace({"placebo": "placébo"})
MESSY = LONG.assign(arm=[(arm, arm.upper(), f" {arm.title()} ")[row % 3] for row, arm in enumerate(LONG["arm"])])
CODED = WIDE.fillna(-99)
FORMS = {
    "long.csv": (csv(LONG), []),
    "long.tsv": (csv(LONG, sep="\t"), []),
    "aligned.txt": (lambda path: path.write_text(LONG.to_string(index=False)), []),
    "long.xlsx": (lambda path: LONG.to_excel(path, index=False), []),
    "long.xls": (xls(LONG), []),
    "long.sav": (package(pyreadstat.write_sav, LONG, variable_value_labels={"time": {0: "Baseline"}}), []),
    "long.dta": (package(pyreadstat.write_dta, LONG), []),
    "long.sas7bdat": (package(pyreadstat.write_sas7bdat, LONG), []),
    "long.xpt": (package(pyreadstat.write_xport, LONG.rename(columns=str.upper), file_format_version=5), []),
    "long.parquet": (LONG.set_index("id").to_parquet, []),
    "shuffled.csv": (csv(LONG.sample(frac=1, random_state=0)), []),
    "copies.csv": (csv(pd.concat([LONG, LONG.head(40)])), []),
    "german.csv": (csv(LONG, sep=";", decimal=",", lineterminator="\r\n"), []),
    "mark.csv": (csv(LONG, encoding="utf-8-sig"), []),
    "cp1252.csv": (csv(ACCENTED, encoding="cp1252"), []),
    "utf16.txt": (csv(ACCENTED, encoding="utf-16", sep="\t"), []),
    "title.csv": (csv(LONG, above="NIMH trial, all patients\nExported:,2020\n\n"), []),
    "gaps.csv": (csv(LONG.astype(object).set_axis(LONG.index * 2).reindex(range(3300)).assign(**{"": None})), []),
    "case.csv": (csv(MESSY.rename(columns=lambda name: f" {name.upper()} ")), []),
    "labels.csv": (csv(LONG.assign(time="Week " + LONG["time"].astype(str))), []),
    "iso.csv": (csv(DATED), BY_WEEK),
    "dmy.csv": (csv(DATED, date_format="%d/%m/%Y"), BY_WEEK),
    "mdy.csv": (csv(DATED, date_format="%m/%d/%y"), BY_WEEK),
    "named.csv": (csv(DATED, date_format="%d%b%Y"), BY_WEEK),
    "dates.xlsx": (lambda path: DATED.to_excel(path, index=False), BY_WEEK),
    "dates.sav": (package(pyreadstat.write_sav, DATED), BY_WEEK),
    "dates.dta": (package(pyreadstat.write_dta, DATED.assign(time=DATED["time"].dt.date)), BY_WEEK),
    "wide.csv": (csv(WIDE[WIDE.columns[::-1]], na_rep="NA"), IS_WIDE),
    "dots.csv": (csv(WIDE, na_rep=".", sep=";", decimal=","), IS_WIDE),
    "coded.csv": (csv(CODED), [*IS_WIDE, "--missing", "-99"]),
    "by-column.csv": (csv(WIDE.fillna(999)), [*IS_WIDE, "--missing", "imps=999"]),
    "listed.csv": (
        csv(WIDE.set_axis(["id", "arm", *"abcdefg"], axis=1)),
        ["--wide", "a,b,c,d,e,f,g", "--times", "0,1,2,3,4,5,6"],
    ),
    "traj.csv": (csv(own_times()), ["--wide", "imps=o*", "--times", "t*"]),
    "mplus.dat": (csv(WIDE, sep=" ", header=False, na_rep="."), ["--names", "id arm y0-y6", "--wide", "y0:y6"]),
    "wide.xlsx": (second_sheet, IS_WIDE),
    "sheet.xlsx": (second_sheet, [*IS_WIDE, "--sheet", "data"]),
    "wide.xls": (xls(WIDE), IS_WIDE),
    "wide.sav": (package(pyreadstat.write_sav, CODED, missing_ranges={wave: [-99] for wave in WAVES}), IS_WIDE),
    "wide.dta": (
        package(
            pyreadstat.write_dta,
            WIDE.astype(dict.fromkeys(WAVES, object)).fillna("a"),
            missing_user_values={wave: ["a"] for wave in WAVES},
        ),
        IS_WIDE,
    ),
    "wide.sas7bdat": (package(pyreadstat.write_sas7bdat, WIDE), IS_WIDE),
    "wide.xpt": (package(pyreadstat.write_xport, WIDE), IS_WIDE),
    "wide.parquet": (WIDE.to_parquet, IS_WIDE),
}


def least_squares_loglik():
    """One class with independent errors is a linear regression."""
    design = np.column_stack([np.ones(len(LONG)), LONG["time"], TRIAL["drug"]])
    squares = np.linalg.lstsq(design, LONG["imps"])[1][0]
    return -len(LONG) / 2 * (np.log(2 * np.pi * squares / len(LONG)) + 1)


@pytest.mark.parametrize("name", FORMS)
def test_same_likelihood_and_ids(name, tmp_path, capsys):
    write, options = FORMS[name]
    write(path := tmp_path / name)
    outcome = "`sévérité totale`" if name in ("cp1252.csv", "utf16.txt") else "imps"
    model = ["--id", "id", "--time", "time", "--formula", f"{outcome} ~ time + arm", "--classes", "1"]
    status = main(["fit", str(path), *model, *options, "--json"])
    printed = capsys.readouterr()
    assert status == 0, printed.err
    result = json.loads(printed.out)
    assert result["loglik"] == pytest.approx(least_squares_loglik(), abs=1e-5)
    assert (result["n_subjects"], result["n_observations"], result["n_parameters"]) == (437, 1603, 4)
    assert sorted(result["ids"]) == sorted(map(str, LONG["id"].unique()))
    assert "437 subjects" in printed.err
