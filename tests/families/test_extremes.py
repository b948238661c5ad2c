"""Far out on their scales, where searches also go, densities keep their digits and intervals their meaning."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import log_expit

import trajmix as tm

f = tm.families
COUNTS, CURVE = np.array([0.0, 1, 7]), np.array([-200.0, -38, 0, 30, 38, 200])[:, None]


def inflated(y, rate):
    return np.logaddexp(np.where(y == 0, log_expit(-0.3), -np.inf), log_expit(0.3) + stats.poisson.logpmf(y, rate))


@pytest.mark.parametrize(
    ("family", "y", "expected"),
    [
        (f.Poisson(), COUNTS, lambda y, x: stats.poisson.logpmf(y, np.exp(x))),
        (f.ZeroInflatedPoisson(), COUNTS, lambda y, x: inflated(y, np.exp(x))),
        (f.Bernoulli(), COUNTS[:2], lambda y, x: log_expit(np.where(y, x, -x))),
        (f.Gamma(), COUNTS[1:], lambda y, x: stats.gamma.logpdf(y, np.exp(0.3), scale=np.exp(x - 0.3))),
        (f.CensoredNormal(lower=0), COUNTS[:1], lambda y, x: stats.norm.logcdf(y, x, np.exp(-0.15))),
    ],
)
def test_densities_far_from_the_data(family, y, expected):
    curve = CURVE + 0 * y
    with np.errstate(all="ignore"):
        found = family.log_density(y, [curve, np.full(1, -0.3)], np.zeros((0, 1)))
        np.testing.assert_allclose(found.value, expected(y, curve), rtol=1e-9, atol=1e-12)
    assert np.isfinite(found.slope).all()


def panel(y):
    return pd.DataFrame({"id": np.arange(len(y)).repeat(6), "time": np.tile(np.arange(6), len(y)), "y": y.ravel()})


@pytest.mark.parametrize("seed", range(20))
def test_a_class_without_events_has_no_highly_significant_slope(seed):
    rng = np.random.default_rng(seed)
    rate = np.exp(0.5 + 0.1 * np.arange(6) + 0.6 * rng.normal(size=(300, 1))) * (rng.random((300, 1)) > 0.35)
    fit = tm.Model("y ~ time", id="id", time="time", family="bernoulli").fit(panel(rng.poisson(rate).clip(0, 1)), 2)
    assert not fit.coefficients.query("term == 'time'")["p"].iloc[0] < 1e-3


def test_a_mean_exactly_on_the_floor_has_an_interval():
    rng = np.random.default_rng(0)
    data = panel((5 + np.arange(6) + rng.normal(0, 3, (200, 6))).clip(0))
    fit = tm.Model("y ~ time", id="id", time="time", family=f.CensoredNormal(lower=0)).fit(data, 1)
    (far,) = fit.curves([-500]).itertuples()
    assert far.estimate == 0 < far.upper
