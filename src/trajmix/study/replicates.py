"""One unit of work: one model, fitted to one block of replicates as a batch."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index, Mask
from trajmix.data.formula import outcome_values
from trajmix.engine.likelihood import Likelihood
from trajmix.engine.problem import Problem
from trajmix.engine.search import Search, Solution
from trajmix.errors import TrajmixError
from trajmix.inference.criteria import relative_entropy
from trajmix.inference.uncertainty import Curvature
from trajmix.model.response import Table
from trajmix.model.sample import Sample
from trajmix.model.specification import Specification
from trajmix.model.tables import intervals
from trajmix.study.design import Design
from trajmix.study.recovery import Estimands, Truth
from trajmix.study.setting import Analysis, Candidate
from trajmix.study.source import Draws

OK, UNCONVERGED, COLLAPSED, NOT_COMPUTED = "ok", "not converged", "collapsed", "the likelihood could not be computed"


class Task(NamedTuple):
    setting: int
    model: str
    replicates: range


class Records(NamedTuple):
    """A row for each fit; and for the fits with the true number of classes, for each estimate and each count."""

    fits: pd.DataFrame
    estimates: pd.DataFrame
    counts: pd.DataFrame

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*(pd.concat(frames, ignore_index=True) for frames in zip(*parts, strict=True)))


def _no_rows(**columns: str) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in columns.items()})


NO_ESTIMATES = _no_rows(replicate="int", part="str", term="str", **{"class": "int"}, estimate="float", truth="float")
NO_COUNTS = _no_rows(replicate="int", assigned="int", true="int", count="int")


def run_task(design: Design, task: Task) -> Records:
    setting = design.settings[task.setting - 1]
    work = _Work(setting.candidates[task.model], setting.analysis, setting.true_classes, (design.seed, task.setting))
    return Records.joined(work.records(first, draws) for first, draws in design.draws(task.setting, task.replicates))


@dataclass(frozen=True, eq=False)
class _Batch:
    """Data sets as the engine sees them. The first one's scaling and order of subjects serve them all."""

    replicates: Index
    sample: Sample
    problem: Problem
    true: Index  # (D, n)
    jacobians: Array  # (D,)

    @classmethod
    def of(cls, model: Specification, draws: Draws, first: int) -> Self:
        sample = model.sample(draws.data(0))
        problem, jacobians = sample.problem, np.full(len(draws), sample.jacobian)
        if len(draws) > 1:
            outcomes = [_encoded(sample, number, draws) for number in range(len(problem.terms))]
            rows = [replace(own, y=y) for own, (y, _) in zip(problem.observations, outcomes, strict=True)]
            problem = replace(problem, observations=tuple(rows))
            jacobians = np.sum([own for _, own in outcomes], axis=0)
        true = draws.classes[:, sample.panel.ids.to_numpy(np.intp) - 1]
        return cls(first + np.arange(len(draws)), sample, problem, true, jacobians)


def _encoded(sample: Sample, number: int, draws: Draws) -> tuple[Array, Array]:
    """One outcome's y (D, rows), and its Jacobians (D,)."""
    response, rows = sample.encoding.responses[number], sample.problem.observations[number]
    frame, values = sample.panel.rows[number].frame, outcome_values(response.shape.model.outcome, draws.outcomes)
    positions = frame.index.to_numpy() + len(draws.visits) * np.arange(len(draws))[:, None]
    tables = (Table(frame, values.take(own), rows.curve, rows.counts, sample.panel.ids) for own in positions)
    y = np.array([response.encode(table) for table in tables])
    family = response.shape.model.distribution
    if not family.numeric and len({frozenset(zip(rows.wave.tolist(), own, strict=True)) for own in y.tolist()}) > 1:
        raise TrajmixError("The categories that occur, and so the parameters, differ between these data sets.")
    if family.numeric and (np.ptp(y, axis=1) == 0).any():
        raise TrajmixError("The outcome of one of these data sets is constant.")
    return y, np.array([response.jacobian(replace(rows, y=own[None])).sum() for own in y])


