"""Model matrices, against formulaic's own materialiser and textbook bases."""

import json
import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from trajmix import TrajmixError
from trajmix.data.formula import Coding, learn, outcome_values, quote

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "time": RNG.choice(8, 400, p=np.arange(8, 0, -1) / 36),
        "x": RNG.gamma(2, size=400).round(1) + 0.1,
        "sex": RNG.choice(["m", "f"], 400),
        "arm": RNG.choice(["c", "a", "b"], 400),
        "site": RNG.choice(["p", "q"], 400),
    }
)
FORMULAS = [
    "1",
    "time + I(time**2) + I((time - 2)**3 / 10)",
    "0 + C(time)",
    "time + sex - 1",
    "-1 + sex + arm",
    "time * arm",
    "sex * arm * site",
    "sex:arm",
    "0 + sex:arm:x",
    "arm + arm:time",
    "(time + x):sex",
    "time * x - time:x",
    "np.log(x) + log10(x) + exp(-x) + np.sqrt(x) + np.maximum(time - 3, 0) + np.sin(x)",
    "center(x) + scale(time) + I(center(time)**2)",
    "poly(time, 3) * sex",
    "poly(x, degree=4)",
    "bs(x, df=6)",
    "bs(time, df=5):arm",
    "bs(time, knots=[2, 4.5], degree=1)",
    "I(time > 2) + I((x > 1) & (time <= 4)) + I(sex == 'm') + I(time % 2)",
    "C(arm, levels=['c', 'b', 'a'])",
]


def matrix(design):
    return design.values[design.row]


def columns(text, frame=DATA, **options):
    coding, design = learn(text, frame, **options)
    return pd.DataFrame(matrix(design), columns=coding.names)


def assert_matches_formulaic(text):
    ours = columns(text).rename(columns=lambda name: name.replace(" ", ""))
    theirs = pd.DataFrame(formulaic.model_matrix(text, DATA)).rename(columns=lambda name: name.replace(" ", ""))
    assert sorted(ours) == sorted(theirs)
    assert_allclose(ours, theirs[ours.columns].astype(float), atol=1e-12)


@pytest.mark.parametrize("text", FORMULAS)
def test_names_and_values_match_formulaic(text):
    assert_matches_formulaic(text)


@pytest.mark.parametrize("seed", range(40))
def test_random_interactions_match_formulaic(seed):
    rng = np.random.default_rng(seed)
    terms = [":".join(rng.choice(DATA.columns, rng.integers(1, 4), replace=False)) for _ in range(rng.integers(1, 5))]
    assert_matches_formulaic(" + ".join([str(seed % 2), *terms]))


@pytest.mark.parametrize("text", [*FORMULAS, "ns(x, df=4)", "poly(time, 2, raw=True)", "C(time, reference=3)"])
def test_coding_is_frozen_and_survives_saving_and_shuffling(text):
    coding, design = learn(text, DATA)
    for copy in (Coding.from_json(json.loads(json.dumps(coding.to_json()))), pickle.loads(pickle.dumps(coding))):
        assert copy == coding and hash(copy) == hash(coding)
        assert_allclose(matrix(copy.design(DATA[5:7])), matrix(design)[5:7], atol=1e-14)
    assert learn(text, DATA.sample(frac=1, random_state=1))[0] == coding
    assert matrix(coding.design(DATA[:0])).shape == (0, len(coding.names))


def test_terms_keep_their_order_and_rows_are_not_repeated():
    coding, design = learn("time:sex + I(time ** 2) + time + 1", DATA)
    assert coding.names == ("Intercept", "time:sex[T.m]", "I(time**2)", "time")
    assert coding.columns == ("time", "sex")
    assert len(design.values) == len(DATA[["time", "sex"]].drop_duplicates())


@pytest.mark.parametrize(
    ("text", "after", "names"),
    [
        ("C(sex)", "1 + time", ["C(sex)[T.m]"]),
        ("C(sex)", "0 + C(time)", ["C(sex)[T.m]"]),
        ("1 + sex", "0 + arm", ["sex[T.m]"]),
        ("0 + sex", "time", ["sex[T.m]"]),
        ("sex", "0 + time", ["sex[f]", "sex[m]"]),
        ("x + x:time", "1 + time", ["x", "x:time"]),
        ("sex:time", "1 + time", ["sex[T.m]:time"]),
        ("x", "0 + time", ["x"]),
        ("1 + x", "0 + time", ["Intercept", "x"]),
    ],
)
def test_common_terms_continue_the_class_terms(text, after, names):
    coding, _ = learn(text, DATA, after=after)
    assert list(coding.names) == list(Coding.from_json(coding.to_json()).names) == names


