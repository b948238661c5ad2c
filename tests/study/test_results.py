"""The batched runner against ordinary fits to the same data sets, and its measures against plain formulas."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import trajmix as tm
from trajmix.study import load, measures, run
from trajmix.study.measures import quantile_error

MODEL = tm.cpmm("y", id="id", time="time")
# The high class comes first, so that the truth's order is not the one in which a fit numbers its classes.
POPULATION = tm.Population(MODEL, coefficients=[[3, 1], [0, 0]], proportions=[0.3, 0.7], sd=1.5, correlation=0.4)
DESIGN = {
    "population": POPULATION,
    "sample": {"subjects": 120, "waves": 4},
    "analysis": {"classes": [1, 2], "coverage": ["robust", "observed"]},
}


@pytest.mark.parametrize("sample", [{}, {"missed": 0.2, "dropout": 0.1}])
def test_every_record_is_that_of_an_ordinary_fit(sample):
    design = load(DESIGN, replicates=3, sample=sample)
    fits, estimates, counts = (table.query("replicate == 3") for table in run(design, n_jobs=1).records)
    data = design.data(1, 3)
    fit = MODEL.fit(data, 2, starts=20).relabel(order=[2, 1]).relabel(names=[1, 2])
    assert fits["loglik"].tolist() == pytest.approx([MODEL.fit(data, 1).loglik, fit.loglik], abs=1e-5)
    assert fits["entropy"].iloc[1] == pytest.approx(fit.entropy, abs=1e-4)
    true = data.groupby("id")["true_class"].first()
    assert counts["count"].tolist() == pd.crosstab(fit.assignments, true).to_numpy().ravel().tolist()
    assert fits["accuracy"].iloc[1] == pytest.approx((fit.assignments == true).mean())
    both = estimates.merge(fit.parameters, on=["part", "term", "class"], suffixes=("", "_fit"))
    assert both["truth"].tolist() == pytest.approx([3, 0, 1, 0, 2.25, 2.25, 0.4, 0.4, 0.3, 0.7], abs=1e-6)
    assert both["estimate"].tolist() == pytest.approx(both["estimate_fit"].tolist(), abs=1e-4)
    assert both["se_robust"].tolist() == pytest.approx(both["se"].tolist(), rel=1e-3)
    assert (both["covered_robust"] == both["truth"].between(both["lower"], both["upper"])).all()


@pytest.fixture(scope="module")
def results():
    return run(DESIGN, replicates=100, n_jobs=1)


def test_measures_follow_their_definitions(results):
    slopes = results.records.estimates.query("term == 'time' and `class` == 1")["estimate"].to_numpy()
    row = results.bias.query("term == 'time' and `class` == 1").iloc[0]
    sd = slopes.std(ddof=1)
    assert row[["bias", "bias_mcse", "sd", "rmse"]].tolist() == pytest.approx(
        [slopes.mean() - 1, sd / 10, sd, np.sqrt(np.mean((slopes - 1) ** 2))], abs=1e-7
    )
    resampled = np.random.default_rng(0).choice(slopes, (4000, 100))
    assert row["sd_mcse"] == pytest.approx(resampled.std(axis=1).std(), rel=0.1)
    assert row["rmse_mcse"] == pytest.approx(np.sqrt(((resampled - 1) ** 2).mean(axis=1)).std(), rel=0.1)
    assert quantile_error(slopes, 0.25) == pytest.approx(np.sort(resampled)[:, 25].std(), rel=0.1)


def test_the_right_model_is_unbiased_and_covers(results):
    assert (results.bias["bias"].abs() < 4 * results.bias["bias_mcse"]).all()
    assert results.coverage.groupby("errors")["coverage"].mean().tolist() == pytest.approx([0.95, 0.95], abs=0.04)


def test_criteria_select_their_minimum_within_and_across_models():
    models = {"plain": {}, "serial": {"correlation": "ar1"}}
    results = run({**DESIGN, "models": models, "analysis": {"classes": [1, 2, 3]}}, replicates=20, n_jobs=1)
    fits = results.records.fits
    bic = (np.log(120) * fits["parameters"] - 2 * fits["loglik"]).to_numpy().reshape(2, 20, 3)
    within = [np.bincount(own.argmin(axis=1), minlength=3) / 20 for own in bic]
    across = np.bincount(np.hstack(bic).argmin(axis=1), minlength=6) / 20
    assert results.enumeration.query("criterion == 'bic'")["share"].tolist() == pytest.approx(np.ravel(within))
    assert results.choice.query("criterion == 'bic'")["share"].tolist() == pytest.approx(across)
    assert results.recovery["bic"].tolist() == pytest.approx([own[1] for own in within])


def test_membership_odds_are_taken_against_the_first_true_class():
    model = tm.lcta("y", id="id", time="time", degree=0, membership="1 + x")
    population = tm.Population(model, coefficients=[9, 0, 5], membership=[0, [0.5, 1], [-0.5, -1]], sd=1)
    sample = {"subjects": 2000, "waves": 2, "covariates": {"x": {"values": [-1, 1]}}}
    for align in ("optimal", "Intercept"):
        analysis = {"classes": [3], "align": align}
        bias = run({"population": population, "sample": sample, "analysis": analysis}, replicates=3, n_jobs=1).bias
        assert bias.query("part == 'membership'")["truth"].tolist() == pytest.approx([0.5, -0.5, 1, -1])
        assert bias["bias"].abs().max() < 0.2
        assert bias.query("part == 'proportion'")["bias"].abs().max() < 0.025


def test_coefficients_of_another_curve_have_no_truth_but_its_means_do():
    design = {**DESIGN, "models": {"bent": {"formula": "y ~ 1 + time + I(time**2)"}}, "analysis": {"classes": [2]}}
    bias = run(design, replicates=2, n_jobs=1).bias.set_index("part")
    assert bias.loc["curve", "truth"].isna().all()
    assert bias.loc["mean", "truth"].tolist() == pytest.approx([3, 0, 4, 0, 5, 0, 6, 0], abs=1e-6)


def test_terms_that_learn_from_the_data_have_a_truth_only_where_they_match_the_populations():
    model = tm.Model("y ~ 1 + poly(time, 2)", id="id", time="time")
    population = tm.Population(model, coefficients=[[4, 30, 10], [0, 0, 0]], sd=1)
    design = {"population": population, "sample": {"waves": 5}, "analysis": {"classes": [2], "starts": 3}}
    bias = run({**design, "factors": {"sample.subjects": [1000, 3000]}}, replicates=2, n_jobs=1).bias
    linear = bias.query("term == 'poly(time, 2)[1]' and `class` == 1")  # its columns shrink as the rows grow
    assert linear["mean"].tolist() == pytest.approx([30, 30 * 3**0.5], abs=4)
    assert linear["truth"].tolist() == pytest.approx([30, np.nan], nan_ok=True)


def test_a_truth_that_some_replicates_lack_is_used_for_none(results):
    estimates = results.records.estimates
    estimates = estimates.assign(truth=estimates["truth"].mask(estimates.eval("replicate == 2 and term == 'time'")))
    assert measures.bias(estimates).query("term == 'time'")[["truth", "bias", "rmse"]].isna().all(axis=None)
    assert set(results.coverage["term"]) - set(measures.coverage(estimates)["term"]) == {"time"}


def test_a_total_variance_is_not_held_against_a_residual_one():
    model = tm.Model("y ~ 1", id="id", time="time", random="1")
    population = tm.Population(model, coefficients=[9, 0], sd=1, random_covariance=2)
    models = {"own": {"random": "1"}, "equivalent": {"correlation": "cs"}}
    design = {**DESIGN, "population": population, "models": models, "analysis": {"classes": [2], "starts": 3}}
    rows = run(design, replicates=3, n_jobs=1).bias.query("term == 'residual variance' and `class` == 1")
    found = rows.set_index("model").loc[list(models)]
    assert found["mean"].tolist() == pytest.approx([1, 3], abs=0.5)
    assert found["truth"].tolist() == pytest.approx([1, np.nan], nan_ok=True)


def test_refused_data_sets_are_counted_against_every_share():
    population = tm.Population(MODEL.replace(common="x"), coefficients=[[9, 1], [0, 0]], common=1, sd=1, correlation=0)
    rare = {"x": {"values": [0, 1], "probabilities": [0.97, 0.03]}}
    design = load({"population": population, "sample": {"subjects": 30, "waves": 3, "covariates": rare}}, replicates=10)
    constant = sum(design.data(1, replicate)["x"].nunique() == 1 for replicate in range(1, 11))
    results = run(design, n_jobs=1)
    assert 0 < constant < 10
    assert results.failures.query("status.str.contains('does not vary')")["count"].tolist() == [constant] * 4
    assert results.enumeration.query("criterion == 'bic'")["share"].sum() == pytest.approx(1 - constant / 10)
    assert results.recovery["fits"].tolist() == [10 - constant]
    assert f"a problem: {results.failures['count'].sum()} of 40" in repr(results)


def test_planning_runs_along_the_sample_size_and_not_along_what_harms():
    design = {**DESIGN, "sample": {"waves": 4}, "analysis": {"classes": [1, 2], "starts": 2}}
    noise = {"population.parameters.sd": [1, 9]}
    both = run({**design, "factors": {**noise, "sample.subjects": [60, 90]}}, replicates=1, n_jobs=1)
    assert both.needed().query("`population.parameters.sd` == 1 and criterion == 'bic'")["needed"].tolist() == [60]
    with pytest.raises(tm.TrajmixError, match="No factor sets"):
        run(load(design, sample={"subjects": 60}, factors=noise), replicates=1, n_jobs=1).needed()


def test_planning_names_the_least_level_that_reaches_the_target():
    population = tm.Population(tm.lcta("y", id="id", time="time", degree=0), coefficients=[0, 1], sd=1)
    factors = {"sample.subjects": [1500, 15, 1000], "sample.waves": [4], "population.parameters.sd": [1, 10]}
    analysis = {"classes": [1, 2], "criteria": ["bic"], "starts": 5}
    results = run({"population": population, "factors": factors, "analysis": analysis}, replicates=20, n_jobs=1)
    assert results.needed(target=1)["needed"].fillna(-1).tolist() == [1000, -1]
    assert tm.plot.planning(results, Figure())[0].lines[0].get_xdata().tolist() == [15, 1000, 1500]
    with pytest.raises(tm.TrajmixError, match='Choose from "subjects"'):
        results.needed("size")
