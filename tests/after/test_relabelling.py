"""Relabelling, contrasts and the bootstrap."""

import numpy as np
import oracle
import pandas as pd
import pytest
from cohorts import cohort

import trajmix as tm

DATA = cohort(7, 300, classes=3)
MODEL = tm.Model(
    ["y ~ 1 + time", "y ~ 1 + time + dose", "y ~ 1 + time"], id="id", time="time", random="1", membership="age"
)


@pytest.fixture(scope="module")
def fit():
    return MODEL.fit(DATA, 3, starts=10)


def test_new_labels_reach_every_table(fit):
    other, old = fit.relabel({1: "a", 2: "b", 3: "c"}, order=[2, 3, 1]), {"a": 1, "b": 2, "c": 3}
    assert (
        list(other.posterior) == list(other.proportions.index) == list(other.predict_proba(DATA[:1])) == ["b", "c", "a"]
    )
    assert (other.assignments.map(old) == fit.assignments).all()
    assert (other.simulate(1)["true_class"].map(old) == fit.simulate(1)["true_class"]).all()
    for table in (lambda f: f.parameters, lambda f: f.curves([2]), lambda f: f.forecast(DATA[:1], by_class=True)):
        ours, theirs = table(other).assign(**{"class": lambda rows: rows["class"].map(old)}), table(fit)
        keys = [name for name in ("part", "term", "class") if name in ours]
        pd.testing.assert_frame_equal(
            *(one.sort_values(keys, ignore_index=True) for one in (ours, theirs)), check_dtype=False
        )
    assert "y ~ 1 + time + dose | y ~ 1 + time | y ~ 1 + time" in other.summary()


def test_a_new_reference_is_the_same_model(fit):
    other = fit.relabel(reference=3)
    assert set(other.membership["class"]) == {1, 2}
    assert oracle.loglik(MODEL, other.parameters, DATA) == pytest.approx(fit.loglik)
    np.testing.assert_allclose(other.membership["se"][:2], fit.membership["se"][2:])
    assert other.predictors("treated", DATA).reference == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"names": ["a", "b"]}, "3 classes but 2 names"),
        ({"names": "abc"}, "must be a list"),
        ({"names": {1: "2"}}, "same name"),
        ({"names": {4: "a"}}, "no class 4"),
        ({"names": [None, "a", "b"]}, "text or a whole number"),
        ({"order": [1, 1, 2]}, "each class once"),
        ({"reference": "low"}, "no class 'low'"),
    ],
)
def test_bad_labels_are_refused(fit, changes, message):
    with pytest.raises(tm.TrajmixError, match=message):
        fit.relabel(**changes)


def test_contrasts_of_known_classes_are_an_interaction():
    import statsmodels.api as sm

    data = DATA.query("group < 2").eval("known = group + 1")
    found = tm.Model("y ~ time", id="id", time="time", known_class="known", common="age").fit(data, 2).contrasts([3])
    design = {"groups": data["id"], "use_correction": False}
    theirs = sm.OLS.from_formula("y ~ time * group + age", data).fit(cov_type="cluster", cov_kwds=design)
    assert found.parameters["term"].tolist() == ["Intercept", "time"]
    for ours, hypothesis in (found.parameters, "group, time:group"), (found.curves, "group + 3 * time:group"):
        expected = theirs.t_test(hypothesis)
        np.testing.assert_allclose(ours[["estimate", "se"]].T, [expected.effect, expected.sd.ravel()], rtol=1e-3)
    assert found.shapes["statistic"][0] == pytest.approx(theirs.tvalues["time:group"] ** 2, rel=1e-3)


def test_a_term_that_a_class_lacks_counts_as_zero(fit):
    found = fit.contrasts()
    dose = found.parameters.query("term == 'dose'")
    assert dose["estimate"].tolist() == pytest.approx(
        fit.coefficients.query("term == 'dose'")["estimate"].item() * np.array([1, -1])
    )
    assert found.shapes["df"].tolist() == [2, 1, 2]


def test_the_bootstrap_agrees_with_the_sandwich():
    """As it should where classes lie so far apart that no resample has another optimum."""
    fit = MODEL.fit(cohort(7, 300, classes=3, gap=5), 3, starts=10).relabel(order=[3, 1, 2])
    found = fit.bootstrap(300, n_jobs=1)
    for ours, theirs in (found.parameters, fit.parameters), (found.curves([2]), fit.curves([2])):
        assert ours["class"].tolist() == theirs["class"].tolist()
        np.testing.assert_allclose(ours["estimate"], theirs["estimate"])
        np.testing.assert_allclose(ours["se"], theirs["se"], rtol=0.15)
        assert (abs(ours["lower"] - theirs["lower"]) < 0.6 * theirs["se"]).all()
    assert found.failures == 0
