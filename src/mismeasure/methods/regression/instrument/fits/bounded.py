"""Fits that give bounds: without an instrument, or for an endogenous regressor."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.errors import InputError, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.knowledge import RATE_NAMES
from mismeasure.display.blocks import number
from mismeasure.methods.regression.instrument import checks as diagnostics
from mismeasure.methods.regression.instrument import findings as advice
from mismeasure.methods.regression.instrument.bounds import InstrumentBounds, ReportBounds
from mismeasure.methods.regression.instrument.cells import (
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    RATES,
    Cells,
    raw_values,
)
from mismeasure.methods.regression.instrument.checks import Diagnostics
from mismeasure.methods.regression.instrument.comparison import CORRECTED, Approach, possible
from mismeasure.methods.regression.instrument.constrained import Correction
from mismeasure.methods.regression.instrument.frame import Problem, instrument_groups
from mismeasure.methods.regression.instrument.linear import Regressions
from mismeasure.methods.regression.instrument.result import InstrumentFit, rates_sentence
from mismeasure.methods.regression.instrument.rows import Sample


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BoundsFit(InstrumentFit):
    """The effect is undetermined. Its interval holds the whole of its bounds."""

    kind = "instrument.bounds"

    region: ReportBounds | InstrumentBounds
    moment_covariance: Floats
    caps: tuple[float, float]

    @property
    def bounds(self) -> tuple[float, float]:
        """The estimated ends of the range that the effect lies in."""
        return possible(self.region.ends, self.is_binary)

    def _limits(self, level: float) -> tuple[Floats, Floats]:
        lower, upper = possible(self.region.interval(self.moment_covariance, level), self.is_binary)
        return np.array([lower]), np.array([upper])

    def _corrected(self) -> list[Approach]:
        return []

    def _answer(self) -> str:
        low, high, lower, upper = (number(end, 3) for end in (*self.bounds, *self._effect()[1:]))
        remedy = "A second report of it (second_report) would give an estimate."
        if not self.instrument:
            remedy = "A second report or an instrument would give an estimate."
        return (
            f"The effect of {self.regressor} on {self._outcome()} lies between {low} and {high}; "
            f"with sampling error, between {lower} and {upper} (95%). {remedy}"
        )

    def _description(self) -> str:
        return "for an endogenous regressor" if self.instrument else "without an instrument"

    def _interval_note(self) -> str:
        return "lower and upper hold the bounds with at least 95% confidence."

    def _assumptions(self) -> list[str]:
        x = quoted(self.regressor)
        assumed = f"The errors in {x} are non-differential, and its true value is exogenous."
        if self.instrument:
            assumed = (
                f"{quoted(self.instrument)} is unrelated to the outcome's noise and to the errors "
                f"in {x}. The true value of {x} may be endogenous."
            )
        capped = [
            f"The {word} rate is at most {cap:g}."
            for word, cap in zip(advice.RATE_WORDS, self.caps, strict=True)
            if cap < 1
        ]
        constant = "The effect and the rates are constant, and the rates add up to less than 1."
        return [assumed, constant, *capped]

    def _content(self) -> dict[str, Any]:
        return super()._content() | {"bounds": self.bounds}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SecondReportFit(BoundsFit):
    """The instrument's Wald ratio, times the 1 − η₀ − η₁ that a second report shows."""

    kind = "instrument.second_report"

    correction: Correction  # with the second report as the instrument
    second_report: str

    def _limits(self, level: float) -> tuple[Floats, Floats]:
        limits = np.column_stack(InstrumentFit._limits(self, level))
        if np.isinf(self.region.interval(self.moment_covariance, level)).any():
            limits[0] = -np.inf, np.inf
        limits[1:] = [self.correction.interval(q, level) for q in (FALSE_POSITIVE, FALSE_NEGATIVE)]
        return limits[:, 0], limits[:, 1]

    def _corrected(self) -> list[Approach]:
        assumes = "errors unrelated to y; valid instrument and second report"
        return [Approach(CORRECTED, assumes, *self._effect())]

    def _answer(self) -> str:
        return f"{self._effect_sentence()} {rates_sentence(self.estimates[1:])}".strip()

    def _description(self) -> str:
        return f"for an endogenous regressor, closed by the second report {self.second_report}"

    def _interval_note(self) -> str:
        return "lower and upper bound a 95% interval, by profile for the rates."

    def _assumptions(self) -> list[str]:
        independent = (
            f"Given the truth, the errors in {quoted(self.regressor)} and in "
            f"{quoted(self.second_report)} are unrelated to each other and to the outcome."
        )
        return [*super()._assumptions(), independent]


