"""From a frame to the rows of a regression with a fallible label, and to its estimates."""

from typing import NamedTuple

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, check_limit, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.formula.design import Design, Unseen
from mismeasure.data.formula.expressions import expression
from mismeasure.data.formula.parse import Formula, formula_columns, involves, read_formula
from mismeasure.data.frame import ModelFrame
from mismeasure.data.knowledge import RATE_NAMES
from mismeasure.data.labels import read_labels, read_probabilities, refuse_stray_codes
from mismeasure.data.names import fold
from mismeasure.data.survey import SamplingOptions
from mismeasure.inference.estimates import Estimates
from mismeasure.inference.variance import Solution, variance
from mismeasure.methods.regression.options import RegressionOptions, TwoPhaseOptions
from mismeasure.methods.regression.state import LabelState
from mismeasure.models.corrected_score import corrected_score
from mismeasure.models.families.glm import Glm
from mismeasure.models.labelled import LabelledFrame
from mismeasure.models.latent.likelihood import latent_class
from mismeasure.models.latent.optimum import LatentOptimum
from mismeasure.models.latent.starts import solve_latent
from mismeasure.models.two_phase.strata import Strata, find_strata

MAX_COEFFICIENTS = 500


def read_frame(
    text: str, data: Data, options: RegressionOptions, sampling: SamplingOptions
) -> ModelFrame:
    error, others = options.error, options.settings.columns
    probability = error.probability if isinstance(error.probability, str) else None
    apart = (error.truth, probability, *sampling.columns)
    formula, dataset = read_formula(text, data, *apart, *error.columns, *others)
    if "." in text:
        # The dot takes in the label and the covariates of the rates, like any other column.
        formula, _ = read_formula(text, dataset, *apart)
    needed = [*formula_columns(error.rates), *others]
    if error.truth and fold(error.truth) in map(fold, [*formula.columns, *needed]):
        raise InputError(
            f"The formula should name the label {quoted(error.column)}, not its true value "
            f"{quoted(error.truth)}; the fit is about the true value all the same."
        )
    if formula.random:
        raise InputError("regress has no random effects; name the grouping column with cluster=.")
    return ModelFrame.read(formula, dataset, sampling, needed, error)


def learn(frame: ModelFrame, options: RegressionOptions) -> LabelledFrame:
    """The designs and their arrays."""
    formula, used, error, family = frame.formula, frame.used, options.error, options.family
    truth_model = _truth_model(options, formula)
    label, truth = read_labels(used, error)
    if label.values.min() == label.values.max():
        raise InputError(f"{quoted(error.column)} has only one value, so there is nothing to fit.")
    formulas, outcome_labels, y = {"location": formula}, None, label.values
    if _is_outcome(formula, error.column):
        if truth_model is not None:
            raise InputError("truth_model is for a misclassified regressor, not an outcome.")
    else:
        used = used.replace(error.column, label.values)
        family = family or _usual_family(formula, used)
        y, outcome_labels = _outcome(formula, used, family, positive=options.positive)
        if y.min() == y.max():
            raise InputError(f"The outcome {quoted(formula.responses[0])} has only one value.")
        formulas["truth"] = truth_model or _without_label(formula, error.column)
    if error.rates_vary:
        formulas["rates"] = Formula.parse(error.rates)
    for name, own in formulas.items():
        design, matrix = Design.learn(own, used, ("coefficients", MAX_COEFFICIENTS))
        check_limit("coefficients", matrix.shape[1], MAX_COEFFICIENTS)
        frame = frame.with_design(name, design, np.ascontiguousarray(matrix))
    model = Glm(family or "logit", frame.designs["location"])
    return LabelledFrame.of(frame, model, error, label, truth, y, outcome_labels)


def new_rows(fit: LabelState, dataset: Dataset, unseen: Unseen) -> LabelledFrame:
    """Complete rows to find the true class of. They need not have the column of true values."""
    error, family = fit.error, Glm(fit.family, fit.designs["location"])
    label, truth = read_labels(dataset, error, fit.labels)
    y = label.values
    if not fit.is_outcome:
        dataset = dataset.replace(error.column, label.values)
        y = _outcome(fit.formula, dataset, fit.family, fit.outcome_labels)[0]
    frame = ModelFrame.of_new_rows(fit.designs, dataset, unseen)
    return LabelledFrame.of(frame, family, error, label, truth, y, fit.outcome_labels)


def naive_estimates(rows: LabelledFrame, robust: bool) -> Estimates:
    """The ordinary fit, with every label taken as true."""
    solution = rows.equation.solution(rows.frame.weights, rows.family.parameters)
    return variance(solution, rows.frame.sampling, robust)


def maximise_likelihood(rows: LabelledFrame, covariance: str) -> tuple[LatentOptimum, Solution]:
    is_expected = covariance == "expected" and rows.frame.sampling.is_independent
    if is_expected and (rows.error.truth or not rows.is_outcome):
        raise InputError("The expected information is for an outcome without checked rows.")
    found = solve_latent(latent_class(rows))
    return found, found.solution(is_expected)


