"""A draft of the methods paragraph, from what was run."""

from collections.abc import Iterator

from trajmix import __version__
from trajmix.report import describe
from trajmix.report.blocks import Block, Text
from trajmix.report.run import Run
from trajmix.report.sections import data, models
from trajmix.report.words import classes, listed
from trajmix.selection.null_check import NullCheck
from trajmix.selection.stability import Stability


def methods(run: Run) -> Iterator[Block]:
    yield Text("A draft, built from this run. Add the study's design, the units, and your reasons.", "small")
    for paragraph in (_analysis(run), _model(run), _checks(run)):
        yield Text(" ".join(paragraph), "draft")


def _analysis(run: Run) -> Iterator[str]:
    fit, model = run.fit, run.fit.model
    names = listed(visits.name for visits in run.outcomes)
    method = f"maximum {'pseudo-' * run.is_weighted}likelihood"
    yield f"We modelled trajectories of {names} as a mixture, by {method}, with trajmix {__version__}."
    yield from map(data.overview, run.outcomes)
    if len(fit.excluded):
        reasons = fit.excluded.value_counts()
        yield f"Subjects were left out if {listed((f'{why} (n = {count:,})' for why, count in reasons.items()), 'or')}."
    if run.has_dropout_model:
        yield "All available visits were used."
        yield "Dropout could depend on the class, and other gaps were assumed to be missing at random."
    elif not all(map(data.is_complete, run.outcomes)):
        yield "All available visits were used, assuming that the others were missing at random given the model."
    roles = {"sampling weights": model.weights, "frequencies": model.frequency, "clusters": model.cluster}
    if given := [f"{role} ({name})" for role, name in (roles | {"known classes": model.known_class}).items() if name]:
        yield f"The analysis took account of {listed(given)}."
    if run.selection is not None:
        table = run.tried
        yield (
            f"We made {models.scope(run)}, over {_some(table['curve'].nunique(), 'shape')} of curve "
            f"({listed(table['curve'].unique())}) and {_some(table['structure'].nunique(), 'structure')} of variation "
            f"within classes. We chose by {models.criterion(run.selection)}, and set degenerate solutions aside."
        )


def _some(count: int, noun: str) -> str:
    return f"one {noun}" if count == 1 else f"{count} {noun}s"


def _model(run: Run) -> Iterator[str]:
    fit = run.fit
    yield f"The final model had {classes(fit.classes)}."
    yield from (describe.specification(visits.model, fit) for visits in run.outcomes)
    if fit.classes > 1:
        if fit.model.membership != "1":
            yield f"Class membership was a multinomial logit in {fit.model.membership}, estimated with the classes."
        yield describe.search(fit)
    kind = (
        "robust (sandwich) standard errors" if fit.se == "robust" else "standard errors from the observed information"
    )
    yield f"Confidence intervals used {kind}."


def _checks(run: Run) -> Iterator[str]:
    if run.covariance is not None:
        yield "We compared the correlations and variances of the residuals with those that the model implied."
    if run.fit.classes > 1:
        yield "Subjects were assigned to their most probable class."
        yield "We judged the classification by its entropy and average posterior probabilities."
    if len(run.tests) and run.tests["vlmr_p"].notna().any():
        drawn = run.bootstrap > 0 and run.tests["bootstrap_p"].notna().any()
        also = f" and a parametric bootstrap likelihood ratio test (up to {run.bootstrap:,} draws)" * bool(drawn)
        yield f"Adjacent numbers of classes were also compared by the Vuong-Lo-Mendell-Rubin test{also}."
    if isinstance(run.resampled, Stability):
        yield f"We assessed the stability of the classes by refitting to {run.resampled.draws:,} bootstrap samples."
    if isinstance(run.null, NullCheck):
        yield f"We repeated the search on {run.null_check:,} data sets simulated with no classes."
    if run.include:
        steps = "; ".join(result.title[:1].lower() + result.title[1:] for result in run.include)
        yield f"With the classes held fixed, we then analysed {steps}."
