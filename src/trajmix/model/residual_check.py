"""Does the within-class covariance fit? Residual correlations and variances against the model's, with a test."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index
from trajmix.data.formula import columns_of
from trajmix.engine.likelihood import Likelihood
from trajmix.engine.observations import Observations
from trajmix.engine.problem import Problem
from trajmix.errors import TrajmixError
from trajmix.inference.moment_test import MomentTest, Verdict, combined
from trajmix.inference.residuals import Residuals
from trajmix.inference.uncertainty import SamplingDesign
from trajmix.inference.visits import Visits, excerpt
from trajmix.model.normal_response import NormalResponse
from trajmix.model.residual_tables import ResidualTables
from trajmix.model.response import Response
from trajmix.model.summary import p_value

if TYPE_CHECKING:
    from trajmix.model.fit import Fit
    from trajmix.model.model import Model

LEVEL = 0.05
SIMULATED_SUBJECTS, SIMULATED_LONG_SERIES, SIMULATED_ROWS = 6000, 2000, 100_000
# Each aspect's share of the level. Unmodelled correlation is what invents classes, so it gets the most.
SHARES = {"correlation": 0.7, "variance over time": 0.15, "variance by class": 0.15}


@dataclass(frozen=True, eq=False, repr=False)
class CovarianceCheck:
    """Residuals are taken from each class's curve and weighted by the posterior probability of that class.

    Categories count as their ranks, and a log-normal outcome as its logarithm.
    With several outcomes, every table begins with an `outcome` column.

    Attributes:
        p: For all the tests together. NaN if the model is too flexible to leave anything to test.
        message: The result in sentences.
        tests: Each aspect's statistic, df and p.
        correlations: By lag, over all classes: observed and implied, also as semivariances.
        class_correlations: The same for each class.
        variances: By class and time: observed and implied.
        saturated: Correlations between times with no classes and a free mean at each time. They include the spread
            between classes, so they overstate the correlation within a class.
        irregular: Whether subjects have their own visit times. If so, lags and times are the means of bins, in the
            units of time. If not, lags count waves.
        subjects: How many were used. A large data set gives a random sample.
    """

    p: float
    message: str
    tests: pd.DataFrame
    correlations: pd.DataFrame
    class_correlations: pd.DataFrame
    variances: pd.DataFrame
    saturated: pd.DataFrame
    irregular: bool
    subjects: int

    @property
    def passed(self) -> bool:
        """Whether the fit is not rejected at the 5% level."""
        return not self.p < LEVEL

    def __repr__(self) -> str:
        tables = (self.tests, self.correlations)
        return "\n\n".join([self.message, *(one.round(3).to_string(index=False) for one in tables if len(one))])


def check_covariance(fit: "Fit") -> CovarianceCheck:
    if fit.search.collapsed.any():
        raise TrajmixError("A class has collapsed, so there is no covariance to check. Use fewer classes.")
    problem, chosen = _with_simulations(fit)
    likelihood, owner = Likelihood(problem, fit.classes), np.arange(problem.data_sets)
    theta, design = np.tile(fit.mixture.theta, (len(owner), 1)), _design_of(fit.sample.design, chosen)
    posterior = likelihood.posterior(theta, owner)[list(fit.mixture.order)]
    test = MomentTest(likelihood.scores(theta, owner), design)
    tests, tables = {}, {}
    for number in fit.mixture.encoding.measured:
        response, rows = fit.mixture.encoding.responses[number], problem.observations[number]
        local = fit.mixture.local(theta[:1])[number]
        name, (residuals, unit) = response.shape.model.outcome, _residuals(response, rows, local, posterior)
        verdicts = _verdicts(response, residuals, test)
        tests[name] = pd.DataFrame(verdicts.values()).assign(aspect=list(verdicts))[["aspect", *Verdict._fields]]
        tables[name] = ResidualTables(residuals, fit.mixture.index, unit, design.sampling)
    every = pd.concat(tests, names=["outcome"]).reset_index(level=0)
    p = combined(every["p"].to_numpy(), np.asarray(every["aspect"].map(SHARES), float))
    return CovarianceCheck(
        p,
        _message(fit, p, every, tables),
        _joined(tests),
        _joined({name: one.correlations for name, one in tables.items()}),
        _joined({name: one.class_correlations for name, one in tables.items()}),
        _joined({name: one.variances for name, one in tables.items()}),
        _joined({name: one.saturated for name, one in tables.items()}, labelled=True),
        any(one.visits.irregular for one in tables.values()),
        len(chosen),
    )


def _with_simulations(fit: "Fit") -> tuple[Problem, Index]:
    """A batch of the observed data and data sets drawn from the fit, and the subject behind each of its people."""
    rng = np.random.default_rng(np.random.SeedSequence(0, spawn_key=(0, 0, 0)))  # no stream that `simulate` can use
    problem, chosen = excerpt(fit.sample.problem, fit.sample.copies, rng)
    visits = sum(rows.counts.mean() for rows in problem.observations)
    wanted = max(np.clip(SIMULATED_ROWS / visits, SIMULATED_LONG_SERIES, SIMULATED_SUBJECTS), 20 * fit.n_parameters)
    local = fit.mixture.tying.local(fit.mixture.theta[None])[:, 0]
    drawn, _ = problem.simulate(local, rng, 1 + int(np.ceil(wanted / problem.subjects)))
    both = zip(problem.observations, drawn.observations, strict=True)
    return replace(problem, observations=tuple(replace(own, y=np.vstack([own.y, new.y])) for own, new in both)), chosen


def _design_of(design: SamplingDesign, chosen: Index) -> SamplingDesign:
    sampling = None if design.sampling is None else design.sampling[chosen]
    return SamplingDesign(None, sampling, None if design.cluster is None else pd.factorize(design.cluster[chosen])[0])


def _residuals(response: Response, rows: Observations, local: Array, posterior: Array) -> tuple[Residuals, float]:
    """Also the size of their unit on the outcome's scale."""
    visits = Visits(rows, response.shape.schedule)
    if isinstance(response, NormalResponse):
        (y, means), theta = normal_values(response, local, rows), local[:, 0, len(response.scaling.centre) :]
        return Residuals.normal(visits, posterior, y, means, response.density.covariance, theta), response.scaling.unit
    y = np.array([as_number(response.observed(replace(rows, y=one[None]))) for one in rows.y])
    return Residuals.simulated(visits, posterior, y, mean_numbers(response, local, rows)), 1.0


