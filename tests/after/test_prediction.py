"""New subjects: forecasts against the dense conditional normal and plain numerical integration."""

import numpy as np
import oracle
import pandas as pd
import pytest
from cohorts import cohort
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict

import trajmix as tm
from trajmix.engine import normal
from trajmix.model import forecast

LINE = tm.Model("y ~ 1 + time", id="id", time="time")
STRUCTURES = [
    {},
    {"random": "1 + time", "by_class": ["random", "variance"]},
    {"correlation": "cs", "variance": "by_time"},
    {"correlation": "ar1", "random": "1", "common": "dose"},
    {"correlation": "ar1", "nugget": True, "variance": "by_time"},
    {"correlation": "exponential", "nugget": True, "random": "1 + time"},
    {"correlation": "brownian", "nugget": True},
    {"correlation": "toeplitz", "random": "0 + dose"},
    {"correlation": "unstructured", "variance": "by_time"},
]


def held_out(data, seed=0):
    """Every subject keeps one visit at least."""
    draws = pd.Series(np.random.default_rng(seed).random(len(data)), data.index)
    return data.assign(y=data["y"].where((draws > 0.4) | (draws == draws.groupby(data["id"]).transform("max"))))


def curve_covariance(fit, label):
    def coefficients(theta):
        described = [one for _, one in fit.mixture.describe(theta) if one.part in ("curve", "common")]
        return np.column_stack([one.value[label - 1] for one in described])

    slopes = fit.uncertainty.jacobian(coefficients)[1]
    return slopes.T @ fit.uncertainty.covariance @ slopes


def assert_conditional_normal(fit, data):
    new, model = held_out(data), fit.model
    found = fit.forecast(new, by_class=True)
    design = oracle.design("1 + time" + (f" + {model.common}" if model.common else ""), new).to_numpy()
    for label, subjects in enumerate(oracle.moments(model, fit.parameters, new), 1):
        own, error = found[found["class"] == label].reset_index(drop=True), curve_covariance(fit, label)
        for (mean, covariance), rows in zip(subjects, new.groupby("id").indices.values(), strict=True):
            y, x = new["y"].to_numpy()[rows], design[rows]
            seen, ahead = ~np.isnan(y), np.isnan(y)
            gain = np.linalg.solve(covariance[seen][:, seen], covariance[seen][:, ahead]).T
            left = x[ahead] - gain @ x[seen]
            variance = covariance[ahead][:, ahead] - gain @ covariance[seen][:, ahead] + left @ error @ left.T
            centre, ours = mean[ahead] + gain @ (y - mean)[seen], own.iloc[rows[ahead]]
            np.testing.assert_allclose(ours["estimate"], centre, atol=1e-6)
            np.testing.assert_allclose(
                ours["prediction_upper"], stats.norm.ppf(0.975, centre, np.diag(variance) ** 0.5), atol=1e-6
            )


@pytest.mark.parametrize("options", STRUCTURES, ids=str)
def test_forecasts_are_the_conditional_normal(options, monkeypatch):
    monkeypatch.setattr(forecast, "BLOCK_ROWS", 50)
    data = cohort(2, 80)
    assert_conditional_normal(LINE.replace(**options).fit(data, 2, starts=2), data.query("id < 12"))


def test_a_negative_compound_symmetry():
    data = cohort(2, 80, gap=0)
    data["y"] -= 0.9 * data.groupby("id")["y"].transform("mean")
    fit = LINE.replace(correlation="cs").fit(data, 1)
    assert fit.variances.set_index("term")["estimate"]["correlation"] < -0.1
    assert_conditional_normal(fit, data.query("id < 12"))
    with pytest.raises(tm.TrajmixError, match='id "0" are impossible'):
        fit.predict_proba(cohort(0, 1, waves=12))


