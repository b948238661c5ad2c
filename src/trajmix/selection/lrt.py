"""Likelihood ratio tests of K classes against fewer. The statistic is not chi-square, so each finds its own law."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
from pandas.util import hash_pandas_object

from trajmix.arguments import require_choice, require_count
from trajmix.arrays import Array, Index
from trajmix.data.frames import counted
from trajmix.data.limits import MAX_ROWS, check_limit
from trajmix.engine.problem import Term
from trajmix.engine.search import SAME_OPTIMUM, Effort, Search, Solution
from trajmix.errors import TrajmixError
from trajmix.inference.chi_squares import weighted_tail
from trajmix.model.fit import Fit
from trajmix.model.redraw import redrawn
from trajmix.model.resampling import MAX_DRAWS, blocks_of, unless_failed
from trajmix.model.residual_check import LEVEL, p_statement
from trajmix.model.sample import Sample
from trajmix.parallel import Workers

Variant = Literal["mplus", "vuong"]

BLOCK = 5  # draws
BRIEF = Effort(starts=15, finished=4, ladder=True)
REACH = 25  # in the statistic: a draw that a brief search leaves this far below the observed one is searched no more
FEWEST_EXCEEDANCES = 5


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapTest:
    """`statistics` holds each draw's, with NaN where it could not be fitted. Such a failure counts as an exceedance."""

    classes: tuple[int, int]
    statistic: float
    p: float
    exceedances: int
    statistics: Array

    @property
    def draws(self) -> int:
        return len(self.statistics)

    @property
    def failures(self) -> int:
        return int(np.isnan(self.statistics).sum())

    def __repr__(self) -> str:
        failed = f", counting {self.failures:,} that could not be fitted" * (self.failures > 0)
        return (
            f"Bootstrap test of {self.classes[1]} classes against {self.classes[0]}: likelihood ratio "
            f"{self.statistic:.2f}, reached by {self.exceedances:,} of {counted(self.draws, 'draw')}{failed}, "
            f"{p_statement(self.p)}."
        )


@dataclass(frozen=True, repr=False)
class LmrTest:
    """`mean` and `sd` are those of the weighted sum of chi-squares to which both statistics are referred."""

    classes: tuple[int, int]
    variant: Variant
    statistic: float
    df: int  # the difference in parameters
    mean: float
    sd: float
    p: float
    adjusted_statistic: float
    adjusted_p: float

    def __repr__(self) -> str:
        return (
            f"Vuong-Lo-Mendell-Rubin test ({self.variant.title()}'s variant) of {self.classes[1]} classes against "
            f"{self.classes[0]}: likelihood ratio {self.statistic:.2f}, {p_statement(self.p)}; adjusted "
            f"{self.adjusted_statistic:.2f}, {p_statement(self.adjusted_p)}."
        )


