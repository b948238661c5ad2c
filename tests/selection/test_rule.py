"""The ranking of fits, on made-up measures."""

from math import log

import numpy as np
import pytest

import trajmix as tm
from trajmix.selection.comparison import adjusted_rand
from trajmix.selection.rule import BIC, Measures, Rule


def lines(loglik, shares, covariance=2, subjects=300, degenerate=False):
    """Straight-line classes with this many covariance parameters."""
    parameters = 3 * len(shares) - 1 + covariance
    criteria = {"bic": -2 * loglik + parameters * log(subjects)}
    return Measures(
        loglik, parameters, 3 * len(shares) - 3, 1.0, subjects, 5 * subjects, tuple(shares), criteria, degenerate
    )


def equal(classes):
    return [1 / classes] * classes


def choice(fits, **settings):
    return Rule(**settings).informed_by(fits).choose(fits)


def test_one_class_scores_its_bic_with_the_charge_of_aicc():
    fit = lines(-1000, [1])
    assert Rule().score(fit) == pytest.approx(fit.criteria["bic"] + 2 * 4 * 5 / (1500 - 5))


@pytest.mark.parametrize(("subjects", "light"), [(300, 3), (2000, log(2002 / 24))])
def test_score_is_as_documented(subjects, light):
    expected = 2000 + 4 * log(subjects) + 6 * light + 8 - 2 * log(3 * 0.1) + 2 * 10 * 11 / (5 * subjects - 11)
    assert Rule().score(lines(-1000, [0.6, 0.3, 0.1], subjects=subjects)) == pytest.approx(expected)


@pytest.mark.parametrize("clear", [2, 3, 5])
def test_goes_one_class_beyond_bic_and_no_further(clear):
    """Each class up to `clear` gains 50, and each one after it 6: between the lighter charge and BIC's."""
    fits = [lines(50 * min(k, clear) + 6 * max(k - clear, 0), equal(k)) for k in range(1, 9)]
    assert fits[BIC.choose(fits)].classes == clear
    assert fits[choice(fits)].classes == clear + 1


def test_a_second_class_gets_no_such_help():
    assert choice([lines(0, [1]), lines(6, equal(2))]) == 0


def test_never_a_degenerate_fit():
    fits = [lines(0, [1]), lines(500, equal(2), degenerate=True)]
    assert choice(fits) == choice(fits, criterion="bic") == 0
    assert choice(fits[1:]) is None


def test_a_stray_class_is_set_aside_unless_proper_ones_would_go_with_it():
    stray, two = lines(300, [0.33, 0.33, 0.335, 0.005]), lines(0, equal(2))
    assert choice([two, lines(100, equal(3)), stray]) == 1
    assert choice([two, lines(100, [0.5, 0.495, 0.005]), stray]) == 2
    assert choice([two, lines(100, [0.65, 0.33, 0.02]), stray]) == 2


def test_without_the_stray_class_fewer_classes_may_win_but_more_may_not():
    stray, three = lines(300, [0.33, 0.33, 0.335, 0.005]), lines(100, equal(3))
    assert choice([lines(150, equal(2)), three, stray]) == 0
    assert choice([lines(200, equal(4)), three, stray]) == 1


@pytest.mark.parametrize("sizes", [[1, 1, 2, 4], [2, 2, 2, 2], [1, 7]])
def test_pairs_and_single_subjects_are_no_classes_however_small_the_sample(sizes):
    assert choice([lines(0, [1], subjects=8), lines(100, np.divide(sizes, 8), subjects=8)]) == 0


def test_min_share_is_firm():
    assert choice([lines(0, [1]), lines(500, [0.96, 0.04])], min_share=0.05) == 0


def test_ties_go_to_the_first():
    assert choice([lines(0, [1]), lines(0.001, [1])]) == 0


@pytest.mark.parametrize("settings", [{"criterion": "dic"}, {"min_share": 5}, {"min_share": "5%"}])
def test_bad_settings(settings):
    with pytest.raises(tm.TrajmixError, match=next(iter(settings))):
        Rule(**settings)


@pytest.mark.parametrize("shape", [(3, 4), (1, 3), (1, 1), (2, 2)])
def test_adjusted_rand_matches_scikit_learn(shape):
    from sklearn.metrics import adjusted_rand_score

    first = np.random.default_rng(0).integers(shape[0], size=200)
    second = (first + np.random.default_rng(1).poisson(0.4, 200)) % shape[1]
    counts = np.zeros(shape)
    np.add.at(counts, (first, second), 1)
    assert adjusted_rand(counts) == pytest.approx(adjusted_rand_score(first, second))
