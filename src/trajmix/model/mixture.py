"""A model with values for its parameters. It holds no subject's data."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index
from trajmix.data.formula import columns_of
from trajmix.data.frames import as_frame, matching_columns, quoted
from trajmix.data.panel import Panel
from trajmix.engine.likelihood import Likelihood
from trajmix.engine.observations import Observations
from trajmix.engine.problem import Problem
from trajmix.engine.tying import Tying
from trajmix.errors import TrajmixError
from trajmix.model.dropout import still_followed, with_dropout
from trajmix.model.encoding import Encoding
from trajmix.model.known import class_labels, known_places
from trajmix.model.response import Response
from trajmix.model.sample import panel_of
from trajmix.quantity import Quantity

if TYPE_CHECKING:
    from trajmix.model.model import Model


@dataclass(frozen=True, eq=False)
class Mixture:
    """Classes are renamed and reordered here, by algebra: `theta` stays as the engine found it."""

    encoding: Encoding
    theta: Array  # (p,)
    order: tuple[int, ...]  # the engine's class at each place
    labels: tuple[Hashable, ...]  # the name at each place
    reference: int = 0  # the place against which odds of membership are taken

    @property
    def classes(self) -> int:
        return len(self.order)

    @property
    def index(self) -> pd.Index:
        return pd.Index(self.labels, name="class")

    def place(self, label: object) -> int:
        """Where the class with this label stands. "2" and 2 name the same class."""
        texts = list(map(str, self.labels))
        if str(label) not in texts:
            raise TrajmixError(f"There is no class {label!r}. The classes are {quoted(self.labels, 20)}.")
        return texts.index(str(label))

    @cached_property
    def tying(self) -> Tying:
        return self.encoding.tying(self.classes)

    def local(self, theta: Array) -> list[Array]:
        """For theta (B, p), the local parameters (K, B, size) of each outcome and then of the prior, in `order`."""
        local = self.tying.local(theta)[list(self.order)]
        return [local[..., where] for where in self.tying.terms]

    def describe(self, theta: Array) -> list[tuple[str | None, Quantity]]:
        """Every parameter but the proportions, with the outcome that it belongs to."""
        with np.errstate(all="ignore"):
            # A class's own formula is found by its place in the engine's order, so describe first and reorder after.
            *outcomes, _ = replace(self, order=tuple(range(self.classes))).local(theta)
            found: list[tuple[str | None, Quantity]] = []
            for response, term, local in zip(self.encoding.responses, self.encoding.terms, outcomes, strict=True):
                _, first, group = np.unique(term.groups or range(self.classes), return_index=True, return_inverse=True)
                places = group[list(self.order)].tolist()
                found += [(response.shape.model.outcome, one.take(places)) for one in response.describe(local[first])]
        prior = self.local(theta)[-1]
        log_odds = (prior - prior[self.reference]) @ self.encoding.membership.basis.loadings.T
        log_odds[self.reference] = np.nan
        names = enumerate(self.encoding.membership.names)
        return found + [(None, Quantity("membership", name, log_odds[..., index])) for index, name in names]

    def posterior(self, problem: Problem) -> Array:
        """(n, K), in `order`."""
        return (
            Likelihood(problem, self.classes).posterior(self.theta[None], np.zeros(1, np.intp))[list(self.order), 0].T
        )

    def new_posterior(self, panel: Panel, problem: Problem) -> Array:
        """As `posterior`, for subjects whom the fitted parameters may not suit."""
        found = self.posterior(problem)
        if (impossible := np.isnan(found).any(axis=1)).any():
            raise TrajmixError(
                f'The visits of id "{panel.ids[int(impossible.argmax())]}" are impossible in every class, as when a '
                "value is extreme or a negative correlation is stretched over more visits than the fit had. "
                "Check that subject."
            )
        return found

    def log_likelihoods(self, problem: Problem) -> Array:
        """(n,), on the outcomes' own scales."""
        outcomes = zip(self.encoding.responses, problem.observations, strict=True)
        each = Likelihood(problem, self.classes).contributions(self.theta[None], np.zeros(1, np.intp))[0]
        return each + sum(response.jacobian(rows) for response, rows in outcomes)

    def subjects(self, data: object, *, ongoing: bool = False) -> tuple[Panel, Problem]:
        """New data, coded as at the fit. They need no weights or clusters, and known classes count where given."""
        model = self.encoding.model
        frame = as_frame(data, id=model.id, time=model.outcomes[0].time, outcome=model.outcomes[0].needs.outcome[0])
        known = [model.known_class] if model.known_class and matching_columns(frame.columns, model.known_class) else []
        needed = {name: model.subject_columns[name] for name in (*columns_of(model.membership), *known)}
        panel = with_dropout(model, panel_of(model, frame, needed), self.encoding.responses)
        panel = still_followed(model, panel) if ongoing else panel
        problem = self.encoding.encode(panel)
        if known:
            problem = replace(problem, known=known_places(panel.subjects[known[0]], self.encoding.known))
        return panel, problem


def with_excluded(table: pd.DataFrame, panel: Panel) -> pd.DataFrame:
    """`attrs["excluded"]` gives the reason, by id, for each subject who could not be used."""
    table.attrs = {"excluded": panel.excluded.to_dict()}
    return table


def numbered(encoding: Encoding, theta: Array, classes: int, problem: Problem) -> Mixture:
    """Number classes from 1, from the lowest mean curve of the first outcome to the highest.

    Classes that are not interchangeable, such as those with different formulas, keep their places.
    """
    mixture = Mixture(encoding, theta, tuple(range(classes)), class_labels(encoding.known, classes))
    if problem.known is not None or any(term.groups for term in problem.terms):
        return mixture
    local, outcomes = mixture.local(theta[None])[0], encoding.model.outcomes
    order = curve_order(encoding.responses[0], problem.observations[0], local, outcomes, problem.weights)
    return replace(mixture, order=tuple(order.tolist()))


def curve_order(
    response: Response, rows: Observations, local: Array, outcomes: Sequence["Model"], weights: Array | None = None
) -> Index:
    """The classes (K, 1, size) from the lowest mean curve to the highest, among those alike in `outcomes`' formulas."""
    classes, seen = len(local), np.flatnonzero(rows.counts)
    some = seen[np.unique(np.linspace(0, len(seen) - 1, min(len(seen), 1000)).astype(np.intp))]
    means = response.means(local, rows.take(some), marginal=False)
    weight = (np.ones(len(some)) if weights is None else weights[0, some]).repeat(rows.counts[some])
    level = sum(rank * (quantity.value[:, 0] * weight).sum(axis=1) for rank, quantity in enumerate(means.values(), 1))
    curves = [outcome.curves for outcome in outcomes]
    forms = [tuple(own[number % len(own)] for own in curves) for number in range(classes)]
    order = np.arange(classes)
    for form in set(forms):
        alike = np.array([number for number in range(classes) if forms[number] == form])
        order[alike] = alike[np.argsort(np.asarray(level)[alike], kind="stable")]
    return order
