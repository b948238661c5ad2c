"""Predictors, later outcomes and baseline tables, against other programs and against refitting."""

import json
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
import statsmodels.api as sm
from cohorts import cohort
from scipy import stats
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

import trajmix as tm
from trajmix.inference.first_step import bch_weights
from trajmix.inference.wald import holm

REFERENCE = Path(__file__).parents[3] / "shared" / "reference"
LINE = tm.Model("y ~ 1 + time", id="id", time="time", random="1")


def with_outcomes(data, seed=0):
    subjects, rng = data.groupby("id")[["group", "age"]].first(), np.random.default_rng(seed)
    n, group, age = len(subjects), subjects["group"].to_numpy(), (subjects["age"].to_numpy() - 50) / 8
    event, censoring = rng.exponential(np.exp(-0.5 * group - 0.3 * age)), rng.uniform(0.2, 3, n)
    columns = {
        "risk": 0.7 * group + rng.normal(size=n),
        "score": group + 0.5 * age + rng.normal(size=n),
        "ill": (rng.logistic(size=n) < group - 0.5) * 1.0,
        "job": np.array(list("abc"))[(rng.gumbel(size=(n, 3)) + np.outer(group, [0, 0.4, 0.8])).argmax(axis=1)],
        "visits": rng.poisson(rng.gamma(2, np.exp(0.4 * group))),
        "years": np.minimum(event, censoring),
        "died": (event < censoring) * 1.0,
        "site": np.arange(n) % 4,
    }
    return data.join(pd.DataFrame(columns, subjects.index), on="id")


@pytest.fixture(scope="module")
def data():
    return with_outcomes(cohort(3, 500, 4, classes=3, gap=2.2))


@pytest.fixture(scope="module")
def fit(data):
    return LINE.fit(data, 3, starts=10)


@pytest.fixture(scope="module")
def subjects(data, fit):
    return data.groupby("id").first().assign(assigned=fit.assignments)


def mplus(name):
    if not REFERENCE.exists():
        pytest.skip("needs Mplus output and data that may not be redistributed")
    case = json.loads((REFERENCE / "cases" / f"{name}.json").read_text())
    data = pd.read_csv(REFERENCE / "data" / case["data"])
    fit = tm.Model(**case["model"]).fit(data, case["classes"])
    order = fit.proportions.sort_values().index[np.argsort(np.argsort(case["expected"]["proportions"]))]
    return fit.relabel(range(1, fit.classes + 1), order=order, reference=fit.classes), data, case["peer_output"]


def test_r3step_and_du3step_match_mplus():
    fit, data, theirs = mplus("mplus_cheating_lca_r3step_k2")
    found = fit.predictors("gpa", data, se="mplus")
    table = found.coefficients.set_index("term")
    assert (found.n_subjects, len(found.excluded)) == (315, 4)
    assert table["estimate"].to_dict() == pytest.approx(theirs["r3step"]["coefficients"], abs=1e-3)
    assert table["se"].to_dict() == pytest.approx(theirs["r3step"]["standard_errors"], abs=1e-3)
    found = fit.distal("gpa", data, method="du3step", se="mplus")
    np.testing.assert_allclose(found.means["estimate"], theirs["du3step"]["means"], atol=1e-3)
    np.testing.assert_allclose(found.means["se"], theirs["du3step"]["standard_errors"], atol=1e-3)
    assert found.test.statistic == pytest.approx(theirs["du3step"]["chi2"], rel=1e-3)


def test_bch_weights_match_mplus():
    fit, _, theirs = mplus("mplus_lsay_math_lca_bch_k4")
    np.testing.assert_allclose(bch_weights(fit.first_step.log_joint).T, theirs["bch_weights_by_modal_class"], atol=1e-3)