@pytest.mark.parametrize("options", [{}, {"random": "1 + time"}, {"correlation": "cs"}, {"correlation": "exponential"}])
def test_new_subjects_may_be_seen_between_the_waves(options):
    fit, new = LINE.replace(**options).fit(cohort(2, 80), 2, starts=2), cohort(3, 9, own_times=True, missed=0.4)
    expected = softmax(oracle.joint(fit.model, fit.parameters, new), axis=1)
    np.testing.assert_allclose(fit.predict_proba(new), expected, atol=1e-9)


@pytest.fixture(scope="module")
def data():
    return cohort(4, 300, gap=1.5)


@pytest.fixture(scope="module")
def fit(data):
    return LINE.replace(random="1 + time", correlation="ar1", common="age", membership="C(treated)").fit(
        data, 2, starts=4
    )


def test_intervals_are_the_mixtures_and_cover_new_subjects(fit):
    data = cohort(5, 1500, gap=1.5)
    found, ahead = fit.forecast(new := held_out(data)), new["y"].isna()
    assert data["y"].between(found["prediction_lower"], found["prediction_upper"])[ahead].mean() == pytest.approx(
        0.95, abs=0.02
    )
    row = new.index[ahead][0]
    each = fit.forecast(new[:50], by_class=True).iloc[2 * row : 2 * row + 2]
    sd = (each["prediction_upper"] - each["estimate"]) / stats.norm.ppf(0.975)
    assert each["probability"] @ stats.norm.cdf(found["prediction_upper"][row], each["estimate"], sd) == pytest.approx(
        0.975
    )


def test_residuals_use_the_random_effects(data):
    fit = LINE.replace(random="1").fit(data, 1)
    value, found = fit.parameters.set_index("term")["estimate"], fit.residuals()
    marginal = data["y"] - value["Intercept"] - value["time"] * data["time"]
    shrinkage = value["variance of Intercept"] / (value["variance of Intercept"] + value["residual variance"] / 5)
    np.testing.assert_allclose(found["observed"] - found["class_curve"], marginal, atol=1e-8)
    np.testing.assert_allclose(
        found["residual"], marginal - shrinkage * marginal.groupby(data["id"]).transform("mean"), atol=1e-8
    )


def test_ar1_continues_past_regular_waves(data):
    regular = data.assign(time=0.5 * data["wave"])
    fit = LINE.replace(correlation="ar1").fit(regular, 1)
    value, found = fit.parameters.set_index("term")["estimate"], fit.forecast(regular[:5], [2, 3])
    curve = value["Intercept"] + value["time"] * np.array([2, 3])
    assert found["estimate"][1] == pytest.approx(
        curve[1] + value["correlation at lag 1"] ** 2 * (regular["y"][4] - curve[0])
    )
    assert found["extrapolated"].tolist() == [False, True]
    with pytest.raises(tm.TrajmixError, match=r"2\.2 is not a wave"):
        fit.forecast(times=[2.2])


def test_covariates_are_carried_to_other_times(data):
    data = data.eval("square = time ** 2")
    fit = LINE.replace(formula="y ~ time + square", common="age + C(treated)", random="1").fit(data, 2, starts=2)
    first = data.query("id < 3 and wave < 3")
    rows = data.query("id < 3").assign(y=first["y"])
    found = fit.forecast(first, data["time"][:5])
    pd.testing.assert_frame_equal(found, fit.forecast(rows), check_dtype=False)
    older = fit.forecast(first, data["time"][:5], {"age": 200})
    assert older["extrapolated"].all()
    slope = fit.coefficients.set_index("term")["estimate"]["age"].iloc[0]
    np.testing.assert_allclose(older["estimate"] - found["estimate"], slope * (200 - rows["age"]))
    assert fit.curves([2], {"age": 200})["extrapolated"].all()
    assert not fit.curves([2], {"age": 55})["extrapolated"].any()


