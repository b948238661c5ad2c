"""A file, and what the user said about how it is written."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trajmix.errors import TrajmixError


@dataclass(frozen=True)
class Source:
    """The arguments of `read` that the file formats need. Those left as None are inferred."""

    path: Path
    id: str | None = None
    sheet: str | int | None = None
    names: Sequence[str] | None = None
    header: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise TrajmixError(f'The decimal mark must be "." or ",", not "{self.decimal}".')
