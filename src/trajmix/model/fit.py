"""`Fit`: a fitted model. It holds the results and leaves the work to its neighbours."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trajmix.arrays import Array, Mask
from trajmix.engine.likelihood import Likelihood
from trajmix.engine.search import Solution, StartLog
from trajmix.errors import TrajmixError
from trajmix.inference.criteria import criterion, relative_entropy
from trajmix.inference.first_step import FirstStep
from trajmix.inference.uncertainty import Curvature, Errors, Uncertainty
from trajmix.inference.wald import with_ratios
from trajmix.model import tables
from trajmix.model.classification import ClassificationTables, classification_tables
from trajmix.model.curves import class_curves
from trajmix.model.flags import Flag, flags_of
from trajmix.model.follow_up import FollowUp
from trajmix.model.linkage import Linkage, linkage
from trajmix.model.mixture import Mixture, numbered, with_excluded
from trajmix.model.new_subjects import Ranges, extrapolated, new_frame, value_ranges
from trajmix.model.profile import Profile
from trajmix.model.relabel import Names, relabelled
from trajmix.model.residual_check import CovarianceCheck, check_covariance
from trajmix.model.sample import Sample
from trajmix.model.simulation import simulate
from trajmix.model.summary import Summary, omissions, summarise

if TYPE_CHECKING:
    from trajmix.model.specification import Specification


@dataclass(frozen=True, eq=False)
class SearchRecord:
    """How the optimum was found."""

    seed: int
    converged: bool
    sizes: Array  # (K,) in the engine's order
    collapsed: Mask  # (K,)
    log: StartLog
    passed_over: float  # see `Solution`
    integration_error: float = 0.0
    asked: int | None = None  # the user's `starts=`

    @property
    def starts(self) -> int:
        return len(self.log.kind)

    @property
    def finished(self) -> int:
        """How many starts were run to convergence."""
        return int(self.log.finished.sum())

    @property
    def replications(self) -> int:
        """How many of those reached the optimum that is reported."""
        return int(self.log.best.sum())


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FollowUp):
    """A fitted mixture. Classes are numbered from 1, from the lowest mean curve to the highest.

    Standard errors, posteriors and tables are computed when first asked for.
    """

    mixture: Mixture
    sample: Sample
    loglik: float
    search: SearchRecord
    se: Errors = field(default="robust")

    @classmethod
    def of(cls, sample: Sample, solution: Solution, *, seed: int = 0, se: Errors = "robust") -> "Fit":
        """From the engine's solution for a single data set."""
        if not np.isfinite(solution.loglik[0]):
            raise TrajmixError(
                "The likelihood could not be computed at any start. Look for extreme values in the data."
            )
        best = solution.log.loglik[solution.log.best].max()
        loglik = float(solution.loglik[0]) + sample.jacobian
        log = solution.log._replace(loglik=solution.log.loglik - best + loglik)
        outcome = bool(solution.converged[0]), solution.sizes[0], solution.collapsed[0]
        record = SearchRecord(seed, *outcome, log, float(solution.passed_over[0]), solution.integration_error)
        sample = sample if solution.accuracy is None else sample.at_accuracy(solution.accuracy)
        return cls(
            numbered(sample.encoding, solution.theta[0], len(solution.local), sample.problem),
            sample,
            loglik,
            record,
            se,
        )

    def __repr__(self) -> str:
        return f"<Fit: {self.model.title}, {self.classes} classes, log-likelihood {self.loglik:.3f}>"

    @property
    def model(self) -> "Specification":
        return self.mixture.encoding.model

    @property
    def classes(self) -> int:
        return self.mixture.classes

    @property
    def n_parameters(self) -> int:
        return len(self.mixture.theta)

    @property
    def n_subjects(self) -> int:
        return self.sample.n_subjects

    @property
    def n_observations(self) -> int:
        return self.sample.n_observations

    def criterion(self, name: str) -> float:
        """One of "aic", "aicc", "bic", "caic", "abic" and "hq". Smaller is better."""
        return float(criterion(name, self.loglik, self.effective_parameters, self.n_subjects))

    @property
    def effective_parameters(self) -> float:
        """What the criteria charge for: the number of parameters times the design effect of weights and clusters."""
        return self.n_parameters * (self.curvature.design_effect if self.sample.design.is_complex else 1.0)

    @property
    def aic(self) -> float:
        return self.criterion("aic")

    @property
    def bic(self) -> float:
        """With the number of subjects as the sample size."""
        return self.criterion("bic")

    @property
    def abic(self) -> float:
        return self.criterion("abic")

    @cached_property
    def entropy(self) -> float:
        """From 0 to 1, where every subject's class is certain."""
        return float(relative_entropy(self.probabilities, self.sample.problem.weights_or_ones[0]))

    @cached_property
    def probabilities(self) -> Array:
        """The posterior (n, K) in the order of `sample`, for computing with."""
        return self.mixture.posterior(self.sample.problem)

    @property
    def posterior(self) -> pd.DataFrame:
        """Each subject's probability of each class, by id."""
        return self.sample.panel.shown(self.probabilities, self.mixture.index)

    @property
    def assignments(self) -> pd.Series:
        """Each subject's most probable class, by id."""
        posterior = self.posterior
        return pd.Series(self.mixture.index[posterior.to_numpy().argmax(axis=1)], posterior.index, name="class")

    @property
    def proportions(self) -> pd.Series:
        """The mean prior probability of each class."""
        problem = self.sample.problem
        shares = tables.shares(self.mixture, problem.membership, self.mixture.theta[None])[:, 0]
        mean = shares[:, 0] if shares.shape[1] == 1 else np.average(shares, axis=1, weights=problem.weights_or_ones[0])
        return pd.Series(mean, self.mixture.index, name="proportion")

    @property
    def excluded(self) -> pd.Series:
        """Why each subject who was left out was, by id."""
        return self.sample.panel.excluded.copy()

    def omissions(self, *, ids: bool = True) -> tuple[str, ...]:
        """In words, the subjects and rows that were not used."""
        return tuple(omissions(self.sample.panel, ids=ids))

    @property
    def replication(self) -> str:
        """In words, how often the optimum was found."""
        search = self.search
        reached = f"{search.replications} of the {search.finished} starts that were finished reached this optimum"
        return f"{reached} ({search.starts} tried)"

    @property
    def converged(self) -> bool:
        return self.search.converged

    @property
    def starts(self) -> pd.DataFrame:
        """Every start: its kind, the log-likelihood it reached, and whether it was finished, collapsed or the best."""
        return pd.DataFrame(self.search.log._asdict()).drop(columns="owner")

    @cached_property
    def flags(self) -> tuple[Flag, ...]:
        """Degeneracy, boundaries and doubts about the search, each with a short code and a message."""
        return flags_of(self)

    @property
    def degenerate(self) -> bool:
        return any(flag.degenerate for flag in self.flags)

    @property
    def warnings(self) -> list[str]:
        """The flags' messages, and that of the covariance check if the fit fails it."""
        messages = [flag.message for flag in self.flags]
        if not (self.degenerate or self.check_covariance().passed):
            messages.append(self.check_covariance().message)
        return messages

    @cached_property
    def curvature(self) -> Curvature:
        return Curvature(Likelihood(self.sample.problem, self.classes), self.mixture.theta, self.sample.design)

    @cached_property
    def uncertainty(self) -> Uncertainty:
        return self.curvature.uncertainty(self.se)

    @cached_property
    def first_step(self) -> FirstStep:
        return FirstStep(self.curvature, self.mixture.order)

    @property
    def class_table(self) -> pd.DataFrame:
        """By class: the proportion with its interval, the number assigned, and their mean posterior probability."""
        proportions = self._part("proportion").set_index("class")[["estimate", "se", "lower", "upper"]]
        return proportions.assign(**self._assigned())

    def _assigned(self) -> dict[str, Array]:
        table = self.classification().table
        return {name: table[name].to_numpy() for name in ("assigned", "appa")}

    @cached_property
    def mean_prior(self) -> tables.MeanPrior:
        return tables.mean_prior(self)

    @cached_property
    def _parameters(self) -> pd.DataFrame:
        parts = [tables.proportion_table(self), tables.parameter_table(self.mixture, self.uncertainty)]
        table = pd.concat(parts, ignore_index=True)
        return table if len(self.model.outcomes) > 1 else table.drop(columns="outcome")

    @property
    def parameters(self) -> pd.DataFrame:
        """Every parameter on its natural scale: part, class, term, estimate, se, lower, upper, p and shared.

        One that classes share is repeated for each of them.
        """
        return self._parameters.copy()

    def _part(self, *parts: str, invert: bool = False) -> pd.DataFrame:
        table = self._parameters[self._parameters["part"].isin(parts) != invert]
        place = self.mixture.index.get_indexer(pd.Index(table["class"]))
        return table.iloc[np.argsort(place, kind="stable")].reset_index(drop=True)

    @property
    def coefficients(self) -> pd.DataFrame:
        """The curves' terms: class, term, estimate, se, lower, upper, p, and whether the classes share the term."""
        return self._part("curve", "common").drop(columns="part")

    @property
    def variances(self) -> pd.DataFrame:
        """Variances, correlations, random effects, and a family's other parameters."""
        return self._part("proportion", "curve", "common", "membership", invert=True)

    @property
    def membership(self) -> pd.DataFrame:
        """Log odds of each class against the reference class, and the odds ratios with their intervals."""
        table = self._part("membership").drop(columns=["outcome", "part", "shared"], errors="ignore")
        return with_ratios(table, "odds_ratio")

    @cached_property
    def profiles(self) -> tuple[Profile, ...]:
        outcomes = zip(self.mixture.encoding.responses, self.sample.panel.rows, strict=True)
        return tuple(Profile.learn(response.shape, rows, self.sample.copies) for response, rows in outcomes)

    @cached_property
    def ranges(self) -> Ranges:
        """The rounded range of each numeric outcome and covariate, against which new data are judged."""
        return value_ranges(self)

    def curves(
        self,
        times: ArrayLike | None = None,
        covariates: Mapping[str, Any] | None = None,
        *,
        level: float = 0.95,
        marginal: bool = False,
    ) -> pd.DataFrame:
        """Each class's mean on the outcome's scale: class, time, estimate, se, lower, upper and extrapolated.

        Args:
            times: By default a grid over the observed range, or the waves.
            covariates: A value, or one for each time, for any covariate. The others are those of a typical subject.
            level: Of the pointwise confidence band.
            marginal: Average over the random effects, rather than set them to zero. A Gaussian curve is the same.
        """
        if len(self.model.outcomes) == 1:
            return class_curves(self, 0, times, covariates, level, marginal)
        each = {}
        for number, (outcome, profile) in enumerate(zip(self.model.outcomes, self.profiles, strict=True)):
            own = {name: value for name, value in (covariates or {}).items() if name in profile.paths}
            each[outcome.outcome] = class_curves(self, number, times, own, level, marginal)
        return pd.concat(each, names=["outcome"]).reset_index(level=0).reset_index(drop=True)

    def classification(self) -> ClassificationTables:
        """Counts, average posterior probabilities, odds of correct classification, and Mplus's tables."""
        return classification_tables(self)

    def check_covariance(self) -> CovarianceCheck:
        """Residual correlations and variances within classes against those that the model implies, with a test."""
        return self._covariance_check

    @cached_property
    def _covariance_check(self) -> CovarianceCheck:
        return check_covariance(self)

    def linkage(self, level: float = 0.95) -> Linkage:
        """For a dual-trajectory model, the joint, conditional and marginal probabilities of its two sets of classes."""
        return linkage(self, level)

    def predict_proba(self, data: object, *, ongoing: bool = False) -> pd.DataFrame:
        """The class probabilities of new subjects, by id. One subject with one visit will do.

        Those who lack a covariate or any outcome are listed, with the reason, in the result's `attrs["excluded"]`,
        and those with a time or value outside the fit's range in `attrs["extrapolated"]`.
        Under a dropout model, `ongoing` says that subjects not yet seen at the final wave may still come back.
        """
        panel, problem = self.mixture.subjects(new_frame(self, data), ongoing=ongoing)
        table = with_excluded(panel.shown(self.mixture.new_posterior(panel, problem), self.mixture.index), panel)
        table.attrs["extrapolated"] = extrapolated(self, panel, problem)
        return table

    def log_likelihoods(self, data: object) -> pd.Series:
        """Each subject's log-likelihood, by id."""
        panel, problem = self.mixture.subjects(new_frame(self, data))
        return panel.shown(self.mixture.log_likelihoods(problem)[:, None], pd.Index(["loglik"]))["loglik"]

    def relabel(
        self, names: Names | None = None, *, order: Sequence[Hashable] | None = None, reference: Hashable | None = None
    ) -> "Fit":
        """The same fit with its classes reordered, then renamed, and then given a new reference class.

        Args:
            names: New names by old, such as {1: "stable"}, or a list with one for each class.
            order: The present names, in the order wanted.
            reference: The class, by its new name, against which odds of membership are taken.
        """
        return self.with_mixture(relabelled(self.mixture, names, order, reference))

    def with_mixture(self, mixture: Mixture) -> "Fit":
        """With the same parameters under other labels."""
        other = replace(self, mixture=mixture)
        vars(other).update({name: vars(self)[name] for name in vars(self).keys() & {"curvature", "uncertainty"}})
        vars(other)["first_numbering"] = self.first_numbering
        return other

    @cached_property
    def first_numbering(self) -> Mixture:
        """The mixture as it was before any relabelling."""
        return self.mixture

    def simulate(self, seed: int = 0) -> pd.DataFrame:
        """New outcomes at the same visits and covariates, with each subject's class in `true_class`."""
        return simulate(self, seed)

    def summary(self) -> Summary:
        """The fit in words and tables. It prints as text, and shows as HTML in a notebook."""
        return summarise(self)
