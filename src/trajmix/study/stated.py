"""From parameters as users state them to the engine's, for any model.

Every model can describe its parameters on their natural scales. That map is inverted numerically, so a new family or
correlation pattern needs nothing here, and a covariance that is not positive definite shows as having no solution.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import least_squares

from trajmix.arrays import Array, Mask
from trajmix.data.frames import quoted
from trajmix.errors import TrajmixError
from trajmix.model.encoding import Encoding
from trajmix.model.mixture import Mixture
from trajmix.quantity import Quantity
from trajmix.study.faults import Faults, unknown

STEP = 1e-6
SOLVED = 1e-7
COVARIANCE_PARTS = ("variance", "correlation", "random")
NOT_POSITIVE_DEFINITE = "These values do not give a positive definite covariance. Use weaker correlations."


class Claim(NamedTuple):
    """What one key says about some of the quantities."""

    key: str
    which: list[int]
    values: Array  # (quantities, K), NaN where a class lacks one


def solve(encoding: Encoding, start: Array, classes: int, parameters: Mapping[str, Any]) -> Mixture:
    """The mixture with these parameters. `start` (size,) holds one class's local parameters, at any regular point."""
    system, faults, claims = _System(encoding, start, classes), Faults(), []
    named: set[int] = set()
    for key, outcome, name, value in _entries(parameters, [one.outcome for one in encoding.model.outcomes]):
        with faults.under(key):
            which, convert = system.look_up(outcome, name)
            if twice := named & set(which):
                raise TrajmixError(f"Another key already gives {quoted(system.names(sorted(twice)))}. Keep one.")
            named |= set(which)
            claims.append(system.checked(Claim(key, which, convert(value))))
    if missing := system.undetermined(sorted(named)):
        faults.add("", f"No value is given for {quoted(system.names(missing), 12)}.")
    theta, unmet = system.solve(claims)
    for claim in unmet:
        covariance = system.quantities[claim.which[0]].part in COVARIANCE_PARTS
        faults.add(claim.key, NOT_POSITIVE_DEFINITE if covariance else "The model cannot take these values together.")
    faults.raise_any()
    return Mixture(encoding, theta, system.mixture.order, system.mixture.labels)


def _entries(parameters: Mapping[str, Any], outcomes: list[str]) -> Iterator[tuple[str, str | None, str, Any]]:
    """With several outcomes, each has a table of its own."""
    for name, value in parameters.items():
        if name in outcomes and isinstance(value, Mapping):
            yield from ((f"{name}.{inner}", name, inner, own) for inner, own in value.items())
        else:
            yield name, outcomes[0] if len(outcomes) == 1 else None, name, value


