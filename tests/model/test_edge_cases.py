"""What real data hold: sparse waves, outliers, ties, awkward names, and slips in the arguments."""

import numpy as np
import oracle
import pandas as pd
import pytest
from cohorts import cohort

import trajmix as tm
from trajmix.engine.optimise import Climbers

COLUMNS = {"id": "id", "time": "time"}
DATA = cohort(0, 60, gap=8.0)
OWN_TIMES = cohort(0, 60, own_times=True, gap=8.0)
LONE_WAVE = pd.concat([DATA, DATA.query("id == 7").tail(1).assign(time=9.0)], ignore_index=True)


def fitted(data, classes=2, formula="y ~ 1 + time", se="robust", **options):
    return tm.Model(formula, **COLUMNS, **options).fit(data, classes, starts=10, se=se)


def codes(fit):
    return [flag.code for flag in fit.flags]


@pytest.fixture(scope="module")
def miscoded():
    """One subject's outcomes lie near a missing-value code."""
    return DATA.assign(y=DATA["y"] + 99_999 * (DATA["id"] == 3))


def test_a_distant_class_puts_no_variance_on_the_boundary(miscoded):
    far, near = fitted(miscoded, 3), fitted(DATA.assign(y=DATA["y"] + 99 * (DATA["id"] == 3)), 3)
    assert "boundary" not in codes(far)
    np.testing.assert_allclose(far.variances[["estimate", "se"]], near.variances[["estimate", "se"]], rtol=1e-3)


def test_a_class_of_one_subject_has_the_errors_of_its_own_regression(miscoded):
    fit = fitted(miscoded, 3)
    design = np.vander(DATA.query("id == 3")["time"], 2, increasing=True)
    expected = np.sqrt(fit.variances["estimate"][0] * np.diag(np.linalg.inv(design.T @ design)))
    np.testing.assert_allclose(fit.coefficients.query("`class` == 3")["se"], expected, rtol=1e-3)


def test_a_mean_that_no_visit_bears_on_is_flagged():
    fit = fitted(LONE_WAVE, formula="y ~ 0 + C(time)")
    errors = fit.curves([9.0])["se"]
    assert codes(fit) == ["undetermined"]
    assert f"Class {errors.isna().argmax() + 1} has next to no visits" in fit.flags[0].message
    assert errors.max() == pytest.approx(np.sqrt(fit.variances["estimate"][0]), rel=1e-3)
    assert not codes(fitted(LONE_WAVE))


def test_a_lone_visit_cannot_have_its_own_mean_and_variance():
    with pytest.raises(tm.TrajmixError, match=r'Only id "7" is seen where "time" is 9.*variance="constant"'):
        tm.lca("y", **COLUMNS).fit(LONE_WAVE, 1)


@pytest.mark.parametrize("formula", ["y ~ 0 + C(wave)", "y ~ 1 + time"])
def test_the_baseline_of_a_change_score_has_no_variance(formula):
    change = DATA.assign(y=DATA["y"] - DATA.groupby("id")["y"].transform("first"))
    with pytest.raises(tm.TrajmixError, match=r'"y" is 0 on every row where "time" is 1.*Drop the wave'):
        fitted(change, formula=formula, variance="by_time")


def test_a_class_that_covariates_decide_has_a_binomial_error():
    fit = fitted(DATA, membership="group")
    share = DATA["group"].mean()
    assert codes(fit) == ["separation"]
    np.testing.assert_allclose(fit.class_table["se"], np.sqrt(share * (1 - share) / 60), rtol=1e-3)


def test_ties_are_named_when_they_leave_only_duplicate_classes():
    (flag,) = (flag for flag in fitted(DATA.assign(y=DATA["group"])).flags if flag.degenerate)
    assert "tied values" in flag.message


def test_an_outlier_with_its_own_variance_is_not_said_to_have_none():
    fit = fitted(DATA.assign(y=DATA["y"].mask(DATA.index == 7, 2000.0)), by_class="variance")
    assert "collapsed onto 1 subject, too few for a variance" in fit.warnings[-1]


def test_a_group_with_fewer_visits_still_identifies_its_random_effect():
    data = OWN_TIMES.query("treated == 0 or wave < 4")
    fit = fitted(data, 1, random="0 + C(treated)", random_covariance="diagonal")
    assert np.isfinite(fit.variances["se"]).all()
    with pytest.raises(tm.TrajmixError, match="does not vary within subjects"):
        fitted(data, 1, random="0 + C(treated)")


@pytest.mark.parametrize("classes", [1, 2])
@pytest.mark.parametrize("rho", [-0.7, 0.7])
def test_the_sign_of_an_autocorrelation_is_found_when_most_lags_are_even(rho, classes):
    rng = np.random.default_rng(0)
    y = rng.multivariate_normal(np.zeros(7), rho ** np.abs(np.subtract.outer(range(7), range(7))), 150)
    y += 4 * rng.integers(classes, size=(150, 1))
    data = pd.DataFrame({"id": np.arange(150).repeat(7), "time": np.tile(np.arange(7.0), 150), "y": y.ravel()})
    data = data.query("time % 2 == 0 or id < 10")
    fit = fitted(data, classes, correlation="ar1")
    assert fit.variances["estimate"][1] == pytest.approx(rho, abs=0.08)
    assert fit.loglik == pytest.approx(oracle.loglik(fit.model, fit.parameters, data))


