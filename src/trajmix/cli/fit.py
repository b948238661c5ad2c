"""`trajmix fit`: one model, one number of classes."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from trajmix.cli.after import AFTER, NOTHING_AFTER, AfterOptions, analysis_record, sheets_of
from trajmix.cli.console import note, print_json, say
from trajmix.cli.input import INFERRED, Input
from trajmix.cli.options import MODEL, PLAIN_MODEL, Design, ModelOptions, Output, Search
from trajmix.cli.spelling import respelt
from trajmix.errors import TrajmixError

if TYPE_CHECKING:
    from trajmix.model.analysis import Analysis
    from trajmix.model.fit import Fit
    from trajmix.model.imputation import Pooled


def fit(
    file: Path,
    /,
    *,
    formula: Annotated[list[str], Parameter(group=MODEL)],
    classes: Annotated[int, Parameter(group=MODEL)],
    data: Input = INFERRED,
    options: ModelOptions = PLAIN_MODEL,
    imputed: Annotated[tuple[Path, ...], Design, Parameter(metavar="FILE", show_default=False)] = (),
    imputation: Annotated[str | None, Design] = None,
    after: AfterOptions = NOTHING_AFTER,
    contrasts: Annotated[bool, Parameter(group=AFTER, show_default=False)] = False,
    bootstrap: Annotated[int | None, Parameter(group=AFTER, metavar="DRAWS")] = None,
    starts: Annotated[int | None, Search] = None,
    seed: Annotated[int, Search] = 0,
    se: Annotated[Literal["robust", "observed"], Search] = "robust",
    json: Annotated[bool, Output, Parameter(show_default=False)] = False,
    save: Annotated[Path | None, Output] = None,
    assignments: Annotated[Path | None, Output] = None,
    tables: Annotated[Path | None, Output] = None,
) -> None:
    """Fit one model with a given number of classes.

    Three quadratic curves with AR(1) errors, from one row per visit:

    ```
    trajmix fit visits.csv --id id --time year --classes 3 \\
        --formula "sbp ~ year + I(year**2)" --correlation ar1
    ```

    A growth mixture from an SPSS file with the columns sbp_0, sbp_3, ...:

    ```
    trajmix fit cohort.sav --id id --wide "sbp_*" --missing -99 --classes 2 \\
        --formula "sbp ~ time" --random "1 + time" --assignments classes.xlsx
    ```

    Parameters
    ----------
    file
        CSV or other text, Excel, SPSS, Stata, SAS or Parquet.
    formula
        The outcome and each class's curve, as in "sbp ~ year". Repeat it to give each class its own.
    classes
        The number of classes.
    imputed
        A further imputed copy of the file; repeat it for each. The estimates are pooled by Rubin's rules.
    imputation
        Instead, the column that numbers the imputations, if they are stacked in the one file.
    contrasts
        Test the differences between the classes' parameters.
    bootstrap
        Add percentile intervals from this many resamples.
    starts
        The number of starting points. By default the search decides.
    seed
        The seed for the starting points.
    se
        The kind of standard errors.
    json
        Print the result as one JSON object.
    save
        Save the model as JSON, for `trajmix predict`.
    assignments
        Write each subject's class and probabilities, as .csv, .tsv or .xlsx.
    tables
        Write the estimates, and those of every analysis after the classes, to an .xlsx workbook.
    """
    from trajmix.data.write import check_outputs, table_suffix, write_table, write_workbook
    from trajmix.model.tables import assignment_table

    check_outputs([save, assignments, tables], inputs=[file, *imputed])
    if tables is not None and tables.suffix.lower() != ".xlsx":
        raise TrajmixError(f'--tables writes several tables, so "{tables}" must end in .xlsx.')
    pooling = bool(imputed or imputation)
    if pooling and (save or contrasts or bootstrap is not None):
        raise TrajmixError("--save, --contrasts and --bootstrap need a single fit. Run them on one imputation.")
    if assignments is not None:
        table_suffix(assignments)
    model = options.model(formula, id=data.id_name, time=data.time_name)
    columns = list(dict.fromkeys([*options.columns(formula), *after.columns()]))
    result: Fit | Pooled
    steps: list[Callable[[], Analysis]] = []
    if pooling:
        from trajmix.model.imputation import fit_imputed

        sets = _read_imputed([file, *imputed], imputation, data, columns)
        result = after.relabel(
            fit_imputed(model, sets, classes, imputation=imputation, seed=seed, starts=starts, se=se)
        )
        record, frame = partial(pooled_record, result), None
    else:
        frame = data.read(file, columns, outcome=columns[0])
        result = after.relabel(model.fit(frame, classes=classes, seed=seed, starts=starts, se=se))
        record = partial(fit_record, result)
        if save is not None:
            result.save(save)
        steps += [result.contrasts] if contrasts else []
        steps += [] if bootstrap is None else [partial(result.bootstrap, bootstrap, seed=seed)]
    if assignments is not None:  # before the analyses, so that a refusal among them does not cost the fit
        write_table(assignment_table(result.posterior, result.assignments), assignments)
    analyses = [step.run() for step in after.analyses(result, frame)] + [step() for step in steps]
    if tables is not None:
        write_workbook({"parameters": result.parameters} | sheets_of(analyses), tables)
    if json:
        print_json(record() | ({"analyses": list(map(analysis_record, analyses))} if analyses else {}))
    else:
        say("\n\n".join(str(respelt(one.summary())) for one in (result, *analyses)))


def _read_imputed(files: list[Path], imputation: str | None, data: Input, columns: list[str]) -> object:
    from trajmix.data.account import ACCOUNT
    from trajmix.data.read import read

    if imputation is None:
        return [data.read(file, columns, outcome=columns[0]) for file in files]
    if len(files) > 1:
        raise TrajmixError("Give the imputations either as files with --imputed, or stacked with --imputation.")
    stacked = read(files[0], **replace(data, duplicates="keep").arguments([*columns, imputation], columns[0]))
    note(re.sub(r"\n *Kept .* with a repeated subject and time.*", "", stacked.attrs[ACCOUNT]))
    note(f'  These counts are over all values of "{imputation}". A set numbered 0 is left out if it has gaps.')
    if data.duplicates != "keep" and stacked.duplicated([imputation, data.id_name, data.time_name]).any():
        raise TrajmixError(
            "An imputation has two rows for one subject and time. Settle them, or use --duplicates keep."
        )
    return stacked


def pooled_record(result: "Pooled") -> dict[str, Any]:
    """As `fit_record`, with the mean of the imputations' fit statistics."""
    each = [fit_record(one) for one in result.fits]
    return each[0] | {
        "loglik": sum(one["loglik"] for one in each) / len(each),
        "criteria": {name: sum(one["criteria"][name] for one in each) / len(each) for name in each[0]["criteria"]},
        **{name: getattr(result, name) for name in ("proportions", "coefficients", "assignments", "imputations")},
        "warnings": list(dict.fromkeys([*result.notes, *(text for one in each for text in one["warnings"])])),
    }


def fit_record(result: "Fit") -> dict[str, Any]:
    """What `--json` prints. Ids are text, since many JSON readers round long numbers."""
    sizes = ("loglik", "n_parameters", "n_subjects", "n_observations", "classes")
    return {
        **{name: getattr(result, name) for name in sizes},
        "criteria": {name: getattr(result, name) for name in ("aic", "bic", "abic", "entropy")},
        "proportions": result.proportions,
        "coefficients": result.coefficients,
        "warnings": [str(warning) for warning in result.warnings],
        "ids": result.assignments.index.astype("str"),
        "assignments": result.assignments,
    }
