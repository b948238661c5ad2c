"""The library's messages name Python's arguments. On the command line they should name the options."""

import re
from dataclasses import fields, replace
from typing import TYPE_CHECKING

from trajmix.cli.options import ModelOptions

if TYPE_CHECKING:
    from trajmix.model.summary import Summary

_NAMES = {field.name for field in fields(ModelOptions)} | {"classes", "min_share", "se", "adjust", "imputation"}
_NAMES -= {"df", "levels"}  # which are arguments of terms too
_IRREGULAR = {
    'kind="categorical"': "--distal-categorical",
    'kind="continuous"': "--distal",
    'method="bch"': "--distal-method bch",
    'method="ml"': "--distal-method ml",
    'method="two_step"': "--distal-method or --predictors-method two_step",
}
# Quotations may be the user's text, and a call or a remark in brackets is about Python itself.
_LEFT_ALONE = r'"[^"]*"|\w\([^()]*\)|\([^()]*(?:--|tm\.)[^()]*\)'
_REGULAR = rf'\b({"|".join(_NAMES)})=(?:True|\[?("[^"]*"|\d*\.?\d+)\]?)?'
_ARGUMENT = re.compile("|".join([_LEFT_ALONE, *_IRREGULAR, _REGULAR]))


def as_options(message: str) -> str:
    """Such as `--random "1"` for `random="1"`."""

    def spelt(found: re.Match[str]) -> str:
        name, value = found.groups()
        if name is None:
            return _IRREGULAR.get(found[0], found[0])
        return f"--{name.replace('_', '-')} {value or ''}".rstrip()

    return _ARGUMENT.sub(spelt, message)


def respelt(summary: "Summary") -> "Summary":
    lines, warnings = (tuple(map(as_options, texts)) for texts in (summary.lines, summary.warnings))
    return replace(summary, lines=lines, warnings=warnings)
