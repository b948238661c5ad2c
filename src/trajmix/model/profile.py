"""The covariates of a typical subject over time, at which class curves are drawn unless others are given."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trajmix.arrays import Array
from trajmix.data.formula import quote
from trajmix.data.panel import Rows
from trajmix.errors import TrajmixError
from trajmix.model.response import Shape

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
            return pd.Series(self.values).array.take(np.abs(times[:, None] - knots).argmin(axis=1))
        from scipy.interpolate import PchipInterpolator

        curve, inside = PchipInterpolator(knots, np.array(self.values)), times.clip(knots[0], knots[-1])
        return curve(inside) + curve(inside, 1) * (times - inside)


@dataclass(frozen=True)
class Profile:
    """A column that time determines, such as its square root, follows time. One that is fixed within subjects is
    held at its mean, or at its commonest category. Any other follows its least-squares line in time."""

    time: str
    paths: Mapping[str, Path]

    @classmethod
    def learn(cls, shape: Shape, rows: Rows) -> "Profile":
        model = shape.model
        texts = " ".join(text for text in (*model.curves, model.common, model.random) if text).replace(" ", "")
        paths = {}
        for name in (name for name in model.needs.covariates if name != model.time):
            coded = f"C({quote(name)}".replace(" ", "") in texts
            paths[name] = _path(rows, model.time, name, smooth=rows.frame[name].dtype.kind == "f" and not coded)
        if model.wave in paths:
            paths[model.wave] = _waves(rows, model.time, model.wave)
        return cls(model.time, paths)

    def frame(self, times: Array, covariates: Mapping[str, Any] | None = None) -> pd.DataFrame:
        if unknown := [name for name in covariates or {} if name not in self.paths]:
            known = f"Its covariates are {', '.join(self.paths)}." if self.paths else "It has none."
            raise TrajmixError(f'"{unknown[0]}" is not a covariate of the curves. {known}')
        typical = {name: path.at(times) for name, path in self.paths.items()}
        return pd.DataFrame({self.time: times, **typical, **(covariates or {})})


def _path(rows: Rows, time_name: str, name: str, *, smooth: bool) -> Path:
    column, time = rows.frame[name], rows.frame[time_name].to_numpy()
    values, first = column.to_numpy(), (np.cumsum(rows.counts) - rows.counts)[rows.counts > 0]
    if (values == values[first].repeat(rows.counts[rows.counts > 0])).all():
        typical = column.iloc[first]
        return Path((0.0,), (float(typical.mean()),) if smooth else tuple(typical.mode().tolist()[:1]), smooth)
    times, example, wave = np.unique(time, return_index=True, return_inverse=True)
    by_time = values[example]
    determined = bool((by_time[wave] == values).all())
    if determined and smooth and 2 * len(times) > len(time):  # at own times, anything is a function of time
        determined = np.abs(np.diff(by_time)).sum() <= 4 * np.ptp(by_time)
    if determined:
        knots = np.unique(np.linspace(0, len(times) - 1, KNOTS).round().astype(int))
        return Path(tuple(times[knots].tolist()), tuple(by_time[knots].tolist()), smooth)
    if smooth:
        ends = times[[0, -1]]
        return Path(tuple(ends.tolist()), tuple(np.polynomial.Polynomial.fit(time, values, 1)(ends).tolist()), smooth)
    return Path((0.0,), tuple(column.mode().tolist()[:1]), smooth)


def _waves(rows: Rows, time: str, wave: str) -> Path:
    """Each wave at its median time."""
    usual = rows.frame.groupby(wave)[time].median()
    return Path(tuple(usual.tolist()), tuple(usual.index.tolist()), smooth=False)