def test_a_binary_forecast_averages_over_the_random_effect(data):
    data = data.assign(y=(data["y"] > data["y"].median()) * 1.0)
    fit = LINE.replace(family="bernoulli", random="1").fit(data, 1)
    value, effect = fit.parameters.set_index("term")["estimate"], np.linspace(-25, 25, 4001)[:, None]
    for _, rows in data.query("id < 5").groupby("id"):
        chance = expit(value["Intercept"] + value["time"] * np.append(rows["time"], 7) + effect)
        prior = stats.norm.logpdf(effect[:, 0], 0, value["variance of Intercept"] ** 0.5)
        posterior = softmax(stats.bernoulli.logpmf(rows["y"], chance[:, :-1]).sum(axis=1) + prior)
        found = fit.forecast(rows, [7]).iloc[0]
        assert found["estimate"] == pytest.approx(posterior @ chance[:, -1], abs=1e-3)
        assert posterior @ ((found["lower"] < chance[:, -1]) & (chance[:, -1] < found["upper"])) == pytest.approx(
            0.95, abs=0.02
        )


def test_a_log_normal_forecast_is_that_of_the_logarithm(data):
    data = data.assign(y=np.exp(data["y"] / 5))
    own, logged = (
        LINE.replace(random="1", **one).fit(data, 1).forecast(data[:5], [6])
        for one in ({"family": "log_normal"}, {"formula": "log(y) ~ time"})
    )
    assert own["prediction_upper"][0] == pytest.approx(np.exp(logged["prediction_upper"][0]))
    sd = (logged["prediction_upper"] - logged["estimate"])[0] / stats.norm.ppf(0.975)
    assert own["estimate"][0] == pytest.approx(np.exp(logged["estimate"][0] + sd**2 / 2))


def test_a_subject_who_is_still_followed_has_not_dropped_out():
    data = cohort(0, 200, gap=1.5)
    fit = LINE.replace(dropout="1").fit(data[data["wave"] <= 4 - data["group"] * (data["id"] % 4)], 2, starts=4)
    hazard = expit(fit.coefficients.query("outcome == 'dropout'")["estimate"].to_numpy())
    for new in data[:1], data[:3]:
        finished, ongoing = (fit.predict_proba(new, ongoing=one).to_numpy()[0] for one in (False, True))
        np.testing.assert_allclose(finished, ongoing * hazard / (ongoing @ hazard))
        np.testing.assert_allclose(fit.forecast(new, [4], by_class=True, ongoing=True)["probability"], ongoing)


def test_subjects_who_cannot_be_classed_are_listed(fit, data):
    new = data.query("id < 3").copy()
    new.loc[new["id"] == 1, "treated"], new.loc[new["id"] == 2, "age"] = np.nan, 150
    found = fit.predict_proba(new)
    assert list(found.index) == [0, 2]
    assert found.attrs == {"excluded": {1: '"treated" is missing'}, "extrapolated": [2]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.assign(treated=2), "not among the model's levels"),
        (lambda rows: rows.assign(time=rows["time"] + 0.1), "not a wave"),
        (lambda rows: rows.drop(columns="age"), 'no column "age"'),
        (lambda rows: rows.assign(treated=rows["wave"] % 2), "changes within"),
        (lambda rows: rows.assign(y=np.nan), "No subject is left"),
    ],
)
def test_bad_new_data_are_refused(fit, data, change, message):
    for method in fit.predict_proba, fit.forecast, fit.residuals:
        with pytest.raises(tm.TrajmixError, match=message):
            method(change(data[:5]))


def test_scikit_learn_cross_validates_by_subject():
    data = cohort(0, 90, gap=5)
    estimator, folds = tm.TrajectoryMixture(LINE, starts=4), {"cv": GroupKFold(3)}
    search = GridSearchCV(estimator, {"classes": [1, 2], "model__random": [None, "1"]}, **folds)
    assert search.fit(data, groups=data["id"]).best_params_ == {"classes": 2, "model__random": "1"}
    best, new = search.best_estimator_, cohort(1, 20, gap=5)
    assert best.score(new) == pytest.approx(
        logsumexp(oracle.joint(best.model, best.fit_.parameters, new), axis=1).mean()
    )
    assert (cross_val_predict(best, data, groups=data["id"], **folds) == data["group"] + 1).all()
    assert best.predict_proba(new).shape == (len(new), 2)
    with pytest.raises(tm.TrajmixError, match="not fitted"):
        clone(best).score(data)


