"""`tm.report`: from a result to a page, or to a folder with all that a paper needs."""

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from trajmix.arguments import require_choice, require_count
from trajmix.data.frames import counted
from trajmix.data.write import PathLike, check_outputs, write_table, write_text
from trajmix.errors import TrajmixError
from trajmix.model.analysis import Analysis
from trajmix.model.fit import Fit
from trajmix.model.tables import assignment_table
from trajmix.report import describe, style
from trajmix.report.blocks import Document, Section
from trajmix.report.folder import Folder
from trajmix.report.page import to_html
from trajmix.report.run import Run
from trajmix.report.script import script
from trajmix.report.sections import after, checklist, checks, data, estimates, finding, methods, models, reproduce
from trajmix.report.typeset import to_latex, write_word
from trajmix.report.words import listed
from trajmix.selection.selection import Selection

PAGE, ASSIGNMENTS = "report.html", "assignments.csv"
# What can be checked before the work. The names of the other tables and figures depend on its result.
MAIN_FILES = (
    *(PAGE, ASSIGNMENTS, "model.json", "reproduce.py", "tables.tex", "tables.docx"),
    *("tables/coefficients.csv", "figures/trajectories.svg"),
)
SECTIONS = {
    "finding": ("What was found", finding.finding),
    "data": ("The data", data.data),
    "models": ("The models tried", models.models),
    "reasons": ("Why this model", models.reasons),
    "independence": ("If independence had been assumed", models.independence),
    "estimates": ("Estimates", estimates.estimates),
    "classification": ("Quality of the classification", estimates.classification),
    "diagnostics": ("Diagnostics", checks.checks),
    "after": ("Predictors and later outcomes", after.after),
    "methods": ("Methods paragraph", methods.methods),
    "checklist": ("Reporting checklist", checklist.checklist),
    "reproduce": ("Reproducing this report", reproduce.reproduce),
}


def report(
    result: Selection | Fit,
    path: PathLike = PAGE,
    *,
    fit: Fit | None = None,
    include: Analysis | Sequence[Analysis] = (),
    bootstrap: int = 0,
    stability: int = 0,
    null_check: int = 0,
    subject_level: bool = True,
    title: str | None = None,
    figures: Sequence[str] = ("png",),
) -> Path:
    """Write a report that works offline, on a phone and in print, and return the path of its page.

    Args:
        result: What `tm.select` returned, or one fit.
        path: A name that ends in .html for the page alone. Or a folder, which also gets the tables (CSV, LaTeX and,
            with the `word` extra, Word), the figures, the assignments, the saved model and a script.
        fit: The selection's recommended fit after `relabel`, to report the classes under your own names.
        include: Results of `fit.baseline`, `fit.predictors` and `fit.distal`.
        bootstrap: The most draws for the bootstrap test of the number of classes, such as 199.
        stability: How many resamples of the subjects to refit, such as 100.
        null_check: On how many data sets without classes to repeat the search, such as 19.
        subject_level: False leaves out ids, individual trajectories and the assignments.
        title: The page's heading.
        figures: The formats of a folder's figures besides SVG: "png", "pdf", both or neither.
    """
    selection, fit = _reported(result, fit)
    included = (include,) if isinstance(include, Analysis) else tuple(include)
    formats = (figures,) if isinstance(figures, str) else tuple(figures)
    run = Run(fit, selection, included, bootstrap, stability, null_check, subject_level, title, formats)
    _check(run)
    target = Path(path).expanduser()
    if target.suffix.lower() in (".html", ".htm"):
        check_outputs([target], inputs=[])
        write_text(target, to_html(compose(run)))
        return target
    if target.suffix and not target.is_dir() and not os.fspath(path).endswith(("/", os.sep)):
        raise TrajmixError(f'A report cannot be written as "{path}". End the name in .html, or in / for a folder.')
    return write_folder(run, Folder(target))


def _reported(result: Selection | Fit, fit: Fit | None) -> tuple[Selection | None, Fit]:
    if not isinstance(result, Selection | Fit):
        raise TrajmixError(f"A report is of the result of tm.select or of a fit, not of a {type(result).__name__}.")
    own = result if isinstance(result, Fit) else result.best
    if fit is not None and not (isinstance(fit, Fit) and np.array_equal(fit.mixture.theta, own.mixture.theta)):
        raise TrajmixError(
            "fit= takes the recommended fit, relabelled. For another fit, call tm.report(that_fit, path)."
        )
    return result if isinstance(result, Selection) else None, fit or own


def check_options(options: Mapping[str, Any]) -> None:
    """Those that need no result."""
    for name in ("bootstrap", "stability", "null_check"):
        require_count(name, options[name], 0)
    for suffix in options["figures"]:
        require_choice("figures", suffix, tuple(style.FORMATS))


def _check(run: Run) -> None:
    check_options(vars(run))
    if run.selection is None and (run.bootstrap or run.null_check):
        raise TrajmixError("The bootstrap test and the null check compare fits. Report the result of tm.select.")
    for result in run.include:
        if not isinstance(result, Analysis):
            raise TrajmixError("include takes results of fit.baseline, fit.predictors and fit.distal.")
        if tuple(getattr(result, "labels", run.fit.mixture.labels)) != run.fit.mixture.labels:
            raise TrajmixError(
                f'"{result.title}" has other classes than the reported fit. Compute it from that fit, and pass a '
                "relabelled fit as fit=."
            )


def compose(run: Run) -> Document:
    fit, names = run.fit, listed(visits.name for visits in run.outcomes)
    sections = [Section(anchor, title, list(blocks(run))) for anchor, (title, blocks) in SECTIONS.items()]
    sizes = f"{counted(fit.n_subjects, 'subject')}, {counted(fit.n_observations, 'observation')}"
    kinds = listed(dict.fromkeys(describe.METHODS[visits.model.method] for visits in run.outcomes))
    subtitle = f"{sizes} \N{MIDDLE DOT} {kinds}" if fit.classes > 1 else sizes
    return Document(run.title or f"Trajectories of {names}", subtitle, [one for one in sections if one.blocks])


def write_folder(run: Run, folder: Folder) -> Path:
    """Returns the path of the page."""
    folder.check(MAIN_FILES)
    document = compose(run)
    with folder.replacing() as staged:
        write_text(staged / PAGE, to_html(document))
        write_text(staged / "reproduce.py", script(run))
        run.fit.save(staged / "model.json")
        if run.subject_level:
            write_table(assignment_table(run.fit.posterior, run.fit.assignments), staged / ASSIGNMENTS)
        _write_tables(document, staged)
        _write_figures(document, staged / "figures", run.figures)
    return folder.path / PAGE


def _write_tables(document: Document, folder: Path) -> None:
    for table in document.tables:
        for name, frame in table.frames.items():
            write_table(frame, folder / "tables" / f"{name}.csv")
    for_paper = [table for table in document.tables if table.name != "models"]  # hundreds of rows suit only a CSV file
    write_text(folder / "tables.tex", to_latex(for_paper))
    if find_spec("docx") is not None:
        write_word(for_paper, folder / "tables.docx")


def _write_figures(document: Document, folder: Path, formats: Sequence[str]) -> None:
    folder.mkdir()
    for picture in document.pictures:
        (folder / f"{picture.name}.svg").write_bytes(picture.svg)
        for suffix in set(formats) - {"svg"}:
            style.save(picture.figure, folder / f"{picture.name}.{suffix}")
