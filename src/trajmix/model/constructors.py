"""The field's four methods, as settings of one `Model`.

Each takes the name of the outcome, for the method's usual curve, or else whole formulas. Other keywords go to `Model`.
"""

from collections.abc import Sequence
from typing import Any

from trajmix import families
from trajmix.arguments import require_count, require_text
from trajmix.data.formula import quote
from trajmix.model.model import Model

Formulas = str | Sequence[str]


def polynomial(time: str, degree: int) -> str:
    """Such as "1 + year + I(year**2)"."""
    require_text("time", time)
    require_count("degree", degree, 0, 10)
    return " + ".join(
        ["1", quote(time), *(f"I({quote(time)}**{power})" for power in range(2, degree + 1))][: degree + 1]
    )


def free_means(time: str) -> str:
    require_text("time", time)
    return f"0 + C({quote(time)})"


def lca(outcome: Formulas, *, id: str, time: str, **options: Any) -> Model:
    """Repeated-measures latent class analysis: a free mean at each wave, and independent errors."""
    if families.resolve(options.get("family", "gaussian")).name == "gaussian":
        options.setdefault("variance", "by_time")
    return Model(_formulas(outcome, free_means(options.get("wave") or time)), id=id, time=time, **options)


def lcta(outcome: Formulas, *, id: str, time: str, degree: int | Sequence[int] = 2, **options: Any) -> Model:
    """Latent class trajectory analysis, as in PROC TRAJ: polynomials, of one degree or one for each class."""
    return Model(_polynomials(outcome, time, degree), id=id, time=time, **options)


def cpmm(
    outcome: Formulas, *, id: str, time: str, correlation: str = "ar1", degree: int | Sequence[int] = 1, **options: Any
) -> Model:
    """A covariance pattern mixture: errors within a subject follow a correlation pattern."""
    return Model(_polynomials(outcome, time, degree), id=id, time=time, correlation=correlation, **options)


def gmm(
    outcome: Formulas, *, id: str, time: str, random: str | None = None, degree: int | Sequence[int] = 1, **options: Any
) -> Model:
    """A growth mixture: subjects vary about their class's curve, by default in intercept and slope."""
    return Model(_polynomials(outcome, time, degree), id=id, time=time, random=random or polynomial(time, 1), **options)


def _polynomials(outcome: Formulas, time: str, degree: int | Sequence[int]) -> Formulas:
    if not isinstance(degree, Sequence):
        return _formulas(outcome, polynomial(time, degree))
    return _formulas(outcome, [polynomial(time, own) for own in degree])


def _formulas(outcome: Formulas, curves: Formulas) -> Formulas:
    if not isinstance(outcome, str) or "~" in outcome:
        return outcome
    if isinstance(curves, str):
        return f"{quote(outcome)} ~ {curves}"
    return [f"{quote(outcome)} ~ {curve}" for curve in curves]
