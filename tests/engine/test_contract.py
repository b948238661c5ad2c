"""Every Gaussian structure, in every layout that can hold it, keeps the same promises."""

from dataclasses import replace

import numpy as np
import oracle
import pandas as pd
import pytest
from cohorts import cohort
from scipy.special import logsumexp, softmax
from scipy.stats import chi2

import trajmix as tm
from trajmix.engine import likelihood as engine
from trajmix.engine import normal
from trajmix.engine.layout import Want
from trajmix.engine.likelihood import Likelihood
from trajmix.engine.starts import neutral_parameters
from trajmix.model.mixture import Mixture

WAVES, K = 5, 3
LINE = "y ~ 1 + time"
ALL = ["variance", "correlation"]
# Options, and the hand count of covariance parameters with three classes and five waves.
ANY_TIMES = {
    "independent": ({}, 1),
    "independent by class": ({"by_class": ["variance"]}, K),
    "cs": ({"correlation": "cs"}, 2),
    "cs by class": ({"correlation": "cs", "by_class": ALL}, 2 * K),
    "cs with slope": ({"correlation": "cs", "random": "0 + time", "by_class": ["correlation"]}, 2 + K),
    "exponential": ({"correlation": "exponential"}, 2),
    "exponential nugget": ({"correlation": "exponential", "nugget": True, "by_class": ALL}, 3 * K),
    "exponential slope": ({"correlation": "exponential", "nugget": True, "random": "1 + time"}, 6),
    "brownian": ({"correlation": "brownian"}, 1),
    "brownian nugget": ({"correlation": "brownian", "nugget": True, "random": "1", "by_class": ["random"]}, 2 + K),
    "intercept": ({"random": "1"}, 2),
    "slope": ({"random": "1 + time"}, 4),
    "slope by class": ({"random": "1 + time", "by_class": ["random", "variance"]}, 4 * K),
    "diagonal": ({"random": "1 + time", "random_covariance": "diagonal"}, 3),
    "proportional": ({"random": "1 + time", "by_class": ["random_scale"]}, 4 + K - 1),
    "three effects": ({"random": "1 + time + dose"}, 7),
}
ON_WAVES = {
    "by wave": ({"variance": "by_time"}, WAVES),
    "by wave and class": ({"variance": "by_time", "by_class": ["variance"]}, WAVES * K),
    "by wave slope": ({"variance": "by_time", "random": "1 + time"}, WAVES + 3),
    "cs by wave": ({"correlation": "cs", "variance": "by_time"}, WAVES + 1),
    "ar1": ({"correlation": "ar1"}, 2),
    "ar1 by class": ({"correlation": "ar1", "variance": "by_time", "by_class": ALL}, (WAVES + 1) * K),
    "ar1 nugget": ({"correlation": "ar1", "nugget": True, "variance": "by_time"}, WAVES + 2),
    "ar1 slope": ({"correlation": "ar1", "random": "1 + time", "by_class": ["correlation"]}, 4 + K),
    "toeplitz": ({"correlation": "toeplitz"}, WAVES),
    "toeplitz by class": ({"correlation": "toeplitz", "by_class": ["correlation"]}, 1 + (WAVES - 1) * K),
    "toeplitz dose": ({"correlation": "toeplitz", "random": "0 + dose"}, WAVES + 1),
    "unstructured": ({"correlation": "unstructured", "variance": "by_time"}, 15),
    "unstructured by class": ({"correlation": "unstructured", "variance": "by_time", "by_class": ALL}, 15 * K),
}
# Options, data, and the hand count of curve and membership parameters.
DESIGNS = {
    "complete": ({}, {}, 2 * K + K - 1),
    "missed": ({"membership": "1 + age"}, {"missed": 0.3}, 2 * K + 2 * (K - 1)),
    "covariates": (
        {"formula": ["y ~ 1 + time + I(time**2)", "y ~ 1 + time + treated", "y ~ 1"], "common": "age + dose"},
        {"missed": 0.2},
        7 + 2 + K - 1,
    ),
    "own times": ({"wave": "wave"}, {"own_times": True, "missed": 0.25}, 2 * K + K - 1),
}
CASES = [(structure, design) for structure in ANY_TIMES | ON_WAVES for design in DESIGNS]


