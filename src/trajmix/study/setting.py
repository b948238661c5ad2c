"""One cell of a design: a population, how it is sampled, and what is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from trajmix import families
from trajmix.covariance import PATTERNS
from trajmix.data.frames import quoted
from trajmix.data.limits import MAX_CLASSES
from trajmix.engine.search import Effort
from trajmix.errors import TrajmixError
from trajmix.inference.criteria import PENALTIES
from trajmix.inference.uncertainty import Errors
from trajmix.model.model import BY_CLASS, Model
from trajmix.model.multi import MultiTrajectory
from trajmix.model.saving import load
from trajmix.model.specification import Specification
from trajmix.study.cohort import MAX_SIMULATED_ROWS, Cohort
from trajmix.study.faults import Faults, Section
from trajmix.study.population import Population, read_proportions
from trajmix.study.recovery import Truth
from trajmix.study.source import Source

MAX_STARTS = 2000
TRIAL_SUBJECTS = 1000
TRIALS = 5  # a model that refuses this many data sets in a row is a fault of the design, not bad luck
INHERITED = ("formula", "id", "time", "family", "common", "membership", "wave")
OWN_MODEL = "true model"
OF_THE_ORIGINAL_DATA: dict[str, Any] = dict.fromkeys(["weights", "frequency", "cluster", "known_class"])


class Analysis(Section):
    classes: Annotated[list[Annotated[int, Field(ge=1, le=MAX_CLASSES)]], Field(min_length=1)] | None = None
    criteria: Annotated[list[Literal[*PENALTIES]], Field(min_length=1)] = ["aic", "bic", "abic"]  # type: ignore[valid-type]  # noqa: RUF012
    starts: Annotated[int, Field(ge=1, le=MAX_STARTS)] | Literal["adaptive"] = 20
    align: str = "optimal"
    coverage: list[Errors] = Field(default_factory=list)
    level: Annotated[float, Field(gt=0, lt=1)] = 0.95

    @property
    def effort(self) -> Effort:
        return Effort.of(None if self.starts == "adaptive" else self.starts)


class _ModelTable(Section):
    """The arguments of `Model`. Those left out keep its defaults."""

    model: Specification | None = None  # from Python: a model that the other keys modify
    formula: str | list[str] = ""
    id: str = "id"
    time: str = "time"
    family: Any = None
    common: str = ""
    membership: str = ""
    random: str = ""
    random_covariance: Literal["unstructured", "diagonal"] | None = None
    correlation: Literal[*PATTERNS] | None = None  # type: ignore[valid-type]
    nugget: bool = False
    variance: Literal["constant", "by_time"] | None = None
    by_class: list[Literal[*BY_CLASS]] = Field(default_factory=list)  # type: ignore[valid-type]
    wave: str = ""
    dropout: str = ""

    def build(self, inherited: Mapping[str, Any]) -> Specification:
        given = {name: getattr(self, name) for name in self.model_fields_set & _ModelTable.model_fields.keys()}
        given = {name: None if value == "" else value for name, value in given.items() if name != "model"}
        if "family" in given:
            given["family"] = _family(given["family"])
        if self.model is None:
            return Model(**{"formula": "", "id": self.id, "time": self.time, **inherited, **given})
        if given and not isinstance(self.model, Model):
            raise TrajmixError(f"A model with several outcomes cannot be changed by {quoted(given)}.")
        return self.model.replace(**given) if isinstance(self.model, Model) else self.model


class _PopulationTable(_ModelTable):
    fitted: Any = None
    parameters: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model to fit, with the truth against which its estimates are held."""

    model: Specification
    classes: tuple[int, ...]  # among which the criteria choose
    truth: Truth | None  # None if it cannot have the true number of classes


@dataclass(frozen=True, eq=False)
class Setting:
    levels: dict[str, Any]  # of each factor
    source: Source
    analysis: Analysis
    candidates: dict[str, Candidate]

    @property
    def true_classes(self) -> int:
        return self.source.mixture.classes


