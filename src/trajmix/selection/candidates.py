"""The models worth trying on a data set: curves, by dependence within subjects, by what varies."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from trajmix.data.formula import quote
from trajmix.data.panel import Panel
from trajmix.data.schedule import Schedule
from trajmix.errors import TrajmixError
from trajmix.families import CensoredNormal
from trajmix.families.family import Family, Pointwise
from trajmix.model.constructors import free_means, polynomial
from trajmix.model.dual import DualTrajectory
from trajmix.model.model import Model
from trajmix.model.sample import Sample, panel_of
from trajmix.model.specification import Specification

Settings = Mapping[str, Any]

DEPENDENCE = frozenset({"correlation", "nugget", "random"})
SPREAD = frozenset({"variance", "by_class"})
MOST_FREE_MEANS = 15
MOST_PATTERN_WAVES = 12  # beyond this, a parameter for each wave or lag is too many to earn its keep
SUBJECTS_PER_COVARIANCE = 5  # for each entry of an unstructured matrix


class Place(NamedTuple):
    """A candidate's coordinates. Neighbours differ in one."""

    curve: int
    dependence: int
    spread: int


@dataclass(frozen=True)
class Candidate:
    model: Specification
    curve: str
    structure: str
    place: Place | None = None  # the user's own models have none, and are all tried
    core: bool = True  # one of the standard structures, which are always shown

    @property
    def label(self) -> str:
        return f"{self.curve}; {self.structure}"

    @property
    def method(self) -> str:
        return " + ".join(dict.fromkeys(outcome.method for outcome in self.model.measured))

    @property
    def independent(self) -> bool:
        return all(one.random is None and one.correlation == "independent" for one in self.model.measured)

    @property
    def fixed_classes(self) -> int | None:
        """A formula for each class fixes their number."""
        return next((len(one.formulas) for one in self.model.measured if not isinstance(one.formula, str)), None)


@dataclass(frozen=True)
class Coverage:
    """What the visits can support."""

    schedule: Schedule
    times: int  # distinct ones
    visits: int  # the most that a fair number of subjects have
    subjects: int

    @classmethod
    def of(cls, sample: Sample) -> "Coverage":
        rows = sample.problem.observations[0]
        visits = int(np.quantile(rows.counts, 0.9, method="higher"))
        schedule = sample.encoding.responses[0].shape.schedule
        return cls(schedule, len(np.unique(rows.time)), visits, sample.n_subjects)

    @property
    def waves(self) -> int:
        return len(self.schedule.waves)

    @property
    def evenly_spaced(self) -> bool:
        """Whether a lag in waves is a lag in time."""
        steps = np.diff(self.schedule.waves) / np.diff(self.schedule.positions)
        return self.times == self.waves and bool(np.allclose(steps, steps[:1], rtol=0.05))


def default_candidates(base: Model, sample: Sample, curves: Sequence[str], fixed: frozenset[str]) -> list[Candidate]:
    """Variations on `base`, simplest first. The user has chosen the `fixed` arguments, and perhaps the `curves`."""
    coverage = Coverage.of(sample)
    named = {text: text for text in curves} or dict(_curves(base, coverage))
    dependences = [({}, True)] if fixed & DEPENDENCE else list(_dependences(base, coverage))
    found = []
    for (row, (name, text)), (column, (settings, core)) in product(enumerate(named.items()), enumerate(dependences)):
        model = base.replace(formula=f"{base.outcome} ~ {text}", **settings)
        spreads = [{}] if fixed & SPREAD else _spreads(model, coverage)
        for depth, spread in enumerate(spreads):
            if spread is not None:
                varied = model.replace(**spread)
                found.append(Candidate(varied, name, varied.structure, Place(row, column, depth), core and not depth))
    return found


def _curves(base: Model, coverage: Coverage) -> Iterator[tuple[str, str]]:
    if coverage.times == 1:
        raise TrajmixError(f'"{base.time}" has one value only, so there are no trajectories. Check the column.')
    yield "line", polynomial(base.time, 1)
    if coverage.times >= 3:
        yield "quadratic", polynomial(base.time, 2)
    free = 4 <= coverage.times == coverage.waves <= MOST_FREE_MEANS
    for df, times, visits in (3, 4 + free, 1), (5, 9, 6), (8, MOST_FREE_MEANS + 1, 12):
        if coverage.times >= times and coverage.visits >= visits:
            yield f"spline ({df} df)", f"1 + ns({quote(base.time)}, df={df})"
    if free:
        yield "free means", free_means(base.time)


def _dependences(base: Model, coverage: Coverage) -> Iterator[tuple[Settings, bool]]:
    """Each with whether it is one of the standard ones."""
    yield {}, True
    if coverage.visits >= 2 and base.distribution.correlated:
        yield {"correlation": "cs"}, True
        if max(coverage.visits, coverage.times) >= 3:
            yield from _over_time(base.time, coverage)
    elif coverage.visits >= 2 and base.distribution.takes_random:
        yield {"random": "1"}, True


