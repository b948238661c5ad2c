"""A design's faults are gathered by key and reported together."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import groupby
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from trajmix.data.frames import counted, quoted
from trajmix.errors import TrajmixError

MOST_SHOWN = 50


class DesignError(TrajmixError):
    """`faults` holds each key with what is wrong there."""

    def __init__(self, faults: list[tuple[str, str]]) -> None:
        super().__init__(faults)
        self.faults = faults

    def __str__(self) -> str:
        lines = [f"  {key}: {message}" for key, message in self.faults[:MOST_SHOWN]]
        return "\n".join([f"The design has {counted(len(self.faults), 'fault')}:", *lines])


class Section(BaseModel):
    """One table of a design."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, arbitrary_types_allowed=True)


Read = TypeVar("Read", bound=Section)


class Faults:
    def __init__(self) -> None:
        self.found: dict[tuple[str, str], None] = {}  # an ordered set: settings share most of their faults

    def add(self, key: str, message: str) -> None:
        self.found[key, message] = None

    @contextmanager
    def under(self, key: str) -> Iterator[None]:
        """Note a refusal, and carry on after the block."""
        try:
            yield
        except DesignError as error:
            for inner, message in error.faults:
                self.add(_joined(key, inner), message)
        except TrajmixError as error:
            self.add(key, str(error))

    def read(self, section: type[Read], key: str, table: Mapping[str, Any], **stand_ins: Any) -> Read:
        """The table without its faulty keys, so that the rest can still be checked."""
        try:
            return section.model_validate(dict(table))
        except ValidationError as error:
            details = error.errors()
        for name, own in groupby(details, lambda detail: str(detail["loc"][0])):
            if not any(_joined(key, name) == known for known, _ in self.found):
                self.add(_joined(key, name), _explained(list(own), section))
        faulty = {detail["loc"][0] for detail in details}
        return section.model_validate(stand_ins | {name: table[name] for name in table if name not in faulty})

    def raise_any(self) -> None:
        if self.found:
            raise DesignError(list(self.found))


def unknown(name: str, known: list[str]) -> str:
    close = get_close_matches(name, known, 1)
    return f'Unknown key. Did you mean "{close[0]}"?' if close else f"Unknown key. Choose from {quoted(known, 30)}."


def _explained(details: Sequence[Mapping[str, Any]], section: type[Section]) -> str:
    """A union fails once for each member. The one that is not about the value's type has the most to say."""
    detail = min(details, key=lambda one: one["type"].endswith(("_type", "_parsing")))
    if detail["type"] == "extra_forbidden":
        return unknown(str(detail["loc"][0]), list(section.model_fields))
    if detail["type"] == "missing":
        return "It is required."
    return f"{detail['msg']}, not {repr(detail['input'])[:60]}."


def _joined(outer: str, inner: str) -> str:
    return ".".join(filter(None, [outer, inner]))
