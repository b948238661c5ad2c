"""`Selection`: what `select` found. It holds the results and leaves the work to its neighbours."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any

import pandas as pd

from trajmix.data.frames import counted, quoted
from trajmix.errors import TrajmixError
from trajmix.inference.uncertainty import Errors
from trajmix.model.fit import Fit
from trajmix.model.sample import sample_on
from trajmix.model.specification import Specification
from trajmix.model.summary import Summary
from trajmix.parallel import Workers
from trajmix.selection import comparison, reasons
from trajmix.selection.exploration import Exploration, Key
from trajmix.selection.null_check import NullCheck, null_check
from trajmix.selection.orders import OrderSearch, search_orders
from trajmix.selection.rule import BIC, Rule
from trajmix.selection.stability import Stability, stability
from trajmix.selection.table import table_of, tried


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Every model that was tried, the one that is recommended, and why."""

    exploration: Exploration
    workers: Workers
    se: Errors
    arguments: Mapping[str, Any]  # those of `select` that settle the result, apart from the data
    notes: tuple[str, ...]  # on what was assumed of the data
    interrupted: bool = False
    _fits: dict[Key, Fit] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.exploration.choice()

    def __repr__(self) -> str:
        return f"<Selection of {counted(len(tried(self.exploration)), 'fit')}: {self.describe(self.key)}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @cached_property
    def key(self) -> Key:
        """Where the recommended fit is in the exploration."""
        return self.exploration.choice()

    @property
    def best(self) -> Fit:
        """The recommended fit. It is never degenerate."""
        return self.fit_at(self.key)

    @property
    def table(self) -> pd.DataFrame:
        """One row for each model and number of classes that was tried, failures included."""
        return table_of(self.exploration, self.key)

    @property
    def reasons(self) -> list[str]:
        """Why `best` is recommended, and how far to trust it, in plain sentences."""
        return [*reasons.for_the_choice(self), *self.warnings]

    @cached_property
    def warnings(self) -> list[str]:
        """The doubts among the reasons."""
        return list(reasons.doubts(self))

    @property
    def models(self) -> Mapping[str, Specification]:
        """The models in the table, by label."""
        candidates = [self.exploration.plan.candidates[key.candidate] for key in tried(self.exploration)]
        return {candidate.label: candidate.model for candidate in candidates}

    def fit(self, model: str | Specification | int | None = None, classes: int | None = None) -> Fit:
        """Any fit in the table.

        Args:
            model: A label from the table, a model, or a row's number. By default the recommended model.
            classes: By default the number that is best for that model.
        """
        keys = tried(self.exploration)
        if isinstance(model, Integral) and classes is None and 0 <= int(model) < len(keys):
            return self.fit_at(keys[int(model)])
        candidates, wanted = self.exploration.plan.candidates, self.best.model if model is None else model
        own = [key for key in keys if wanted in (candidates[key.candidate].label, candidates[key.candidate].model)]
        if not own:
            raise TrajmixError(f"The table has no model {model!r}. Its models are {quoted(self.models)}.")
        if classes is None:
            return self.fit_at(self.exploration.best(among=[own[0].candidate]) or own[0])
        if (key := Key(own[0].candidate, classes)) not in own:
            counts = ", ".join(str(key.classes) for key in own)
            raise TrajmixError(f"That model was tried with {counts} classes, not {classes}. Use its own .fit(data).")
        return self.fit_at(key)

    def by(self, criterion: str) -> Fit:
        """The fit in the table that one criterion alone, such as "bic", would pick."""
        return self.fit_at(self.exploration.choice(Rule(criterion).informed_by(self.exploration.measures)))

    @cached_property
    def lcta_key(self) -> Key | None:
        candidates = self.exploration.plan.candidates
        usual = [place for place, one in enumerate(candidates) if one.independent and one.core]
        alike = [place for place in usual if candidates[place].curve == candidates[self.key.candidate].curve]
        return self.exploration.best(BIC, alike) or self.exploration.best(BIC, usual)

    @property
    def lcta(self) -> Fit | None:
        """The usual practice: independent errors, with the number of classes by BIC. None if it was no candidate."""
        return None if self.lcta_key is None else self.fit_at(self.lcta_key)

    @cached_property
    def structures(self) -> pd.DataFrame:
        """Each model at its own best number of classes, best first, with its agreement with the recommended classes.

        `agreement` is the adjusted Rand index, and `at_edge` says that more classes were not tried.
        """
        return comparison.structures(self)

    def crosstab(self, other: Fit | None = None) -> pd.DataFrame:
        """Subjects by their class in `other`, which by default is `lcta`, and in the recommended fit."""
        if (rows := other or self.lcta) is None:
            raise TrajmixError("No candidate has independent errors. Name the fit to compare, as selection.fit(...).")
        return comparison.crosstab(rows, self.best, "LCTA class" if other is None else "other class")

    def tests(self, *, bootstrap: int = 0, seed: int = 0) -> pd.DataFrame:
        """Likelihood ratio tests of the recommended number of classes against one fewer, and of one more against it.

        Args:
            bootstrap: How many data sets the bootstrap test may draw, such as 199. By default it is not run.
            seed: Seeds those draws.
        """
        return comparison.class_tests(self, bootstrap, seed)

    def stability(self, draws: int = 100, *, seed: int = 0) -> Stability:
        """How well the recommended classes recur when subjects are resampled."""
        workers = self.workers
        return stability(self.best, draws=draws, seed=seed, n_jobs=workers.n_jobs, scheduler=workers.scheduler)

    def null_check(self, draws: int = 19, *, seed: int = 0) -> NullCheck:
        """Repeat the whole search on data with this correlation and skew but no classes. Each draw costs a search."""
        return null_check(self, draws, seed)

    def orders(self, *, highest: int = 3, criterion: str = "bic") -> OrderSearch:
        """A polynomial order for each class of the recommended fit, with a log of the search."""
        return search_orders(self.best, highest=highest, criterion=criterion)

    def summary(self) -> Summary:
        """The recommendation in words and tables. It prints as text, and shows as HTML in a notebook."""
        return reasons.summarise(self)

    def describe(self, key: Key) -> str:
        """Such as "3 classes (line; AR(1))"."""
        return f"{reasons.classes(key.classes)} ({self.exploration.plan.candidates[key.candidate].label})"

    def fit_at(self, key: Key) -> Fit:
        if key not in self._fits:
            self._fits[key] = self.rebuild(key)
        return self._fits[key]

    def rebuild(self, key: Key) -> Fit:
        """The fit, without keeping it: each holds a copy of the data."""
        exploration = self.exploration
        if key not in exploration.found:
            raise TrajmixError(f"That fit failed. {exploration.errors[key]}")
        sample = sample_on(exploration.plan.candidates[key.candidate].model, exploration.panel)
        return Fit.of(sample, exploration.found[key].solution, seed=exploration.plan.seed, se=self.se)
