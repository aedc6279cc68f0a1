"""The design matrix of a formula, and what builds it again for new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from math import prod
from typing import Annotated, Any, Literal, Self, TypeAlias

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
from mismeasure.data.records import Among, Axes

MAX_DESIGN_COLUMNS = 2_000
MOST_DISTINCT, FEW_LEVELS = 0.8, 10  # beyond both, text is no factor unless C() says so
INTERCEPT = "Intercept"
# What a category of a covariate gives if the fit has not seen it.
Unseen: TypeAlias = Literal["raise", "missing"]


@dataclass(frozen=True)
class Design:
    """What the fixed part of a formula learnt from its data. It holds no rows."""

    formula: Formula
    levels: dict[str, tuple[str, ...]]  # of each categorical factor, the reference first
    state: State = field(default_factory=dict)
    names: Annotated[tuple[str, ...], Axes("design columns")] = ()
    # Each column's position in formula.terms; -1 for the intercept.
    term_of: Annotated[tuple[int, ...], Axes("design columns"), Among("formula terms", -1)] = ()
    kept: Annotated[tuple[int, ...] | None, Among("design columns")] = None  # None for all

    @classmethod
    def learn(
        cls, formula: Formula, dataset: Dataset, limit: tuple[str, int] | None = None
    ) -> tuple[Self, Floats]:
        """The design, and its matrix for these rows: (rows, columns).

        `limit` says what the caller calls the columns, and how many it can take.
        """
        check_limit("design columns", len(formula.terms), MAX_DESIGN_COLUMNS)
        state: State = {}
        values = {f: expression(f).evaluate(dataset, state) for f in _factors(formula)}
        levels = {f: _levels(f, v) for f, v in values.items() if isinstance(v, Groups)}
        design = cls(formula, levels, state)
        for factor, labels in levels.items():
            _refuse_identifier(factor, len(labels), len(dataset))
        if limit:
            design._check_width(values, limit, spared=1)
        matrix, names, term_of = design._assemble(values, dataset, "raise")
        return replace(design, names=names, term_of=term_of), matrix

    def matrix(self, dataset: Dataset, unseen: Unseen = "raise") -> Floats:
        """The matrix for other rows. A missing covariate gives NaN in its terms."""
        values = {
            factor: expression(factor).evaluate(dataset, dict(self.state), factor in self.levels)
            for factor in _factors(self.formula)
        }
        matrix, names, _ = self._assemble(values, dataset, unseen)
        # Kernels do not check bounds, so a file must not be able to change the matrix's width.
        if names != self.names:
            raise InputError("The saved fit is damaged: its formula does not give its columns.")
        return matrix if self.kept is None else matrix[:, self.kept]

    def identified(self, matrix: Floats, beside: Floats | None = None) -> tuple[Self, Floats]:
        """Without the intercept, and whatever it, earlier columns and those `beside` span."""
        if not self.formula.terms:
            return replace(self, kept=()), matrix[:, :0]
        n_beside = 0 if beside is None else beside.shape[1]
        whole = (
            np.insert(matrix, [1], beside, axis=1) if beside is not None and n_beside else matrix
        )
        kept = 1 + np.flatnonzero(~aliased_columns(whole)[1 + n_beside :])
        return replace(self, kept=tuple(kept.tolist())), matrix[:, kept]

    @property
    def kept_names(self) -> list[str]:
        return list(self.names) if self.kept is None else [self.names[at] for at in self.kept]

    @property
    def aliased_names(self) -> list[str]:
        kept = {INTERCEPT, *self.kept_names}
        return [name for name in self.names if name not in kept]

    @property
    def terms(self) -> dict[str, Term | None]:
        """The term of each column, by name; None for the intercept."""
        terms = [*self.formula.terms, None]
        return {name: terms[at] for name, at in zip(self.names, self.term_of, strict=True)}

    def offset(self, dataset: Dataset) -> Floats:
        parts = (expression(o).evaluate(dataset, self.state) for o in self.formula.offsets)
        return sum(parts, np.zeros(len(dataset)))

    def columns_of(self, term: Term) -> list[int]:
        position = self.formula.terms.index(term)
        return [column for column, owner in enumerate(self.term_of) if owner == position]

    def __post_init__(self) -> None:
        if any(len(set(levels)) < len(levels) for levels in self.levels.values()):
            raise ValueError("A factor's levels repeat.")

    def _lengths(self) -> dict[str, int]:
        return {"formula terms": len(self.formula.terms)}

    def _assemble(
        self, values: dict[str, Any], dataset: Dataset, unseen: str
    ) -> tuple[Floats, tuple[str, ...], tuple[int, ...]]:
        if self.formula.intercept and not self.formula.terms:
            return np.ones((len(dataset), 1)), (INTERCEPT,), (-1,)
        self._check_width(values, ("design columns", MAX_DESIGN_COLUMNS), spared=0)
        context: dict[str, Any] = {}
        missing: dict[str, Bools] = {}
        for factor, value in values.items():
            label = expression(factor).label
            if isinstance(value, Groups):
                codes = value.recode(self.levels[factor])
                if unseen == "raise":
                    new = (quoted(x) for x in set(value.labels) - set(self.levels[factor]))
                    problem = f"{label} holds {listing(sorted(new))}, which the fit has not seen,"
                    dataset.refuse((codes < 0) & (value.codes >= 0), problem)
                missing[factor] = codes < 0
                categories = pd.Index(self.levels[factor], dtype=object)
                context[label] = pd.Series(pd.Categorical.from_codes(codes.clip(0), categories))
            else:
                context[label] = value if value.ndim == 1 else dict(enumerate(value.T, 1))
        # Formulaic codes the factors and their interactions; it is given nothing to evaluate.
        terms = [
            FormulaicTerm([Factor(expression(f).label, eval_method="lookup") for f in term])
            for term in self.formula.terms
        ]
        one = FormulaicTerm([Factor("1", eval_method="literal")])
        intercept = [one] if self.formula.intercept else []
        spec = formulaic.ModelSpec(
            formula=formulaic.SimpleFormula([*intercept, *terms], _ordering="none"),
            output="numpy",
            na_action="ignore",
        )
        built = spec.get_model_matrix(pd.DataFrame(index=range(len(dataset))), context=context)
        matrix = np.asarray(built, np.float64).reshape(len(dataset), -1)
        owners = enumerate(built.model_spec.structure, -len(intercept))
        term_of = tuple(at for at, structure in owners for _ in structure.columns)
        for factor, rows in missing.items():
            columns = np.array([at >= 0 and factor in self.formula.terms[at] for at in term_of])
            matrix[np.ix_(rows, columns)] = np.nan
        return matrix, tuple(built.model_spec.column_names), term_of

    def _check_width(self, values: dict[str, Any], limit: tuple[str, int], spared: int) -> None:
        """Before the memory is taken. A factor needs a column for each level but those `spared`."""
        width = {
            factor: len(self.levels[factor]) if factor in self.levels else prod(value.shape[1:])
            for factor, value in values.items()
        }
        needed = {factor: size - spared * (factor in self.levels) for factor, size in width.items()}
        total = sum(prod(needed[factor] for factor in term) for term in self.formula.terms)
        if total > limit[1]:
            widest = max(width, key=width.__getitem__)
            check_limit(
                limit[0], total, limit[1], f"; {quoted(widest)} alone has {width[widest]:,} values"
            )


def _refuse_identifier(factor: str, n_levels: int, n_rows: int) -> None:
    if expression(factor).is_column and n_levels > max(MOST_DISTINCT * n_rows, FEW_LEVELS):
        raise InputError(
            f"{quoted(expression(factor).label)} differs in nearly every row, like an identifier; "
            f"take it out of the formula, as in 'y ~ . - {factor}', or write C({factor})."
        )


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
