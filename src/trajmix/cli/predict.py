"""`trajmix predict`: a saved model applied to new subjects."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from cyclopts import Parameter

from trajmix.cli.console import note, print_json, say
from trajmix.cli.input import DATA, INFERRED, Input, Signed, split_list
from trajmix.cli.options import Output
from trajmix.errors import TrajmixError

if TYPE_CHECKING:
    import pandas as pd

    from trajmix.model.fit import Fit


def predict(
    model: Path,
    file: Path,
    /,
    *,
    data: Input = INFERRED,
    ongoing: Annotated[bool, Parameter(group=DATA, show_default=False)] = False,
    out: Annotated[Path | None, Output] = None,
    json: Annotated[bool, Output, Parameter(show_default=False)] = False,
    forecasts: Annotated[Path | None, Output] = None,
    at: Annotated[str | None, Output, Signed, Parameter(metavar="TIMES")] = None,
    residuals: Annotated[Path | None, Output] = None,
) -> None:
    """Give new subjects their class probabilities, from a saved model.

    The table is printed as CSV. One subject with one visit will do.

    ```
    trajmix predict model.json new.csv --out classes.xlsx
    trajmix predict model.json new.csv --forecasts ahead.csv --at 10,15
    ```

    Parameters
    ----------
    model
        A file written by `trajmix fit --save`.
    file
        The new subjects, with the model's columns. --id and --time may name other columns for those two.
    ongoing
        Under a dropout model: subjects not yet seen at the final wave may still come back.
    out
        Write the table here instead, as .csv, .tsv or .xlsx.
    json
        Print the result as one JSON object.
    forecasts
        Write each subject's own trajectory with its intervals, at every row of the file, also those without an outcome.
    at
        The times for --forecasts instead, as in 0,5,10.
    residuals
        Write each visit's fitted value and residual.
    """
    from trajmix.data.write import check_outputs, csv_text, table_suffix, write_table
    from trajmix.model.saving import load

    outputs = [path for path in (out, forecasts, residuals) if path is not None]
    check_outputs(outputs, inputs=[model, file])
    for path in outputs:
        table_suffix(path)
    if at is not None and forecasts is None:
        raise TrajmixError("--at gives the times of forecasts. Name the file to write them to with --forecasts.")
    fit = load(model)
    frame = _read(fit, file, data)
    table, excluded = _classes(fit.predict_proba(frame, ongoing=ongoing))
    written = [] if out is None else [(table, out)]
    if forecasts is not None:
        written.append((fit.forecast(frame, None if at is None else split_list(at), ongoing=ongoing), forecasts))
    if residuals is not None:
        written.append((fit.residuals(frame, ongoing=ongoing), residuals))
    for own, path in written:
        write_table(own, path)
    if json:
        subjects = table.set_axis(table.index.astype("str")).rename_axis("id").reset_index()
        print_json({"n_subjects": len(table), "subjects": subjects, "excluded": excluded})
    elif out is None:
        say(csv_text(table).removesuffix("\n"))


def _read(fit: "Fit", file: Path, data: Input) -> "pd.DataFrame":
    """Under the model's own names, and with text kept as text where this file's few values look like numbers."""
    from trajmix.data.columns import DATES_IN_NO_UNIT, in_time_unit
    from trajmix.data.times import UNIT
    from trajmix.model.saving import text_columns

    model, time = fit.model, fit.model.outcomes[0].time
    needed = [
        *(name for one in model.measured for name in one.row_columns),
        *fit.mixture.encoding.membership.coding.columns,
    ]
    columns = [name for name in dict.fromkeys(needed) if name not in (model.id, time)]
    text = tuple(name for name in text_columns(fit) if name in columns)
    data = replace(data, id=data.id or model.id, time=data.time or time, categorical=(*data.categorical, *text))
    data = replace(data, time_unit=data.time_unit or cast(Any, fit.mixture.encoding.time_unit))
    # A column of known classes may or may not be there.
    frame = data.read(file, None if model.known_class else columns, outcome=model.outcomes[0].needs.outcome[0])
    if UNIT in frame.attrs and data.time_unit is None:
        raise TrajmixError(DATES_IN_NO_UNIT.format(data.time_name))
    frame = in_time_unit(frame, data.id_name, data.time_name, fit.mixture.encoding.time_unit)  # under the file's names
    return frame.rename(columns={data.id_name: model.id, data.time_name: time})


def _classes(posterior: "pd.DataFrame") -> "tuple[pd.DataFrame, dict[object, str]]":
    import pandas as pd

    from trajmix.data.frames import counted, quoted
    from trajmix.model.summary import left_out
    from trajmix.model.tables import assignment_table

    excluded, beyond = posterior.attrs.pop("excluded"), posterior.attrs.pop("extrapolated")
    for line in left_out(pd.Series(excluded, dtype=object)):
        note(line)
    if beyond:
        note(
            f"Extrapolated: {counted(len(beyond), 'subject')} ({quoted(beyond, 3)}) with times or values outside "
            "those that the model was fitted to. Check their units."
        )
    table = assignment_table(posterior, posterior.idxmax(axis=1))
    return table.assign(extrapolated=table.index.isin(beyond)), excluded
