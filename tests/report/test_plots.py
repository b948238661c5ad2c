import subprocess
import sys
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.axes import Axes

import trajmix as tm
from trajmix.report import style


def rows(table, kind):
    return table[table["kind"] == kind].set_index(["class", "time"])


def weighted_means(fit, data, column, by):
    posterior = fit.posterior.loc[data["id"]].set_axis(data.index)
    means = posterior.mul(data[column], axis=0).groupby(by).sum() / posterior.groupby(by).sum()
    return means.unstack()


def test_observed_means_are_posterior_weighted_and_curves_are_the_fits(fit, cohort):
    table = tm.plot.data.trajectories(fit)
    observed, fitted = rows(table, "observed"), rows(table, "fitted")
    expected = weighted_means(fit, cohort, "y", cohort["year"])
    assert len(observed) == 6 + 4
    np.testing.assert_allclose(observed["estimate"], expected.loc[observed.index])
    curves = fit.curves(fitted.loc[1].index).set_index(["class", "time"]).loc[fitted.index]
    np.testing.assert_allclose(fitted[["estimate", "lower", "upper"]], curves[["estimate", "lower", "upper"]])


def test_a_class_is_drawn_only_where_it_has_data(fit):
    ax = tm.plot.trajectories(fit)
    curves = {line.get_label(): line.get_xdata() for line in ax.lines}
    assert (curves["Class 1"].max(), curves["Class 2"].max()) == (5, 3)
    assert [band.get_paths()[0].vertices[:, 0].max() for band in ax.collections] == [5, 3]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("year", "y")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["Class 1 (60%)", "Class 2 (40%)"]


def test_own_times_are_pooled_in_intervals(cohort):
    data = cohort.assign(year=cohort["year"] + np.random.default_rng(1).uniform(-0.4, 0.4, len(cohort)))
    fit = tm.lcta("y", id="id", time="year", degree=1).fit(data, 2, starts=4)
    observed, interval = rows(tm.plot.data.trajectories(fit), "observed"), pd.cut(data["year"], 10, labels=False)
    np.testing.assert_allclose(observed.loc[1].index, weighted_means(fit, data, "year", interval)[1])
    np.testing.assert_allclose(observed.loc[1, "estimate"], weighted_means(fit, data, "y", interval)[1])


@pytest.mark.parametrize("jitter", [0, 0.4])
def test_observed_means_move_to_the_covariates_of_the_curves(cohort, jitter):
    year = cohort["year"] + np.random.default_rng(1).uniform(-jitter, jitter, len(cohort))
    data, period = cohort.assign(y=cohort["y"] + cohort["age"], year=year), pd.cut(year, 10) if jitter else year
    fit = tm.lcta("y", id="id", time="year", degree=1, common="age").fit(data, 2, starts=4)
    slope = fit.coefficients.query("term == 'age'")["estimate"].iloc[0]
    data["moved"] = data["y"] - slope * (data["age"] - data.groupby("id")["age"].first().mean())
    observed = rows(tm.plot.data.trajectories(fit), "observed")
    np.testing.assert_allclose(observed.loc[1, "estimate"], weighted_means(fit, data, "moved", period)[1])


def test_frequencies_count_as_repeated_subjects(cohort):
    data = cohort.assign(copies=1 + (cohort["age"] > 50))
    twins = data[data["copies"] == 2].assign(id=lambda own: own["id"] + "b")
    model = tm.lcta("y", id="id", time="year", degree=1)
    weighted = model.replace(frequency="copies").fit(data, 2, starts=4)
    repeated = model.fit(pd.concat([data, twins]), 2, starts=4)
    for numbers in tm.plot.data.trajectories, tm.plot.data.residuals, tm.plot.data.attrition, tm.plot.data.posteriors:
        pd.testing.assert_frame_equal(numbers(weighted), numbers(repeated), atol=1e-3)


def test_attrition_is_the_weighted_share_seen_then_or_later(fit, cohort):
    last, table = cohort.groupby("id")["year"].max(), tm.plot.data.attrition(fit)
    for label, time, remaining in table.itertuples(index=False):
        assert remaining == pytest.approx(np.average(last >= time, weights=fit.posterior[label]))


