from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort
from scipy.stats import kstest

import trajmix as tm
from trajmix.inference import visits
from trajmix.inference.moment_test import combined


def model(**options):
    return tm.Model("y ~ 1 + time", id="id", time="time", **options)


def serial(seed, rho, subjects=300, waves=5, sd=1.0):
    """Three classes of lines with AR(1) errors, whose standard deviation broadcasts against (subjects, waves)."""
    rng = np.random.default_rng(seed)
    time, group = np.arange(waves), np.arange(subjects)[:, None] % 3
    errors = rng.multivariate_normal(np.zeros(waves), rho ** np.abs(time - time[:, None]), subjects)
    y = group * (0.64 + 1.264 * time / time.max()) + sd * errors
    return pd.DataFrame({"id": np.arange(subjects).repeat(waves), "time": np.tile(time, subjects), "y": y.ravel()})


def test_tables_match_plain_sums():
    data = serial(0, 0.4, 60).sample(frac=0.8, random_state=0).assign(y=lambda frame: 100 + 7 * frame["y"])
    fit = model(correlation="ar1").fit(data, 2, starts=10)
    check, wide = fit.check_covariance(), data.pivot(index="id", columns="time", values="y")
    curves, totals = fit.curves(range(5)).pivot(index="class", columns="time", values="estimate"), np.zeros((4, 4))
    for label, weight in fit.posterior.items():
        residual = wide - curves.loc[label]
        variances = (residual**2).mul(weight, axis=0).sum() / residual.notna().mul(weight, axis=0).sum()
        np.testing.assert_allclose(check.variances.set_index("class").loc[label, "observed"], variances)
        for first, second in combinations(range(5), 2):
            a, b = residual[[first, second]].dropna().T.to_numpy()
            own = weight[residual[[first, second]].dropna().index]
            totals[second - first - 1] += own.sum(), own @ a**2, own @ b**2, own @ (a * b)
    pairs, first, second, cross = totals.T
    variance, rho = fit.variances["estimate"].iloc[:2]
    np.testing.assert_allclose(check.correlations["pairs"], pairs)
    np.testing.assert_allclose(check.correlations["observed"], cross / np.sqrt(first * second))
    np.testing.assert_allclose(check.correlations["semivariance"], (first + second - 2 * cross) / (2 * pairs))
    np.testing.assert_allclose(check.correlations["implied"], rho ** np.arange(1, 5))
    np.testing.assert_allclose(check.variances["implied"], variance)
    np.testing.assert_allclose(check.saturated, wide.corr())


def test_one_class_correlation_test_is_the_likelihood_ratio_test_to_first_order():
    data = serial(1, 0.06, 6000, 3).query("id % 3 == 0")
    small, large = (model(correlation=name).fit(data, 1) for name in ("independent", "toeplitz"))
    test = small.check_covariance().tests.iloc[0]
    assert test["df"] == 2
    assert test["statistic"] == pytest.approx(2 * (large.loglik - small.loglik), rel=0.15)


def test_p_is_uniform_under_a_true_model():
    true = model(correlation="ar1")
    samples = (serial(seed, 0.5, 150).sample(frac=0.85, random_state=seed) for seed in range(60))
    assert kstest([true.fit(data, 3, starts=4).check_covariance().p for data in samples], "uniform").pvalue > 0.01


def test_ignored_correlation_reaches_the_warnings_and_the_summary():
    fit = model().fit(serial(2, 0.25), 3, starts=10)
    check = fit.check_covariance()
    assert not check.passed
    assert "at lag 1" in check.message
    assert check.message in fit.warnings
    assert "does not fit" in fit.summary()


@pytest.mark.parametrize(
    ("sd", "remedy"),
    [(1 + 0.2 * np.arange(5), 'variance="by_time"'), (0.7 + 0.3 * (np.arange(300)[:, None] % 3), "by_class=")],
)
def test_unequal_variances_are_named(sd, remedy):
    assert remedy in model().fit(serial(3, 0, sd=sd), 3, starts=10).check_covariance().message


def test_a_saturated_covariance_leaves_nothing_to_test():
    fit = model(correlation="unstructured", variance="by_time").fit(serial(4, 0.3), 1)
    assert np.isnan(fit.check_covariance().p)
    assert fit.warnings == []


