"""Specifications and codings as JSON, and back. Only the kinds named here can be built, and nothing is run.

The names in `KINDS`, and the fields of those classes, are part of the file format that docs/prediction.md describes.
A new field needs a default, so that older files still load. Renaming one needs a new format version.
"""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from trajmix.data.basis import Basis
from trajmix.data.formula import Coding
from trajmix.data.schedule import Schedule
from trajmix.errors import TrajmixError
from trajmix.families import FAMILIES
from trajmix.model.binary_response import BinaryResponse
from trajmix.model.dual import DualTrajectory
from trajmix.model.encoding import Encoding
from trajmix.model.family_response import FamilyResponse
from trajmix.model.label_response import CategoricalResponse, OrdinalResponse
from trajmix.model.log_normal_response import LogNormalResponse
from trajmix.model.model import Model
from trajmix.model.multi import MultiTrajectory
from trajmix.model.normal_response import NormalResponse, Scaling
from trajmix.model.profile import Path, Profile
from trajmix.model.response import Shape
from trajmix.model.terms import Curves, Terms

KINDS: dict[str, Any] = {
    "model": Model,
    "multi-trajectory model": MultiTrajectory,
    "dual-trajectory model": DualTrajectory,
    "encoding": Encoding,
    "normal response": NormalResponse,
    "log-normal response": LogNormalResponse,
    "family response": FamilyResponse,
    "binary response": BinaryResponse,
    "ordinal response": OrdinalResponse,
    "categorical response": CategoricalResponse,
    "scaling": Scaling,
    "shape": Shape,
    "curves": Curves,
    "terms": Terms,
    "basis": Basis,
    "schedule": Schedule,
    "profile": Profile,
    "path": Path,
    **{f"{name} family": family for name, family in FAMILIES.items()},
}
_NAMES = {kind: name for name, kind in KINDS.items()}
_ARRAYS = {"f": "numbers", "i": "integers", "b": "flags"}
_DTYPES = {"numbers": float, "integers": np.intp, "flags": bool}


def encode(value: Any, known: Mapping[str, Any] | None = None) -> Any:
    """What equals one of the `known` values is written as a reference to it."""
    known = known or {}
    match value:
        case np.generic():
            return encode(value.item())
        case float() if not math.isfinite(value):
            return {"kind": "number", "value": str(value)}
        case None | str() | int() | float():
            return value
        case tuple() | list():
            return [encode(item, known) for item in value]
        case np.ndarray():
            return {"kind": _ARRAYS[value.dtype.kind], "shape": list(value.shape), "values": _flat(value)}
        case Mapping():
            return {"kind": "mapping", "items": encode(list(value.items()), known)}
        case Coding():
            return {"kind": "coding", **value.to_json()}
    if type(value) not in _NAMES:
        raise TrajmixError(
            f"A model that holds a {type(value).__name__} cannot be saved. "
            "Use trajmix's own families, and text or numbers as categories."
        )
    if same := [name for name, other in known.items() if type(other) is type(value) and other == value]:
        return {"kind": "reference", "to": same[0]}
    own = {field.name: encode(getattr(value, field.name), known) for field in fields(value) if field.init}
    return {"kind": _NAMES[type(value)], **own}


def _flat(array: Any) -> list[Any]:
    values = array.ravel().tolist()
    return values if np.isfinite(array).all() else encode(values)


def decode(saved: Any, known: Mapping[str, Any] | None = None) -> Any:
    """The inverse of `encode`, except that every list becomes a tuple."""
    if isinstance(saved, list):
        return tuple(decode(item, known) for item in saved)
    if not isinstance(saved, dict):
        return saved
    kind, rest = saved["kind"], {name: value for name, value in saved.items() if name != "kind"}
    match kind:
        case "number":
            return float(rest["value"])
        case "numbers" | "integers" | "flags":
            return np.array(decode(rest["values"]), _DTYPES[kind]).reshape(rest["shape"])
        case "mapping":
            return dict(decode(rest["items"], known))
        case "coding":
            return Coding.from_json(rest)
        case "reference":
            return (known or {})[rest["to"]]
    if kind not in KINDS or rest.keys() - {field.name for field in fields(KINDS[kind])}:
        raise TrajmixError(f"it has a {kind!r} that this version of trajmix cannot build. Upgrade trajmix.")
    return KINDS[kind](**{name: decode(value, known) for name, value in rest.items()})
