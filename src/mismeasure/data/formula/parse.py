"""Formulas in the syntax of R and lme4, parsed to plain data."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import Any, Self, TypeAlias

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import ASTNode, Token

from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, check_limit, quoted
from mismeasure.data.formula.expressions import expression
from mismeasure.data.names import fold, spelt

MAX_FORMULA_LENGTH = 50_000
MAX_NESTING = 20
MAX_EXPANDED_TERMS = 10_000

# The factors that a term multiplies, each as the text of an expression.
Term: TypeAlias = tuple[str, ...]


def term_label(term: Term) -> str:
    return ":".join(expression(factor).label for factor in term)


@dataclass(frozen=True)
class RandomTerm:
    """`(effects | a:b)`. Nesting and `||` have already been written out as several of these."""

    effects: "Formula"
    groups: tuple[str, ...]

    def __str__(self) -> str:
        return f"({self.effects.right_side} | {':'.join(map(spelt, self.groups))})"


@dataclass(frozen=True)
class Formula:
    responses: tuple[str, ...] = ()
    terms: tuple[Term, ...] = ()
    intercept: bool = True
    offsets: tuple[str, ...] = ()
    random: tuple[RandomTerm, ...] = ()

    @classmethod
    def parse(cls, text: str, dot: Sequence[str] = ()) -> Self:
        """Parse 'y ~ x', '~ x' or 'x', the last two without a response. `.` stands for `dot`."""
        left, right = _sides(text)
        if any(piece.kind != "factor" and piece.text != "+" for piece in left):
            raise InputError(f"Left of ~, {quoted(text)} may hold only columns joined by +.")
        fixed, random = _cut_random_terms(right)
        intercept, terms = _expand(fixed, dot, text)
        offsets = [term for term in terms if "offset(" in term[0][:7]]
        if any(factor[:7] == "offset(" for term in terms if len(term) > 1 for factor in term):
            raise InputError(f"An offset cannot be part of an interaction: {quoted(text)}.")
        return cls(
            responses=tuple(dict.fromkeys(p.text for p in left if p.kind == "factor")),
            terms=tuple(term for term in terms if term not in offsets),
            intercept=intercept,
            offsets=tuple(term[0] for term in offsets),
            random=tuple(chain.from_iterable(_random_terms(bar, text) for bar in random)),
        )

    @property
    def marked_categories(self) -> list[str]:
        """The columns in C()."""
        texts = chain(
            self.responses, *self.terms, *(chain(*own.effects.terms) for own in self.random)
        )
        return [expression(text).columns[0] for text in texts if text.startswith("C(")]

    @property
    def amounts(self) -> Iterator[str]:
        """The columns that a row of totals could add up."""
        codes = {*self.marked_categories, *chain(*(term.groups for term in self.random))}
        return (name for name in self.columns if name not in codes)

    @property
    def response_columns(self) -> list[str]:
        return _columns_of(self.responses)

    @property
    def covariate_columns(self) -> list[str]:
        """The columns that the fixed terms and offsets read."""
        return _columns_of(chain(*self.terms, self.offsets))

    @property
    def columns(self) -> list[str]:
        random = (chain(term.effects.columns, term.groups) for term in self.random)
        return list(dict.fromkeys(chain(self.response_columns, self.covariate_columns, *random)))

    @property
    def right_side(self) -> str:
        parts = [*map(":".join, self.terms), *self.offsets, *map(str, self.random)]
        return " + ".join((parts or ["1"]) if self.intercept else ["0", *parts])

    def __str__(self) -> str:
        return f"{' + '.join(self.responses)} ~ {self.right_side}".strip()

    def with_terms(self, terms: Iterable[Term]) -> Self:
        return replace(self, terms=tuple(terms))

    def single_response(self) -> str:
        if len(self.responses) != 1:
            raise InputError(f"The formula needs one outcome left of ~: {quoted(self)}.")
        return self.responses[0]


def formula_columns(text: str) -> list[str]:
    """Every column that a formula mentions, even to remove it."""
    return _columns_of(piece.text for piece in chain(*_sides(text)) if piece.kind == "factor")


def read_formula(text: str, data: Data, *others: str | None) -> tuple[Formula, Dataset]:
    """Parse a formula and open its data, which must also hold the `others` columns.

    `.` stands for every column but the responses, the grouping columns and the `others`.
    """
    formula = Formula.parse(text)
    if not formula.responses:
        raise InputError(f"The formula needs a column left of ~, as in 'y ~ x': {quoted(text)}.")
    mentioned = formula_columns(text)
    has_dot = _DOT in _sides(text)[1]
    dataset = Dataset.open(data, [*mentioned, *others], everything=has_dot)
    position = dataset.header.position
    responses = {position(name): name for name in formula.response_columns}
    if has_dot:
        groups = (name for term in formula.random for name in term.groups)
        taken = {*responses, *map(position, chain(groups, filter(None, others)))}
        spelling = {position(name): name for name in mentioned}
        names = enumerate(dataset.header.names)
        dot = [spelling.get(at, name) for at, name in names if name and at not in taken]
        formula = Formula.parse(text, dot)
    for name in formula.marked_categories:
        dataset.take_as_written(name)
    for name in set(mentioned).intersection(formula.covariate_columns):
        if position(name) in responses:
            raise InputError(f"{quoted(name)} is on both sides of the formula.")
    return formula, dataset


@dataclass(frozen=True)
class _Piece:
    text: str
    kind: str  # factor | symbol


_DOT = _Piece(".", "symbol")
_PARSER = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
_DEPTH = {"(": 1, ")": -1}


def _columns_of(factors: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(expression(f).columns for f in factors)))


def _sides(text: str) -> tuple[list[_Piece], list[_Piece]]:
    if not isinstance(text, str):
        raise InputError(f"The formula must be text such as 'y ~ x', not {type(text).__name__}.")
    check_limit(
        "characters in the formula", len(text), MAX_FORMULA_LENGTH, "; use . for all columns"
    )
    depth = max(accumulate(_DEPTH.get(character, 0) for character in text), default=0)
    check_limit("nested brackets in the formula", depth, MAX_NESTING)
    try:
        pieces = list(chain.from_iterable(map(_pieces, tokenize(text))))
    except FormulaicError as error:
        raise _unreadable(text, error) from error
    tildes = [at for at, piece in enumerate(pieces) if piece == _Piece("~", "symbol")]
    if len(tildes) > 1:
        raise InputError(f"A formula has one ~, but {quoted(text)} has {len(tildes)}.")
    left, right = (pieces[: tildes[0]], pieces[tildes[0] + 1 :]) if tildes else ([], pieces)
    if not right:
        raise InputError(f"{quoted(text)} has nothing right of ~; for no covariates write 'y ~ 1'.")
    return left, right


def _pieces(token: Token) -> Iterator[_Piece]:
    if token.kind is Token.Kind.NAME:
        yield _Piece(spelt(token.token), "factor")
    elif token.kind is Token.Kind.PYTHON:
        factor = expression(token.token)
        is_whole = factor.is_column or factor.function
        yield _Piece(factor.text if is_whole else f"I({factor.text})", "factor")
    elif token.kind is Token.Kind.OPERATOR and "~" in token.token:
        # The tokenizer runs neighbouring operators together, as in "~ -1".
        yield from (_Piece(part, "symbol") for part in token.token.partition("~") if part)
    elif not re.fullmatch(r"[-+*/:^|().]+|[0-9]+", token.token):
        raise InputError(
            f"{quoted(token.token)} cannot stand in a formula; put names in `backticks`."
        )
    else:
        yield _Piece(token.token, "symbol")


def _unreadable(text: str, error: Exception) -> InputError:
    reason = str(error).partition("\n")[0]
    if "Missing operator" in reason:
        reason = "join terms with +, and put a name that holds spaces in `backticks`."
    return InputError(f"The formula {quoted(text)} cannot be read: {reason}")


def _cut_random_terms(pieces: list[_Piece]) -> tuple[list[_Piece], list[list[_Piece]]]:
    fixed: list[_Piece] = []
    bars = []
    start = 0
    for end, depth in enumerate(accumulate(_DEPTH.get(p.text, 0) for p in pieces), 1):
        if depth == 0 or end == len(pieces):
            part, start = pieces[start:end], end
            if not any(piece.text in ("|", "||") for piece in part):
                fixed += part
                continue
            before = fixed.pop().text if fixed else "+"
            after = pieces[end].text[0] if end < len(pieces) else "+"
            if (part[0].text, part[-1].text, before) != ("(", ")", "+") or after not in "+-":
                raise InputError("A random effect is added in brackets, as in 'y ~ x + (1 | g)'.")
            bars.append(part[1:-1])
    return fixed, bars


def _random_terms(pieces: list[_Piece], text: str) -> Iterator[RandomTerm]:
    at = next(at for at, piece in enumerate(pieces) if piece.text in ("|", "||"))
    intercept, terms = _expand(pieces[:at], (), text)
    _, groupings = _expand(pieces[at + 1 :], (), text)
    effects = [Formula(terms=tuple(terms), intercept=intercept)]
    if pieces[at].text == "||":
        slopes = [Formula(terms=(term,), intercept=False) for term in terms]
        effects = [Formula(), *slopes] if intercept else slopes
    is_plain = all(expression(factor).is_column for factor in chain(*groupings))
    if not (at and groupings and is_plain and (intercept or terms)):
        raise InputError(f"A random effect in {quoted(text)} needs the form (1 + x | group).")
    for grouping in groupings:
        for effect in effects:
            yield RandomTerm(effect, tuple(_columns_of(grouping)))


def _expand(pieces: list[_Piece], dot: Sequence[str], text: str) -> tuple[bool, list[Term]]:
    """Whether there is an intercept, and the terms, lowest order first."""
    columns = list(map(spelt, dot))
    mentioned = {piece.text for piece in pieces if piece.kind == "factor"}
    # Where . is only added, one stand-in spares the parser thousands of columns.
    is_additive = all(p.text in "+-.01" for p in pieces if p.kind == "symbol")
    hidden = [column for column in columns if column not in mentioned] if is_additive else []
    in_dot = [*(column for column in columns if column in mentioned or not is_additive), "."]
    alias = {factor: f"f{at}" for at, factor in enumerate({*mentioned, *in_dot})}
    spelling = alias | {".": f"({' + '.join(alias[factor] for factor in in_dot)})"}
    source = " ".join(spelling.get(piece.text, piece.text) for piece in pieces)
    try:
        if not is_additive:
            size = _most_terms(_PARSER.get_ast(source))
            check_limit("terms in the expanded formula", size, MAX_EXPANDED_TERMS)
        parsed: Any = _PARSER.get_terms(source)
    except InputError:
        raise
    except (FormulaicError, ValueError, TypeError, StopIteration) as error:
        raise _unreadable(text, error) from error
    factor_of = {name: factor for factor, name in alias.items()} | {"1": "1"}
    terms: list[Term] = []
    for parsed_term in parsed.root:
        term = tuple(factor_of.get(factor.expr, "") for factor in parsed_term.factors)
        if "" in term or ("1" in term and len(term) > 1):
            raise InputError(f"Numbers in a formula go inside I(), unlike in {quoted(text)}.")
        if "." not in term:
            terms.append(term)
        elif len(term) == 1:
            terms += [(column,) for column in hidden]
    if is_additive and pieces[:1] == [_DOT]:
        position: dict[Term, int] = {(column,): at for at, column in enumerate(columns)}
        terms.sort(key=lambda term: position.get(term, len(position)))
    return ("1",) in terms, sorted((term for term in terms if term != ("1",)), key=len)


def _most_terms(root: Any) -> int:
    """A bound on the work of expanding a formula, which grows as 2^n for n crossed columns."""
    nodes = [root]
    for node in nodes:
        nodes += node.args if isinstance(node, ASTNode) else []
    size: dict[int, int] = {}
    for node in reversed(nodes):
        parts = [size[id(part)] for part in node.args] if isinstance(node, ASTNode) else [1]
        symbol = node.operator.symbol if isinstance(node, ASTNode) else "+"
        bound = sum(parts)
        if symbol in ("^", "**"):
            power = str(node.args[1])
            if not power.isdecimal() or int(power) > MAX_NESTING:
                raise InputError(f"^ in a formula takes a whole number up to {MAX_NESTING}.")
            bound = parts[0] ** int(power)
        elif symbol in (":", "*"):
            bound = parts[0] * parts[1] + (bound if symbol == "*" else 0)
        size[id(node)] = min(bound, 10**12)
    return max(size.values())


def covariates_in(option: str, given: object) -> Formula:
    """Covariates as '~ a + b', 'a + b' or ['a', 'b']."""
    if isinstance(given, list | tuple):
        given = " + ".join(map(str, given)) or None
    if not isinstance(given, str | None):
        raise InputError(f"{option} names covariates, as in 'a + b', not {type(given).__name__}.")
    formula = Formula() if given is None else Formula.parse(given)
    if formula.responses or formula.random or formula.offsets:
        raise InputError(f"{option} takes only covariates, as in '~ a + b', not {quoted(given)}.")
    return replace(formula, intercept=True)


def involves(factors: Term, column: str) -> bool:
    return any(fold(name) == fold(column) for f in factors for name in expression(f).columns)
