"""Which models are tried on which designs, and how a solution passes from one to another."""

import numpy as np
import pytest
from cohorts import cohort

import trajmix as tm
from trajmix.engine.likelihood import Likelihood
from trajmix.model.sample import sample_on
from trajmix.selection.candidates import default_candidates, own_candidates
from trajmix.selection.carry import carry

NAMES = {"id": "id", "time": "time"}


def defaults(data, time="wave", fixed=(), **options):
    base = tm.Model("y ~ 1", id="id", time=time, **options)
    return default_candidates(base, base.sample(data), (), frozenset(fixed))


def correlations(candidates):
    return {one.model.correlation for one in candidates}


def test_even_waves():
    found = defaults(cohort(0, 100))
    assert list(dict.fromkeys(one.curve for one in found)) == ["line", "quadratic", "spline (3 df)", "free means"]
    assert correlations(found) == {"independent", "cs", "ar1", "toeplitz", "unstructured"}
    assert {("variance",), ("variance", "correlation"), ("random",)} < {one.model.by_class for one in found}
    assert len({one.label for one in found}) == len({one.place for one in found}) == len(found)


def test_uneven_waves_add_the_exponential_and_few_subjects_lose_the_unstructured():
    assert correlations(defaults(cohort(0, 40), "time")) == {"independent", "cs", "ar1", "exponential", "toeplitz"}


@pytest.mark.parametrize(("waves", "richest"), [(9, "free means"), (15, "free means"), (16, "spline (8 df)")])
def test_many_waves_have_a_flexible_curve(waves, richest):
    assert defaults(cohort(0, 20, waves))[-1].curve == richest


def test_own_times_need_no_waves():
    found = defaults(cohort(0, own_times=True), "time")
    assert correlations(found) == {"independent", "cs", "exponential"}
    assert all(one.model.variance == "constant" and one.curve != "free means" for one in found)


@pytest.mark.parametrize(("waves", "own_times"), [(2, False), (3, False), (4, False), (3, True)])
def test_every_candidate_is_identified_by_few_visits(waves, own_times):
    data = cohort(0, 100, waves, own_times=own_times)
    for one in defaults(data, "time"):
        if one.place.curve == 0 or one.place[1:] == (0, 0):
            assert one.model.sample(data).n_subjects == 100


def test_a_binary_outcome_gets_a_random_intercept():
    data = cohort(0).assign(y=lambda frame: (frame["y"] > 12) * 1)
    assert {one.model.random for one in defaults(data, family="bernoulli")} == {None, "1"}


def test_a_given_correlation_is_kept():
    assert correlations(defaults(cohort(0), fixed={"correlation"}, correlation="cs")) == {"cs"}


def test_own_models_get_distinct_labels():
    models = [tm.cpmm("y", **NAMES), tm.cpmm("y", **NAMES), tm.cpmm("y", wave="wave", **NAMES), tm.lcta("y", **NAMES)]
    assert len({one.label for one in own_candidates(models)}) == len(own_candidates(models)) == 3


@pytest.mark.parametrize(
    ("other", "word"),
    [
        (tm.lcta("log(y) ~ time", **NAMES), "outcome"),
        (tm.lcta("y", family="poisson", **NAMES), "kind of family"),
        (tm.lcta("y", family=tm.families.CensoredNormal(lower=0), **NAMES), "kind of family"),
        (tm.lcta("y", weights="age", **NAMES), "weights"),
        (tm.lcta("y", dropout="1", **NAMES), "outcome"),
    ],
)
def test_likelihoods_of_different_things_are_not_compared(other, word):
    with pytest.raises(tm.TrajmixError, match=f"differ in {word}"):
        own_candidates([tm.lcta("y", **NAMES), other])


def test_a_solution_carried_to_a_wider_model_keeps_its_likelihood():
    data = cohort(1).assign(y=lambda frame: (frame["y"] > 12) * 1)
    narrow = tm.lcta("y", degree=1, family="bernoulli", **NAMES).fit(data, 2, starts=5)
    wide = sample_on(tm.lcta("y", degree=3, family="bernoulli", **NAMES), narrow.sample.panel).problem
    local = carry(narrow.mixture.tying.local(narrow.mixture.theta[None]), narrow.sample.problem, wide)
    likelihood = Likelihood(wide, 2)
    assert likelihood(likelihood.tying.free(local), np.zeros(1, int)).loglik[0] == pytest.approx(narrow.loglik)
