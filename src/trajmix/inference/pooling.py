"""Rubin's rules for multiply imputed data. The imputations are the first axis."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtri, stdtr, stdtrit

from trajmix.arrays import Array
from trajmix.inference.uncertainty import interval
from trajmix.inference.wald import Hypothesis, Test
from trajmix.quantity import Scale

NEGLIGIBLE = 1e-6  # a share of variance between imputations that leaves a t or F as good as its limit


def pool(estimates: Array, errors: Array, scale: Scale, level: float) -> pd.DataFrame:
    """With `df`, and `fmi`, the fraction of information that is missing. Intervals are symmetric on `scale`."""
    m, estimate = len(estimates), estimates.mean(axis=0)
    with np.errstate(all="ignore"):
        between = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
        se = np.sqrt((errors**2).mean(axis=0) + between)
        share = np.where(se == 0, 0, between / se**2)
        df = (m - 1) / share.clip(NEGLIGIBLE) ** 2
        found = interval(estimate, se * stdtrit(df, 0.5 + level / 2) / ndtri(0.5 + level / 2), scale, level)
        columns = found._replace(
            se=se, p=2 * stdtr(df, -np.abs(scale.forward(estimate) / (se * scale.slope(estimate))))
        )
    extra = {"df": df, "fmi": (2 + (df + 1) * share) / (df + 3)}
    return pd.DataFrame({name: values.ravel() for name, values in (columns._asdict() | extra).items()})


def pooled_test(hypotheses: Sequence[Hypothesis]) -> Test:
    """The D1 test of Li, Raghunathan and Rubin (1991). The statistic is `df` times its F, like a chi-square."""
    values = np.array([one.value for one in hypotheses])
    (m, df), within = values.shape, np.mean([one.covariance for one in hypotheses], axis=0)
    complete = Hypothesis(values.mean(axis=0), within).test()
    if np.isnan(complete.statistic):
        return complete
    deviations = values - values.mean(axis=0)
    between = np.vdot(np.linalg.solve(within, deviations.T), deviations.T) / (m - 1)
    increase, t = max((1 + 1 / m) * between / df, NEGLIGIBLE), df * (m - 1)
    denominator = (
        4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2 if t > 4 else t * (1 + 1 / df) * (1 + 1 / increase) ** 2 / 2
    )
    statistic = float(complete.statistic / (1 + increase))
    return Test(statistic, df, float(fdtrc(df, denominator, statistic / df)))
