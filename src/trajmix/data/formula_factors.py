"""The allow-list: one factor of a formula, such as `log(dose + 1)`, as a tree of known functions."""

import ast
import inspect
import keyword
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from trajmix.data.formula_transforms import BASES, MAX_DEGREE, SCALINGS, Transform
from trajmix.errors import TrajmixError

MAX_DEPTH = 40

Level = str | bool | int | float

CONSTANTS = {"True": True, "False": False, "TRUE": True, "FALSE": False}
FUNCTIONS: dict[str, np.ufunc] = {"I": np.positive} | {
    name: getattr(np, name)
    for name in ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos", "minimum", "maximum")
}
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
}


@dataclass(frozen=True)
class Column:
    name: str


@dataclass(frozen=True)
class Apply:
    function: np.ufunc
    arguments: tuple["Node", ...]


@dataclass(frozen=True)
class Learned:
    label: str
    transform: Transform
    argument: "Node"


Node = Column | Apply | Learned | float | str


@dataclass(frozen=True)
class Categories:
    """The options of C(): the reference level, by default the first, and the order of the levels."""

    reference: Level | None = None
    levels: tuple[Level, ...] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.reference, tuple) or not isinstance(self.levels, tuple | None):
            raise TrajmixError('write C(x, reference="a") or C(x, levels=["a", "b"]).')


@dataclass(frozen=True)
class Factor:
    label: str
    node: Node = field(compare=False)
    categories: Categories | None = field(default=None, compare=False)  # set by C()
    basis: int = field(default=0, compare=False)  # the number of columns of poly(), bs() or ns()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.name for node in _walk(self.node) if isinstance(node, Column)))

    @property
    def learned(self) -> tuple[Learned, ...]:
        return tuple(node for node in _walk(self.node) if isinstance(node, Learned))


def quote(name: str) -> str:
    """A column name as it must be written in a formula: in backticks where needed, with its own backticks doubled."""
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and name not in CONSTANTS
    return name if plain else "`" + name.replace("`", "``") + "`"


def mask(kind: str, text: str) -> str:
    """An identifier that stands for a "column" name or a "string", so that no parser meets the user's characters."""
    return f"_{kind}_{text.encode(errors='surrogatepass').hex()}"


def unmask(code: str) -> str:
    """Masked code as the user would write it."""
    show: dict[str, Callable[[str], str]] = {"column": quote, "string": repr}
    return re.sub(r"_(column|string)_[0-9a-f]*", lambda found: show[found[1]](_masked_text(found[0])), code)


def is_one_factor(code: str) -> bool:
    """Whether masked code is a single name or call. As terms, `y - 1` would also come to one factor."""
    try:
        return isinstance(ast.parse(code, mode="eval").body, ast.Name | ast.Call)
    except SyntaxError:
        return False


def read_factor(code: str) -> Factor:
    """Check one masked factor against the allow-list. Nothing is run."""
    tree = ast.parse(code, mode="eval").body
    try:
        factor = _factor(tree)
        if not factor.columns:
            raise TrajmixError("it uses no column. Write a column's name bare or in `backticks`, not in quotes.")
    except TrajmixError as error:
        raise TrajmixError(f"{_label(tree)} cannot be used in a formula: {error}") from None
    return factor


def _factor(tree: ast.expr) -> Factor:
    match tree:
        case ast.Call(func=ast.Name(id="C"), args=[argument, *_]):
            return Factor(_label(tree), _node(argument), categories=_configure(Categories, tree))
        case ast.Call(func=ast.Name(id=name), args=[argument, *_]) if name in BASES:
            basis = Learned(_label(tree), _configure(BASES[name], tree), _node(argument))
            return Factor(basis.label, basis, basis=basis.transform.width)
    node = _node(tree)
    if isinstance(tree, ast.Name) and isinstance(node, Column):
        looks_like_a_term = re.search(r"^(Intercept)?$|[:(\[`]", node.name)
        return Factor(f"`{node.name}`" if looks_like_a_term else node.name, node)
    return Factor(_label(tree), node)


