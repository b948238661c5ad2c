"""Weights, clusters and multiple imputation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cohorts import cohort
from pandas.testing import assert_frame_equal
from scipy import stats

import trajmix as tm
from trajmix.inference.pooling import pooled_test
from trajmix.inference.wald import Hypothesis

LINE = tm.Model("y ~ 1 + time", id="id", time="time")
DATA = cohort(6, 120, missed=0.2, own_times=True).eval("copies = 1 + id % 3 + 2 * treated").eval("school = id % 30")
COPIED = pd.concat([DATA[DATA["copies"] > copy].eval(f"id = id + {1000 * copy}") for copy in range(5)])
CLOSE = {"rtol": 2e-3, "atol": 2e-4}


@pytest.mark.parametrize(
    "model",
    [
        LINE.replace(formula="y ~ ns(time, df=3)", common="center(age) + dose + C(treated)", membership="scale(age)"),
        LINE.replace(formula="y ~ poly(time, 2)", random="1", correlation="ar1", wave="wave", cluster="school"),
        LINE.replace(formula="I(y > 12) ~ bs(time, df=4)", family="bernoulli", weights="age"),
    ],
    ids=["splines", "clusters", "sampling weights"],
)
def test_frequencies_equal_duplicated_subjects(model):
    weighted, plain = model.replace(frequency="copies").fit(DATA, 2, starts=8), model.fit(COPIED, 2, starts=8)
    for name in "loglik", "n_subjects", "n_observations", "entropy", "aic", "bic":
        assert getattr(weighted, name) == pytest.approx(getattr(plain, name), rel=1e-4)
    assert_frame_equal(weighted.parameters, plain.parameters, **CLOSE)
    assert_frame_equal(weighted.curves(), plain.curves(), **CLOSE)
    assert_frame_equal(weighted.class_table, plain.class_table, **CLOSE)


def test_copies_are_simulated_independently():
    fit = LINE.replace(frequency="copies").fit(DATA, 2, starts=2)
    drawn = fit.simulate(1)
    assert (drawn["id"].nunique(), len(drawn), drawn["y"].nunique()) == (fit.n_subjects, len(COPIED), len(COPIED))
    assert (drawn["copies"] == 1).all()
    np.testing.assert_array_equal(drawn.query("id == '2#3'")["time"], DATA.query("id == 2")["time"])


def test_the_scale_of_sampling_weights_changes_nothing():
    model = LINE.replace(weights="w", random="1")
    one, other = (model.fit(DATA.assign(w=scale * DATA["copies"]), 2, starts=4) for scale in (1, 1234.5))
    assert (one.loglik, one.bic, one.n_subjects) == pytest.approx((other.loglik, other.bic, 120))
    assert_frame_equal(one.parameters, other.parameters, **CLOSE)
    equal, plain = model.fit(DATA.assign(w=7), 2, starts=4), model.replace(weights=None).fit(DATA, 2, starts=4)
    assert (equal.aic, equal.bic) == pytest.approx((plain.aic, plain.bic))
    assert_frame_equal(equal.parameters, plain.parameters, **CLOSE)


def test_one_class_is_weighted_least_squares_with_cluster_errors():
    ours = LINE.replace(weights="copies", cluster="school").fit(DATA, 1).coefficients
    design = {"groups": DATA["school"], "use_correction": False}
    theirs = sm.WLS.from_formula("y ~ time", DATA, weights=DATA["copies"]).fit(cov_type="cluster", cov_kwds=design)
    np.testing.assert_allclose(ours["estimate"], theirs.params, rtol=1e-5)
    np.testing.assert_allclose(ours["se"], theirs.bse * np.sqrt(30 / 29), rtol=1e-4)


def test_criteria_charge_for_the_design():
    """Clusters of four identical subjects have a design effect of four."""
    cloned = pd.concat([DATA.assign(id=DATA["id"] + 1000 * copy, person=DATA["id"]) for copy in range(4)])
    fit, plain = LINE.replace(cluster="person").fit(cloned, 2, starts=4), LINE.fit(DATA, 2, starts=4)
    assert fit.effective_parameters == pytest.approx(4 * fit.n_parameters * 120 / 119)
    assert fit.aic == pytest.approx(4 * plain.aic, rel=1e-3)
    assert "effective parameters" in fit.summary()


def test_few_clusters_are_flagged():
    for clusters, flagged in (6, True), (60, False):
        fit = LINE.replace(cluster="school").fit(DATA.eval(f"school = id % {clusters}"), 2, starts=4)
        assert ("few clusters" in [flag.code for flag in fit.flags]) == flagged


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"weights": "w"}, DATA.assign(w=DATA["id"]), "must be a positive number"),
        ({"frequency": "w"}, DATA.assign(w=1.5), "positive whole number"),
        ({"weights": "time"}, DATA, "changes within"),
        ({"cluster": "w"}, DATA.assign(w=1), "one value only"),
    ],
)
def test_bad_designs_are_refused(options, data, message):
    with pytest.raises(tm.TrajmixError, match=message):
        LINE.replace(**options).fit(data, 2)


def imputed(data, count=4):
    """Ages and outcomes that differ between the copies for a quarter of the subjects."""
    rng, some = np.random.default_rng(0), data["id"] % 4 == 0
    return [
        data.assign(
            age=data["age"] + some * rng.normal(0, 8, 200)[data["id"]], y=data["y"] + some * rng.normal(size=len(data))
        )
        for _ in range(count)
    ]


def rubin(tables):
    estimates, errors = (np.array([table[name] for table in tables]) for name in ("estimate", "se"))
    m, within = len(tables), (errors**2).mean(axis=0)
    between = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
    se, df = np.sqrt(within + between), (m - 1) * (1 + within / between) ** 2
    return np.column_stack([estimates.mean(axis=0), se, estimates.mean(axis=0) + stats.t.ppf(0.975, df) * se])


def test_imputations_are_pooled_by_rubins_rules():
    sets, numbers = imputed(DATA), ["estimate", "se", "upper"]
    model = LINE.replace(common="age", membership="age")
    pooled, fits = tm.fit_imputed(model, sets, 2, starts=4), [model.fit(one, 2, starts=4) for one in sets]
    each = list(zip(fits, sets, strict=True))
    for ours, theirs in [
        (pooled.coefficients, [fit.coefficients for fit in fits]),
        (pooled.membership, [fit.membership for fit in fits]),
        (pooled.curves([2, 4], {"age": 50}), [fit.curves([2, 4], {"age": 50}) for fit in fits]),
        (pooled.predictors("age").coefficients, [fit.predictors("age", one).coefficients for fit, one in each]),
        (pooled.distal("age").pairwise, [fit.distal("age", one).pairwise for fit, one in each]),
    ]:
        np.testing.assert_allclose(ours[numbers], rubin(theirs), **CLOSE)
    assert pooled.baseline("age").table["p"][0] == pytest.approx(pooled.distal("age").test.p, rel=1e-4)
    assert pooled.predictors("age").probabilities({"age": 50})["estimate"].sum() == pytest.approx(1)
    assert pooled.relabel(["low", "high"]).assignments.isin(["low", "high"]).all()
    assert "pooled over 4 imputations" in pooled.summary()


def test_classes_are_aligned_when_their_order_differs():
    data = cohort(0, 120, gap=0).eval("y = y + (group - 0.5) * 4 * (wave - 2)")
    sets = [data.eval(f"y = y + {shift} * group") for shift in (-1, 1)]
    assert (LINE.fit(sets[0], 2, starts=4).assignments != LINE.fit(sets[1], 2, starts=4).assignments).all()
    pooled = tm.fit_imputed(LINE, sets, 2, starts=4)
    assert (pooled.fits[0].assignments == pooled.fits[1].assignments).all()
    assert not pooled.notes


def test_centres_are_shared_by_the_imputations():
    pooled = tm.fit_imputed(LINE.replace(common="center(age)"), [DATA, DATA.eval("age = age + 10")], 1)
    first, second = (fit.coefficients.set_index("term")["estimate"] for fit in pooled.fits)
    assert second["Intercept"] == pytest.approx(first["Intercept"] - 10 * first["center(age)"], abs=1e-4)


def test_a_stacked_table_leaves_out_the_incomplete_original():
    sets = imputed(DATA, 2)
    stacked = pd.concat([DATA.assign(age=np.nan), *sets], keys=range(3), names=["imp"]).reset_index(level=0)
    assert_frame_equal(
        tm.fit_imputed(LINE, stacked, 1, imputation="imp").parameters, tm.fit_imputed(LINE, sets, 1).parameters
    )
    assert len(tm.fit_imputed(LINE, stacked.assign(age=1), 1, imputation="imp").fits) == 3
    for data, message in (
        (sets[:1], "at least two"),
        (DATA, "imputation="),
        ([DATA, DATA[9:]], "imputation 2: its subjects"),
    ):
        with pytest.raises(tm.TrajmixError, match=message):
            tm.fit_imputed(LINE, data, 1)


def test_the_pooled_test_keeps_its_level():
    rng, rejected = np.random.default_rng(0), 0
    for _ in range(2000):
        values = np.sqrt(1.5) * rng.normal(size=3) + np.sqrt(0.5) * rng.normal(size=(5, 3))
        rejected += pooled_test([Hypothesis(value, np.eye(3)) for value in values]).p < 0.05
    assert rejected / 2000 == pytest.approx(0.05, abs=0.015)
