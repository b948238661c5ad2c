import pytest

import trajmix as tm
from trajmix.study import DesignError, load

BASE = {
    "population": {"formula": "y ~ 1 + time", "parameters": {"coefficients": [[0, 0], [3, 1]], "sd": 1}},
    "sample": {"subjects": 60, "waves": 4},
}


def faults_of(design, **changes):
    with pytest.raises(DesignError) as caught:
        load(design, **changes)
    return dict(caught.value.faults)


def test_every_fault_is_reported_at_once_by_key(tmp_path):
    (tmp_path / "design.toml").write_text("""
        replicats = 10
        [population]
        formula = "y ~ 1 + time"
        correlation = "cs"
        colour = "red"
        [population.parameters]
        proportions = [0.5, 0.6]
        coefficients = [[0, 0], [3, 1]]
        sd = 1
        correlation = -0.5
        [sample]
        subjects = 100_000_000
        waves = 5
        missed = 1.5
        [models]
        a = { correlation = "arl" }
        [analysis]
        classes = [1, 200]
    """)
    faults = faults_of(tmp_path / "design.toml")
    expected = {
        "replicats": 'Did you mean "replicates"',
        "population.colour": "Unknown key",
        "population.parameters.proportions": "sum to 1.1",
        "population.parameters.correlation": "positive definite",
        "sample.subjects": "above the limit",
        "sample.missed": "less than 1",
        "models.a.correlation": "ar1",
        "analysis.classes": "20",
    }
    assert faults.keys() == expected.keys()
    assert all(words in faults[key] for key, words in expected.items())


@pytest.mark.parametrize(
    ("changes", "key", "words"),
    [
        ({"replicates": 10**9}, "replicates", "above the limit"),
        ({"replicates": 0}, "replicates", "greater than or equal to 1"),
        ({"factors": {"sample": {"subjects": list(range(50, 90)), "waves": list(range(3, 40))}}}, "factors", "limit"),
        ({"factors": {"subjects": [100, 200]}}, "factors.subjects", "whole key"),
        ({"factors": {"sample.subjects": [100, 100]}}, "factors.sample.subjects", "different values"),
        ({"factors": {"sample.subjcts": [100, 200]}}, "sample.subjcts", '"subjects"'),
        ({"factors": {"size": {"small": {"seed": 1}}}}, "factors.size.small.seed", "Unknown key"),
        ({"factors": {"population.parameters.sd": [1, -1]}}, "population.parameters.sd", "When population."),
        ({"factors": {"sample.waves": [4, 5]}, "sample": {"waves": 3}}, "sample.waves", "factor"),
        ({"factors": {"sample.waves": [4, 5], "n": {"a": {"sample.waves": 3}}}}, "sample.waves", "both vary"),
        ({"factors": {"sample.waves": [4, 5], "sample": {"waves": [6, 7]}}}, "factors.sample.waves", "twice"),
        ({"population": {"id": "wave"}}, "population", "another name"),
        ({"population": {"formula": "true_class ~ 1 + time"}}, "population", "another name"),
        (
            {"population": {"parameters": {"proportions": [0.999, 0.001]}}, "sample": {"sizes": "fixed"}},
            "sample.subjects",
            "Class 2 would have no subjects",
        ),
        ({"analysis": {"starts": "many"}}, "analysis.starts", "adaptive"),
        ({"analysis": {"starts": 0}}, "analysis.starts", "greater than or equal to 1"),
        ({"sample": {"dropout": [0.1, 2]}}, "sample.dropout", "less than 1"),
        ({"sample": {"times": [0, 1]}}, "sample.times", "either"),
        ({"sample": {"jitter": 0.6}}, "sample.jitter", "half the shortest gap"),
        ({"sample": {"dropout": [0.1] * 3}}, "sample.dropout", "2 classes"),
        ({"sample": {"subjects": 5}}, "models.true model", "cannot support"),
        ({"sample": {"jitter": 0.3}, "models": {"a": {"correlation": "ar1"}}}, "models.a", "own visit times"),
        ({"models": {"a": {"formula": "y ~ __import__('os')"}}}, "models.a", "__import__"),
        ({"sample": {"covariates": {"time": {"mean": 1}}}}, "sample.covariates", "another name"),
        ({"population": {"parameters": {"coefficients": [0, 1]}}}, "population.parameters.coefficients", '"time"'),
        ({"models": {"a": 3}}, "models.a", "table"),
        ({"analysis": {"align": "slope"}}, "analysis.align", '"time"'),
        ({"population": {"fitted": "absent.json"}}, "population.fitted", "absent.json"),
    ],
)
def test_a_fault_is_named(changes, key, words):
    assert words in faults_of(BASE, **changes)[key]


