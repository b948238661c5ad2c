"""Whether an outcome plainly does not suit the Gaussian family, whose classes would be artefacts of its shape."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from trajmix.arrays import Array, Index
from trajmix.errors import TrajmixError
from trajmix.families import Bernoulli, CensoredNormal, Family
from trajmix.model.binary_response import two_levels

FEW_VALUES = 5
HEAP = 0.05  # the least share of the values that counts as a heap
HEAP_OF_SCORES = 0.15  # the same on a scale of few steps, where every step holds many values
CROWDED = 0.2  # an end with this share is a floor or a ceiling, however common its neighbours
SEVERAL = 10
MANY_STEPS = 50
MANY_ZEROS, SOME_ZEROS = 0.1, 0.02
LONG_TAIL, SKEWED = 2.0, 1.5  # in skewness
LOPSIDED = 1.5  # how many times further from the median one outer decile is than the other


class Advice(NamedTuple):
    family: str | Family
    reason: str | None = None  # a sentence for the user, unless the Gaussian suits


def advise(values: pd.Series) -> Advice:
    """The family for an outcome that was given none. Raises if only the user can tell which of several it is."""
    name, values = f'"{values.name}"', values.dropna()
    if values.dtype.kind not in "fiub":
        return _for_two(name, values) if values.nunique() == 2 else _for_labels(name, values)
    distinct, counts = np.unique(values.to_numpy(float), return_counts=True)
    if len(distinct) < 2:
        return Advice("gaussian")  # the fit refuses it
    if distinct.tolist() == [0, 1]:
        return Advice("bernoulli", f"{name} is only ever 0 or 1, so it is modelled as binary (family bernoulli).")
    if len(distinct) == 2:
        return _for_two(name, values)
    if len(distinct) <= FEW_VALUES and len(values) >= 4 * len(distinct):
        listed = ", ".join(f"{value:g}" for value in distinct)
        return Advice("ordinal", f"{name} takes only the values {listed}, so it is modelled as ordered categories.")
    if distinct[0] == 0 and not (distinct % 1).any() and _is_like_a_count(distinct, counts):
        raise TrajmixError(
            f"{name} holds whole numbers, {counts[0] / counts.sum():.0%} of them 0, so Gaussian classes could be "
            'artefacts of that shape. Choose its family (family= or --family): "negative_binomial", "poisson" or '
            '"zero_inflated_poisson" for a count; "binomial" with its trials; "censored_normal" with lower 0 for a '
            'score with a floor; or "gaussian" to go ahead regardless.'
        )
    family, reason = _for_heaps(name, distinct, counts)
    return Advice(family, " ".join(filter(None, [reason, _long_tail(name, distinct, counts)])) or None)


def _for_two(name: str, values: pd.Series) -> Advice:
    other, event = two_levels(values)
    return Advice(
        Bernoulli(levels=(other, event)),
        f'{name} is only ever "{other}" or "{event}", so it is modelled as binary (family bernoulli), with "{event}" '
        "as the event.",
    )


def _for_labels(name: str, values: pd.Series) -> Advice:
    if getattr(values.dtype, "ordered", False):
        return Advice("ordinal", f"{name} holds ordered labels, so it is modelled as ordered categories.")
    return Advice("categorical", f"{name} holds labels, so it is modelled as unordered categories.")


def _skewness(distinct: Array, counts: Index) -> float:
    centred = (distinct - np.average(distinct, weights=counts)) / np.ptp(distinct)
    return float(np.average(centred**3, weights=counts) / np.average(centred**2, weights=counts) ** 1.5)


def _long_tail(name: str, distinct: Array, counts: Index) -> str | None:
    """Only a caution, since a small extreme class gives a long tail too. Deciles tell it from a few outliers."""
    deciles = distinct[np.searchsorted(counts.cumsum(), counts.sum() * np.array([0.1, 0.5, 0.9]))]
    skewness = _skewness(distinct, counts)
    short, long = np.diff(deciles)[:: 1 if skewness > 0 else -1]
    if abs(skewness) < SKEWED or long <= LOPSIDED * short:
        return None
    remedy = 'the family "log_normal" or "gamma"' if skewness > 0 and distinct[0] > 0 else "a transform of it"
    return (
        f"{name} has a long {'upper' if skewness > 0 else 'lower'} tail, which normal classes will slice whether or "
        f"not groups exist, so compare with {remedy}."
    )


def _is_like_a_count(distinct: Array, counts: Index) -> bool:
    shares, skewness = counts / counts.sum(), _skewness(distinct, counts)
    common = shares[0] >= MANY_ZEROS and shares[0] >= 0.6 * shares.max() and skewness > 0.3
    apart = counts[0] >= SEVERAL and distinct[1] > 5 * np.median(np.diff(distinct))
    return bool(common or _is_heaped(counts) or (shares[0] >= SOME_ZEROS and (apart or skewness > LONG_TAIL)))


def _is_heaped(counts: Index) -> bool:
    """Whether the first of these ordered values is far commoner than a bell's tail would make it."""
    share, neighbour = counts[0] / counts.sum(), counts[1:4].max()
    if share >= CROWDED and counts[0] >= SEVERAL:
        return True
    if counts[0] - neighbour < 3 * np.sqrt(counts[0] + neighbour):  # within chance
        return False
    return bool(share >= (HEAP if len(counts) > MANY_STEPS or counts[0] > 2 * neighbour else HEAP_OF_SCORES))


def _for_heaps(name: str, distinct: Array, counts: Index) -> Advice:
    ends = {"lower": (0, "lowest", counts), "upper": (-1, "highest", counts[::-1])}
    heaps = {bound: (end, word) for bound, (end, word, inward) in ends.items() if _is_heaped(inward)}
    if not heaps:
        return Advice("gaussian")
    found = " and ".join(
        f"{counts[end] / counts.sum():.0%} at the {word}, {distinct[end]:g}" for end, word in heaps.values()
    )
    family = CensoredNormal(**{bound: distinct[end] for bound, (end, _) in heaps.items()})
    return Advice(
        family, f"The values of {name} pile up ({found}), so it is modelled as a normal score censored there."
    )
