"""How the classes relate to other variables."""

from collections.abc import Iterator
from functools import partial

from trajmix.data.frames import counted
from trajmix.model.analysis import Analysis
from trajmix.model.distal import Distal
from trajmix.model.predictors import Predictors
from trajmix.model.summary import left_out
from trajmix.report import columns, describe, forest_plots
from trajmix.report.blocks import Block, Picture, Table, Text
from trajmix.report.run import Run


def after(run: Run) -> Iterator[Block]:
    if run.include:
        yield Text(
            "These variables were related to the classes after the classes had been found, so they did not shape them. "
            "The results are associations, and need not be causal."
        )
    kinds = [type(result).__name__.lower() for result in run.include]
    for place, (result, kind) in enumerate(zip(run.include, kinds, strict=True)):
        yield from _result(run, result, kind + f"-{kinds[: place + 1].count(kind)}" * (kinds.count(kind) > 1))


def _result(run: Run, result: Analysis, name: str) -> Iterator[Block]:
    yield Text(result.title, "heading")
    omitted = [f"{line}." for line in left_out(result.excluded, ids=run.subject_level)]
    yield Text(" ".join([f"Based on {counted(result.n_subjects, 'subject')}.", *omitted, *map(run.safe, result.notes)]))
    if isinstance(result, Predictors | Distal):
        what = "Odds ratios" if isinstance(result, Predictors) else f"Later outcome {result.outcome}, by class"
        caption = f"With {100 * result.level:g}% confidence intervals."
        caption += " For a numeric predictor, the ratio is per unit." * isinstance(result, Predictors)
        yield Picture(name, what, caption, partial(forest_plots.forest, result), alt=f"Forest plot. {what}.")
    files = {f"{name}-{key.replace('_', '-')}": table for key, table in result.tables.items()}
    topic = result.title.rsplit(" (", 1)[0].replace(": ", ", ")  # without the method
    for number, (title, table) in enumerate(result.summary().tables, 1):
        note = "Uncorrected figures treat each subject's assigned class as known. " * ("naive" in table)
        note += describe.contrasts(table.get("term", ()))
        yield Table(
            f"{name}-{number}",
            f"{topic}: {title[:1].lower()}{title[1:]}",
            columns.of_text(table),
            note=note,
            files=files if number == 1 else {},
        )
