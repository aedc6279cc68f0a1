"""From a formula and a table to the arrays of a fit, refusing what no method could use."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import Groups
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.design import Design, aliased_columns, refuse_aliased
from mismeasure.data.errors import InputError, check_limit, counted, listing, quoted
from mismeasure.data.expressions import expression
from mismeasure.data.findings import Finding, RowCount
from mismeasure.data.formula import Formula, Term, read_formula, term_label
from mismeasure.data.misclassified import Misclassified
from mismeasure.methods.misclassification.instrument.regressions import Regressions
from mismeasure.methods.misclassification.instrument.sample import Sample
from mismeasure.methods.misclassification.instrument.settings import Settings
from mismeasure.methods.misclassification.labels import usable_rows

MAX_INSTRUMENT_VALUES = 20
QUANTILE_GROUPS = 4
FEWEST_CLUSTERS = 10
FEWEST_ROWS = 10
TRY_BOUNDS = "Without an instrument, method='bounds' gives the range that the effect lies in."


@dataclass(frozen=True)
class Problem:
    formula: Formula
    settings: Settings
    whole: Dataset
    dataset: Dataset  # the rows that are used
    row_count: RowCount
    nobs: float
    regressor: str
    instrument: str | None
    values: tuple[str, ...]  # of the instrument
    design: Design  # of the terms without the regressor
    modifiers: tuple[Term, ...]  # what the regressor interacts with
    sample: Sample
    facts: dict[str, str]
    findings: tuple[Finding, ...]

    @cached_property
    def regressions(self) -> Regressions:
        return Regressions(self.sample)

    def refuse_modifiers(self, method: str) -> None:
        if self.modifiers:
            raise InputError(
                f"The method {quoted(method)} takes one effect of {quoted(self.regressor)} for all "
                f"rows; take out its interaction with {quoted(term_label(self.modifiers[0]))}, or "
                "let the effect vary with method='moments' or 'kernel'."
            )


def read_problem(
    text: str,
    data: Data,
    error: Misclassified,
    cluster: str | None,
    weights: str | None,
    settings: Settings,
) -> Problem:
    _refuse_other_knowledge(error)
    others = [error.column, error.instrument, settings.second_report, cluster]
    formula, whole = read_formula(text, data, *others[1:], weights)
    regressor, covariates, modifiers = _split_terms(formula, error.column, whole)
    for report in filter(None, others[1:3]):
        if whole.header.position(report) in map(whole.header.position, formula.columns):
            raise InputError(f"{quoted(report)} cannot be in the formula and an instrument too.")
    dataset, row_count = usable_rows(whole, [*formula.columns, *others[1:]], weights)
    findings = []
    report_values = dataset.binary(regressor)
    y, event = _outcome(formula.single_response(), dataset)
    frequencies, clusters = dataset.weights(weights), _clusters(dataset, cluster)
    nobs = float(frequencies.sum())
    if weights and (frequencies % 1).any():
        nobs, frequencies = float(len(dataset)), frequencies / frequencies.mean()
        clusters = np.arange(len(dataset)) if clusters is None else clusters
        message = f"{quoted(weights)} holds fractions, so it is taken as sampling weights."
        findings.append(Finding("sampling_weights", f"{message} Whole numbers count rows."))
    if nobs < FEWEST_ROWS:
        raise InputError(f"{counted(nobs, 'row')} cannot show an effect and two error rates.")
    groups = Groups(np.zeros(len(dataset), np.intp), (), ())
    if error.instrument:
        groups = instrument_groups(dataset, error.instrument, frequencies, findings)
    design, matrix = Design.learn(covariates, dataset)
    x = report_values.values
    sample = Sample(y, x, groups.codes, matrix[:, 1:], frequencies, clusters, event is not None)
    facts = {"Misclassified": f"{regressor} (1 is {quoted(report_values.event)})"}
    if event is not None:
        facts["Outcome"] = f"{formula.single_response()} (1 is {quoted(event)})"
    if error.instrument:
        facts["Instrument"] = f"{error.instrument} ({counted(len(groups.labels), 'value')})"
    if cluster and clusters is not None:
        facts["Clusters"] = f"{cluster} ({clusters.max() + 1:,})"
    problem = Problem(
        formula,
        settings,
        whole,
        dataset,
        row_count,
        nobs,
        regressor,
        error.instrument,
        groups.labels,
        design,
        modifiers,
        sample,
        facts,
        tuple(findings),
    )
    _refuse_degenerate(problem, matrix)
    return problem


def instrument_groups(
    dataset: Dataset, name: str, weights: Floats, findings: list[Finding]
) -> Groups:
    """An instrument's values; or, if they are numbers and many, its quantile groups."""
    if not dataset.is_numeric(name):
        groups = dataset.groups(name)
        advice = f"; merge the values of {quoted(name)}"
        check_limit("values of an instrument", len(groups.labels), MAX_INSTRUMENT_VALUES, advice)
    elif has_few_values(numbers := dataset.numbers(name), MAX_INSTRUMENT_VALUES):
        groups = Groups.of(pd.Series(numbers))
    else:
        cuts = quantiles(numbers, np.arange(1, QUANTILE_GROUPS + 1) / QUANTILE_GROUPS, weights)
        # Cutting below the largest value too keeps two groups where that value is most rows'.
        cuts = np.unique(
            cuts if cuts[0] < cuts[-1] else [numbers[numbers < cuts[0]].max(), cuts[0]]
        )
        labels = tuple(f"up to {cut:.6g}" for cut in cuts)
        groups = Groups(np.searchsorted(cuts, numbers), labels, labels)
        message = f"{quoted(name)} has many values and was cut into {len(cuts)} quantile groups."
        findings.append(Finding("instrument_grouped", f"{message} For others, cut it yourself."))
    if len(groups.labels) < 2:
        raise InputError(f"{quoted(name)} has only one value, so it says nothing. {TRY_BOUNDS}")
    return groups


