"""A mixture model with its data, for any number of classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from trajmix.arrays import Array, Index, Mask
from trajmix.data.segments import mixed, run_starts
from trajmix.engine.layout import Approximate, Density, Layout, even_edges
from trajmix.engine.layouts.prior import Prior, log_prior
from trajmix.engine.layouts.unseen import Unseen
from trajmix.engine.observations import Observations
from trajmix.engine.tying import Block, Sharing, Tying

SHARD_SUBJECTS = 50_000


@dataclass(frozen=True)
class Term:
    """One outcome's density, and how classes share its parameters."""

    density: Density
    curve: tuple[Block, ...]  # with bases over the curve's parameters alone
    by_class: frozenset[str]
    groups: tuple[int, ...] | None = None  # see `Block.groups`

    @property
    def curve_size(self) -> int:
        return len(self.curve[0].basis)

    @property
    def is_coefficient(self) -> list[bool]:
        """For each local parameter, whether it multiplies a term of some formula."""
        return [True] * self.curve_size + [part == "inflation" for part in self.density.parts]

    @cached_property
    def blocks(self) -> list[Block]:
        parts, own = np.array(self.density.parts), np.eye(self.curve_size + len(self.density.parts))
        blocks = [replace(block, basis=own[:, : self.curve_size] @ block.basis) for block in self.curve]
        for part in dict.fromkeys(self.density.parts):
            freed = Sharing.CONTRAST if part == "random_scale" else Sharing.BY_CLASS  # G itself sets the overall scale
            basis = own[:, self.curve_size :][:, parts == part]
            blocks.append(Block(basis, freed if part in self.by_class else Sharing.SHARED))
        return [replace(block, groups=self.groups) for block in blocks]

    def pooled(self, sizes: Array) -> Array:
        """From the sizes (K, ...) of classes to those of the groups that they belong to."""
        return sizes if self.groups is None or len(sizes) == 1 else np.equal.outer(self.groups, self.groups) @ sizes

    @property
    def shared(self) -> bool:
        return self.by_class.isdisjoint(self.density.parts)


def tie(terms: Sequence[Term], membership_size: int, classes: int) -> Tying:
    """The outcomes' parameters in order, then those of the class prior."""
    return Tying([*(term.blocks for term in terms), [Block(np.eye(membership_size), Sharing.CONTRAST)]], classes)


@dataclass(frozen=True)
class Problem:
    terms: tuple[Term, ...]
    observations: tuple[Observations, ...]  # one for each term
    membership: Array  # (n, g), orthonormal over the subjects
    weights: Array | None = None  # (D or 1, n)
    known: Index | None = None  # (n,) the class of each subject, or -1 where it is unknown

    def __getstate__(self) -> dict[str, object]:
        """Without the layouts, which are large, hold caches that cannot be pickled, and are soon rebuilt."""
        return {name: value for name, value in vars(self).items() if name != "layouts"}

    @property
    def subjects(self) -> int:
        return len(self.membership)

    @property
    def data_sets(self) -> int:
        return max(len(self.weights_or_ones), *(len(observations.y) for observations in self.observations))

    @cached_property
    def weights_or_ones(self) -> Array:
        return np.ones((1, self.subjects)) if self.weights is None else self.weights

    @property
    def symmetric(self) -> bool:
        """Whether classes are interchangeable, so that a solution for K - 1 is a start for K."""
        return self.known is None and all(block.symmetric for term in self.terms for block in term.blocks)

    @cached_property
    def layouts(self) -> list[Layout]:
        outcomes = zip(self.terms, self.observations, strict=True)
        return [
            *(
                term.density.layout(rows, self.weights, term.shared) if len(rows.time) else Unseen(self.subjects)
                for term, rows in outcomes
            ),
            Prior(self.membership, self.weights_or_ones, self.known),
        ]

    @cached_property
    def accuracies(self) -> range:
        """The levels of numerical integration from the present one up. There are none if the likelihood is exact."""
        densities = [term.density for term in self.terms if isinstance(term.density, Approximate)]
        return max((range(one.accuracy, one.accuracies) for one in densities), key=len, default=range(0))

    def at_accuracy(self, accuracy: int) -> "Problem":
        def changed(density: Density) -> Density:
            return density.at_accuracy(accuracy) if isinstance(density, Approximate) else density

        return replace(self, terms=tuple(replace(term, density=changed(term.density)) for term in self.terms))

    def tying(self, classes: int) -> Tying:
        return tie(self.terms, self.membership.shape[1], classes)

    def take(self, subjects: Index | slice) -> "Problem":
        return Problem(
            self.terms,
            tuple(observations.take(subjects) for observations in self.observations),
            self.membership[subjects],
            None if self.weights is None else self.weights[:, subjects],
            None if self.known is None else self.known[subjects],
        )

    @cached_property
    def shards(self) -> list[tuple[slice, "Problem"]]:
        """A large data set in pieces for threads. The cuts do not depend on the cores, so neither does any sum."""
        cuts = [slice(*ends) for ends in pairwise(even_edges(self.subjects, SHARD_SUBJECTS).tolist())]
        if len(cuts) == 1 or not all(rows.counts[cut].any() for rows in self.observations for cut in cuts):
            return []
        return [(cut, self.take(cut)) for cut in cuts]

    def merged(self) -> "Problem":
        """The same likelihood, with neighbouring identical subjects merged into weights."""
        if any(len(observations.y) > 1 for observations in self.observations):
            return self
        probe = self.observations[0].y[0, :2000]
        if len(np.unique(probe)) > 0.5 * len(probe):  # a continuous outcome has no identical subjects to find
            return self
        columns = [observations.fingerprints() for observations in self.observations]
        known = [] if self.known is None else [self.known]
        first = run_starts(mixed([*columns, *np.ascontiguousarray(self.membership.T), *known], self.subjects))
        if len(first) > 0.9 * self.subjects:
            return self
        return replace(self.take(first), weights=np.add.reduceat(self.weights_or_ones, first, axis=1))

    def collapsed(self, local: Array, sizes: Array, where: Sequence[slice]) -> Mask:
        """(K, B): classes that have collapsed in any outcome."""
        outcomes = zip(self.terms, self.observations, where, strict=False)
        found = [term.density.collapsed(rows, local[..., own], term.pooled(sizes)) for term, rows, own in outcomes]
        return np.any(found, axis=0)

    def simulate(
        self, local: Array, rng: np.random.Generator, data_sets: int = 1, classes: Index | None = None
    ) -> tuple["Problem", Index]:
        """New outcomes at the same visits from parameters (K, size), and the subjects' classes (D, n)."""
        where = self.tying(len(local)).terms
        if classes is None:
            prior = np.exp(log_prior(local[:, None, where[-1]], self.membership.T[None]))
            classes = (prior.cumsum(axis=0)[:-1] < rng.random((data_sets, self.subjects))).sum(axis=0)
            classes = classes if self.known is None else np.where(self.known < 0, classes, self.known)
        drawn = tuple(
            replace(rows, y=term.density.draw(rows, local[:, own], classes, rng))
            for term, rows, own in zip(self.terms, self.observations, where, strict=False)
        )
        return replace(self, observations=drawn), classes