def test_own_times_give_a_variogram():
    fit = model(correlation="exponential").fit(cohort(0, 200, own_times=True), 2, starts=10)
    check = fit.check_covariance()
    assert check.irregular
    assert check.correlations["pairs"].sum() == pytest.approx(200 * 10)
    assert check.correlations["implied_semivariance"].is_monotonic_increasing


def test_frequency_weights_count_as_people():
    data = serial(5, 0.25, 90).assign(copies=lambda frame: 1 + frame["id"] % 2)
    expanded = pd.concat([data, data.query("copies == 2").assign(id=lambda frame: -frame["id"])])
    weighted, plain = (
        model(frequency="copies").fit(data, 2).check_covariance(),
        model().fit(expanded, 2).check_covariance(),
    )
    pd.testing.assert_frame_equal(weighted.correlations, plain.correlations, atol=1e-4)
    assert weighted.tests["statistic"][0] == pytest.approx(plain.tests["statistic"][0], rel=0.15)


def test_a_cluster_of_copies_adds_no_evidence():
    data = serial(6, 0.1, 150).assign(site=lambda frame: frame["id"])
    copies = pd.concat([data.assign(id=data["id"] + 1000 * copy) for copy in range(4)])
    once, four = (model(cluster="site").fit(one, 3, starts=10).check_covariance().tests for one in (data, copies))
    np.testing.assert_allclose(four["statistic"], once["statistic"], rtol=0.1)


def test_log_normal_is_checked_as_its_logarithm():
    data = serial(7, 0.25, 90)
    logged = model(family="log_normal").fit(data.assign(y=np.exp(data["y"])), 2, starts=10).check_covariance()
    plain = model().fit(data, 2, starts=10).check_covariance()
    pd.testing.assert_frame_equal(logged.variances, plain.variances, atol=1e-4)


@pytest.mark.parametrize("family", ["bernoulli", "ordinal", "poisson"])
def test_other_families_fail_only_on_correlated_data(family):
    data = serial(8, 0.7, 450)
    data["y"] = (data["y"] > 0.8) * 1 if family == "bernoulli" else data["y"].round().clip(0, 4)
    fit = model(family=family).fit(data, 2, starts=10)
    assert fit.check_covariance().p < 1e-4
    assert model(family=family).fit(fit.simulate(), 2, starts=10).check_covariance().p > 0.001


def test_random_effects_of_a_binary_outcome_imply_correlation():
    data = cohort(9, 300, classes=1).assign(y=lambda frame: (frame["y"] > 10) * 1)
    truth = model(family="bernoulli", random="1").fit(data, 1)
    check = truth.model.fit(truth.simulate(), 1).check_covariance()
    assert check.p > 0.001
    assert (check.correlations["implied"] > 0.2).all()
    np.testing.assert_allclose(check.correlations["observed"], check.correlations["implied"], atol=0.12)


def test_large_data_are_checked_on_an_excerpt(monkeypatch):
    monkeypatch.setattr(visits, "MOST_SUBJECTS", 100)
    data = serial(10, 0.4, 150, waves=70)
    right, wrong = (model(correlation=name).fit(data, 3, starts=4).check_covariance() for name in ("ar1", "cs"))
    assert right.subjects == 100
    assert right.correlations["lag"].max() == visits.MOST_VISITS - 1
    assert wrong.p < 1e-9 < 0.001 < right.p


def test_several_outcomes_are_checked_one_by_one():
    data = serial(11, 0).assign(z=serial(12, 0.5)["y"])
    both = tm.MultiTrajectory([tm.lcta(name, id="id", time="time", degree=1) for name in "yz"])
    check = both.fit(data, 3, starts=10).check_covariance()
    assert 'Residuals of "z"' in check.message
    assert check.correlations["outcome"].tolist() == ["y"] * 4 + ["z"] * 4


def test_combined_p_is_uniform():
    p = np.random.default_rng(0).random((2000, 3)) * [1, 1, np.nan]
    assert kstest([combined(row, np.array([0.7, 0.15, 0.15])) for row in p], "uniform").pvalue > 0.01
