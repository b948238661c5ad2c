"""The numbers behind a forest plot."""

import pandas as pd

from trajmix.data.basis import INTERCEPT
from trajmix.errors import TrajmixError
from trajmix.model.distal import Distal
from trajmix.model.fit import Fit
from trajmix.model.predictors import Predictors


def forest(result: Predictors | Distal | Fit) -> pd.DataFrame:
    """Term, class, estimate, lower and upper. For a later outcome the term is its category or time, if it has any."""
    if isinstance(result, Distal):
        table = result.means.assign(term="")
        if "category" in table:
            table["term"] = table["category"].astype(str)
        if "time" in table:
            table["term"] = table["time"].map("at {:.3g}".format)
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
