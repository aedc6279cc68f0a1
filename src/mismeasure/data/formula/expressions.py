"""The factors of a formula, such as `x`, `log(x)` or `I(x^2)`. They are interpreted, never run."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from mismeasure.data.columns import label_of
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_limit, quoted, suggestion
from mismeasure.data.names import PLAIN_NAME, spelt

MAX_EXPRESSION_LENGTH = 400
MAX_BASIS_COLUMNS = 50
MAX_DEPTH = 100

# What `center`, `scale`, `poly` and `bs` learnt from the fitted rows, by the text of the call.
State = dict[str, dict[str, Any]]

_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "I": np.asarray,
    "offset": np.asarray,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "sqrt": np.sqrt,
}
# Functions that learn from the data, with the whole-number options that each takes.
_LEARNT: dict[str, list[str]] = {
    "center": [],
    "scale": [],
    "poly": ["degree"],
    "bs": ["df", "degree"],
}
_OPTIONS: dict[str, list[str]] = {name: [] for name in _FUNCTIONS} | _LEARNT | {"C": ["reference"]}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_ALIASES = {"factor": "C", "as.factor": "C"} | {f"np.{name}": name for name in _FUNCTIONS}
_PIECE = re.compile(
    rf"""(?P<literal>"[^"]*"|'[^']*'|\d[\w.]*)|`(?P<quoted>[^`]+)`"""
    rf"|(?P<word>{PLAIN_NAME})(?P<follows>\s*(?:\(|=(?!=)))?|(?P<power>\^)"
)


@dataclass(frozen=True)
class Expression:
    tree: ast.expr
    text: str  # in a standard spelling that parses to the same expression
    columns: tuple[str, ...]

    @property
    def is_column(self) -> bool:
        return isinstance(self.tree, ast.Name)

    @property
    def function(self) -> str | None:
        """The name of the outermost function, if there is one."""
        return ast.unparse(self.tree.func) if isinstance(self.tree, ast.Call) else None

    @property
    def label(self) -> str:
        return self.columns[0] if self.is_column else self.text

    def evaluate(self, dataset: Dataset, state: State, categorical: bool | None = None) -> Any:
        """Groups, or numbers with NaN where a column is missing: (rows,) or (rows, columns).

        A bare column is what its data shows, unless `categorical` settles it.
        """
        if self.function == "C":
            dataset.take_as_written(self.columns[0])
            return dataset.groups(self.columns[0])
        if self.is_column:
            if categorical is None and not dataset.is_numeric(self.label):
                return dataset.groups(self.label)
            return dataset.as_found(self.label) if categorical else dataset.numbers(self.label)
        with np.errstate(all="ignore"):
            values = np.asarray(_evaluate(self.tree, dataset, state), np.float64)
        undefined: Any = ~np.isfinite(values).reshape(len(dataset), -1).all(axis=1)
        if undefined.any():
            for column in self.columns:
                undefined &= ~dataset.missing(column)
            advice = "a logarithm needs values above 0" if "log" in self.text else ""
            dataset.refuse(undefined, f"{self.text} is undefined", advice)
        return values

    @property
    def reference(self) -> str | None:
        """The level that `C(x, reference=...)` names."""
        if isinstance(self.tree, ast.Call) and "reference" in (options := _options(self.tree)):
            return label_of(options["reference"])
        return None


