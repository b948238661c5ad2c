"""From a formula's text to its terms. This is the only module that uses formulaic, and only its parser."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from trajmix.data.formula_factors import CONSTANTS, Factor, is_one_factor, mask, read_factor, unmask
from trajmix.errors import TrajmixError

MAX_LENGTH = 5000
MAX_TERMS = 200
MAX_ORDER = 6

Term = tuple[Factor, ...]  # the intercept is the empty product

_PIECE = re.compile(
    r"""  `(?P<quoted>(?:[^`]|``)*)`
        | (?P<string>"[^"]*"|'[^']*')
        | (?P<function>[^\W\d][\w.]*)\s*(?=\()
        | (?P<option>[A-Za-z][\w.]*)\s*(?==(?!=))
        | (?P<name>[^\W\d][\w.]*)
        | (?P<plain>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[-+*/:^%&|<>=!,()\[\]])
        | (?P<space>\s+)
        | (?P<other>.)""",
    re.VERBOSE,
)
_NO_INTERCEPT = "_start"  # stands first where "1" otherwise would, so that a leading minus always has a left side
_NO_BAR = 'Random effects do not go after a |. Give them separately, as in random="1 + time".'
_BACKTICKS = "A column name with spaces or symbols goes in `backticks`."


def split_outcome(formula: str) -> tuple[str, str]:
    """The texts to the left and right of the `~`."""
    tildes = [piece.start() for piece in _pieces(formula) if piece[0] == "~"]
    sides = (formula[: tildes[0]].strip(), formula[tildes[0] + 1 :].strip()) if len(tildes) == 1 else ("", "")
    if not all(sides):
        raise TrajmixError(f'The formula "{formula}" needs an outcome, one ~ and terms, as in "y ~ 1 + time".')
    return sides


@lru_cache(maxsize=1024)
def parse(text: str, *, intercept: bool = True) -> tuple[Term, ...]:
    """The checked terms of one side of a formula, as written. `intercept` says whether one is implied."""
    tree = _tree(text, "1" if intercept else _NO_INTERCEPT)
    factors: dict[str, Factor] = {}
    try:
        _check(tree, factors)
    except RecursionError:
        raise TrajmixError("A formula has too many operations. Shorten it.") from None
    products = [[factor.expr for factor in term.factors] for term in tree.to_terms()]
    terms = [tuple(factors[code] for code in codes if code != "1") for codes in products if _NO_INTERCEPT not in codes]
    if any(len(term) > MAX_ORDER for term in terms):
        raise TrajmixError(f'"{text}" has an interaction of more than {MAX_ORDER} variables. Simplify it.')
    return tuple(dict.fromkeys(terms))


@lru_cache(maxsize=1024)
def parse_outcome(text: str) -> Factor:
    """The one factor of a left-hand side. It learns nothing from the data, so new data share its scale."""
    parse(text)  # for its errors
    code = _mask(text).strip()
    factor = read_factor(code) if is_one_factor(code) else None
    if factor is None or factor.categories or factor.learned:
        raise TrajmixError(
            f'The outcome "{text}" must be one column, or a fixed function such as log(y) or I(y - 1). '
            "Compute anything else as a column first."
        )
    return factor


def _tree(text: str, start: str) -> Any:
    """formulaic's tree of operators for the masked text, with no product expanded yet."""
    from formulaic.errors import FormulaParsingError  # slow to import
    from formulaic.parser import DefaultFormulaParser

    masked = _mask(text)
    if not masked.strip():
        raise TrajmixError('A formula is empty. Write "1" for an intercept alone.')
    try:
        return DefaultFormulaParser(include_intercept=False).get_ast(f"{start} + {masked}")
    # formulaic raises AttributeError for "([)", and the last two come from nesting too deep for Python's parser.
    except (FormulaParsingError, SyntaxError, AttributeError, RecursionError, MemoryError):
        remedy = _NO_BAR if "|" in masked else _BACKTICKS
        raise TrajmixError(
            f'Cannot read the formula "{text}". Check its parentheses, and join terms with +. {remedy}'
        ) from None


def _pieces(text: str) -> Iterator[re.Match[str]]:
    if not isinstance(text, str):
        raise TrajmixError(f'A formula must be text, such as "1 + time", not {type(text).__name__}.')
    if len(text) > MAX_LENGTH:
        raise TrajmixError(f"A formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. Shorten it.")
    return _PIECE.finditer(text)


def _mask(text: str) -> str:
    return "".join(map(_masked, _pieces(text)))


def _masked(piece: re.Match[str]) -> str:
    """Masking columns also keeps one named C or log apart from the function of that name."""
    match piece.lastgroup:
        case "quoted":
            return f" {mask('column', piece['quoted'].replace('``', '`'))} "
        case "string":
            return f" {mask('string', piece[0][1:-1])} "
        case "name":
            return f" {CONSTANTS.get(piece[0], mask('column', piece[0]))} "
        case "function" | "option" as kind if piece[kind].isascii() and not piece[kind].startswith("_"):
            return f" {piece[kind]}"
        case "plain":
            return piece[0]
        case "space":
            return " "
    remedy = "Give only the terms, without an outcome or ~." if piece[0] == "~" else _BACKTICKS
    raise TrajmixError(f'Unexpected {piece[0]} in the formula "{piece.string}". {remedy}')


