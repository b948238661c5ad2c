"""What the results of all analyses that follow a fit have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from trajmix.data.frames import counted
from trajmix.model.summary import Summary, as_text, left_out


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(ABC):
    """Tables, with what a reader must know about them."""

    title: str
    notes: tuple[str, ...]
    n_subjects: int
    excluded: pd.Series  # why each of the fit's subjects who was left out was, by id

    @property
    @abstractmethod
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, under a name that suits a file or a worksheet."""

    @abstractmethod
    def _shown(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """The tables of the summary, with their titles."""

    def summary(self) -> Summary:
        lines = [counted(self.n_subjects, "subject"), *left_out(self.excluded), *self.notes]
        return Summary(self.title, tuple(lines), (), tuple((title, as_text(table)) for title, table in self._shown()))

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
