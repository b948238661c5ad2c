"""`trajmix analyze` and `trajmix demo`: from data to a folder with a report."""

import re
import shlex
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from trajmix.cli.after import NOTHING_AFTER, AfterOptions
from trajmix.cli.console import note, print_table, say
from trajmix.cli.input import DATA, INFERRED, Input, outcome_columns, split_list
from trajmix.cli.options import PLAIN_MODEL, ModelOptions, Output, Search
from trajmix.cli.spelling import as_options
from trajmix.errors import TrajmixError

if TYPE_CHECKING:
    import pandas as pd

    from trajmix.report.folder import Folder
    from trajmix.report.run import Origin, Run

Checks = Parameter(group=Group("Slower checks (off unless given a number of draws)", sort_key=5.2), show_default=False)
Choice = Parameter(group=Group("Choosing the model", sort_key=1.5))
WIDTH = 80
DEMO_TITLE = "Severity of illness in the NIMH schizophrenia trial"
DEMO_CREDIT = (
    "Data: the NIMH Schizophrenia Collaborative Study, as published by Hedeker and Gibbons, from the R package lme4 "
    "(GPL, version 2 or later). imps79 is the severity of illness from 1 to 7, time is in weeks, and drug is 1 for an "
    "active drug and 0 for placebo."
)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to search, what to check, and what to write."""

    curve: Annotated[tuple[str, ...], Choice, Parameter(metavar="TERMS", show_default=False)] = ()
    """The terms of each class's curve, as in "1 + year". Repeat it to compare several. By default, all that the
    visits can support."""
    classes: Annotated[str | None, Choice] = None
    """The numbers of classes to try, as in 3 or 1-6. By default from 1 up, until more do not help."""
    criterion: Annotated[Literal["default", "bic", "abic", "aic", "aicc", "caic", "hq", "icl"], Choice] = "default"
    """What ranks the fits. The default is a form of BIC that is less apt to miss a class."""
    min_share: Annotated[float | None, Choice] = None
    """Recommend no fit with a class smaller than this share, such as 0.05."""
    exhaustive: Annotated[bool, Choice, Parameter(show_default=False)] = False
    """Fit every candidate, not only those near the leaders."""
    seed: Annotated[int, Search] = 0
    """The seed for the starting points and the checks."""
    se: Annotated[Literal["robust", "observed"], Search] = "robust"
    """The kind of standard errors."""
    bootstrap: Annotated[int, Checks] = 0
    """The bootstrap test of the number of classes; 199 draws are usual."""
    stability: Annotated[int, Checks] = 0
    """Refit to resampled subjects, to see whether the classes recur; 100 are usual."""
    null_check: Annotated[int, Checks] = 0
    """Repeat the whole search on data that have no classes; 19 are usual."""
    title: Annotated[str | None, Output] = None
    """The report's heading."""
    figures: Annotated[str, Output, Parameter(metavar="FORMATS")] = "png"
    """The formats of the figures besides SVG, as in png,pdf. Give svg for no other."""
    no_subject_level: Annotated[bool, Output, Parameter(show_default=False)] = False
    """Write no ids, individual trajectories or assignments."""

    def for_select(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("criterion", "min_share", "exhaustive", "seed", "se")}
        return plain | {"curve": list(self.curve) or None, "classes": _class_counts(self.classes)}

    def for_report(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("bootstrap", "stability", "null_check", "title")}
        return plain | {"figures": split_list(self.figures.lower()), "subject_level": not self.no_subject_level}


USUAL = Settings()


