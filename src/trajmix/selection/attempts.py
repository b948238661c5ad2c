"""Fitting one candidate for a run of class numbers: the unit of work that is handed to a core."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from trajmix.arrays import Array
from trajmix.data.panel import Panel
from trajmix.engine.problem import Problem, tie
from trajmix.engine.search import THOROUGH, Effort, Search, Solution
from trajmix.errors import TrajmixError
from trajmix.inference.classification import Classification
from trajmix.inference.criteria import PENALTIES, uncertainty_of_classes
from trajmix.model.fit import Fit
from trajmix.model.sample import Sample, sample_on
from trajmix.model.specification import Specification
from trajmix.selection.carry import carry
from trajmix.selection.rule import Measures, Rule

QUICK = Effort(starts=10, finished=3, ladder=True)


class Found(NamedTuple):
    """A fit without its data, light enough to cross processes and to keep by the hundred."""

    solution: Solution
    measures: Measures
    statistics: Mapping[str, float]  # for the table
    flags: tuple[str, ...]
    thorough: bool


class Donation(NamedTuple):
    """Another candidate's solutions, to start from."""

    model: Specification
    local: Mapping[int, Array]  # by the number of classes, each (K, 1, size)


class Job(NamedTuple):
    candidate: int
    model: Specification
    rule: Rule
    classes: tuple[int, ...]  # all of these are fitted
    most: int  # and more after them, up to this many, while the last is the best
    to_beat: float  # the candidate's best score so far
    known: Mapping[int, Array]  # the candidate's own solutions so far
    donation: Donation | None = None
    thorough: bool = False


@dataclass(frozen=True)
class Fitter:
    """A job's results depend on the job alone, so not on which core runs it or on what that core ran before."""

    panel: Panel
    seed: int
    _donors: dict[Specification, Problem] = field(default_factory=dict)

    def __call__(self, job: Job) -> dict[int, Found | str]:
        """For each number of classes, what was found or why nothing was."""
        search = Search((sample := sample_on(job.model, self.panel)).problem, self.seed)
        effort, known, best = THOROUGH if job.thorough else QUICK, dict(job.known), job.to_beat
        results: dict[int, Found | str] = {}
        leading = None
        for classes in (*job.classes, *range(job.classes[-1] + 1, job.most + 1)):
            if classes not in job.classes and leading != classes - 1:
                break
            if classes - 1 in known:
                search.remember(effort, known[classes - 1])
            try:
                sample.require_room_for(classes)
                solution = search.best(classes, effort, self._given(job, classes, sample.problem))
                found = results[classes] = _summarise(sample, solution, job.thorough)
            except TrajmixError as error:
                results[classes] = str(error)
                continue
            known[classes] = solution.local
            if (score := job.rule.score(found.measures)) < best:
                best, leading = score, classes
        return results

    def _given(self, job: Job, classes: int, problem: Problem) -> Array | None:
        starts = list(self._starts(job, classes, problem))
        return np.stack(starts, axis=2) if starts and classes > 1 else None

    def _starts(self, job: Job, classes: int, problem: Problem) -> Iterator[Array]:
        if classes in job.known:
            yield job.known[classes]
        if job.donation is not None and classes in job.donation.local:
            model = job.donation.model
            if model not in self._donors:
                self._donors[model] = sample_on(model, self.panel).problem
            yield carry(job.donation.local[classes], self._donors[model], problem)


def _summarise(sample: Sample, solution: Solution, thorough: bool) -> Found:
    fit = Fit.of(sample, solution)
    weights = sample.problem.weights_or_ones[0]
    classification = Classification(fit.probabilities, weights)
    criteria = {name: fit.criterion(name) for name in PENALTIES}
    criteria["icl"] = criteria["bic"] + 2 * float(uncertainty_of_classes(fit.probabilities, weights))
    charged = (criteria["aic"] + 2 * fit.loglik) / 2  # the number of parameters, times any design effect
    measures = Measures(
        fit.loglik,
        fit.n_parameters,
        _class_parameters(sample.problem, fit.classes),
        charged / fit.n_parameters,
        fit.n_subjects,
        fit.n_observations,
        tuple(classification.shares.tolist()),
        criteria,
        fit.degenerate,
    )
    statistics = {
        "bic_observations": -2 * fit.loglik + charged * float(np.log(fit.n_observations)),
        "entropy": fit.entropy,
        "min_appa": float(classification.appa.min()),
        "min_occ": float(classification.occ.min()),
        "starts": fit.search.starts,
        "replications": fit.search.replications,
    }
    return Found(solution, measures, statistics, tuple(dict.fromkeys(flag.code for flag in fit.flags)), thorough)


def _class_parameters(problem: Problem, classes: int) -> int:
    """What the further classes would add if they differed in nothing but curves and shares."""
    terms = [replace(term, by_class=frozenset()) for term in problem.terms]
    several, one = (tie(terms, problem.membership.shape[1], count).size for count in (classes, 1))
    return several - one
