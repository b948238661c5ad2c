"""Stated populations against moments worked out by hand."""

import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.special import expit

import trajmix as tm

TIMES = np.array([1.0, 2, 4, 7])
LINES = [[10, 1], [20, -2]]
LAGS, GAPS = np.abs(np.subtract.outer(range(4), range(4))), np.abs(np.subtract.outer(TIMES, TIMES))
Z, G = np.column_stack([np.ones(4), TIMES]), np.array([[4, -0.5], [-0.5, 0.25]])
R = np.array([[1, 0.5, -0.2, 0.1], [0.5, 1, 0.3, 0], [-0.2, 0.3, 1, 0.4], [0.1, 0, 0.4, 1]])


def model(formula="y ~ 1 + t", **options):
    return tm.Model(formula, id="id", time="t", **options)


def by_class(data, column="y"):
    return [rows[column].to_numpy(float).reshape(-1, len(TIMES)) for _, rows in data.groupby("true_class")]


@pytest.mark.parametrize(
    ("options", "stated", "covariances"),
    [
        ({}, {"sd": 3000}, [9e6 * np.eye(4)] * 2),
        ({"correlation": "cs"}, {"sd": 2, "correlation": -0.3}, [4 * np.where(LAGS, -0.3, 1)] * 2),
        (
            {"correlation": "ar1", "by_class": ["variance", "correlation"]},
            {"variance": [1, 9], "correlation": [0.95, -0.4]},
            [0.95**LAGS, 9 * (-0.4) ** LAGS],
        ),
        ({"correlation": "toeplitz"}, {"sd": 1, "correlation": [[0.6, 0.2, 0.3]]}, [toeplitz([1, 0.6, 0.2, 0.3])] * 2),
        (
            {"correlation": "unstructured", "variance": "by_time"},
            {"sd": [[1, 2, 3, 4]], "correlation_matrix": R},
            [R * np.outer([1, 2, 3, 4], [1, 2, 3, 4])] * 2,
        ),
        (
            {"correlation": "exponential", "nugget": True},
            {"variance": 2, "nugget variance": 1, "decay rate": 0.3},
            [2 * np.exp(-0.3 * GAPS) + np.eye(4)] * 2,
        ),
        ({"random": "1 + t"}, {"sd": 1, "random_covariance": G}, [Z @ G @ Z.T + np.eye(4)] * 2),
        (
            {"random": "1 + t", "by_class": ["random_scale"]},
            {"sd": 1, "random_covariance": [G, 3 * G]},
            [Z @ G @ Z.T + np.eye(4), 3 * Z @ G @ Z.T + np.eye(4)],
        ),
    ],
)
def test_data_have_the_stated_means_and_covariances(options, stated, covariances):
    population = tm.Population(model(**options), coefficients=LINES, proportions=[0.4, 0.6], **stated)
    classes = by_class(population.simulate(40_000, times=TIMES, sizes="fixed"))
    assert [len(y) for y in classes] == [16_000, 24_000]
    for y, line, covariance in zip(classes, LINES, covariances, strict=True):
        white = np.linalg.solve(np.linalg.cholesky(covariance), (y - Z @ line).T)
        assert np.abs(white.mean(axis=1)).max() < 4.5 / len(y) ** 0.5
        assert np.abs(np.cov(white) - np.eye(4)).max() < 4.5 * (2 / len(y)) ** 0.5


def test_calendar_years_and_times_that_look_like_codes_are_ordinary():
    shift = np.array([[1, -2000], [0, 1]])
    growth = model(random="1 + t")
    early = tm.Population(growth, coefficients=LINES, sd=1, random_covariance=G)
    late = tm.Population(growth, coefficients=LINES @ shift.T, sd=1, random_covariance=shift @ G @ shift.T)
    spreads = [np.cov(by_class(one.simulate(20_000, times=TIMES + at))[0].T) for one, at in [(early, 0), (late, 2000)]]
    assert spreads[1] == pytest.approx(spreads[0], abs=0.4)
    assert growth.fit(early.simulate(50, times=[0, 1, 2, 99]), 1).n_observations == 200


def test_each_class_may_have_its_own_formula():
    population = tm.Population(model(["y ~ 1", "y ~ 1 + t + I(t**2)"]), coefficients=[[5], [1, 2, -0.5]], sd=1e-6)
    flat, bent = by_class(population.simulate(20, times=TIMES))
    assert np.allclose(flat, 5, atol=1e-4) and np.allclose(bent, 1 + 2 * TIMES - 0.5 * TIMES**2, atol=1e-4)


