"""What a selection has fitted so far, and how those fits rank."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from trajmix.arrays import Array
from trajmix.data.panel import Panel
from trajmix.engine.search import SAME_OPTIMUM
from trajmix.errors import TrajmixError
from trajmix.parallel import Failure
from trajmix.selection.attempts import Found, Job
from trajmix.selection.candidates import Candidate
from trajmix.selection.rule import Measures, Rule

MOST_CLASSES = 12  # unless the user asks for more
NEAR = 6.0  # in score: a fit this close to the best is a rival
BREAKTHROUGH = 1.0  # a gain in log-likelihood that marks a new optimum


class Key(NamedTuple):
    candidate: int
    classes: int


@dataclass(frozen=True)
class Plan:
    """All that settles a selection, given the data."""

    candidates: tuple[Candidate, ...]
    classes: tuple[int, ...] | None  # None: from one up, while the best is at the edge
    rule: Rule
    seed: int
    exhaustive: bool


@dataclass
class Exploration:
    plan: Plan
    panel: Panel
    found: dict[Key, Found] = field(default_factory=dict)
    errors: dict[Key, str] = field(default_factory=dict)
    reached: dict[int, int] = field(default_factory=dict)  # the most classes that each candidate has been given
    breakthroughs: set[Key] = field(default_factory=set)  # new optima that the neighbours have yet to try
    improved: set[Key] = field(default_factory=set)  # fits that were bettered since the larger ones grew from them

    def __post_init__(self) -> None:
        self.rule = self.plan.rule  # as informed by the fits so far

    @property
    def measures(self) -> list[Measures]:
        return [self.found[key].measures for key in sorted(self.found)]

    def best(self, rule: Rule | None = None, among: Iterable[int] | None = None) -> Key | None:
        """The fit that the rule picks, from all the candidates or from some."""
        chosen = None if among is None else set(among)
        keys = sorted(key for key in self.found if chosen is None or key.candidate in chosen)
        place = (rule or self.rule).choose([self.found[key].measures for key in keys])
        return None if place is None else keys[place]

    def choice(self, rule: Rule | None = None) -> Key:
        """As `best`, but it says why if there is none."""
        if (key := self.best(rule)) is not None:
            return key
        if not self.found:
            raise TrajmixError(f"No model could be fitted. {self.errors[min(self.errors)]}")
        least = (rule or self.plan.rule).min_share
        small = f", or has a class below min_share={least}" * bool(least)
        raise TrajmixError(f"Every fit is degenerate{small}, so none can be recommended. Allow fewer classes.")

    def score(self, key: Key) -> float:
        return self.rule.score(self.found[key].measures)

    def at_edge(self, key: Key) -> bool:
        """Whether more classes were never tried for this candidate."""
        return key.classes == self.reached[key.candidate] and not self.plan.candidates[key.candidate].fixed_classes

    def standings(self) -> list[Key]:
        """Each candidate's own best fit, from the best candidate to the worst."""
        bests = [self.best(among=[candidate]) for candidate in sorted(self.reached)]
        return sorted((key for key in bests if key is not None), key=lambda key: round(self.score(key), 2))

    def solutions(self, candidate: int) -> dict[int, Array]:
        return {key.classes: found.solution.local for key, found in self.found.items() if key.candidate == candidate}

    def record(self, job: Job, outcome: dict[int, Found | str] | Failure) -> None:
        candidate = job.candidate
        if isinstance(outcome, Failure):  # the model does not suit the data, whatever the number of classes
            self.reached[candidate] = max(MOST_CLASSES, *job.classes)
            outcome = dict.fromkeys(job.classes if job.known else job.classes[:1], outcome.message)
        self.reached[candidate] = max(self.reached.get(candidate, 0), *outcome)
        for classes, result in outcome.items():
            key = Key(candidate, classes)
            if isinstance(result, str):
                self.errors[key] = result
                continue
            old = self.found.get(key)
            gain = np.inf if old is None else result.measures.loglik - old.measures.loglik
            if job.thorough and gain > BREAKTHROUGH:
                self.breakthroughs.add(key)
            if old is not None and gain > SAME_OPTIMUM:
                self.improved.add(key)
            if job.thorough or gain > SAME_OPTIMUM:
                self.found[key] = result
        self.rule = self.plan.rule.informed_by(self.measures)
