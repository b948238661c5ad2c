"""From parameters as users state them to the engine's, for any model.

Every model can describe its parameters on their natural scales. That map is inverted numerically, so a new family or
correlation pattern needs nothing here, and a covariance that is not positive definite shows as having no solution.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import combinations, groupby
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import null_space

from trajmix.arrays import Array, Mask
from trajmix.data.frames import quoted
from trajmix.errors import TrajmixError
from trajmix.model.encoding import Encoding
from trajmix.model.mixture import Mixture
from trajmix.model.specification import Specification
from trajmix.quantity import CORRELATION
from trajmix.study.faults import Faults, unknown

STEP = 1e-5
SOLVED = 1e-8
SINGULAR = 1e-8
MOST_STEPS = 120  # a parameter grows by half in each
MATRICES = ("correlation_matrix", "random_covariance")
NUGGET = "nugget variance"
COVARIANCE_PARTS = ("variance", "correlation", "random")
NOT_POSITIVE_DEFINITE = "These values do not give a positive definite covariance. Use weaker correlations."
NOT_POSSIBLE = "The model cannot take these values together."


class Claim(NamedTuple):
    """What one key says about some of the quantities."""

    key: str
    which: list[int]
    values: Array  # (quantities, K), NaN where a class lacks one


def solve(encoding: Encoding, start: Array, classes: int, parameters: Mapping[str, Any]) -> Mixture:
    """The mixture with these parameters. `start` (size,) holds one class's local parameters, at any regular point."""
    system, faults, claims = _System(encoding, start, classes), Faults(), []
    named: set[int] = set()
    for key, outcome, name, value in _entries(parameters, encoding.model):
        with faults.under(key):
            which, convert = system.look_up(outcome, name)
            if twice := named & set(which):
                raise TrajmixError(f"Another key already gives {quoted(system.names(sorted(twice)))}. Keep one.")
            named |= set(which)
            claims.append(system.checked(Claim(key, which, convert(value))))
    if missing := system.undetermined(sorted(named)):
        for outcome, lacking in groupby(missing, lambda index: system.outcomes[index]):
            table = "" if outcome is None or [outcome] == [one.outcome for one in encoding.model.measured] else outcome
            faults.add(table, f"No value is given for {quoted(system.names(list(lacking)), 12)}.")
    theta, unmet = system.solve(claims)
    for claim in unmet:
        # A matrix has been found positive definite already: it fails only if the model ties its entries.
        covariance = system.quantities[claim.which[0]].part in COVARIANCE_PARTS and not claim.key.endswith(MATRICES)
        faults.add(claim.key, NOT_POSITIVE_DEFINITE if covariance else NOT_POSSIBLE)
    faults.raise_any()
    return Mixture(encoding, theta, system.mixture.order, system.mixture.labels)


