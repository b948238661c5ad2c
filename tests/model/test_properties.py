"""What must not change an answer."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort
from hypothesis import given, settings
from hypothesis import strategies as st

import trajmix as tm

STRUCTURES = [
    {},
    {"correlation": "ar1", "by_class": ["variance"]},
    {"correlation": "cs", "membership": "1 + treated"},
    {"correlation": "exponential", "common": "age"},
    {"random": "1 + time"},
    {"correlation": "toeplitz"},
]
seeds, structures = st.integers(0, 10**6), st.sampled_from(STRUCTURES)
quick = settings(max_examples=8, deadline=None, derandomize=True)


def fit(data, options, formula="y ~ 1 + time", classes=2):
    return tm.Model(formula, id="id", time="time", **options).fit(data, classes)


@quick
@given(seeds, structures, st.booleans())
def test_row_order_and_id_type_change_nothing(seed, options, rounded):
    data = cohort(seed, missed=0.2).round({"y": 0 if rounded else 9})
    names = pd.Series([f"s{number}" for number in np.random.default_rng(seed).permutation(60)])
    other = data.assign(id=data["id"].map(names)).sample(frac=1, random_state=seed)
    first, second = fit(data, options), fit(other, options)
    assert first.loglik == second.loglik
    pd.testing.assert_frame_equal(first.coefficients, second.coefficients, check_exact=True)
    np.testing.assert_allclose(first.posterior, second.posterior.loc[names[first.posterior.index]], atol=1e-12)


@quick
@given(seeds, structures, st.sampled_from([1e-3, 12, 365.25]), st.sampled_from([0, -7, 2000]))
def test_unit_and_origin_of_time_change_nothing(seed, options, unit, origin):
    data = cohort(seed, missed=0.2)
    first, second = fit(data, options), fit(data.assign(time=unit * (data["time"] + origin)), options)
    assert second.loglik == pytest.approx(first.loglik, abs=1e-5)
    np.testing.assert_allclose(first.posterior, second.posterior, atol=1e-3)


@pytest.mark.parametrize(
    "options", [{"correlation": "brownian", "nugget": True}, {"random": "1 + time", "random_covariance": "diagonal"}]
)
def test_a_model_that_depends_on_the_origin_keeps_it(options):
    data = cohort(0, 200)
    first = fit(data, options)
    assert fit(data.assign(time=12 * data["time"]), options).loglik == pytest.approx(first.loglik, abs=1e-5)
    assert abs(fit(data.assign(time=data["time"] + 30), options).loglik - first.loglik) > 0.01


def test_a_cubic_in_calendar_years_fits_as_one_from_zero():
    data, cubic = cohort(0, 150).assign(time=lambda frame: frame["wave"]), "y ~ 1 + time + I(time**2) + I(time**3)"
    first, second = fit(data, {}, cubic), fit(data.assign(time=data["time"] + 2015), {}, cubic)
    assert second.loglik == pytest.approx(first.loglik, abs=1e-5)
    columns = ["estimate", "lower", "upper"]
    np.testing.assert_allclose(second.curves([2015, 2017.5])[columns], first.curves([0, 2.5])[columns], atol=1e-4)


@quick
@given(seeds, structures, st.sampled_from([1e-9, 0.3, 1e8]), st.sampled_from([0, 1e4]))
def test_rescaling_the_outcome_shifts_the_loglik_by_its_jacobian(seed, options, factor, shift):
    data = cohort(seed, missed=0.2)
    first, second = fit(data, options), fit(data.assign(y=factor * (data["y"] + shift)), options)
    assert second.loglik == pytest.approx(first.loglik - len(data) * np.log(factor), abs=1e-5)
    np.testing.assert_allclose(first.posterior, second.posterior, atol=1e-3)


@settings(quick, max_examples=6)
@given(seeds, structures)
def test_the_loglik_never_falls_as_classes_are_added(seed, options):
    data = cohort(seed, 40, missed=0.1, classes=1)
    assert (np.diff([fit(data, options, classes=classes).loglik for classes in range(1, 5)]) > -1e-6).all()


def test_the_number_of_threads_changes_nothing():
    program = """
import threadpoolctl, trajmix as tm
from trajmix.model.fit import Fit
data = tm.datasets.schizophrenia()
for threads in 1, 2:
    with threadpoolctl.threadpool_limits(threads):
        fit = tm.cpmm("imps79", id="id", time="time").fit(data, 3, starts=20)
        print(fit.loglik.hex(), fit.coefficients.se.sum().hex())
"""
    one, two = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.splitlines()
    assert one == two


def test_the_users_frame_is_never_changed():
    data = cohort(0, missed=0.2).sample(frac=1, random_state=0)
    before = data.copy(deep=True)
    fitted = fit(data, {"membership": "treated", "common": "center(age)"})
    fitted.summary(), fitted.simulate(), fitted.predict_proba(data)
    pd.testing.assert_frame_equal(data, before)
