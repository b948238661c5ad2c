"""The GRoLTS checklist, answered from the run. The items are paraphrased, under the checklist's own numbers."""

from collections.abc import Iterator
from typing import NamedTuple

from trajmix import __version__
from trajmix.report import describe
from trajmix.report.blocks import Block, Column, Table, Text
from trajmix.report.run import Run
from trajmix.report.sections import data, models
from trajmix.report.words import classes, listed

SOURCE = (
    "van de Schoot R, Sijbrandij M, Winter SD, Depaoli S, Vermunt JK. The GRoLTS-checklist: guidelines for reporting "
    "on latent trajectory studies. Structural Equation Modeling 2017;24(3):451-467. "
    "doi:10.1080/10705511.2016.1247646."
)
ONE_MODEL = "Describe the alternatives that you tried; this report covers one model."


class Item(NamedTuple):
    number: str
    topic: str
    answer: str = ""
    author: str = ""  # what only the author can add


def checklist(run: Run) -> Iterator[Block]:
    items = [*_data(run), *_models(run), *_results(run)]
    yield Text(
        "GRoLTS lists what a paper on latent trajectories should report. The items are paraphrased below, and "
        f"answered from this run as far as it can. The {sum(bool(item.author) for item in items)} marked ones need you."
    )
    shown = [
        Column("Item", [item.number for item in items], "name"),
        Column("Topic", [item.topic for item in items], "topic"),
        Column(
            "Answer",
            [f"{one.answer} {'[For the author] ' * bool(one.author)}{one.author}".strip() for one in items],
            "prose",
        ),
    ]
    marked = frozenset(place for place, item in enumerate(items) if item.author)
    yield Table("grolts", "The GRoLTS checklist", shown, note=SOURCE, marked=marked)


def _data(run: Run) -> Iterator[Item]:
    first, complete = run.outcomes[0], all(map(data.is_complete, run.outcomes))
    when, time = describe.time_form(first), first.rows.time
    scale = f"The column {first.time_label}, from {when(time.min())} to {when(time.max())}."
    yield Item("1", "Time scale", scale, "State its unit and its origin.")
    if not first.response.shape.schedule.waves:
        yield Item("2", "Timing within waves", "There are no waves: each visit enters at its own time.")
    elif first.model.wave is not None:
        yield Item("2", "Timing within waves", "Its mean and SD are in the table of the data by time.")
    else:
        yield Item("2", "Timing within waves", "All visits of a wave have one time.", "Say if the real times varied.")
    if complete and not len(run.fit.excluded):
        yield Item("3a", "Why data are missing", "No visit is missing.", "Report anyone removed beforehand.")
        yield Item("3b", "What goes with dropout", "There is no dropout.")
        yield Item("3c", "Handling of missing data", "None was needed.")
    else:
        assumed = "Dropout is modelled by class; other gaps are" if run.has_dropout_model else "They are"
        yield Item(
            "3a", "Why data are missing", f"{assumed} assumed to be missing at random.", "Say why that is plausible."
        )
        yield Item(
            "3b",
            "What goes with dropout",
            "The section on the data shows who stayed.",
            "Compare those who left with those who stayed.",
        )
        yield Item("3c", "Handling of missing data", "Maximum likelihood on all available visits, with no imputation.")
    families = listed(dict.fromkeys(describe.family(visits.model) for visits in run.outcomes))
    yield Item("4", "Distribution of the outcome", f"Tabulated by time; modelled as {families} within classes.")
    yield Item("5", "Software", f"trajmix {__version__}.")


def _models(run: Run) -> Iterator[Item]:
    fit, table = run.fit, run.tried
    tried = [fit.model] if run.selection is None else list(run.selection.models.values())
    each = [model for specification in tried for model in specification.measured]

    def alternatives(number: str, topic: str, found: list[str]) -> Item:
        distinct = list(dict.fromkeys(found))
        if len(distinct) > 1 and len(tried) > 1:
            return Item(number, topic, f"Compared: {'; '.join(distinct)}.")
        return Item(number, topic, f"Only: {listed(distinct)}.", "Try alternatives, or say why not.")

    within = [model.replace(by_class=(), variance="constant").structure for model in each]
    yield alternatives("6a", "Variation within classes", within)
    between = ["class-specific" if model.by_class else "shared by all classes" for model in each]
    yield alternatives("6b", "Covariance across classes", between)
    yield alternatives("7", "Shapes of the curves", list(table["curve"] if len(table) else each[0].curves))
    covariates = [f"in the curves ({model.common})" for model in fit.model.measured if model.common]
    covariates += ["in the curves' own terms"] * any(
        one.has_covariates and not one.model.common for one in run.outcomes
    )
    covariates += [f"for class membership ({fit.model.membership})"] * (fit.model.membership != "1")
    covariates += ["in later steps, with the classes held fixed"] * bool(run.include)
    yield Item("8", "Covariates", f"Used {listed(covariates)}. The script has the details." if covariates else "None.")
    starts = f"{fit.replication}." if fit.classes > 1 else "The final model has one class."
    starts += " The CSV table of the models has the search for every fit." * (run.selection is not None)
    yield Item("9", "Starting values", starts)
    if run.selection is None:
        yield Item("10", "Basis of the choice", author=ONE_MODEL)
        yield Item("11", "Number of models fitted", author=ONE_MODEL)
        return
    yield Item("10", "Basis of the choice", f"Fits were ranked by {models.criterion(run.selection)}.")
    one_class = "" if (table["classes"] == 1).any() else "Add a model with one class."
    yield Item("11", "Number of models fitted", f"{models.scope(run)}.", one_class)


def _results(run: Run) -> Iterator[Item]:
    fit, compared = run.fit, run.selection is not None and run.tried["classes"].nunique() > 1
    if compared:
        yield Item("12", "Class sizes of each model", "Shown for the recommended model, and in the CSV table for all.")
    else:
        yield Item(
            "12", "Class sizes of each model", "Given for the final model.", "Add those of any other that you tried."
        )
    yield Item("13", "Entropy", f"{fit.entropy:.2f}." if fit.classes > 1 else f"It does not apply to {classes(1)}.")
    yield Item("14a", "Plot of the final curves", "Figure 1.")
    if compared:
        yield Item("14b", "Plots of the other models", "Drawn for each number of classes of the recommended model.")
    else:
        yield Item("14b", "Plots of the other models", author="Add those of any other that you tried.")
    if run.subject_level:
        yield Item("14c", "Plot of individuals by class", "Among the diagnostics.")
    else:
        yield Item("14c", "Plot of individuals by class", "Left out, as subject-level content.", "Add it, if you may.")
    yield Item("15", "The final model in numbers", "In the tables of estimates.")
    yield Item("16", "Code", "The script is at the end of this report.", "Publish it with the paper.")
