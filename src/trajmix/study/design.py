"""A study's design: read from TOML or a dictionary, crossed into settings, and checked in full."""

import math
import os
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import combinations, pairwise, product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from trajmix.arguments import require_count
from trajmix.data.frames import quoted
from trajmix.data.limits import check_limit
from trajmix.errors import TrajmixError
from trajmix.inference.criteria import PENALTIES
from trajmix.model.specification import Specification
from trajmix.study.faults import Faults, Section, unknown
from trajmix.study.population import Population
from trajmix.study.setting import Setting, read_setting
from trajmix.study.source import Draws

MAX_DESIGN_BYTES = 1_000_000
MAX_SETTINGS = 500
MAX_ANALYSES = 500_000  # settings x replicates x models
BLOCK_ROWS, LARGEST_BLOCK, IRREGULAR_BLOCK = 400_000, 100, 5
BLOCK_WORK = 150_000_000  # data sets x rows x starts x the classes of all fits
TABLES = ("population", "sample", "analysis", "models")
# The results have columns of these names, so a factor cannot.
RESERVED = """
    setting model replicate classes criterion share mcse part term class truth estimate mean bias sd rmse status fits
    assigned true median errors coverage accuracy entropy loglik parameters count needed used q25 q75 n_subjects
""".split()  # noqa: SIM905
RESERVED += PENALTIES

Level = tuple[Any, dict[str, Any]]  # its label, and what it changes