def _node(tree: ast.expr, depth: int = 0) -> Node:
    if depth > MAX_DEPTH:
        raise TrajmixError(f"it nests more than {MAX_DEPTH} operations. Compute it as a column first.")

    def apply(function: np.ufunc, *arguments: ast.expr) -> Node:
        return _apply(function, *(_node(argument, depth + 1) for argument in arguments))

    match tree:
        case ast.Name(id=name) if name.startswith("_column_"):
            return Column(_masked_text(name))
        case ast.Name() | ast.Constant():
            value = _literal(tree)
            return value if isinstance(value, str) else float(value)
        case ast.BinOp(op=ast.BitXor()):
            raise TrajmixError(f"write a power with ** and not ^, as in I({_label(tree).replace(' ^ ', '**')}).")
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right) if not (_is_condition(left) and _is_condition(right)):
            raise TrajmixError("& and | join comparisons in parentheses, as in I((a > 1) & (b < 2)).")
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return apply(_OPERATORS[type(operator)], left, right)
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return apply(_OPERATORS[type(sign)], operand)
        case ast.Compare(left, tests, rest) if len(tests) <= 2 and all(type(test) in _OPERATORS for test in tests):
            pairs = zip(tests, [left, *rest], rest, strict=False)
            comparisons = [apply(_OPERATORS[type(test)], a, b) for test, a, b in pairs]
            return reduce(lambda a, b: _apply(np.logical_and, a, b), comparisons)
        case ast.Call(ast.Name(id=name), [argument, *_]) if name in SCALINGS:
            return Learned(_label(tree), _configure(SCALINGS[name], tree), _node(argument, depth + 1))
        case ast.Call(ast.Attribute(ast.Name(id="np"), name) | ast.Name(id=name), arguments, options) if (
            name in FUNCTIONS
        ):
            if options or len(arguments) != FUNCTIONS[name].nin:
                raise TrajmixError(f"write {name}({', '.join('xy'[: FUNCTIONS[name].nin])}), with nothing more.")
            return apply(FUNCTIONS[name], *arguments)
        case ast.Call(ast.Name(id=name)) if name in ("C", *BASES):
            raise TrajmixError(f"{name}(x) takes a column first, and cannot stand inside another function.")
    known = ", ".join(["C", *FUNCTIONS, *SCALINGS, *BASES])
    raise TrajmixError(f"only arithmetic, comparisons and {known} are allowed. Compute it as a column first.")


def _apply(function: np.ufunc, *arguments: Node) -> Node:
    """The node for a function's result. Arithmetic on constants is done here, so that exponents can be bounded."""
    if function not in (np.equal, np.not_equal) and any(isinstance(argument, str) for argument in arguments):
        raise TrajmixError("quoted text can only be compared with == or !=. Put a column's name in `backticks`.")
    if function is np.power and isinstance(arguments[1], float) and abs(arguments[1]) > MAX_DEGREE:
        raise TrajmixError(f"an exponent must lie between -{MAX_DEGREE} and {MAX_DEGREE}.")
    numbers = [argument for argument in arguments if isinstance(argument, float)]
    if len(numbers) < len(arguments):
        return Apply(function, arguments)
    with np.errstate(all="ignore"):
        value = float(function(*numbers))
    if not math.isfinite(value):
        raise TrajmixError("a constant in it is not a finite number.")
    return value


def _is_condition(tree: ast.expr) -> bool:
    return isinstance(tree, ast.Compare) or (isinstance(tree, ast.BinOp) and type(tree.op) in (ast.BitAnd, ast.BitOr))


def _configure(kind: Callable[..., Any], call: ast.Call) -> Any:
    """An instance of `kind`, whose fields are the call's arguments after the first."""
    signature = inspect.signature(kind)
    positional = [_option(argument) for argument in call.args[1:]]
    named = {str(option.arg): _option(option.value) for option in call.keywords}
    try:
        signature.bind(*positional, **named)
    except TypeError:
        raise TrajmixError(f"its options are: {', '.join(signature.parameters) or 'none'}.") from None
    if len(named) < len(call.keywords):
        raise TrajmixError("an option is given twice.")
    return kind(*positional, **named)


def _option(tree: ast.expr) -> Level | tuple[Level, ...]:
    return tuple(map(_literal, tree.elts)) if isinstance(tree, ast.List | ast.Tuple) else _literal(tree)


def _literal(tree: ast.expr) -> Level:
    match tree:
        case ast.Name(id=name) if name.startswith("_string_"):
            return _masked_text(name)
        case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as number)) if abs(number) < 1e300:
            return -number
    raise TrajmixError(f"{_label(tree)} must be a finite number, quoted text or a [list] of them.")


def _masked_text(identifier: str) -> str:
    return bytes.fromhex(identifier.rpartition("_")[2]).decode(errors="surrogatepass")


def _label(tree: ast.expr) -> str:
    return unmask(ast.unparse(tree).replace(" ** ", "**"))


def _walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Apply | Learned):
        for argument in node.arguments if isinstance(node, Apply) else (node.argument,):
            yield from _walk(argument)
