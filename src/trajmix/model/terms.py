"""Formulas as the engine's columns, frozen at the fit so that new data are coded alike."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trajmix.arrays import Array
from trajmix.data.basis import INTERCEPT, Basis, side_by_side
from trajmix.data.formula import Coding, Design, learn, quote
from trajmix.engine.tying import Block, Sharing
from trajmix.errors import TrajmixError


def as_category(column: str, text: str) -> bool:
    """Whether a formula has C(column), and not just C() of a longer name or an expression."""
    return re.search(rf"\bC\(\s*(`?){re.escape(quote(column))}\1\s*[,)]", text) is not None


@dataclass(frozen=True, eq=False)
class Terms:
    """One formula: of the random effects, or of class membership."""

    coding: Coding
    basis: Basis

    @classmethod
    def learn(
        cls, text: str, frame: pd.DataFrame, where: str, *, rotate: bool = True, copies: Array | None = None
    ) -> tuple["Terms", Design]:
        coding, design = learn(text, frame, copies=copies)
        if not coding.names:
            raise TrajmixError(f'{where}="{text}" has no terms. Give at least "1", or leave the argument out.')
        basis = Basis.learn(coding.names, design, rotate=rotate)
        basis.require_independent(coding.names, f'{where}="{text}"')
        return cls(coding, basis), basis.apply(design)

    @property
    def names(self) -> tuple[str, ...]:
        return self.coding.names

    def design(self, frame: pd.DataFrame) -> Design:
        return self.basis.apply(self.coding.design(frame))

    def matrix(self, frame: pd.DataFrame) -> Array:
        """(rows, m)"""
        design = self.design(frame)
        return design.values[design.row]


@dataclass(frozen=True, eq=False)
class Curves:
    """The classes' formulas and the common terms, in one basis that spans them all."""

    own: tuple[Coding, ...]  # one for all classes, or one for each
    common: Coding | None
    basis: Basis

    @classmethod
    def learn(
        cls, texts: tuple[str, ...], common: str | None, frame: pd.DataFrame, copies: Array | None = None
    ) -> tuple["Curves", Design]:
        learned = {text: learn(text, frame, copies=copies) for text in dict.fromkeys(texts)}
        if empty := [text for text, (coding, _) in learned.items() if not coding.names]:
            raise TrajmixError(f'The curve "{empty[0]}" has no terms, so classes could not differ. Give at least "1".')
        own, parts = tuple(learned[text][0] for text in texts), list(learned.values())
        if common is not None:
            parts.append(learn(common, frame, after=max(own, key=lambda coding: len(coding.names)).text, copies=copies))
            if not parts[-1][0].names:
                raise TrajmixError(
                    f'common="{common}" adds no term. For an intercept that the classes share, also take it out of '
                    'their curves, as in "y ~ 0 + time".'
                )
        names, design = _union(parts)
        basis = Basis.learn(names, design, centre=all(INTERCEPT in coding.names for coding in own))
        curves = cls(own, None if common is None else parts[-1][0], basis)
        for coding in dict.fromkeys(own):
            basis.require_independent(
                curves.names(coding), f'"{coding.text}"' + f' with common="{common}"' * bool(common)
            )
        return curves, basis.apply(design)

    @property
    def codings(self) -> tuple[Coding, ...]:
        return tuple(dict.fromkeys([*self.own, *([self.common] if self.common else [])]))

    @property
    def common_names(self) -> tuple[str, ...]:
        return self.common.names if self.common else ()

    def names(self, coding: Coding) -> tuple[str, ...]:
        """The terms of the class with this formula."""
        return coding.names + self.common_names

    def design(self, frame: pd.DataFrame) -> Design:
        return self.basis.apply(_union([(coding, coding.design(frame)) for coding in self.codings])[1])

    @cached_property
    def universal(self) -> Array:
        """(m, directions): the span of the terms that every class has, with the common terms last."""
        everywhere = [name for name in self.own[0].names if all(name in coding.names for coding in self.own)]
        return self.basis.span([*everywhere, *self.common_names])

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        alike = len(set(self.own)) == 1
        formulas = [(None, self.own[0])] if alike else list(enumerate(self.own))
        blocks = [Block(self.basis.span(coding.names), Sharing.BY_CLASS, only) for only, coding in formulas]
        return (
            *blocks,
            *([Block(self.universal[:, -len(self.common_names) :], Sharing.SHARED)] if self.common else []),
        )

    def coefficients(self, local: Array) -> Array:
        """From (K, B, m) in the basis to (K, B, terms) for `basis.names`, with NaN where a class lacks the term."""
        found = np.full((*local.shape[:2], len(self.basis.names)), np.nan)
        for number in range(len(local)):
            names = self.names(self.own[number % len(self.own)])
            found[number][:, self.basis.positions(names)] = local[number] @ self.basis.to_terms(names).T
        return found


def _union(parts: list[tuple[Coding, Design]]) -> tuple[list[str], Design]:
    """Each named column once."""
    names, design = (
        [name for coding, _ in parts for name in coding.names],
        side_by_side([design for _, design in parts]),
    )
    distinct = list(dict.fromkeys(names))
    return distinct, Design(design.values[:, [names.index(name) for name in distinct]], design.row)
