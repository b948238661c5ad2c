"""The numbers behind a forest plot."""

import pandas as pd

from trajmix.data.basis import INTERCEPT
from trajmix.errors import TrajmixError
from trajmix.model.distal import Distal
from trajmix.model.fit import Fit
from trajmix.model.predictors import Predictors
from trajmix.report.words import moment


def forest(result: Predictors | Distal | Fit) -> pd.DataFrame:
    """Term, class, estimate, lower and upper. For a later outcome the term is its category or time, if it has any."""
    if isinstance(result, Distal):
        table = result.means.assign(term="")
        if "category" in table:
            table["term"] = [f"{result.outcome} = {category}" for category in table["category"]]
        if "time" in table:
            table["term"] = [f"{result.outcome} {moment(time, time)}" for time in table["time"]]
    elif isinstance(result, Predictors | Fit):
        odds = result.membership if isinstance(result, Fit) else result.coefficients
        ratios = {"estimate": odds["odds_ratio"], "lower": odds["odds_ratio_lower"], "upper": odds["odds_ratio_upper"]}
        table = odds.assign(**ratios)[odds["term"] != INTERCEPT]
    else:
        raise TrajmixError(
            "A forest plot shows the result of fit.predictors or fit.distal, or a fit's membership terms."
        )
    table = table.iloc[pd.factorize(table["term"])[0].argsort(kind="stable")]
    return table[["term", "class", "estimate", "lower", "upper"]].reset_index(drop=True)
