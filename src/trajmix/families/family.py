"""What every outcome distribution supplies."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Family:
    name: ClassVar[str]
    numeric: ClassVar[bool] = True  # whether the outcome must be a number rather than a label

    @property
    def columns(self) -> tuple[str, ...]:
        """Further data columns that a row needs, such as the number of trials."""
        return ()
