"""A fit with an instrument in words and tables."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import quoted
from mismeasure.display.blocks import Facts, Table, number, percent
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.methods.regression.instrument.checks import OTHER_CAUSES
from mismeasure.methods.regression.instrument.state import InstrumentState
from mismeasure.results.checks import table_of


def effect_sentence(
    fit: InstrumentState, effect: tuple[float, float, float], scope: str = ""
) -> str:
    estimate, lower, upper = effect
    noun = "probability" if fit.is_binary else "mean"
    subject = f"the effect of {fit.regressor} on the {noun} of {fit._outcome()}{scope}"
    size = "cannot be estimated" if np.isnan(estimate) else f"is {number(estimate, 3)}"
    interval = f" (95% interval {number(lower, 3)} to {number(upper, 3)})"
    return (
        f"Allowing for misclassification, {subject} {size}"
        f"{'' if np.isnan(lower + upper) else interval}. Taking {fit.regressor} as "
        f"reported gives {number(fit.approaches[0].estimate, 3)}."
    )


def rates_sentence(rates: Floats, average: str = "") -> str:
    if np.isnan(rates).any():
        return ""
    return (
        f"The report is wrong for {percent(rates[0])} of true 0s and {percent(rates[1])} of true "
        f"1s{average}."
    )


def assumptions(fit: InstrumentState) -> list[str]:
    x, v = quoted(fit.regressor), quoted(fit.instrument)
    return [
        f"Given the true value of {x} and the covariates, neither its report nor {v} says "
        "anything more about the mean outcome: the errors are non-differential, the true "
        "regressor is exogenous and the instrument has no effect of its own.",
        f"The error rates do not depend on {v}, and add up to less than 1.",
    ]


def facts(fit: InstrumentState, description: str) -> Facts:
    found = {"Formula": str(fit.formula), "Method": f"{fit.method}: {description}"} | fit.facts
    if fit.instrument:
        found["Strength"] = (
            f"F = {number(fit.first_stage_f, 3)} for {fit.regressor}, "
            f"{number(fit.reduced_form_f, 3)} for {fit._outcome()}"
        )
    return fit._fit_facts(found)


def comparison_table(fit: InstrumentState, comparison: pd.DataFrame) -> Table:
    return Table(
        f"The effect of {fit.regressor} by each approach",
        comparison,
        "Estimates have 95% intervals; bounds are their two estimated ends. Exogenous: the "
        "true regressor is unrelated to the outcome's noise. Valid instrument: it acts only "
        "through the true regressor, and the error rates do not depend on it.",
    )


def test_table(tests: list[HypothesisTest]) -> Table:
    table = table_of("Tests", tests, "test", f"Misclassification: {OTHER_CAUSES}.")
    return replace(table, frame=table.frame.assign(null=[test.null for test in tests]))
