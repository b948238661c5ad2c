"""Rename, reorder and re-reference classes. The parameters stay as they are."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

from trajmix.data.frames import quoted
from trajmix.errors import TrajmixError
from trajmix.model.mixture import Mixture

Names = Mapping[Any, str | int] | Iterable[str | int]


def relabelled(
    mixture: Mixture, names: Names | None, order: Iterable[Hashable] | None, reference: Hashable | None
) -> Mixture:
    if order is not None:
        mixture = _reordered(mixture, [mixture.place(label) for label in _listed("order", order)])
    if names is not None:
        mixture = replace(mixture, labels=_renamed(mixture, names))
    return mixture if reference is None else replace(mixture, reference=mixture.place(reference))


def _listed(name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TrajmixError(f"{name} must be a list with an entry for each class, not {values!r}.")
    return list(values)


def _reordered(mixture: Mixture, places: list[int]) -> Mixture:
    if sorted(places) != list(range(mixture.classes)):
        raise TrajmixError(f"order must name each class once. The classes are {quoted(mixture.labels, 20)}.")
    order, labels = tuple(mixture.order[at] for at in places), tuple(mixture.labels[at] for at in places)
    return replace(mixture, order=order, labels=labels, reference=places.index(mixture.reference))


def _renamed(mixture: Mixture, names: Names) -> tuple[Hashable, ...]:
    if isinstance(names, Mapping):
        changes = {mixture.place(old): new for old, new in names.items()}
    else:
        changes = dict(enumerate(_listed("names", names)))
        if len(changes) != mixture.classes:
            raise TrajmixError(f"There are {mixture.classes} classes but {len(changes)} names. Give one for each.")
    labels = tuple(_plain(changes[at]) if at in changes else old for at, old in enumerate(mixture.labels))
    if len(set(map(str, labels))) < len(labels):
        raise TrajmixError(f"Two classes would have the same name: {quoted(labels, 20)}. Give each its own.")
    return labels


def _plain(label: object) -> str | int:
    if isinstance(label, Integral) and not isinstance(label, bool):
        return int(label)
    if not isinstance(label, str) or not label.strip():
        raise TrajmixError(f"A class's name must be text or a whole number, not {label!r}.")
    return str(label)
