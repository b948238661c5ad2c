"""Refusals name the column, a subject and the remedy, and an unsuitable outcome is not taken as Gaussian."""

import re

import numpy as np
import pandas as pd
import pytest
from families.family_cases import CASES, draw, model

import trajmix as tm
from trajmix import families as f
from trajmix.selection.suitability import advise


@pytest.mark.parametrize(
    ("name", "column", "value", "remedy"),
    [
        ("bernoulli", "y", 2, "must be 0 or 1"),
        ("binomial", "y", 7, "more successes than trials"),
        ("binomial", "y", 0.5, "whole numbers"),
        ("binomial", "trials", 0, "positive whole number"),
        ("poisson", "y", 1.5, "whole number"),
        ("poisson", "y", -2, "cannot be negative"),
        ("negative_binomial", "exposure", 0, "must be positive"),
        ("zero_inflated_poisson", "exposure", -2, "must be positive"),
        ("beta", "y", 1, "strictly between"),
        ("gamma", "y", 0, "above 0"),
        ("log_normal", "y", 0, "above 0"),
        ("censored_normal", "y", 2.5, "ends at upper=2"),
        ("truncated_normal", "y", -2.5, "starts at lower=-2"),
    ],
)
def test_a_value_outside_the_support(name, column, value, remedy):
    data = draw(CASES[name], 30)
    fit, bad = model(CASES[name]).fit(data, 1), data.copy()
    bad.loc[bad.index[bad["id"] == 17][1], column] = value
    for use in lambda: fit.model.fit(bad, 2), lambda: fit.predict_proba(bad):
        with pytest.raises(tm.TrajmixError, match=f'"{column}" is {value} for id "17", but .*{remedy}'):
            use()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"family": "poisson", "correlation": "ar1"},
            r'"y" has the poisson family.*no correlation pattern.*random="1"',
        ),
        ({"family": "beta", "nugget": True}, "nugget=True"),
        ({"family": "bernoulli", "variance": "by_time"}, "no variance parameter"),
        ({"family": "poisson", "by_class": ["variance"]}, "no such parameter"),
        ({"family": "gamma", "by_class": ["correlation"]}, "no such parameter"),
        ({"by_class": ["inflation"]}, "no such parameter"),
        ({"family": "categorical", "random": "1"}, "takes no random effects"),
        ({"family": "binomial"}, "needs its number of trials"),
        ({"family": "censored_normal"}, "needs a bound"),
        ({"family": "tobit"}, "There is no family"),
        ({"dropout": True}, "dropout must be terms"),
    ],
)
def test_a_model_that_the_family_cannot_take(options, message):
    with pytest.raises(tm.TrajmixError, match=message):
        tm.Model("y ~ time", id="id", time="time", **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: f.CensoredNormal(lower=3, upper=1),
        lambda: f.TruncatedNormal(lower="0"),
        lambda: f.Binomial(trials=2.5),
        lambda: f.Poisson(exposure=3),
        lambda: f.StudentT(df=0),
        lambda: f.Ordinal(link="cloglog"),
        lambda: f.Ordinal(levels=["a", "a"]),
        lambda: f.Ordinal(levels=5),
        lambda: f.Ordinal(levels={"low", "middle", "high"}),
        lambda: f.Bernoulli(levels=["a", "b", "c"]),
    ],
)
def test_bad_settings(make):
    with pytest.raises(tm.TrajmixError):
        make()


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "ordinal", "categorical"])
def test_an_outcome_that_never_varies(family):
    with pytest.raises(tm.TrajmixError, match="on every row"):
        tm.Model("y ~ time", id="id", time="time", family=family).fit(draw(CASES["poisson"], 20).assign(y=0), 1)


def test_random_effects_need_repeated_visits():
    with pytest.raises(tm.TrajmixError, match="not identified"):
        model(CASES["bernoulli"], random="1").fit(draw(CASES["bernoulli"], 50).groupby("id").sample(random_state=0), 1)


def advice_on(make, seed):
    return advise(pd.Series(make(np.random.default_rng(seed)), name="y"))


@pytest.mark.parametrize(
    ("make", "family"),
    [
        (lambda rng: tm.datasets.schizophrenia()["imps79"], "gaussian"),
        (lambda rng: rng.normal(130, 15, 2000).round(), "gaussian"),
        (lambda rng: rng.normal(130, 15, 2000).round(-1), "gaussian"),
        (lambda rng: rng.normal(4, 1.3, 500).round().clip(1, 7), "gaussian"),
        (lambda rng: rng.normal(5, 2, 500).round().clip(0, 10), "gaussian"),
        (lambda rng: rng.integers(0, 8, 500), "gaussian"),
        (lambda rng: rng.normal(size=12), "gaussian"),
        (lambda rng: rng.poisson(30, 500), "gaussian"),
        (lambda rng: rng.integers(0, 2, 500), "bernoulli"),
        (lambda rng: rng.integers(1, 3, 500), f.Bernoulli(levels=[1, 2])),
        (lambda rng: rng.choice(["ill", "not ill"], 500), f.Bernoulli(levels=["not ill", "ill"])),
        (lambda rng: rng.normal(5.8, 1.4, 1500).round().clip(1, 7), f.CensoredNormal(upper=7)),
        (lambda rng: np.append(rng.normal(100, 10, 1500), [400, 500]), "gaussian"),
        (lambda rng: rng.integers(1, 5, 500), "ordinal"),
        (lambda rng: rng.choice(["a", "b", "c"], 500), "categorical"),
        (lambda rng: rng.normal(1, 1, 500).clip(0), f.CensoredNormal(lower=0)),
        (lambda rng: rng.normal(28, 4, 2000).round().clip(max=30), f.CensoredNormal(upper=30)),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_the_family_that_is_plain(make, family, seed):
    advice = advice_on(make, seed)
    assert advice.family == family
    assert (advice.reason is None) == (family == "gaussian")


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.poisson(1.5, 1000),
        lambda rng: rng.poisson(9, 1000) * (rng.random(1000) < 0.8),
        lambda rng: rng.poisson(50, 1000) * (rng.random(1000) < 0.96),
        lambda rng: rng.negative_binomial(0.7, 0.05, 1000),
    ],
)
def test_counts_with_many_zeros_leave_the_choice_to_the_user(make):
    with pytest.raises(tm.TrajmixError, match=r'"y" holds whole numbers.*zero_inflated_poisson.*"gaussian"'):
        advice_on(make, 0)


@pytest.mark.parametrize(
    ("make", "caution"),
    [
        (lambda rng: rng.lognormal(0, 0.8, 1500), 'long upper tail.*"log_normal"'),
        (lambda rng: 100 - rng.lognormal(0, 0.8, 1500), "long lower tail"),
        (lambda rng: rng.lognormal(5, 1, 1500) * (rng.random(1500) > 0.3), "pile up.*long upper tail"),
    ],
)
def test_a_long_tail_is_pointed_out(make, caution):
    assert re.search(caution, advice_on(make, 0).reason)


def test_a_correlation_pattern_does_not_silence_the_advice():
    with pytest.raises(tm.TrajmixError, match=r'only ever 0 or 1.*family="gaussian"'):
        tm.select(draw(CASES["bernoulli"], 30), outcome="y", id="id", time="time", correlation="ar1")
