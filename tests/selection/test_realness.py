import numpy as np
import pandas as pd
import pytest
from cohorts import cohort

import trajmix as tm
from trajmix.engine.search import Effort
from trajmix.inference.uncertainty import SamplingDesign
from trajmix.model.resampling import resampled_fits, resampling_weights

MODEL = tm.lcta("y", id="id", time="time", degree=1)


def lines(intercepts, slopes=0, waves=5):
    time = np.arange(waves)
    y = intercepts[:, None] + np.reshape(slopes, (-1, 1)) * time
    y = y + np.random.default_rng(1).normal(size=y.shape)
    return pd.DataFrame({"id": np.arange(len(y)).repeat(waves), "time": np.tile(time, len(y)), "y": y.ravel()})


def codes(data, classes):
    return [flag.code for flag in tm.class_doubts(MODEL.fit(data, classes, starts=10))]


def test_slices_of_a_continuum_are_flagged_together():
    (flag,) = tm.class_doubts(MODEL.fit(lines(np.random.default_rng(0).normal(0, 1.5, 400)), 3, starts=10))
    assert flag.code == "parallel classes"
    assert flag.message.startswith("Classes 1, 2 and 3 ")


def test_distinct_classes_are_not_flagged():
    group = np.arange(300) % 2
    assert codes(lines(4.0 * group), 2) == []  # parallel, but with a gap
    assert codes(lines(-1.0 * group, 0.8 * group), 2) == []  # with no gap in level, but crossing
    assert codes(lines(4.0 * group), 1) == []


def test_a_tiny_class():
    assert codes(lines(6.0 * (np.arange(400) < 12)), 2) == ["tiny class"]


def test_near_duplicates_are_measured_in_standard_deviations():
    fit = MODEL.fit(lines(np.zeros(20_000), 0.18 * (np.arange(20_000) % 2)), 2, starts=10)
    curves = fit.curves(range(5)).pivot(index="time", columns="class", values="estimate")
    distance = np.linalg.norm(curves[1] - curves[2]) / np.sqrt(fit.variances["estimate"][0])
    assert f"only {distance:.1f} standard deviations" in str(tm.class_doubts(fit))


def test_clear_classes_are_stable_and_a_surplus_one_is_not():
    data = lines(4.0 * (np.arange(120) % 2))
    clear, surplus = (tm.stability(MODEL.fit(data, classes), draws=25, n_jobs=1) for classes in (2, 3))
    assert clear.table["jaccard"].tolist() == [1, 1]
    assert (clear.agreement, clear.failures) == (pytest.approx(1), 0)
    assert clear.subjects.index.tolist() == list(range(120))
    assert surplus.table["jaccard"].min() < 0.75
    assert "unstable" in surplus.message


def test_one_class_has_no_stability():
    with pytest.raises(tm.TrajmixError, match="two or more"):
        tm.stability(MODEL.fit(cohort(0), 1))


@pytest.mark.parametrize("effort", [Effort(0, 0), Effort(10, 4)])
def test_matched_refits_vary_as_the_standard_errors_say(effort):
    fit = MODEL.fit(lines(3.0 * (np.arange(240) % 3)), 3)
    found = resampled_fits(fit, 150, effort=effort, n_jobs=1)
    assert found.ok.all()
    np.testing.assert_allclose(found.theta.std(axis=0), np.sqrt(fit.uncertainty.covariance.diagonal()), rtol=0.25)


def test_clusters_are_drawn_whole_and_frequencies_as_people():
    rng = np.random.default_rng(0)
    weights = resampling_weights(SamplingDesign(cluster=np.arange(12) // 3), 12, 50, rng).reshape(50, 4, 3)
    assert (weights == weights[..., :1]).all()
    assert (weights.sum(axis=(1, 2)) == 12).all()
    weights = resampling_weights(SamplingDesign(frequency=np.array([100.0, 300])), 2, 2000, rng)
    assert weights[:, 0].std() == pytest.approx(np.sqrt(400 * 0.25 * 0.75), rel=0.1)


def test_a_curve_that_misses_the_means_is_flagged():
    data = lines(np.zeros(300))
    bent = data.assign(y=data["y"] + (data["time"] == 2))
    (flag,) = tm.class_doubts(MODEL.fit(bent, 1))
    assert flag.code == "poor curve"
    missed = (bent["y"] - np.polyval(np.polyfit(bent["time"], bent["y"], 1), bent["time"]))[bent["time"] == 2]
    shift = missed.mean() / missed.std(ddof=0)
    assert flag.message.startswith(f'At time 2, the observed mean of "y" lies {shift:.1f} standard deviations above')
    assert tm.class_doubts(tm.lca("y", id="id", time="time").fit(bent, 1)) == ()


def test_means_that_dropout_has_moved_are_no_fault_of_the_curve():
    data = lines(np.random.default_rng(0).normal(0, 2, 3000))
    stayed = data[data.groupby("id")["y"].cummax().groupby(data["id"]).shift(fill_value=-9) < 1]
    assert stayed.loc[stayed["time"] == 4, "y"].mean() < -1
    assert tm.class_doubts(MODEL.replace(random="1").fit(stayed, 1)) == ()


def test_a_few_heavy_weights_are_no_evidence_against_the_curve():
    data = lines(np.zeros(600))
    data["w"] = np.where(data["id"].isin(data.query("time == 2").nlargest(3, "y")["id"]), 1000, 1)
    assert tm.class_doubts(MODEL.replace(weights="w").fit(data, 1)) == ()