def test_means_match_stepmix():
    """StepMix 3.0.0 with gaussian_diag for both parts and modal assignment. Its ML holds the proportions fixed."""
    data = cohort(11, 400, 4, classes=3, gap=2.0)
    subjects = data.groupby("id").first().eval("later = group + dose")
    fit = tm.Model("y ~ 0 + C(time)", id="id", time="time", variance="by_time", by_class="variance").fit(
        data, 3, starts=10
    )
    assert fit.loglik == pytest.approx(-3068.573025, abs=1e-4)
    for method, theirs in {"bch": [-0.10780, 0.90617, 2.00645], "du3step": [-0.10441, 0.89437, 2.01469]}.items():
        np.testing.assert_allclose(fit.distal("later", subjects, method=method).means["estimate"], theirs, atol=3e-5)


def test_naive_predictors_are_a_multinomial_logit(fit, data, subjects):
    theirs = sm.MNLogit(subjects["assigned"], sm.add_constant(subjects[["risk", "age"]])).fit(disp=0, cov_type="HC0")
    ours = fit.predictors("risk + age", data).naive
    np.testing.assert_allclose(ours["estimate"], theirs.params.T.to_numpy().ravel(), atol=1e-5)
    np.testing.assert_allclose(ours["se"], theirs.bse.T.to_numpy().ravel(), rtol=1e-4)


@pytest.mark.parametrize(
    ("outcome", "kind", "family"),
    [
        ("score", None, sm.families.Gaussian()),
        ("ill", None, sm.families.Binomial()),
        ("visits", "count", sm.families.Poisson()),
    ],
)
def test_naive_outcomes_are_generalised_linear_models(fit, data, subjects, outcome, kind, family):
    theirs = sm.GLM.from_formula(f"{outcome} ~ C(assigned) + age", subjects, family=family).fit(cov_type="HC0")
    ours = fit.distal(outcome, data, kind=kind, adjust="age").naive
    both = pd.concat([ours.pairwise[:2], ours.coefficients])
    np.testing.assert_allclose(both["estimate"], theirs.params[1:], atol=1e-5)
    np.testing.assert_allclose(both["se"], theirs.bse[1:], rtol=1e-4)
    assert ours.test.statistic == pytest.approx(theirs.wald_test(np.eye(4)[1:3], scalar=True).statistic, rel=1e-4)
    standardised = [theirs.predict(subjects.assign(assigned=label)).mean() for label in (1, 2, 3)]
    np.testing.assert_allclose(ours.means["estimate"], standardised, atol=1e-5)


def test_naive_hazard_ratios_are_close_to_cox(fit, data, subjects):
    design = np.column_stack([subjects["assigned"] == 2, subjects["assigned"] == 3, subjects["age"]])
    theirs = sm.PHReg(subjects["years"], design, subjects["died"]).fit()
    ours = fit.distal("years", data, event="died", adjust="age").naive
    both = pd.concat([ours.pairwise[:2], ours.coefficients])
    assert (abs(both["estimate"] - theirs.params) < 0.1 * theirs.bse).all()
    np.testing.assert_allclose(both["se"], theirs.bse, rtol=0.1)


def test_two_step_maximises_the_likelihood_with_the_classes_fixed(fit, data, subjects):
    density = oracle.joint(LINE, fit.parameters, data) - np.log(fit.proportions.to_numpy())
    design = sm.add_constant(subjects["risk"]).to_numpy()

    def loss(beta):
        return -logsumexp(density + log_softmax(design @ np.append([0, 0], beta).reshape(3, 2).T, axis=1), axis=1).sum()

    ours = fit.predictors("risk", data, method="two_step").coefficients["estimate"]
    np.testing.assert_allclose(ours, minimize(loss, np.zeros(4)).x, atol=1e-4)


def test_ml_counts_maximise_a_negative_binomial_mixture(fit, data, subjects):
    errors = np.log(fit.classification().probabilities.to_numpy()[:, subjects["assigned"] - 1].T)

    def loss(beta):
        mean, size = np.exp(beta[:3]), np.exp(beta[3:6])
        counts = stats.nbinom.logpmf(subjects[["visits"]], size, size / (size + mean))
        return -logsumexp(errors + counts + log_softmax(np.append(0, beta[6:])), axis=1).sum()

    ours = fit.distal("visits", data, kind="count", method="ml").means["estimate"]
    np.testing.assert_allclose(ours, np.exp(minimize(loss, np.ones(8)).x[:3]), rtol=1e-4)


