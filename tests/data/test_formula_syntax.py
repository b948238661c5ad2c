"""What a formula may say, and the remedy given when it may not."""

import contextlib
import random
import re

import pandas as pd
import pytest

from trajmix import TrajmixError
from trajmix.data.formula import columns_of, learn, split_outcome


def test_split_outcome():
    assert split_outcome(" log(`a~b`)~1 + I(g == '~') ") == ("log(`a~b`)", "1 + I(g == '~')")


@pytest.mark.parametrize("formula", ["y", "~ x", "y ~ ", "y ~ x ~ z", ""])
def test_a_formula_has_two_sides(formula):
    with pytest.raises(TrajmixError, match="one ~"):
        split_outcome(formula)


def test_columns_are_listed_once_in_order():
    text = "t + log (`a b`):C(C, reference='x') +\n ns(t, df = 3) + I(Sepal.Length == année) + lambda"
    assert columns_of(text) == ("t", "a b", "C", "Sepal.Length", "année", "lambda")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t + t^2", "I(t**2)"),
        ("t + t**2", "I(t**2)"),
        ("t + I(t^2)", "I(t**2)"),
        ("t + t*t", "I(t**2)"),
        ("t + t:t", "I(t**2)"),
        ("t - 2", "I(time - 2)"),
        ("2:t", "not a term"),
        ("t - base", "I(a - b)"),
        ("t / 10", "I(a / b)"),
        ("t:(0 + x)", "out of place"),
        ("t:0", "Cannot read"),
        ("([t)", "Cannot read"),
        ("t + (1 | id)", "random="),
        ("y ~ t", "without an outcome"),
        ("visit time", "backticks"),
        ("log('t')", "backticks"),
        ("log(t", "parentheses"),
        ("", "empty"),
        ("I(2)", "no column"),
        ("I(a > 1 & b < 2)", "in parentheses"),
        ("log(t, 2)", "log(x)"),
        ("log(bs(t))", "inside another"),
        ("C(t, base=1)", "reference, levels"),
        ("bs(t, df=2)", "from 3 to 50"),
        ("bs(t, knots=3)", "list of numbers"),
        ("ns(t, df=3, knots=[1])", "not both"),
        ("ns(t, df=10000000)", "from 1 to 50"),
        ("poly(t, 99)", "from 1 to 10"),
        ("I(t**(9**9))", "exponent"),
        ("I(t * 9**9**9**9)", "exponent"),
        ("(a + b + c + d + e + f + g + h)**9", "interaction"),
        pytest.param("*".join(f"x{i}" for i in range(40)), "more than 200 terms", id="crossed"),
        ("a:b:c:d:e:f:g", "more than 6"),
        pytest.param("t + " * 2000 + "t", "limit is 5,000", id="long"),
        pytest.param("I(" + "-" * 60 + "t)", "nests", id="deep"),
        pytest.param("I(" + "-" * 4000 + "t)", "Cannot read", id="deeper"),
        pytest.param("t+" * 2000 + "t", "too many operations", id="chained"),
        pytest.param("I(" * 1000 + "t" + ")" * 1000, "Cannot read", id="parentheses"),
    ],
)
def test_refusals_name_the_remedy(text, message):
    with pytest.raises(TrajmixError, match=re.escape(message)):
        columns_of(text)


@pytest.mark.parametrize(
    "template",
    ["open({}, 'w')", "I(open({}, 'w'))", "np.save({}, t)", "C(t, levels=open({}, 'w'))", "{{open({}, 'w')}}"],
)
def test_code_is_refused_and_not_run(template, tmp_path):
    with pytest.raises(TrajmixError):
        learn(template.format(repr(str(tmp_path / "made"))), pd.DataFrame({"t": [1, 2]}))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", ["t.sum()", "I(t[0])", "I(lambda: t)", "I([t for t in t])", "log(*t)", "bs(t, **t)"])
def test_other_python_is_refused(text):
    with pytest.raises(TrajmixError):
        columns_of(text)


def test_mistyped_formulas_raise_only_trajmix_errors():
    pieces = [*"tg`'012+-:*()[],>=%.|", "'a'", "2.5", "**", "==", "True", "df=", "knots="]
    pieces += ["I(", "C(", "log(", "ns(", "poly(", "scale("]
    starts = ["t + I(t * 2)", "C( g , reference= 'a' ) * t", "0 + ns( t , knots= [ 2 ] )", "poly( t , 2 ) : g - 1"]
    frame = pd.DataFrame({"t": [1, 2, 3, 4], "g": list("abab")})
    rng, accepted = random.Random(0), 0
    for _ in range(3000):
        words = rng.choice(starts).split()
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(len(words) + 1)
            words[place : place + rng.randint(0, 2)] = rng.choices(pieces, k=rng.randint(0, 2))
        with contextlib.suppress(TrajmixError):
            coding, design = learn(rng.choice(["", " "]).join(words), frame)
            assert design.values.shape[1] == len(coding.names)
            accepted += 1
    assert accepted > 100