def test_a_file_that_is_no_design_is_refused(tmp_path):
    (tmp_path / "a.toml").write_bytes(b"\xff\xfe=")
    (tmp_path / "b.toml").write_text("")
    with pytest.raises(tm.TrajmixError, match="not a TOML file"):
        load(tmp_path / "a.toml")
    with pytest.raises(tm.TrajmixError, match="not NoneType"):
        load(None)
    with pytest.raises(tm.TrajmixError, match=r"bundled designs.*neely"):
        load(tmp_path / "absent.toml")
    assert {"population", "sample.subjects", "sample.times"} <= faults_of(tmp_path / "b.toml").keys()


def test_factors_are_crossed_and_named_levels_change_several_keys():
    serial = {"population": {"correlation": "ar1", "parameters": {"correlation": 0.5}}}
    design = load(BASE, factors={"sample": {"subjects": [40, 80]}, "errors of": {"plain": {}, "serial": serial}})
    assert design.levels.to_numpy().tolist() == [
        [1, 40, "plain"],
        [2, 40, "serial"],
        [3, 80, "plain"],
        [4, 80, "serial"],
    ]
    assert [len(design.data(number)) for number in (2, 3)] == [160, 320]
    assert [one.source.model.correlation for one in design.settings] == ["independent", "ar1"] * 2


def test_a_quoted_factor_reaches_into_a_covariate():
    design = load(BASE, factors={"sample.covariates.age.mean": [0, 50]})
    assert [design.data(number)["age"].mean() for number in (1, 2)] == pytest.approx([0, 50], abs=1)


@pytest.mark.parametrize("outcomes", [1, 2])
def test_a_population_from_a_survey_is_refitted_without_its_weights(outcomes):
    data = load(BASE).data().eval("weight = 1 + id % 3").eval("site = id % 20").eval("z = y ** 2")
    models = [tm.lcta(name, id="id", time="time", weights="weight", cluster="site") for name in "yz"]
    fit = (models[0] if outcomes == 1 else tm.MultiTrajectory(models)).fit(data, 2, starts=5)
    model = load({"population": fit, "sample": BASE["sample"]}).settings[0].candidates["true model"].model
    assert (model.weights, model.cluster, len(model.measured)) == (None, None, outcomes)


def test_data_depend_on_the_seed_and_not_on_the_analysis_or_the_number_of_replicates():
    data = load(BASE).data(1, 7)
    assert data.equals(load(BASE, replicates=7, analysis={"starts": 2000}).data(1, 7))
    assert not data.equals(load(BASE, seed=1).data(1, 7))
    assert not data.equals(load(BASE).data(1, 107))


def test_each_replicate_misses_its_own_visits():
    design = load(BASE, sample={"missed": 0.3})
    assert len({tuple(design.data(1, replicate)["y"].isna()) for replicate in range(1, 8)}) == 7


def test_a_saved_model_beside_the_design_is_its_population(tmp_path):
    fit = tm.cpmm("sbp", id="id", time="year").fit(tm.datasets.blood_pressure(), 2, starts=5)
    fit.save(tmp_path / "model.json")
    text = 'population.fitted = "model.json"\nsample = { subjects = 50, times = [0, 3, %d] }'
    (tmp_path / "design.toml").write_text(text % 10)
    direct = load({"population": fit, "sample": {"subjects": 50, "times": [0, 3, 10]}})
    assert load(tmp_path / "design.toml").data()["sbp"].tolist() == pytest.approx(direct.data()["sbp"].tolist())
    (tmp_path / "design.toml").write_text(text % 7)
    assert "not a wave of the fitted model" in faults_of(tmp_path / "design.toml")["sample"]


@pytest.mark.parametrize("name", sorted(set(tm.study.bundled()) - {"neely", "planning"}))
def test_the_bundled_designs_are_valid(name):
    assert load(name).replicates >= 100
