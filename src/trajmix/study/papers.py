"""The results of the two papers' designs, laid out as the papers' tables."""

from collections.abc import Callable

import pandas as pd

from trajmix.study.results import Results

NEELY_SETTING = ["fitted", "generated", "rho"]
NEELY_TERMS = {"Intercept": "intercept", "time": "slope"}
PRINTED_SLOPES = {1: 0.0, 2: 0.32, 3: 0.68}  # not the slopes behind the paper's tables, but its bias is taken from them
GREEN_CORRECT = {"linear": (100.0, 95.9, 72.6), "nonlinear": (100.0, 94.7, 75.2)}


def neely_tables(results: Results) -> dict[str, pd.DataFrame]:
    """Tables 1 to 3 of Neely et al. Choices of one class are counted with two, for which the paper has a column."""
    shares = _by_structure(results, results.enumeration)
    shares["selected"] = shares["classes"].clip(2, 4).map({2: "2", 3: "3", 4: "4+"})
    enumeration = shares.groupby([*NEELY_SETTING, "criterion", "selected"], sort=False)["share"].sum().reset_index()
    bias = _by_structure(
        results, results.bias.query("part == 'curve'").sort_values(["setting", "class"], kind="stable")
    )
    bias["term"] = bias["term"].map(NEELY_TERMS)
    bias["mean"] -= bias["truth"].where(bias["term"] == "intercept", bias["class"].map(PRINTED_SLOPES))
    counts = _by_structure(results, results.assignment)
    return {
        "neely-enumeration": enumeration.round(4),
        "neely-bias": bias[[*NEELY_SETTING, "class", "term", "mean", "sd"]].round(4),
        "neely-assignment": counts[[*NEELY_SETTING, "assigned", "true", "median", "q25", "q75"]],
    }


def _by_structure(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    """With the paper's keys: the pattern that was fitted, the one that was generated, and its correlation."""
    keys = []
    for number, setting in enumerate(results.design.settings, 1):
        mixture, generated = setting.source.mixture, setting.source.model.outcomes[0].correlation
        rho = sum(one.value[0, 0] for _, one in mixture.describe(mixture.theta[None]) if one.part == "correlation")
        for name, candidate in setting.candidates.items():
            keys.append((number, name, candidate.model.outcomes[0].correlation, generated, round(float(rho), 2)))
    labels = pd.DataFrame(keys, columns=["setting", "model", *NEELY_SETTING])
    by_model = labels.iloc[pd.factorize(labels["model"])[0].argsort(kind="stable")]
    return by_model.merge(table.drop(columns="generated"), on=["setting", "model"])


def green_tables(results: Results) -> dict[str, pd.DataFrame]:
    """Table 1 of Green, as reconstructed, with the range that single data sets like the paper's fall in."""
    table = results.recovery.set_index("setting")
    spread = results.records.fits.groupby("setting")["accuracy"]
    columns = {
        "percent_correct": table["accuracy"],
        "mcse": table["accuracy_mcse"],
        "percentile_2.5": spread.quantile(0.025),
        "percentile_97.5": spread.quantile(0.975),
    }
    accuracy = table[["trend", "noise"]].join((100 * pd.DataFrame(columns)).round(2))
    paper = [percent for trend in table["trend"].unique() for percent in GREEN_CORRECT[trend]]
    return {"green-accuracy": accuracy.assign(paper=paper).reset_index(drop=True)}


PAPER_TABLES: dict[str, Callable[[Results], dict[str, pd.DataFrame]]] = {"neely": neely_tables, "green": green_tables}
