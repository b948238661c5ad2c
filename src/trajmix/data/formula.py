"""Formulas: from text and a data frame to a model matrix, and the same coding again for new data.

A formula is never run as code. `formula_syntax` parses it, `formula_factors` holds the allow-list, and
`formula_values` evaluates what passed. Columns are named and categories coded as formulaic does.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index
from trajmix.data.formula_factors import Categories, Column, Factor, Level
from trajmix.data.formula_factors import quote as quote
from trajmix.data.formula_syntax import Term, parse, parse_outcome
from trajmix.data.formula_syntax import split_outcome as split_outcome
from trajmix.data.formula_transforms import State
from trajmix.data.formula_values import Evaluator, Rows, as_level, column, is_categorical, listing
from trajmix.errors import TrajmixError

MAX_COLUMNS = 500
_PREVIEW_ROWS = 10_000

# Columns that are the product of some factors. A factor's flag says that its reference level is left out.
Block = tuple[tuple[Factor, bool], ...]


@dataclass(frozen=True)
class Design:
    """A model matrix without its repeats: `values[row]` is the whole matrix."""

    values: Array  # (distinct, m)
    row: Index  # (rows,)


@dataclass(frozen=True)
class Coding:
    """A formula's terms with all that they learned from the data, so that new data get the same columns."""

    text: str
    after: str | None
    categorical: frozenset[str]  # labels of the categorical factors, also those of `after`
    levels: Mapping[str, tuple[Level, ...]] = field(hash=False)
    state: Mapping[str, State] = field(hash=False)

    @property
    def columns(self) -> tuple[str, ...]:
        """The data columns used."""
        return columns_of(self.text)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the model matrix's columns. Within an interaction the first factor varies fastest."""
        return tuple(
            ":".join(reversed(names)) or "Intercept"
            for block in self._blocks
            for names in product(*(self._names(*part) for part in reversed(block)))
        )

    @property
    def sources(self) -> tuple[str, ...]:
        """For each column, the term that it belongs to, such as "C(site)" for "C(site)[T.b]"."""
        labels = {block: _label(factor for factor, _ in block) or "Intercept" for block in self._blocks}
        return tuple(labels[block] for block in labels for _ in product(*(self._names(*part) for part in block)))

    @property
    def categorical_columns(self) -> tuple[tuple[str, str], ...]:
        """Each key of `levels`, with each data column that it is made from."""
        coded = (factor for factor in _factors(self.text) if factor.label in self.levels)
        return tuple((factor.label, name) for factor in coded for name in factor.columns)

    def design(self, frame: pd.DataFrame) -> Design:
        """The model matrix of new data, with the knots, levels and scaling of the data that it was learned from."""
        rows = _rows(self.text, frame)
        if not rows.size:
            return Design(np.empty((0, self._width)), rows.row)
        evaluators = [Evaluator(factor, rows, dict(self.state)) for factor in _factors(self.text)]
        return self._multiply({each.factor: self._evaluate(each) for each in evaluators}, rows)

    def to_json(self) -> dict[str, Any]:
        return {
            "text": self.text,
            "after": self.after,
            "categorical": sorted(self.categorical),
            "levels": {label: list(levels) for label, levels in self.levels.items()},
            "state": {label: list(state) for label, state in self.state.items()},
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Coding":
        """The inverse of `to_json`. The text passes the allow-list again, and the rest must fit it."""
        try:
            levels = {label: tuple(values) for label, values in saved["levels"].items()}
            state = {label: tuple(map(float, values)) for label, values in saved["state"].items()}
            coding = cls(saved["text"], saved["after"], frozenset(saved["categorical"]), levels, state)
            if coding.to_json() == saved and coding._is_complete():
                return coding
        except TrajmixError:
            raise
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            pass
        raise TrajmixError("A saved formula's levels, knots or scaling are damaged. Fit and save the model again.")

    def _is_complete(self) -> bool:
        factors = _factors(self.text)
        transforms = {node.label: node.transform for factor in factors for node in factor.learned}
        coded = [f for f in factors if f.categories or (isinstance(f.node, Column) and f.label in self.categorical)]
        return (
            self.state.keys() == transforms.keys()
            and all(np.isfinite(state).all() and transforms[key].accepts(state) for key, state in self.state.items())
            and self.levels.keys() == {f.label for f in coded} == self.categorical & {f.label for f in factors}
            and all(0 < len(set(map(as_level, known)) & set(known)) == len(known) for known in self.levels.values())
            and all(self._reference(factor) in self.levels[factor.label] for factor in coded)
            and self._width <= MAX_COLUMNS
        )

    @property
    def _blocks(self) -> tuple[Block, ...]:
        return _blocks(self.text, self.after, self.categorical)

    @property
    def _width(self) -> int:
        return sum(math.prod(len(self._names(*part)) for part in block) for block in self._blocks)

    def _reference(self, factor: Factor) -> Level:
        chosen = (factor.categories or Categories()).reference
        return self.levels[factor.label][0] if chosen is None else chosen

    def _kept(self, factor: Factor, reduced: bool) -> list[int]:
        """The places of the levels that get a column."""
        reference = self._reference(factor)
        return [place for place, level in enumerate(self.levels[factor.label]) if not reduced or level != reference]

    def _names(self, factor: Factor, reduced: bool) -> list[str]:
        if levels := self.levels.get(factor.label):
            return [f"{factor.label}[{'T.' * reduced}{levels[place]}]" for place in self._kept(factor, reduced)]
        return [f"{factor.label}[{number + 1}]" for number in range(factor.basis)] or [factor.label]

    def _evaluate(self, evaluator: Evaluator) -> Array | Index:
        label = evaluator.factor.label
        return (
            _places(label, *evaluator.categories(), self.levels[label]) if label in self.levels else evaluator.numbers()
        )

    def _multiply(self, evaluated: Mapping[Factor, Array | Index], rows: Rows) -> Design:
        """`evaluated` holds a numeric factor's columns, and a categorical one's places among its levels."""
        if (width := self._width) > MAX_COLUMNS:
            raise TrajmixError(f'"{self.text}" makes {width:,} columns, and the limit is {MAX_COLUMNS}. Simplify it.')
        values, start = np.empty((rows.size, width)), 0
        for block in self._blocks:
            columns = np.ones((rows.size, 1))
            for factor, reduced in block:
                own = evaluated[factor]
                if factor.label in self.levels:
                    own = np.equal.outer(own, self._kept(factor, reduced))
                if not own.size:
                    raise TrajmixError(f"{factor.label} has only the level {self._reference(factor)!r}. Drop the term.")
                columns = np.einsum("na,nb->nab", own, columns).reshape(rows.size, -1)
            if not np.isfinite(columns).all():
                raise TrajmixError(f"{_label(factor for factor, _ in block)} overflows. Rescale its columns.")
            values[:, start : start + columns.shape[1]] = columns
            start += columns.shape[1]
        return Design(values, rows.row)


def learn(
    text: str, frame: pd.DataFrame, *, after: str | None = None, copies: Array | None = None
) -> tuple[Coding, Design]:
    """Code a formula's right-hand side on a frame that has no missing values in the columns used.

    With `after`, the terms continue that formula: no intercept is implied, and nothing that it spans is repeated.
    `copies` are the rows' frequency weights, which knots and centres respect.
    """
    _refuse_continuous_categories(text, frame)
    rows = _rows(text, frame)
    if not rows.size:
        raise TrajmixError(f'There are no rows to compute "{text}" from. Check the data for missing values.')
    factors = _factors(text) + (() if after is None else _factors(after))
    categorical = frozenset(factor.label for factor in factors if _is_categorical(factor, frame))
    levels: dict[str, tuple[Level, ...]] = {}
    state: dict[str, State] = {}
    evaluated: dict[Factor, Array | Index] = {}
    for factor in _factors(text):
        evaluator = Evaluator(factor, rows, state, copies)
        if factor.label in categorical:
            codes, present = evaluator.categories()
            levels[factor.label] = _ordered(factor, present, frame)
            evaluated[factor] = _places(factor.label, codes, present, levels[factor.label])
        else:
            evaluated[factor] = evaluator.numbers()
    coding = Coding(text, after, categorical, levels, state)
    return coding, coding._multiply(evaluated, rows)


@lru_cache(maxsize=1024)
def columns_of(text: str) -> tuple[str, ...]:
    """The data columns that one side of a formula uses. Checks the text and evaluates nothing."""
    return tuple(dict.fromkeys(name for factor in _factors(text) for name in factor.columns))


def outcome_values(text: str, frame: pd.DataFrame) -> pd.Series:
    """A formula's left-hand side. A bare column comes back as it is, and missing values stay missing."""
    factor = parse_outcome(text)
    columns = {name: column(frame, name) for name in factor.columns}
    if isinstance(factor.node, Column):
        return columns[factor.node.name]
    present = np.logical_and.reduce([series.notna().to_numpy() for series in columns.values()])
    values = np.full(len(frame), np.nan)
    if present.any():
        rows = Rows.of({name: series[present] for name, series in columns.items()}, present.sum())
        values[present] = Evaluator(factor, rows, {}).numbers()[rows.row, 0]
    return pd.Series(values, index=frame.index, name=factor.label)


@lru_cache(maxsize=1024)
def _factors(text: str) -> tuple[Factor, ...]:
    return tuple(dict.fromkeys(factor for term in parse(text) for factor in term))


def _rows(text: str, frame: pd.DataFrame) -> Rows:
    return Rows.of({name: column(frame, name) for name in columns_of(text)}, len(frame))


def _refuse_continuous_categories(text: str, frame: pd.DataFrame) -> None:
    """The first rows show up C() of a continuous column, where hashing millions of its values takes seconds."""
    if len(frame) > 10 * _PREVIEW_ROWS:
        head = frame.head(_PREVIEW_ROWS)
        for factor in _factors(text):
            if _is_categorical(factor, head) and not factor.learned:
                Evaluator(factor, _rows(text, head), {}).categories()


def _label(factors: Iterable[Factor]) -> str:
    return ":".join(factor.label for factor in factors)


def _is_categorical(factor: Factor, frame: pd.DataFrame) -> bool:
    if factor.categories:
        return True
    return isinstance(factor.node, Column) and is_categorical(column(frame, factor.node.name))


def _ordered(factor: Factor, present: list[Level], frame: pd.DataFrame) -> tuple[Level, ...]:
    """The levels present, in the order of `levels=`, or else of a pandas categorical, or else sorted."""
    options = factor.categories or Categories()
    order: Iterable[Level] = sorted(present, key=lambda level: (isinstance(level, str), level))
    if options.levels is not None:
        order = options.levels
        _places(factor.label, np.arange(len(present)), present, options.levels)
    elif isinstance(factor.node, Column) and isinstance(dtype := frame[factor.node.name].dtype, pd.CategoricalDtype):
        order = map(as_level, dtype.categories)
    own = {level: level for level in present}
    levels = tuple(dict.fromkeys(own[level] for level in order if level in own))
    if options.reference is not None and options.reference not in levels:
        raise TrajmixError(f"{factor.label} has no level {options.reference!r}. Choose one of {listing(levels)}.")
    return levels


def _places(label: str, codes: Index, present: list[Level], levels: tuple[Level, ...]) -> Index:
    place = {level: number for number, level in enumerate(levels)}
    if unseen := [level for level in present if level not in place]:
        raise TrajmixError(
            f"{label} has the value {unseen[0]!r}, which is not among the model's levels: {listing(levels)}. "
            "Recode or drop those rows."
        )
    return np.array([place[level] for level in present], np.intp)[codes]


@lru_cache(maxsize=1024)
def _blocks(text: str, after: str | None, categorical: frozenset[str]) -> tuple[Block, ...]:
    """Each term's columns, less what lower-order terms span, with the intercept first and the rest as written."""
    terms, earlier = parse(text, intercept=after is None), () if after is None else parse(after)
    spanned: set[frozenset[Factor]] = set()
    for term in earlier:
        _new_blocks(term, categorical, spanned)
    blocks = {term: _new_blocks(term, categorical, spanned) for term in sorted(terms, key=len)}
    if earlier and (repeated := [term for term in terms if term and not blocks[term]]):
        raise TrajmixError(
            f'{_label(repeated[0])} in "{text}" is already part of "{after}". A term is either common or '
            "class-specific, so remove it from one of them (a:b is an interaction without its main effects)."
        )
    return tuple(block for term in sorted(terms, key=bool) for block in blocks[term])


def _new_blocks(term: Term, categorical: frozenset[str], spanned: set[frozenset[Factor]]) -> list[Block]:
    """What a term adds to `spanned`, which is updated.

    A categorical factor is a constant plus its contrasts, so a term is a sum of pieces, one for each subset of its
    categorical factors. New pieces that differ by one factor's contrasts merge into that factor's full set of levels.
    """
    coded = [factor for factor in term if factor.label in categorical]
    numeric = {factor: False for factor in term if factor not in coded}
    pieces: list[dict[Factor, bool]] = []
    for subset in (subset for size in range(len(coded) + 1) for subset in combinations(coded, size)):
        piece = numeric | dict.fromkeys(subset, True)
        if frozenset(piece) not in spanned:
            spanned.add(frozenset(piece))
            _merge(piece, pieces)
    return [tuple((factor, piece[factor]) for factor in term if factor in piece) for piece in pieces]


def _merge(piece: dict[Factor, bool], pieces: list[dict[Factor, bool]]) -> None:
    for other, (factor, reduced) in product(pieces, piece.items()):
        if reduced and factor not in other and other | {factor: True} == piece:
            pieces.remove(other)
            return _merge(piece | {factor: False}, pieces)
    return pieces.append(piece)
