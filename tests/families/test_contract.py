"""What every family must do. A new one needs only a case in family_cases.py."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from families.family_cases import CASES, CURVES, Case, draw, estimates, log_likelihood, model

import trajmix as tm
from trajmix.engine.layout import Want
from trajmix.engine.layouts import cells
from trajmix.engine.likelihood import Likelihood

every_case = pytest.mark.parametrize("name", CASES)
# Unordered categories have no single curve, so test_categorical.py has their oracle.
WITH_CATEGORICAL = CASES | {"categorical": Case("categorical", *CASES["ordinal"][1:])}
STRUCTURES = {
    "waves": ({}, {}),
    "own times": ({}, {"jitter": 0.1}),
    "intercept": ({"random": "1", "by_class": ["random_scale"]}, {}),
    "slope": ({"random": "1 + time", "by_class": ["random"]}, {"jitter": 0.1}),
}
PAIRS = [
    (name, one) for name in WITH_CATEGORICAL for one in STRUCTURES if name != "categorical" or not STRUCTURES[one][0]
]


@cache
def fitted(name):
    data = draw(WITH_CATEGORICAL[name], 300)
    return model(WITH_CATEGORICAL[name]).fit(data, 2, starts=8), data


def somewhere(name, structure, subjects=25):
    """A small problem and two sets of parameters that are no optimum."""
    options, design = STRUCTURES[structure]
    case = WITH_CATEGORICAL[name]
    problem = model(case, **options).sample(draw(case, subjects, **design)).problem
    return problem, 0.4 * np.random.default_rng(1).standard_normal((2, problem.tying(2).size))


def test_every_family_has_a_case():
    assert {tm.families.resolve(case.family).name for case in WITH_CATEGORICAL.values()} | {"gaussian"} == set(
        tm.families.FAMILIES
    )


@every_case
def test_likelihood_is_scipys_at_the_reported_estimates(name):
    fit, data = fitted(name)
    assert fit.loglik == pytest.approx(log_likelihood(CASES[name], fit, data), abs=1e-6)
    assert fit.n_parameters == 5 + len(CASES[name].own)
    assert not fit.flags


@every_case
def test_the_truth_is_recovered(name):
    table = fitted(name)[0].parameters.query("part != 'membership'").set_index(["term", "class"])
    truth = {(term, k + 1): CURVES[k, j] for k in range(2) for j, term in enumerate(["Intercept", "time"])}
    for key, value in (truth | {(term, 1): value for term, value in CASES[name].own.items()}).items():
        assert abs(table.loc[key, "estimate"] - value) < 4 * table.loc[key, "se"], key


@every_case
def test_a_random_intercept_is_integrated_out(name):
    data = draw(CASES[name], 60, curves=CURVES[1:], sd=(1.0, 0))
    fit = model(CASES[name], random="1").fit(data, 1)
    assert fit.loglik == pytest.approx(log_likelihood(CASES[name], fit, data), abs=3e-3)
    assert estimates(fit, 1)["variance of Intercept"] > 0.05


@pytest.mark.parametrize(("name", "structure"), PAIRS)
def test_gradient_is_that_of_the_value_and_information_is_not_indefinite(name, structure):
    problem, theta = somewhere(name, structure)
    likelihood, owner = Likelihood(problem.at_accuracy(0), 2), np.zeros(2, np.intp)  # where quadrature is least exact
    found = likelihood(theta, owner, Want.INFORMATION)
    np.testing.assert_allclose(found.gradient, likelihood.scores(theta, owner).sum(axis=-1), rtol=2e-4, atol=2e-4)
    np.testing.assert_allclose(found.information, found.information.mT, atol=1e-8)
    assert np.linalg.eigvalsh(found.information).min() > -1e-8


@pytest.mark.parametrize(("name", "structure"), PAIRS)
def test_a_batch_of_data_sets_and_weights_equals_each_alone(name, structure):
    (problem, theta), rng = somewhere(name, structure), np.random.default_rng(2)
    batch, _ = problem.simulate(problem.tying(2).local(theta)[:, 0], rng, 2)
    batch = replace(batch, weights=rng.random((2, problem.subjects)))
    together = Likelihood(batch, 2)(theta, np.array([1, 0]))
    for row, own in enumerate([[1], [0]]):
        rows = replace(batch.observations[0], y=batch.observations[0].y[own])
        alone = Likelihood(replace(batch, observations=(rows,), weights=batch.weights[own]), 2)
        found = alone(theta[[row]], np.zeros(1, np.intp))
        assert together.loglik[row] == pytest.approx(found.loglik[0], abs=1e-6)
        np.testing.assert_allclose(together.gradient[row], found.gradient[0], atol=1e-4)


@pytest.mark.parametrize("name", ["poisson", "ordinal", "categorical", "zero_inflated_poisson"])
def test_dense_and_sparse_cells_agree(name, monkeypatch):
    problem, theta = somewhere(name, "waves", subjects=200)
    batch, _ = problem.simulate(problem.tying(2).local(theta)[:, 0], np.random.default_rng(0), 2)
    found = []
    for limit, kind in (10**6, cells.DenseCounts), (0, cells.SparseCounts):
        monkeypatch.setattr(cells, "DENSE_CELLS_PER_VISIT", limit)
        fresh = replace(batch)
        assert isinstance(fresh.layouts[0].counts(0, 1), kind)
        found.append(Likelihood(fresh, 2)(theta, np.array([1, 0]), Want.INFORMATION))
    for dense, sparse in zip(*found, strict=True):
        np.testing.assert_allclose(dense, sparse, atol=1e-8)


def expected_values(curves):
    """The mean at each class and time, with categories scored by their labels."""
    values = curves["estimate"] * curves.get("category", 1)
    return values.groupby([curves["class"], curves["time"]]).sum()


@every_case
def test_curves_are_the_means_on_the_outcomes_scale(name):
    fit, data = fitted(name)
    rows = data.head(2).assign(time=[0.0, 0.7], trials=4, exposure=2.0)
    curves = fit.curves([0, 0.7], {column: rows[column].to_numpy() for column in fit.profiles[0].paths})
    assert ((curves["lower"] < curves["estimate"]) & (curves["estimate"] < curves["upper"])).all()
    for label in 1, 2:
        own = estimates(fit, label)
        law = CASES[name].law(own["Intercept"] + own["time"] * rows["time"].to_numpy(), own, rows)
        np.testing.assert_allclose(expected_values(curves)[label], law.mean(), atol=1e-5)


@pytest.mark.parametrize("name", WITH_CATEGORICAL)
def test_simulated_data_give_the_model_back(name):
    fit, _ = fitted(name)
    again = fit.model.fit(fit.simulate(seed=3), 2, starts=8).parameters
    assert (abs(again["estimate"] - fit.parameters["estimate"]) < 4.5 * again["se"]).all()


@pytest.mark.parametrize("name", WITH_CATEGORICAL)
def test_rows_may_come_in_any_order_and_new_subjects_are_classified_alike(name):
    fit, data = fitted(name)
    shuffled = data.sample(frac=1, random_state=0)
    assert fit.model.fit(shuffled, 2, starts=8).loglik == pytest.approx(fit.loglik, abs=1e-9)
    few = fit.predict_proba(shuffled[shuffled["id"] < 3])
    np.testing.assert_allclose(few, fit.posterior.loc[few.index], atol=1e-9)


@pytest.mark.parametrize("name", ["censored_normal", "student_t with 5 df", "gamma", "beta", "negative_binomial"])
def test_dispersion_may_differ_by_class_and_wave(name):
    data = draw(CASES[name], 200, waves=3)
    by_class = model(CASES[name], by_class="variance").fit(data, 2, starts=8)
    assert by_class.loglik == pytest.approx(log_likelihood(CASES[name], by_class, data), abs=1e-6)
    by_wave = model(CASES[name], variance="by_time").fit(data, 1)
    own, (term,) = estimates(by_wave, 1), CASES[name].own
    at_rows = {term: np.array([own[f"{term} at {time:g}"] for time in data["time"]])}
    law = CASES[name].law(own["Intercept"] + own["time"] * data["time"].to_numpy(), at_rows, data)
    assert by_wave.loglik == pytest.approx(law.log_density(data["y"].to_numpy()).sum(), abs=1e-6)
    assert (by_class.n_parameters, by_wave.n_parameters) == (7, 5)