def has_few_values(values: Floats, most: int) -> bool:
    # The first rows nearly always settle it for a continuous column.
    return all(len(pd.unique(part)) <= most for part in (values[: 20 * most], values))


def quantiles(values: Floats, shares: Floats, weights: Floats) -> Floats:
    """Quantiles that are the same for a row of weight 2 as for two rows."""
    # NumPy sorts when it is given weights, and only selects when it is not.
    given = None if (weights == 1).all() else weights
    return np.asarray(np.quantile(values, shares, method="inverted_cdf", weights=given))


def _refuse_other_knowledge(error: Misclassified) -> None:
    plain = Misclassified(error.column, instrument=error.instrument)
    given = [
        f.name
        for f in fields(error)
        if repr(getattr(error, f.name)) != repr(getattr(plain, f.name))
    ]
    if given:
        raise InputError(
            f"The methods for an instrument, and bounds, cannot use {listing(given)}; leave it "
            "out, or leave out the instrument and the method."
        )


def _split_terms(
    formula: Formula, column: str, dataset: Dataset
) -> tuple[str, Formula, tuple[Term, ...]]:
    """The regressor as the formula spells it, the terms without it, and what it multiplies."""
    if formula.random or formula.offsets or not formula.intercept:
        raise InputError(
            "With an instrument or bounds, the formula keeps its intercept and takes no offset or "
            "random effect; for grouped rows give cluster."
        )
    position = dataset.header.position
    if position(column) in map(position, formula.response_columns):
        raise InputError(
            f"{quoted(column)} is the outcome, but an instrument and bounds serve a misclassified "
            "regressor. For the outcome, give its rates or checked rows, or nothing."
        )
    factors = {expression(factor) for term in formula.terms for factor in term}
    own = {f.text: f for f in factors if position(column) in map(position, f.columns)}
    is_plain = all(f.is_column or (f.function == "C" and not f.reference) for f in own.values())
    if len(own) != 1 or not is_plain or tuple(own) not in formula.terms:
        raise InputError(f"{quoted(column)} must be a term of the formula, as it stands.")
    ((text, factor),) = own.items()
    modifiers = tuple(tuple(f for f in t if f != text) for t in formula.terms if text in t)
    covariates = Formula(terms=tuple(term for term in formula.terms if text not in term))
    return factor.columns[0], covariates, tuple(filter(None, modifiers))


def _outcome(response: str, dataset: Dataset) -> tuple[Floats, str | None]:
    """The outcome, and its event if it is 0 or 1. Other pairs of numbers stay as they are."""
    factor = expression(response)
    if factor.is_column and not dataset.is_numeric(factor.label):
        binary = dataset.binary(factor.label)
        return binary.values, binary.event
    y = factor.evaluate(dataset, {})
    if not isinstance(y, np.ndarray) or y.ndim != 1:
        raise InputError(f"The outcome {quoted(response)} must be one column of numbers.")
    return y, "1" if ((y == 0) | (y == 1)).all() else None


def _clusters(dataset: Dataset, name: str | None) -> Ints | None:
    if name is None:
        return None
    groups = dataset.groups(name)
    if len(groups.labels) < FEWEST_CLUSTERS:
        raise InputError(
            f"{quoted(name)} has {counted(len(groups.labels), 'cluster')}, and cluster-robust "
            f"errors need at least {FEWEST_CLUSTERS}; make it a covariate instead."
        )
    return groups.codes


def _refuse_degenerate(problem: Problem, matrix: Floats) -> None:
    sample, regressor = problem.sample, problem.regressor
    for name, values in [(regressor, sample.x), (problem.formula.single_response(), sample.y)]:
        if values.min() == values.max():
            raise InputError(f"{quoted(name)} has the same value in every row that is used.")
    if sample.covariates.size:
        refuse_aliased(np.column_stack([matrix, sample.x]), [*problem.design.names, regressor])
    if not problem.instrument:
        return
    instrument = quoted(problem.instrument)
    if sample.covariates.size and aliased_columns(np.hstack([matrix, sample.dummies])).any():
        raise InputError(f"The covariates determine a value of the instrument {instrument}.")
    if not problem.regressions.is_informative:
        raise InputError(
            f"{quoted(regressor)} is 1 equally often at every value of {instrument}, which "
            f"therefore says nothing about it. {TRY_BOUNDS}"
        )
