"""The library's messages name Python's arguments. On the command line they should name the options."""

import re
from dataclasses import fields, replace
from typing import TYPE_CHECKING

from trajmix.cli.options import ModelOptions

if TYPE_CHECKING:
    from trajmix.model.summary import Summary

_NAMES = [*(field.name for field in fields(ModelOptions)), "classes", "min_share", "se", "adjust", "imputation"]
# Quotations may be the user's text, and a call or a remark in brackets is about Python itself.
_LEFT_ALONE = r'"[^"]*"|\w\([^()]*\)|\([^()]*(?:--|tm\.)[^()]*\)'
_ARGUMENT = re.compile(rf'{_LEFT_ALONE}|\b({"|".join(_NAMES)})=(?:True|\[?("[^"]*"|\d*\.?\d+)\]?)?')


def as_options(message: str) -> str:
    """Such as `--random "1"` for `random="1"`."""

    def spelt(found: re.Match[str]) -> str:
        name, value = found.groups()
        return found[0] if name is None else f"--{name.replace('_', '-')} {value or ''}".rstrip()

    return _ARGUMENT.sub(spelt, message)


def respelt(summary: "Summary") -> "Summary":
    return replace(summary, warnings=tuple(map(as_options, summary.warnings)))
