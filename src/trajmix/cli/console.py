"""Printing. Results go to standard output and all else to standard error; users' text is never markup."""

import json
import math
import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import Console

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_WIDER_THAN_ANY_TABLE = 100_000


def plain(text: object) -> str:
    """Text whose control characters are spelt out, so that a cell of a file cannot drive the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(text))


def say(text: object = "") -> None:
    """Print a result."""
    print(plain(text))


def note(text: object) -> None:
    """Print progress, an account or an error."""
    print(plain(text), file=sys.stderr)


def console(*, stderr: bool = False, width: int | None = None) -> "Console":
    """A rich console, for tables and progress bars, that prints text as it is."""
    from rich.console import Console

    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def print_table(frame: "pd.DataFrame", title: str | None = None, *, formats: Mapping[str, str] | None = None) -> None:
    """Print the columns of `frame`. A table too wide for the terminal runs on: no number is ever cut.

    `formats` gives format specifications by column, such as `{"bic": ".1f"}`.
    """
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, column in frame.items():
        table.add_column(plain(name), justify="right" if column.dtype.kind in "fiu" else "left", no_wrap=True)
    specs = [(formats or {}).get(str(name)) for name in frame.columns]
    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False):
        table.add_row(*(_cell(value, spec) for value, spec in zip(row, specs, strict=True)))
    if title:
        say(title)
    console(width=_WIDER_THAN_ANY_TABLE).print(table)


def _cell(value: Any, spec: str | None) -> str:
    if value is None:
        return ""
    if spec is None and isinstance(value, float):
        spec = ".3f" if value == 0 or 0.01 <= abs(value) < 1e9 else ".2e"
    return plain(format(value, spec or ""))


def print_json(result: Mapping[str, Any]) -> None:
    """Print one object of strict JSON. Frames become lists of rows, and NaN and infinity become null."""
    print(json.dumps(_jsonable(result), indent=1, allow_nan=False))


def _jsonable(value: Any) -> Any:
    import numpy as np
    import pandas as pd

    def convert(item: Any) -> Any:
        if isinstance(item, str | int):
            return item
        if isinstance(item, float):
            return item if math.isfinite(item) else None
        if isinstance(item, pd.DataFrame):
            return convert(item.to_dict("records"))
        if isinstance(item, np.generic | np.ndarray | pd.Series | pd.Index):
            return convert(item.tolist())
        if isinstance(item, Mapping):
            return {str(key): convert(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [convert(each) for each in item]
        return None if pd.isna(item) else str(item)

    return convert(value)
