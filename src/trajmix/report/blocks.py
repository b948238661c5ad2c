"""The pieces of a report. They hold plain text, which each format escapes in its own way."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from trajmix.report import style

MOST_ROWS = 500  # that a page shows
WRAPPING = ("prose", "topic")  # the roles of columns whose text may take several lines


class Text(NamedTuple):
    text: str
    role: str = "paragraph"  # or "lead", "heading", "draft", "small" or "code"


class Items(NamedTuple):
    items: Sequence[str]
    role: str = "list"  # or "warnings" or "references"


class Column(NamedTuple):
    """How one column of numbers or words is shown."""

    heading: str
    cells: Sequence[str]
    role: str = "number"  # or "name", which is short, or one of WRAPPING


@dataclass(frozen=True, eq=False)
class Table:
    name: str  # of its file
    title: str
    columns: Sequence[Column]
    numbers: pd.DataFrame | None = None  # unrounded, for the CSV file; by default it gets the cells
    note: str = ""
    marked: frozenset[int] = frozenset()  # the rows to emphasise
    files: Mapping[str, pd.DataFrame] | None = None  # the CSV files, if they are not the one that `name` gives

    @property
    def length(self) -> int:
        return len(self.columns[0].cells)

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells[:MOST_ROWS] for column in self.columns), strict=True))

    @property
    def footnote(self) -> str:
        cut = f"These are the first {MOST_ROWS} of {self.length:,} rows. " * (self.length > MOST_ROWS)
        return cut + self.note

    @property
    def frames(self) -> Mapping[str, pd.DataFrame]:
        """What goes into CSV files, by name."""
        if self.files is not None:
            return self.files
        cells = {column.heading: list(column.cells) for column in self.columns}
        return {self.name: pd.DataFrame(cells) if self.numbers is None else self.numbers}


@dataclass(frozen=True, eq=False)
class Picture:
    name: str  # of its file
    title: str
    caption: str
    draw: Callable[[Figure], Any]
    alt: str = ""  # what it shows, for someone who cannot see it; by default the title

    @cached_property
    def figure(self) -> Figure:
        with style.styled():
            self.draw(drawn := style.figure())
        style.freeze(drawn)
        return drawn

    @cached_property
    def svg(self) -> bytes:
        return style.render(self.figure, "svg")


Block = Text | Items | Table | Picture


class Section(NamedTuple):
    anchor: str
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, eq=False)
class Document:
    title: str
    subtitle: str
    sections: Sequence[Section]

    @property
    def tables(self) -> list[Table]:
        return [block for block in self._blocks() if isinstance(block, Table)]

    @property
    def pictures(self) -> list[Picture]:
        return [block for block in self._blocks() if isinstance(block, Picture)]

    def _blocks(self) -> Iterator[Block]:
        return (block for section in self.sections for block in section.blocks)
