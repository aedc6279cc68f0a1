"""From a formula and a table to the arrays of a fit, refusing what no method could use."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.columns import Groups
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, check_limit, counted, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.formula.design import Design, aliased_columns, refuse_aliased
from mismeasure.data.formula.expressions import expression
from mismeasure.data.formula.parse import Formula, Term, read_formula, term_label
from mismeasure.data.frame import ModelFrame
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.survey import SamplingOptions
from mismeasure.methods.regression.instrument.linear import Regressions
from mismeasure.methods.regression.instrument.rows import InstrumentRows
from mismeasure.methods.regression.instrument.settings import InstrumentSettings

MAX_INSTRUMENT_VALUES = 20
QUANTILE_GROUPS = 4
FEWEST_ROWS = 10
TRY_BOUNDS = "Without an instrument, method='bounds' gives the range that the effect lies in."


@dataclass(frozen=True)
class InstrumentFrame:
    frame: ModelFrame  # with the design "covariates", of the terms without the regressor
    settings: InstrumentSettings
    regressor: str
    instrument: str | None
    values: tuple[str, ...]  # of the instrument
    modifiers: tuple[Term, ...]  # what the regressor interacts with
    rows: InstrumentRows
    facts: dict[str, str]
    findings: tuple[Finding, ...]

    @property
    def design(self) -> Design:
        return self.frame.designs["covariates"]

    @cached_property
    def regressions(self) -> Regressions:
        return Regressions(self.rows)

    def refuse_modifiers(self, method: str) -> None:
        if self.modifiers:
            raise InputError(
                f"The method {quoted(method)} takes one effect of {quoted(self.regressor)} for all "
                f"rows; take out its interaction with {quoted(term_label(self.modifiers[0]))}, or "
                "let the effect vary with method='moments' or 'kernel'."
            )


def read_frame(
    text: str,
    data: Data,
    error: Misclassified,
    settings: InstrumentSettings,
    sampling: SamplingOptions,
) -> ModelFrame:
    _refuse_other_knowledge(error)
    reports = [name for name in (error.instrument, settings.second_report) if name]
    formula, dataset = read_formula(text, data, *reports, *sampling.columns)
    _split_terms(formula, error.column, dataset)
    positions = list(map(dataset.header.position, [*formula.columns, *reports]))
    for name in reports:
        if positions.count(dataset.header.position(name)) > 1:
            raise InputError(
                f"{quoted(name)} has two roles; an instrument or a second report stays out of the "
                "formula, and they are different columns."
            )
    return ModelFrame.read(formula, dataset, sampling, reports, error)


def instrument_frame(
    frame: ModelFrame,
    error: Misclassified,
    settings: InstrumentSettings,
    is_choice: bool,
    positive: object,
) -> InstrumentFrame:
    used, response = frame.used, frame.formula.single_response()
    regressor, covariates, modifiers = _split_terms(frame.formula, error.column, used)
    label = used.binary(regressor, positive=error.positive)
    y, event = _outcome(response, used, is_choice, positive)
    if (n_rows := frame.sampling.nobs) < FEWEST_ROWS:
        raise InputError(f"{counted(n_rows, 'row')} cannot show an effect and two error rates.")
    events = {response: event, regressor: label.event}
    named = listing(f"{quoted(e)} in {name}" for name, e in events.items() if e and e != "1")
    facts, findings = {"Counted as 1": named} if named else {}, list[Finding]()
    groups = Groups(np.zeros(len(used), np.intp), (), ())
    if error.instrument:
        groups = instrument_groups(used, error.instrument, frame.weights, findings)
        facts["Instrument"] = f"{error.instrument} ({len(groups.labels)} values)"
    if not frame.sampling.is_independent:
        facts["Standard errors"] = f"sandwich over {frame.sampling}"
    design, matrix = Design.learn(covariates, used)
    data = InstrumentFrame(
        frame.with_design("covariates", design, matrix),
        settings,
        regressor,
        error.instrument,
        groups.labels,
        modifiers,
        InstrumentRows(y, label.values, groups.codes, matrix[:, 1:], frame.sampling, bool(event)),
        facts,
        tuple(findings),
    )
    _refuse_degenerate(data, matrix)
    return data


def instrument_groups(
    dataset: Dataset, name: str, weights: Floats, findings: list[Finding]
) -> Groups:
    """An instrument's values; or, if they are numbers and many, its quantile groups."""
    if not dataset.holds_numbers(name):
        groups = dataset.groups(name)
        advice = f"; merge the values of {quoted(name)}"
        check_limit("values of an instrument", len(groups.labels), MAX_INSTRUMENT_VALUES, advice)
    elif has_few_values(dataset.numbers(name), MAX_INSTRUMENT_VALUES):
        groups = Groups.of(pd.Series(dataset.numbers(name)))
    else:
        groups = _quantile_groups(dataset.numbers(name), weights)
        message = (
            f"{quoted(name)} has many values and was cut into {len(groups.labels)} quantile "
            "groups. For other groups, cut it yourself."
        )
        findings.append(Finding("instrument_grouped", message))
    if len(groups.labels) < 2:
        raise InputError(f"{quoted(name)} has only one value, so it says nothing. {TRY_BOUNDS}")
    return groups


