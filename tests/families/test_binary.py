"""Binary outcomes that are written as labels, and curves that are nearly a step."""

import numpy as np
import pandas as pd
import pytest
from families.family_cases import CASES, draw, model
from scipy.optimize import minimize_scalar
from scipy.special import log_expit

import trajmix as tm
from trajmix.families import Bernoulli, CensoredNormal

BINARY = model(CASES["bernoulli"])
DATA = draw(CASES["bernoulli"], 80)


def labelled(other, event):
    return DATA.assign(y=DATA["y"].map({0: other, 1: event}))


@pytest.mark.parametrize(
    ("data", "levels", "event"),
    [
        (labelled("no", "yes"), (), "yes"),
        (labelled("Not ill", "Ill"), (), "Ill"),
        (labelled("no", "yes").astype({"y": pd.CategoricalDtype(["yes", "no", "refused"])}), (), "yes"),
        (labelled("well", "ill").astype({"y": pd.CategoricalDtype(["well", "ill"])}), (), "ill"),
        (labelled("well", "ill"), ("well", "ill"), "ill"),
        (labelled(2, 1), (2, 1), 1),
    ],
)
def test_two_labels_fit_as_zero_and_one_do(data, levels, event):
    fit = BINARY.replace(family=Bernoulli(levels=levels)).fit(data, 1)
    np.testing.assert_allclose(fit.coefficients["estimate"], BINARY.fit(DATA, 1).coefficients["estimate"], atol=1e-5)
    assert f'The event is y = "{event}"' in fit.summary()
    assert set(fit.simulate(seed=0)["y"]) == set(data["y"])


def test_true_is_the_event():
    estimates = [BINARY.fit(one, 1).coefficients["estimate"] for one in (DATA, labelled(False, True))]
    np.testing.assert_allclose(*estimates)


def test_a_saved_fit_knows_its_labels_when_new_data_have_only_one(tmp_path):
    data = labelled("no", "yes")
    BINARY.fit(data, 2, starts=4).save(tmp_path / "fit.json")
    loaded, events = tm.load(tmp_path / "fit.json"), DATA["y"] == 1
    expected = BINARY.fit(DATA, 2, starts=4).predict_proba(DATA[events])
    np.testing.assert_allclose(loaded.predict_proba(data[events]), expected, atol=1e-3)
    with pytest.raises(tm.TrajmixError, match="categories are 'no', 'yes'"):
        loaded.predict_proba(data.assign(y="Yes"))


def test_a_third_label_is_refused():
    data = labelled("no", "yes")
    with pytest.raises(tm.TrajmixError, match="\"y\" holds 'maybe', 'no', 'yes'"):
        BINARY.fit(data.assign(y=data["y"].where(data["id"] != 3, "maybe")), 1)


def test_the_optimum_of_a_steep_curve_is_reached():
    """Two rows out of order, close to the step, keep the slope finite. The data are symmetric about time 0."""
    time = np.array([-1, -0.5, -0.004, -0.003, -0.002, -0.001, 0.001, 0.002, 0.003, 0.004, 0.5, 1])
    y = (time > 0) ^ (np.abs(time) == 0.001)
    data = pd.DataFrame({"id": np.arange(30).repeat(12), "time": np.tile(time, 30), "y": np.tile(y, 30)})
    best = minimize_scalar(lambda slope: -30 * log_expit((2 * y - 1) * slope * time).sum(), (1, 1000))
    fit = BINARY.fit(data, 1)
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-3)
    assert "not converged" not in [flag.code for flag in fit.flags]


def test_ordinal_probabilities_sum_to_one_far_from_the_data():
    curves = model(CASES["bernoulli"]).replace(family="ordinal").fit(DATA, 1).curves([-1e5, 1e5])
    np.testing.assert_allclose(curves.groupby("time")["estimate"].sum(), 1)


@pytest.mark.parametrize(("family", "limit"), [("ordinal", 3), (CensoredNormal(lower=-1), -1)])
def test_a_class_at_the_limit_has_an_interval_with_width(family, limit):
    rng = np.random.default_rng(0)
    data = DATA.assign(y=np.where(DATA["id"] < 40, limit, rng.integers(0, 4, len(DATA))))
    curves = BINARY.replace(family=family).fit(data, 2, starts=6).curves([0, 0.5, 1])
    assert (curves["upper"] - curves["lower"] > 0.02).all()


def test_labels_under_the_default_family_are_pointed_to_their_own():
    with pytest.raises(tm.TrajmixError, match='needs the family "bernoulli"'):
        BINARY.replace(family="gaussian").fit(labelled("no", "yes"), 1)
