"""A fit in words and tables, for a terminal or a notebook."""

import html
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trajmix.data.frames import counted, quoted

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

WIDTH = 80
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
        yield " | ".join(outcome.formulas) + common
    yield f"{counted(fit.n_subjects, 'subject')}, {counted(fit.n_observations, 'observation')}"
    for reason, ids in fit.excluded.groupby(fit.excluded):
        yield f"Left out: {counted(len(ids), 'subject')} ({quoted(ids.index, 3)}), as {reason}"
    for rows in fit.sample.panel.rows:
        yield from (f"Not used: {counted(count, 'row')} where {reason}" for reason, count in rows.dropped.items())
    yield f"Log-likelihood {fit.loglik:.3f} with {counted(fit.n_parameters, 'parameter')}"
    entropy = f", entropy {fit.entropy:.3f}" * (fit.classes > 1)
    yield f"AIC {fit.aic:.1f}, BIC {fit.bic:.1f}, ABIC {fit.abic:.1f}{entropy}"
    if fit.classes > 1:
        search = fit.search
        yield f"{search.replications} of the {search.finished} starts that were finished reached this optimum ({search.starts} tried)"
    yield f"Standard errors: {TITLES[fit.se]}; intervals: 95%"


def _tables(fit: "Fit") -> Iterator[tuple[str, pd.DataFrame]]:
    if fit.classes > 1:
        yield "Classes", _classes(fit)
    yield "Curves", _estimates(fit.coefficients)
    if len(fit.variances):
        yield "Within classes", _estimates(fit.variances.drop(columns=["part", "p"]))
    if fit.classes > 1 and len(fit.mixture.encoding.membership.names) > 1:
        odds = fit.membership[["class", "term", "odds_ratio", "odds_ratio_lower", "odds_ratio_upper", "p"]]
        reference = fit.mixture.labels[fit.mixture.reference]
        yield (
            f"Membership, against class {reference}",
            _estimates(odds.set_axis(["class", "term", "odds ratio", "lower", "upper", "p"], axis=1)),
        )


def _classes(fit: "Fit") -> pd.DataFrame:
    table = fit.parameters.query("part == 'proportion'")[["class", "estimate", "se", "lower", "upper"]]
    found = fit.classification().table
    columns = {"assigned": found["assigned"].to_numpy(), "mean posterior": found["appa"].to_numpy()}
    return _estimates(table.rename(columns={"estimate": "proportion"}).assign(**columns))


def _estimates(table: pd.DataFrame) -> pd.DataFrame:
    """As text, with what the classes share shown once."""
    text = table.astype({"class": str})
    if "shared" in text:
        text["class"] = text["class"].mask(text["shared"] & (text["class"].nunique() > 1), "all")
        text = text.drop_duplicates([name for name in ("outcome", "class", "term") if name in text])
        text = text.sort_values([name for name in ("outcome", "shared") if name in text], kind="stable").drop(
            columns="shared"
        )
    return text.apply(
        lambda column: column.map(p_value if column.name == "p" else figure if column.dtype.kind == "f" else str)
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
        cells, align = [str(name), *column], str.ljust if name in ("outcome", "class", "term") else str.rjust
        columns.append([align(cell, max(map(len, cells))) for cell in cells])
    return "\n".join("  " + "  ".join(row) for row in zip(*columns, strict=True))