def test_a_term_cannot_be_both_common_and_class_specific():
    with pytest.raises(TrajmixError, match=r"time in .* already part"):
        learn("x * time", DATA, after="1 + time")


@pytest.mark.parametrize(("options", "inner"), [("df=1", []), ("df=4", [0.25, 0.5, 0.75]), ("knots=[3, 1]", None)])
def test_natural_spline_spans_the_truncated_power_basis_inside_and_beyond(options, inner):
    knots = [DATA.x.min(), *([1, 3] if inner is None else DATA.x.quantile(inner)), DATA.x.max()]
    x = np.linspace(-5, 20, 300)
    cubes = [(np.maximum(x - k, 0) ** 3 - np.maximum(x - knots[-1], 0) ** 3) / (knots[-1] - k) for k in knots[:-1]]
    expected = np.column_stack([np.ones_like(x), x, *(cube - cubes[-1] for cube in cubes[:-1])])
    coding, _ = learn(f"ns(x, {options})", DATA)
    ours = matrix(coding.design(pd.DataFrame({"x": x})))
    assert ours.shape == expected.shape
    assert_allclose(ours @ np.linalg.lstsq(ours, expected)[0], expected, atol=1e-8)


def test_b_splines_continue_beyond_the_boundary():
    new = pd.DataFrame({"x": [-3.0, 2.0, 30.0]})
    expected = formulaic.model_matrix("bs(x, df=5, extrapolation='extend')", DATA).model_spec.get_model_matrix(new)
    assert_allclose(matrix(learn("bs(x, df=5)", DATA)[0].design(new)), expected, atol=1e-10)


def test_splines_keep_full_rank_when_one_wave_holds_most_rows():
    frame = pd.DataFrame({"t": [0] * 100 + [1, 2, 3, 4, 5]})
    assert np.linalg.matrix_rank(columns("ns(t, df=3)", frame)) == 4


def test_calendar_years_neither_overflow_nor_lose_accuracy():
    frame = pd.DataFrame({"year": DATA.time + 2000})
    assert_allclose(columns("0 + I(year**7)", frame).iloc[:, 0], [float(int(year) ** 7) for year in frame.year])
    assert_allclose(columns("poly(year, 5)", frame), columns("poly(time, 5)"), atol=1e-11)


@pytest.mark.parametrize(
    "name",
    [
        *["C", "I", "log", "np", "bs", "df", "class", "True", "Intercept", "_start", "_column_61", "1", "0", "."],
        *["my time", "année", "e\u0301", "µ", "a.b", "<script>", "a`b", "a~b", "it's", 'a"(', "a\\", "a\nb", "{x}", ""],
    ],
)
def test_any_column_name_works_everywhere(name):
    template = "{0} + I({0}**2) + log({0} + 1) + C({0} > 3):bs({0}, df=4)"
    coding, design = learn(template.format(quote(name)), pd.DataFrame({name: DATA.time}))
    assert coding.columns == (name,)
    assert len(set(coding.names)) == len(coding.names)
    assert_array_equal(matrix(design), columns(template.format("time")))


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32", "Int64", "Float64", "int64[pyarrow]", object])
def test_number_types_are_interchangeable(dtype):
    frame = DATA.astype({"time": dtype})
    for text in ("time + I(-time**4)", "C(time)"):
        coding, design = learn(text, DATA)
        assert learn(text, frame)[0] == coding
        assert_array_equal(matrix(coding.design(frame)), matrix(design))


@pytest.mark.parametrize(
    ("values", "text", "names"),
    [
        (pd.Series([True, False]), "g", ["g[T.True]"]),
        (pd.Series([True, False], dtype="boolean"), "g", ["g[T.True]"]),
        (pd.Series([True, False], dtype=object), "g", ["g[T.True]"]),
        (pd.Series(["b", "a"], dtype=object), "g", ["g[T.b]"]),
        (pd.Categorical(["hi", "lo"], ["unused", "lo", "hi"]), "g", ["g[T.hi]"]),
        (pd.Categorical([1, 2], [2, 1]), "g", ["g[T.1]"]),
        ([10.0, 2.0, 2.5], "C(g)", ["C(g)[T.2.5]", "C(g)[T.10]"]),
        (["a", "b)"], "C(g, reference='b)')", ["C(g, reference='b)')[T.a]"]),
    ],
)
def test_levels(values, text, names):
    coding, _ = learn(text, pd.DataFrame({"g": values}))
    assert list(Coding.from_json(coding.to_json()).names) == ["Intercept", *names]


