"""The walk over candidates and class numbers: what to fit next.

It fits the standard structures, then every candidate that differs from a leader in one respect, until the leaders stay
put. Those fits are quick. The leaders and their close rivals are then searched thoroughly, and if that changes the
order the walk goes on. Each step depends only on the results of earlier steps, never on which finished first.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from trajmix.engine.search import SAME_OPTIMUM
from trajmix.parallel import Workers
from trajmix.selection.attempts import Donation, Fitter, Job
from trajmix.selection.candidates import Candidate, Place
from trajmix.selection.exploration import MOST_CLASSES, NEAR, Exploration, Key
from trajmix.selection.rule import BIC

OPENING_CLASSES = 3
MOST_SHOWN = 8  # classes, for a standard structure that is out of the running
RIVALS = 3  # how many of the close fits are searched thoroughly
SYNERGY = 15.0  # in score: changes that cost less than this in all, one at a time, may gain when combined
MOST_COMBINED = 10  # in a small sample, nearly every change comes close
USUAL_JOBS = 30
CURVE, DEPENDENCE, SPREAD = AXES = range(len(Place._fields))


class Ladder(NamedTuple):
    """A candidate's next fits: up to `least` classes, and on to `most` while more are better."""

    candidate: int
    least: int
    most: int
    donor: Key | None = None


def explore(exploration: Exploration, workers: Workers) -> None:
    """On Ctrl-C, what has finished stays in `exploration`."""
    walk = Walk(exploration)
    with workers.team(Fitter(exploration.panel, exploration.plan.seed), USUAL_JOBS) as run:
        while step := next(((label, jobs) for label, jobs in walk.steps() if jobs), None):
            label, jobs = step
            # The dearest go first, so that the cores finish together. Later candidates are richer.
            jobs.sort(key=lambda job: (job.thorough, sum(job.classes), job.candidate), reverse=True)
            for position, outcome in run(jobs, label):
                exploration.record(jobs[position], outcome)


