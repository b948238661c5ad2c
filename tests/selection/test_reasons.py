"""Each sentence of a selection is true of its table, and no remedy is one that the model has already."""

import numpy as np
import pandas as pd
import pytest

import trajmix as tm
from trajmix.selection.null_check import NullCheck

NAMES = {"id": "id", "time": "time"}
LCTA = tm.lcta("y", degree=1, **NAMES)
CPMM = LCTA.replace(correlation="cs")


def cohort(classes=1, subjects=100):
    rng, time = np.random.default_rng(0), np.arange(4.0)
    y = np.arange(subjects)[:, None] % classes * (3 + time) + rng.normal(size=(subjects, 1))
    y = y + rng.normal(size=y.shape)
    return pd.DataFrame({"id": np.arange(subjects).repeat(4), "time": np.tile(time, subjects), "y": y.ravel()})


def said(data, models, **options):
    return " ".join(tm.select(data, models=models, n_jobs=1, **options).reasons)


def doubts(fit):
    return {flag.code: flag.message for flag in tm.class_doubts(fit)}


def test_one_gross_value_is_named_even_with_one_class():
    data = cohort()
    assert doubts(CPMM.fit(data, 1)) == {}
    data.loc[22, "y"] = 60
    assert 'at 1 visit of 1 subject ("5")' in said(data, [CPMM], classes=1)


def test_a_class_with_a_larger_variance_has_no_outliers():
    data = cohort(subjects=200)
    data["y"] *= np.where(data["id"] < 15, 10, 1)
    assert "outliers" not in doubts(CPMM.replace(by_class=["variance"]).fit(data, 2, starts=10))


def test_a_fit_that_was_set_aside_is_not_denied():
    data = cohort()
    data["y"] += 15 * data["id"].isin([30, 4])
    text = said(data, [LCTA, CPMM], classes=[1, 2])
    assert "apart from those set aside" in text
    assert "no good evidence" not in text
    assert '2 subjects ("4", "30")' in doubts(CPMM.fit(data, 2, starts=10))["tiny class"]


def test_skew_is_judged_on_the_scale_of_the_model():
    data = cohort(subjects=200)
    data["y"] = np.exp(data["y"] / 4)
    assert "skewed outcome" in doubts(CPMM.fit(data, 2, starts=10))
    assert "skewed outcome" not in doubts(LCTA.replace(family="log_normal").fit(data, 2, starts=10))


@pytest.mark.parametrize("model", [LCTA, CPMM, LCTA.replace(random="1")])
def test_a_random_intercept_is_advised_only_where_levels_cannot_vary(model):
    data = cohort(subjects=300)
    data["y"] += np.random.default_rng(1).exponential(2, 300).repeat(4)
    assert ("random intercept" in doubts(model.fit(data, 2, starts=10))["parallel classes"]) == (model is LCTA)


@pytest.mark.parametrize("random", [None, "1 + time"])
def test_remedies_for_the_covariance_are_ones_that_the_model_lacks(random):
    data, rng = cohort(subjects=300), np.random.default_rng(1)
    data["time"] += rng.uniform(-0.4, 0.4, len(data))
    data["y"] += rng.normal(size=len(data)) * 3 * np.exp(-((data["time"] - 1.5) ** 2))
    message = LCTA.replace(random=random).fit(data, 1).check_covariance().message
    assert "From one time to another" in message
    assert ("random slope" in message) == ("tm.select" in message) == (random is None)


def test_one_number_of_classes_is_not_reported_as_a_finding():
    found = tm.select(cohort(2), models=[LCTA, CPMM, LCTA.replace(random="1")], classes=2, n_jobs=1)
    assert not any("finds" in reason or "best number" in reason for reason in found.reasons)
    assert found.tests()["note"].str.extract(r"no (\d)-class fit")[0].tolist() == ["1", "3"]


def test_what_was_left_out_is_said():
    data = cohort(2).assign(dose=lambda frame: np.sin(frame.index).where(frame.index % 40 > 0))
    text = said(data, [CPMM.replace(common="dose"), LCTA.replace(formula="y ~ bs(time, df=7)")], classes=[2, 4])
    assert "with 1 class or 3 classes" in text
    assert 'bs(time, df=7); independent" could not be fitted' in text
    assert '10 rows where "dose" is missing' in text


@pytest.mark.parametrize("random", ["1", "1 + time"])
def test_bic_is_not_dismissed_when_it_prefers_random_slopes(random, monkeypatch):
    monkeypatch.setattr("trajmix.selection.rule.HURDLE", -100.0)  # so that the score wants a class more than BIC
    text = said(cohort(), [LCTA.replace(random=random)], classes=[1, 2])
    assert "BIC alone picks 1 class" in text
    assert ("report both" in text) == ("too few" not in text) == (random != "1")


def test_orders_of_one_class():
    data = cohort()
    log = tm.search_orders(CPMM.fit(data, 1)).log
    direct = [
        tm.lcta("y", degree=int(order), **NAMES).replace(correlation="cs").fit(data, 1) for order in log["orders"]
    ]
    assert len(log) > 1
    assert log["bic"].tolist() == pytest.approx([fit.bic for fit in direct])


def test_failed_draws_are_not_blamed_on_too_few():
    table = pd.DataFrame({"classes": 1, "gain": np.zeros(18), "model": ""})
    assert "failed on 1 more" in NullCheck(2, 30.0, table, 19, 0).message
