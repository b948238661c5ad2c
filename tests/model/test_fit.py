"""What a fit reports."""

import numpy as np
import oracle
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from cohorts import cohort
from scipy.special import softmax

import trajmix as tm


def line(**options):
    return tm.Model("y ~ 1 + time", id="id", time="time", **options)


def codes(fit):
    return {flag.code for flag in fit.flags}


def test_one_class_errors_equal_those_of_clustered_least_squares():
    data = cohort(0, 80, missed=0.2)
    ols = smf.ols("y ~ 1 + time + age", data)
    clustered = ols.fit(cov_type="cluster", cov_kwds={"groups": data["id"], "use_correction": False})
    robust, observed = (line(common="age").fit(data, 1, se=se) for se in ("robust", "observed"))
    np.testing.assert_allclose(robust.coefficients["estimate"], clustered.params, rtol=1e-6)
    np.testing.assert_allclose(robust.coefficients["se"], clustered.bse, rtol=1e-4)
    np.testing.assert_allclose(observed.coefficients["se"], ols.fit().bse * np.sqrt(1 - 3 / len(data)), rtol=1e-4)
    variance = observed.variances.iloc[0]
    assert variance["se"] == pytest.approx(variance["estimate"] * np.sqrt(2 / len(data)), rel=1e-4)
    assert robust.entropy == 1


def test_natural_errors_equal_those_of_the_oracles_hessian():
    data, model = cohort(2, 50, 4, missed=0.1), line(correlation="ar1", by_class=["variance"], membership="treated")
    fit = model.fit(data, 2, se="observed")
    table = fit.parameters.query("part != 'proportion'").reset_index(drop=True)
    free = table.groupby(["part", "term", table["class"].where(~table["shared"], 0)]).ngroup().to_numpy()
    steps = 0.02 * table["se"].groupby(free).first().to_numpy()
    nudges = np.diag(steps)

    def at(shift):
        return oracle.loglik(model, table.assign(estimate=table["estimate"] + shift[free]), data)

    centre, both_ways = at(0 * steps), np.zeros((len(steps), len(steps)))
    for a, b in zip(*np.triu_indices(len(steps)), strict=True):
        both_ways[a, b] = both_ways[b, a] = at(nudges[a] + nudges[b]) + at(-nudges[a] - nudges[b]) - 2 * centre
    own = np.diag(both_ways) / 4
    hessian = (both_ways - own - own[:, None]) / (2 * np.outer(steps, steps))
    assert centre == pytest.approx(fit.loglik, abs=1e-7)
    np.testing.assert_allclose(np.sqrt(np.diag(np.linalg.inv(-hessian)))[free], table["se"], rtol=0.01)


def test_classes_run_from_low_to_high_and_agree_with_the_oracle():
    data, model = cohort(3, 90, classes=3, missed=0.2), line(random="1")
    fit = model.fit(data, 3)
    assert list(fit.posterior.columns) == [1, 2, 3]
    assert fit.curves([3.0])["estimate"].is_monotonic_increasing
    np.testing.assert_allclose(fit.posterior, softmax(oracle.joint(model, fit.parameters, data), axis=1), atol=1e-8)
    np.testing.assert_allclose(fit.proportions, fit.posterior.mean(), atol=1e-4)
    assert (fit.assignments == data.groupby("id")["group"].first() + 1).mean() > 0.9
    assert fit.bic == pytest.approx(-2 * fit.loglik + 10 * np.log(90))


def test_who_was_left_out_and_why():
    data = cohort(0, 40)
    data.loc[data["id"] == 3, "y"] = np.nan
    data.loc[data["id"] == 5, "treated"] = np.nan
    data.loc[data["id"] == 8, "dose"] = np.nan
    data.loc[(data["id"] == 9) & (data["wave"] > 0), ["y", "treated"]] = np.nan  # a single visit still counts
    fit = line(membership="treated", common="dose", correlation="ar1").fit(data, 2)
    assert fit.excluded.to_dict() == {
        3: "the outcome is never observed",
        5: '"treated" is missing',
        8: "no visit has all the covariates",
    }
    assert (fit.n_subjects, fit.n_observations) == (37, 181)
    assert "Left out: 1 subject" in fit.summary()


def test_a_wave_that_everyone_missed_still_counts():
    data = cohort(0, 100)
    blank = line(correlation="ar1").fit(data.assign(y=data["y"].mask(data["wave"] == 2)), 1)
    numbered = line(correlation="ar1", wave="wave").fit(data.query("wave != 2"), 1)
    assert blank.loglik == pytest.approx(numbered.loglik, abs=1e-6)
    assert abs(line(correlation="ar1").fit(data.query("wave != 2"), 1).loglik - blank.loglik) > 0.1


def test_compound_symmetry_may_be_negative():
    data = cohort(0, 300, own_times=True)
    noise = pd.Series(np.random.default_rng(0).normal(size=len(data)))
    data["y"] = noise - 0.6 * noise.groupby(data["id"]).transform("mean")
    rho = line(correlation="cs").fit(data, 1).variances.set_index("term").loc["correlation"]
    assert rho["estimate"] == pytest.approx(-0.168 / 0.832, abs=3 * rho["se"])


