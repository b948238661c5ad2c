"""Categories: labels, waves with their own levels, and probabilities at 0 or 1."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import logsumexp

import trajmix as tm

ITEMS = {
    0: (["no", "yes"], [[1.0, 0.0], [0.2, 0.8]]),
    1: (["low", "mid", "top"], [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]),
    2: (["mid", "top"], [[0.9, 0.1], [0.2, 0.8]]),
    3: (["low", "mid", "no", "top"], [[0.5, 0.3, 0.1, 0.1], [0.1, 0.1, 0.3, 0.5]]),
}


@pytest.fixture(scope="module")
def answers():
    rng = np.random.default_rng(0)
    rows = [
        (subject, item, rng.choice(labels, p=chances[subject % 2]))
        for subject in range(400)
        for item, (labels, chances) in ITEMS.items()
    ]
    return pd.DataFrame(rows, columns=["id", "item", "y"]).sample(frac=0.95, random_state=0)


@pytest.fixture(scope="module")
def fit(answers):
    return tm.lca("y", id="id", time="item", family="categorical").fit(answers, 2, starts=10)


def test_each_wave_has_its_own_levels(fit, answers):
    assert fit.n_parameters == 1 + 2 * sum(len(labels) - 1 for labels, _ in ITEMS.values())
    chances = fit.curves().set_index(["time", "category", "class"])["estimate"].unstack()
    np.testing.assert_allclose(chances.groupby("time").sum(), 1)
    assert (chances.loc[0, "low"] == 0).all()
    by_row = np.log(chances.loc[list(zip(answers["item"], answers["y"], strict=True))])
    joint = by_row.groupby(answers["id"].to_numpy()).sum() + np.log(fit.proportions)
    assert fit.loglik == pytest.approx(logsumexp(joint, axis=1).sum(), abs=1e-6)
    assert fit.coefficients.set_index(["term", "class"]).loc[("P(top) at 1", 1), "estimate"] == pytest.approx(
        chances.loc[(1, "top"), 1]
    )


def test_labels_stay_labels(fit, answers):
    simulated = fit.simulate(seed=1)
    assert simulated.groupby("item")["y"].agg(set).to_dict() == {item: set(one) for item, (one, _) in ITEMS.items()}
    with pytest.raises(tm.TrajmixError, match=r"\"y\" is 'yes' for id \"7\".*never had that category"):
        fit.predict_proba(pd.DataFrame({"id": [7], "item": [1], "y": ["yes"]}))
    with pytest.raises(tm.TrajmixError, match=r"'maybe'.*categories are 'low'"):
        fit.predict_proba(pd.DataFrame({"id": [7], "item": [1], "y": ["maybe"]}))


def test_one_class_is_the_multinomial_logit(answers):
    data = answers.assign(x=np.random.default_rng(1).standard_normal(len(answers))).query("item in (1, 3)")
    fit = tm.Model("y ~ 1 + x", id="id", time="item", family="categorical").fit(data, 1, se="observed")
    peer = sm.MNLogit(pd.factorize(data["y"], sort=True)[0], sm.add_constant(data["x"])).fit(disp=0)
    assert fit.loglik == pytest.approx(peer.llf, abs=1e-6)
    np.testing.assert_allclose(fit.coefficients["estimate"], peer.params.T.to_numpy().ravel(), atol=1e-4)
    np.testing.assert_allclose(fit.coefficients["se"], peer.bse.T.to_numpy().ravel(), rtol=1e-3)
    assert fit.coefficients["term"][1] == "mid against low: x"


def test_ordered_labels_need_an_order_and_keep_it(answers):
    data, order = answers.query("item in (1, 2)"), ["top", "mid", "low"]

    def fit(data, family="ordinal"):
        return tm.Model("y ~ 1 + item", id="id", time="item", family=family).fit(data, 1)

    with pytest.raises(tm.TrajmixError, match="order is not known"):
        fit(data)
    stated = fit(data, tm.families.Ordinal(levels=order))
    assert stated.curves([1])["category"].tolist() == order
    assert fit(data.assign(y=pd.Categorical(data["y"], order, ordered=True))).loglik == pytest.approx(stated.loglik)
    assert fit(data.assign(y=data["y"].map(order.index))).loglik == pytest.approx(stated.loglik)


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "categorical", "ordinal", tm.families.CensoredNormal(0, 5)])
@pytest.mark.parametrize("curve", ["1 + time", "0 + C(time)"])
def test_a_class_that_never_has_the_outcome_is_flagged_and_usable(family, curve):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(200).repeat(8), "time": np.tile(np.arange(8), 200)})
    data["y"] = (data["id"] % 2) * (rng.random(len(data)) < 0.85)
    fit = tm.Model(f"y ~ {curve}", id="id", time="time", family=family).fit(data, 2, starts=8)
    assert fit.converged
    assert not fit.degenerate
    assert "class 1" in next(flag.message for flag in fit.flags if flag.code in ("separation", "boundary"))
    np.testing.assert_allclose(fit.proportions, 0.5, atol=1e-3)
    curves = fit.curves([0, 7]).query("category == 1" if family in ("categorical", "ordinal") else "time >= 0")
    assert np.isfinite(curves[["estimate", "lower", "upper"]]).all(axis=None)
    never, often = (curves[curves["class"] == label] for label in (1, 2))
    assert (never["estimate"] < 1e-4).all()
    assert ((never["upper"] > 0.03) & (never["upper"] < 0.2)).all()  # none of 100 subjects
    assert ((often["se"] < 0.1) & (abs(often["estimate"] - 0.85) < 0.15)).all()


def test_a_probability_that_rounds_to_one_has_no_zero_width_interval():
    data = tm.datasets.schizophrenia().assign(ill=lambda rows: (rows["imps79"] >= 4) * 1)
    curves = tm.Model("ill ~ sqrt(time)", id="id", time="time", family="bernoulli").fit(data, 2).curves([0, 6])
    assert curves["estimate"].max() > 1 - 1e-9
    assert (curves["upper"] - curves["lower"] > 0.01).all()
