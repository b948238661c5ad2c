"""Small simulated cohorts for the tests."""

import numpy as np
import pandas as pd


def cohort(seed, subjects=60, waves=5, *, missed=0.0, own_times=False, classes=2, gap=3.0):
    """Straight-line classes with a random intercept and slope, serial errors and three covariates."""
    rng = np.random.default_rng(seed)
    group = rng.integers(classes, size=(subjects, 1))
    wave = np.tile(np.arange(waves), (subjects, 1))
    time = wave + 1 + 0.2 * wave**2 / waves + (rng.uniform(-0.4, 0.4, wave.shape) if own_times else 0)
    errors = rng.normal(size=wave.shape)
    for column in range(1, waves):
        errors[:, column] += 0.4 * errors[:, column - 1]
    effects = rng.normal(size=(subjects, 1)) * 0.7 + rng.normal(size=(subjects, 1)) * 0.2 * time
    columns = {
        "id": np.arange(subjects)[:, None],
        "wave": wave,
        "time": time.round(6),
        "y": 10 + gap * group * (1 + 0.2 * time) + effects + errors,
        "age": rng.normal(50, 8, (subjects, 1)),
        "treated": rng.integers(2, size=(subjects, 1)).astype(float),
        "dose": rng.normal(size=wave.shape),
        "group": group,
    }
    data = pd.DataFrame({name: np.broadcast_to(values, wave.shape).ravel() for name, values in columns.items()})
    return data[rng.random(len(data)) >= missed].reset_index(drop=True)
