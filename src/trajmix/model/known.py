"""Subjects whose class is known."""

from collections.abc import Hashable
from itertools import count, islice

import numpy as np
import pandas as pd

from trajmix.arrays import Index
from trajmix.data.formula_factors import Level
from trajmix.data.formula_values import as_level, listing
from trajmix.data.limits import MAX_CLASSES, check_limit
from trajmix.errors import TrajmixError


def known_classes(column: pd.Series) -> tuple[tuple[Level, ...], Index]:
    """The labels of the first classes, and each subject's place among them, or -1 where the column is missing.

    Whole numbers from 1 are class numbers. Other values are labels, which take the first places in their own order.
    """
    codes, values = pd.factorize(column, sort=True)
    seen = list(map(as_level, values))
    if not seen:
        raise TrajmixError(f'"{column.name}" gives no subject a class. Check the column, or leave known_class out.')
    check_limit(len(seen), MAX_CLASSES, f'known classes in "{column.name}"', "Is it the right column?")
    numbers = [label for label in seen if type(label) is int and 1 <= label <= MAX_CLASSES]
    labels = tuple(range(1, max(numbers) + 1)) if len(numbers) == len(seen) else tuple(seen)
    return labels, np.array([*map(labels.index, seen), -1])[codes]


def known_places(column: pd.Series, labels: tuple[Level, ...]) -> Index:
    """The same for new subjects, among the labels of a fit."""
    codes, values = pd.factorize(column)
    seen = list(map(as_level, values))
    if unseen := [label for label in seen if label not in labels]:
        raise TrajmixError(
            f'"{column.name}" has the value {unseen[0]!r}, which is not among the known classes of the fit '
            f"({listing(labels)}). Recode it, or leave it empty."
        )
    return np.array([*map(labels.index, seen), -1])[codes]


def require_all_known(known: tuple[Level, ...], column: str | None, classes: int) -> None:
    if len(known) > classes:
        raise TrajmixError(
            f'"{column}" calls for {len(known)} classes ({listing(known)}), but classes={classes}. Ask for at least '
            "that many, and leave the column empty for a subject whose class is unknown."
        )


def class_labels(known: tuple[Level, ...], classes: int) -> tuple[Hashable, ...]:
    """The known labels, and then numbers."""
    unused = (number for number in count(len(known) + 1) if number not in known)
    return *known, *islice(unused, classes - len(known))