def analyze(
    file: Path,
    /,
    *,
    outcome: Annotated[str, Parameter(group=DATA)],
    data: Input = INFERRED,
    settings: Settings = USUAL,
    options: ModelOptions = PLAIN_MODEL,
    after: AfterOptions = NOTHING_AFTER,
    jobs: Annotated[int | None, Search] = None,
    scheduler: Annotated[str | None, Search] = None,
    out: Annotated[Path, Output] = Path("trajmix-report"),
) -> None:
    """Choose a model for a data file, and write a report.

    It searches curves, correlation structures and numbers of classes together, and takes the family that suits the
    outcome. An option such as --correlation or --family fixes that part of the search, whatever its default.

    ```
    trajmix analyze visits.csv --id id --time year --outcome sbp --out results
    ```

    From an SPSS file with the columns sbp_0, sbp_3, ..., relating the classes to other variables:

    ```
    trajmix analyze cohort.sav --id id --wide "sbp_*" --outcome sbp \\
        --predictors "sex + age" --distal-survival years,died --out results
    ```

    Parameters
    ----------
    file
        CSV or other text, Excel, SPSS, Stata, SAS or Parquet.
    outcome
        The column that is measured repeatedly, or a transform of it such as "log(crp)".
    jobs
        The most cores to use; all unless given. Results do not depend on it.
    scheduler
        The address of a Dask scheduler, to use in place of this machine's cores.
    out
        The folder for report.html, the tables and the figures. An earlier run's files there are replaced.
    """
    from trajmix.report.run import Origin

    if "~" in outcome:
        raise TrajmixError(f'--outcome takes a column, not the formula "{outcome}". Give the terms to --curve.')
    folder, measured = _checked(settings, out, [file]), outcome_columns(outcome)
    columns = list(dict.fromkeys([*measured, *_curve_columns(settings), *options.columns(), *after.columns()]))
    columns = [name for name in columns if name not in (data.id_name, data.time_name)]
    model = {"outcome": outcome, "id": data.id_name, "time": data.time_name, **options.given()}
    frame = data.read(file, columns, outcome=measured[0])
    groups = (data, INFERRED), (settings, USUAL), (options, PLAIN_MODEL), (after, NOTHING_AFTER)
    changed = {name: value for group in groups for name, value in _changed(*group).items()}
    path = f"./{file}" if str(file).startswith("-") else str(file)
    command = _command(["analyze", path], {"outcome": outcome, **changed, "out": out})
    usual = INFERRED.arguments(None, None) | {"id": None, "time": None}
    reading = {name: value for name, value in data.arguments(columns, measured[0]).items() if value != usual[name]}
    origin = Origin("read", str(file), reading, command, frame.attrs["account"])
    _run(frame, model | {"n_jobs": jobs, "scheduler": scheduler}, settings, after, origin, folder)


def demo(*, out: Path = Path("trajmix-demo"), jobs: int | None = None) -> None:
    """Analyse the bundled schizophrenia trial, to see what a report is like.

    Parameters
    ----------
    out
        The folder for report.html, the tables and the figures.
    jobs
        The most cores to use; all unless given.
    """
    from trajmix.datasets import schizophrenia
    from trajmix.report.run import Origin

    settings = Settings(title=DEMO_TITLE)
    folder = _checked(settings, out, [])
    note(textwrap.fill(DEMO_CREDIT, WIDTH))
    origin = Origin("datasets.schizophrenia", None, {}, _command(["demo"], {"out": out}), credit=DEMO_CREDIT)
    model = {"outcome": "imps79", "id": "id", "time": "time", "n_jobs": jobs}
    _run(schizophrenia(), model, settings, AfterOptions(predictors="drug"), origin, folder)


def _checked(settings: Settings, out: Path, inputs: Sequence[Path]) -> "Folder":
    """Refuse now what would otherwise be refused after the search."""
    from trajmix.report.document import MAIN_FILES, check_options
    from trajmix.report.folder import Folder

    counts = settings.for_select()["classes"]
    if settings.null_check and counts and 1 not in counts:
        raise TrajmixError("--null-check compares with one class. Include 1 in --classes.")
    check_options(settings.for_report())
    folder = Folder(out.expanduser(), inputs)
    folder.check(MAIN_FILES)
    return folder