def bootstrap_test(
    smaller: Fit,
    larger: Fit,
    *,
    draws: int = 199,
    seed: int = 0,
    stop_after: int | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
) -> BootstrapTest:
    """The parametric bootstrap test: both models are refitted to data drawn from the smaller, at the same visits.

    Args:
        smaller: A fit with fewer classes.
        larger: The same model on the same data, with more classes.
        draws: The most data sets to draw. The smallest possible p-value is 1 / (draws + 1).
        seed: Seeds the draws and their starts.
        stop_after: Stop once this many draws have reached the observed statistic. The p-value stays valid (Besag
            and Clifford's rule), but a large one is less precise. By default it is enough for p to exceed 0.05
            whatever the other draws show. Give `draws` to run them all.
        n_jobs: The most cores to use; all by default. The result does not depend on it.
        scheduler: The address of a Dask scheduler, to use in place of this machine's cores.
    """
    require_count("draws", draws, 1, MAX_DRAWS)
    require_count("seed", seed, 0)
    enough = max(FEWEST_EXCEEDANCES, int(LEVEL * draws) + 1) if stop_after is None else stop_after
    require_count("stop_after", enough, 1)
    statistic, classes = _statistic(smaller, larger), (smaller.classes, larger.classes)
    if not smaller.model.is_within(larger.model):
        raise TrajmixError("The bootstrap test needs one model with two numbers of classes. Refit, or use tm.lmr_test.")
    check_limit(smaller.n_observations, MAX_ROWS, "observations", "Use tm.lmr_test, which draws no data.")
    people = np.arange(smaller.sample.problem.subjects).repeat(smaller.sample.copies.astype(np.intp))
    local = smaller.mixture.tying.local(smaller.mixture.theta[None])[:, 0]
    # The search that found the fit: a weaker one would shrink the draws' statistics, and with them p.
    effort = Effort.of(larger.search.asked)
    terms = larger.sample.problem.terms
    run = _Draws(smaller.sample, people, local, terms, larger.classes, effort, statistic, enough, seed)
    finished: dict[int, Array] = {}
    statistics, taken = np.empty(0), 0
    same_visits = all(model.dropout is None for model in smaller.model.measured)  # which a batch needs
    blocks = blocks_of(draws, smaller.n_observations, BLOCK if same_visits else 1)
    with closing(Workers(n_jobs, scheduler).completed(run, blocks, "Bootstrap test")) as outcomes:
        for number, outcome in outcomes:
            finished[number] = unless_failed(outcome)
            while taken in finished:  # in the order of the draws, whichever core was quicker
                statistics, taken = np.append(statistics, finished.pop(taken)), taken + 1
            reached = np.flatnonzero(~(statistics < statistic - SAME_OPTIMUM))
            if len(reached) >= enough:
                used = int(reached[enough - 1]) + 1
                return BootstrapTest(classes, statistic, enough / used, enough, statistics[:used])
    return BootstrapTest(classes, statistic, (len(reached) + 1) / (draws + 1), len(reached), statistics)


@dataclass(frozen=True, eq=False)
class _Draws:
    sample: Sample
    people: Index  # the subject behind each person
    local: Array  # (K, size), the smaller fit
    terms: tuple[Term, ...]  # of the larger, which in a dual model ties its classes differently
    classes: int  # of the larger
    effort: Effort
    observed: float
    enough: int  # exceedances, after which no draw is used
    seed: int

    def __call__(self, block: tuple[int, int]) -> Array:
        """A brief search settles the draws above the observed statistic or far below it. The rest get `effort`."""
        number, size = block
        drawn = redrawn(self.sample, self.people, self.local, np.random.default_rng([self.seed, number]), size).problem
        search, truth = Search(drawn, [self.seed, number]), self.local[:, None, None].repeat(size, axis=1)
        null = _loglik(search.best(len(self.local), BRIEF, truth))
        if self.terms[0].groups is not None:
            drawn = replace(drawn, terms=self.terms)
            search = Search(drawn, [self.seed, number])
        brief = search.best(self.classes, BRIEF)
        statistics = 2 * (_loglik(brief) - null)
        above, far_below = statistics >= self.observed, statistics < self.observed - REACH
        doubtful = np.flatnonzero(~above & ~far_below & (above.cumsum() < self.enough))
        if len(doubtful):
            some = replace(drawn, observations=tuple(replace(rows, y=rows.y[doubtful]) for rows in drawn.observations))
            better = Search(some, [self.seed, number, 1]).best(
                self.classes, self.effort, brief.local[:, doubtful, None]
            )
            statistics[doubtful] = 2 * (_loglik(better) - null[doubtful])
        return statistics.clip(0)


def _loglik(solution: Solution) -> Array:
    """NaN where no regular solution was found."""
    return np.where(np.isfinite(solution.loglik) & ~solution.collapsed.any(axis=1), solution.loglik, np.nan)