def normal_values(response: NormalResponse, local: Array, rows: Observations) -> tuple[Array, Array]:
    """The outcome (D, rows) and the class means (K, B, rows), on the scale on which it is normal, such as the log."""
    scaling = response.scaling
    y, means = scaling.decode(rows.y, rows.curve), scaling.coefficients(local) @ rows.curve.values.T
    return y / scaling.unit, means[..., rows.curve.row] / scaling.unit


def mean_numbers(response: Response, local: Array, rows: Observations) -> Array:
    """(K, B, rows): the expectation of `as_number` in each class."""
    return as_number({key: mean.value for key, mean in response.means(local, rows, marginal=True).items()})


def as_number(values: Mapping[Hashable, Array]) -> Array:
    """Categories count as their ranks."""
    return np.sum([rank * one for rank, one in enumerate(values.values(), 1)], axis=0, dtype=float)


def _verdicts(response: Response, residuals: Residuals, test: MomentTest) -> dict[str, Verdict]:
    model, moments = response.shape.model, {"correlation": residuals.correlation_moments}
    if isinstance(response, NormalResponse) and model.variance == "constant":
        moments["variance over time"] = residuals.time_moments
    if isinstance(response, NormalResponse) and "variance" not in model.by_class and len(residuals.posterior) > 1:
        moments["variance by class"] = residuals.class_moments
    return {aspect: test(compute(), centred=residuals.independent) for aspect, compute in moments.items()}


def _joined(tables: Mapping[str, pd.DataFrame], *, labelled: bool = False) -> pd.DataFrame:
    if len(tables) == 1:
        return next(iter(tables.values()))
    together = pd.concat(tables, names=["outcome"]).reset_index(level=0)
    return together if labelled else together.reset_index(drop=True)


def _message(fit: "Fit", p: float, tests: pd.DataFrame, tables: Mapping[str, ResidualTables]) -> str:
    if np.isnan(p):
        return "The within-class covariance cannot be checked: the model and the visits leave nothing to test."
    if p >= LEVEL:
        return f"The residuals show no departure from the assumed within-class covariance ({p_statement(p)})."
    shares = tests["aspect"].map(SHARES).where(tests["df"] > 0)
    ratio = tests["p"] * shares.sum() / shares
    failed = tests[(ratio < LEVEL) | (ratio == ratio.min())]
    sentences = [f"The assumed within-class covariance does not fit ({p_statement(p)})."]
    responses = {response.shape.model.outcome: response for response in fit.mixture.encoding.responses}
    for name, aspect in zip(failed["outcome"], failed["aspect"], strict=True):
        whose = f' of "{name}"' * (len(tables) > 1)
        sentences.append(_finding(aspect, whose, tables[name], responses[name]))
    return " ".join([*sentences, *["Some classes may only be making up for this misfit."] * (fit.classes > 1)])


def _finding(aspect: str, whose: str, tables: ResidualTables, response: Response) -> str:
    if aspect == "correlation":
        table = tables.correlations
        worst = table.iloc[int(np.nanargmax((table["observed"] - table["implied"]) ** 2 * table["pairs"]))]
        apart = f"about {worst['lag']:.3g} apart in time" if tables.visits.irregular else f"at lag {worst['lag']:g}"
        return (
            f"Residuals{whose} {apart} correlate at {worst['observed']:.2f} where the model implies "
            f"{worst['implied']:.2f}: try {_for_correlation(response.shape.model)}."
        )
    column, remedy = {
        "variance over time": ("time", _for_variance_over_time(response.shape.model, tables.visits.irregular)),
        "variance by class": ("class", 'by_class=["variance"]'),
    }[aspect]
    table = tables.variances
    totals = table[["observed", "implied"]].mul(table["observations"], axis=0).groupby(table[column]).sum()
    ratio = totals["observed"] / totals["implied"]
    return (
        f"From one {column} to another, the residual variance{whose} runs from {ratio.min():.2f} to "
        f"{ratio.max():.2f} times what the model implies: try {remedy}."
    )


def _for_correlation(model: "Model") -> str:
    """A remedy that the model does not have already."""
    family = model.distribution
    if family.correlated and model.random is None and model.correlation == "independent":
        return "correlation= or random=, or let tm.select choose them"
    if family.correlated:
        return "a more flexible curve, or another correlation= or random="
    if family.takes_random:
        return "random effects" if model.random is None else "a more flexible curve, or another random="
    return "a more flexible curve"


def _for_variance_over_time(model: "Model", irregular: bool) -> str:
    if not irregular:
        return 'variance="by_time"'
    by_wave = 'variance="by_time" with the visits grouped by wave='
    return by_wave if model.time in columns_of(model.random or "1") else f"a random slope, or {by_wave}"


def p_statement(p: float) -> str:
    """Such as "p = 0.032" or "p < 0.001"."""
    return f"p = {p_value(p)}".replace("= <", "< ")