def fit_bounds(problem: Problem) -> BoundsFit:
    problem.refuse_modifiers("bounds")
    fits, settings = problem.regressions, problem.settings
    reason = "it needs an instrument and an exogenous regressor"
    shared: dict[str, Any] = {
        "method": "bounds",
        "diagnostics": Diagnostics("cell", diagnostics.unavailable("cell", reason)),
        "caps": settings.caps,
    }
    findings = []
    if problem.instrument:
        shared["region"] = InstrumentBounds.of(fits, settings.caps)
        shared["moment_covariance"] = InstrumentBounds.covariance(fits, settings.caps)
    elif settings.endogenous or settings.second_report:
        raise InputError(
            "Nothing bounds the effect of an endogenous regressor without an instrument; name "
            "one with Misclassified(..., instrument=...) or --instrument."
        )
    else:
        shared["region"] = ReportBounds.of(fits, settings.caps)
        shared["moment_covariance"] = ReportBounds.covariance(fits)
        if not any(shared["region"].ends):
            message = (
                "The report and the outcome are uncorrelated, so the bounds are 0 alone. That "
                "rests on the report's being better than chance; go by the interval."
            )
            findings.append(Finding("no_association", message))
    if settings.second_report:
        return _with_second_report(problem, settings.second_report, shared)
    unknown = np.full((1, 1), np.nan)
    names = (problem.regressor,)
    return BoundsFit.of(
        problem, None, findings, names=names, estimates=unknown[0], covariance=unknown, **shared
    )


def _with_second_report(problem: Problem, name: str, shared: dict[str, Any]) -> SecondReportFit:
    findings: list[Finding] = []
    codes = instrument_groups(problem.dataset, name, problem.sample.weights, findings).codes
    sample = replace(problem.sample, v=codes)
    cells = Cells.of(sample)
    if not cells.is_informative:
        raise InputError(f"{quoted(name)} says nothing about {quoted(problem.regressor)}.")
    correction = Correction.of(cells, sample.is_binary)
    wald, rates = problem.regressions.wald, correction.lead.values[RATES]
    by_rates = [cells.row_influence(row, sample) for row in correction.lead.jacobian[RATES]]
    by_effect = wald.influence * (1 - rates.sum()) - wald.estimate * sum(by_rates)
    plain = Regressions(replace(sample, covariates=sample.covariates[:, :0]))
    strengths = (plain.strength(plain.x), plain.strength(plain.y))
    findings += advice.strength(f"second report {quoted(name)}", problem.regressor, *strengths)
    return SecondReportFit.of(
        problem,
        partial(_second_report_estimates, codes),
        findings + advice.about(correction),
        names=(problem.regressor, *RATE_NAMES),
        estimates=np.array([wald.estimate * (1 - rates.sum()), *rates]),
        covariance=sample.spread(np.column_stack([by_effect, *by_rates])),
        correction=correction,
        second_report=name,
        **shared,
    )


def _second_report_estimates(codes: Ints, sample: Sample) -> Floats:
    fits, rates = Regressions(sample), raw_values(Cells.of(replace(sample, v=codes)))[RATES]
    wald = fits.wald.estimate if fits.is_informative else np.nan
    return np.array([wald * (1 - rates.sum()), *rates])
