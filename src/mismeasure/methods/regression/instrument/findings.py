"""The findings of these methods: when to doubt the answer, and what to do."""

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.display.blocks import number, percent
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.methods.regression.instrument.cells import RATES, ROUNDING
from mismeasure.methods.regression.instrument.constrained import Correction

WEAK_F = 10
IMPLAUSIBLE_RATE = 0.5
# Evidence against the assumptions is reported below this p-value.
DOUBT = 0.01
RATE_WORDS = ("false-positive", "false-negative")
_SUSPECTS = (
    "The regressor may be endogenous (see endogenous=True), or the instrument may affect the "
    "outcome or the error rates by itself."
)


def strength(source: str, regressor: str, first_stage: float, reduced_form: float) -> list[Finding]:
    if first_stage < WEAK_F:
        message = (
            f"The {source} says little about {quoted(regressor)} (F = {first_stage:.2g}, below "
            f"{WEAK_F}), so the estimate may be far off; go by the interval and the bounds."
        )
        return [Finding("weak_instrument", message)]
    if reduced_form < WEAK_F:
        message = (
            f"The {source} barely moves the outcome (F = {reduced_form:.2g}, below {WEAK_F}), "
            "so the error rates are poorly determined; do not rely on them."
        )
        return [Finding("weak_rates", message)]
    return []


def implausible(rates: Floats, place: str = "") -> list[Finding]:
    high = [
        f"the {word} rate is {percent(rate)}"
        for word, rate in zip(RATE_WORDS, rates, strict=True)
        if rate > IMPLAUSIBLE_RATE
    ]
    message = f"By this fit {listing(high)}{place}, which is hard to believe. {_SUSPECTS}"
    return [Finding("implausible_rate", message)] if high else []


def impossible(difference: float) -> list[Finding]:
    """For the effect on a two-valued outcome."""
    message = (
        f"An effect of {number(difference, 3)} on a probability is impossible; try family='logit' "
        f"(--family logit). {_SUSPECTS}"
    )
    return [Finding("impossible_effect", message)] if abs(difference) > 1 + ROUNDING else []


def rejected(test: HypothesisTest) -> list[Finding]:
    message = f"The data contradict the assumptions (p = {test.pvalue:.2g}). {_SUSPECTS}"
    return [Finding("assumptions_rejected", message)] if test.pvalue < DOUBT else []


def of_correction(correction: Correction) -> list[Finding]:
    """Whether one set of cells fits the model, and how well."""
    findings = implausible(correction.lead.values[RATES])
    if not correction.admissible:
        negative = [
            f"a {word} rate of {number(rate, 2)}"
            for word, rate in zip(RATE_WORDS, correction.raw.values[RATES], strict=True)
            if rate < 0
        ]
        fault = f"gives {listing(negative) or 'a probability outside 0 to 1'}"
        if correction.raw.discriminant <= 0:
            fault = "has no real solution"
        message = (
            f"The closed form {fault}, as it often does by chance. The estimates are those of the "
            "nearest possible population; `raw` holds the closed form."
        )
        findings.insert(0, Finding("inadmissible", message))
    if np.isnan(correction.lead.values).any():
        message = "The fit is best at an infinite effect, so there is no estimate"
        findings.append(Finding("no_finite_maximum", f"{message}; go by the interval and bounds."))
    df = max(2 * len(correction.cells.counts) - 4 + correction.constraints, 1)
    if correction.cells.robust is None:
        return findings + rejected(HypothesisTest.chi_square("", "", correction.distance, df))
    ratio = correction.distance / correction.design_effects.max() / df
    return findings + rejected(HypothesisTest.f("", "", ratio, (df, correction.df.min())))