@pytest.mark.parametrize("options", [{"formula": "y ~ 0 + C(time)"}, {"correlation": "ar1"}, {"variance": "by_time"}])
def test_waves_that_differ_by_rounding_are_refused(options):
    data = DATA.assign(time=np.where(DATA["id"] % 2, DATA["wave"] * 0.1, DATA["wave"] / 10))
    with pytest.raises(tm.TrajmixError, match=r"0\.3 and 0\.30000000000000004.*Round"):
        fitted(data, **options)


def test_free_means_at_own_visit_times_point_to_waves():
    with pytest.raises(tm.TrajmixError, match=r"needs waves that subjects share.*wave="):
        tm.lca("y", **COLUMNS).fit(OWN_TIMES, 2)


@pytest.mark.parametrize("term", ["C(time_zone)", "C(time > 3)"])
def test_only_time_as_a_category_confines_the_curve_to_its_levels(term):
    data = OWN_TIMES.assign(time_zone=np.where(OWN_TIMES["treated"], "east", "west"))
    times = fitted(data, 1, f"y ~ time + {term}").curves()["time"]
    np.testing.assert_allclose(times, np.linspace(data["time"].min(), data["time"].max(), 61))


def test_common_free_means_are_drawn_at_their_times():
    fit = fitted(DATA, 1, "y ~ 1 + C(treated)", common="C(time)")
    np.testing.assert_array_equal(fit.curves()["time"], DATA["time"].unique())


@pytest.mark.parametrize("unit", [1 / 3, 1e-12, 1e9])
def test_the_default_grid_spans_the_data_in_any_unit(unit):
    curves = fitted(DATA.assign(time=(DATA["wave"] + 1 / 7) * unit), 1).curves()
    assert len(curves) == 61
    assert not curves["extrapolated"].any()


@pytest.mark.parametrize(
    ("formula", "method"), [("y ~ C(time)", "LCA"), ("y ~ C(time) - 1", "LCA"), ("y ~ 0 + C(site) + time", "LCTA")]
)
def test_the_method_follows_the_curve(formula, method):
    assert tm.Model(formula, **COLUMNS).method == method


def test_a_family_object_gives_the_same_lca_as_its_name():
    assert tm.lca("y", family=tm.families.Gaussian(), **COLUMNS).variance == "by_time"


@pytest.mark.parametrize(
    "slip",
    [
        {"common": ["age", "treated"]},
        {"common": "1"},
        {"membership": ["age"]},
        {"by_class": True},
        {"nugget": "no"},
        {"id": None},
        {"time": 3},
        {"weights": DATA["age"]},
    ],
    ids=lambda slip: next(iter(slip)),
)
def test_a_slip_in_an_argument_is_named(slip):
    with pytest.raises(tm.TrajmixError, match=next(iter(slip))):
        tm.lcta("y", **COLUMNS | slip).fit(DATA, 1)


def test_covariates_of_curves_need_values():
    with pytest.raises(tm.TrajmixError, match="by name"):
        fitted(DATA, 1, common="age").curves(covariates=["age"])


def test_a_distant_class_changes_neither_the_errors_nor_the_flags():
    data, model = cohort(0, 80), tm.Model("y ~ 1 + time", id="id", time="time", random="1")
    near, far = (model.fit(data.assign(y=data["y"] + gap * (data["id"] < 5)), 3, starts=20) for gap in (100, 30_000))
    np.testing.assert_allclose(far.parameters["se"], near.parameters["se"], rtol=0.01)
    assert not far.flags


def test_the_limit_of_compound_symmetry_follows_the_visits_and_not_the_waves():
    rng = np.random.default_rng(0)
    y, time = (
        rng.multivariate_normal([0, 0], [[1, -0.5], [-0.5, 1]], 600),
        rng.integers(8, size=(600, 1)) + np.arange(2),
    )
    data = {"id": np.arange(600).repeat(2), "time": time.ravel(), "y": y.ravel()}
    fit = tm.cpmm("y", id="id", time="time", correlation="cs").fit(data, 1)
    assert fit.variances.set_index("term").loc["correlation", "estimate"] == pytest.approx(-0.5, abs=0.08)
    with pytest.raises(tm.TrajmixError, match='id "a"'):
        fit.predict_proba({"id": ["a"] * 5, "time": range(5), "y": [0, 1, 0, 1, 0.5]})


def test_a_covariate_whose_name_begins_that_of_a_category_is_held_at_its_mean():
    data = cohort(0).assign(age_group=lambda frame: frame["treated"])
    fit = tm.Model("y ~ time + age + C(age_group)", id="id", time="time").fit(data, 1)
    assert fit.curves([2])["estimate"][0] == pytest.approx(fit.curves([2], {"age": data["age"].mean()})["estimate"][0])


def test_a_higher_start_that_never_converges_is_passed_over_and_named(monkeypatch):
    model = tm.Model("y ~ 1 + time", **COLUMNS)
    best = model.fit(cohort(0, 100), 5)
    engine_value = best.loglik - best.sample.jacobian
    monkeypatch.setattr(Climbers, "converged", property(lambda rows: rows.loglik < engine_value - 0.2))
    other = model.fit(cohort(0, 100), 5)
    assert other.converged
    assert other.search.passed_over == pytest.approx(best.loglik - other.loglik, abs=1e-3)
    assert "higher ridge" in {flag.code for flag in other.flags} - {flag.code for flag in best.flags}
