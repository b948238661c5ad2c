"""A model with values for its parameters. It holds no subject's data."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from trajmix.arrays import Array
from trajmix.data.formula import columns_of
from trajmix.data.frames import quoted
from trajmix.engine.likelihood import Likelihood
from trajmix.engine.problem import Problem
from trajmix.engine.tying import Tying
from trajmix.errors import TrajmixError
from trajmix.model.encoding import Encoding
from trajmix.model.known import class_labels
from trajmix.model.sample import panel_of
from trajmix.quantity import Quantity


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
            found: list[tuple[str | None, Quantity]] = [
                (response.shape.model.outcome, quantity.take(self.order))
                for response, local in zip(self.encoding.responses, outcomes, strict=True)
                for quantity in response.describe(local)
            ]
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

    def predict_proba(self, data: object) -> pd.DataFrame:
        model = self.encoding.model
        needed = {name: model.subject_columns[name] for name in columns_of(model.membership)}
        panel = panel_of(model, data, needed)
        return panel.shown(self.posterior(self.encoding.encode(panel)), self.index)


def numbered(encoding: Encoding, theta: Array, classes: int, problem: Problem) -> Mixture:
    """Number classes from 1, from the lowest mean curve of the first outcome to the highest.

    Classes that are not interchangeable, such as those with different formulas, keep their places.
    """
    mixture = Mixture(encoding, theta, tuple(range(classes)), class_labels(encoding.known, classes))
    if problem.known is not None or any(term.groups for term in problem.terms):
        return mixture
    some = np.unique(np.linspace(0, problem.subjects - 1, min(problem.subjects, 1000)).astype(np.intp))
    means = encoding.responses[0].means(
        mixture.local(theta[None])[0], problem.observations[0].take(some), marginal=False
    )
    level = sum(rank * quantity.value[:, 0].sum(axis=1) for rank, quantity in enumerate(means.values(), 1))
    curves = [outcome.curves for outcome in encoding.model.outcomes]
    forms = [tuple(own[number % len(own)] for own in curves) for number in range(classes)]
    order = np.arange(classes)
    for form in set(forms):
        alike = np.array([number for number in range(classes) if forms[number] == form])
        order[alike] = alike[np.argsort(np.asarray(level)[alike], kind="stable")]
    return replace(mixture, order=tuple(order.tolist()))