def _over_time(time: str, coverage: Coverage) -> Iterator[tuple[Settings, bool]]:
    """Correlations that change with the times of the visits."""
    visits, waves, slope = coverage.visits, coverage.waves, {"random": polynomial(time, 1)}
    serial = {"correlation": "ar1" if waves and coverage.evenly_spaced else "exponential"}
    yield serial, True
    if waves and not coverage.evenly_spaced:
        yield {"correlation": "ar1"}, False
    yield slope, True
    if visits >= 3:
        yield {"random": "1", **serial}, False
    if visits >= 4:
        yield slope | serial, False
        yield {"random": polynomial(time, 2)}, False
    if visits >= 6:
        yield {"random": "1", "nugget": True, **serial}, False
        yield {"nugget": True, **slope, **serial}, False
    if 4 <= waves <= MOST_PATTERN_WAVES:
        yield {"correlation": "toeplitz"}, False
    if 3 <= waves <= MOST_PATTERN_WAVES and coverage.subjects >= SUBJECTS_PER_COVARIANCE * waves * (waves + 1) / 2:
        yield {"correlation": "unstructured", "variance": "by_time"}, False


def _spreads(model: Model, coverage: Coverage) -> list[Settings | None]:
    """What may vary between waves and classes, with None where a choice does not apply."""
    family = model.distribution
    own = [part for part in ("variance", "inflation") if part in family.parts]
    if model.correlation == "unstructured":
        return [{}, None, {"by_class": own}]
    by_wave = (
        {"variance": "by_time"}
        if family.has_dispersion and not _is_discrete(family) and 2 <= coverage.waves <= MOST_PATTERN_WAVES
        else None
    )
    correlation = ["correlation"] * (model.correlation != "independent")
    scaled = [*correlation, *["random_scale"] * (model.random is not None)]
    return [
        {},
        by_wave,
        {"by_class": own} if own else None,
        {"by_class": [*own, *scaled]} if scaled else None,
        {"by_class": ["random"]} if family.correlated and model.random is not None else None,
        {"by_class": own, **by_wave} if by_wave and model.method in ("LCA", "LCTA") else None,
    ]


def shared_panel(data: object, models: Sequence[Specification]) -> Panel:
    """The rows and subjects that every model can use."""
    constant = {name: problem for model in models for name, problem in model.subject_columns.items()}
    needed = [{name for one in model.measured for name in one.needs.covariates} for model in models]
    return panel_of(models[0], data, constant, also=tuple(sorted(set.union(*needed) - needed[0])))


def own_candidates(models: Sequence[Specification]) -> list[Candidate]:
    """The user's models, once each, under labels that tell them apart."""
    if not models or not all(isinstance(model, Specification) for model in models):
        raise TrajmixError("models must be a list of models, such as [tm.lcta(...), tm.cpmm(...)].")
    if any(isinstance(model, DualTrajectory) for model in models):
        raise TrajmixError("A dual-trajectory model has classes for each outcome. Run select on each outcome alone.")
    distinct = [model for place, model in enumerate(models) if model not in models[:place]]
    for model in distinct[1:]:
        _require_comparable(distinct[0], model)
    names = [(_curve_of(model), _structure_of(model)) for model in distinct]
    repeats = Counter(names)
    return [
        Candidate(model, curve, structure + f" (model {number})" * (repeats[curve, structure] > 1))
        for number, (model, (curve, structure)) in enumerate(zip(distinct, names, strict=True), 1)
    ]


def _curve_of(model: Specification) -> str:
    curves = [" | ".join(one.curves) + f", common {one.common}" * bool(one.common) for one in model.measured]
    curves += [f"dropout {one.dropout}" for one in model.measured if one.dropout]
    return " & ".join(curves) + f", membership {model.membership}" * (model.membership != "1")


def _structure_of(model: Specification) -> str:
    def words(one: Model) -> str:
        family = one.distribution.name
        return f"{family.replace('_', ' ')}, " * (family != "gaussian") + one.structure

    return " & ".join(map(words, model.measured))


def _require_comparable(first: Specification, other: Specification) -> None:
    """Likelihoods can be compared only if they are of the same values."""

    def facts(model: Specification) -> dict[str, object]:
        shared = {name: getattr(model, name) for name in ("id", "weights", "frequency", "cluster", "known_class")}
        return shared | {
            "outcome": [one.outcome.replace(" ", "").replace("`", "") for one in model.outcomes],
            "time": [one.time for one in model.outcomes],
            "kind of family": [_kind(one.distribution) for one in model.outcomes],
        }

    for (name, mine), theirs in zip(facts(first).items(), facts(other).values(), strict=True):
        if mine != theirs:
            raise TrajmixError(
                f"The models differ in {name} ({mine} and {theirs}), so their likelihoods cannot be compared. "
                f"Give them all the same {name}."
            )


def _kind(family: Family) -> str:
    """A probability and a density are in different units, and a censored outcome has some of each."""
    if isinstance(family, CensoredNormal):
        return f"censored at {family.bounds}"
    return "discrete" if _is_discrete(family) else "continuous"


def _is_discrete(family: Family) -> bool:
    return isinstance(family, Pointwise) and not family.continuous
