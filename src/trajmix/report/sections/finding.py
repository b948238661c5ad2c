"""The opening: what was found, its picture, and what to doubt."""

from collections.abc import Iterator
from functools import partial

from trajmix.data.frames import counted
from trajmix.report import curve_plots, describe
from trajmix.report.blocks import Block, Items, Picture, Text
from trajmix.report.run import Run
from trajmix.report.words import class_name, classes, listed, percent

CLEAR, FAIR = 0.8, 0.6  # entropy
SURE = 0.8  # a posterior probability
DESCRIBED = 3  # outcomes


def finding(run: Run) -> Iterator[Block]:
    yield Text(headline(run), "lead")
    yield Items(lines := class_lines(run))
    yield Picture(
        "trajectories",
        "Mean trajectory of each class" if run.fit.classes > 1 else "Mean trajectory",
        _caption(run),
        partial(curve_plots.trajectories, run.fit),
        alt=f"Line chart. {' '.join(lines)}",
    )
    if warnings := [*run.warnings, *(f"{consequence} {run.safe(cause)}" for consequence, cause in run.refusals)]:
        yield Items(warnings, "warnings")
    yield Text(" ".join(_context(run)))
    if run.origin and run.origin.credit:
        yield Text(run.origin.credit, "small")


def headline(run: Run) -> str:
    fit = run.fit
    what = f"{listed(one.name for one in run.outcomes)} in {counted(fit.n_subjects, 'subject')}"
    if fit.degenerate:
        return (
            f"A model with {classes(fit.classes)} gave no proper solution for {what}. Do not interpret its estimates."
        )
    if run.selection is None or run.tried["classes"].nunique() == 1:
        return f"A model with {classes(fit.classes)} was fitted to {what}. This report compares no other number."
    if fit.classes == 1:
        return f"There is no good evidence of distinct classes in the course of {what}: one population describes them."
    return f"Of the models compared, one with {classes(fit.classes)} best describes the course of {what}."


def class_lines(run: Run) -> list[str]:
    fit, told = run.fit, []
    for visits in run.outcomes[:DESCRIBED]:
        name = visits.event
        noun = "the probability of " if visits.is_probability else "mean "
        told.append([f"{noun * (None in visits.observed)}{name} {course}" for course in describe.courses(fit, visits)])
    stories = ["; ".join(parts) for parts in zip(*told, strict=True)]
    if fit.classes == 1:
        return [f"Over all subjects, {stories[0]}."]
    shares = zip(fit.mixture.labels, fit.proportions, stories, strict=True)
    whole = "the weighted sample" if run.is_weighted else "subjects"
    return [f"{class_name(label)}, {percent(share)} of {whole}: {story}." for label, share, story in shares]


def _caption(run: Run) -> str:
    several = run.fit.classes > 1
    pooled = "" if all(visits.at_waves for visits in run.outcomes) else " in intervals of time"
    weighted = ", with each subject weighted by their probability of belonging to the class" * several
    parts = [
        "Lines are fitted means and bands are pointwise 95% confidence intervals for them, not the spread of subjects.",
        f"Markers are observed means{pooled}{weighted}; hollow ones rest on fewer than ten subjects.",
        "A line is drawn only over the times at which its subjects were seen, and interpolates between markers.",
    ]
    if run.is_weighted:
        parts.append("Lines, markers and shares use the sampling weights.")
    if any(visits.has_covariates for visits in run.outcomes):
        parts.append("Lines and markers are both adjusted to the covariates of a typical subject.")
    if any(visits.model.method in ("GMM", "CPMM") and visits.stayed < 0.8 for visits in run.outcomes):
        parts.append("Markers describe those who were still seen, so dropout can part them from a correct line.")
    if run.has_dropout_model:
        parts.append("The dropout panel shows the probability that a visit is a subject's last.")
    return " ".join(filter(None, parts))


def _context(run: Run) -> Iterator[str]:
    fit, selection, model = run.fit, run.selection, run.outcomes[0].model
    if len(run.outcomes) == 1:
        yield f"The model {describe.dependence(model)}."
    if selection is not None and (usual := selection.lcta) is not None and selection.lcta_key != selection.key:
        assert selection.lcta_key is not None
        if not selection.exploration.plan.candidates[selection.key.candidate].independent:
            count = "at least " * selection.exploration.at_edge(selection.lcta_key) + classes(usual.classes)
            also = "also " * (count == classes(fit.classes))
            yield f"The common practice, which treats measurements as independent, would {also}have given {count}."
    if fit.classes == 1:
        yield "Subjects can still differ a great deal, by degree; and a small or subtle class could have been missed."
        return
    sure = fit.sample.copies @ (fit.probabilities.max(axis=1) >= SURE) / fit.n_subjects
    verdict = "are well separated" if fit.entropy >= CLEAR else "overlap" if fit.entropy >= FAIR else "overlap heavily"
    yield (
        f"The classes {verdict} (entropy {fit.entropy:.2f}): {percent(sure)} of subjects can be placed in one with a "
        f"probability of {SURE} or more."
    )
    yield "Classes are a summary of how subjects vary. They do not prove that there are distinct kinds of subject."
