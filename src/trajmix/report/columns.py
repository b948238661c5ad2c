"""Columns of a table, from numbers."""

from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from trajmix.model.summary import NAMES, figure, p_value
from trajmix.report.blocks import Column
from trajmix.report.words import number, percent

LONGEST_NAME = 24  # characters, beyond which a column of names may wrap


def names(heading: str, values: Iterable[object]) -> Column:
    cells = [str(value) for value in values]
    return Column(heading, cells, "prose" if max(map(len, cells), default=0) > LONGEST_NAME else "name")


def formatted(heading: str, values: Iterable[Any], form: Callable[[Any], str] = figure) -> Column:
    return Column(heading, ["-" if pd.isna(value) else form(value) for value in values])


def fixed(heading: str, values: Iterable[Any], places: int = 0) -> Column:
    return formatted(heading, values, lambda value: number(float(value), places))


def shares(heading: str, values: Iterable[Any]) -> Column:
    return formatted(heading, values, percent)


def p_values(heading: str, values: Iterable[Any]) -> Column:
    return formatted(heading, values, p_value)


def intervals(lower: Iterable[float], upper: Iterable[float], form: Callable[[float], str] = figure) -> Column:
    ends = zip(lower, upper, strict=True)
    return Column("95% CI", ["-" if pd.isna(low) else f"{form(low)} to {form(high)}" for low, high in ends])


def of_text(table: pd.DataFrame) -> list[Column]:
    """From a table of a `Summary`, whose cells are text already."""
    headings = {"se": "SE", "df": "df", "p": "p", "n": "n", "p_holm": "p (Holm)", "naive": "Uncorrected"}
    found = []
    for name, cells in table.items():
        heading = headings.get(text := str(name), text[:1].upper() + text[1:])
        is_name = name in (*NAMES, "method", "variable")
        found.append(names(heading, cells) if is_name else Column(heading, list(map(str, cells))))
    return found
