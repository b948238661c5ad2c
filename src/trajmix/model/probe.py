"""A made-up subject whose results are stored with a model, and must come out the same when it is loaded."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from trajmix.arrays import Array
from trajmix.engine.problem import Problem
from trajmix.model.curves import default_times
from trajmix.model.encoding import unobserved
from trajmix.model.profile import Profile
from trajmix.model.response import Shape

if TYPE_CHECKING:
    from trajmix.model.fit import Fit

VISITS = 4


def probe_times(shape: Shape, profile: Profile) -> Array:
    """A few visits at which every covariance of the model is defined."""
    schedule, wave = shape.schedule, shape.model.wave
    if not schedule.waves:
        times = default_times(shape, profile)
        return times[np.unique(np.linspace(0, len(times) - 1, VISITS).astype(int))]
    reachable = np.array(schedule.positions) - schedule.positions[0] <= schedule.longest_lag
    return np.unique(np.array(schedule.waves if wave is None else profile.paths[wave].times)[reachable][:VISITS])


def _problem(fit: "Fit", times: Sequence[Sequence[float]]) -> Problem:
    encoding = fit.mixture.encoding
    rows = tuple(
        unobserved(response, profile.frame(np.array(own, float)), np.array([len(own)]))
        for response, profile, own in zip(encoding.responses, fit.profiles, times, strict=True)
    )
    return Problem(encoding.terms, rows, np.ones((1, len(encoding.membership.names))))


def make_probe(fit: "Fit") -> tuple[list[list[float]], list[list[float]]]:
    """Each outcome's times, and values drawn from the model, on the engine's scale."""
    outcomes = zip(fit.mixture.encoding.responses, fit.profiles, strict=True)
    times = [probe_times(response.shape, profile).tolist() for response, profile in outcomes]
    local = fit.mixture.tying.local(fit.mixture.theta[None])[:, 0]
    drawn, _ = _problem(fit, times).simulate(local, np.random.default_rng(0))
    return times, [rows.y[0].tolist() for rows in drawn.observations]


def probe_results(fit: "Fit", times: Sequence[Sequence[float]], values: Sequence[Sequence[float]]) -> Array:
    """The subject's log-likelihood, its class probabilities, and every class's means at its visits."""
    mixture, problem = fit.mixture, _problem(fit, times)
    rows = tuple(replace(own, y=np.array([y], float)) for own, y in zip(problem.observations, values, strict=True))
    problem = replace(problem, observations=rows)
    outcomes = zip(mixture.encoding.responses, mixture.local(mixture.theta[None]), rows, strict=False)
    means = [
        mean.value.ravel()
        for response, local, own in outcomes
        for mean in response.means(local, own, marginal=False).values()
    ]
    return np.concatenate([mixture.log_likelihoods(problem), mixture.posterior(problem)[0], *means])