def read_setting(tables: Mapping[str, Any], levels: dict[str, Any], folder: Path, faults: Faults) -> Setting | None:
    """Everything that can be checked is, even after a fault."""
    cohort = Cohort.read(tables["sample"], faults, "sample")
    analysis = faults.read(Analysis, "analysis", tables["analysis"])
    population, source = _population(tables["population"], folder, faults), None
    if population is not None:
        with faults.under(""):
            source = population.source(cohort)
    models = _models(tables["models"], None if population is None else population.model, faults)
    if source is None:
        return None
    if cohort.sizes == "fixed" and cohort.rows <= MAX_SIMULATED_ROWS:
        sizes = np.bincount(cohort.fixed_classes(source.proportions), minlength=source.mixture.classes)
        if not sizes.all():
            faults.add("sample.subjects", f"Class {sizes.argmin() + 1} would have no subjects. Use more.")
    candidates = {}
    for name, model in models.items():
        with faults.under(f"models.{name}"):
            candidates[name] = _candidate(model, source, analysis, faults)
    return Setting(levels, source, analysis, candidates)


def _population(table: Mapping[str, Any], folder: Path, faults: Faults) -> Population | None:
    read = faults.read(_PopulationTable, "population", table)
    if read.fitted is not None:
        if others := table.keys() - {"fitted"}:
            faults.add("population.fitted", f"A fitted model is complete. Remove {quoted(sorted(others))}.")
        with faults.under("population.fitted"):
            return Population(_loaded(folder / read.fitted) if isinstance(read.fitted, str | Path) else read.fitted)
        return None
    read_proportions(read.parameters, faults, "population.parameters")
    with faults.under("population"):
        model = read.build({})
        if table.keys() & _ModelTable.model_fields.keys() <= read.model_fields_set:  # or it is not the model meant
            return Population(model, **read.parameters)
    return None


def _loaded(path: Path) -> Any:
    try:
        return load(path)
    except OSError as error:
        raise TrajmixError(f'"{path}": {error.strerror}.') from None


def _models(tables: Mapping[str, Any], population: Specification | None, faults: Faults) -> dict[str, Specification]:
    """A model has the population's mean structure unless it says otherwise, and the covariance that it states."""
    if not tables:
        return {} if population is None else {OWN_MODEL: _for_a_simple_sample(population)}
    inherited = {"formula": "y ~ 1"} if population is None else {}
    inherited |= {name: getattr(population, name) for name in INHERITED if hasattr(population, name)}
    models = {}
    for name, table in tables.items():
        with faults.under(f"models.{name}"):
            if not isinstance(table, Mapping):
                raise TrajmixError("Give each model a table of its own, such as [models.LCTA].")
            read = faults.read(_ModelTable, f"models.{name}", table)
            if table.keys() & _ModelTable.model_fields.keys() <= read.model_fields_set:
                models[name] = read.build(inherited)
    return models


def _for_a_simple_sample(model: Specification) -> Specification:
    """Simulated subjects are independent and equally likely, whatever the survey to which the population was fitted."""
    if isinstance(model, MultiTrajectory):
        return replace(
            model, models=[replace(one, **OF_THE_ORIGINAL_DATA) for one in model.models], **OF_THE_ORIGINAL_DATA
        )
    return replace(model, **OF_THE_ORIGINAL_DATA)


def _family(given: Any) -> Any:
    """A name, an object, or a table such as { name = "binomial", trials = 10 }."""
    settings = dict(given) if isinstance(given, Mapping) else {"name": given}
    name = settings.pop("name", None)
    if not isinstance(name, str | families.Family):
        raise TrajmixError('The family is a name, or a table such as { name = "binomial", trials = 10 }.')
    if not settings or name not in families.FAMILIES:
        return families.resolve(name)
    try:
        return families.FAMILIES[name](**settings)
    except TypeError:
        raise TrajmixError(f"The {name} family does not take the settings {settings}.") from None


def _candidate(model: Specification, source: Source, analysis: Analysis, faults: Faults) -> Candidate:
    """Tried on small data sets, so that a model that does not suit the visits is refused before the work starts."""
    true = source.mixture.classes
    own = {len(one.formulas) for one in model.outcomes if not isinstance(one.formula, str)}
    classes = tuple(sorted(own or set(analysis.classes or range(1, min(true + 2, MAX_CLASSES) + 1))))
    small = source.resized(min(source.cohort.subjects, TRIAL_SUBJECTS))
    for trial in range(TRIALS):
        try:
            sample = model.sample(small.draw(np.random.default_rng(trial)).data(0))
            break
        except TrajmixError:
            if trial == TRIALS - 1:
                raise
    sample.require_room_for(max(classes) if own else max(*classes, true))
    truth = None
    if not own or true in own:
        with faults.under("analysis.align"):
            truth = Truth.learn(source, sample, analysis.align)
    return Candidate(model, classes, truth)