def test_brownian_motion_from_time_zero_with_only_a_random_intercept():
    data, model = cohort(0, 60, own_times=True), line(correlation="brownian", random="1")
    data["time"] -= data.groupby("id")["time"].transform("min")
    fit = model.fit(data, 2, starts=8)
    assert fit.loglik == pytest.approx(oracle.loglik(model, fit.parameters, data), abs=1e-3)
    assert fit.converged
    assert fit.coefficients["se"].between(0.01, 2).all()


def test_a_variance_on_the_boundary_does_not_blank_the_rest():
    data = cohort(0, 100)
    noise = pd.Series(np.random.default_rng(0).normal(size=len(data)))
    data["y"] = noise - 0.5 * noise.groupby(data["id"]).transform("mean")
    fit = line(random="1").fit(data, 1)
    assert codes(fit) == {"boundary"}
    errors = fit.variances.set_index("term")["se"]
    assert np.isnan(errors["variance of Intercept"])
    np.testing.assert_allclose(fit.coefficients["se"], line().fit(data, 1).coefficients["se"], rtol=1e-3)


def test_separation_is_named_and_leaves_the_curves_their_errors():
    fit = line(membership="marker").fit(cohort(0, 80).assign(marker=lambda data: data["group"]), 2)
    assert "separation" in codes(fit)
    assert fit.membership.set_index("term")["se"].isna()["marker"]
    assert fit.coefficients["se"].notna().all()


def test_a_collapsed_class_never_beats_a_regular_solution():
    data = cohort(0, 80)
    data.loc[data["id"] < 3, "y"] = 7.0  # flat subjects, on whom a class's own variance can vanish
    fit = line(by_class=["variance"]).fit(data, 3)
    assert fit.starts["collapsed"].any()
    assert not fit.degenerate
    assert fit.variances["estimate"].min() > 0.1


def test_a_class_with_a_truly_small_variance_is_not_taken_for_collapsed():
    rng, data = np.random.default_rng(0), cohort(0, 200)
    data["y"] = data["group"] + rng.normal(size=len(data)) * np.where(data["group"], 1, 0.02)
    fit = line(by_class=["variance"]).fit(data, 2)
    assert not fit.flags
    np.testing.assert_allclose(fit.variances["estimate"], [0.02**2, 1], rtol=0.2)


def test_more_classes_than_the_data_hold_are_named():
    data = cohort(0, 100)
    noise = pd.Series(np.random.default_rng(0).normal(size=len(data)))
    data["y"] = noise - noise.groupby(data["id"]).transform("mean")  # every subject has the same mean
    fit = tm.Model("y ~ 1", id="id", time="time").fit(data, 2)
    assert fit.classes == 2
    assert codes(fit) & {"duplicate classes", "empty class"}


def test_curves_follow_a_covariate_that_time_determines():
    data = tm.datasets.schizophrenia()
    fit = tm.Model("imps79 ~ 1 + sqrt_week", id="id", time="time", common="drug").fit(data, 2)
    terms = fit.coefficients.pivot(index="class", columns="term", values="estimate")
    curves = fit.curves([0, 4], {"drug": 1}).pivot(index="class", columns="time", values="estimate")
    np.testing.assert_allclose(curves[4], terms["Intercept"] + 2 * terms["sqrt_week"] + terms["drug"], rtol=1e-6)


def test_simulated_data_have_the_same_visits_and_refit_to_the_same_curves():
    data, model = cohort(0, 400, missed=0.2), tm.Model("log(y) ~ 1 + time", id="id", time="time", correlation="cs")
    fit = model.fit(data, 2)
    simulated = fit.simulate(seed=1)
    pd.testing.assert_frame_equal(simulated[["id", "time"]], data[["id", "time"]])
    pd.testing.assert_frame_equal(simulated, fit.simulate(seed=1))
    again = model.fit(simulated, 2)
    assert (abs(again.coefficients["estimate"] - fit.coefficients["estimate"]) < 4 * again.coefficients["se"]).all()
    assert (again.assignments == simulated.groupby("id")["true_class"].first()).mean() > 0.9


def test_a_large_cohort_is_screened_on_a_subsample_and_finished_on_all():
    data, model = cohort(0, 7000, missed=0.2), line(correlation="ar1")
    fit = model.fit(data, 2, starts=10)
    assert np.abs(fit.curvature.scores.sum(axis=1)).max() < 0.05
    assert fit.search.replications >= 2


def test_constructors():
    columns = {"id": "id", "time": "age in years"}
    assert tm.lca("y", **columns).formula == "y ~ 0 + C(`age in years`)"
    assert tm.lcta("y", id="id", time="t", degree=[0, 2]).formula == ("y ~ 1", "y ~ 1 + t + I(t**2)")
    assert [make("y", **columns).method for make in (tm.lca, tm.lcta, tm.cpmm, tm.gmm)] == [
        "LCA",
        "LCTA",
        "CPMM",
        "GMM",
    ]


def test_the_summary_fits_a_terminal_and_escapes_html():
    data = cohort(0).rename(columns={"age": "<b>"})
    summary = line(common="`<b>`", random="1 + time").fit(data, 2).summary()
    assert max(map(len, str(summary).splitlines())) <= 80
    assert "<b>" not in summary._repr_html_()


def test_a_long_series_identifies_a_process_beside_a_nugget_and_an_intercept():
    assert line(random="1", correlation="ar1", nugget=True).sample(cohort(0, 5, 300)).n_observations == 1500
