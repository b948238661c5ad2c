import numpy as np
import pandas as pd
import pytest
from cohorts import cohort

import trajmix as tm
from trajmix.selection.null import OneClass


def fit_of(data, **options):
    return tm.Model("y ~ 1 + time", id="id", time="time", **options).fit(data, 1)


def wide(data):
    return data.pivot(index="id", columns="time", values="y")


def test_skew_correlation_and_visits_are_kept():
    data = cohort(0, 4000, missed=0.3, classes=1).assign(y=lambda frame: np.exp(0.3 * frame["y"]))
    before, source = data.copy(), OneClass.like(fit_of(data))
    drawn, observed = wide(source.draw(1)), wide(data)
    pd.testing.assert_frame_equal(drawn.isna(), observed.isna())
    np.testing.assert_allclose(drawn.corr("spearman"), observed.corr("spearman"), atol=0.05)
    many = pd.concat(wide(source.draw(seed)) for seed in range(10))  # one draw's tail is as noisy as the data's
    np.testing.assert_allclose(many.quantile([0.05, 0.5, 0.95]), observed.quantile([0.05, 0.5, 0.95]), rtol=0.07)
    assert abs(drawn.corrwith(observed)).max() < 0.08
    pd.testing.assert_frame_equal(wide(source.draw(1)), drawn)
    assert not wide(source.draw(2)).equals(drawn)
    pd.testing.assert_frame_equal(data, before)


def test_real_classes_do_not_survive_as_modes():
    data = cohort(1, 2000, gap=8)
    observed, drawn = wide(data).iloc[:, 0], wide(tm.null_data(fit_of(data))).iloc[:, 0]
    valley, filled = ((abs(one - observed.mean()) < 1).mean() for one in (observed, drawn))
    assert valley < 0.02 < 0.1 < filled


@pytest.mark.parametrize(
    ("family", "cuts"), [("bernoulli", [11.5]), ("ordinal", [9, 11, 12]), ("poisson", range(10, 16))]
)
def test_ties_do_not_weaken_the_correlation(family, cuts):
    data = cohort(2, 6000, missed=0.1, classes=1).assign(y=lambda frame: np.digitize(frame["y"], cuts))
    drawn, observed = wide(tm.null_data(fit_of(data, family=family))), wide(data)
    np.testing.assert_array_equal(np.sort(drawn, axis=0), np.sort(observed, axis=0))
    np.testing.assert_allclose(drawn.corr(), observed.corr(), atol=0.06)


def test_own_times_keep_their_correlation():
    data = cohort(3, 3000, own_times=True, missed=0.2, classes=1)
    fit = fit_of(fit_of(data, random="1 + time", correlation="exponential").simulate())
    observed, drawn = (one.check_covariance().correlations["observed"] for one in (fit, fit_of(tm.null_data(fit))))
    np.testing.assert_allclose(drawn, observed, atol=0.06)


def test_successes_move_with_their_trials():
    data = cohort(4, 100).assign(trials=lambda frame: 2 + frame["id"] % 9)
    data["y"] = (data["trials"] * (data["y"].rank(pct=True))).round()
    drawn = tm.null_data(fit_of(data, family=tm.families.Binomial("trials")))
    assert sorted(zip(drawn["y"], drawn["trials"], strict=True)) == sorted(zip(data["y"], data["trials"], strict=True))


def test_frequencies_become_separate_people_and_covariates_stay():
    fit = fit_of(cohort(5, 50).assign(copies=3), frequency="copies", membership="age", common="dose")
    drawn = tm.null_data(fit)
    assert fit.model.fit(drawn, 1).n_subjects == drawn["id"].nunique() == 150


def test_a_floor_and_whole_numbers_are_kept():
    data = cohort(6, 3000, classes=1).assign(y=lambda frame: (4 * (frame["y"] - 9.5)).round().clip(0))
    drawn = tm.null_data(fit_of(data))["y"]
    assert (drawn % 1 == 0).all()
    assert (drawn == 0).mean() == pytest.approx((data["y"] == 0).mean(), abs=0.03)
