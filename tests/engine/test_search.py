"""Screening on a subsample changes no answer."""

import numpy as np
import pytest

import trajmix as tm


@pytest.mark.parametrize("options", [{"random": "1 + time"}, {"correlation": "ar1", "nugget": True}])
@pytest.mark.parametrize("seed", range(20))
def test_a_variance_at_zero_in_the_subsample_leaves_it_on_the_whole(options, seed, monkeypatch):
    rng, subjects, time = np.random.default_rng(seed), 4000, np.arange(5.0)
    y = rng.normal(size=(subjects, 5))
    if "random" in options:
        y += rng.normal(size=(subjects, 1)) + 0.1 * rng.normal(size=(subjects, 1)) * time
    else:
        for wave in range(1, 5):
            y[:, wave] = 0.6 * y[:, wave - 1] + 0.8 * y[:, wave]
        y += 0.25 * rng.normal(size=y.shape)
    model = tm.Model("y ~ 1 + time", id="id", time="time", **options)
    direct = model.fit(y, 1)
    monkeypatch.setattr("trajmix.engine.search.SAMPLE_SIZES", (60, 400))
    assert model.fit(y, 1).loglik == pytest.approx(direct.loglik, abs=1e-4)
