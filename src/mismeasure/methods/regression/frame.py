"""From a formula, data and a `Misclassified` to the arrays that the estimators work on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import Binary
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_choice, check_limit, quoted
from mismeasure.data.formula.design import Design
from mismeasure.data.formula.expressions import expression
from mismeasure.data.formula.parse import Formula, Term
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.labels import read_labels
from mismeasure.data.names import fold
from mismeasure.inference.intervals import wilson_interval
from mismeasure.models.families.glm import Basis, Glm
from mismeasure.models.latent.kernel import FAMILIES, LINEAR

MAX_COEFFICIENTS = 500
CONTRADICTION_LEVEL = 0.999


@dataclass(frozen=True)
class Model:
    """What was learnt about the columns, so that new rows are read alike. It holds no rows."""

    error: Misclassified
    family: str
    design: Design
    rate_design: Design
    truth_design: Design | None  # for the true value of a regressor; None for an outcome
    labels: tuple[str, str]
    outcome_labels: tuple[str, str] | None = None

    @property
    def is_outcome(self) -> bool:
        """Whether the misclassified column is the outcome, and not a regressor."""
        return self.truth_design is None

    @property
    def is_binary(self) -> bool:
        return self.code < LINEAR

    @property
    def code(self) -> int:
        return FAMILIES.index(self.family)

    @property
    def columns(self) -> list[str]:
        """Those that a row needs in order to take part."""
        designs = filter(None, [self.design, self.rate_design, self.truth_design])
        return list(dict.fromkeys(name for design in designs for name in design.formula.columns))

    def with_label_as_number(self, dataset: Dataset) -> Dataset:
        if self.is_outcome:
            return dataset
        column = self.error.column
        return dataset.replace(column, dataset.binary(column, self.labels).values)

    def read(self, dataset: Dataset, unseen: Literal["raise", "missing"]) -> "Sample":
        """New rows, which need not have the column of true values."""
        has_truth = self.error.truth is not None and self.error.truth in dataset.header
        label, truth = read_labels(
            dataset, self.error.column, self.error.truth if has_truth else None, self.labels
        )
        dataset = self.with_label_as_number(dataset)
        y, covariates = label.values, None
        if self.truth_design:
            y = _outcome(self.design.formula, dataset, self.family, self.outcome_labels)[0]
            covariates = self.truth_design.matrix(dataset, unseen)
        matrices = [design.matrix(dataset, unseen) for design in (self.design, self.rate_design)]
        return _assemble(
            self, dataset, label.values, truth, y, matrices[0], matrices[1], covariates
        )

    def _is_consistent(self) -> bool:
        return self.family in FAMILIES


@dataclass(frozen=True, eq=False)
class Sample:
    """Complete rows as arrays. Matrices are (rows, columns)."""

    model: Model
    label: Floats
    truth: Floats  # NaN where unchecked
    y: Floats
    offset: Floats
    weights: Floats
    matrix: Floats  # with the label as it was recorded
    if_true: tuple[Floats, Floats]  # with the label set to 0, and to 1
    covariates: Floats  # of the true value
    rate_matrix: Floats  # it has no columns if the rates are constant
    clusters: Ints | None = None

    @cached_property
    def checked_rows(self) -> Ints:
        return np.flatnonzero(~np.isnan(self.truth))

    @cached_property
    def scale(self) -> float:
        """The unit of the linear predictor."""
        return float(np.std(self.y - self.offset)) or 1.0 if self.model.code == LINEAR else 1.0

    @cached_property
    def basis(self) -> Basis:
        return Basis.whitening(self.matrix, self.model.design.names, self.scale)

    def glm(self, rows: Ints | slice = slice(None)) -> Glm:
        """The ordinary model, with the label as it was recorded."""
        columns, weights = self.basis.columns(self.matrix[rows]), self.weights[rows]
        return Glm(self.model.code, columns, self.y[rows], weights, self.offset[rows], self.scale)

    def contradicted_rate(self) -> int | None:
        """Which known rate, if any, would alone give clearly more of a label than was seen."""
        size = self.weights.sum()
        ones = self.weights @ self.label / size
        if self.clusters is not None:  # at worst, a cluster says no more than one row
            size = size**2 / np.square(np.bincount(self.clusters, self.weights)).sum()
        lower, upper = wilson_interval(min(ones, 1) * size, size, CONTRADICTION_LEVEL)
        pairs = enumerate(zip(self.model.error.error_rates, (upper, 1 - lower), strict=True))
        return next(
            (at for at, (rate, top) in pairs if isinstance(rate, float) and rate > top), None
        )

    def assuming(self, error: Misclassified, family: str | None = None) -> Self:
        """The same rows under other knowledge of the errors, with the same rate formula or none."""
        model = replace(self.model, error=error, family=family or self.model.family)
        truth = self.truth if error.truth else np.full(len(self.truth), np.nan)
        return replace(self, model=model, truth=truth)


def learn(
    formula: Formula,
    dataset: Dataset,
    error: Misclassified,
    family: str | None,
    truth_model: Formula | None,
) -> Sample:
    """The model and its arrays, from rows that are complete."""
    label, truth = read_labels(dataset, error.column, error.truth)
    if label.values.min() == label.values.max():
        raise InputError(f"{quoted(error.column)} has only one value, so there is nothing to fit.")
    truth_design, covariates, outcome_labels, y = None, None, None, label.values
    if _is_outcome(formula, error.column):
        family = family or "logit"
        if truth_model is not None:
            raise InputError("truth_model is for a misclassified regressor, not an outcome.")
    else:
        dataset = dataset.replace(error.column, label.values)
        family = family or _usual_family(formula, dataset)
        y, outcome_labels = _outcome(formula, dataset, family)
        if y.min() == y.max():
            raise InputError(f"The outcome {quoted(formula.responses[0])} has only one value.")
        truth_model = truth_model or _without_label(formula, error.column)
        truth_design, covariates = Design.learn(truth_model, dataset)
    check_choice("family", family, FAMILIES)
    design, matrix = Design.learn(formula, dataset)
    rate_design, rate_matrix = Design(Formula(intercept=False), {}), np.empty((len(y), 0))
    if error.rates_vary:
        rate_design, rate_matrix = Design.learn(Formula.parse(error.rates), dataset)
    check_limit("coefficients", max(matrix.shape[1], rate_matrix.shape[1]), MAX_COEFFICIENTS)
    model = Model(error, family, design, rate_design, truth_design, label.labels, outcome_labels)
    return _assemble(model, dataset, label.values, truth, y, matrix, rate_matrix, covariates)


def involves(factors: Term, column: str) -> bool:
    return any(fold(name) == fold(column) for f in factors for name in expression(f).columns)


def _assemble(
    model: Model,
    dataset: Dataset,
    label: Floats,
    truth: Floats,
    y: Floats,
    matrix: Floats,
    rate_matrix: Floats,
    covariates: Floats | None,
) -> Sample:
    matrix, rate_matrix = np.ascontiguousarray(matrix), np.ascontiguousarray(rate_matrix)
    if_true = (matrix, matrix)
    if covariates is not None:
        flipped = model.design.matrix(dataset.replace(model.error.column, 1 - label), "missing")
        is_one = (label == 1)[:, None]
        if_true = (np.where(is_one, flipped, matrix), np.where(is_one, matrix, flipped))
    offset, weights = model.design.offset(dataset), np.ones(len(y))
    covariates = matrix if covariates is None else np.ascontiguousarray(covariates)
    return Sample(model, label, truth, y, offset, weights, matrix, if_true, covariates, rate_matrix)


def _is_outcome(formula: Formula, column: str) -> bool:
    response = formula.single_response()
    if formula.random:
        raise InputError("regress has no random effects; name the grouping column with cluster=.")
    if not (formula.terms or formula.intercept):
        raise InputError("The formula has no terms; for no covariates write 'y ~ 1'.")
    if involves(formula.offsets, column) or (
        involves((response,), column) and not expression(response).is_column
    ):
        raise InputError(f"{quoted(column)} cannot stand in an offset or a transformed outcome.")
    if not any(involves(term, column) for term in [(response,), *formula.terms]):
        raise InputError(f"The misclassified column {quoted(column)} is not in the formula.")
    return involves((response,), column)


def _without_label(formula: Formula, column: str) -> Formula:
    """The other regressors. Leaving one out of the model for the true value biases its effect."""
    terms = (tuple(f for f in term if not involves((f,), column)) for term in formula.terms)
    distinct = {frozenset(term): term for term in terms if term}
    return Formula(terms=tuple(sorted(distinct.values(), key=len)))


def _usual_family(formula: Formula, dataset: Dataset) -> str:
    values = expression(formula.single_response()).evaluate(dataset, {})
    if not isinstance(values, np.ndarray):
        return "logit"
    return "logit" if ((values == values.min()) | (values == values.max())).all() else "linear"


def _outcome(
    formula: Formula, dataset: Dataset, family: str, like: tuple[str, str] | None = None
) -> tuple[Floats, tuple[str, str] | None]:
    response = expression(formula.single_response())
    name, is_binary = quoted(response.label), family in ("logit", "probit")
    if response.is_column and (is_binary or not dataset.is_numeric(response.label)):
        binary: Binary = dataset.binary(response.label, like)
        return binary.values, binary.labels
    y = response.evaluate(dataset, {}, categorical=False)
    if not isinstance(y, np.ndarray) or y.ndim > 1:
        raise InputError(f"The outcome {name} must be one column of numbers.")
    if is_binary:
        dataset.refuse((y != 0) & (y != 1), f"The outcome {name} is neither 0 nor 1")
    if family == "poisson":
        dataset.refuse((y < 0) | (y % 1 != 0), f"The outcome {name} is not a count")
    return y.copy(), None