def _run(
    frame: "pd.DataFrame",
    model: Mapping[str, Any],
    settings: Settings,
    after: AfterOptions,
    origin: "Origin",
    folder: "Folder",
) -> None:
    from trajmix.report.document import write_folder
    from trajmix.report.run import Refusal, Run
    from trajmix.selection.select import select

    _require_constant(frame, model["id"], after.columns())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The search was interrupted")  # the summary and the report say so
        selection = select(frame, **model, **settings.for_select())
    fit, results, notes, refused = selection.best, [], [], []
    if fit.classes > 1:
        try:
            fit = after.relabel(fit)
        except TrajmixError as error:
            refused.append(Refusal("The classes' names, order and reference were not used.", str(error)))
        for step in after.analyses(fit, frame):
            try:
                results.append(step.run())
            except TrajmixError as error:
                refused.append(Refusal(f"{step.name} was left out.", str(error)))
    elif after != NOTHING_AFTER:
        notes = ["With one class there is nothing to name or to compare, so the options about classes were not used."]
    run = Run(fit, selection, results, origin=origin, notes=notes, refused=refused, **settings.for_report())
    interrupted = selection.interrupted or not run.make_checks()
    run = run.cut_short() if interrupted else run
    _print_summary(run)
    say(f"\nReport, with its tables and figures: {write_folder(run, folder)}")
    if interrupted:
        raise KeyboardInterrupt
    if run.refusals:
        raise TrajmixError("\n".join([*map(" ".join, run.refusals), "The rest of the report was written."]))


def _require_constant(frame: "pd.DataFrame", id: str, columns: Sequence[str]) -> None:
    import pandas as pd

    from trajmix.data.panel import subject_rows
    from trajmix.model.auxiliary import CHANGES

    subject, ids = pd.factorize(frame[id])
    for name in columns:
        subject_rows(frame[name], subject, pd.Index(ids), CHANGES)


def _print_summary(run: "Run") -> None:
    """Within 80 columns."""
    from trajmix.report.sections.finding import class_lines, headline
    from trajmix.report.selection_data import recommended

    assert run.selection is not None
    reasons = [run.safe(reason) for reason in run.selection.reasons if reason not in run.selection.warnings]
    for paragraphs in [headline(run), *class_lines(run)], reasons, [f"Warning: {text}" for text in run.warnings]:
        for paragraph in paragraphs:
            text = as_options(paragraph)
            say(textwrap.fill(text, WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False))
        if paragraphs:
            say()
    chosen = run.selection.exploration.plan.rule.criterion
    criteria = {"score" if chosen == "default" else chosen.upper(): ".1f", "BIC": ".1f"}
    table = recommended(run.tried).rename(columns={"smallest_class": "smallest", "bic": "BIC", chosen: chosen.upper()})
    table["entropy"] = table["entropy"].where(table["classes"] > 1)
    formats = {"loglik": ".1f", **criteria, "entropy": ".2f", "smallest": ".1%"}
    table = table[["classes", *formats]].assign(**{"": table["recommended"].map({True: "<", False: ""})})
    print_table(table, "The recommended model by number of classes", formats=formats)


def _curve_columns(settings: Settings) -> list[str]:
    from trajmix.data.formula import columns_of

    return [name for terms in settings.curve for name in columns_of(terms)]


def _class_counts(text: str | None) -> list[int] | None:
    if text is None:
        return None
    ranges = [re.fullmatch(r"([0-9]{1,3})(?:\s*[-:]\s*([0-9]{1,3}))?", item) for item in split_list(text)]
    spans = [range(int(found[1]), int(found[2] or found[1]) + 1) if found else () for found in ranges]
    if not spans or not all(spans):
        raise TrajmixError(f'--classes cannot be "{text}". Give a number, a range or a list: 3, 1-6 or 1,2,4.')
    return [count for span in spans for count in span]


def _changed(given: Any, usual: Any) -> dict[str, Any]:
    return {name: value for name, value in asdict(given).items() if value != getattr(usual, name)}


def _command(start: Sequence[str], options: Mapping[str, Any]) -> str:
    """For a POSIX shell."""
    return shlex.join(["trajmix", *start, *(word for name, value in options.items() for word in _words(name, value))])


def _words(name: str, value: Any) -> Iterator[str]:
    option = "--" + name.replace("_", "-")
    if value is True:
        yield option
        return
    for text in map(str, value if isinstance(value, tuple) else [value]):
        yield from [f"{option}={text}"] if text.startswith("-") else [option, text]
