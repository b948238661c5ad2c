"""Does the reported fit describe the data, and was it found reliably?"""

from collections.abc import Iterator
from functools import partial

from trajmix.report import check_plots, columns, curve_plots, describe, fit_data
from trajmix.report.blocks import Block, Picture, Table, Text
from trajmix.report.run import Run
from trajmix.report.sections.data import suffix
from trajmix.report.visits import Visits
from trajmix.report.words import percent
from trajmix.selection.null_check import NullCheck
from trajmix.selection.stability import Stability

CHECKED = 4  # outcomes


def checks(run: Run) -> Iterator[Block]:
    yield Text("The curves", "heading")
    for visits in run.outcomes[:CHECKED]:
        yield from _curves(run, visits)
    if run.covariance is not None:
        yield Text("The variation within classes", "heading")
        yield Text(run.covariance.message)
        for visits in run.outcomes[:CHECKED]:
            yield from _spread(run, visits)
    if run.fit.classes > 1:
        yield Text("The search for the best solution", "heading")
        yield from _search(run)
    if realness := list(_realness(run)):
        yield Text("Are the classes real?", "heading")
        yield from realness


def _curves(run: Run, visits: Visits) -> Iterator[Block]:
    fit, outcome, name = run.fit, visits.model.outcome, visits.name
    if run.subject_level:
        shifted = "Lines are shifted a little, so that equal values can be told apart."
        treated = "Each is averaged in intervals of time." if visits.flickers else shifted
        yield Picture(
            f"individuals{suffix(run, visits)}",
            f"Individual trajectories of {name}" + ", by assigned class" * (fit.classes > 1),
            "Each thin line is a subject; large classes are sampled at random."
            + " The thick line is the fitted mean." * (None in visits.observed)
            + f" {treated}" * visits.has_few_values,
            partial(curve_plots.individuals, fit, outcome=outcome),
        )
    yield Picture(
        f"residuals{suffix(run, visits)}",
        f"Mean residuals of {name}",
        "With two standard errors either side. They should scatter about zero. A pattern suggests that the curves have "
        "the wrong shape or, at late times, that those who stayed differ from those who left."
        + " Categories are scored 1, 2, 3 and so on."
        * (None not in visits.observed),
        partial(check_plots.residuals, fit, outcome=outcome),
    )


def _spread(run: Run, visits: Visits) -> Iterator[Block]:
    fit, outcome, name = run.fit, visits.model.outcome, visits.name
    if len(fit_data.correlation(fit, outcome=outcome)):
        yield Picture(
            f"correlation{suffix(run, visits)}",
            f"Correlation between a subject's residuals of {name}",
            "Over all classes. Points that lie well above the line are correlation that the model has missed, which is "
            "what creates false classes. Hollow points rest on fewer than 30 pairs of visits.",
            partial(check_plots.correlation, fit, outcome=outcome),
        )
    if visits.model.distribution.name == "gaussian":
        yield Picture(
            f"normality{suffix(run, visits)}",
            f"Normality of {name} within classes",
            "The points should follow the line. A bend means skewness, a floor or a ceiling, any of which can pose as "
            "an extra class.",
            partial(check_plots.normality, fit, outcome=outcome),
        )


def _search(run: Run) -> Iterator[Block]:
    search = run.fit.search
    yield Text(
        f"A mixture's likelihood can have several peaks, and one start may miss the highest. {describe.search(run.fit)}"
    )
    yield Picture(
        "starts",
        "Where the starts ended",
        "The longer the top row, the less likely it is that a better solution was missed. In a large study, starts are "
        "compared on a subsample.",
        partial(check_plots.starts, run.fit),
        alt=f"Dot plot of the starts' log-likelihoods: {search.replications} of {search.finished} reached the best.",
    )


def _realness(run: Run) -> Iterator[Block]:
    if isinstance(resampled := run.resampled, Stability):
        table = resampled.table
        yield Text(resampled.message)
        shown = [
            columns.names("Class", table.index),
            columns.fixed("Jaccard similarity", table["jaccard"], 2),
            columns.shares("Dissolved in", table["dissolved"]),
            columns.shares("Share", table["proportion"]),
            columns.intervals(table["lower"], table["upper"], percent)._replace(heading="Middle 95% of refits"),
        ]
        note = (
            "The similarity is the overlap of a class's members in the fit and in a refit. At 0.5 or less it dissolved."
        )
        yield Table("stability", "Stability when subjects are resampled", shown, table, note)
    if isinstance(run.null, NullCheck):
        yield Text(run.null.message)
    if run.fit.classes == 1:
        return
    unrun = []
    if resampled is None:
        unrun.append("Refitting to resampled subjects (the stability option) shows whether the same classes recur.")
    if run.null is None and run.selection is not None:
        unrun.append(
            "Repeating the search on data with no classes (the null check) shows what skewness alone would yield."
        )
    if unrun:
        yield Text(
            f"{'Two slower checks were' if len(unrun) > 1 else 'One slower check was'} not run. {' '.join(unrun)}"
        )
