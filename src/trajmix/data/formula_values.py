"""The values of checked factors on the distinct rows of a data frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trajmix.arrays import Array, Index
from trajmix.data.formula_factors import Apply, Column, Factor, Learned, Level, Node
from trajmix.data.formula_transforms import State
from trajmix.errors import TrajmixError

MAX_LEVELS = 200

Values = NDArray[Any]  # floats, booleans, or objects for text
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


@dataclass(frozen=True)
class Rows:
    """The distinct combinations of some columns, in order of first appearance."""

    values: dict[str, Values]  # each (distinct,)
    row: Index  # (rows,) each row's combination
    size: int

    @classmethod
    def of(cls, columns: Mapping[str, pd.Series], length: int) -> "Rows":
        rows = cls({}, np.zeros(length, np.intp), min(length, 1))
        for name, series in columns.items():
            rows = rows._split_by(name, series)
        return rows

    def _split_by(self, name: str, series: pd.Series) -> "Rows":
        codes, uniques = pd.factorize(series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array)
        if codes.min(initial=0) < 0:
            raise TrajmixError(
                f'"{name}" is missing in row {series.index[int(codes.argmin())]}. Fill or drop such rows.'
            )
        values = _plain(uniques)
        if not self.values:
            return Rows({name: values}, codes, len(values))
        codes += self.row * len(values)
        row, pairs = pd.factorize(codes)
        earlier, own = np.divmod(pairs, len(values))
        return Rows({key: old[earlier] for key, old in self.values.items()} | {name: values[own]}, row, len(pairs))

    def describe(self, factor: Factor, position: int) -> str:
        return ", ".join(f"{name} = {as_level(self.values[name][position])!r}" for name in factor.columns)


@dataclass(frozen=True)
class Evaluator:
    """Evaluates one factor. A transform without an entry in `state` learns one from the rows and adds it."""

    factor: Factor
    rows: Rows
    state: dict[str, State]
    copies: Array | None = None  # (rows,) how many identical rows each stands for

    def numbers(self) -> Array:
        """(distinct, width)"""
        with np.errstate(all="ignore"):
            return self._numbers(self.factor.node).reshape(self.rows.size, self.factor.basis or 1)

    def categories(self) -> tuple[Index, list[Level]]:
        """Each distinct row's place among the levels that are present, and those levels."""
        with np.errstate(all="ignore"):
            codes, uniques = pd.factorize(self._value(self.factor.node))
        if len(uniques) > MAX_LEVELS:
            raise TrajmixError(
                f"{self.factor.label} is categorical, and has more than {MAX_LEVELS} levels. "
                "Group its values, or use it as a numeric column without C()."
            )
        return codes, [as_level(value) for value in uniques]

    def _value(self, node: Node) -> Values:
        match node:
            case Column(name):
                values = self.rows.values[name]
                return self._finite(values) if values.dtype == float else values
            case Apply(function, arguments) if function in (np.equal, np.not_equal):
                return function(*self._comparable(arguments))
            case Apply(function, arguments):
                return self._finite(function(*map(self._numbers, arguments)))
            case Learned(label, transform, argument):
                x = self._numbers(argument)
                if label not in self.state:
                    self.state[label] = self._learn(node, x)
                return self._finite(transform.apply(x, self.state[label]))
        return np.broadcast_to(np.array(node, object if isinstance(node, str) else float), self.rows.size)

    def _numbers(self, node: Node) -> Array:
        values = self._value(node)
        if values.dtype == object:
            position = next((i for i, value in enumerate(values) if not _reads_as_number(value)), 0)
            where = self.rows.describe(self.factor, position)
            raise TrajmixError(f"{self.factor.label} needs numbers, not text or dates ({where}). Convert the column.")
        return values.astype(float, copy=False)

    def _comparable(self, arguments: Sequence[Node]) -> list[Values]:
        sides = [self._value(argument) for argument in arguments]
        if self.rows.size and (sides[0].dtype == object) != (sides[1].dtype == object):
            raise TrajmixError(f"{self.factor.label} compares text with a number. Quote text, and only text.")
        return sides

    def _finite(self, values: Values) -> Values:
        if not np.isfinite(values).all():
            where = self.rows.describe(self.factor, np.argwhere(~np.isfinite(values))[0, 0])
            raise TrajmixError(f"{self.factor.label} is not a finite number for {where}. Change the term or the value.")
        return values

    def _learn(self, node: Learned, x: Array) -> State:
        distinct, place = np.unique(x, return_inverse=True)  # sorted, so that no sum depends on the order of rows
        counts = np.bincount(place, np.bincount(self.rows.row, self.copies)).astype(float)
        try:
            state = node.transform.learn(distinct, counts)
        except TrajmixError as error:
            raise TrajmixError(f"{node.label} cannot be computed: {error}") from None
        if not (np.isfinite(state).all() and node.transform.accepts(state)):
            raise TrajmixError(f"{node.label} cannot be computed for values of this size. Rescale the column.")
        return state


def column(frame: pd.DataFrame, name: str) -> pd.Series:
    if name not in frame.columns:
        raise TrajmixError(f'The formula uses "{name}", but the columns are {listing(list(frame.columns))}.')
    series = frame[name]
    if series.ndim > 1:
        raise TrajmixError(f'Several columns are named "{name}". Rename all but one.')
    return series


def is_categorical(series: pd.Series) -> bool:
    if series.dtype == object:
        return pd.api.types.infer_dtype(series) not in (*_NUMBERS, "date", "datetime")
    return series.dtype.kind in "bOSU"


def as_level(value: Any) -> Level:
    """A value as a plain JSON type. Whole numbers become integers, so that 3 and 3.0 are one level with one name."""
    if isinstance(value, np.bool_ | np.number):
        value = value.item()
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 1e16 else value
    return value if isinstance(value, int) else str(value)


def listing(values: Sequence[object], most: int = 20) -> str:
    return ", ".join(map(repr, values[:most])) + (f" and {len(values) - most} more" if len(values) > most else "")


def _plain(uniques: Any) -> Values:
    values = np.asarray(uniques)
    if values.dtype.kind in "mM":
        return np.array([str(value) for value in pd.Index(values)], object)
    kind = pd.api.types.infer_dtype(values)
    return values.astype(float if kind in _NUMBERS else bool if kind == "boolean" else object, copy=False)


def _reads_as_number(value: object) -> bool:
    return str(value).strip().lstrip("-").replace(".", "", 1).isdecimal()
