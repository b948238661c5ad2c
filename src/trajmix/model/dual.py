"""`DualTrajectory`: two outcomes, each with classes of its own, and the probabilities that link them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from operator import le

import numpy as np

from trajmix.arguments import require_count
from trajmix.arrays import Array, Index
from trajmix.engine.search import Effort, Search, Solution
from trajmix.errors import TrajmixError
from trajmix.inference.uncertainty import Errors
from trajmix.model.fit import Fit
from trajmix.model.mixture import curve_order
from trajmix.model.multi import MultiTrajectory
from trajmix.model.sample import Sample
from trajmix.model.specification import Specification


@dataclass(frozen=True)
class DualTrajectory(MultiTrajectory):
    """A mixture over every pair of the two outcomes' classes. `fit.linkage()` gives their probabilities.

    Class "2/1" is the first outcome's class 2 with the second's class 1. The outcomes need not share their times.
    """

    sizes: tuple[int, ...] = field(default=(), kw_only=True)  # set by `fit`

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.models) != 2 or self.known_class is not None:
            raise TrajmixError("A dual-trajectory model takes two models, and no known classes.")

    @property
    def title(self) -> str:
        return f"Dual-trajectory model of {self._listing}"

    @property
    def groups(self) -> tuple[tuple[int, ...] | None, ...]:
        if not self.sizes:
            raise TrajmixError(
                "A dual-trajectory model needs a number of classes for each outcome: classes=(3, 2), say."
            )
        by_model = zip(*product(*map(range, self.sizes)), strict=True)
        return tuple(own for model, own in zip(self.models, by_model, strict=True) for _ in model.outcomes)

    def is_within(self, other: Specification) -> bool:
        return (
            isinstance(other, DualTrajectory)
            and replace(self, sizes=other.sizes) == other
            and all(map(le, self.sizes, other.sizes))
        )

    def fit(
        self,
        data: object,
        classes: int | Sequence[int],
        *,
        seed: int = 0,
        starts: int | None = None,
        se: Errors = "robust",
    ) -> Fit:
        """As `Model.fit`, but `classes` is a pair, with the number for each outcome."""
        if not isinstance(classes, Sequence) or len(classes) != 2:
            raise TrajmixError(f"classes must be a pair such as (3, 2), one number for each outcome, not {classes!r}.")
        for count in classes:
            require_count("classes", count, 1)
        model = replace(self, sizes=tuple(map(int, classes)))
        fit = Specification.fit(model, data, classes[0] * classes[1], seed=seed, starts=starts, se=se)
        labels = tuple(f"{first + 1}/{second + 1}" for first, second in product(*map(range, classes)))
        return replace(fit, mixture=replace(fit.mixture, labels=labels))

    def solve(self, sample: Sample, classes: int, seed: int, effort: Effort) -> Solution:
        """Also start from each outcome's own best fit, and number each outcome's classes by its own curves."""
        alone = [self._alone(sample, number, seed, effort) for number in range(2)]
        given = np.concatenate([*alone, np.zeros((classes, 1, sample.problem.membership.shape[1]))], axis=-1)
        solution = Search(sample.problem, seed).best(classes, effort, given[:, :, None])
        first, second = (self._order(sample, solution.local, number) for number in range(2))
        order = (first[:, None] * len(second) + second).ravel()
        local, sizes, collapsed = solution.local[order], solution.sizes[:, order], solution.collapsed[:, order]
        theta = sample.problem.tying(classes).free(local)
        return replace(solution, theta=theta, local=local, sizes=sizes, collapsed=collapsed)

    def _terms(self, number: int) -> slice:
        start = self.outcomes.index(self.models[number])
        return slice(start, start + len(self.models[number].outcomes))

    def _alone(self, sample: Sample, number: int, seed: int, effort: Effort) -> Array:
        """(joint classes, 1, size): one outcome's parameters, fitted without the other."""
        problem, own = sample.problem, self._terms(number)
        terms = tuple(replace(term, groups=None) for term in problem.terms[own])
        search = Search(replace(problem, terms=terms, observations=problem.observations[own]), seed)
        local = search.best(self.sizes[number], effort).local
        return local[list(problem.terms[own.start].groups or ()), :, : -problem.membership.shape[1]]

    def _order(self, sample: Sample, local: Array, number: int) -> Index:
        term = self._terms(number).start
        own = np.moveaxis(local.reshape(*self.sizes, 1, -1), number, 0)[:, 0][
            ..., sample.problem.tying(len(local)).terms[term]
        ]
        return curve_order(
            sample.encoding.responses[term], sample.problem.observations[term], own, [self.models[number]]
        )