def under_known_rates(rows: LabelledFrame, covariance: str) -> Estimates | None:
    """By the likelihood if the outcome is binary; otherwise without trusting its shape."""
    if rows.contradicted_rate() is not None:
        return None
    if not rows.family.is_binary:
        return variance(corrected_score(rows), rows.frame.sampling)
    found, solution = maximise_likelihood(rows, covariance)
    is_robust = covariance == "robust"
    return None if found.is_step else variance(solution, rows.frame.sampling, is_robust)


def refuse_impossible(rows: LabelledFrame) -> None:
    """What the likelihood cannot fit."""
    error, label = rows.error, rows.label.values
    if rows.is_outcome and not rows.family.is_binary:
        raise InputError(
            f"A misclassified outcome has a likelihood only under logit or probit; family "
            f"{quoted(rows.family.name)} needs checked rows, or both rates."
        )
    if not error.truth and (at := rows.contradicted_rate()) is not None:
        seen = np.average(label != at, weights=rows.frame.weights)
        raise InputError(
            f"Only {seen:.1%} of rows have {error.column} = {rows.label.labels[1 - at]}, but "
            f"with {RATE_NAMES[at]} = {error.error_rates[at]:g} errors alone would give more. "
            "Check that the rates apply to these rows, and that they are not swapped."
        )
    for value, (name, rate) in enumerate(zip(RATE_NAMES, error.error_rates, strict=True)):
        if rate == 0:
            found = (rows.truth == value) & (label != value)
            rows.frame.used.refuse(found, f"{name} is given as 0, but checking found such errors")


class Checking(NamedTuple):
    """How rows are taken to have been chosen for checking."""

    probabilities: Floats  # of the checked rows
    strata: Strata | None  # in which those were estimated
    words: str
    findings: list[Finding]


def how_checked(rows: LabelledFrame, settings: TwoPhaseOptions) -> Checking:
    frame, probability = rows.frame, rows.error.probability
    if probability is not None:
        if settings.strata is not None:
            raise InputError("Give the probability of being checked or the strata, not both.")
        is_checked = ~np.isnan(rows.truth)
        given, findings = read_probabilities(frame.used, probability, is_checked, frame.sampling)
        return Checking(given[is_checked], None, "with the given probabilities", findings)
    if columns := settings.strata_columns:
        strata = Strata.of(rows, columns, frame.used.groups(*columns))
    else:
        strata = find_strata(rows) if settings.strata is None else Strata.single(rows)
    words = f"at random within strata of {listing(strata.by)}" if strata.by else "at random"
    return Checking(strata.shares_checked()[strata.checked_codes], strata, words, strata.findings())


def rates_found(rows: LabelledFrame, probabilities: Floats) -> Floats:
    """The share of wrong labels among true 0s and true 1s, with checked rows weighted up."""
    checked = rows.checked_rows
    cells = (2 * rows.truth[checked] + rows.label.values[checked]).astype(np.intp)
    table = np.bincount(cells, rows.frame.weights[checked] / probabilities, 4).reshape(2, 2)
    if not table.sum(axis=1).all():
        raise InputError(
            f"Every checked row has the same value of {quoted(rows.error.truth)}, so the "
            "other class is never seen; check more rows."
        )
    return np.asarray(table[[0, 1], [1, 0]] / table.sum(axis=1))


def _truth_model(options: RegressionOptions, formula: Formula) -> Formula | None:
    if options.settings.truth_model is None:
        return None
    model = Formula.parse(options.settings.truth_model)
    own = [options.error.column, *formula.response_columns]
    uses_own = any(involves(term, name) for term in model.terms for name in own)
    if uses_own or model.responses or model.random or model.offsets or not model.intercept:
        raise InputError("truth_model takes covariates other than the label, as in '~ age'.")
    return model


def _is_outcome(formula: Formula, column: str) -> bool:
    response = formula.single_response()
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
    response = expression(formula.single_response())
    if response.is_column and not dataset.is_numeric(response.label):
        return "logit"
    if response.is_column:
        refuse_stray_codes(dataset, response.label)
    values = response.evaluate(dataset, {})
    if not isinstance(values, np.ndarray):
        return "logit"
    return "logit" if ((values == values.min()) | (values == values.max())).all() else "linear"


def _outcome(
    formula: Formula,
    dataset: Dataset,
    family: str,
    like: tuple[str, str] | None = None,
    positive: object = None,
) -> tuple[Floats, tuple[str, str] | None]:
    response = expression(formula.single_response())
    name, is_binary = quoted(response.label), family in ("logit", "probit")
    if response.is_column and (
        is_binary or like or positive is not None or not dataset.is_numeric(response.label)
    ):
        binary = dataset.binary(response.label, like, positive)
        return binary.values, binary.labels
    y = response.evaluate(dataset, {}, categorical=False)
    if not isinstance(y, np.ndarray) or y.ndim > 1:
        raise InputError(f"The outcome {name} must be one column of numbers.")
    if is_binary:
        dataset.refuse((y != 0) & (y != 1), f"The outcome {name} is neither 0 nor 1")
    if family == "poisson":
        dataset.refuse((y < 0) | (y % 1 != 0), f"The outcome {name} is not a count")
    return y.copy(), None
