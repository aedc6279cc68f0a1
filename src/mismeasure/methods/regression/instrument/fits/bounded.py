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
from mismeasure.inference.estimates import Estimates, Parameter, error_rate, unnamed
from mismeasure.inference.intervals import Guarded, Interval, Untested, Wald, critical_value
from mismeasure.methods.regression.instrument.bounds import InstrumentBounds, ReportBounds, possible
from mismeasure.methods.regression.instrument.cells import (
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    RATES,
    CellMeans,
    raw_values,
)
from mismeasure.methods.regression.instrument.checks import unavailable
from mismeasure.methods.regression.instrument.constrained import Correction
from mismeasure.methods.regression.instrument.findings import RATE_WORDS, of_correction, strength
from mismeasure.methods.regression.instrument.frame import InstrumentFrame, instrument_groups
from mismeasure.methods.regression.instrument.linear import Regressions
from mismeasure.methods.regression.instrument.result import InstrumentFit
from mismeasure.methods.regression.instrument.rows import InstrumentRows
from mismeasure.methods.regression.instrument.state import CORRECTED, Approach
from mismeasure.methods.regression.instrument.summary import rates_sentence


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BoundsFit(InstrumentFit):
    """The effect is undetermined. Its interval holds the whole of its bounds."""

    kind = "instrument.bounds"
    has_coefficients = False

    region: ReportBounds | InstrumentBounds
    moment_covariance: Floats
    moment_df: float  # the fewest
    caps: tuple[float, float]

    @property
    def bounds(self) -> tuple[float, float]:
        """The estimated ends of the range that the effect lies in."""
        return possible(self.region.ends, self.is_binary)

    def _own_intervals(self) -> dict[str, Interval]:
        def limits(level: float) -> Floats:
            z = critical_value(level, self.moment_df)
            found = self.region.interval(self.moment_covariance, z)
            return np.array(possible(found, self.is_binary))[:, None]

        return {self.regressor: Untested(limits, 0, self.moment_df)}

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
            for word, cap in zip(RATE_WORDS, self.caps, strict=True)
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

    def _own_intervals(self) -> dict[str, Interval]:
        # As in Fieller's method, nothing is ruled out unless the ratio's denominator is not 0.
        error = self.moment_covariance[1, 1] ** 0.5
        denominator = Wald(self.region.moments[1], error, self.moment_df)
        effect = Guarded(self.estimates.wald(0), denominator.test().pvalue, (-np.inf, np.inf))
        rates = map(self.correction.profile, (FALSE_POSITIVE, FALSE_NEGATIVE))
        return dict(zip(self.names, [effect, *rates], strict=True))

    def _corrected(self) -> list[Approach]:
        assumes = "errors unrelated to y; valid instrument and second report"
        return [Approach(CORRECTED, assumes, *self._effect())]

    def _answer(self) -> str:
        return f"{self._effect_sentence()} {rates_sentence(self.estimates.values[1:])}".strip()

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


def fit_bounds(data: InstrumentFrame) -> BoundsFit:
    data.refuse_modifiers("bounds")
    fits, settings, findings = data.regressions, data.settings, []
    region: ReportBounds | InstrumentBounds
    if data.instrument:
        region = InstrumentBounds.of(fits, settings.caps)
        influence = InstrumentBounds.influence(fits, settings.caps)
    elif settings.endogenous or settings.second_report:
        raise InputError(
            "Nothing bounds the effect of an endogenous regressor without an instrument; name "
            "one with Misclassified(..., instrument=...) or --instrument."
        )
    else:
        region, influence = ReportBounds.of(fits, settings.caps), ReportBounds.influence(fits)
        if not any(region.ends):
            message = (
                "The report and the outcome are uncorrelated, so the bounds are 0 alone. That "
                "rests on the report's being better than chance; go by the interval."
            )
            findings.append(Finding("no_association", message))
    moments = data.rows.estimates(unnamed(len(region.moments)), region.moments, influence)
    shared: dict[str, Any] = {
        "method": "bounds",
        "tests": unavailable("cell", "it needs an instrument and an exogenous regressor"),
        "test_form": "cell",
        "region": region,
        "moment_covariance": moments.covariance,
        "moment_df": moments.df.min(),
        "caps": settings.caps,
    }
    if settings.second_report:
        return _with_second_report(data, settings.second_report, shared)
    unknown = np.full((1, 1), np.nan)
    effect = Estimates.normal([Parameter(data.regressor)], unknown[0], unknown)
    effect = replace(effect, df=moments.df.min(keepdims=True))
    return BoundsFit._of(data, effect, findings, **shared)


def _with_second_report(
    data: InstrumentFrame, name: str, shared: dict[str, Any]
) -> SecondReportFit:
    findings: list[Finding] = []
    codes = instrument_groups(data.frame.used, name, data.rows.weights, findings).codes
    rows = replace(data.rows, v=codes)
    cells = CellMeans.of(rows)
    if not cells.is_informative:
        raise InputError(f"{quoted(name)} says nothing about {quoted(data.regressor)}.")
    correction = Correction.of(cells, rows.is_binary)
    wald, rates = data.regressions.wald, correction.lead.values[RATES]
    by_rates = [cells.row_influence(row, rows) for row in correction.lead.jacobian[RATES]]
    by_effect = wald.influence * (1 - rates.sum()) - wald.estimate * sum(by_rates)
    plain = Regressions(replace(rows, covariates=rows.covariates[:, :0]))
    strengths = (plain.strength(plain.x), plain.strength(plain.y))
    findings += strength(f"second report {quoted(name)}", data.regressor, *strengths)
    parameters = [Parameter(data.regressor), *map(error_rate, RATE_NAMES)]
    values = np.array([wald.estimate * (1 - rates.sum()), *rates])
    return SecondReportFit._of(
        data,
        rows.estimates(parameters, values, np.column_stack([by_effect, *by_rates])),
        findings + of_correction(correction),
        resampler=partial(_second_report_estimates, codes),
        correction=correction,
        second_report=name,
        **shared,
    )


def _second_report_estimates(codes: Ints, rows: InstrumentRows) -> Floats:
    fits, rates = Regressions(rows), raw_values(CellMeans.of(replace(rows, v=codes)))[RATES]
    wald = fits.wald.estimate if fits.is_informative else np.nan
    return np.array([wald * (1 - rates.sum()), *rates])
