"""Data with no classes that otherwise resemble the user's: a Gaussian copula with their correlation and margins."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import exprel, ndtri

from trajmix.arguments import require_count
from trajmix.arrays import Array, Index
from trajmix.data.limits import MAX_ROWS, check_limit
from trajmix.data.segments import rows_of
from trajmix.errors import TrajmixError
from trajmix.families.family import Pointwise
from trajmix.inference.copula import Copula, learn_copula
from trajmix.inference.visits import time_bins
from trajmix.model.fit import Fit
from trajmix.model.residual_check import as_number

TIME_BINS = 20
FEWEST_VALUES = 10  # for a margin to be smoothed
QUANTILES = 500


@dataclass(frozen=True)
class Margin:
    """Tukey's g-and-h distribution, cut at the outcome's range. It can be skewed and heavy-tailed, but has one mode."""

    shape: Array  # location, scale, skewness g and tail weight h, on the range scaled to (0, 1)
    lowest: float
    highest: float

    @classmethod
    def like(cls, values: Array, lowest: float, highest: float) -> "Margin":
        """By least squares on the quantiles."""
        from scipy.optimize import least_squares

        count = min(len(values), QUANTILES)
        chances = (np.arange(count) + 0.5) / count
        target = (np.quantile(values, chances, method="hazen") - lowest) / (highest - lowest)
        start, bounds = [target.mean(), target.std() + 1e-9, 0, 0.01], ([-9, 0, -3, 0], [9, 9, 3, 1])

        def misfit(shape: Array) -> Array:
            return cls(shape, 0, 1)(ndtri(chances)) - target

        shape = least_squares(misfit, start, bounds=bounds).x
        return cls(shape, lowest, highest)

    def __call__(self, normal: Array) -> Array:
        location, scale, skew, tails = self.shape
        bent = normal * exprel(skew * normal) * np.exp(tails * normal**2 / 2)
        return self.lowest + (self.highest - self.lowest) * (location + scale * bent).clip(0, 1)


@dataclass(frozen=True, eq=False)
class OneClass:
    """Draws data from a single population, at the visits of a fit. Its classes and estimates play no part.

    A continuous outcome gets a smooth margin at each wave, since the observed one would carry real classes into the
    draws as modes. Any other keeps its observed values, dealt out afresh within each wave.
    """

    frame: pd.DataFrame  # one row for each visit of each person
    columns: list[str]  # the outcome's, with the trials or exposure that belong to its value
    values: Array  # (rows,)
    periods: list[Index]  # the rows of each wave, or bin of time
    margins: list[Margin] | None
    copula: Copula

    @classmethod
    def like(cls, fit: Fit) -> "OneClass":
        if len(fit.model.measured) > 1:
            raise TrajmixError("One-class data can be drawn for a single outcome only. Check each outcome on its own.")
        check_limit(fit.n_observations, MAX_ROWS, "observations", "Use a sample of the subjects.")
        sample, model, response = fit.sample, fit.model.outcomes[0], fit.mixture.encoding.responses[0]
        people = np.arange(sample.problem.subjects).repeat(sample.copies.astype(np.intp))
        rows, schedule = sample.problem.observations[0].take(people), response.shape.schedule
        frame = sample.panel.rows[0].frame.take(rows_of(sample.problem.observations[0].offsets, people))
        frame = frame.reset_index(drop=True)
        if fit.model.frequency is not None:
            frame[fit.model.id], frame[fit.model.frequency] = rows.subject, 1
        period, columns = time_bins(rows, schedule, TIME_BINS), list(model.needs.outcome)
        periods = [np.flatnonzero(period == number) for number in range(period.max() + 1)]
        family = model.distribution
        smooth = (not isinstance(family, Pointwise) or family.continuous) and len(columns) == 1
        if smooth and frame[columns[0]].nunique() >= FEWEST_VALUES:
            values = frame[columns[0]].to_numpy(float)
            margins = [Margin.like(values[own], values.min(), values.max()) for own in periods]
        else:
            values, margins = as_number(response.observed(rows)), None
            columns += family.row_columns if isinstance(family, Pointwise) else ()
        return cls(frame, columns, values, periods, margins, learn_copula(rows, schedule, values, period))

    def draw(self, seed: int = 0) -> pd.DataFrame:
        """Long data with the columns that the fit used."""
        require_count("seed", seed, 0)
        normal = self.copula.draw(np.random.default_rng(seed))
        if self.margins is None:
            source = np.empty(len(normal), np.intp)
            for own in self.periods:
                source[own[normal[own].argsort()]] = own[self.values[own].argsort(kind="stable")]
            return self.frame.assign(**{name: self.frame[name].array.take(source) for name in self.columns})
        values = np.empty(len(normal))
        for own, margin in zip(self.periods, self.margins, strict=True):
            values[own] = margin(normal[own])
        return self.frame.assign(**{self.columns[0]: values if (self.values % 1).any() else values.round()})


def null_data(fit: Fit, seed: int = 0) -> pd.DataFrame:
    """One-class data at the fit's visits, with its data's correlation and skewed margins.

    Any classes that a procedure finds in them are artefacts.
    """
    return OneClass.like(fit).draw(seed)
