import html
import re
import runpy
import shutil
import subprocess
import sys
from base64 import b64decode

import docx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trajmix as tm
from trajmix.report import describe
from trajmix.report.run import Run
from trajmix.report.script import source
from trajmix.report.sections.estimates import estimates
from trajmix.report.typeset import latex_text
from trajmix.report.visits import Visits

OUTCOME, TIME = "<script>", "$t_1$ & 100%"
NAMES = ["<img src=x onerror=alert(1)>", "=1+1 \\input{x} \"'"]
CHROMIUM = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
CHROMIUM += ["--disable-component-update", "--disable-sync"]


def words(page):
    """The text of a page and of its figures."""
    text = page.read_text(encoding="utf-8")
    figures = [b64decode(found).decode() for found in re.findall(r'base64,([^"]+)"', text)]
    return html.unescape(re.sub("<[^>]+>", " ", " ".join([text, *figures])))


@pytest.fixture(scope="module")
def awkward(cohort, tmp_path_factory):
    """The folder of a report in which every name could be taken for markup or code."""
    folder, data = tmp_path_factory.mktemp("awkward"), cohort.rename(columns={"y": OUTCOME, "year": TIME})
    data.to_csv(folder / "data.csv", index=False)
    models = [tm.lcta(OUTCOME, id="id", time=TIME, degree=1), tm.gmm(OUTCOME, id="id", time=TIME, random="1")]
    selection = tm.select(data, models=models, classes=[1, 2], seed=3, n_jobs=1)
    fit = selection.best.relabel(NAMES, order=[2, 1])
    include = [fit.predictors("age", data), fit.distal("later", data)]
    tm.report(selection, folder / "out", fit=fit, include=include, title='</title>"""<b>', figures=[])
    return folder / "out"


