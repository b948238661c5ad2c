"""The models that were tried, why one was chosen, and what independence would have concluded."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from trajmix.data.frames import counted
from trajmix.report import columns, selection_data, selection_plots
from trajmix.report.blocks import Block, Column, Items, Picture, Table, Text
from trajmix.report.run import Run
from trajmix.report.words import class_name, classes, listed, percent
from trajmix.selection.comparison import crosstab
from trajmix.selection.selection import Selection
from trajmix.selection.table import tried

SCORE = (
    "BIC with a lighter penalty for classes just beyond its own choice, a fixed hurdle for having more than one, "
    "and penalties for very unequal class sizes and for many parameters beside few observations"
)


def criterion(selection: Selection) -> str:
    """The rule in words."""
    rule = selection.exploration.plan.rule
    name = f"a score, which is {SCORE}" if rule.criterion == "default" else selection_data.CRITERIA[rule.criterion]
    return name + (f", among fits with no class below {percent(rule.min_share)}" if rule.min_share else "")


def scope(run: Run) -> str:
    table, counts = run.tried, run.tried["classes"]
    span = f"{counts.min()} to {counts.max()} classes" if counts.nunique() > 1 else classes(counts.min())
    return f"{counted(len(table), 'fit')} of {counted(table['model'].nunique(), 'model')}, with {span}"


def models(run: Run) -> Iterator[Block]:
    if (selection := run.selection) is None:
        return
    table, rule = run.tried, selection.exploration.plan.rule
    failed, improper = int(table["loglik"].isna().sum()), int((~table["eligible"]).sum())
    yield Text(
        f"The search made {scope(run)}. A model is a shape for the curves ({table['curve'].nunique()} tried) with a "
        f"structure for the variation within a class ({table['structure'].nunique()} tried). Fits were ranked by "
        f"{criterion(selection)}. Lower is better."
        + f" Of the fits, {improper} could not be recommended" * bool(improper)
        + (f", including {failed} that failed." if failed else "." * bool(improper))
    )
    if table["classes"].nunique() > 1:
        yield Picture(
            "criteria",
            "Fit against the number of classes",
            "A line for each of the main structures. The scale is logarithmic above 10. A line that keeps falling "
            "while it stays far above the others is using classes to make up for the wrong structure.",
            partial(
                selection_plots.criteria,
                selection,
                criterion="score" if rule.criterion == "default" else rule.criterion,
            ),
            alt=f"Line chart of the criterion against the number of classes. The choice is {run.fit.classes}.",
        )
    yield _every_fit(run, selection)


def _with_shares(run: Run, selection: Selection) -> pd.DataFrame:
    found = selection.exploration.found
    shares = [
        sorted(found[key].measures.shares, reverse=True) if key in found else [] for key in tried(selection.exploration)
    ]
    text = [", ".join(percent(share) for share in own) for own in shares]
    return run.tried.assign(class_shares=text, error=run.tried["error"].map(run.safe))


def _criteria(table: pd.DataFrame, selection: Selection, *others: str) -> list[Column]:
    chosen = selection.exploration.plan.rule.criterion
    shown = dict.fromkeys(["score" if chosen == "default" else chosen, *others])
    return [
        columns.fixed("Classes", table["classes"]),
        columns.fixed("Log-likelihood", table["loglik"], 1),
        columns.fixed("Params", table["parameters"]),
        *(columns.fixed(selection_data.CRITERIA[name], table[name], 1) for name in shown),
        columns.fixed("Entropy", table["entropy"].where(table["classes"] > 1), 2),
    ]


def _every_fit(run: Run, selection: Selection) -> Table:
    table = _with_shares(run, selection)
    ranked = table.sort_values(["recommended", "eligible", "score"], ascending=[False, False, True], kind="stable")
    flags = ranked["error"].where(ranked["error"] != "", ranked["flags"])
    labels = [model + f" [{flag}]" * bool(flag) for model, flag in zip(ranked["model"], flags, strict=True)]
    return Table(
        "models",
        "Every fit, best first",
        [
            Column("Curve; structure [flags]", labels, "prose"),
            *_criteria(ranked, selection, "bic"),
            columns.shares("Smallest class", ranked["smallest_class"]),
        ],
        table,
        "The recommended fit is in bold, and fits that could not be recommended come last. Fits far from the lead "
        "had a quick search only. The CSV file of this table has more criteria and every class's share.",
        _places(ranked["recommended"]),
    )


def _places(chosen: pd.Series) -> frozenset[int]:
    return frozenset(np.flatnonzero(chosen).tolist())


def reasons(run: Run) -> Iterator[Block]:
    if (selection := run.selection) is None:
        return
    yield Items([run.safe(reason) for reason in selection.reasons if reason not in selection.warnings])
    own = selection_data.recommended(_with_shares(run, selection))
    yield Table(
        "classes-compared",
        "The recommended model by number of classes",
        [*_criteria(own, selection, "bic", "abic"), Column("Class shares", list(own["class_shares"]), "prose")],
        own,
        "Shares are listed from the largest. BIC and its sample-size-adjusted form, ABIC, count subjects.",
        _places(own["recommended"]),
    )
    if run.tests["statistic"].notna().any():
        yield _tests(run)
    elif len(own) > 1:
        yield Text(" ".join(["The number of classes was not tested.", *map(run.safe, run.tests["note"].unique())]))
    if len(own) > 1:
        yield Picture(
            "solutions",
            "The curves for each number of classes",
            "With each class's share. A class has the colour of the recommended class that it overlaps most.",
            partial(selection_plots.solutions, selection, best=run.fit),
            alt=f"Line charts of the class curves with {listed(own['classes'])} classes.",
        )
    if len(own) > 1 and run.fit.classes > 1:
        yield Picture(
            "movement",
            "How subjects move as classes are added",
            "Each bar is a class, and subjects are coloured by their recommended class. A class that passes through "
            "intact does not depend on the number chosen. One that is nobody's likeliest has no bar.",
            partial(selection_plots.movement, selection, best=run.fit),
            alt="Flow diagram of subjects between the classes of successive solutions.",
        )


def _tests(run: Run) -> Table:
    table, notes = run.tests.dropna(subset="statistic"), map(run.safe, run.tests["note"].unique())
    p_values = {"vlmr_p": "VLMR p", "adjusted_p": "Adjusted LMR p", "bootstrap_p": "Bootstrap p"}
    shown = [
        columns.names("Classes", [f"{more} against {more - 1}" for more in table["classes"]]),
        columns.fixed("Likelihood ratio", table["statistic"], 1),
        columns.fixed("df", table["df"]),
        *(columns.p_values(heading, table[name]) for name, heading in p_values.items() if name in table),
    ]
    note = (
        "A small p favours the larger number. VLMR is the Vuong-Lo-Mendell-Rubin test, as Mplus computes it. "
        + f"The bootstrap test drew up to {run.bootstrap:,} data sets. "
        * bool(run.bootstrap and table["bootstrap_p"].notna().any())
        + "The tests take the structure as given, and played no part in the choice. "
    )
    return Table("class-tests", "Tests of the number of classes", shown, table, note + " ".join(notes))


def independence(run: Run) -> Iterator[Block]:
    if (selection := run.selection) is None:
        return
    if (usual := selection.lcta) is None or selection.lcta_key is None:
        yield Text("No model with independent errors was among the candidates.")
        return
    fit, edge = run.fit, "at least " * selection.exploration.at_edge(selection.lcta_key)
    yield Text(
        "The usual analysis (LCTA, also called group-based trajectory modelling or latent class growth analysis) "
        "assumes that a subject's measurements are independent within a class, and takes the number of classes with "
        "the lowest BIC. If the measurements are in fact correlated, it adds classes to absorb that correlation."
    )
    if selection.lcta_key == selection.key:
        yield Text("Here that analysis and the recommended one are the same.")
        return
    gap = usual.bic - fit.bic
    yield Text(
        f"Here it finds {edge}{classes(usual.classes)}, against {classes(fit.classes)} in the recommended fit. Its BIC "
        f"is {abs(gap):,.1f} points {'worse' if gap > 0 else 'better'}."
    )
    yield Picture(
        "independence",
        "The usual analysis (left) and the recommended one (right)",
        "Fitted curves, with each class's share.",
        partial(selection_plots.solutions, [usual, fit]),
        alt=f"Two line charts: {classes(usual.classes)} under independence, and the recommended {fit.classes}.",
    )
    if min(usual.classes, fit.classes) > 1:
        yield _crosstab(run, selection)


def _crosstab(run: Run, selection: Selection) -> Table:
    assert selection.lcta is not None
    counts = crosstab(selection.lcta, run.fit, "LCTA class")
    shown = [columns.names("LCTA class", counts.index)]
    shown += [columns.fixed(class_name(label), own) for label, own in counts.items()]
    note = "Numbers of subjects, by their most probable class. LCTA's classes are numbered from the lowest curve."
    return Table("independence", "Subjects by LCTA class (rows) and recommended class (columns)", shown, counts, note)
