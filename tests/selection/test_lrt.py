from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort

import trajmix as tm
from trajmix.selection import lrt

MODEL = tm.lcta("y", id="id", time="time", degree=1)


def pair(data, model=MODEL):
    return model.fit(data, 1), model.fit(data, 2)


def noise(seed):
    data = cohort(seed, 50, missed=0.2)
    return data.assign(y=np.random.default_rng(seed).normal(size=len(data)))


@pytest.fixture(scope="module")
def clear():
    return pair(cohort(0, missed=0.2))


def test_p_is_never_zero(clear):
    test = tm.bootstrap_test(*clear, draws=19, n_jobs=1)
    assert (test.p, test.draws, test.exceedances, test.failures) == (1 / 20, 19, 0, 0)
    assert test.statistic == pytest.approx(2 * (clear[1].loglik - clear[0].loglik))


def test_stopping_early_uses_the_same_draws():
    fits = pair(noise(1))
    every, early = (tm.bootstrap_test(*fits, draws=20, stop_after=stop, n_jobs=1) for stop in (20, 2))
    reached = np.flatnonzero(every.statistics >= every.statistic - 0.01)
    assert every.p == (len(reached) + 1) / 21
    assert (early.draws, early.p) == (reached[1] + 1, 2 / (reached[1] + 1))


def test_draws_reach_the_optimum_of_a_default_fit(clear, monkeypatch):
    """Every draw is searched in full, and compared with the public fit of the same values."""
    smaller, drawn, simulate = clear[0], [], lrt.redrawn
    monkeypatch.setattr(lrt, "redrawn", lambda *given: drawn.append(simulate(*given)) or drawn[-1])
    close = replace(clear[1], loglik=smaller.loglik + lrt.REACH / 2)
    statistics = tm.bootstrap_test(smaller, close, draws=5, n_jobs=1).statistics
    rows, frame = drawn[0][0].observations[0], smaller.sample.panel.rows[0].frame
    fits = [pair(frame.assign(y=y)) for y in rows.y]
    np.testing.assert_allclose(statistics, [2 * (two.loglik - one.loglik) for one, two in fits], atol=0.02)


def test_a_failed_draw_counts_against_the_larger_model(clear, monkeypatch):
    monkeypatch.setattr(lrt._Draws, "__call__", lambda self, block: np.array([np.nan, 1, 1, 1, 1]))
    test = tm.bootstrap_test(*clear, draws=10, n_jobs=1)
    assert (test.failures, test.p) == (2, 3 / 11)
    assert "2 that could not be fitted" in str(test)


def test_the_order_in_which_blocks_finish_changes_nothing(monkeypatch):
    fits = pair(noise(2))
    forward = tm.bootstrap_test(*fits, draws=15, stop_after=4, n_jobs=1)

    def backwards(self, function, tasks, label):
        yield from reversed(list(enumerate(map(function, tasks))))

    monkeypatch.setattr(lrt.Workers, "completed", backwards)
    np.testing.assert_array_equal(tm.bootstrap_test(*fits, draws=15, stop_after=4).statistics, forward.statistics)


def test_frequency_weights_count_as_people():
    data = cohort(3, 40, gap=1).assign(copies=lambda frame: 1 + frame["id"] % 2)
    expanded = pd.concat([data, data.query("copies == 2").assign(id=lambda frame: -frame["id"])])
    weighted, plain = pair(data, MODEL.replace(frequency="copies")), pair(expanded)
    first, second = ((test.statistic, test.mean, test.sd) for test in (tm.lmr_test(*weighted), tm.lmr_test(*plain)))
    assert first == pytest.approx(second, rel=1e-3)
    first, second = (tm.bootstrap_test(*fits, draws=5, n_jobs=1).statistics for fits in (weighted, plain))
    np.testing.assert_allclose(first, second, atol=0.02)


def test_lmr_weights_are_the_eigenvalues_of_vuongs_matrix(clear):
    (s0, c0), (s1, c1) = ((fit.curvature.scores, np.linalg.inv(fit.curvature.information)) for fit in clear)
    weights = np.linalg.eigvals(np.block([[s1 @ s1.T @ c1, s1 @ s0.T @ c0], [-s0 @ s1.T @ c1, -s0 @ s0.T @ c0]])).real
    test = tm.lmr_test(*clear, variant="vuong")
    assert (test.mean, test.sd) == pytest.approx((weights.sum(), np.sqrt(2 * weights @ weights)))


@pytest.mark.parametrize("test", [tm.bootstrap_test, tm.lmr_test])
def test_refusals(test, clear):
    data = cohort(0, missed=0.2)
    for fits, words in [
        (clear[::-1], "smaller one first"),
        ((MODEL, clear[1]), "two fits"),
        ((MODEL.fit(data.assign(y=data["y"] * 2), 1), clear[1]), "same rows"),
        ((MODEL.fit(data[1:], 1), clear[1]), "same rows"),
        (pair(data, MODEL.replace(weights="age")), "sampling weights"),
        ((clear[0], replace(clear[1], loglik=clear[0].loglik - 1)), "more starts"),
    ]:
        with pytest.raises(tm.TrajmixError, match=words):
            test(*fits)


def test_only_the_lmr_test_takes_a_formula_for_each_class(clear):
    larger = tm.lcta("y", id="id", time="time", degree=[1, 2]).fit(cohort(0, missed=0.2), 2)
    assert tm.lmr_test(clear[0], larger).df == 4
    with pytest.raises(tm.TrajmixError, match="one model"):
        tm.bootstrap_test(clear[0], larger)


def test_a_dropout_model_is_tested_too():
    fits = pair(cohort(4).query("wave <= id % 8"), MODEL.replace(dropout="1"))
    test = tm.bootstrap_test(*fits, draws=3, n_jobs=1)
    assert (test.p, test.failures) == (1 / 4, 0)
