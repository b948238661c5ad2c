"""A file, and what the user said about how it is written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trajmix.data.limits import check_size
from trajmix.errors import TrajmixError


@dataclass(frozen=True)
class Source:
    """The arguments of `read` that the file formats need. Those left as None are inferred."""

    path: Path
    id: str | None = None
    time: str | None = None
    sheet: str | int | None = None
    names: Sequence[str] | None = None
    header: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise TrajmixError(f'The decimal mark must be "." or ",", not "{self.decimal}".')


def expand_names(text: str) -> list[str]:
    """Names separated by commas or else by spaces, in which "y1-y4" stands for four, as in Mplus."""
    names: list[str] = []
    for item in (item.strip() for item in (text.split(",") if "," in text else text.split())):
        if run := re.fullmatch(r"(\D*)(\d{1,9})-\1(\d{1,9})", item):
            check_size(1, len(names) + int(run[3]) - int(run[2]))
            names += [f"{run[1]}{number}" for number in range(int(run[2]), int(run[3]) + 1)]
        else:
            names.append(item)
    return names
