"""`tm.select` from end to end. benchmarks/selection.py measures how often it is right."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort
from scipy.special import xlogy

import trajmix as tm
from trajmix import parallel
from trajmix.selection.attempts import Fitter
from trajmix.selection.exploration import Key
from trajmix.selection.walk import explore

NAMES = {"id": "id", "time": "time"}
LINES = np.array([[0, 0], [1.5, 1], [6, -0.8]])
TIMES = np.arange(5.0)


def draw(means, correlation, each=60, seed=0):
    means = np.repeat(means, each, axis=0)
    y = means + np.random.default_rng(seed).standard_normal(means.shape) @ np.linalg.cholesky(correlation).T
    return pd.DataFrame({"id": np.arange(len(y)).repeat(5), "time": np.tile(TIMES, len(y)), "y": y.ravel()})


def ar1(rho):
    return rho ** np.abs(TIMES[:, None] - TIMES)


def three_lines(**options):
    return draw(LINES[:, :1] + LINES[:, 1:] * TIMES, ar1(0.6), **options)


def few(data, **options):
    """A short search."""
    return tm.select(data, outcome="y", **NAMES, **{"curve": "time", "correlation": "ar1", "by_class": (), **options})


@pytest.fixture(scope="module")
def data():
    return three_lines()


@pytest.fixture(scope="module")
def found(data):
    return tm.select(data, outcome="y", **NAMES, n_jobs=1)


def test_finds_the_classes_and_the_structure(found):
    assert (found.best.classes, found.best.model.correlation, found.best.model.curves) == (3, "ar1", ("1 + time",))
    assert "3 classes (line; AR(1))" in found.reasons[0]
    assert "3 classes" in repr(found)


def test_says_that_lcta_invents_classes(found):
    assert found.lcta.classes > 3
    assert any("artefacts" in reason and "LCTA" in reason for reason in found.reasons)
    expected = pd.crosstab(found.lcta.assignments, found.best.assignments)
    assert np.array_equal(found.crosstab(), expected)
    structures = found.structures.set_index("model")
    assert structures["agreement"].iloc[0] == 1 > structures.loc["line; independent", "agreement"]
    assert structures.loc["line; independent", "bic_classes"] == found.lcta.classes


def test_the_best_is_the_fit_that_the_model_gives_alone(found, data):
    alone = found.best.model.fit(data, 3)
    assert found.best.loglik == pytest.approx(alone.loglik, abs=1e-5)
    assert np.allclose(found.best.posterior, alone.posterior, atol=1e-3)


def test_table_follows_the_definitions(found):
    table, fit = found.table, found.best
    (row,) = table[table["recommended"]].itertuples()
    deviance, p, n, posterior = -2 * fit.loglik, 10, 180, fit.posterior.to_numpy()
    appa = np.array([posterior[posterior.argmax(axis=1) == k, k].mean() for k in range(3)])
    shares = posterior.mean(axis=0)
    expected = {
        "parameters": p,
        "aic": deviance + 2 * p,
        "aicc": deviance + 2 * p + 2 * p * (p + 1) / (n - p - 1),
        "caic": deviance + p * (np.log(n) + 1),
        "bic": deviance + p * np.log(n),
        "bic_observations": deviance + p * np.log(5 * n),
        "abic": deviance + p * np.log((n + 2) / 24),
        "hq": deviance + 2 * p * np.log(np.log(n)),
        "icl": deviance + p * np.log(n) - 2 * xlogy(posterior, posterior).sum(),
        "smallest_class": shares.min(),
        "min_appa": appa.min(),
        "min_occ": (appa / (1 - appa) / (shares / (1 - shares))).min(),
        "log_bayes_factor": (found.fit(classes=2).bic - fit.bic) / 2,
    }
    assert {name: getattr(row, name) for name in expected} == pytest.approx(expected)
    assert row.score == table.loc[table["eligible"], "score"].min()
    assert found.by("bic").bic == table.loc[table["eligible"], "bic"].min()


def test_the_winner_and_its_neighbours_in_k_are_searched_thoroughly(found):
    own = found.table.query("model == 'line; AR(1)'").set_index("classes")
    assert set(own.loc[2:4, "search"]) == {"thorough"}
    assert own["loglik"].diff().min() > -1e-6


def test_every_row_can_be_had_as_a_fit(found):
    table = found.table
    for number in range(0, len(table), 9):
        row = table.iloc[number]
        assert found.fit(number).loglik == row["loglik"]
        assert found.fit(row["model"], row["classes"]) is found.fit(found.models[row["model"]], row["classes"])
    with pytest.raises(tm.TrajmixError, match="not 9"):
        found.fit(classes=9)
    with pytest.raises(tm.TrajmixError, match="no model 'x'"):
        found.fit("x")


def test_summary_and_pickle(found):
    assert "line; independent" in found.summary()
    assert "<table" in found._repr_html_()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(found)).table, found.table)
    assert found.arguments == {"outcome": "y", **NAMES, "seed": 0}


def test_tests_are_of_the_recommended_number_and_the_next(found):
    tests = found.tests().set_index("classes")
    assert tests["vlmr_p"].tolist() == [tm.lmr_test(found.fit(classes=k - 1), found.fit(classes=k)).p for k in (3, 4)]
    assert tests.loc[3, "vlmr_p"] < 0.001


def test_one_class_with_random_slopes():
    design = np.column_stack([np.ones(5), TIMES])
    data = draw([TIMES], design @ np.diag([1, 0.3]) @ design.T + np.eye(5), each=200)
    found = tm.select(data, outcome="y", curve="time", **NAMES, n_jobs=1)
    assert (found.best.classes, found.best.model.random) == (1, "1 + time")
    assert found.lcta.classes >= 4


def test_pruning_keeps_a_winner_that_is_two_changes_from_the_leader():
    teeth = pd.read_csv(Path(__file__).parents[1] / "reference" / "data" / "orthodont.csv")
    pruned, full = (
        tm.select(teeth, outcome="distance", curve="time", exhaustive=one, **NAMES) for one in (False, True)
    )
    assert pruned.key == full.key
    assert len(pruned.models) < len(full.models)


def test_random_slopes_with_serial_errors_and_noise_are_not_taken_for_classes():
    rng, times = np.random.default_rng(0), np.arange(7.0)
    covariance = 1 + 0.1 * np.outer(times, times) + 0.7 ** np.abs(times[:, None] - times) + 0.5 * np.eye(7)
    y = rng.multivariate_normal(times, covariance, 3000)
    data = pd.DataFrame({"id": np.arange(3000).repeat(7), "time": np.tile(times, 3000), "y": y.ravel()})
    best = tm.select(data, outcome="y", curve="time", classes=[1, 2], by_class=(), **NAMES).best
    assert (best.classes, best.model.structure) == (1, "random 1 + time, AR(1) with nugget")


def test_a_fit_that_a_smaller_one_has_overtaken_is_refitted(data):
    exploration = few(data, classes=[1, 2, 3, 4, 5], variance="constant", n_jobs=1).exploration
    four, five = Key(0, 4), Key(0, 5)
    smaller, larger = exploration.found[four].measures, exploration.found[five]
    exploration.found[five] = larger._replace(measures=larger.measures._replace(loglik=smaller.loglik - 5))
    exploration.improved.add(four)
    explore(exploration, parallel.Workers(1))
    assert exploration.found[five].measures.loglik >= smaller.loglik


def test_goes_on_while_the_best_is_at_the_edge():
    found = few(draw(np.arange(6)[:, None] * (4 + TIMES), ar1(0.3), each=15))
    assert (found.best.classes, found.table["classes"].max()) == (6, 8)


def test_warns_at_the_edge_of_the_classes_asked_for(data):
    found = few(data, classes=[2, 1])
    assert found.table["classes"].tolist() == [1, 2]
    assert any("No more than 2 classes" in warning for warning in found.warnings)
    assert not any("No more than" in warning for warning in few(data, classes=2).warnings)


@pytest.mark.parametrize(("correlation", "doubt"), [("independent", "Only independent"), ("cs", "random slopes")])
def test_warns_of_correlation_that_was_never_tried(data, found, correlation, doubt):
    assert any(doubt in warning for warning in few(data, correlation=correlation, classes=2).warnings)
    assert not any(doubt in warning for warning in found.warnings)


def test_own_models_share_their_rows_and_failures_are_listed():
    data = cohort(3, own_times=True)
    data.loc[::7, "dose"] = data.loc[data["id"] == 4, "age"] = np.nan
    before = data.copy()
    plain = tm.lcta("y", degree=1, **NAMES)
    models = [plain, plain.replace(common="dose"), plain.replace(membership="age"), tm.cpmm("y", **NAMES)]
    found = tm.select(data, models=models, classes=range(1, 3), n_jobs=1)
    complete = data.dropna()
    assert {found.fit(model, 2).n_observations for model in models[:3]} == {len(complete)}
    assert found.fit(plain, 2).loglik == pytest.approx(plain.fit(complete, 2).loglik)
    (failure,) = found.table.query("flags == 'failed'").itertuples()
    assert "needs waves" in failure.error
    assert not failure.eligible
    pd.testing.assert_frame_equal(data, before)


def test_an_outlier_is_named_and_gets_no_class(data):
    found = few(data.assign(y=data["y"] + 12 * (data["id"] == 7)))
    assert found.best.classes == 3
    assert any('outlying subjects ("7")' in warning for warning in found.warnings)


def test_same_answer_on_workers_and_in_any_row_order(data, monkeypatch):
    options = {"outcome": "y", "curve": "time", "by_class": (), "classes": 3, **NAMES}
    alone = tm.select(data, n_jobs=1, **options).table
    real = parallel._attempt
    monkeypatch.setattr(parallel, "_attempt", lambda *call: real(*pickle.loads(pickle.dumps(call))))
    monkeypatch.setattr(parallel._Crew, "_claim", lambda crew: crew.waiting.pop() if crew.waiting else None)
    pd.testing.assert_frame_equal(tm.select(data.sample(frac=1, random_state=0), n_jobs=1, **options).table, alone)


@pytest.mark.parametrize("finished", [0, 2])
def test_ctrl_c_keeps_what_has_finished(data, monkeypatch, finished):
    real, calls = Fitter.__call__, iter(range(99))

    def interrupting(fitter, job):
        if next(calls) == finished:
            raise KeyboardInterrupt
        return real(fitter, job)

    monkeypatch.setattr(Fitter, "__call__", interrupting)
    with pytest.warns(UserWarning, match="interrupted") if finished else pytest.raises(KeyboardInterrupt):
        found = tm.select(data, outcome="y", **NAMES, n_jobs=1)
    if finished:
        assert (found.interrupted, len(found.models)) == (True, 2)
        assert "interrupted" in found.warnings[0]


def test_frequencies_count_as_copies(data):
    data = data[data["id"] % 3 == 0]
    copies = pd.concat([data, data.assign(id=data["id"] + 1)])
    counted, copied = few(data.assign(n=2), frequency="n", classes=3), few(copies, classes=3)
    columns = ["loglik", "score", "icl", "bic_observations", "min_appa"]
    assert np.allclose(counted.table[columns], copied.table[columns], atol=1e-3)


def test_the_family_is_advised_and_the_choice_stated(data):
    binary = data.assign(y=(data["y"] > 2) * 1)
    found = tm.select(binary, outcome="y", curve="time", classes=1, **NAMES, n_jobs=1)
    assert found.best.model.distribution.name == "bernoulli"
    assert any("binary" in reason for reason in found.reasons)


def test_null_check_tells_skew_from_classes(data):
    real = few(data, classes=[1, 3], n_jobs=1).null_check(4)
    assert real.p == 1 / 5
    skewed = draw([0 * TIMES], ar1(0.7), each=300).assign(y=lambda frame: np.exp(0.7 * frame["y"]))
    found = few(skewed, classes=[1, 2], n_jobs=1)
    assert found.best.classes == 2
    check = found.null_check(19)
    assert check.share > 0.5
    assert check.p > 0.05
    assert "may be artefacts" in repr(check)


def test_orders_are_found_for_each_class():
    data = draw([0 * TIMES, 3 + TIMES, 14 + (TIMES - 2) ** 2], ar1(0.3))
    search = tm.search_orders(tm.cpmm("y", **NAMES).fit(data, 3, starts=10))
    assert search.orders == (0, 1, 2)
    assert search.fit.loglik == pytest.approx(tm.cpmm("y", degree=[0, 1, 2], **NAMES).fit(data, 3).loglik)
    kept = search.log[search.log["kept"]]
    assert (kept["orders"].iloc[0], kept["orders"].iloc[-1]) == ("3 3 3", "0 1 2")
    assert kept["bic"].is_monotonic_decreasing


@pytest.fixture(scope="module")
def levels():
    """A flat and a rising class, each with widely spread levels."""
    rng = np.random.default_rng(0)
    y = 130 + 6 * TIMES * (rng.random((200, 1)) < 0.3) + rng.normal(0, 8, (200, 1)) + rng.normal(0, 5, (200, 5))
    return tm.select(y, outcome="y", curve="time", by_class=(), **NAMES, n_jobs=1)


def test_classes_keep_their_numbers_in_the_search_over_orders(levels):
    assert levels.orders().orders == (0, 1)


def test_lcta_is_followed_past_a_fit_with_a_stray_class(levels):
    assert levels.lcta.classes >= 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": None}, 'Name the column of "outcome"'),
        ({"outcome": "z"}, 'no column "z"'),
        ({"classes": 0}, "classes must be"),
        ({"classes": "3"}, "classes must be"),
        ({"classes": []}, "classes is empty"),
        ({"classes": range(1, 10**9)}, "classes must be"),
        ({"covariates": "age"}, "common="),
        ({"models": [tm.lcta("y", **NAMES)]}, "With models="),
        ({"classes": 2, "min_share": 0.6, "curve": "1", "random": "1", "by_class": ()}, "min_share=0.6"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(tm.TrajmixError, match=message):
        tm.select(data, **{"outcome": "y", **NAMES, **options})
