"""A corrected regression in words and tables."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from mismeasure.data.columns import NO_AND_YES
from mismeasure.data.errors import listing
from mismeasure.data.knowledge import Rate
from mismeasure.display.blocks import Block, Table, number, percent
from mismeasure.display.summary import Summary
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.methods.regression.state import LabelState
from mismeasure.results.checks import table_of

CONSTANT_RATES = "Given the true value, errors are unrelated to the other columns."
GIVEN_RATES = "The rates that were given apply to these rows."


class Description(NamedTuple):
    """What an estimator adds to the summary. Its first table is that of the estimates."""

    facts: dict[str, str]
    tables: list[Block]
    assumptions: list[str]
    caveat: str = ""


def describe(
    fit: LabelState, own: Description, compared: pd.DataFrame, tests: list[HypothesisTest]
) -> Summary:
    facts = {"Formula": str(fit.formula), "Misclassified": fit.error.column}
    if fit.labels != ("0", "1"):
        facts["Misclassified"] += f" (1 is {fit.labels[1]})"
    if fit.outcome_labels:
        facts["Event"] = f"{fit._outcome()} = {fit.outcome_labels[1]}"
    facts |= own.facts | {"Standard errors": fit.estimates.source}
    blocks = [own.tables[0], _comparison(compared), *own.tables[1:]]
    if made := [test for test in tests if test.available]:
        note = " ".join(f"A small p-value denies that {test.null}." for test in made)
        blocks.append(table_of("Tests", made, "test", note))
    role = "outcome" if fit.is_outcome else "regressor"
    title = f"{fit.family.capitalize()} regression with a misclassified {role}"
    events = {fit._outcome(): fit.outcome_labels, fit.error.column: fit.labels}
    named = [
        f"{name} = {pair[1]}" for name, pair in events.items() if pair and pair not in NO_AND_YES
    ]
    counted_as_one = f"Here 1 means {listing(named)}." if named else ""
    answer = " ".join(filter(None, [_answer(fit, compared), counted_as_one, own.caveat]))
    return Summary(title, answer, [*blocks, fit._fit_facts(facts)], own.assumptions)


def rate_facts(fit: LabelState) -> dict[str, str]:
    known = zip(("False positives", "False negatives"), fit.error.error_rates, strict=True)
    return {name: _knowledge(rate, fit) for name, rate in known}


def likelihood_assumptions(fit: LabelState) -> Iterator[str]:
    error = fit.error
    if error.rates_vary:
        right = fit.designs["rates"].formula.right_side
        yield f"Given the true value, errors depend only on {right}."
    else:
        yield CONSTANT_RATES
    if error.truth:
        yield "Which rows were checked depends only on columns in the model."
    if any(rate is not None for rate in error.error_rates):
        yield GIVEN_RATES
    if not fit.is_outcome:
        right = fit.designs["truth"].formula.right_side
        yield f"The true value of {error.column} follows a logit model on {right}."
    shapes = {"linear": "Residuals are normal with one variance.", "poisson": "Counts are Poisson."}
    yield shapes.get(fit.family, f"The {fit.family} link is right.")


def _answer(fit: LabelState, compared: pd.DataFrame) -> str:
    term, table = fit.focus, compared.xs(fit.focus, level="term")
    estimate, _, lower, upper = table.to_numpy(np.float64)[0]
    answer = f"The data do not determine the coefficient of {term} once errors are allowed for"
    if np.isfinite(estimate) and not np.isnan([lower, upper]).any():
        answer = (
            f"Allowing for the errors in {fit.error.column}, the coefficient of {term} "
            f"is {number(estimate, 3)} (95% interval {number(lower, 3)} to {number(upper, 3)})"
        )
        if np.isfinite(fit.error_rates).all() and not fit.error.rates_vary:
            zeros, ones = map(percent, fit.error_rates)
            answer = f"{zeros} of true 0s and {ones} of true 1s are labelled wrongly. {answer}"
    naive = table["estimate"]["naive"]
    if np.isfinite(naive):
        return f"{answer}; taking the labels as true gives {number(naive, 3)}."
    return f"{answer}."


def _comparison(compared: pd.DataFrame) -> Table:
    columns = {
        heading: compared.loc[name][column]
        for name in compared.index.unique("estimator")
        for heading, column in [(name, "estimate"), (f"{name}_se", "std_error")]
    }
    note = "naive takes every label as true."
    if "likelihood" in columns:
        note += " likelihood is more precise, but only if its model of the errors is right."
    return Table("Beside other estimates", pd.DataFrame(columns), note)


def _knowledge(rate: Rate | None, fit: LabelState) -> str:
    if isinstance(rate, tuple):
        return f"estimated, with {rate[0]:,} of {rate[1]:,} in a validation study"
    if rate is not None:
        return f"known to be {rate:g}"
    source = "with the checked rows" if fit.error.truth else "without validation"
    words = [f"estimated {source}"]
    if fit.error.rates_vary:
        words.append(f"as {fit.designs['rates'].formula}")
    if fit.error.equal:
        words.append("and equal")
    return ", ".join(words)
