"""Quadrature against direct integration, and one-class fits against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from families.family_cases import CASES, CURVES, draw, effects_grid, estimates, log_likelihood, model
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.miscmodels.tmodel import TLinearModel

import trajmix as tm
from trajmix.engine import independent
from trajmix.engine.likelihood import Likelihood


def design(data):
    return sm.add_constant(data["time"]).to_numpy()


def gamma_regression(data):
    fitted = sm.GLM(data["y"], design(data), sm.families.Gamma(sm.families.links.Log())).fit()
    return fitted.params.to_numpy(), None


def results(fitted):
    return np.asarray(fitted.params), fitted.llf


PEERS = {
    "gamma": gamma_regression,
    "negative_binomial": lambda data: results(
        sm.NegativeBinomial(data["y"], design(data), exposure=data["exposure"]).fit(disp=0, gtol=1e-9, maxiter=200)
    ),
    "student_t": lambda data: results(
        TLinearModel(data["y"].to_numpy(), design(data)).fit([1, 1, 4, 0.6], method="bfgs", disp=0, gtol=1e-7)
    ),
    "ordinal": lambda data: (
        None,
        OrderedModel(data["y"], data[["time"]], distr="logit").fit(method="bfgs", disp=0, gtol=1e-7).llf,
    ),
}


@pytest.mark.parametrize("name", PEERS)
def test_one_class_matches_statsmodels(name):
    data = draw(CASES[name], 150, curves=CURVES[1:])
    fit, (coefficients, loglik) = model(CASES[name]).fit(data, 1), PEERS[name](data)
    if coefficients is not None:
        np.testing.assert_allclose(fit.coefficients["estimate"], coefficients[:2], atol=1e-4)
    if loglik is not None:
        assert fit.loglik == pytest.approx(loglik, abs=1e-5)


@pytest.mark.parametrize("name", ["bernoulli", "poisson", "censored_normal"])
@pytest.mark.parametrize("covariance", ["unstructured", "diagonal"])
def test_random_slopes_match_direct_integration(name, covariance):
    data = draw(CASES[name], 50, curves=CURVES[:1], sd=(0.8, 1.0), waves=8)
    fit = model(CASES[name], random="1 + time", random_covariance=covariance).fit(data, 1)
    assert fit.loglik == pytest.approx(log_likelihood(CASES[name], fit, data, points=101), abs=5e-3)
    assert fit.n_parameters == 4 + len(CASES[name].own) + (covariance == "unstructured")


def test_two_classes_with_their_own_random_intercepts():
    case = CASES["poisson"]
    data = draw(case, 120, curves=np.array([[0.0, -1.0], [1.0, 1.0]]), sd=(0.5, 0))
    fit = model(case, random="1", by_class="random").fit(data, 2, starts=6)
    assert fit.loglik == pytest.approx(log_likelihood(case, fit, data), abs=3e-3)
    assert (fit.assignments - 1 == data.groupby("id")["truth"].first()).mean() > 0.85


@pytest.fixture(scope="module")
def spread_out():
    return draw(CASES["bernoulli"], 300, curves=CURVES[:1], sd=(5.0, 0), missed=0)


def test_nodes_are_added_until_the_integral_is_accurate(spread_out):
    fit = model(CASES["bernoulli"], random="1").fit(spread_out, 1)
    assert fit.sample.problem.accuracies.start > 1
    assert fit.loglik == pytest.approx(log_likelihood(CASES["bernoulli"], fit, spread_out, points=601), abs=3e-3)
    assert not fit.flags
    np.testing.assert_allclose(fit.curvature.scores.sum(axis=1), 0, atol=1e-2)


def test_an_integral_that_stays_inexact_is_flagged(spread_out, monkeypatch):
    monkeypatch.setitem(independent.NODES, 1, (3, 4, 5))
    assert [flag.code for flag in model(CASES["bernoulli"], random="1").fit(spread_out, 1).flags] == [
        "inexact integral"
    ]


def test_curves_for_the_typical_subject_and_on_average():
    data = draw(CASES["bernoulli"], 100, curves=CURVES[:1], sd=(2.0, 0))
    fit = model(CASES["bernoulli"], random="1").fit(data, 1)
    own = estimates(fit, 1)
    (effects, _), log_weights = effects_grid(own, 401)
    assert fit.curves([0])["estimate"][0] == pytest.approx(expit(own["Intercept"]))
    average = np.exp(log_weights) @ expit(own["Intercept"] + effects)
    assert fit.curves([0], marginal=True)["estimate"][0] == pytest.approx(average, abs=1e-7)


def test_a_log_normal_outcome_takes_every_correlation():
    data = draw(CASES["log_normal"], 80, sd=(0.5, 0))
    options = {"id": "id", "time": "time", "correlation": "ar1", "random": "1"}
    own = tm.Model("y ~ time", family="log_normal", **options).fit(data, 1)
    logged = tm.Model("log(y) ~ time", **options).fit(data, 1)
    assert own.loglik == pytest.approx(logged.loglik - np.log(data["y"]).sum(), abs=1e-6)
    named = estimates(logged, 1)
    variance = named["residual variance"] + named["variance of Intercept"]
    assert own.curves([0], marginal=True)["estimate"][0] == pytest.approx(
        np.exp(named["Intercept"] + variance / 2), 1e-4
    )


@pytest.mark.parametrize("family", ["student_t", "censored_normal"])
def test_units_change_only_the_jacobian(family):
    data, fits = draw(CASES[family], 100), []
    for shift, unit in (0, 1), (1e7, 1e4):
        own = tm.families.CensoredNormal(shift - unit, shift + 2 * unit) if family == "censored_normal" else family
        scaled = data.assign(y=shift + unit * data["y"], time=2000 * bool(shift) + data["time"])
        fits.append(tm.Model("y ~ time", id="id", time="time", family=own).fit(scaled, 2, starts=8))
    exact = len(data) if family == "student_t" else data["y"].between(-1, 2, inclusive="neither").sum()
    assert fits[1].loglik + exact * np.log(1e4) == pytest.approx(fits[0].loglik, abs=1e-5)


def test_step_like_responses_are_integrated_on_a_fine_grid():
    data = draw(CASES["bernoulli"], 300, curves=np.array([[5.0, -12.0]]), sd=(12.0, 0), missed=0)
    fit = model(CASES["bernoulli"], random="1").fit(data, 1)
    exact = log_likelihood(CASES["bernoulli"], fit, data, points=1001)
    assert fit.loglik == pytest.approx(exact, abs=3e-3)
    for accuracy in 4, 5:
        fine = Likelihood(fit.sample.problem.at_accuracy(accuracy), 1)
        assert isinstance(fine.problem.layouts[0], independent.Grid)
        assert fine(fit.mixture.theta[None], np.zeros(1, np.intp)).loglik[0] == pytest.approx(exact, abs=1e-5)