class _File(Section):
    title: str = "Monte Carlo study"
    notes: str = ""
    replicates: Annotated[int, Field(ge=1, strict=True)] = 200
    seed: Annotated[int, Field(ge=0, strict=True)] = 0
    population: dict[str, Any] = Field(default_factory=dict)
    sample: dict[str, Any] = Field(default_factory=dict)
    analysis: dict[str, Any] = Field(default_factory=dict)
    models: dict[str, Any] = Field(default_factory=dict)
    factors: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """A checked design. Replicates come in blocks whose size and seed depend on the design alone."""

    title: str
    notes: str
    replicates: int
    seed: int
    settings: tuple[Setting, ...]

    def __repr__(self) -> str:
        return f"<Design: {self.title}, {len(self.settings)} settings, {self.replicates} replicates>"

    @property
    def factors(self) -> list[str]:
        return list(self.settings[0].levels)

    @property
    def levels(self) -> pd.DataFrame:
        """Each setting's number, from 1, and its level of every factor."""
        return pd.DataFrame([{"setting": number, **one.levels} for number, one in enumerate(self.settings, 1)])

    def blocks(self, setting: int) -> list[range]:
        """Of replicates, which are numbered from 1. Each takes some seconds to fit, and lies within one draw."""
        own, drawn, end = self.settings[setting - 1], self._largest_block(setting), self.replicates + 1
        effort, classes = own.analysis.effort, max(sum(one.classes) for one in own.candidates.values())
        size = max(1, BLOCK_WORK // (own.source.cohort.rows * effort.starts * effort.rounds * classes))
        firsts = [first for first in range(1, end) if (first - 1) % drawn % size == 0]
        return [range(*pair) for pair in pairwise([*firsts, end])]

    def draws(self, setting: int, block: range) -> Iterator[tuple[int, Draws]]:
        """Batches of data sets, each with its first replicate.

        The data depend on neither the number of replicates nor the models and their analysis.
        """
        source = self.settings[setting - 1].source
        together = self._largest_block(setting) if source.is_regular else 1
        for first in block[::together]:
            number, skipped = divmod(first - 1, together)
            rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(setting, number)))
            yield first, source.draw(rng, together).take(range(skipped, skipped + min(together, len(block))))

    def data(self, setting: int = 1, replicate: int = 1) -> pd.DataFrame:
        """One of the study's data sets, with each subject's class in `true_class`."""
        require_count("setting", setting, 1, len(self.settings))
        require_count("replicate", replicate, 1)
        return next(self.draws(setting, range(replicate, replicate + 1)))[1].data(0)

    def _largest_block(self, setting: int) -> int:
        source = self.settings[setting - 1].source
        return min(max(1, BLOCK_ROWS // source.cohort.rows), LARGEST_BLOCK if source.is_regular else IRREGULAR_BLOCK)


def bundled() -> list[str]:
    """The names of the designs that come with trajmix."""
    return sorted(Path(file.name).stem for file in (files(__package__) / "designs").iterdir())


def load(design: str | os.PathLike[str] | Mapping[str, Any], **changes: Any) -> Design:
    """Read and check a design. `DesignError` lists every fault by key.

    Args:
        design: A TOML file, the name of a bundled design, or a dictionary of the same shape. In a dictionary,
            the population may be a `Population` or a fit, and each model a `Model`.
        changes: Keys to replace, such as `replicates=50` or `sample={"subjects": 750}`.
    """
    if not isinstance(design, str | os.PathLike | Mapping):
        raise TrajmixError(f"A design is a TOML file, a bundled name or a dictionary, not {type(design).__name__}.")
    tables = design if isinstance(design, Mapping) else _parsed(design)
    folder = Path() if isinstance(design, Mapping) else Path(design).expanduser().parent
    faults, changes = Faults(), _as_tables(changes)
    file = faults.read(_File, "", _merged(_as_tables(tables), changes))
    factors = _factors(file.factors, faults)
    _require_one_source(factors, changes, faults)
    count = math.prod(map(len, factors.values()))
    with faults.under("factors"):
        check_limit(count, MAX_SETTINGS, "settings", "Use fewer factors or levels, or split the study.")
    with faults.under("replicates"):
        analyses = count * file.replicates * max(1, len(file.models))
        check_limit(analyses, MAX_ANALYSES, "settings x replicates x models", "Use fewer, or split the study.")
    crossed = factors if count <= MAX_SETTINGS else {name: levels[:1] for name, levels in factors.items()}
    settings = _settings(file, crossed, folder, faults)
    faults.raise_any()
    return Design(file.title, file.notes.strip(), file.replicates, file.seed, tuple(settings))


def _require_one_source(factors: Mapping[str, list[Level]], changes: Mapping[str, Any], faults: Faults) -> None:
    """Otherwise one value would silently replace the other, and settings would not be what their levels say."""
    varied = {name: {path for _, own in levels for path, _ in _leaves(own)} for name, levels in factors.items()}
    for name, paths in varied.items():
        for path in sorted(paths & {path for path, _ in _leaves(changes)}):
            faults.add(".".join(path), f'The factor "{name}" varies this. Change the factor instead.')
    for first, second in combinations(varied, 2):
        for path in sorted(varied[first] & varied[second]):
            faults.add(".".join(path), f'The factors "{first}" and "{second}" both vary this. Leave it to one.')


def text_of(design: str | os.PathLike[str]) -> str:
    """Of a bundled design or a file."""
    path = Path(design).expanduser()
    if design in bundled():
        return (files(__package__) / "designs" / f"{design}.toml").read_text("utf-8")
    if not path.is_file():
        raise TrajmixError(f'There is no design file "{design}". The bundled designs are {quoted(bundled(), 20)}.')
    check_limit(path.stat().st_size, MAX_DESIGN_BYTES, "bytes in a design file", "Is it the right file?")
    return path.read_text("utf-8-sig")


def _parsed(design: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(text_of(design))
    except (UnicodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise TrajmixError(f'"{design}" is not a TOML file in UTF-8: {error}.') from None


def _as_tables(given: Mapping[str, Any]) -> dict[str, Any]:
    """Python's objects, as the tables that stand for them."""
    tables = dict(given)
    population, models = tables.get("population"), tables.get("models")
    if hasattr(population, "mixture"):
        population = Population(population)
    if isinstance(population, Population):
        stated = {"model": population.model, "parameters": population.parameters}
        tables["population"] = stated if population.fitted is None else {"fitted": population.fitted}
    if isinstance(models, Sequence) and all(isinstance(model, Specification) for model in models):
        titles = [model.title for model in models]
        numbered = titles if len(set(titles)) == len(titles) else [f"{n}. {one}" for n, one in enumerate(titles, 1)]
        models = dict(zip(numbered, models, strict=True))
    if isinstance(models, Mapping):
        tables["models"] = {
            name: {"model": one} if isinstance(one, Specification) else one for name, one in models.items()
        }
    return tables


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merged(base[key], value) if both_tables else value
    return merged


def _leaves(table: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Every value with the keys that lead to it. At the top, "sample.subjects" means the same in quotes as without."""
    for key, value in table.items():
        own = (*path, key) if path else _path(str(key))
        yield from _leaves(value, own) if isinstance(value, Mapping) and value else [(own, value)]


def _path(key: str) -> tuple[str, ...]:
    """The last part may hold dots of its own, as in "population.parameters.residual variance at 0.5"."""
    return tuple(key.split(".", 3 if key.startswith("sample.covariates.") else 2))


def _nested(path: tuple[str, ...], value: Any) -> Any:
    return {path[0]: _nested(path[1:], value)} if path else value


def _factors(table: Mapping[str, Any], faults: Faults) -> dict[str, list[Level]]:
    """A key of the design with a list of values, or a name with a table of named levels."""
    factors: dict[str, list[Level]] = {}
    for name, given in table.items():
        if name.split(".")[0] not in TABLES:
            factors[name] = _named_levels(name, given, faults)
            continue
        for path, values in _leaves({name: given}):
            key = ".".join(path)
            labels = [one if np.isscalar(one) else str(one) for one in values] if np.iterable(values) else []
            if len(path) < 2 or isinstance(values, str) or not labels or len(set(labels)) < len(labels):
                faults.add(f"factors.{key}", "Give a list of different values, as in sample.subjects = [200, 400].")
            elif key in factors:
                faults.add(f"factors.{key}", "It is given twice. Keep one.")
            else:
                factors[key] = [(label, _nested(path, one)) for label, one in zip(labels, values, strict=True)]
    last = {key: key.rsplit(".")[-1] for key in factors}
    taken = Counter([*last.values(), *RESERVED])
    return {key if taken[last[key]] > 1 else last[key]: levels for key, levels in factors.items() if levels}


def _named_levels(name: str, table: Any, faults: Faults) -> list[Level]:
    if name in RESERVED:
        faults.add(f"factors.{name}", "The results have a column of this name. Choose another.")
    if not (isinstance(table, Mapping) and table and all(isinstance(one, Mapping) for one in table.values())):
        example = "sample.subjects = [200, 400], or named levels such as small = { sample.subjects = 200 }"
        faults.add(f"factors.{name}", f"Give a whole key with its values, such as {example}.")
        return []
    levels: list[Level] = [(label, {}) for label in table]
    for label, changes in levels:
        for path, value in _leaves(_as_tables(table[label])):
            if path[0] in TABLES and len(path) > 1:
                changes.update(_merged(changes, _nested(path, value)))
            else:
                faults.add(f"factors.{name}.{label}.{path[0]}", unknown(path[0], [f"{one}.KEY" for one in TABLES]))
    return levels


def _settings(file: _File, factors: dict[str, list[Level]], folder: Path, faults: Faults) -> list[Setting]:
    settings = []
    where: dict[tuple[str, str], list[dict[str, Any]]] = {}  # the settings that have each fault
    cells = list(product(*factors.values()))
    for cell in cells:
        tables, own = {name: getattr(file, name) for name in TABLES}, Faults()
        for _, changes in cell:
            tables = _merged(tables, changes)
        levels = {name: label for name, (label, _) in zip(factors, cell, strict=True)}
        if (setting := read_setting(tables, levels, folder, own)) is not None:
            settings.append(setting)
        for fault in own.found:
            where.setdefault(fault, []).append(levels)
    for (key, message), found in where.items():
        common = [f"{name} is {level}" for name, level in found[0].items() if all(one[name] == level for one in found)]
        when = " and ".join(common or [f"{name} is {level}" for name, level in found[0].items()])
        faults.add(key, message if len(found) == len(cells) else f"When {when}: {message}")
    return settings
