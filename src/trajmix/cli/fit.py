"""`trajmix fit`: one model, one number of classes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from trajmix.cli.console import print_json, say
from trajmix.cli.input import INFERRED, Input
from trajmix.cli.options import MODEL, PLAIN_MODEL, ModelOptions, Output, Search

if TYPE_CHECKING:
    import pandas as pd

    from trajmix.model.fit import Fit


def fit(
    file: Path,
    /,
    *,
    formula: Annotated[list[str], Parameter(group=MODEL)],
    classes: Annotated[int, Parameter(group=MODEL)],
    data: Input = INFERRED,
    options: ModelOptions = PLAIN_MODEL,
    starts: Annotated[int | None, Search] = None,
    seed: Annotated[int, Search] = 0,
    se: Annotated[Literal["robust", "observed"], Search] = "robust",
    json: Annotated[bool, Output, Parameter(show_default=False)] = False,
    save: Annotated[Path | None, Output] = None,
    assignments: Annotated[Path | None, Output] = None,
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
    """
    from trajmix.data.write import check_outputs, table_suffix, write_table

    check_outputs([save, assignments], inputs=[file])
    if assignments is not None:
        table_suffix(assignments)
    model = options.model(formula, id=data.id_name, time=data.time_name)
    columns = options.columns(formula)
    frame = data.read(file, columns, outcome=columns[0])
    result = model.fit(frame, classes=classes, seed=seed, starts=starts, se=se)
    if save is not None:
        result.save(save)
    if assignments is not None:
        write_table(assignment_table(result.posterior, result.assignments), assignments)
    if json:
        print_json(fit_record(result))
    else:
        say(result.summary())


def assignment_table(posterior: "pd.DataFrame", assignments: "pd.Series") -> "pd.DataFrame":
    """Each subject's likeliest class and the probability of every class, indexed by id."""
    table = posterior.add_prefix("probability_")
    table.insert(0, "class", assignments)
    return table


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