def everything(fit, data):
    tables = [fit.predictors("risk", data, method=method).coefficients for method in ("ml", "two_step")]
    tables += [fit.distal("score", data, method=one).means for one in ("bch", "ml", "du3step", "two_step")]
    tables += [fit.distal(name, data, adjust="risk").pairwise for name in ("ill", "job")]
    tables += [fit.distal("years", data, event="died", method=one).means for one in ("bch", "ml")]
    tables += [fit.distal("visits", data, kind="count").means, fit.baseline(["risk", "job"], data).table]
    return pd.concat([table[["estimate", "se"]] for table in tables], ignore_index=True)


def test_errors_equal_the_effect_of_refitting_both_steps():
    """The sandwich is the variance of the estimates' slopes by each cluster's weight, which refits can measure."""
    data = with_outcomes(cohort(8, 150, 4, gap=1.9)).assign(weight=1.0)
    data.loc[data["id"] < 10, "score"] = np.nan
    model, nudge = LINE.replace(cluster="site", weights="weight", membership="risk"), 0.02
    fit = model.fit(data, 2, starts=4)

    def refitted(site, change):
        other = model.fit(data.assign(weight=1 + change * (data["site"] == site)), 2, starts=4)
        vars(other.first_step)["assigned"] = fit.first_step.assigned  # the rule of assignment is held fixed
        return everything(other, data)["estimate"]

    slopes = np.array([refitted(site, nudge) - refitted(site, -nudge) for site in range(4)]) / (2 * nudge)
    np.testing.assert_allclose(everything(fit, data)["se"], np.sqrt((slopes**2).sum(axis=0) * 4 / 3), rtol=0.02)


def test_frequencies_equal_duplicates_in_later_steps():
    data = with_outcomes(cohort(8, 150, 4, gap=1.9)).eval("copies = 1 + id % 3")
    copied = pd.concat([data[data["copies"] > copy].eval(f"id = id + {1000 * copy}") for copy in range(3)])
    weighted, plain = LINE.replace(frequency="copies").fit(data, 2, starts=4), LINE.fit(copied, 2, starts=4)
    np.testing.assert_allclose(everything(weighted, data), everything(plain, copied), rtol=1e-3, atol=1e-4)
    one, other = weighted.predictors("ns(age, df=2)", data), plain.predictors("ns(age, df=2)", copied)
    np.testing.assert_allclose(one.coefficients["estimate"], other.coefficients["estimate"], atol=1e-3)
    assert one.n_subjects == other.n_subjects == 300


def test_reference_and_probabilities(fit, data):
    first, last = fit.predictors("risk + job", data), fit.predictors("risk + job", data, reference=3)
    odds = [one.coefficients.set_index(["class", "term"])["estimate"] for one in (first, last)]
    np.testing.assert_allclose(odds[1][2], odds[0][2] - odds[0][3], atol=1e-9)
    pd.testing.assert_frame_equal(first.tests, last.tests, rtol=1e-6)
    assert first.tests[["term", "df"]].to_numpy().tolist() == [["risk", 2], ["job", 4]]
    shares = first.probabilities({"risk": 2, "job": "a"})["estimate"]
    assert shares.sum() == pytest.approx(1)
    assert np.log(shares[2] / shares[0]) == pytest.approx(odds[0][3]["Intercept"] + 2 * odds[0][3]["risk"])