def test_the_page_loads_alone_and_names_stay_text(awkward):
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    problems, requests, address = [], [], (awkward / "report.html").as_uri()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM).new_page()
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda found: problems.append(str(found)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert (problems, [url for url in requests if not url.startswith("data:")]) == ([], [address])
        assert page.locator("script, [onerror], h1 *").count() == 0
        assert page.title() == '</title>"""<b>'
        assert OUTCOME in page.inner_text(".lead")
        assert all(name in page.inner_text("#finding") for name in NAMES)
        assert page.evaluate("document.images.length > 10 && [...document.images].every(i => i.naturalWidth && i.alt)")
        for media, width in ("screen", 1200), ("screen", 340), ("print", 673):  # the last is A4 within its margins
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_script_makes_the_same_tables(awkward, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["reproduce.py", str(awkward.parent / "data.csv")])
    runpy.run_path(str(awkward / "reproduce.py"))
    for file in [*awkward.glob("tables/*"), awkward / "assignments.csv", awkward / "report.html"]:
        assert (tmp_path / "reproduced" / file.relative_to(awkward)).read_bytes() == file.read_bytes(), file.name


def test_the_files_hold_the_fit(awkward):
    data, saved = tm.read(awkward.parent / "data.csv"), tm.load(awkward / "model.json")
    assigned, posterior = tm.read(awkward / "assignments.csv").set_index("id"), saved.predict_proba(data)
    np.testing.assert_allclose(assigned.iloc[:, 1:], posterior.loc[assigned.index])
    assert (assigned["class"] == posterior.idxmax(axis=1)).all()
    np.testing.assert_allclose(tm.read(awkward / "tables/coefficients.csv")["estimate"], saved.coefficients["estimate"])
    by_time = data.groupby(TIME)[OUTCOME].agg(["size", "mean", "std"])
    np.testing.assert_allclose(tm.read(awkward / "tables/data-by-time.csv")[["subjects", "mean", "sd"]], by_time)
    cells = {cell.text for table in docx.Document(awkward / "tables.docx").tables for cell in table.columns[0].cells}
    assert {*NAMES, TIME} <= cells


def test_latex_holds_names_as_text(awkward, tmp_path):
    assert latex_text(r"[a]_$--\x{}") == r"{[}a{]}\_\$-{}-\textbackslash{}x\{\}"
    assert r"\input" not in (awkward / "tables.tex").read_text(encoding="utf-8")
    if shutil.which("pdflatex") is None:
        pytest.skip("pdflatex is not on PATH")
    subprocess.run(
        ["pdflatex", "-halt-on-error", awkward / "tables.tex"], cwd=tmp_path, check=True, capture_output=True
    )


def test_the_finding_states_the_classes_as_they_were_simulated(awkward, cohort):
    text = " ".join(words(awkward / "report.html").split())
    assert "one with two classes best describes the course of <script> in 160 subjects" in text
    start, end = map(
        float, re.search(r"40% of subjects: mean <script> rises from (\S+) .*? 0 to (\S+) .*? 3\.", text).groups()
    )
    high = cohort[cohort.groupby("id")["year"].transform("max") == 3]
    assert (start, end) == pytest.approx(np.polyval(np.polyfit(high["year"], high["y"], 1), [0, 3]), abs=0.1)


@pytest.mark.parametrize(
    ("means", "expected"),
    [
        ([0, 5, 9], "rises from 0.0 at t 0 to 9.0 at t 2"),
        ([5, 1, 9, 0.9], "falls from 5.0 at t 0 to 1.0 at t 1, then rises to 9.0 at t 2, then falls to 0.9 at t 3"),
        ([5, 0, 4], "falls from 5.0 at t 0 to 0.0 at t 1, then rises to 4.0 at t 2"),
        ([9, 1, 0], "falls from 9.0 at t 0 to 0.0 at t 2, mostly by t 1"),
        ([0, 1, 9], "rises from 0.0 at t 0 to 9.0 at t 2, mostly after t 1"),
        ([3, 3.1, 3], "changes little, from 3.0 at t 0 to 3.0 at t 2"),
    ],
)
def test_curves_in_words(means, expected):
    data = np.array(means) + 2 * (-1) ** np.add.outer(np.arange(1, 11), np.arange(len(means)))
    fit = tm.lca("y", id="id", time="t").fit(data, 1)
    assert describe.courses(fit, Visits(fit)) == [expected]


def test_times_that_were_dates_are_told_in_their_unit():
    dates = pd.to_datetime(["2020-01-01", "2020-01-15"] * 10)
    data = pd.DataFrame({"id": np.arange(10).repeat(2), "seen": dates, "y": [1, 8, -1, 10] * 5})
    fit = tm.lca("y", id="id", time="seen").fit(data, 1)
    assert describe.courses(fit, Visits(fit)) == ["rises from 0.0 at day 0 to 9.0 at day 14"]


def test_a_bend_where_nobody_was_seen_is_not_told():
    data = pd.DataFrame({"id": np.arange(20).repeat(3), "t": [0, 1, 10] * 20})
    data["y"] = np.tile([9.0, 3.0, 2.0], 20) + np.repeat([-2, 2] * 10, 3)
    fit = tm.lcta("y", id="id", time="t").fit(data, 1)
    assert fit.curves([5])["estimate"].item() < 0
    assert describe.courses(fit, Visits(fit)) == ["falls from 9.0 at t 0 to 2.0 at t 10, mostly by t 1"]


def test_without_subject_level_content_no_file_names_a_subject(cohort, tmp_path):
    data = cohort.assign(y=cohort["y"].mask(cohort["id"] == "P007x"), age=cohort["age"].mask(cohort["id"] == "P011x"))
    fit = tm.lcta("y", id="id", time="year", degree=1).fit(data, 2, starts=4)
    options = {"include": fit.predictors("age", data), "figures": []}
    assert {"P007x", "P011x"} <= set(re.findall(r"P\d{3}x", words(tm.report(fit, tmp_path, **options))))
    (tmp_path / "figures" / "mine.txt").write_text("kept")
    tm.report(fit, tmp_path, subject_level=False, **options)
    files = {file.name: file for file in tmp_path.rglob("*") if file.is_file()}
    assert not {"assignments.csv", "individuals.svg"} & set(files)
    assert files["mine.txt"].read_text() == "kept"
    texts = [file.read_text(encoding="utf-8") for name, file in files.items() if name != "tables.docx"]
    assert not re.search(
        r"P\d{3}x", " ".join([words(files["report.html"]), *(re.sub('base64,[^"]+', "", one) for one in texts)])
    )


def test_ids_are_taken_out_of_messages(fit):
    safe = Run(fit, subject_level=False).safe
    assert (
        safe('It has 1,203 subjects ("A\nB", "C") D", "E (2)" and 1,200 more). See.') == "It has 1,203 subjects. See."
    )
    assert not re.search("317|C1", safe('"y" is 317 for id "C1", not 4.'))


def test_a_change_within_its_error_is_not_told_as_a_fact():
    for subjects, doubted in (20, True), (400, False):
        data = np.tile([[-2.0, 2.5], [2, -1.5]], (subjects // 2, 1))  # each change is 0.5, give or take 4
        fit = tm.Model("y ~ t", id="id", time="t", correlation="cs").fit(data + np.arange(subjects)[:, None] % 5, 1)
        assert (stats.ttest_rel(*data.T).pvalue > 0.05) == doubted
        assert describe.courses(fit, Visits(fit))[0].endswith("could be chance") == doubted


def test_categories_get_their_fitted_probabilities(cohort, tmp_path):
    data = cohort.assign(grade=pd.cut(cohort["y"], [0, 10, 14, 99], labels=["low", "mid", "high"]))
    fit = tm.Model("grade ~ year", id="id", time="year", family="ordinal").fit(data, 2, starts=4)
    table = next(block for block in estimates(Run(fit)) if getattr(block, "name", "") == "curves")
    expected = fit.curves([0]).set_index(["category", "class"])["estimate"]
    assert len(table.rows) == 6
    for category, label, first, *_ in table.rows:
        shown = float(first.split("%")[0].lstrip("<>")) / 100
        assert shown == pytest.approx(expected[category, int(label)], abs=0.006)


def test_a_mean_at_a_wave_that_the_class_missed_is_starred(cohort):
    data = cohort[(cohort["year"] != 2) | (cohort.groupby("id")["year"].transform("max") > 3)]
    fit = tm.lcta("y", id="id", time="year", degree=1).fit(data, 2, starts=4)
    table = next(block for block in estimates(Run(fit)) if getattr(block, "name", "") == "curves")
    assert [(row[0], place) for row in table.rows for place, cell in enumerate(row) if "*" in cell] == [("2", 2)]


def test_a_familys_settings_are_words(cohort):
    family = tm.families.Bernoulli(levels=("no", "yes"))
    data = cohort.assign(y=np.where(cohort["y"] > 12, "yes", "no"))
    fit = tm.Model("y ~ year", id="id", time="year", family=family).fit(data, 1)
    assert "Bernoulli distribution (levels no and yes)" in describe.specification(fit.model, fit)


def test_weights_and_dropout_are_owned_up_to(cohort, tmp_path):
    model = tm.Model("y ~ year", id="id", time="year", weights="age", dropout="1")
    selection = tm.select(cohort, models=[model], classes=[1, 2], n_jobs=1)
    text = " ".join(words(tm.report(selection, tmp_path / "page.html")).split())
    for phrase in "of the weighted sample:", "pseudo-log-likelihood", "was not tested", "may depend on the class":
        assert phrase in text
    for phrase in "VLMR p", "valid if visits are missing at random", "the others were missing at random":
        assert phrase not in text


def test_a_check_that_is_refused_does_not_cost_the_report(cohort, tmp_path):
    selection = tm.select(cohort, models=[tm.lcta("y", id="id", time="year", degree=1)], classes=[2], n_jobs=1)
    text = words(tm.report(selection, tmp_path / "page.html", null_check=19))
    assert "The null check gave no result" in text
    assert "We repeated the search" not in text
    assert "in advance" not in text  # which no report can know


def test_the_page_does_not_grow_with_the_data(tmp_path):
    def size(subjects):
        rng = np.random.default_rng(0)
        data = rng.normal(size=(subjects, 4)) + 6 * (np.arange(subjects) % 2)[:, None]
        fit = tm.lcta("y", id="id", time="t", degree=1).fit(data, 2, starts=4)
        return tm.report(fit, tmp_path / "page.html").stat().st_size

    assert size(30_000) < 1.1 * size(300) < 1_000_000


@pytest.mark.parametrize(
    ("model", "classes", "expected"),
    [
        (tm.Model("y ~ year", id="id", time="year", correlation="ar1"), 1, "The mean was a straight line"),
        (tm.Model("grade ~ year", id="id", time="year", family="ordinal", weights="age"), 2, "grade is most often"),
        (
            tm.DualTrajectory(
                [
                    tm.Model("y ~ year", id="id", time="year"),
                    tm.Model("grade ~ 1", id="id", time="year", family=tm.families.Binomial(trials=2)),
                ]
            ),
            (2, 1),
            "given the class of the other",
        ),
    ],
)
def test_other_kinds_of_model(cohort, tmp_path, model, classes, expected):
    data = cohort.assign(grade=pd.cut(cohort["y"], [0, 10, 14, 99], labels=False))
    text = words(tm.report(model.fit(data, classes, starts=4), tmp_path / "page.html"))
    assert expected in text
    assert "starts=4" in text
    assert not re.search(r"\bnan\b", text)
    assert eval(source(model)) == model


def test_a_degenerate_fit_says_so_first(cohort, tmp_path):
    data = cohort.assign(y=cohort["y"].mask(cohort["age"] > 55, 100.0))
    fit = tm.Model("y ~ 1", id="id", time="year", by_class="variance").fit(data, 2, starts=4)
    assert fit.degenerate
    assert "Do not interpret its estimates" in words(tm.report(fit, tmp_path / "page.html"))


def test_wrong_arguments_are_refused_and_nothing_is_written(selection, fit, cohort, tmp_path):
    other = fit.relabel(["a", "b"]).predictors("age", cohort)
    for arguments, options, message in [
        ((cohort, tmp_path / "a"), {}, "not of a DataFrame"),
        ((fit, tmp_path / "a.pdf"), {}, r"End the name in \.html"),
        ((fit, tmp_path / "a"), {"bootstrap": 99}, "compare fits"),
        ((fit, tmp_path / "a"), {"figures": ["gif"]}, "figures cannot be"),
        ((fit, tmp_path / "a"), {"include": [other]}, "other classes"),
        ((selection, tmp_path / "a"), {"fit": selection.fit(classes=3)}, "recommended fit"),
    ]:
        with pytest.raises(tm.TrajmixError, match=message):
            tm.report(*arguments, **options)
    assert not list(tmp_path.iterdir())