def _quantile_groups(numbers: Floats, weights: Floats) -> Groups:
    tops = quantiles(numbers, np.arange(1, QUANTILE_GROUPS + 1) / QUANTILE_GROUPS, weights)
    if tops[0] == tops[-1]:  # most rows have the largest value
        tops[0] = numbers[numbers < tops[0]].max()
    tops = np.unique(tops)
    labels = tuple(f"up to {top:.6g}" for top in tops)
    return Groups(np.searchsorted(tops, numbers), labels, labels)


def has_few_values(values: Floats, most: int) -> bool:
    # The first rows nearly always settle it for a continuous column.
    seen = pd.unique(values[: 20 * most])
    if len(seen) == 2 and ((values == seen[0]) | (values == seen[1])).all():
        return most >= 2
    return len(seen) <= most and len(pd.unique(values)) <= most


def quantiles(values: Floats, shares: Floats, weights: Floats) -> Floats:
    """Quantiles that are the same for a row of weight 2 as for two rows."""
    # NumPy sorts when it is given weights, and only selects when it is not.
    given = None if (weights == 1).all() else weights
    return np.asarray(np.quantile(values, shares, method="inverted_cdf", weights=given))


def _refuse_other_knowledge(error: Misclassified) -> None:
    plain = Misclassified(error.column, positive=error.positive, instrument=error.instrument)
    names = (part.name for part in fields(error))
    given = [name for name in names if repr(getattr(error, name)) != repr(getattr(plain, name))]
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


def _outcome(
    response: str, dataset: Dataset, is_choice: bool, positive: object
) -> tuple[Floats, str | None]:
    """The outcome, and its event if it is 0 or 1. Only a choice model recodes numbers."""
    factor = expression(response)
    if factor.is_column and (
        is_choice or positive is not None or not dataset.is_numeric(factor.label)
    ):
        binary = dataset.binary(factor.label, positive=positive)
        return binary.values, binary.event
    y = factor.evaluate(dataset, {})
    if not isinstance(y, np.ndarray) or y.ndim != 1:
        raise InputError(f"The outcome {quoted(response)} must be one column of numbers.")
    is_binary = ((y == 0) | (y == 1)).all()
    if is_choice and not is_binary:
        raise InputError(f"A logit or probit model needs {quoted(response)} to be 0 or 1.")
    return y, "1" if is_binary else None


def _refuse_degenerate(data: InstrumentFrame, matrix: Floats) -> None:
    rows, regressor = data.rows, data.regressor
    for name, values in [(regressor, rows.x), (data.frame.formula.single_response(), rows.y)]:
        if values.min() == values.max():
            raise InputError(f"{quoted(name)} has the same value in every row that is used.")
    if rows.covariates.size:
        refuse_aliased(np.column_stack([matrix, rows.x]), [*data.design.names, regressor])
    if not data.instrument:
        return
    instrument = quoted(data.instrument)
    if rows.covariates.size and aliased_columns(np.hstack([matrix, rows.dummies])).any():
        raise InputError(f"The covariates determine a value of the instrument {instrument}.")
    if not data.regressions.is_informative:
        raise InputError(
            f"{quoted(regressor)} is 1 equally often at every value of {instrument}, which "
            f"therefore says nothing about it. {TRY_BOUNDS}"
        )