def test_rows_units_and_labels_change_nothing(fit, data):
    plain = fit.distal("score", data, adjust="age")
    subjects = data.groupby("id").first().sample(frac=1, random_state=0).eval("score = 1e6 + 1e3 * score")
    other = fit.relabel(["c", "a", "b"], order=[3, 1, 2]).distal(
        "score", subjects.eval("age = age / 1e4"), adjust="age"
    )
    means = other.means.set_index("class")["estimate"][["a", "b", "c"]]
    np.testing.assert_allclose((means - 1e6) / 1e3, plain.means["estimate"], atol=1e-6)
    assert other.test.statistic == pytest.approx(plain.test.statistic, rel=1e-5)


def test_baseline_describes_modal_classes_or_corrects_them(fit, data, subjects):
    table = fit.baseline(["age", "job"], data, method="modal").table
    by_class = subjects.groupby("assigned")
    np.testing.assert_allclose(table[["estimate", "sd"]][:3], by_class["age"].agg(["mean", "std"]))
    np.testing.assert_allclose(table["estimate"][3:], by_class["job"].value_counts(normalize=True).unstack().T.stack())
    corrected, outcome = fit.baseline("score", data), fit.distal("score", data)
    np.testing.assert_allclose(corrected.table[["estimate", "se"]], outcome.means[["estimate", "se"]], atol=1e-6)
    lacking = fit.baseline("age", data[data["id"].map(fit.assignments) > 1]).table
    assert lacking["estimate"].isna().tolist() == [True, False, False]
    assert list(corrected.formatted)[2:5] == ["class 1", "class 2", "class 3"]


def test_subjects_without_a_variable_are_counted_and_listed(fit, data):
    found = fit.predictors("age", data.assign(age=data["age"].where(data["id"] > 2)).query("id != 7"))
    assert (found.n_subjects, list(found.excluded.index)) == (496, [0, 1, 2, 7])
    assert "Left out: 3 subjects" in found.summary()


def test_an_outcome_that_one_class_never_has(fit, data):
    rare = data.assign(rare=(data["id"].map(fit.assignments) == 3) & (data["ill"] == 1))
    found = fit.distal("rare", rare)
    assert found.means["estimate"][0] < 1e-4 < found.means["estimate"][2]
    assert found.test.p < 1e-6
    assert "boundary" in found.summary()
    with pytest.raises(tm.TrajmixError, match=r'impossible probability or rate\. Use method="ml"'):
        fit.distal("rare", rare, method="bch")
    assert fit.distal("rare", rare, kind="count").method == "ml"


def test_unequal_errors_are_noted(data):
    fewer = data[(data["wave"] < 2) | (data["ill"] == 0)]
    fit = LINE.fit(fewer, 2, starts=4)
    assert any("number of visits" in note for note in fit.distal("ill", data).notes)
    assert not any("number of visits" in note for note in fit.distal("ill", data, method="two_step").notes)
    assert not any("number of visits" in note for note in fit.predictors("age", data).notes)