def test_residuals_are_observed_minus_fitted_with_the_error_of_a_mean(cohort):
    fit = tm.lcta("y", id="id", time="year", degree=1).fit(cohort, 1)
    gaps = (cohort["y"] - np.polyval(np.polyfit(cohort["year"], cohort["y"], 1), cohort["year"])).groupby(
        cohort["year"]
    )
    np.testing.assert_allclose(tm.plot.data.residuals(fit)[["residual", "se"]].T, [gaps.mean(), gaps.sem(0)], atol=1e-5)


def test_normality_shows_skewness_and_not_the_classes(fit, cohort):
    good = tm.plot.data.normality(fit)
    assert np.abs(good["residual"] - good["normal"]).max() < 0.4
    skewed = cohort.assign(y=np.random.default_rng(0).exponential(size=len(cohort)))
    bad = tm.plot.data.normality(fit.model.fit(skewed, 1))
    assert (bad["residual"] - bad["normal"]).iloc[[0, -1]].min() > 1


def test_individuals_are_whole_subjects_of_their_class_and_are_thinned(fit, cohort):
    table = tm.plot.data.individuals(fit, most=7)
    assert table.groupby("class")["id"].nunique().tolist() == [7, 7]
    assert (fit.assignments[table["id"]].to_numpy() == table["class"]).all()
    own = cohort[cohort["id"].isin(table["id"])]
    np.testing.assert_allclose(table.sort_values(["id", "time"])[["time", "value"]], own[["year", "y"]])


def test_movement_is_the_cross_table_of_assignments(selection):
    table = tm.plot.data.movement(selection).query("solution == 2")
    expected = pd.crosstab(selection.fit(classes=2).assignments, selection.fit(classes=3).assignments)
    found = table.pivot_table("subjects", "from", "to", "sum", fill_value=0)
    np.testing.assert_array_equal(found, expected)


def test_criteria_has_a_line_for_each_structure(selection):
    table = tm.plot.data.criteria(selection, criterion="bic").set_index(["model", "classes"])
    expected = selection.table.set_index(["model", "classes"])["bic"]
    pd.testing.assert_series_equal(table["value"].sort_index(), expected.sort_index(), check_names=False)
    assert [len(line.get_xdata()) for line in tm.plot.criteria(selection).lines] == [3, 3, 1]


def test_categories_have_probabilities_beside_observed_shares(cohort):
    data = cohort.assign(grade=pd.cut(cohort["y"], [0, 10, 14, 99], labels=["low", "mid", "high"]))
    fit = tm.Model("grade ~ year", id="id", time="year", family="ordinal").fit(data, 2, starts=4)
    table = tm.plot.data.categories(fit)
    np.testing.assert_allclose(table.groupby(["kind", "class", "time"])["estimate"].sum(), 1)
    observed = rows(table[table["category"] == "mid"], "observed")
    expected = weighted_means(fit, data.assign(mid=data["grade"] == "mid"), "mid", data["year"])
    np.testing.assert_allclose(observed["estimate"], expected[observed.index])
    assert [ax.get_title("left") for ax in tm.plot.categories(fit)] == ["grade = low", "grade = mid", "grade = high"]


def test_a_binary_outcome_of_labels_names_the_one_that_is_plotted(cohort):
    data = cohort.assign(state=np.where(cohort["y"] > 11, "ill", "not ill"))
    fit = tm.Model("state ~ year", id="id", time="year", family="bernoulli").fit(data, 1)
    assert tm.plot.trajectories(fit).get_ylabel() == "Probability of state = ill"
    observed = rows(tm.plot.data.trajectories(fit), "observed")["estimate"]
    np.testing.assert_allclose(observed, (data["state"] == "ill").groupby(data["year"]).mean())


