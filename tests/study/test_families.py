"""Any family can be a population, and its batches fit as single data sets do."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

import trajmix as tm
from trajmix.families import FAMILIES
from trajmix.study import load, run

CURVES = np.array([[-1.0, 0.1], [1.0, 0.2]])
ETA = CURVES @ [np.ones(5), np.arange(5)]
# Each family's settings, its parameters besides the curve, and its mean where that has a simple form.
CASES = {
    "gaussian": ({}, {"sd": 1}, ETA),
    "log_normal": ({}, {"sd": 0.5}, np.exp(ETA + 0.125)),
    "student_t": ({}, {"squared scale": 1, "degrees of freedom": 6}, ETA),
    "censored_normal": ({"lower": -1.5}, {"sd": 1}, None),
    "truncated_normal": ({"upper": 3}, {"sd": 1}, None),
    "gamma": ({}, {"shape": 4}, np.exp(ETA)),
    "exponential": ({}, {}, np.exp(ETA)),
    "beta": ({}, {"precision": 8}, expit(ETA)),
    "bernoulli": ({}, {}, expit(ETA)),
    "binomial": ({"trials": 7}, {}, 7 * expit(ETA)),
    "poisson": ({}, {}, np.exp(ETA)),
    "negative_binomial": ({}, {"dispersion": 0.3}, np.exp(ETA)),
    "zero_inflated_poisson": ({}, {"inflation": -1.4}, expit(1.4) * np.exp(ETA)),
    "ordinal": ({"levels": [0, 1, 2]}, {"threshold": 1.5}, expit(ETA) + expit(ETA - 1.5)),
    "categorical": ({"levels": ["a", "b", "c"]}, {"coefficients": [[-1, 0.1, -2, 0], [1, 0.2, 2, 0]]}, None),
}


def design_for(name, subjects):
    settings, parameters, _ = CASES[name]
    population = {"formula": "y ~ 1 + time", "family": {"name": name, **settings}}
    return load(
        {
            "replicates": 3,
            "population": population | {"parameters": {"coefficients": CURVES, **parameters}},
            "sample": {"subjects": subjects, "waves": 5},
            "analysis": {"classes": [2], "starts": 5},
        }
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_a_stated_population_has_its_means_and_is_recovered(name):
    design, means = design_for(name, 500), CASES[name][2]
    results, data = run(design, n_jobs=1), design.data(1, 3)
    alone = design.settings[0].source.model.fit(data, 2, starts=5)
    assert results.records.fits["loglik"].iloc[2] == pytest.approx(alone.loglik, abs=1e-3)
    assert results.bias.query("part == 'curve'")["bias"].abs().max() < 0.4
    if means is not None:
        cells = data.groupby(["true_class", "time"])["y"]
        assert (np.abs(cells.mean() - means.ravel()) < 4.5 * cells.sem()).all()


def test_several_outcomes_are_stated_each_under_its_name():
    level, count = (tm.Model(f"{y} ~ 1", id="id", time="t", family=f) for y, f in [("a", "gaussian"), ("b", "poisson")])
    population = tm.Population(
        tm.MultiTrajectory([level, count]), a={"coefficients": [0, 5], "sd": 1}, b={"coefficients": [2, 0]}
    )
    design = {"population": population, "sample": {"subjects": 400, "waves": 3}, "analysis": {"classes": [2]}}
    bias = run(design, replicates=3, n_jobs=1).bias.query("part == 'curve'")
    assert bias["term"].tolist() == ["a: Intercept"] * 2 + ["b: Intercept"] * 2
    assert bias["mean"].tolist() == pytest.approx([0, 5, 2, 0], abs=0.1)


def test_a_fitted_model_may_include_dropout():
    design = {
        "population": {"formula": "y ~ 1", "parameters": {"coefficients": [0, 4], "sd": 1}},
        "sample": {"subjects": 1000, "waves": 4, "dropout": [0.1, 0.4]},
        "models": {"joint": {"dropout": "1"}},
        "analysis": {"classes": [2], "starts": 5},
    }
    bias = run(design, replicates=2, n_jobs=1).bias.set_index("term")
    assert expit(bias.loc["dropout: Intercept", "mean"]).tolist() == pytest.approx([0.1, 0.4], abs=0.03)
    assert bias.loc["Intercept", "truth"].tolist() == pytest.approx([0, 4], abs=1e-6)


LEAVING = {"coefficients": [0, 4], "sd": 1, "dropout": {"coefficients": [[-2, 0.8], [-3, 0.4]]}}


@pytest.mark.parametrize("refitted", [False, True])
def test_dropout_follows_the_previous_outcome_of_the_population(refitted):
    model = tm.Model("y ~ 1", id="id", time="time", dropout="1 + previous")
    data = tm.Population(model, **LEAVING).simulate(40_000, waves=4)
    if refitted:
        data = tm.Population(model.fit(data, 2, starts=4)).simulate(40_000, waves=4, seed=1)
    data["left"] = data.groupby("id")["y"].shift(-1).isna()
    assert not (data["y"].isna() & ~data["left"]).any()
    for (_, own), truth in zip(
        data[data["time"] < 3].dropna().groupby("true_class"), [[-2, 0.8], [-3, 0.4]], strict=True
    ):
        logit = sm.Logit(own["left"], sm.add_constant(own["y"])).fit(disp=0)
        assert (np.abs(logit.params - truth) < 4 * np.sqrt(1 + refitted) * logit.bse).all()


def test_a_hazard_is_held_against_the_truth_only_if_it_has_the_same_terms():
    design = {
        "population": {"formula": "y ~ 1", "dropout": "1 + previous", "parameters": LEAVING},
        "sample": {"subjects": 400, "waves": 4},
        "models": {"same": {"dropout": "1 + previous"}, "constant": {"dropout": "1"}, "none": {}},
        "analysis": {"classes": [2], "starts": 5},
    }
    bias = run(design, replicates=2, n_jobs=1).bias.groupby(["model", "term"])["truth"].agg(list)
    assert bias["same", "dropout: previous"] == pytest.approx([0.8, 0.4])
    assert np.isnan(bias["constant", "dropout: Intercept"]).all()
    assert bias["none", "Intercept"] == pytest.approx([0, 4], abs=1e-6)
    design["sample"]["missed"] = 0.1
    assert run(design, replicates=1, n_jobs=1).bias.query("term == 'dropout: previous'")["truth"].isna().all()


def test_a_missing_hazard_is_asked_for_by_name():
    population = tm.Population(tm.Model("y ~ 1", id="id", time="time", dropout="1"), coefficients=[0, 4], sd=1)
    with pytest.raises(tm.TrajmixError, match=r"parameters\.dropout: No value"):
        population.simulate(10, waves=4)
