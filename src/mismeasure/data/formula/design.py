"""The design matrix of a formula, and the recipe that builds it again for new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from math import prod
from typing import Any, Literal, Self

import formulaic
import numpy as np
import pandas as pd
from formulaic.parser.types import Factor
from formulaic.parser.types import Term as FormulaicTerm

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.columns import Groups
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_limit, listing, quoted, suggestion
from mismeasure.data.formula.expressions import State, expression
from mismeasure.data.formula.parse import Formula, Term

MAX_DESIGN_COLUMNS = 2_000


@dataclass(frozen=True)
class Design:
    """What the fixed part of a formula learnt from its data. It holds no rows."""

    formula: Formula
    levels: dict[str, tuple[str, ...]]  # of each categorical factor, the reference first
    state: State = field(default_factory=dict)
    names: tuple[str, ...] = ()  # of the matrix's columns
    term_of: tuple[int, ...] = ()  # each column's position in formula.terms; -1 for the intercept

    @classmethod
    def learn(cls, formula: Formula, dataset: Dataset) -> tuple[Self, Floats]:
        """The recipe, and its matrix for these rows: (rows, columns)."""
        check_limit("design columns", len(formula.terms), MAX_DESIGN_COLUMNS)
        state: State = {}
        values = {f: expression(f).evaluate(dataset, state) for f in _factors(formula)}
        levels = {f: _levels(f, v) for f, v in values.items() if isinstance(v, Groups)}
        design = cls(formula, levels, state)
        matrix, names, term_of = design._assemble(values, dataset, "raise")
        return replace(design, names=names, term_of=term_of), matrix

    def matrix(self, dataset: Dataset, unseen: Literal["raise", "missing"] = "raise") -> Floats:
        """The matrix for other rows. A row with a missing covariate holds NaN."""
        values = {
            factor: expression(factor).evaluate(dataset, dict(self.state), factor in self.levels)
            for factor in _factors(self.formula)
        }
        matrix, names, _ = self._assemble(values, dataset, unseen)
        # Kernels do not check bounds, so a file must not be able to change the matrix's width.
        if names != self.names:
            raise InputError("The saved fit is damaged: its formula does not give its columns.")
        return matrix

    def offset(self, dataset: Dataset) -> Floats:
        parts = (expression(o).evaluate(dataset, self.state) for o in self.formula.offsets)
        return sum(parts, np.zeros(len(dataset)))

    def columns_of(self, term: Term) -> list[int]:
        position = self.formula.terms.index(term)
        return [column for column, owner in enumerate(self.term_of) if owner == position]

    def _is_consistent(self) -> bool:
        return (
            len(self.names) == len(self.term_of)
            and all(-1 <= term < len(self.formula.terms) for term in self.term_of)
            and all(len(set(levels)) == len(levels) for levels in self.levels.values())
        )

    def _assemble(
        self, values: dict[str, Any], dataset: Dataset, unseen: str
    ) -> tuple[Floats, tuple[str, ...], tuple[int, ...]]:
        self._check_width(values)
        context: dict[str, Any] = {}
        missing = np.zeros(len(dataset), bool)
        for factor, value in values.items():
            label = expression(factor).label
            if isinstance(value, Groups):
                codes = value.recode(self.levels[factor])
                if unseen == "raise":
                    new = (quoted(x) for x in set(value.labels) - set(self.levels[factor]))
                    problem = f"{label} holds {listing(sorted(new))}, which the fit has not seen,"
                    dataset.refuse((codes < 0) & (value.codes >= 0), problem)
                missing |= codes < 0
                categories = pd.Index(self.levels[factor], dtype=object)
                context[label] = pd.Series(pd.Categorical.from_codes(codes.clip(0), categories))
            else:
                context[label] = value if value.ndim == 1 else dict(enumerate(value.T, 1))
        # Formulaic codes the factors and their interactions; it is given nothing to evaluate.
        terms = [
            FormulaicTerm([Factor(expression(f).label, eval_method="lookup") for f in term])
            for term in self.formula.terms
        ]
        intercept = [FormulaicTerm([Factor("1", eval_method="literal")])] * self.formula.intercept
        spec = formulaic.ModelSpec(
            formula=formulaic.SimpleFormula([*intercept, *terms], _ordering="none"),
            output="numpy",
            na_action="ignore",
        )
        built = spec.get_model_matrix(pd.DataFrame(index=range(len(dataset))), context=context)
        matrix = np.asarray(built, np.float64).reshape(len(dataset), -1)
        matrix[missing] = np.nan
        owners = enumerate(built.model_spec.structure, -len(intercept))
        term_of = tuple(at for at, structure in owners for _ in structure.columns)
        return matrix, tuple(built.model_spec.column_names), term_of

    def _check_width(self, values: dict[str, Any]) -> None:
        width = {
            factor: len(self.levels[factor]) if factor in self.levels else prod(value.shape[1:])
            for factor, value in values.items()
        }
        total = sum(prod(width[factor] for factor in term) for term in self.formula.terms)
        if total > MAX_DESIGN_COLUMNS:
            widest = max(width, key=width.__getitem__)
            advice = f"; {quoted(widest)} alone has {width[widest]:,} values"
            check_limit("design columns", total, MAX_DESIGN_COLUMNS, advice)


def _factors(formula: Formula) -> list[str]:
    return list(dict.fromkeys(chain(*formula.terms)))


def _levels(factor: str, groups: Groups) -> tuple[str, ...]:
    labels, reference = groups.labels, expression(factor).reference
    if len(labels) < 2:
        raise InputError(f"{quoted(factor)} has only one value; take it out of the formula.")
    if reference is None:
        return labels
    if reference not in labels:
        raise InputError(f"{factor} has no such level; {suggestion(reference, labels)}")
    return (reference, *(label for label in labels if label != reference))


def aliased_columns(matrix: Floats, tolerance: float = 1e-11) -> Bools:
    """Which columns are combinations of earlier ones, whatever their units.

    `tolerance` is the share of a column's sum of squares that must be its own.
    """
    if matrix.size and matrix[0, 0] and (matrix[:, 0] == matrix[0, 0]).all():
        # Beside an intercept only differences count, so a year or a timestamp is not lost.
        matrix = matrix - np.r_[0, matrix[0, 1:]]
    gram = matrix.T @ matrix
    own = gram.diagonal().copy()
    factor = np.zeros_like(gram)
    for column in range(len(gram)):
        rest = gram[column, column:] - factor[:column, column] @ factor[:column, column:]
        if rest[0] > tolerance * own[column]:
            factor[column, column:] = rest / np.sqrt(rest[0])
    return np.asarray(factor.diagonal() == 0)


def refuse_aliased(matrix: Floats, names: Sequence[str]) -> None:
    aliased = [quoted(names[int(at)]) for at in np.flatnonzero(aliased_columns(matrix))]
    if aliased:
        raise InputError(
            f"The covariates are collinear: {listing(aliased)} can be computed from the terms "
            "before; take the repeated term out of the formula."
        )
