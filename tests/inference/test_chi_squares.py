import numpy as np
import pytest
from scipy.stats import chi2

from trajmix.inference.chi_squares import weighted_tail


@pytest.mark.parametrize("df", [1, 2, 7, 80])
@pytest.mark.parametrize("value", [0.02, 1, 9, 70, 3000, 1e6])
def test_equal_weights_give_the_chi_square(df, value):
    assert weighted_tail(value, np.full(df, 1.5)) == pytest.approx(chi2.sf(value / 1.5, df), abs=1e-7)


@pytest.mark.parametrize("value", [0.1, 4, 50])
@pytest.mark.parametrize(("first", "second"), [(3, 1), (0.5, 200), (1e4, 1e-3)])
def test_a_difference_of_exponentials(value, first, second):
    exact = first / (first + second) * np.exp(-value / (2 * first))
    assert weighted_tail(value, np.array([first, first, -second, -second, 0])) == pytest.approx(exact, abs=1e-7)