@pytest.mark.parametrize(
    ("text", "new", "message"),
    [
        ("arm", {"arm": ["z"]}, "arm has the value 'z'.*'a', 'b', 'c'"),
        ("C(time)", {"time": [2.5]}, r"C\(time\) has the value 2.5.*0, 1, 2"),
        ("time", {"time": ["1", "<5"]}, "needs numbers.*<5"),
        ("time", {"time": pd.to_datetime(["2020-01-01"])}, "needs numbers.*2020-01-01"),
        ("center(x)", {"x": [1, np.nan]}, '"x" is missing in row 1'),
        ("sex", {"sex": ["m", None]}, '"sex" is missing in row 1'),
        ("x", {"x": [np.inf]}, "x = inf"),
        ("x:time", {"x": [1e200], "time": [1e200]}, "x:time overflows"),
        ("x", {"X": [1]}, "uses \"x\".*'X'"),
    ],
)
def test_bad_new_data_is_refused(text, new, message):
    with pytest.raises(TrajmixError, match=message):
        learn(text, DATA)[0].design(pd.DataFrame(new))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log(time)", r"log\(time\) is not a finite number for time = 0"),
        ("I(sqrt(time - 1) > 1)", "time = 0"),
        ("log(sex)", "needs numbers"),
        ("I(sex == 1)", "compares text with a number"),
        ("poly(time, 8)", "at least 9 distinct"),
        ("scale(0 * x)", "at least 2 distinct"),
        ("ns(time, knots=[7])", "strictly between 0 and 7"),
        ("C(x + time / 100)", "more than 200 levels"),
        ("C(x):C(time):arm", "columns, and the limit is 500"),
        ("C(arm, reference='z')", "no level 'z'"),
        ("C(arm, levels=['a', 'b'])", "value 'c'"),
        ("C(time >= 0)", "only the level True"),
    ],
)
def test_terms_that_the_data_cannot_support_are_refused(text, message):
    with pytest.raises(TrajmixError, match=message):
        learn(text, DATA)


@pytest.mark.parametrize(
    "change",
    [
        {"text": "open('f')"},
        {"after": "open('f')"},
        {"text": 3},
        {"state": {}},
        {"state": {"scale(x)": [1.0]}},
        {"state": {"scale(x)": [float("inf"), 1.0]}},
        {"levels": {}},
        {"levels": {"sex": ["m", "m"]}},
        {"levels": {"sex": [None, "m"]}},
        {"levels": {"sex": "fm"}},
        {"categorical": []},
        {"extra": 1},
    ],
)
def test_damaged_json_is_refused(change):
    with pytest.raises(TrajmixError):
        Coding.from_json(learn("scale(x) + sex", DATA)[0].to_json() | change)


def test_a_continuous_category_is_refused_from_the_first_rows():
    frame = pd.DataFrame({"age": [*range(200_000), np.nan]})  # reading to the end would report the missing value
    with pytest.raises(TrajmixError, match="more than 200 levels"):
        learn("C(age)", frame)


def test_outcomes_keep_missing_values_and_the_index():
    frame = pd.DataFrame({"y": [1, None, 4], "the grade": ["a", "b", None]}, index=[7, 7, 2])
    pd.testing.assert_series_equal(outcome_values("`the grade`", frame), frame["the grade"])
    assert_allclose(outcome_values("log(y)", frame), np.log(frame.y))
    expected = pd.Series([0, np.nan, 1], frame.index, name="I(y > 2)")
    pd.testing.assert_series_equal(outcome_values("I(y > 2)", frame), expected)
    with pytest.raises(TrajmixError, match="y = 1"):
        outcome_values("log(y - 1)", frame)


@pytest.mark.parametrize("text", ["x - 1", "(x + 0)", "x:1", "x + time", "scale(x)", "C(x)", "poly(x, 2)", "1"])
def test_an_outcome_is_one_fixed_function(text):
    with pytest.raises(TrajmixError, match="must be one column"):
        outcome_values(text, DATA)
