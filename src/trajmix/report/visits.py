"""One outcome's visits, each shared among the classes by its subject's posterior probabilities."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index
from trajmix.data.frames import quoted
from trajmix.data.segments import run_starts
from trajmix.engine.observations import Observations
from trajmix.errors import TrajmixError
from trajmix.inference.uncertainty import interval
from trajmix.model.binary_response import event_of
from trajmix.model.encoding import unobserved
from trajmix.model.fit import Fit
from trajmix.model.model import Model
from trajmix.model.response import Response
from trajmix.model.saved_fit import SavedFit
from trajmix.quantity import LINEAR
from trajmix.report.words import unquoted

MOST_WAVES = 30  # more are pooled into intervals, as subjects' own times are
INTERVALS = 10
FEW = 10  # subjects, below which a mean is shaky
FEW_VALUES = 8
NEGLIGIBLE = 1e-3  # of the spread: a column that time determines is interpolated, and so not met exactly
ENOUGH = 3.0  # subjects, for a class to have data at a time


@dataclass(frozen=True, eq=False)
class Visits:
    fit: Fit
    number: int = 0  # of the outcome

    @classmethod
    def of(cls, fit: Fit, outcome: str | None) -> list["Visits"]:
        """For the named outcome, or for each."""
        if not isinstance(fit, Fit):
            raise TrajmixError(f"This plot is of one fit, such as selection.best, not of a {type(fit).__name__}.")
        names = [unquoted(model.outcome) for model in fit.model.outcomes]
        if outcome is not None and unquoted(outcome) not in names:
            raise TrajmixError(f'"{outcome}" is not an outcome of this model. It has {quoted(names)}.')
        kind = NoVisits if isinstance(fit, SavedFit) else cls
        return [kind(fit, number) for number, name in enumerate(names) if outcome is None or unquoted(outcome) == name]

    @property
    def time_label(self) -> str:
        unit = self.fit.mixture.encoding.time_unit
        return self.model.time if unit is None else f"{self.model.time} ({unit})"

    @property
    def time_word(self) -> str:
        """For phrases such as "at week 3"."""
        unit = self.fit.mixture.encoding.time_unit
        return self.model.time if unit is None else unit.removesuffix("s")

    @property
    def response(self) -> Response:
        return self.fit.mixture.encoding.responses[self.number]

    @property
    def model(self) -> Model:
        return self.response.shape.model

    @property
    def name(self) -> str:
        return unquoted(self.model.outcome)

    @property
    def event(self) -> str:
        """The outcome's name, with the label whose probability is meant if it has two labels."""
        label = event_of(self.response)
        return self.name if label is None else f"{self.name} = {label}"

    @property
    def rows(self) -> Observations:
        return self.fit.sample.problem.observations[self.number]

    @property
    def at_waves(self) -> bool:
        return 0 < len(self.response.shape.schedule.waves) <= MOST_WAVES

    @cached_property
    def period(self) -> Index:
        """(rows,): the wave, or else one of some equal intervals of time."""
        if self.at_waves:
            return self.rows.wave
        time = self.rows.time
        return np.searchsorted(np.linspace(time.min(), time.max(), INTERVALS + 1)[1:-1], time, "right")

    @cached_property
    def _meetings(self) -> Index:
        """The first row of each subject in each period."""
        return run_starts(self.rows.subject * (self.period.max() + 1) + self.period)

    @cached_property
    def people(self) -> Array:
        """(K, n): how many people each subject gives to each class."""
        return self.fit.probabilities.T * self.fit.sample.copies

    @cached_property
    def weights(self) -> Array:
        """(K, rows), with any sampling weights."""
        return (self.fit.probabilities.T * self.fit.sample.problem.weights_or_ones[0])[:, self.rows.subject]

    @cached_property
    def enough(self) -> Array:
        """(K, 1): how many subjects count as data. A tiny class is still drawn, where half of it was seen."""
        return np.minimum(ENOUGH, self.people.sum(axis=1, keepdims=True) / 2).clip(1e-6) * (1 - 1e-3)

    @cached_property
    def seen(self) -> Array:
        """(K, periods): the expected number of each class's subjects who were seen."""
        first = self._meetings
        return _totals(self.period[first], self.people[:, self.rows.subject[first]])

    def mean(self, values: Array) -> Array:
        """From (rows,) or (K, rows) to weighted means (K, periods)."""
        return _totals(self.period, self.weights * values) / self._mass

    def error(self, values: Array) -> Array:
        """The standard error of `mean`, with subjects as the independent units and their probabilities as known."""
        centred = self.weights * (values - self.mean(values)[:, self.period])
        each = np.add.reduceat(centred, self._meetings, axis=1) ** 2
        each /= self.fit.sample.copies[self.rows.subject[self._meetings]]
        return np.sqrt(_totals(self.period[self._meetings], each)) / self._mass

    @cached_property
    def _mass(self) -> Array:
        return _totals(self.period, self.weights).clip(1e-300)

    @cached_property
    def times(self) -> Array:
        """(K, periods): the mean time of each class's visits."""
        return self.mean(self.rows.time).round(10)

    @cached_property
    def ends(self) -> tuple[Index, Array, Array]:
        """The subjects with a visit, and the times of their first and last."""
        present, offsets = np.flatnonzero(self.rows.counts), self.rows.offsets
        return present, self.rows.time[offsets[present]], self.rows.time[offsets[present + 1] - 1]

    @cached_property
    def stayed(self) -> float:
        """The share of subjects who were seen in the last period."""
        return float(self.seen[:, -1].sum() / self.fit.n_subjects)

    @cached_property
    def span(self) -> Array:
        """(K, 2): from when to when each class has data: enough subjects by probability, and one by assignment."""
        present, first, last = self.ends
        people, assigned = self.people[:, present], self.fit.probabilities.argmax(axis=1)[present]

        def earliest(times: Array) -> Array:
            order = times.argsort()
            reached = times[order][(people[:, order].cumsum(axis=1) >= self.enough).argmax(axis=1)]
            own = pd.Series(times).groupby(assigned).min().reindex(range(len(people)))
            return np.fmax(reached, own.to_numpy())

        return np.column_stack([earliest(first), -earliest(-last)])

    @cached_property
    def observed(self) -> Mapping[Hashable, Array]:
        """(rows,) under None, or an indicator under each category."""
        return self.response.observed(self.rows)

    @cached_property
    def fitted(self) -> Mapping[Hashable, Array]:
        """(K, rows): each class's mean at the subject's own covariates."""
        return self._means(self.rows)

    @property
    def is_probability(self) -> bool:
        return None not in self.observed or self.model.distribution.name == "bernoulli"

    @cached_property
    def has_few_values(self) -> bool:
        return None not in self.observed or len(pd.unique(self.observed[None])) <= FEW_VALUES

    @property
    def flickers(self) -> bool:
        """Whether a subject's own line would be a long run of jumps among a few values."""
        return self.has_few_values and not self.at_waves and self.rows.counts.mean() > 2 * INTERVALS

    @cached_property
    def gaps(self) -> Array:
        """(K, rows): observed minus fitted, with categories scored 1, 2, 3 and so on."""
        return np.sum(
            [rank * (seen - self.fitted[key]) for rank, (key, seen) in enumerate(self.observed.items(), 1)], 0
        )

    @cached_property
    def spread(self) -> float:
        """The standard deviation within classes."""
        return float(np.sqrt(np.average(self.gaps**2, weights=self.weights)))

    @cached_property
    def has_covariates(self) -> bool:
        """Whether a subject's own mean can differ from the typical subject's at the same time."""
        if not set(self.fit.profiles[self.number].paths) - {self.model.wave}:
            return False
        return any(np.abs(shift).mean() > NEGLIGIBLE * self.spread for shift in self._shifts.values())

    @cached_property
    def _shifts(self) -> Mapping[Hashable, Array]:
        """(K, rows): from the subject's own covariates to the typical ones."""
        times, which = np.unique(self.rows.time, return_inverse=True)
        return {key: typical[:, which] - self.fitted[key] for key, typical in self.typical(times).items()}

    def typical(self, times: Array) -> Mapping[Hashable, Array]:
        """(K, times): each class's mean at typical covariates."""
        return self._means(self._typical_rows(times))

    def _typical_rows(self, times: Array) -> Observations:
        return unobserved(self.response, self.fit.profiles[self.number].frame(times))

    def could_be_chance(self, place: int, times: Array) -> bool:
        """Whether, for each step of this class's mean from one time to the next, the 95% interval holds zero."""
        rows, uncertainty = self._typical_rows(times), self.fit.uncertainty

        def steps(theta: Array) -> Array:
            means = self.response.means(self.fit.mixture.local(theta)[self.number], rows, marginal=True)
            return np.diff(means[None].value[place])

        estimates, jacobian = uncertainty.jacobian(steps)
        return bool((interval(estimates, uncertainty.errors(jacobian), LINEAR).p > 0.05).all())

    @cached_property
    def comparable(self) -> Mapping[Hashable, Array]:
        """`observed`, moved from the subject's own covariates to those at which the curves are drawn."""
        if not self.has_covariates:
            return self.observed
        return {key: seen + self._shifts[key] for key, seen in self.observed.items()}

    def _means(self, rows: Observations) -> Mapping[Hashable, Array]:
        mixture = self.fit.mixture
        means = self.response.means(mixture.local(mixture.theta[None])[self.number], rows, marginal=True)
        return {key: quantity.value[:, 0] for key, quantity in means.items()}

    def by_period(self, **columns: Array) -> pd.DataFrame:
        """Arrays (K, periods) as a frame, for the periods in which enough of the class were seen to speak of a mean."""
        inside = (self.times >= self.span[:, :1] - 1e-9) & (self.times <= self.span[:, 1:] + 1e-9)
        inside &= self.seen >= ENOUGH * (1 - 1e-3)
        numbers = {"time": self.times, "subjects": self.seen, **columns}
        keys = {"class": self.fit.mixture.index.take(np.nonzero(inside)[0])}
        return pd.DataFrame(keys | {name: values[inside] for name, values in numbers.items()})


class NoVisits(Visits):
    """A loaded fit has curves and no data. All that needs data is refused by the fit."""

    @property
    def at_waves(self) -> bool:
        return False

    @cached_property
    def span(self) -> Array:
        schedule = self.response.shape.schedule
        return np.tile([schedule.first_time, schedule.last_time], (self.fit.classes, 1))

    @cached_property
    def observed(self) -> Mapping[Hashable, Array]:
        return dict.fromkeys(self.typical(self.span[0, :1]), np.empty(0))


def _totals(group: Index, values: Array) -> Array:
    """(K, rows) summed to (K, groups)."""
    return np.array([np.bincount(group, row) for row in values])