def test_holm_matches_statsmodels():
    p = np.random.default_rng(0).random(9) ** 3
    np.testing.assert_allclose(holm(p), sm.stats.multipletests(p, method="holm")[1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, d: f.predictors("dose", d), '"dose" changes within 500 subjects'),
        (lambda f, d: f.distal("dose", d), '"dose" changes within 500 subjects'),
        (lambda f, d: f.baseline(["age", "dose"], d), '"dose" changes within'),
        (lambda f, d: f.predictors("agee", d), 'Did you mean "age"'),
        (lambda f, d: f.predictors("1", d), "names columns"),
        (lambda f, d: f.predictors("id", d), "is the id"),
        (lambda f, d: f.predictors("age + I(2 * age)", d), "collinear"),
        (lambda f, d: f.predictors("age", d, reference=9), "no class 9"),
        (lambda f, d: f.predictors("age", d, method="bch"), "method cannot be"),
        (lambda f, d: f.predictors("age", d.astype({"id": str})), "same type"),
        (lambda f, d: f.predictors("age", d.assign(age=np.nan)), "No subject has a value"),
        (lambda f, d: f.predictors("age", d.assign(age=d["age"].mask(d["id"] < 9, -999))), "-999"),
        (lambda f, d: f.predictors("job", d).probabilities({"job": "z"}), "not among the model's levels"),
        (lambda f, d: f.distal("score", d.assign(score=1.0)), "same for every subject"),
        (lambda f, d: f.distal("score", d, kind="count"), "a count is a whole number"),
        (lambda f, d: f.distal("job", d, kind="binary"), "not binary"),
        (lambda f, d: f.distal("job", d, kind="continuous"), "holds categories"),
        (lambda f, d: f.distal("score", d, kind="categorical"), "more than 20 categories"),
        (lambda f, d: f.distal("score", d, adjust="score"), "part of the outcome"),
        (lambda f, d: f.distal("score", d, adjust="0 + age"), "removes the intercept"),
        (lambda f, d: f.distal("years", d, event="visits"), "1 for the event"),
        (lambda f, d: f.distal("score", d, event="died"), "cannot be negative"),
        (lambda f, d: f.distal("years", d, kind="time_to_event"), "needs event="),
        (lambda f, d: f.distal("years", d, event="died", times=[99]), "Survival is known"),
        (lambda f, d: f.distal("s", d.eval("s = score * (group > 0)"), method="ml"), "vanishes in one class"),
        (lambda f, d: f.distal("age", d[d["id"].map(f.assignments) > 1]), "Class 1 has hardly any subject"),
        (lambda f, d: LINE.fit(d, 1).predictors("age", d), "one class"),
    ],
)
def test_bad_input_is_refused(fit, data, call, message):
    with pytest.raises(tm.TrajmixError, match=message):
        call(fit, data)


@pytest.mark.parametrize("method", ["ml", "two_step"])
@pytest.mark.parametrize("count", [3, 6, 12])
def test_a_rare_category_in_one_class_costs_only_its_own_intervals(fit, data, method, count):
    rare = data["id"].isin(fit.posterior[3].nlargest(count).index)
    found = fit.predictors("rare + age", data.assign(rare=rare), method=method)
    assert any("infinite" in note for note in found.notes)
    assert found.coefficients.query("term == 'rare'")["se"].isna().all()
    # In the limit, the rare subjects say nothing about age.
    others = fit.predictors("age", data[~rare], method=method)
    ours, theirs = (one.coefficients.query("term == 'age'")[["estimate", "se"]] for one in (found, others))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_absent_subjects_are_told_from_missing_values(fit, data):
    given = data.query("id > 1").assign(age=lambda rows: rows["age"].mask(rows["id"] == 7))
    reasons = {0: "the id is not in these data", 1: "the id is not in these data", 7: '"age" is missing'}
    found = fit.predictors("age", given), fit.distal("age", given), fit.baseline(["age", "job"], given)
    assert [one.excluded.to_dict() for one in found] == [reasons] * 3
    assert [one.n_subjects for one in found] == [497, 497, 498]


@pytest.mark.parametrize(
    ("outcome", "options", "message"),
    [
        ("score", {"adjust": ["age"]}, "must be text"),
        ("score", {"level": "95%"}, "between 0 and 1"),
        ("died", {"event": "died"}, "cannot also be"),
        ("span", {"event": "died"}, "dates or durations"),
    ],
)
def test_slips_in_a_later_outcome_are_named(fit, data, outcome, options, message):
    with pytest.raises(tm.TrajmixError, match=message):
        fit.distal(outcome, data.assign(span=pd.to_timedelta(data["years"], "D")), **options)


def test_one_imputation_without_a_bch_solution_moves_all_to_ml(fit, data):
    sets = [data, data.assign(visits=data["visits"] * (data["id"].map(fit.assignments) > 1))]
    pooled = tm.fit_imputed(LINE, sets, 3, starts=10)
    assert pooled.distal("visits", kind="count").method == "ml"
    with pytest.raises(tm.TrajmixError, match="BCH weights"):
        pooled.distal("visits", kind="count", method="bch")