def _check(tree: Any, factors: dict[str, Factor]) -> tuple[int, set[str]]:
    """Collect the tree's factors. Returns a bound on its number of terms, without expanding it, and its leaves."""
    if not hasattr(tree, "operator"):
        _check_leaf(tree.token, factors)
        return 1, {tree.token}
    symbol = tree.operator.symbol
    if symbol not in ("+", "-", ":", "*") or len(tree.args) != 2:
        raise TrajmixError(_misused(symbol, tree.args))
    (left, left_leaves), (right, right_leaves) = _check(tree.args[0], factors), _check(tree.args[1], factors)
    if symbol in ":*" and left_leaves == right_leaves and len(left_leaves - {"1"}) == 1:
        name = unmask(max(left_leaves - {"1"}))
        raise TrajmixError(f"In a formula, {name}{symbol}{name} is only {name}. For its square write I({name}**2).")
    if symbol == "-" and (absent := right_leaves - left_leaves - {"1"}):
        raise TrajmixError(f"Cannot remove {unmask(min(absent))}, which is not a term. To subtract, write I(a - b).")
    size = {"+": left + right, "-": left, ":": left * right, "*": left + right + left * right}[symbol]
    if size > MAX_TERMS + 2:  # the implied and the written intercept
        raise TrajmixError(f"A formula expands to more than {MAX_TERMS} terms. Write only the interactions you need.")
    return size, left_leaves | right_leaves


def _check_leaf(code: str, factors: dict[str, Factor]) -> None:
    if code in ("1", _NO_INTERCEPT):
        return
    if code[0] in "0123456789.":
        raise TrajmixError(f"The number {code} is not a term. Put arithmetic in I(), as in I(time - 2). {_BACKTICKS}")
    factors[code] = read_factor(code)


def _misused(symbol: str, operands: list[Any]) -> str:
    written = [unmask(operand.token) for operand in operands if hasattr(operand, "token")]
    if symbol in ("^", "**"):
        power = "**".join(written if len(written) == 2 else ["time", "2"])
        return f"In a formula, {symbol} does not raise to a power. Write I({power}), or a*b for an interaction."
    if symbol == "|":
        return _NO_BAR
    if symbol in ("+", "-"):
        return 'A sign or a 0 is out of place in a formula. To drop the intercept, begin with "0 +".'
    return f"Terms are joined by +, -, : and *. Put arithmetic in I(), as in I(a {symbol} b)."