def _entries(parameters: Mapping[str, Any], model: Specification) -> Iterator[tuple[str, str | None, str, Any]]:
    """With several outcomes, each has a table of its own, as dropout always has."""
    outcomes = [one.outcome for one in model.outcomes]
    for name, value in parameters.items():
        if name in outcomes and isinstance(value, Mapping):
            yield from ((f"{name}.{inner}", name, inner, own) for inner, own in value.items())
        else:
            yield name, outcomes[0] if len(model.measured) == 1 else None, name, value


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
        random = [index for index in parts.pop("random", []) if not self._name(index).startswith("correlation")]
        if "variance" in parts:  # the nugget has a key of its own
            parts["variance"] = [index for index in parts["variance"] if self.quantities[index].name != NUGGET]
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
            alike = not row.ndim and (len(own) == 1 or self.quantities[which[0]].part in COVARIANCE_PARTS)
            if own and not alike and row.shape != (len(own),):
                raise TrajmixError(f"Class {number + 1} needs a value for each of {quoted(self.names(own), 12)}.")
            found[exists[:, number], number] = row if own else []
        return found

    def checked(self, claim: Claim) -> Claim:
        for index, values in zip(claim.which, claim.values, strict=True):
            quantity, exists = self.quantities[index], self.exists[index]
            with np.errstate(all="ignore"):
                low, high = np.sort(quantity.scale.inverse(np.array([-np.inf, np.inf])))
            if ((values <= low) | (values >= high)).any():
                why = ", or the covariance is not positive definite" * (quantity.part in COVARIANCE_PARTS)
                raise TrajmixError(f'"{quantity.name}" must lie strictly between {low:g} and {high:g}{why}.')
            if _are_alike(self.generic[index, exists]) and not _are_alike(values[exists]):
                remedy = f', or add "{quantity.part}" to by_class' * (quantity.part != "common")
                raise TrajmixError(f'The model\'s classes share "{quantity.name}". Give one value{remedy}.')
        return claim

    def values(self, theta: Array) -> Array:
        """(quantities, K, B)"""
        return np.array([one.value for _, one in self.mixture.describe(theta)])

    def slopes(self, theta: Array) -> Array:
        """(quantities, K, p)"""
        steps = STEP * (1 + np.abs(theta))
        up, down = np.split(self.values(theta + np.vstack([np.diag(steps), -np.diag(steps)])), 2, axis=-1)
        with np.errstate(all="ignore"):
            return np.nan_to_num((up - down) / (2 * steps), posinf=0, neginf=0)

    def undetermined(self, named: list[int]) -> list[int]:
        """The quantities that can still move when the named ones are held."""
        slopes = self.slopes(self.probe)
        slopes /= np.linalg.norm(slopes, axis=-1, keepdims=True) + 1e-300
        held = np.vstack([*slopes[named], np.zeros(len(self.probe))])
        moves = np.abs(slopes @ null_space(held, 1e-9)).max(axis=(1, 2), initial=0)
        return np.flatnonzero(moves > 1e-4).tolist()

    def solve(self, claims: list[Claim]) -> tuple[Array, list[Claim]]:
        """The free parameters, and the claims that they do not meet."""
        target, theta = np.full(self.exists.shape, np.nan), self.start
        for claim in claims:
            target[claim.which] = claim.values
        # One part at a time, so that a part with no solution cannot keep the others from theirs; then all together.
        parts = np.array([one.part for one in self.quantities])[:, None]
        for part in np.unique(parts):
            theta = self._approach(np.where(parts == part, target, np.nan), theta)
        if not self._unmet(target, together := self._approach(target, theta)).any():
            return together, []
        unmet = self._unmet(target, theta)
        return theta, [claim for claim in claims if unmet[claim.which].any()]

    def _approach(self, target: Array, theta: Array) -> Array:
        """Newton's method with short steps, which heads straight for the target in the natural parameters.

        Valid covariances form a convex set, so that line stays inside it if the target does.
        """
        stated = ~np.isnan(target)
        for _ in range(MOST_STEPS * bool(stated.any())):
            slopes, gaps = self.slopes(theta)[stated], (target - self.values(theta[None])[..., 0])[stated]
            size = np.abs(slopes).max(axis=1)
            if not (np.isfinite(gaps).all() and size.all()):  # it has run into a boundary
                break
            step = np.linalg.lstsq(slopes / size[:, None], gaps / size, rcond=1e-12)[0] * slopes.any(axis=0)
            length = np.abs(step / (1 + np.abs(theta))).max()
            theta = theta + step / max(1, 2 * length)
            if length < SOLVED / 100:
                break
        return theta

    def _unmet(self, target: Array, theta: Array) -> Mask:
        """(quantities, K)"""
        slopes, gaps = self.slopes(theta), np.abs(self.values(theta[None])[..., 0] - target)
        unmet = ~(gaps <= SOLVED * (np.abs(target) + np.abs(slopes) @ (1 + np.abs(theta))))
        # A singular matrix is approached without end, by correlations that no longer move freely.
        pattern = np.array([one.part == "correlation" and one.scale is CORRELATION for one in self.quantities])
        if pattern.any():
            unmet[pattern] |= np.linalg.svd(slopes[pattern].swapaxes(0, 1), compute_uv=False).min(axis=-1) < SINGULAR
        return unmet & ~np.isnan(target)


def _are_alike(values: Array) -> bool:
    return np.allclose(values, values[:1], rtol=1e-12, atol=0)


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
    """The variances, then the covariances unless the model has none."""
    matrices = _matrices(value)
    variances = np.diagonal(matrices, axis1=1, axis2=2)
    pairs = [matrices[:, a, b] for a, b in combinations(range(matrices.shape[1]), 2)]
    return variances if count == variances.shape[1] and not np.any(pairs) else np.column_stack([variances, *pairs])


_ALIASES = {"coefficients": "curve", "sd": "variance", "correlation_matrix": "correlation"}
_CONVERSIONS: dict[str, Callable[[Any, int], Any]] = {
    "sd": _from_sd,
    "correlation_matrix": _from_correlation_matrix,
    "random_covariance": _from_random_covariance,
}
