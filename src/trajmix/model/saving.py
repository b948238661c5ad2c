"""A fitted model as a JSON file that holds no subject's rows or ids. docs/prediction.md describes the format."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trajmix import __version__
from trajmix.data.formula import Coding
from trajmix.data.limits import MAX_CLASSES, check_limit
from trajmix.data.write import PathLike, write_text
from trajmix.errors import TrajmixError
from trajmix.inference.uncertainty import Uncertainty
from trajmix.model.codec import decode, encode
from trajmix.model.family_response import FamilyResponse
from trajmix.model.fit import Fit
from trajmix.model.mixture import Mixture
from trajmix.model.probe import make_probe, probe_results
from trajmix.model.saved_fit import SavedFit, Statistics
from trajmix.model.specification import Specification

FORMAT = "trajmix model"
VERSION = 1
MAX_BYTES = 500_000_000
AGREEMENT = 1e-6  # relative; platforms differ in their last digits
NAME = ("outcome", "part", "class", "term")
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def save(fit: Fit, path: PathLike) -> None:
    if not isinstance(fit, SavedFit):
        _refuse_identifiers(fit)
    mixture, statistics, (times, values) = fit.mixture, Statistics.of(fit), make_probe(fit)
    known = _references(fit.model)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"trajmix {__version__}",
        "model": encode(fit.model),
        "classes": {name: encode(getattr(mixture, name)) for name in ("labels", "order", "reference")},
        "estimates": _estimates(fit),
        "statistics": {field.name: encode(getattr(statistics, field.name)) for field in fields(statistics)},
        "encoding": encode(mixture.encoding, known),
        "profiles": encode(fit.profiles),
        "parameters": {field.name: encode(getattr(fit.uncertainty, field.name)) for field in fields(Uncertainty)},
        "probe": {"times": times, "values": encode(values), "results": encode(probe_results(fit, times, values))},
    }
    text = _laid_out(document | {"checksum": _checksum(document)})
    _restore(json.loads(text))  # a file that could not be read back must not replace one that can
    write_text(path, text)


def load(path: PathLike) -> Fit:
    """Read a model that `Fit.save` wrote, and verify it. Nothing in the file is run.

    It predicts, forecasts and reports as the original did. What needs the original subjects is refused.
    """
    file = Path(path).expanduser()
    try:
        check_limit(file.stat().st_size, MAX_BYTES, "bytes", "That is too large for a saved model.")
        return _restore(_parse(file.read_bytes()))
    except OSError as error:
        raise TrajmixError(f'"{path}" cannot be read: {error.strerror}.') from None
    except TrajmixError as error:
        raise TrajmixError(f'"{path}" cannot be loaded: {error}') from None
    except MALFORMED as error:
        raise TrajmixError(f'"{path}" is damaged ({error!r}). Save the model again.') from error


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        if FORMAT.encode() in content[:100]:
            raise TrajmixError("it is cut short or damaged. Copy it, or save the model, again.") from None
        return None


def _restore(document: Any) -> SavedFit:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise TrajmixError("it is not a saved model. Write one with fit.save(...) or trajmix fit --save.")
    if (version := document.get("version")) != VERSION:
        raise TrajmixError(f"it has format {version}, and this trajmix reads format {VERSION}. Upgrade trajmix.")
    if document.get("checksum") != _checksum({name: part for name, part in document.items() if name != "checksum"}):
        raise TrajmixError("it was edited or damaged after it was saved. Use the original, or save the model again.")

    def section(name: str) -> dict[str, Any]:
        return {key: decode(value) for key, value in document[name].items()}

    model, classes, uncertainty = decode(document["model"]), section("classes"), Uncertainty(**section("parameters"))
    check_limit(len(classes["order"]), MAX_CLASSES**2, "classes", "Save the model again.")
    mixture = Mixture(decode(document["encoding"], _references(model)), uncertainty.theta, **classes)
    fit = SavedFit(mixture, uncertainty, decode(document["profiles"]), Statistics(**section("statistics")))
    _verify(fit, document["estimates"], **section("probe"))
    return fit


def _verify(fit: Fit, estimates: list[dict[str, Any]], times: Any, values: Any, results: Any) -> None:
    """The checksum shows that the file is unchanged, and this that it still means the same."""
    again = probe_results(fit, times, values)
    same = again.shape == results.shape and np.allclose(again, results, AGREEMENT, AGREEMENT / 1000, equal_nan=True)
    now = {_name(row): row["estimate"] for row in _estimates(fit)}
    # By name, so that a later release may report other quantities. One with no standard error may be mere rounding.
    for row in (row for row in estimates if row["se"] and _name(row) in now):
        same &= abs(now[_name(row)] - row["estimate"]) <= AGREEMENT * (abs(row["estimate"]) + row["se"])
    if not same:
        raise TrajmixError(
            f"trajmix {__version__} does not reproduce the check values that were stored with the model. "
            "Use the version that wrote it, or fit the model again."
        )


def _name(row: dict[str, Any]) -> tuple[object, ...]:
    return tuple(row.get(key) for key in NAME)


def _references(model: Specification) -> dict[str, Specification]:
    return {"model": model} | {f"outcome {number}": one for number, one in enumerate(model.outcomes, 1)}


def _estimates(fit: Fit) -> list[dict[Any, Any]]:
    table = fit.parameters.filter([*NAME, "estimate", "se"]).replace([np.inf, -np.inf], np.nan)
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _checksum(document: dict[str, Any]) -> str:
    """Of the content, so that a change of spacing or line ends in transit does no harm."""
    return hashlib.sha256(json.dumps(document, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _laid_out(document: dict[str, Any]) -> str:
    """One line for each entry of each section, for those who must read a file before they release it."""

    def compact(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    def section(value: Any) -> str:
        if isinstance(value, dict):
            return "{\n" + ",\n".join(f"  {compact(key)}: {compact(item)}" for key, item in value.items()) + "\n }"
        if isinstance(value, list):
            return "[\n" + ",\n".join(f"  {compact(item)}" for item in value) + "\n ]"
        return compact(value)

    return "{\n" + ",\n".join(f" {compact(name)}: {section(value)}" for name, value in document.items()) + "\n}\n"


def _refuse_identifiers(fit: Fit) -> None:
    """A category's values are stored, so it must not be one that names subjects."""
    for column, subject in _categories(fit):
        owners = pd.Series(subject).groupby(pd.factorize(column)[0]).agg(["min", "max"])
        alone = (owners["min"] == owners["max"]).to_numpy() & (fit.sample.copies[owners["min"]] == 1)
        if column.name == fit.model.id or (len(alone) > 2 and alone.mean() > 0.5):
            raise TrajmixError(
                f'Most values of "{column.name}" belong to one subject each, so a saved model would identify them. '
                "Group its values, or leave it out of the model."
            )