def build(structure, design, subjects=24, waves=WAVES):
    (options, count), (extra, shape, others) = (ANY_TIMES | ON_WAVES)[structure], DESIGNS[design]
    options = {"formula": LINE, **options, **extra}
    if structure in ANY_TIMES:
        options.pop("wave", None)
    return tm.Model(id="id", time="time", **options), cohort(1, subjects, waves, **shape), count + others


def somewhere(sample, rows, seed=0):
    """Parameters that are no optimum."""
    tying = sample.encoding.tying(K)
    centre = tying.free(np.tile(neutral_parameters(sample.problem), (K, 1, 1)))
    return centre + 0.3 * np.random.default_rng(seed).standard_normal((rows, tying.size))


def reported(sample, theta):
    mixture = Mixture(sample.encoding, theta, tuple(range(K)), tuple(range(1, K + 1)))
    rows = [
        (quantity.part, number + 1, quantity.name, value)
        for _, quantity in mixture.describe(theta[None])
        for number, value in enumerate(quantity.value[:, 0])
    ]
    return pd.DataFrame(rows, columns=["part", "class", "term", "estimate"]).dropna()


def in_each_layout(problem, monkeypatch):
    term, rows = problem.terms[0], problem.observations[0]
    layouts = [one for one in normal.LAYOUTS if np.isfinite(one.cost(term.density.covariance, rows, term.shared))]
    assert layouts
    for layout in layouts:
        with monkeypatch.context() as patch:
            patch.setattr(normal, "LAYOUTS", (layout,))
            yield Likelihood(replace(problem), K)


@pytest.mark.parametrize(("structure", "design"), CASES)
def test_density_gradient_and_count(structure, design, monkeypatch):
    model, data, count = build(structure, design)
    sample = model.sample(data)
    theta, owner = somewhere(sample, 1), np.zeros(1, int)
    assert theta.shape[1] == count
    joint = oracle.joint(model, reported(sample, theta[0]), data)
    nudges = 1e-5 * np.eye(count)
    for likelihood in in_each_layout(sample.problem, monkeypatch):
        found = likelihood(theta, owner, Want.INFORMATION)
        assert found.loglik[0] + sample.jacobian == pytest.approx(logsumexp(joint, axis=1).sum(), abs=1e-7)
        posterior = likelihood.posterior(theta, owner)[:, 0].T[sample.panel.by_id]
        np.testing.assert_allclose(posterior, softmax(joint, axis=1), atol=1e-9)
        up, down = (likelihood(theta + sign * nudges, owner.repeat(count)).loglik for sign in (1, -1))
        np.testing.assert_allclose(found.gradient[0], (up - down) / 2e-5, atol=1e-5, rtol=1e-6)
        np.testing.assert_allclose(
            likelihood.scores(theta, owner)[0].sum(axis=1), found.gradient[0], atol=1e-5, rtol=1e-6
        )
        assert np.linalg.eigvalsh(found.information[0])[0] > -1e-8
        assert likelihood(theta, owner, rough=True).loglik == pytest.approx(found.loglik, abs=1e-3)


@pytest.mark.parametrize("structure", ["ar1 nugget", "by wave slope", "exponential slope"])
@pytest.mark.parametrize("design", ["complete", "own times"])
def test_a_variance_far_out_on_its_boundary_costs_few_digits(structure, design, monkeypatch):
    model, data, _ = build(structure, design)
    sample, owner = model.sample(data), np.zeros(1, int)
    tying = sample.encoding.tying(K)
    for place in np.flatnonzero(np.array(sample.problem.terms[0].density.parts) == "variance")[:2]:
        local = tying.local(somewhere(sample, 1))
        local[..., sample.problem.terms[0].curve_size + place] = -50
        theta = tying.free(local)
        expected = logsumexp(oracle.joint(model, reported(sample, theta[0]), data), axis=1).sum() - sample.jacobian
        for likelihood in in_each_layout(sample.problem, monkeypatch):
            assert likelihood(theta, owner).loglik[0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "structure", ["independent", "cs by class", "slope", "exponential slope", "ar1", "toeplitz dose"]
)
def test_a_weighted_batch_in_small_tiles_equals_its_data_sets_alone(structure, monkeypatch):
    model, data, _ = build(structure, "missed")
    sample, rng = model.sample(data), np.random.default_rng(0)
    theta, owner = somewhere(sample, 5), np.array([0, 0, 1, 2, 2])
    batch, _ = sample.problem.simulate(sample.encoding.tying(K).local(theta)[:, 0], rng, data_sets=3)
    batch = replace(batch, weights=rng.integers(0, 4, (3, batch.subjects)).astype(float))
    alone = []
    for row, data_set in enumerate(owner):  # a weight is a number of copies
        own = replace(batch.observations[0], y=batch.observations[0].y[[data_set]])
        copies = np.arange(batch.subjects).repeat(batch.weights[data_set].astype(int))
        problem = replace(batch, observations=(own,), weights=None).take(copies)
        alone.append(Likelihood(problem, K)(theta[[row]], owner[:1]))
    monkeypatch.setattr(engine, "TILE_CELLS", 50)
    for likelihood in in_each_layout(batch, monkeypatch):
        likelihood.problem.layouts[-1].edges = np.array([0, 5, 6, 17, batch.subjects])
        found = Likelihood(likelihood.problem, K)(theta, owner)
        np.testing.assert_allclose(found.loglik, [one.loglik[0] for one in alone], rtol=1e-10)
        np.testing.assert_allclose(found.gradient, [one.gradient[0] for one in alone], atol=1e-8)


