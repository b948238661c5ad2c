"""Multi-trajectory and dual-trajectory models, dropout and known classes."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from families.family_cases import CASES, draw, model
from families.joint_cases import DUAL, JOINT, dropout_data, dropout_model, dual_data
from scipy import stats
from scipy.special import expit, logsumexp

import trajmix as tm


def by_outcome(fit, outcome, label):
    table = fit.parameters
    return table[(table["outcome"] == outcome) & (table["class"] == label)].set_index("term")["estimate"]


def two_outcome_log_likelihood(fit, data):
    joint = []
    for label, share in fit.proportions.items():
        score, count = (by_outcome(fit, name, label) for name in ("score", "count"))
        normal = stats.norm(score["Intercept"] + score["time"] * data["time"], np.sqrt(score["residual variance"]))
        poisson = stats.poisson(np.exp(count["Intercept"] + count.get("time", 0) * data["time"]))
        by_row = np.nan_to_num(normal.logpdf(data["score"])) + np.nan_to_num(poisson.logpmf(data["count"]))
        joint.append(np.bincount(data["id"], by_row) + np.log(share))
    return logsumexp(joint, axis=0).sum()


@pytest.fixture(scope="module")
def both():
    """Each outcome has its own gaps, and some subjects have one outcome only."""
    data = dual_data(400, 0)
    gaps = np.random.default_rng(0).random((2, len(data))) < 0.15
    return data.assign(
        score=data["score"].mask(gaps[0] | (data["id"] < 20)), count=data["count"].mask(gaps[1] | (data["id"] > 380))
    )


@pytest.fixture(scope="module")
def dual(both):
    return DUAL.fit(both, (2, 3), starts=10)


def test_several_outcomes_share_classes(both):
    fit = tm.MultiTrajectory(DUAL.models).fit(both, 3, starts=10)
    assert fit.loglik == pytest.approx(two_outcome_log_likelihood(fit, both), abs=1e-6)
    assert (fit.n_subjects, fit.n_observations) == (400, both[["score", "count"]].count().sum())
    assert set(fit.curves([0])["outcome"]) == {"score", "count"}
    assert fit.simulate(seed=1)[["score", "count"]].count().tolist() == both[["score", "count"]].count().tolist()
    only_counts = fit.predict_proba(both.query("id < 3"))
    np.testing.assert_allclose(only_counts, fit.posterior.loc[only_counts.index], atol=1e-9)


def test_settings_of_subjects_may_be_given_once():
    first, second = DUAL.models
    assert tm.MultiTrajectory([first.replace(membership="1 + sex"), second]).membership == "1 + sex"
    for models, message in [
        ([first], "a list of tm.Model"),
        ([first, first], '"score" is the outcome of two models'),
        ([first, second.replace(id="person")], "need one id"),
    ]:
        with pytest.raises(tm.TrajmixError, match=message):
            tm.MultiTrajectory(models)


def test_dual_likelihood_and_probabilities(dual, both):
    assert dual.loglik == pytest.approx(two_outcome_log_likelihood(dual, both), abs=1e-6)
    assert dual.n_parameters == 5 + (2 * 2 + 1) + 3 * 2
    linkage = dual.linkage()
    assert (abs(linkage.joint["estimate"] - JOINT.ravel()) < 4 * linkage.joint["se"]).all()
    joint = linkage.joint["estimate"].to_numpy().reshape(2, 3)
    np.testing.assert_allclose(linkage.marginal["estimate"], [*joint.sum(axis=1), *joint.sum(axis=0)])
    conditional = linkage.conditional.set_index("outcome")
    np.testing.assert_allclose(conditional.loc["count", "estimate"], (joint / joint.sum(axis=1)[:, None]).ravel())
    np.testing.assert_allclose(conditional.loc["score", "estimate"], (joint / joint.sum(axis=0)).T.ravel())
    known = np.sqrt(conditional.loc["count", "estimate"] * (1 - conditional.loc["count", "estimate"]) / 200)
    assert (conditional.loc["count", "se"] / known).between(0.9, 1.5).all()  # the errors if classes were seen
    assert (linkage.assignments["score"] - 1 == both.groupby("id")["first"].first()).mean() > 0.9


def test_dual_with_one_class_each_is_the_two_models_apart(both):
    apart = sum(one.fit(both, 1).loglik for one in DUAL.models)
    assert DUAL.fit(both, (1, 1)).loglik == pytest.approx(apart, abs=1e-6)
    with pytest.raises(tm.TrajmixError, match="a pair"):
        DUAL.fit(both, 4)


def test_dual_with_a_formula_for_each_class_and_a_pair_that_never_occurs():
    data = dual_data(400, 1).query("not (first == 0 and second == 2)")
    counts = DUAL.models[1].replace(formula=["count ~ 1", "count ~ 1 + time", "count ~ 1 + time"])
    fit = tm.DualTrajectory([counts, DUAL.models[0]]).fit(data, (3, 2), starts=10)
    assert fit.loglik == pytest.approx(two_outcome_log_likelihood(fit, data.assign(id=data["id"].factorize()[0])))
    assert ["time" in by_outcome(fit, "count", label) for label in fit.proportions.index] == [False] * 2 + [True] * 4
    assert fit.proportions.min() < 1e-3
    assert not fit.degenerate


def hazard_rows(data):
    last = data.groupby("id")["time"].transform("max")
    return data.assign(left=(data["time"] == last) * 1.0).query("time < 5")


def test_dropout_with_one_class_is_a_logistic_regression_beside_the_outcomes_model():
    data = dropout_data(300, 0).query("not (time == 2 and id % 5 == 0)")  # a missed wave is no dropout
    fit, rows = dropout_model().fit(data, 1, se="observed"), hazard_rows(data)
    peer = sm.Logit(rows["left"], sm.add_constant(rows["y"])).fit(disp=0)
    assert fit.loglik == pytest.approx(peer.llf + dropout_model().replace(dropout=None).fit(data, 1).loglik, abs=1e-6)
    hazard = fit.coefficients.query("outcome == 'dropout'")
    np.testing.assert_allclose(hazard[["estimate", "se"]].T, [peer.params, peer.bse], atol=1e-4)
    assert fit.n_observations == len(data)


def test_dropout_by_class_is_fitted_predicted_and_simulated():
    data = dropout_data(600, 0)
    fit, rows, joint = dropout_model().fit(data, 2, starts=8), hazard_rows(data), []
    for label, share in fit.proportions.items():
        own, hazard = by_outcome(fit, "y", label), by_outcome(fit, "dropout", label)
        seen = stats.norm.logpdf(
            data["y"], own["Intercept"] + own["time"] * data["time"], own["residual variance"] ** 0.5
        )
        left = stats.bernoulli.logpmf(rows["left"], expit(hazard["Intercept"] + hazard["previous"] * rows["y"]))
        joint.append(np.log(share) + np.bincount(data["id"], seen) + np.bincount(rows["id"], left))
    assert fit.loglik == pytest.approx(logsumexp(joint, axis=0).sum(), abs=1e-6)
    early = fit.predict_proba(data.groupby("id").filter(lambda visits: len(visits) < 3))
    np.testing.assert_allclose(early, fit.posterior.loc[early.index], atol=1e-9)
    simulated = fit.simulate(seed=1)
    assert (simulated.groupby("id").cumcount() == simulated["time"]).all()
    assert (simulated.groupby("id").size() > data.groupby("id").size()).any()
    again = dropout_model().fit(simulated, 2, starts=8).parameters
    assert (abs(again["estimate"] - fit.parameters["estimate"]) < 4 * again["se"]).all()


def test_dropout_needs_waves_and_someone_who_leaves():
    data = dropout_data(100, 0)
    with pytest.raises(tm.TrajmixError, match="nobody drops out"):
        dropout_model().fit(data.groupby("id").filter(lambda visits: len(visits) == 6), 1)
    jittered = data.assign(wave=data["time"], time=data["time"] + np.random.default_rng(0).random(len(data)) / 2)
    with pytest.raises(tm.TrajmixError, match="needs waves"):
        dropout_model().fit(jittered, 1)
    assert len(dropout_model().replace(wave="wave").fit(jittered, 1).simulate()) > 100


def test_classes_that_are_all_known_are_fitted_apart():
    case = CASES["poisson"]
    data = draw(case, 100).assign(group=lambda rows: rows["truth"].map({0: "well", 1: "ill"}))
    fit = model(case, known_class="group").fit(data, 2, starts=4)
    sizes = data.groupby("group")["id"].nunique()
    apart = sum(model(case).fit(rows, 1).loglik for _, rows in data.groupby("group"))
    assert fit.loglik == pytest.approx(apart + sizes @ np.log(sizes / 100), abs=1e-6)
    pd.testing.assert_series_equal(fit.assignments, data.groupby("id")["group"].first(), check_names=False)
    with pytest.raises(tm.TrajmixError, match=r"calls for 2 classes.*classes=1"):
        model(case, known_class="group").fit(data, 1)


@pytest.mark.parametrize("labels", [(2.0, 1.0), ("b", "a")])
def test_a_few_known_subjects_name_the_classes_and_the_rest_stay_in(labels):
    data = draw(CASES["poisson"], 200)
    data["group"] = data["truth"].map(dict(enumerate(labels))).where(data["id"] < 10)
    fit = model(CASES["poisson"], known_class="group").fit(data, 2, starts=10)
    assert fit.n_subjects == 200
    assert (fit.posterior.loc[:9].max(axis=1) > 1 - 1e-12).all()
    assert (fit.assignments == data.groupby("id")["truth"].first().map(dict(enumerate(labels)))).mean() > 0.95
    assert model(CASES["poisson"], known_class="group").fit(data, 3, starts=10).proportions.index[-1] == 3


def test_the_bootstrap_test_compares_nested_dual_fits():
    data = dual_data(120, 0)
    smaller, larger, crossed = (DUAL.fit(data, sizes, starts=4) for sizes in [(2, 1), (2, 2), (1, 3)])
    test = tm.bootstrap_test(smaller, larger, draws=5, n_jobs=1)
    assert (test.exceedances, test.failures) == (0, 0)
    assert 0 < test.statistics.max() < 25  # the draws have one class in the second outcome
    assert not smaller.model.is_within(crossed.model)