def _categories(fit: Fit) -> Iterator[tuple[pd.Series, Any]]:
    """Each covariate that is no plain number, with the subject of each of its rows."""
    encoding, panel = fit.mixture.encoding, fit.sample.panel
    coded = {name for coding in _codings(encode(encoding)) for _, name in coding.categorical_columns} | {fit.model.id}
    everybody = np.arange(len(panel.ids))
    frames = [(panel.subjects, encoding.membership.coding.columns, everybody)] + [
        (rows.frame, [name for name in model.needs.covariates if name != model.time], everybody.repeat(rows.counts))
        for model, rows in zip(fit.model.outcomes, panel.rows, strict=True)
    ]
    for frame, names, subject in frames:
        yield from ((frame[name], subject) for name in names if name in coded or frame[name].dtype.kind != "f")


def text_columns(fit: Fit) -> list[str]:
    """The columns whose categories the model knows as text."""
    saved = encode(fit.mixture.encoding)
    covariates = [
        name
        for coding in _codings(saved)
        for label, name in coding.categorical_columns
        if any(isinstance(level, str) for level in coding.levels[label])
    ]
    outcomes = [
        response.shape.model.needs.outcome[0]
        for response in fit.mixture.encoding.responses
        if isinstance(response, FamilyResponse)
        and any(isinstance(one, str) for one in getattr(response.family, "levels", ()))
    ]
    return list(dict.fromkeys(covariates + outcomes))


def _codings(saved: Any) -> Iterator[Coding]:
    """Wherever in what is to be written they are."""
    if isinstance(saved, dict) and saved.get("kind") == "coding":
        yield decode(saved)
    elif isinstance(saved, dict | list):
        for item in saved.values() if isinstance(saved, dict) else saved:
            yield from _codings(item)
