import numpy as np
from scipy.linalg import block_diag

from trajmix.engine.linear import blockwise_inverse, inverse


def test_scattered_and_chained_blocks_invert_as_the_whole():
    rng = np.random.default_rng(0)
    chain = 3 * np.eye(9) + np.eye(9, k=1) + np.eye(9, k=-1)
    matrices = np.array(
        [block_diag(chain, *(np.cov(rng.normal(size=(r, 30))) for r in (1, 4, 4, 7))) for _ in range(3)]
    )
    order = rng.permutation(25)
    matrices = matrices[:, order][:, :, order]
    np.testing.assert_allclose(blockwise_inverse(matrices), np.linalg.inv(matrices), atol=1e-12)


def test_a_singular_matrix_does_not_stop_its_batch():
    found = inverse(np.array([np.ones((2, 2)), 2 * np.eye(2)]))
    assert np.isnan(found[0]).all()
    np.testing.assert_allclose(found[1], np.eye(2) / 2)