def lmr_test(smaller: Fit, larger: Fit, variant: Variant = "mplus") -> LmrTest:
    """The Vuong-Lo-Mendell-Rubin test, and Lo, Mendell and Rubin's adjusted form. Neither has an exact level.

    Args:
        smaller: A fit with fewer classes.
        larger: A fit to the same data with more classes, of which `smaller` is a special case.
        variant: "mplus" weights the chi-squares with the sandwich covariance, as Mplus's TECH11 does. "vuong" uses the
            inverse information, as Vuong's paper and Latent GOLD do.
    """
    require_choice("variant", variant, get_args(Variant))
    statistic, df = _statistic(smaller, larger), larger.n_parameters - smaller.n_parameters
    if df < 1:
        raise TrajmixError("The fit with more classes has no more parameters, so the two are not nested. Compare BIC.")
    weights = _chi_square_weights(smaller, larger, variant)
    adjusted = float(statistic / (1 + 1 / (df * np.log(larger.n_subjects))))
    p, adjusted_p = (weighted_tail(one, weights) if statistic > SAME_OPTIMUM else 1.0 for one in (statistic, adjusted))
    mean, sd = float(weights.sum()), float(np.sqrt(2 * weights @ weights))
    return LmrTest((smaller.classes, larger.classes), variant, statistic, df, mean, sd, p, adjusted, adjusted_p)


def _chi_square_weights(smaller: Fit, larger: Fit, variant: Variant) -> Array:
    """The eigenvalues of Vuong's matrix W = J B C, found from the symmetric matrix B^1/2 (C J) B^1/2."""
    from scipy.linalg import block_diag

    scores = [fit.curvature.scores[:, fit.sample.panel.by_id] for fit in (larger, smaller)]
    stacked = np.vstack(scores) * np.sqrt(larger.sample.copies[larger.sample.panel.by_id])
    first, second = (
        fit.curvature.uncertainty("robust" if variant == "mplus" else "observed").covariance
        for fit in (larger, smaller)
    )
    values, vectors = np.linalg.eigh(stacked @ stacked.T)
    root = vectors * np.sqrt(values.clip(0))
    return np.linalg.eigvalsh(root.T @ block_diag(first, -second) @ root)


def _statistic(smaller: Fit, larger: Fit) -> float:
    """Twice the gain in log-likelihood, if the two fits can be compared."""
    if not (isinstance(smaller, Fit) and isinstance(larger, Fit)):
        raise TrajmixError("The test compares two fits, such as model.fit(data, 2) and model.fit(data, 3).")
    if smaller.classes >= larger.classes:
        raise TrajmixError(
            f"The first fit must have fewer classes than the second, but they have {smaller.classes} and "
            f"{larger.classes}. Give the smaller one first."
        )
    for fit in smaller, larger:
        if fit.sample.design.is_complex:
            raise TrajmixError(
                "With sampling weights or clusters the log-likelihood is not that of a model for the sample, so a "
                "likelihood ratio test has no valid reference law. Compare information criteria."
            )
        if fit.search.collapsed.any():
            raise TrajmixError(f"The {fit.classes}-class fit has a collapsed class, so its likelihood means nothing.")
    if not _same_data(smaller, larger):
        raise TrajmixError("The two fits rest on different subjects or outcome values. Fit both to the same rows.")
    if larger.loglik < smaller.loglik - SAME_OPTIMUM:
        raise TrajmixError(
            f"The {larger.classes}-class fit has the lower likelihood, so it is a local optimum or does not contain "
            "the other model. Refit it with more starts."
        )
    return max(0.0, 2 * (larger.loglik - smaller.loglik))


def _same_data(*fits: Fit) -> bool:
    def contents(fit: Fit) -> list[object]:
        panel, outcomes = fit.sample.panel, zip(fit.model.outcomes, fit.sample.panel.rows, strict=True)
        values = [
            (model.outcome, hash_pandas_object(rows.frame[list(model.needs.outcome)], index=False).sum())
            for model, rows in outcomes
        ]
        return [*values, panel.ids[panel.by_id].tolist(), fit.sample.copies[panel.by_id].tolist()]

    return contents(fits[0]) == contents(fits[1])
