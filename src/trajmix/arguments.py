"""Checks of the arguments that users pass."""

from numbers import Integral

from trajmix.errors import TrajmixError


def require_count(name: str, value: object, least: int, most: float = float("inf")) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limit = f"of at least {least}" if most == float("inf") else f"from {least} to {most:,}"
        raise TrajmixError(f"{name} must be a whole number {limit}, not {value!r}.")


def require_text(name: str, value: object) -> None:
    if not isinstance(value, str):
        wanted = 'terms such as "1 + age + sex"' if name in ("common", "membership", "random") else "a column's name"
        raise TrajmixError(f"{name} must be text, not {type(value).__name__}. Give {wanted}.")


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise TrajmixError(f"{name} cannot be {value!r}. Choose from {', '.join(map(repr, choices))}.")
