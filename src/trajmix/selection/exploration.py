"""The walk over candidates and class numbers.

It fits the standard structures, then every candidate that differs from a leader in one respect, until the leaders stay
put. Those fits are quick. The leaders and their close rivals are then searched thoroughly, and if that changes the
order the walk goes on. Each step depends only on the results of earlier steps, never on which finished first.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from trajmix.arrays import Array
from trajmix.data.panel import Panel
from trajmix.errors import TrajmixError
from trajmix.parallel import Failure, Workers
from trajmix.selection.attempts import Donation, Fitter, Found, Job
from trajmix.selection.candidates import Candidate
from trajmix.selection.rule import BIC, Measures, Rule

OPENING_CLASSES = 3
MOST_CLASSES = 12  # unless the user asks for more
MOST_SHOWN = 8  # for a standard structure that is out of the running
NEAR = 6.0  # in score: a fit this close to the best is a rival
RIVALS = 3  # of those, how many are searched thoroughly
BREAKTHROUGH = 1.0  # a gain in log-likelihood that marks a new optimum, which the neighbours should try too


class Key(NamedTuple):
    candidate: int
    classes: int


Jobs = dict[int, Job]  # by candidate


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
    _reached: dict[int, int] = field(default_factory=dict)  # the most classes that each candidate has been given
    _breakthroughs: set[Key] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.rule = self.plan.rule  # as informed by the fits so far

    def run(self, workers: Workers) -> None:
        """On Ctrl-C, what has finished stays in `found`."""
        steps: list[tuple[str, Callable[[], Jobs | dict[Key, Job]]]] = [
            ("Fitting the standard structures", self._opening),
            ("Trying other curves", lambda: self._neighbours(0)),
            ("Trying other variances", lambda: self._neighbours(2)),
            ("Trying other correlations", lambda: self._neighbours(1)),
            ("Adding classes", self._more_classes),
            ("Completing the table", self._catch_up),
            ("Sharing a new optimum", self._share),
            ("Searching the leaders thoroughly", self._thorough),
        ]
        with workers.team(Fitter(self.panel, self.plan.seed)) as run:
            while step := next(((label, jobs) for label, propose in steps if (jobs := propose())), None):
                label, jobs = step
                # The dearest go first, so that the cores finish together.
                queue = [(key.candidate if isinstance(key, Key) else key, job) for key, job in jobs.items()]
                queue.sort(key=lambda item: -sum(item[1].classes))
                for position, outcome in run([job for _, job in queue], label):
                    self._record(*queue[position], outcome)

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
        return key.classes == self._reached[key.candidate] and not self.plan.candidates[key.candidate].fixed_classes

    def standings(self) -> list[Key]:
        """Each candidate's own best fit, from the best candidate to the worst."""
        bests = [self.best(among=[candidate]) for candidate in sorted(self._reached)]
        return sorted((key for key in bests if key is not None), key=lambda key: round(self.score(key), 2))

    def _record(self, candidate: int, job: Job, outcome: dict[int, Found | str] | Failure) -> None:
        if isinstance(outcome, Failure):  # the model does not suit the data, whatever the number of classes
            self._reached[candidate] = max(MOST_CLASSES, *job.classes)
            outcome = dict.fromkeys(job.classes if job.known else job.classes[:1], outcome.message)
        self._reached[candidate] = max(self._reached.get(candidate, 0), *outcome)
        for classes, result in outcome.items():
            key = Key(candidate, classes)
            if isinstance(result, str):
                self.errors[key] = result
                continue
            old = self.found.get(key)
            gain = np.inf if old is None else result.measures.loglik - old.measures.loglik
            if job.thorough and gain > BREAKTHROUGH:
                self._breakthroughs.add(key)
            if job.thorough or gain > 0.01:
                self.found[key] = result
        self.rule = self.plan.rule.informed_by(self.measures)

    def _leaders(self) -> list[Key]:
        """The best fit, its closest rival, and BIC's choice."""
        if (best := self.best()) is None:
            return []
        return list(dict.fromkeys([best, *self._rivals(best)[:1], self.best(BIC) or best]))

    def _rivals(self, best: Key) -> list[Key]:
        """The close fits that would change the number of classes, closest first."""
        others = [key for key in sorted(self.found) if key.classes != best.classes]
        limit = self.score(best) + NEAR
        return sorted((key for key in others if self.score(key) < limit), key=lambda key: round(self.score(key), 2))

    def _opening(self) -> Jobs:
        def opens(one: Candidate) -> bool:
            return self.plan.exhaustive or one.place is None or (one.core and one.place.curve == 0)

        untried = [place for place in self._untried() if opens(self.plan.candidates[place])]
        return {place: self._ladder(place, OPENING_CLASSES, OPENING_CLASSES + 1) for place in untried}

    def _neighbours(self, axis: int) -> Jobs:
        jobs: Jobs = {}
        for leader in self._leaders():
            for place in set(self._around(leader.candidate, axis)) & set(self._untried()):
                jobs.setdefault(place, self._ladder(place, max(leader.classes, 2), leader.classes + 1, leader))
        return dict(sorted(jobs.items()))

    def _around(self, candidate: int, axis: int) -> Iterator[int]:
        """The candidates that differ on this axis only. A standard structure is a neighbour of all with its curve."""
        if (centre := self.plan.candidates[candidate].place) is None:
            return
        for number, other in enumerate(self.plan.candidates):
            differs = {one for one in range(3) if other.place is not None and other.place[one] != centre[one]}
            if differs <= {axis} or (axis == 1 and other.core and 0 not in differs):
                yield number

    def _more_classes(self) -> Jobs:
        """Leaders go one class further. The first goes two, since one more class may not help where two do."""
        further = [(key.candidate, key.classes + (1 if rank else 2)) for rank, key in enumerate(self._leaders())]
        return self._extend((place, classes, classes, None) for place, classes in further)

    def _catch_up(self) -> Jobs:
        """Give the leaders' neighbours as many classes as the leaders have, and follow each to its own best."""
        leaders, wanted = self._leaders(), []
        for leader in leaders:
            around = {place for axis in range(3) for place in self._around(leader.candidate, axis)}
            everyone = self.plan.exhaustive or not around
            for place in sorted(self._reached if everyone else around):
                wanted.append((place, leader.classes, leader.classes + 1, leader))
                shown = everyone or self.plan.candidates[place].core
                if any(own and self.at_edge(own) for own in (self.best(among=[place]), self.best(BIC, [place]))):
                    most = max(leader.classes + 1, MOST_SHOWN * (shown and self._same_curve(place, leader.candidate)))
                    wanted.append((place, min(self._reached[place] + 1, most), most, leader))
        return self._extend(wanted)

    def _same_curve(self, one: int, other: int) -> bool:
        first, second = (self.plan.candidates[place].place for place in (one, other))
        return first is None or second is None or first.curve == second.curve

    def _extend(self, wanted: Iterable[tuple[int, int, int, Key | None]]) -> Jobs:
        jobs: Jobs = {}
        for place, least, most, donor in wanted if self.plan.classes is None else ():
            if self._reached[place] < min(least, MOST_CLASSES) and not self.plan.candidates[place].fixed_classes:
                jobs.setdefault(place, self._ladder(place, least, most, donor))
        return jobs

    def _share(self) -> Jobs:
        """Offer a leader's newly found optimum to its neighbours."""
        leader = next((key for key in self._leaders() if key in self._breakthroughs), None)
        if leader is None:
            return {}
        self._breakthroughs.remove(leader)
        around = {place for axis in range(3) for place in self._around(leader.candidate, axis)} or set(self._reached)
        fitted = [place for place in sorted(around - {leader.candidate}) if (place, leader.classes) in self.found]
        return {place: self._job(place, (leader.classes,), donor=leader) for place in fitted}

    def _thorough(self) -> dict[Key, Job]:
        if (best := self.best()) is None:
            wanted = sorted(self.found, key=self.score)[:RIVALS]
        else:
            beside = [Key(best.candidate, best.classes + step) for step in (-1, 1)]
            wanted = [*self._leaders(), *beside, *self._rivals(best)[:RIVALS]]
        return {
            key: self._job(key.candidate, (key.classes,), best)._replace(thorough=True)
            for key in wanted
            if key in self.found and key.classes > 1 and not self.found[key].thorough and key not in self.errors
        }

    def _untried(self) -> list[int]:
        return [place for place in range(len(self.plan.candidates)) if place not in self._reached]

    def _ladder(self, place: int, least: int, most: int, donor: Key | None = None) -> Job:
        """Up to `least` classes, and on to `most` while more are better."""
        if (fixed := self.plan.candidates[place].fixed_classes) or self.plan.classes:
            return self._job(place, (fixed,) if fixed else self.plan.classes or (), donor)
        classes = range(self._reached.get(place, 0) + 1, min(least, MOST_CLASSES) + 1)
        return self._job(place, classes, donor)._replace(most=min(most, MOST_CLASSES))

    def _job(self, place: int, classes: Sequence[int], donor: Key | None = None) -> Job:
        known, donation = self._solutions(place), None
        if donor is not None and donor.candidate != place:
            donation = Donation(self.plan.candidates[donor.candidate].model, self._solutions(donor.candidate))
        to_beat = min((self.score(Key(place, count)) for count in known), default=np.inf)
        return Job(self.plan.candidates[place].model, self.rule, tuple(classes), 0, to_beat, known, donation)

    def _solutions(self, place: int) -> dict[int, Array]:
        return {key.classes: found.solution.local for key, found in self.found.items() if key.candidate == place}
