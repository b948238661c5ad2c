import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import trajmix as tm

mpl.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="package")
def cohort():
    """Two classes over six years. The higher one is never seen after year 3."""
    rng, subjects = np.random.default_rng(0), 160
    high, age = np.arange(subjects) % 5 < 2, rng.normal(50, 10, subjects).round()
    who, year = np.repeat(np.arange(subjects), 6), np.tile(np.arange(6.0), subjects)
    y = 10 + high[who] * (4 + year) + rng.normal(size=subjects)[who] + rng.normal(size=len(who))
    later = (2 * high + rng.normal(size=subjects)).round(3)
    columns = {"year": year, "y": y.round(3), "age": (age + 5 * high)[who], "later": later[who]}
    frame = pd.DataFrame({"id": [f"P{number:03}x" for number in who], **columns})
    return frame[~high[who] | (year <= 3)].reset_index(drop=True)


@pytest.fixture(scope="package")
def selection(cohort):
    models = [tm.lcta("y", id="id", time="year", degree=1), tm.cpmm("y", id="id", time="year", correlation="cs")]
    return tm.select(cohort, models=models, classes=[1, 2, 3], n_jobs=1)


@pytest.fixture(scope="package")
def fit(selection):
    return selection.fit(classes=2)
