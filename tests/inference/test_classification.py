from itertools import permutations

import numpy as np
import pytest
from cohorts import cohort

import trajmix as tm
from trajmix.inference.classification import Classification
from trajmix.inference.matching import match_classes


def test_tables_worked_by_hand():
    found = Classification(np.array([[0.9, 0.1], [0.7, 0.3], [0.2, 0.8]]), np.ones(3))
    np.testing.assert_allclose(found.counts, [2, 1])
    np.testing.assert_allclose(found.average_posterior, [[0.8, 0.2], [0.2, 0.8]])
    np.testing.assert_allclose(found.probabilities, [[8 / 9, 1 / 9], [1 / 3, 2 / 3]])
    np.testing.assert_allclose(found.logits, [[np.log(8), 0], [np.log(0.5), 0]])
    np.testing.assert_allclose(found.occ, [4 / 1.5, 4 * 1.5])


def test_weights_count_as_copies():
    rng = np.random.default_rng(0)
    posterior, copies = rng.dirichlet(np.ones(3), 40), rng.integers(1, 4, 40)
    weighted = Classification(posterior, copies * 1.0)
    repeated = Classification(posterior.repeat(copies, axis=0), np.ones(copies.sum()))
    for name in "counts", "average_posterior", "probabilities", "occ":
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name))


def test_a_class_that_nobody_is_assigned_to():
    found = Classification(np.array([[0.6, 0.4], [0.7, 0.3]]), np.ones(2))
    assert np.isnan([found.appa[1], found.occ[1]]).all()
    np.testing.assert_allclose(found.probabilities, [[1, 0], [1, 0]])


def test_the_fits_tables_agree_with_its_posterior():
    fit = tm.lcta("y", id="id", time="time", degree=1).fit(cohort(0, gap=1.5), 3, starts=10)
    found = fit.classification()
    np.testing.assert_allclose(found.average_posterior, fit.posterior.groupby(fit.assignments).mean())
    assert found.table["assigned"].to_dict() == fit.assignments.value_counts().to_dict()


@pytest.mark.parametrize("seed", range(5))
def test_matching_finds_the_best_permutation(seed):
    rng = np.random.default_rng(seed)
    (reference, other), weights = rng.dirichlet(np.full(4, 0.3), (2, 12)), rng.random(12)
    best = max(permutations(range(4)), key=lambda order: weights @ (reference * other[:, order]).sum(axis=1))
    assert tuple(match_classes(reference, other, weights)) == best
