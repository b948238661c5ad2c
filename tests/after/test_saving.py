"""A saved model predicts as the original did, holds no subject, and is verified."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort
from pandas.testing import assert_frame_equal

import trajmix as tm
from trajmix import families as f
from trajmix.covariance import PATTERNS
from trajmix.model import saving
from trajmix.model.normal_response import Scaling

SAVED = Path(__file__).parent / "saved"


def line(outcome="y", **options):
    return tm.Model(options.pop("formula", f"{outcome} ~ 1 + time"), id="id", time="time", **options)


def outcomes(data):
    rng, z = np.random.default_rng(0), (data["y"] - data["y"].mean()) / data["y"].std()
    share = 1 / (1 + np.exp(-z))
    return data.assign(
        id="subject-" + data["id"].astype(str),
        positive=np.exp(z / 2),
        floored=z.clip(-1),
        share=share,
        yes=rng.random(len(z)) < share,
        trials=3 + data["wave"] % 2,
        hits=rng.binomial(3, share),
        count=rng.poisson(np.exp(z)) * (rng.random(len(z)) > 0.15),
        grade=pd.cut(z + rng.normal(size=len(z)), [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"]),
        arm=np.where(data["treated"] > 0, "drug", "placebo"),
        known=(data["group"] + 1).where(data["id"] % 4 == 0),
        wait=rng.exponential(np.exp(1.5 * z)),
        weight=1.0 + data["id"] % 3,
    )


WAVES = outcomes(cohort(1, 80, 4, missed=0.15))
OWN_TIMES = outcomes(cohort(1, 80, 4, missed=0.15, own_times=True)).eval("root = time ** 0.5")
FAMILY_OUTCOMES = {
    "gaussian": ("y", "gaussian"),
    "log_normal": ("positive", "log_normal"),
    "student_t": ("y", "student_t"),
    "censored_normal": ("floored", f.CensoredNormal(lower=-1)),
    "truncated_normal": ("positive", f.TruncatedNormal(lower=0)),
    "gamma": ("positive", "gamma"),
    "exponential": ("wait", "exponential"),
    "beta": ("share", "beta"),
    "bernoulli": ("yes", "bernoulli"),
    "binomial": ("hits", f.Binomial(trials="trials")),
    "poisson": ("count", f.Poisson(exposure="trials")),
    "negative_binomial": ("count", "negative_binomial"),
    "zero_inflated_poisson": ("count", f.ZeroInflatedPoisson(inflation="1 + time")),
    "ordinal": ("grade", f.Ordinal(link="probit")),
    "categorical": ("grade", "categorical"),
}
CASES = {
    **{name: (line(outcome, family=family), WAVES) for name, (outcome, family) in FAMILY_OUTCOMES.items()},
    **{f"{name} errors": (line(correlation=name, by_class="variance"), WAVES) for name in PATTERNS},
    "by wave": (line(formula="y ~ 0 + C(time)", variance="by_time"), WAVES),
    "random": (line(random="1 + time", by_class="random_scale", correlation="ar1", nugget=True), WAVES),
    "random counts": (line("count", family="poisson", random="1"), WAVES),
    "random grades": (line("grade", family="ordinal", random="1"), WAVES),
    "splines": (
        line(formula="log(y) ~ ns(time, df=2)", common="scale(age) + arm", membership="poly(age, 2)"),
        OWN_TIMES,
    ),
    "own formulas": (line(formula=["y ~ root", "y ~ 1"], random="1", correlation="exponential"), OWN_TIMES),
    "wave column": (line(wave="wave", correlation="toeplitz", weights="weight"), OWN_TIMES),
    "known": (line(known_class="known"), WAVES),
    "dropout": (line(dropout="1 + previous"), WAVES),
    "several": (tm.MultiTrajectory([line(random="1"), line("yes", family="bernoulli")], membership="arm"), WAVES),
    "dual": (tm.DualTrajectory([line(), line("count", family="poisson")]), WAVES),
}
ON_WAVES = {"ar1 errors", "toeplitz errors", "unstructured errors", "by wave", "random"}


def test_every_family_has_a_case():
    assert FAMILY_OUTCOMES.keys() == f.FAMILIES.keys()


@pytest.mark.parametrize("name", CASES)
def test_a_reloaded_model_predicts_the_same_for_any_subjects(name, tmp_path):
    model, data = CASES[name]
    fit = model.fit(data, (2, 2) if name == "dual" else 2, starts=2)
    fit = fit.relabel(order=fit.mixture.labels[::-1])
    fit.save(tmp_path / "model.json")
    loaded, ids = tm.load(tmp_path / "model.json"), fit.posterior.index
    assert loaded.model == fit.model
    assert "subject-" not in (tmp_path / "model.json").read_text()
    assert str(loaded.summary()) == str(fit.summary())
    assert_frame_equal(loaded.curves(), fit.curves())
    fewest = data.groupby("id").size().idxmin()
    for some in ids, ids[::7], [fewest]:
        assert_frame_equal(loaded.predict_proba(data[data["id"].isin(some)]), fit.posterior.loc[some], atol=1e-8)
    whole, alone = fit.forecast(), loaded.forecast(data[data["id"] == fewest])
    assert (whole["lower"] <= whole["upper"]).all()
    assert_frame_equal(alone, whole[whole["id"] == fewest].reset_index(drop=True), atol=1e-6, check_dtype=False)
    assert loaded.predict_proba(data[:1]).sum(axis=1).tolist() == pytest.approx([1])
    if name not in ON_WAVES:
        between = data[data["id"].isin(ids[:3])].eval("time = time + 0.01 * (wave % 2)")
        np.testing.assert_allclose(loaded.predict_proba(between), fit.posterior[:3], atol=0.1)
    if name != "dual":  # its joint classes are too small here
        three_step, two_step = (fit.predictors("treated", data, method=one).coefficients for one in ("ml", "two_step"))
        assert (abs(three_step["estimate"] - two_step["estimate"]) < 2 * two_step["se"]).all()


def test_a_loaded_dual_model_has_its_linkage(tmp_path):
    fit = CASES["dual"][0].fit(WAVES, (2, 2), starts=2)
    fit.save(tmp_path / "model.json")
    assert_frame_equal(tm.load(tmp_path / "model.json").linkage().conditional, fit.linkage().conditional)


def test_a_new_subject_may_lack_one_outcome():
    fit = CASES["several"][0].fit(WAVES, 2, starts=2)
    for absent in "y", "yes":
        data = WAVES.assign(**{absent: WAVES[absent].mask(WAVES["id"] == "subject-3")})
        alone = data.query("id == 'subject-3'")
        assert_frame_equal(fit.predict_proba(alone), fit.predict_proba(data).loc[["subject-3"]])
        assert np.isfinite(fit.forecast(alone)["estimate"]).sum() == 2 * len(alone)


@pytest.fixture(scope="module")
def fit():
    data = OWN_TIMES.assign(
        y=OWN_TIMES["y"].mask(OWN_TIMES["id"] == "subject-5"), late=OWN_TIMES["dose"].gt(0).map(str)
    )
    return line(formula="y ~ root", common="age + dose + late", membership="arm").fit(data, 3, starts=1)


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    return tmp_path / "model.json"


def numbers_in(value):
    if isinstance(value, dict | list):
        return [
            number for item in (value.values() if isinstance(value, dict) else value) for number in numbers_in(item)
        ]
    return [value] if isinstance(value, float) else []


def test_no_subject_is_in_the_file(fit, path):
    assert "subject-5" in fit.summary()
    assert "subject-" not in path.read_text()
    assert "Left out: 1 subject, as" in tm.load(path).summary()
    inner = OWN_TIMES[OWN_TIMES["time"].between(OWN_TIMES["time"].min(), OWN_TIMES["time"].max(), "neither")]
    assert not np.isin(inner[["time", "root", "y", "age", "dose"]], numbers_in(json.loads(path.read_text()))).any()


@pytest.mark.parametrize("terms", ["name", "C(number)", 'I(name == "n3")'])
def test_categories_that_name_subjects_are_refused(terms, tmp_path):
    data = cohort(0, 12).eval("number = id + 500").assign(name=lambda rows: "n" + rows["id"].astype(str))
    with pytest.raises(tm.TrajmixError, match="would identify them"):
        line(common=terms).fit(data, 1).save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_a_loaded_model_offers_all_that_needs_no_data(fit, path):
    changes = {"names": ["c", "a", "b"], "order": [3, 1, 2], "reference": "b"}
    ours, loaded = fit.relabel(**changes), tm.load(path).relabel(**changes)
    loaded.save(path)
    for other in loaded, tm.load(path):
        for name in "parameters", "coefficients", "variances", "membership", "class_table":
            assert_frame_equal(getattr(other, name), getattr(ours, name))
        assert other.proportions.to_dict() == pytest.approx(ours.proportions.to_dict())
        assert (other.bic, other.entropy, other.flags, other.warnings) == (
            ours.bic,
            ours.entropy,
            ours.flags,
            ours.warnings,
        )
        assert_frame_equal(other.contrasts([2]).curves, ours.contrasts([2]).curves)
    for need in "posterior", "starts", "simulate", "bootstrap", "classification", "forecast", "residuals":
        with pytest.raises(tm.TrajmixError, match="saved model holds none"):
            getattr(loaded, need)()
    with pytest.raises(tm.TrajmixError, match="saved model holds none"):
        loaded.predictors("age", OWN_TIMES)


def test_warnings_follow_new_names(tmp_path):
    fit = line(membership="group").fit(cohort(0, gap=9), 2, starts=2)
    fit.save(tmp_path / "model.json")
    warnings = tm.load(tmp_path / "model.json").relabel(["lowest", "highest"]).warnings
    assert warnings == fit.relabel(["lowest", "highest"]).warnings
    assert "highest" in " ".join(warnings)


def resealed(text, change):
    document = json.loads(text)
    del document["checksum"]
    change(document)
    return json.dumps(document | {"checksum": saving._checksum(document)})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "not a saved model"),
        (lambda text: "id,time,y\n1,0,2\n", "not a saved model"),
        (lambda text: "[1, 2]", "not a saved model"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "format 2.*Upgrade"),
        (lambda text: text.replace('"reference": 0', '"reference": 1'), "edited"),
        (lambda text: text.replace("placebo", "control"), "edited"),
        (lambda text: resealed(text, lambda saved: saved["parameters"]["theta"]["values"].reverse()), "check values"),
        (lambda text: resealed(text, lambda saved: saved["model"].update(kind="spline model")), "cannot build"),
        (lambda text: resealed(text, lambda saved: saved["model"].update(formula="y ~ open(time)")), "are allowed"),
        (lambda text: resealed(text, lambda saved: saved.pop("probe")), "damaged"),
    ],
)
def test_a_damaged_file_is_refused(path, damage, message):
    path.write_text(damage(path.read_text()))
    with pytest.raises(tm.TrajmixError, match=message):
        tm.load(path)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(tm.TrajmixError, match="cannot be read"):
        tm.load(tmp_path / "absent.json")


def test_spacing_does_not_matter(fit, path):
    path.write_bytes(json.dumps(json.loads(path.read_text()), indent=4).replace("\n", "\r\n").encode("utf-8-sig"))
    assert tm.load(path).loglik == fit.loglik


def test_a_change_in_the_code_is_noticed(path, monkeypatch):
    monkeypatch.setattr(Scaling, "coefficients", lambda self, local: self.unit * local[..., : len(self.centre)])
    with pytest.raises(tm.TrajmixError, match="check values"):
        tm.load(path)


@pytest.mark.parametrize("name", ["gaussian", "several_outcomes"])
def test_format_1_still_loads(name):
    """These files are never to be written again. The expected probabilities are those of the fit that was saved."""
    expected = pd.read_csv(SAVED / f"{name}.csv", index_col="id")
    found = tm.load(SAVED / f"{name}.json").predict_proba(pd.read_csv(SAVED / "subjects.csv"))
    np.testing.assert_allclose(found, expected, rtol=1e-5)