def test_new_values_are_judged_against_the_fit(tmp_path):
    data = cohort(0, 80).eval("y = 8 * y")
    fit = tm.Model("y ~ 1 + time", id="id", time="time", membership="age").fit(data, 2, starts=4)
    fit.save(tmp_path / "model.json")
    one = data.query("id == 0").assign(id=-1, y=[60, 61, 60, 62, 99])
    for own in fit, tm.load(tmp_path / "model.json"):
        together = own.predict_proba(pd.concat([data, one]))
        pd.testing.assert_frame_equal(own.predict_proba(one), together.loc[[-1]])
        assert len(own.forecast(one)) == len(own.residuals(one)) == 5
        assert together.attrs["extrapolated"] == []
        assert own.predict_proba(one.eval("age = 12 * age")).attrs["extrapolated"] == [-1]
        assert own.predict_proba(one[:1].assign(y=-999)).attrs["extrapolated"] == [-1]
        with pytest.raises(tm.TrajmixError, match="code for missing"):
            own.predict_proba(one.assign(y=[60, 61, 60, 62, -9]))
    assert not one.attrs


def test_a_subject_who_lacks_one_outcome_is_forecast_from_the_other():
    data = cohort(0).assign(z=lambda rows: (rows["y"] + np.sin(rows.index)).where(rows["id"] % 5 > 0))
    fit = tm.MultiTrajectory([LINE, tm.Model("z ~ 1 + time", id="id", time="time")]).fit(data, 2, starts=4)
    found = fit.forecast(times=[7])
    pd.testing.assert_frame_equal(found, fit.forecast(data, times=[7]))
    curves = fit.curves([7]).query("outcome == 'z'")["estimate"].to_numpy()
    np.testing.assert_allclose(found.query("outcome == 'z'")["estimate"], fit.posterior @ curves)


def test_residuals_of_ongoing_subjects_agree_with_their_forecasts():
    data = cohort(0, 120, gap=1).query("wave <= 4 - group * (id % 3)")
    fit = tm.Model("y ~ 1 + time", id="id", time="time", dropout="1").fit(data, 2, starts=4)
    ongoing = fit.residuals(data, ongoing=True)["fitted"]
    np.testing.assert_allclose(ongoing, fit.forecast(data, ongoing=True)["estimate"])
    assert not np.allclose(ongoing, fit.residuals(data)["fitted"])


@pytest.mark.parametrize(
    ("options", "sign"), [({"random": "1 + time"}, 1), ({"correlation": "ar1", "nugget": True}, -1)]
)
def test_a_wave_without_variance_of_its_own_changes_nothing_between_layouts(options, sign, monkeypatch):
    """At the first wave, subjects vary less than the model's other sources imply."""
    data = cohort(2, 150, classes=1)
    first, noise = data["wave"] == 0, np.random.default_rng(0).normal(size=len(data))
    data["y"] = np.where(first, 10 + sign * 0.3 * (data["y"].shift(-1) - 10) + 0.1 * noise, data["y"] + noise)
    model = LINE.replace(variance="by_time", **options)
    fit = model.fit(data, 1)
    variances = fit.variances["estimate"]
    assert variances.iloc[0] < 1e-5 * variances.iloc[1]
    assert_conditional_normal(fit, data.query("id < 12"))
    alone = fit.log_likelihoods(data.query("id == 3"))
    assert alone.item() == pytest.approx(oracle.loglik(model, fit.parameters, data.query("id == 3")), abs=1e-6)
    expected = fit.coefficients
    monkeypatch.setattr(normal, "LAYOUTS", (normal.Visits,))
    again = model.fit(data, 1)
    assert again.loglik == pytest.approx(fit.loglik, abs=1e-4)
    pd.testing.assert_frame_equal(again.coefficients.drop(columns="p"), expected.drop(columns="p"), rtol=0.005)