def test_a_class_keeps_its_name_and_colour_in_every_plot(fit, cohort, selection):
    named = fit.relabel(["high", "low"], order=[2, 1], reference="high")
    curves = {line.get_label(): line for line in tm.plot.trajectories(named).lines}
    assert curves["high"].get_ydata().min() > curves["low"].get_ydata().max()
    assert (curves["high"].get_color(), curves["low"].get_color()) == (style.look(0).color, style.look(1).color)
    odds = named.predictors("age", cohort)
    point = tm.plot.forest(odds).lines[-1]
    assert (point.get_color(), point.get_xdata()[0]) == (style.look(1).color, odds.coefficients["odds_ratio"].iloc[-1])
    highest = max(
        tm.plot.solutions([selection.fit(classes=3), named])[0].lines, key=lambda one: one.get_xdata()[-1] < 4
    )
    assert highest.get_color() == style.look(0).color


@pytest.mark.parametrize(
    "name", ["trajectories", "residuals", "normality", "posteriors", "starts", "attrition", "correlation"]
)
def test_plots_take_and_return_axes_and_change_no_settings(fit, name):
    ax, before = pyplot.subplots()[1], dict(mpl.rcParams)
    assert getattr(tm.plot, name)(fit, ax) is ax
    assert ax.has_data()
    assert dict(mpl.rcParams) == before
    assert len(pyplot.get_fignums()) == 1


def test_wrong_arguments_are_refused(fit, tmp_path):
    with pytest.raises(tm.TrajmixError, match="2 panels"):
        tm.plot.individuals(fit, pyplot.subplots()[1])
    with pytest.raises(tm.TrajmixError, match="not an outcome"):
        tm.plot.trajectories(fit, outcome="z")
    with pytest.raises(tm.TrajmixError, match="no categories"):
        tm.plot.categories(fit)
    with pytest.raises(tm.TrajmixError, match=r"tm\.select"):
        tm.plot.criteria(fit)
    with pytest.raises(tm.TrajmixError, match=r"\.png, \.svg or \.pdf"):
        tm.plot.save(pyplot.figure(), tmp_path / "plot.gif")


def test_labels_stay_text_in_every_format(fit, tmp_path):
    names = [r"$\frac{a}$ & <b>", "_x$^$\x07"]
    ax = tm.plot.trajectories(fit.relabel(names))
    assert isinstance(ax, Axes)
    for suffix, start in {"svg": b"<?xml", "png": b"\x89PNG", "pdf": b"%PDF"}.items():
        tm.plot.save(ax, tmp_path / f"plot.{suffix}")
        assert (tmp_path / f"plot.{suffix}").read_bytes().startswith(start)
    texts = set(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())
    assert {r"$\frac{a}$ & <b> (60%)", "_x$^$  (40%)"} <= texts


def test_twenty_classes_differ_in_colour_and_without_it():
    looks = [style.look(place) for place in range(20)]
    assert len({look.color for look in looks}) == len({look.marker for look in looks}) == 20


@pytest.mark.parametrize("first", ["import trajmix.report.words", "from trajmix import report", "tm.report"])
def test_report_is_callable_whatever_is_imported_first_and_loads_nothing_heavy(first):
    code = f"""
import sys, trajmix as tm
{first}
import trajmix.report.words, trajmix.cli
trajmix.cli.main(["analyze", "--help"])
assert callable(tm.report) and tm.report.words
assert not {{"numpy", "pandas", "matplotlib"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


@pytest.mark.parametrize("family", ["gaussian", "ordinal"])
def test_a_loaded_fit_draws_its_curves_and_refuses_what_needs_data(cohort, tmp_path, family):
    data = cohort.assign(y=np.digitize(cohort["y"], [10, 14]))
    fit = tm.Model("y ~ year", id="id", time="year", family=family).fit(data, 2, starts=4)
    fit.save(tmp_path / "model.json")
    loaded = tm.load(tmp_path / "model.json")
    line = np.ravel(tm.plot.trajectories(loaded))[0].lines[0]
    expected = fit.curves(line.get_xdata())["estimate"][: len(line.get_xdata())]
    np.testing.assert_allclose(line.get_ydata(), expected)
    assert set(tm.plot.data.trajectories(loaded)["kind"]) == {"fitted"}
    for plot in tm.plot.individuals, tm.plot.residuals, tm.plot.attrition, lambda fit: tm.report(fit, tmp_path / "a"):
        with pytest.raises(tm.TrajmixError, match="saved model holds none"):
            plot(loaded)