class _System:
    """The natural parameters (quantities, K) as a function of the free ones."""

    def __init__(self, encoding: Encoding, start: Array, classes: int) -> None:
        self.start = encoding.tying(classes).free(np.tile(start, (classes, 1, 1)))[0]
        self.mixture = Mixture(encoding, self.start, tuple(range(classes)), tuple(range(1, classes + 1)))
        # At a point with nothing special about it, classes agree only in what they share.
        self.probe = self.start + 0.1 * np.random.default_rng(0).standard_normal(len(self.start))
        described = self.mixture.describe(self.probe[None])
        self.outcomes, self.quantities = [outcome for outcome, _ in described], [one for _, one in described]
        self.generic = np.array([one.value[:, 0] for one in self.quantities])
        self.exists: Mask = ~np.isnan(self.generic)

    def names(self, which: list[int]) -> list[str]:
        return list(dict.fromkeys(self._name(index) for index in which))

    def _name(self, index: int) -> str:
        """With its part in front, if an earlier quantity has the same name."""
        own, peers = self.quantities[index], (self.outcomes[index], self.outcomes[0])
        earlier = zip(self.outcomes[:index], self.quantities, strict=False)
        taken = any(one.name == own.name and outcome in peers for outcome, one in earlier)
        return f"{own.part}: {own.name}" if taken else own.name

    def look_up(self, outcome: str | None, key: str) -> tuple[list[int], Callable[[Any], Array]]:
        """The quantities that a key stands for, and how to read its value."""
        own = [index for index, owner in enumerate(self.outcomes) if owner in (outcome, None)]
        parts: dict[str, list[int]] = {}
        for index in own:
            parts.setdefault(self.quantities[index].part, []).append(index)
        random = [index for index in parts.pop("random", []) if not self._name(index).startswith("covariance")]
        keys = {self._name(index): [index] for index in own} | parts
        keys |= {alias: parts[part] for alias, part in _ALIASES.items() if part in parts}
        if "sd" in keys and not all("variance" in name for name in self.names(keys["sd"])):
            del keys["sd"]  # a precision or a dispersion is not the square of one
        keys |= {"random_covariance": random} if random else {}
        if key not in keys:
            raise TrajmixError(unknown(key, list(keys)))
        which = keys[key]
        return which, lambda value: self._by_class(which, _CONVERSIONS.get(key, _as_given)(value, len(which)))

    def _by_class(self, which: list[int], value: Any) -> Array:
        """From one number, a list with an entry for each class, or a list of one entry that all classes share."""
        exists, classes = self.exists[which], self.mixture.classes
        rows = list(value) if np.iterable(value) and not isinstance(value, str) else [value]
        if len(rows) not in (1, classes):
            raise TrajmixError(
                f"There are {classes} classes, but {len(rows)} entries. Give one for each class, or one for all. "
                f"An entry is a number, or a list for {quoted(self.names(which), 8)}."
            )
        found = np.full(exists.shape, np.nan)
        for number, row in enumerate(_numbers(row) for row in rows * (classes // len(rows))):
            own = [index for index, present in zip(which, exists[:, number], strict=True) if present]
            if not own and len(rows) > 1 and row.any():
                raise TrajmixError(f"Class {number + 1} lacks this term, or is its reference. Give it zero.")
            if own and row.shape not in ((), (len(own),)):
                raise TrajmixError(f"Class {number + 1} needs a value for each of {quoted(self.names(own), 12)}.")
            found[exists[:, number], number] = row if own else []
        return found

    def checked(self, claim: Claim) -> Claim:
        for index, values in zip(claim.which, claim.values, strict=True):
            quantity, exists = self.quantities[index], self.exists[index]
            if not np.isfinite(_forward(quantity, values[exists])).all():
                with np.errstate(all="ignore"):
                    low, high = np.sort(quantity.scale.inverse(np.array([-np.inf, np.inf])))
                why = ", or the covariance is not positive definite" * (quantity.part in COVARIANCE_PARTS)
                raise TrajmixError(f'"{quantity.name}" must lie strictly between {low:g} and {high:g}{why}.')
            if exists.sum() > 1 and np.ptp(self.generic[index, exists]) < 1e-12 and np.ptp(values[exists]) > 0:
                remedy = f', or add "{quantity.part}" to by_class' * (quantity.part != "common")
                raise TrajmixError(f'The model\'s classes share "{quantity.name}". Give one value{remedy}.')
        return claim

    def values(self, theta: Array) -> Array:
        """(quantities, K, B), on scales that span the real line."""
        return np.array([_forward(one, one.value) for _, one in self.mixture.describe(theta)])

    def slopes(self, theta: Array) -> Array:
        """(quantities, K, p)"""
        nudges = STEP * np.eye(len(theta))
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(self.values(theta + nudges) - self.values(theta - nudges)) / (2 * STEP)

    def undetermined(self, named: list[int]) -> list[int]:
        """The quantities that can still move when the named ones are held."""
        slopes = self.slopes(self.probe)
        slopes /= np.linalg.norm(slopes, axis=-1, keepdims=True) + 1e-300
        held = np.vstack([*slopes[named], np.zeros(len(self.probe))])
        moves = np.abs(slopes @ null_space(held, 1e-9)).max(axis=(1, 2), initial=0)
        return np.flatnonzero(moves > 1e-4).tolist()

    def solve(self, claims: list[Claim]) -> tuple[Array, list[Claim]]:
        """The free parameters, and the claims that they do not meet."""
        target = np.full(self.exists.shape, np.nan)
        for claim in claims:
            for index, values in zip(claim.which, claim.values, strict=True):
                target[index] = _forward(self.quantities[index], values)
        stated, size = ~np.isnan(target), np.maximum(1, np.abs(np.nan_to_num(target)).max(axis=1, keepdims=True))

        def gaps(theta: Array) -> Array:
            return np.where(stated, (self.values(theta[None])[..., 0] - target) / size, 0)

        theta = self.start
        # One part at a time, so that a part with no solution cannot keep the others from theirs.
        for part in [*dict.fromkeys(one.part for one in self.quantities), None]:
            rows = stated & np.array([part in (one.part, None) for one in self.quantities])[:, None]
            if rows.any():
                theta = _least_squares(gaps, lambda theta: self.slopes(theta) / size[..., None], rows, theta)
        unmet = ~(np.abs(gaps(theta)).max(axis=1) < SOLVED)
        return theta, [claim for claim in claims if unmet[claim.which].any()]


def _least_squares(gaps: Callable[[Array], Array], slopes: Callable[[Array], Array], rows: Mask, theta: Array) -> Array:
    """Moves only the parameters on which these rows depend."""
    moving = np.eye(len(theta))[np.abs(slopes(theta + 0.01)[rows]).max(axis=0) > 0]
    if not len(moving):
        return theta

    def residuals(step: Array) -> Array:
        return gaps(theta + step @ moving)[rows]

    def jacobian(step: Array) -> Array:
        return slopes(theta + step @ moving)[rows] @ moving.T

    with np.errstate(all="ignore"):
        found = least_squares(residuals, 0 * moving[:, 0], jacobian, ftol=1e-10, xtol=1e-14, gtol=None, max_nfev=100)
    return theta + found.x @ moving


def _forward(quantity: Quantity, values: Array) -> Array:
    with np.errstate(all="ignore"):
        return quantity.scale.forward(values)


def _numbers(value: Any) -> Array:
    try:
        found = np.asarray(value)
    except ValueError:
        found = np.array("")
    if found.dtype.kind not in "fiu" or not np.isfinite(found).all():
        raise TrajmixError(f"Give finite numbers, in lists of equal length, not {repr(value)[:60]}.")
    return found.astype(float)


def _as_given(value: Any, count: int) -> Any:
    return value


def _from_sd(value: Any, count: int) -> Any:
    sd = _numbers(value)
    return sd * np.abs(sd)  # a negative one stays out of range


def _matrices(value: Any) -> Array:
    """(1 or K, q, q)"""
    found = _numbers(value)
    found = found.reshape((1,) * (3 - found.ndim) + found.shape)
    if found.ndim != 3 or found.shape[1] != found.shape[2] or not found.size or not np.allclose(found, found.mT):
        raise TrajmixError("Give a symmetric matrix, or one for each class.")
    if np.linalg.eigvalsh(found).min() <= 0:
        raise TrajmixError("The matrix is not positive definite. Use positive variances and weaker correlations.")
    return found


def _from_correlation_matrix(value: Any, count: int) -> Array:
    matrices = _matrices(value)
    row, column = np.tril_indices(matrices.shape[1], -1)
    if not np.allclose(np.diagonal(matrices, axis1=1, axis2=2), 1) or len(row) != count:
        raise TrajmixError('Give a row for each wave, with ones on the diagonal, under correlation = "unstructured".')
    return matrices[:, row, column]


def _from_random_covariance(value: Any, count: int) -> Array:
    """The variances, then the correlations unless the model has none."""
    matrices = _matrices(value)
    variances = np.diagonal(matrices, axis1=1, axis2=2)
    correlations = matrices / np.sqrt(variances[:, None] * variances[..., None])
    pairs = [correlations[:, a, b] for a, b in combinations(range(matrices.shape[1]), 2)]
    return variances if count == variances.shape[1] and not np.any(pairs) else np.column_stack([variances, *pairs])


_ALIASES = {"coefficients": "curve", "sd": "variance", "correlation_matrix": "correlation"}
_CONVERSIONS: dict[str, Callable[[Any, int], Any]] = {
    "sd": _from_sd,
    "correlation_matrix": _from_correlation_matrix,
    "random_covariance": _from_random_covariance,
}
