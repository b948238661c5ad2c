"""The covariates of a typical subject over time, at which class curves are drawn unless others are given."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Mask
from trajmix.data.panel import Rows
from trajmix.errors import TrajmixError
from trajmix.model.response import Shape
from trajmix.model.terms import as_category

KNOTS = 200


@dataclass(frozen=True)
class Path:
    """One column as a function of time."""

    times: tuple[float, ...]
    values: tuple[Any, ...]
    smooth: bool  # numbers are interpolated; a category is that of the nearest time

    def at(self, times: Array) -> Any:
        knots = np.array(self.times)
        if len(knots) == 1 or not self.smooth:
            order = np.argsort(knots)
            nearest = np.searchsorted((knots[order][1:] + knots[order][:-1]) / 2, times)
            return pd.Series(self.values).array.take(order[nearest])
        from scipy.interpolate import PchipInterpolator

        curve, inside = PchipInterpolator(knots, np.array(self.values)), times.clip(knots[0], knots[-1])
        return curve(inside) + curve(inside, 1) * (times - inside)


@dataclass(frozen=True)
class Profile:
    """A column that time determines, such as its square root, follows time. One that is fixed within subjects is
    held at its mean, or at its commonest category. Any other follows its least-squares line in time."""

    time: str
    paths: Mapping[str, Path]
    ranges: Mapping[str, tuple[float, float]]  # of time and the numeric covariates; beyond them is extrapolation

    @classmethod
    def learn(cls, shape: Shape, rows: Rows, copies: Array | None = None) -> "Profile":
        """`copies` (n,) are frequency weights."""
        model, copies = shape.model, np.ones(len(rows.counts)) if copies is None else copies
        texts = " ".join(text for text in (*model.curves, model.common, model.random) if text)
        paths = {}
        for name in (name for name in model.needs.covariates if name != model.time):
            coded = as_category(name, texts)
            paths[name] = _path(rows, shape, name, copies, smooth=rows.frame[name].dtype.kind == "f" and not coded)
        if model.wave in paths:
            paths[model.wave] = _waves(rows, model.time, model.wave, copies)
        ranges = {name: rounded_range(rows.frame[name].to_numpy()) for name, path in paths.items() if path.smooth}
        ranges = {name: span for name, span in ranges.items() if name not in model.distribution.columns}
        return cls(model.time, paths, ranges | {model.time: (shape.schedule.first_time, shape.schedule.last_time)})

    def outside(self, frame: pd.DataFrame) -> Mask:
        """The rows that lie beyond the data of the fit."""
        return np.any([~frame[name].between(*span) for name, span in self.ranges.items()], axis=0)

    def frame(self, times: Array, covariates: Mapping[str, Any] | None = None) -> pd.DataFrame:
        if unknown := [name for name in covariates or {} if name not in self.paths]:
            known = f"Its covariates are {', '.join(self.paths)}." if self.paths else "It has none."
            raise TrajmixError(f'"{unknown[0]}" is not a covariate of the curves. {known}')
        for name, value in (covariates or {}).items():
            if np.shape(value) not in ((), times.shape):
                raise TrajmixError(f'Give "{name}" one value, or one for each of the {len(times)} times.')
        typical = {name: path.at(times) for name, path in self.paths.items()}
        return pd.DataFrame({self.time: times, **typical, **(covariates or {})})


def _path(rows: Rows, shape: Shape, name: str, copies: Array, *, smooth: bool) -> Path:
    column, time, weights = rows.frame[name], rows.frame[shape.model.time].to_numpy(), copies.repeat(rows.counts)
    values, first = column.to_numpy(), (np.cumsum(rows.counts) - rows.counts)[rows.counts > 0]
    if (values == values[first].repeat(rows.counts[rows.counts > 0])).all():
        if smooth:
            return Path((0.0,), (float(np.average(values[first], weights=weights[first])),), smooth)
        return _commonest(column.iloc[first], weights[first])
    times, example, wave = np.unique(time, return_index=True, return_inverse=True)
    by_time, shared = values[example], bool(shape.schedule.waves) and shape.model.wave is None
    if (by_time[wave] == values).all() and (shared or _is_regular(by_time, smooth=smooth)):
        exact = Path(tuple(times.tolist()), tuple(by_time.tolist()), smooth)
        # Own visit times are subjects' data, which a saved model must not hold. Roots and logs bend at the ends.
        grid = times[0] + np.ptp(times) * np.sin(np.linspace(0, np.pi / 2, KNOTS)) ** 2
        return exact if shared else Path(tuple(grid.tolist()), tuple(exact.at(grid).tolist()), smooth)
    if smooth:
        ends, line = times[[0, -1]], np.polynomial.Polynomial.fit(time, values, 1, w=np.sqrt(weights))
        return Path(tuple(ends.tolist()), tuple(line(ends).tolist()), smooth)
    return _commonest(column, weights)


def rounded_range(values: Array) -> tuple[float, float]:
    """Widened by a few per cent to round numbers, as the exact extremes are some subject's values."""
    step = 10.0 ** np.floor(np.log10(np.ptp(values) / 20 or 1))
    return float((np.ceil(values.min() / step) - 1) * step), float((np.floor(values.max() / step) + 1) * step)


def _is_regular(by_time: Any, *, smooth: bool) -> bool:
    """At own visit times anything is a function of time. Only one that seldom turns back is taken to be."""
    if smooth:
        return bool(np.abs(np.diff(by_time)).sum() <= 4 * np.ptp(by_time))
    return bool((by_time[1:] != by_time[:-1]).sum() <= 2 * len(pd.unique(by_time)))


def _commonest(column: pd.Series, weights: Array) -> Path:
    codes, levels = pd.factorize(column, sort=True)
    return Path((0.0,), (levels.tolist()[np.bincount(codes, weights).argmax()],), smooth=False)


def _waves(rows: Rows, time: str, wave: str, copies: Array) -> Path:
    """Each wave at its mean time."""
    codes, waves = pd.factorize(rows.frame[wave], sort=True)
    weights = copies.repeat(rows.counts)
    usual = np.bincount(codes, weights * rows.frame[time].to_numpy()) / np.bincount(codes, weights)
    return Path(tuple(usual.round(10).tolist()), tuple(waves.tolist()), smooth=False)