@lru_cache(maxsize=1024)
def expression(text: str) -> Expression:
    """Parse and check a factor."""
    if bare := re.fullmatch(rf"`(.+)`|({PLAIN_NAME})", text, re.DOTALL):
        column = bare[1] or bare[2]
        return Expression(ast.Name(column), spelt(column), (column,))
    check_limit(f"characters in {quoted(text, 20)}", len(text), MAX_EXPRESSION_LENGTH)
    columns: list[str] = []

    # Column names may hold dots or be Python's keywords, so they are numbered for the parser.
    def to_python(piece: re.Match[str]) -> str:
        if piece["follows"]:
            return _ALIASES.get(piece["word"], piece["word"]) + piece["follows"]
        if column := piece["quoted"] or piece["word"]:
            columns.append(column)
            return f" _{len(columns) - 1} "
        return piece["literal"] or "**"

    try:
        tree = ast.parse(_PIECE.sub(to_python, text).strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
        raise InputError(f"The formula's term {quoted(text)} cannot be read.") from error
    _check(tree, text)
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    names = [n for n in ast.walk(tree) if isinstance(n, ast.Name) and id(n) not in called]
    if not names or len(names) != len(columns):
        raise InputError(f"The formula's term {quoted(text)} must be made of columns.")
    originals = [columns[int(name.id[1:])] for name in names]
    for name, column in zip(names, originals, strict=True):
        name.id = spelt(column)
    standard = ast.unparse(tree)
    for name, column in zip(names, originals, strict=True):
        name.id = column
    return Expression(tree, standard, tuple(dict.fromkeys(columns)))


def _check(node: ast.expr, text: str, depth: int = 0) -> None:
    check_limit(f"steps within steps in the term {quoted(text, 20)}", depth, MAX_DEPTH)
    operands: list[ast.expr]
    match node:
        case ast.Name(name) if re.fullmatch(r"_\d+", name):
            operands = []
        case ast.Constant(int() | float()) if abs(node.value) < 1e300:  # type: ignore[arg-type]
            operands = []
        case ast.Compare(ast.Name(), [ast.Eq() | ast.NotEq()], [ast.Constant(str())]):
            operands = [node.left]
        case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
            operands = [operand]
        case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]) if (
            type(operator) in _OPERATORS
        ):
            operands = [left, right]
        case ast.Call(function, [argument, *_]):
            name = ast.unparse(function)
            if name not in _OPTIONS:
                raise InputError(
                    f"The function {quoted(name)} is not allowed; {suggestion(name, _OPTIONS)}"
                )
            if name in ("C", "offset", "poly", "bs") and depth:
                raise InputError(f"{name}() cannot stand inside another function: {quoted(text)}.")
            if name == "C" and not isinstance(argument, ast.Name):
                raise InputError(f"C() takes a column's name, unlike in {quoted(text)}.")
            if not any(isinstance(part, ast.Name) for part in ast.walk(argument)) and (
                name in _LEARNT
            ):
                raise InputError(f"{name}() takes a column, unlike in {quoted(text)}.")
            _options(node)
            operands = [argument]
        case _:
            raise InputError(
                f"The formula's term {quoted(text)} may hold only columns, numbers, arithmetic, "
                "comparisons and the listed functions."
            )
    for operand in operands:
        _check(operand, text, depth + 1)


def _options(call: ast.Call) -> dict[str, Any]:
    name = ast.unparse(call.func)
    allowed = _OPTIONS[name]
    given = dict(zip(allowed, call.args[1:], strict=False)) | {
        keyword.arg or "": keyword.value for keyword in call.keywords
    }
    options = {key: node.value for key, node in given.items() if isinstance(node, ast.Constant)}
    if len(options) < len(call.args) - 1 + len(call.keywords) or not set(options) <= set(allowed):
        usage = ", ".join(["x", *(f"{option}=..." for option in allowed)])
        raise InputError(f"In a formula, {name}() is written {name}({usage}), with plain values.")
    if name in _LEARNT:
        for key, value in options.items():
            if not isinstance(value, int) or not 1 <= value <= MAX_BASIS_COLUMNS:
                raise InputError(f"{key} in {name}() must be from 1 to {MAX_BASIS_COLUMNS}.")
    return options


def _evaluate(node: ast.expr, dataset: Dataset, state: State) -> Any:
    match node:
        case ast.Name(column):
            return dataset.numbers(column)
        case ast.Constant(int() | float() as value):
            return np.float64(value)
        case ast.Compare(ast.Name(column), [operator], [ast.Constant(str() as label)]):
            groups = dataset.groups(column)
            truth = (groups.recode([label_of(label)]) == 0) == isinstance(operator, ast.Eq)
            return np.where(groups.codes < 0, np.nan, truth)
        case ast.Compare(left, [operator], [right]) | ast.BinOp(left, operator, right):
            first, second = _evaluate(left, dataset, state), _evaluate(right, dataset, state)
            result = _OPERATORS[type(operator)](first, second)
            return np.where(np.isnan(first) | np.isnan(second), np.nan, result)
        case ast.UnaryOp(sign, operand):
            return _OPERATORS[type(sign)](_evaluate(operand, dataset, state))
        case ast.Call(ast.Name(name), [argument, *_]):
            values = _evaluate(argument, dataset, state)
            if name in _FUNCTIONS:
                return _FUNCTIONS[name](values)
            return _learnt_transform(name, values, _options(node), state, ast.unparse(node))
    raise AssertionError("expression() admits no other node")


def _learnt_transform(
    name: str, values: Any, options: dict[str, Any], state: State, key: str
) -> Any:
    from formulaic.transforms import TRANSFORMS

    transform: Any = TRANSFORMS[name]
    present = np.isfinite(values)
    learnt = dict(state.get(key, {}))
    if name == "bs":
        options = options | {"extrapolation": "extend"}
    try:
        basis = transform(values[present], **options, _state=learnt)
    except (ValueError, IndexError, KeyError, TypeError) as error:
        raise InputError(f"{key} cannot be computed: {error}") from error
    # Plain lists in place of tables keyed 0, 1, 2, so that the state survives JSON.
    state[key] = {
        part: [float(v[k]) for k in sorted(v)] if isinstance(v, dict) else np.asarray(v).tolist()
        for part, v in learnt.items()
    }
    columns = np.column_stack([basis[k] for k in basis if k]) if name == "bs" else np.asarray(basis)
    result = np.full((len(values), *columns.shape[1:]), np.nan)
    result[present] = columns
    return result