def test_covariates_move_the_outcome_and_the_membership():
    population = tm.Population(
        model(common="age", membership="1 + sex"), coefficients=LINES, common=0.5, membership=[0, [-1, 2]], sd=1e-6
    )
    covariates = {"sex": {"values": [0, 1], "probabilities": [0.25, 0.75]}, "age": {"mean": 60, "sd": 5}}
    data = population.simulate(20_000, times=TIMES, covariates=covariates)
    first = data[data["true_class"] == 1]
    assert np.allclose(first["y"], 10 + first["t"] + 0.5 * first["age"], atol=1e-4)
    assert data["sex"].mean() == pytest.approx(0.75, abs=0.015)
    assert (data["true_class"] == 2).groupby(data["sex"]).mean().tolist() == pytest.approx(expit([-1, 1]), abs=0.025)


def test_visits_are_missed_dropped_and_moved_at_the_stated_rates():
    population = tm.Population(model(), coefficients=LINES, sd=1)
    data = population.simulate(40_000, times=TIMES, missed=0.2, dropout=[0, 0.3], jitter=0.5)
    for y, stay in zip(by_class(data), [1, 0.7], strict=True):
        assert np.isfinite(y).mean(axis=0) == pytest.approx([1, *0.8 * stay ** np.arange(1, 4)], abs=0.015)
    moved = data["t"].to_numpy().reshape(-1, 4) - TIMES
    assert moved.std(axis=0) == pytest.approx([0, *[12**-0.5] * 3], abs=0.005)


def test_a_fit_is_a_population_with_its_own_class_names():
    fit = tm.cpmm("sbp", id="id", time="year", correlation="cs").fit(tm.datasets.blood_pressure(), 2, starts=10)
    fit = fit.relabel(order=[2, 1]).relabel(names=["b", "a"])
    data = tm.Population(fit).simulate(50_000, times=[0, 5])
    means = data.groupby(["true_class", "year"])["sbp"].mean()
    assert means.tolist() == pytest.approx(
        fit.curves([0, 5]).sort_values(["class", "time"])["estimate"].tolist(), abs=2
    )
    assert data["true_class"].value_counts(normalize=True)["a"] == pytest.approx(fit.proportions["a"], abs=0.01)


@pytest.mark.parametrize(
    ("options", "stated", "message"),
    [
        ({"correlation": "cs"}, {"sd": 1, "correlation": -0.34}, "correlation: .*not give a positive definite"),
        ({"correlation": "cs"}, {"sd": 1, "correlation": -1 / 3}, "not give a positive definite"),
        ({"correlation": "toeplitz"}, {"sd": 1, "correlation": [[0.5, -0.5, -1 + 1e-15]]}, "positive definite"),
        ({"correlation": "toeplitz"}, {"sd": 1, "correlation": [[0.9, 0, 0]]}, "not give a positive definite"),
        ({"correlation": "ar1"}, {"sd": 1, "correlation": 1}, "correlation: .*not positive definite"),
        ({"random": "1 + t"}, {"sd": 1, "random_covariance": [[1, 2], [2, 1]]}, "not positive definite"),
        ({"random": "1 + t", "random_covariance": "diagonal"}, {"sd": 1, "random_covariance": G}, "random_covariance"),
        ({}, {"sd": -1}, "sd: .*between 0 and inf"),
        ({}, {"sd": [1, 2]}, 'add "variance" to by_class'),
        ({}, {"sd": [1, 2, 3]}, "2 classes, but 3 entries"),
        ({}, {"sd": "1"}, "finite numbers"),
        ({}, {"sd": 1, "variance": 1}, "Another key already gives"),
        ({}, {"sd": 1, "correlation": 0.5}, "correlation: Unknown key"),
        ({"correlation": "ar1"}, {"sd": 1}, 'No value is given for "correlation at lag 1"'),
        ({"common": "age"}, {"sd": 1, "common": 1}, 'sample.covariates: .*"age"'),
    ],
)
def test_a_population_that_cannot_be_is_refused(options, stated, message):
    with pytest.raises(tm.TrajmixError, match=message):
        tm.Population(model(**options), coefficients=LINES, **stated).simulate(100, times=TIMES)


def test_a_seed_gives_the_same_data_whichever_eigenvectors_the_machine_finds(monkeypatch):
    population = tm.Population(
        tm.Model("y ~ 1", id="id", time="time", correlation="cs"), coefficients=[0], sd=1, correlation=0.5
    )
    expected, eigh = population.simulate(20, waves=4), np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrices: (eigh(matrices)[0], -eigh(matrices)[1]))
    np.testing.assert_allclose(population.simulate(20, waves=4)["y"], expected["y"], atol=1e-6)