@dataclass(frozen=True)
class Walk:
    state: Exploration

    def steps(self) -> Iterator[tuple[str, list[Job]]]:
        """The first with any jobs is next. Cores wait at the end of a step, so jobs share one where they can."""
        yield "Fitting the standard structures", self._first_fits(self._opening())
        leaders = self._leaders()
        yield "Trying other curves", self._first_fits(self._neighbours(leaders, CURVE))
        yield "Trying other covariances", self._first_fits(self._neighbours(leaders, DEPENDENCE, SPREAD))
        yield "Adding classes", self._further_fits(self._more_classes(leaders))
        yield "Combining close alternatives", self._first_fits(self._combinations())
        yield "Sharing a new optimum", self._share(leaders)
        yield "Mending local optima", self._mend()
        yield "Searching the leaders thoroughly", self._thorough(leaders) + self._further_fits(self._shown(leaders))

    @property
    def _candidates(self) -> tuple[Candidate, ...]:
        return self.state.plan.candidates

    def _leaders(self) -> list[Key]:
        """The best fit, its closest rival, and BIC's choice."""
        if (best := self.state.best()) is None:
            return []
        return list(dict.fromkeys([best, *self._rivals(best)[:1], self.state.best(BIC) or best]))

    def _rivals(self, best: Key) -> list[Key]:
        """The close fits that would change the number of classes, closest first."""
        score, others = self.state.score, (key for key in sorted(self.state.found) if key.classes != best.classes)
        close = (key for key in others if score(key) < score(best) + NEAR)
        return sorted(close, key=lambda key: round(score(key), 2))

    def _around(self, candidate: int, axes: Sequence[int] = AXES) -> list[int]:
        """The candidates that differ on one of these axes. A standard structure neighbours all with its curve."""
        if (centre := self._candidates[candidate].place) is None:
            return []

        def adjoins(other: Candidate) -> bool:
            differs = {axis for axis in AXES if other.place is not None and other.place[axis] != centre[axis]}
            standard = DEPENDENCE in axes and other.core and CURVE not in differs
            return standard or any(differs <= {axis} for axis in axes)

        return [number for number, other in enumerate(self._candidates) if adjoins(other)]

    def _company(self, leader: Key) -> list[int]:
        """The candidates that must keep up with a leader."""
        around = [] if self.state.plan.exhaustive else self._around(leader.candidate)
        return around or sorted(self.state.reached)

    def _opening(self) -> Iterator[Ladder]:
        for number, one in enumerate(self._candidates):
            if self.state.plan.exhaustive or one.place is None or (one.core and one.place.curve == 0):
                yield Ladder(number, OPENING_CLASSES, OPENING_CLASSES + 1)

    def _neighbours(self, leaders: list[Key], *axes: int) -> Iterator[Ladder]:
        return (_beside(leader, number) for leader in leaders for number in self._around(leader.candidate, axes))

    def _combinations(self) -> Iterator[Ladder]:
        """The candidates that join several changes to the best, each of which came close by itself."""
        if (best := self.state.best()) is None or (centre := self._candidates[best.candidate].place) is None:
            return
        scores = {self._candidates[key.candidate].place: self.state.score(key) for key in self.state.standings()}
        costs = {}
        for number, other in enumerate(self._candidates):
            changes = zip(Place._fields, other.place or centre, strict=True)
            alone = {centre._replace(**{axis: value}) for axis, value in changes} - {centre}
            if len(alone) > 1:
                costs[number] = round(sum(scores.get(one, inf) - self.state.score(best) for one in alone), 2)
        closest = sorted(costs, key=costs.__getitem__)[:MOST_COMBINED]
        yield from (_beside(best, number) for number in closest if costs[number] < SYNERGY)

    def _more_classes(self, leaders: list[Key]) -> Iterator[Ladder]:
        """Leaders go one class further, and their neighbours keep up. The first goes two, as one more may not help."""
        for rank, leader in enumerate(leaders):
            classes = leader.classes + (1 if rank else 2)
            yield Ladder(leader.candidate, classes, classes)
        for leader in leaders:
            for number in self._company(leader):
                least = leader.classes + (self.state.reached[number] == leader.classes and self._wants_more(number))
                yield Ladder(number, least, leader.classes + 1, leader)

    def _shown(self, leaders: list[Key]) -> Iterator[Ladder]:
        """Follow the models that a summary shows to their own best."""
        for leader in leaders:
            centre = self._candidates[leader.candidate].place
            for number in self._company(leader):
                other, least = self._candidates[number], self.state.reached[number] + 1
                alike = centre is None or other.place is None or centre.curve == other.place.curve
                if alike and (other.core or self.state.plan.exhaustive) and self._wants_more(number):
                    yield Ladder(number, min(least, MOST_SHOWN), MOST_SHOWN, leader)

    def _wants_more(self, candidate: int) -> bool:
        bests = (self.state.best(rule, [candidate]) for rule in (None, BIC))
        return any(key is not None and self.state.at_edge(key) for key in bests)

    def _share(self, leaders: list[Key]) -> list[Job]:
        """Offer a leader's newly found optimum to its neighbours."""
        if (leader := next((key for key in leaders if key in self.state.breakthroughs), None)) is None:
            return []
        self.state.breakthroughs.remove(leader)
        around = self._around(leader.candidate) or sorted(self.state.reached)
        fitted = [one for one in around if one != leader.candidate and (one, leader.classes) in self.state.found]
        return [self._job(number, (leader.classes,), leader) for number in fitted]

    def _mend(self) -> list[Job]:
        """Refit what has fallen below its own model with a class fewer, which a later search has improved."""
        found, improved = self.state.found, sorted(self.state.improved)
        self.state.improved.clear()
        pairs = ((found[key].measures, Key(key.candidate, key.classes + 1)) for key in improved)
        return [
            self._job(key.candidate, (key.classes,), None)
            for smaller, key in pairs
            if key in found and found[key].measures.loglik < smaller.loglik - SAME_OPTIMUM and not smaller.degenerate
        ]

    def _thorough(self, leaders: list[Key]) -> list[Job]:
        found, best = self.state.found, next(iter(leaders), None)
        if best is None:
            wanted = sorted(sorted(found), key=self.state.score)[:RIVALS]
        else:
            beside = [Key(best.candidate, best.classes + step) for step in (-1, 1)]
            wanted = [*leaders, *beside, *self._rivals(best)[:RIVALS]]
        return [
            self._job(key.candidate, (key.classes,), best)._replace(thorough=True)
            for key in dict.fromkeys(wanted)
            if key in found and key.classes > 1 and not found[key].thorough and key not in self.state.errors
        ]

    def _first_fits(self, ladders: Iterable[Ladder]) -> list[Job]:
        return self._jobs(one for one in ladders if one.candidate not in self.state.reached)

    def _further_fits(self, ladders: Iterable[Ladder]) -> list[Job]:
        short = (one for one in ladders if self.state.reached[one.candidate] < min(one.least, MOST_CLASSES))
        free = (one for one in short if not self._candidates[one.candidate].fixed_classes)
        return [] if self.state.plan.classes else self._jobs(free)

    def _jobs(self, ladders: Iterable[Ladder]) -> list[Job]:
        """The first ladder of each candidate."""
        return [self._climb(one) for one in {one.candidate: one for one in reversed(list(ladders))}.values()]

    def _climb(self, ladder: Ladder) -> Job:
        number, least, most, donor = ladder
        fixed = self._candidates[number].fixed_classes
        if given := (fixed,) if fixed else self.state.plan.classes:
            return self._job(number, given, donor)
        classes = range(self.state.reached.get(number, 0) + 1, min(least, MOST_CLASSES) + 1)
        return self._job(number, classes, donor)._replace(most=min(most, MOST_CLASSES))

    def _job(self, number: int, classes: Sequence[int], donor: Key | None) -> Job:
        state, donation = self.state, None
        if donor is not None and donor.candidate != number:
            donation = Donation(self._candidates[donor.candidate].model, state.solutions(donor.candidate))
        known = state.solutions(number)
        to_beat = min((state.score(Key(number, count)) for count in known), default=inf)
        return Job(number, self._candidates[number].model, state.rule, tuple(classes), 0, to_beat, known, donation)


def _beside(leader: Key, candidate: int) -> Ladder:
    return Ladder(candidate, max(leader.classes, 2), leader.classes + 1, leader)
