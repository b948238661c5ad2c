"""A fit in words and tables, for a terminal or a notebook."""

import html
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trajmix.data.frames import counted, quoted
from trajmix.data.panel import Panel
from trajmix.model.binary_response import event_of

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

WIDTH = 80
NAMES = ("model", "outcome", "part", "class", "versus", "term", "variable", "category", "method")
TITLES = {"observed": "observed information", "robust": "sandwich"}


@dataclass(frozen=True, repr=False)
class Summary:
    title: str
    lines: tuple[str, ...]
    warnings: tuple[str, ...]
    tables: tuple[tuple[str, pd.DataFrame], ...]  # of text

    def __str__(self) -> str:
        paragraphs = [
            "\n".join(textwrap.fill(line, WIDTH, subsequent_indent="  ") for line in (self.title, *self.lines))
        ]
        paragraphs += [textwrap.fill(f"Warning: {warning}", WIDTH, subsequent_indent="  ") for warning in self.warnings]
        return "\n\n".join(paragraphs + [f"{title}\n{_aligned(table)}" for title, table in self.tables])

    __repr__ = __str__

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def _repr_html_(self) -> str:
        parts = [f"<h4>{html.escape(self.title)}</h4><p>{'<br>'.join(map(html.escape, self.lines))}</p>"]
        parts += [f"<p><strong>Warning:</strong> {html.escape(warning)}</p>" for warning in self.warnings]
        parts += [
            f"<h5>{html.escape(title)}</h5>{table.to_html(index=False, border=0)}" for title, table in self.tables
        ]
        return "".join(parts)


def summarise(fit: "Fit") -> Summary:
    title = f"{fit.model.title} with {fit.classes} class{'es' * (fit.classes > 1)}"
    return Summary(title, tuple(_lines(fit)), tuple(fit.warnings), tuple(_tables(fit)))


def _lines(fit: "Fit") -> Iterator[str]:
    for outcome in fit.model.outcomes:
        common = f"; common: {outcome.common}" * (outcome.common is not None)
        formulas = outcome.formulas
        ordered = [formulas[number] for number in fit.mixture.order] if len(formulas) == fit.classes else formulas
        yield " | ".join(ordered) + common
    for response in fit.mixture.encoding.responses:
        if (event := event_of(response)) is not None:
            yield f'The event is {response.shape.model.outcome} = "{event}"'
    if unit := fit.mixture.encoding.time_unit:
        yield f'"{fit.model.outcomes[0].time}" is in {unit}'
    yield f"{counted(fit.n_subjects, 'subject')}, {counted(fit.n_observations, 'observation')}"
    yield from fit.omissions()
    yield f"Log-likelihood {fit.loglik:.3f} with {counted(fit.n_parameters, 'parameter')}"
    entropy = f", entropy {fit.entropy:.3f}" * (fit.classes > 1)
    yield f"AIC {fit.aic:.1f}, BIC {fit.bic:.1f}, ABIC {fit.abic:.1f}{entropy}"
    if fit.model.weights or fit.model.cluster:
        yield f"For the sampling design, the criteria count {fit.effective_parameters:.1f} effective parameters"
    if fit.classes > 1:
        yield fit.replication
    yield f"Standard errors: {TITLES[fit.se]}; intervals: 95%"


def left_out(excluded: pd.Series, *, ids: bool = True) -> Iterator[str]:
    for reason, own in excluded.groupby(excluded):
        yield f"Left out: {counted(len(own), 'subject')}{f' ({quoted(own.index, 3)})' * ids}, as {reason}"


def omissions(panel: Panel, *, ids: bool) -> Iterator[str]:
    yield from left_out(panel.excluded, ids=ids)
    for rows in panel.rows:
        yield from (f"Not used: {counted(count, 'row')} where {reason}" for reason, count in rows.dropped.items())


def _tables(fit: "Fit") -> Iterator[tuple[str, pd.DataFrame]]:
    if fit.classes > 1:
        yield "Classes", _classes(fit)
    yield "Curves", as_text(fit.coefficients)
    if len(fit.variances):
        yield "Within classes", as_text(fit.variances.drop(columns=["part", "p"]))
    if fit.classes > 1 and len(fit.mixture.encoding.membership.names) > 1:
        odds = fit.membership[["class", "term", "odds_ratio", "odds_ratio_lower", "odds_ratio_upper", "p"]]
        reference = fit.mixture.labels[fit.mixture.reference]
        yield (
            f"Membership, against class {reference}",
            as_text(odds.set_axis(["class", "term", "odds ratio", "lower", "upper", "p"], axis=1)),
        )


def _classes(fit: "Fit") -> pd.DataFrame:
    return as_text(fit.class_table.reset_index().rename(columns={"estimate": "proportion", "appa": "mean posterior"}))


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """As text, with what the classes share shown once."""
    text = table.astype({name: str for name in NAMES if name in table})
    if "shared" in text:
        text["class"] = text["class"].mask(text["shared"] & (text["class"].nunique() > 1), "all")
        text = text.drop_duplicates([name for name in ("outcome", "part", "class", "term") if name in text])
        text = text.sort_values([name for name in ("outcome", "shared") if name in text], kind="stable").drop(
            columns="shared"
        )
    return text.apply(
        lambda column: column.map(
            p_value
            if column.name in ("p", "p_holm") and column.dtype.kind == "f"
            else figure
            if column.dtype.kind == "f"
            else str
        )
    )


def figure(value: float) -> str:
    """Three decimals, or three significant digits where those would show too little."""
    if np.isnan(value):
        return "-"
    return f"{value:.3f}" if 0.01 <= abs(value) < 1e6 or value == 0 else f"{value:.3g}"


def p_value(value: float) -> str:
    return "-" if np.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def _aligned(table: pd.DataFrame) -> str:
    """Names to the left and numbers to the right. Nothing is ever cut."""
    columns = []
    for name, column in table.items():
        cells, align = [str(name), *column], str.ljust if name in NAMES else str.rjust
        columns.append([align(cell, max(map(len, cells))) for cell in cells])
    return "\n".join("  " + "  ".join(row) for row in zip(*columns, strict=True))