@dataclass(frozen=True)
class _Work:
    candidate: Candidate
    analysis: Analysis
    true_classes: int
    seed: tuple[int, ...]

    @property
    def classes(self) -> list[int]:
        """The true number is fitted even if the criteria may not choose it."""
        return sorted({*self.candidate.classes, *([self.true_classes] if self.candidate.truth else [])})

    def records(self, first: int, draws: Draws) -> Records:
        """A data set that the model refuses is a counted failure, and costs the others nothing but time."""
        try:
            return self._fitted(_Batch.of(self.candidate.model, draws, first))
        except (TrajmixError, np.linalg.LinAlgError) as error:
            if len(draws) > 1:
                return Records.joined(
                    self.records(first + at, draws.take(range(at, at + 1))) for at in range(len(draws))
                )
            unknown = dict.fromkeys(["loglik", "parameters", "n_subjects", "entropy", "accuracy"], np.nan)
            fits = pd.DataFrame({"replicate": first, "classes": self.classes, "status": str(error), **unknown})
            return Records(fits, NO_ESTIMATES, NO_COUNTS)

    def _fitted(self, batch: _Batch) -> Records:
        search, fits = Search(batch.problem, [*self.seed, int(batch.replicates[0])]), []
        estimates, counts = NO_ESTIMATES, NO_COUNTS
        for classes in self.classes:
            batch.sample.require_room_for(classes)
            solution = search.best(classes, self.analysis.effort)
            usable = np.isfinite(solution.loglik) & ~solution.collapsed.any(axis=1)
            quality = np.full((2, len(usable)), np.nan)
            if classes == self.true_classes and self.candidate.truth is not None and usable.any():
                recovery = _Recovery(batch, solution, usable, self.candidate.truth)
                quality[:, usable] = recovery.entropy, recovery.accuracy
                estimates, counts = recovery.estimates(self.analysis), recovery.counts()
            columns = {
                "replicate": batch.replicates,
                "classes": classes,
                "status": _status(solution),
                "loglik": np.where(usable, solution.loglik + batch.jacobians, np.nan),
                "parameters": float(solution.theta.shape[1]),
                "n_subjects": float(batch.sample.n_subjects),
            }
            fits.append(pd.DataFrame(columns | {"entropy": quality[0], "accuracy": quality[1]}))
        return Records(pd.concat(fits).sort_values(["replicate", "classes"]), estimates, counts)


def _status(solution: Solution) -> list[str]:
    faults = [~np.isfinite(solution.loglik), solution.collapsed.any(axis=1), ~solution.converged]
    return np.select(faults, [NOT_COMPUTED, COLLAPSED, UNCONVERGED], OK).tolist()


class _Recovery:
    """The usable fits with the true number of classes, aligned with the truth."""

    def __init__(self, batch: _Batch, solution: Solution, usable: Mask, truth: Truth) -> None:
        classes = len(solution.local)
        self.batch, self.truth, self.owner, self.theta = batch, truth, np.flatnonzero(usable), solution.theta[usable]
        problem = batch.problem if solution.accuracy is None else batch.problem.at_accuracy(solution.accuracy)
        self.likelihood = Likelihood(problem, classes)
        self.estimands = Estimands.of(batch.sample, classes, truth.visits)
        posterior = self.likelihood.posterior(self.theta, self.owner).transpose(1, 2, 0)  # (D, n, K)
        member, assigned = np.eye(classes)[batch.true[usable]].mT, np.eye(classes)[posterior.argmax(axis=-1)]
        table = member @ assigned  # (D, true, fitted)
        # The posterior settles ties between counts, as when a class is assigned nobody.
        self.order = truth.order(self.estimands(self.theta), table + member @ posterior / (2 * posterior.shape[1]))
        self.table = np.take_along_axis(table, self.order[:, None], axis=2)
        self.accuracy = np.trace(self.table, axis1=1, axis2=2) / posterior.shape[1]
        self.entropy = relative_entropy(posterior, np.ones(posterior.shape[1]))

    def counts(self) -> pd.DataFrame:
        data_set, assigned, true = np.indices(self.table.shape).reshape(3, -1)
        columns = {"replicate": self.batch.replicates[self.owner][data_set], "assigned": assigned + 1, "true": true + 1}
        return pd.DataFrame(columns | {"count": self.table.mT.ravel().astype(np.int64)})

    def estimates(self, analysis: Analysis) -> pd.DataFrame:
        quantities = self.estimands(self.theta, self.order)
        values = np.array([one.value.T for one in quantities]).swapaxes(0, 1)
        true = self.truth.of(quantities, self.batch.sample.encoding)
        data_set, quantity, place = np.indices(values.shape).reshape(3, -1)
        columns = {
            "replicate": self.batch.replicates[self.owner][data_set],
            "part": _texts([one.part for one in quantities], quantity),
            "term": _texts([one.name for one in quantities], quantity),
            "class": place + 1,
            "estimate": values.ravel(),
            "truth": true[quantity, place],
        }
        if analysis.coverage:
            found = np.array([self._intervals(row, analysis) for row in range(len(values))])
            for errors, (se, lower, upper) in zip(analysis.coverage, found.transpose(1, 3, 0, 2, 4), strict=True):
                covered = np.where(np.isnan(se + true), np.nan, (lower <= true) & (true <= upper))
                columns |= {f"se_{errors}": se.ravel(), f"covered_{errors}": covered.ravel()}
        return pd.DataFrame(columns).dropna(subset="estimate")

    def _intervals(self, row: int, analysis: Analysis) -> Array:
        """(kinds of errors, quantities, 3, K): the standard error and both ends."""
        curvature = Curvature(self.likelihood, self.theta[row], self.batch.sample.design, int(self.owner[row]))
        describe = partial(self.estimands, order=self.order[row][None])
        found = (intervals(curvature.uncertainty(errors), describe, analysis.level) for errors in analysis.coverage)
        return np.array([[(one.se, one.lower, one.upper) for one in own] for own in found])


def _texts(labels: list[str], codes: Index) -> pd.Index:
    return pd.Index(labels, dtype="str").take(codes)