@pytest.mark.parametrize("structure", ANY_TIMES | ON_WAVES)
def test_simulate_then_recover(structure):
    waves = 12 if structure == "exponential slope" else WAVES  # five cannot tell a slow process from a random slope
    model, data, _ = build(structure, "own times" if structure in ANY_TIMES else "missed", 1500, waves)
    sample = model.sample(data)
    tying = sample.encoding.tying(K)
    local = tying.local(somewhere(sample, 1, seed=3) * 0.6)
    local[:, 0, 0] = [-6, 0, 6]
    if model.nugget:  # only a strong serial correlation tells a process from its nugget
        serial = 2 + np.flatnonzero(np.array(sample.problem.terms[0].density.parts) == "correlation")
        local[..., serial] += 1 if model.correlation == "ar1" else -1
    theta = tying.free(local)
    mixture = Mixture(sample.encoding, theta[0], (0, 1, 2), (1, 2, 3))
    drawn, _ = sample.problem.simulate(tying.local(theta)[:, 0], np.random.default_rng(0))
    values = mixture.encoding.responses[0].decode(drawn.observations[0].y[0], drawn.observations[0])
    fit = model.fit(sample.panel.rows[0].frame.assign(y=values), K, starts=8, se="observed")
    both = fit.parameters.merge(reported(sample, theta[0]), on=["part", "class", "term"], suffixes=("", "_true"))
    correlation = both["term"].str.startswith("correlation")
    both.loc[correlation, "se"] /= 1 - both["estimate"] ** 2  # on Fisher's scale, as the intervals are
    both.loc[correlation, ["estimate", "estimate_true"]] = np.arctanh(
        both.loc[correlation, ["estimate", "estimate_true"]]
    )
    z = ((both["estimate"] - both["estimate_true"]) / both["se"]).dropna()
    assert fit.converged
    assert len(z) >= 0.7 * len(both)
    assert z.abs().max() < 4.5
    at_truth = Likelihood(drawn, K)(theta, np.zeros(1, int)).loglik[0] + sample.jacobian
    assert 0 < 2 * (fit.loglik - at_truth) < chi2.isf(1e-5, fit.n_parameters)


@pytest.mark.parametrize("structure", ["exponential", "by wave slope", "unstructured"])
def test_shards_on_threads_equal_the_whole(structure, monkeypatch):
    model, data, _ = build(structure, "missed")
    problem = model.sample(data).problem
    theta, owner = somewhere(model.sample(data), 2), np.zeros(2, int)
    whole = Likelihood(problem, K)
    monkeypatch.setattr("trajmix.engine.problem.SHARD_SUBJECTS", 2)  # so that some lack several waves
    monkeypatch.setattr(normal, "LAYOUTS", normal.LAYOUTS[:1])
    pieces = Likelihood(replace(problem), K)
    assert len(pieces.shards) == 12
    for one, other in zip(pieces(theta, owner)[:3], whole(theta, owner)[:3], strict=True):
        np.testing.assert_allclose(one, other, atol=1e-8)
    for method in "posterior", "contributions", "scores":
        np.testing.assert_allclose(
            getattr(pieces, method)(theta, owner), getattr(whole, method)(theta, owner), atol=1e-7
        )
