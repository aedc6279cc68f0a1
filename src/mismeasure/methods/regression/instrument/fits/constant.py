"""One effect and one pair of rates for all rows: the closed form, and its linear extension."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Dataset
from mismeasure.data.formula.design import INTERCEPT, Design, Unseen
from mismeasure.data.knowledge import RATE_NAMES
from mismeasure.data.records import Axes
from mismeasure.display.blocks import Block, Table
from mismeasure.inference.estimates import Estimates, Parameter, error_rate, unnamed
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.intervals import Interval
from mismeasure.methods.regression.instrument.cells import (
    EFFECT,
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    MEAN_0,
    MEAN_1,
    QUANTITIES,
    RATES,
    CellMeans,
    ClosedForm,
    raw_values,
)
from mismeasure.methods.regression.instrument.checks import (
    cell_tests,
    no_effect_test,
    overidentification_test,
    parametric_tests,
)
from mismeasure.methods.regression.instrument.constrained import Correction
from mismeasure.methods.regression.instrument.findings import of_correction
from mismeasure.methods.regression.instrument.frame import InstrumentFrame
from mismeasure.methods.regression.instrument.linear import Regressions
from mismeasure.methods.regression.instrument.result import InstrumentFit
from mismeasure.methods.regression.instrument.rows import InstrumentRows
from mismeasure.methods.regression.instrument.summary import rates_sentence
from mismeasure.models.family import coefficients


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConstantFit(InstrumentFit):
    """Its parameters are the intercept, the effect, the covariates' slopes and the two rates."""

    kind = "instrument.constant"

    correction: Correction
    instrument_values: Annotated[tuple[str, ...], Axes("values")]
    shares: Annotated[Floats, Axes("values")]  # of reports, at each of those values
    raw_estimates: Annotated[Floats, Axes("parameters")]
    raw_covariance: Annotated[Floats, Axes("parameters", "parameters")]

    @property
    def raw(self) -> pd.DataFrame:
        """The closed form, admissible or not, with its delta-method errors."""
        errors = np.sqrt(self.raw_covariance.diagonal().clip(0))
        table = pd.DataFrame({"estimate": self.raw_estimates, "std_error": errors}, self.names)
        return table.where(np.full(table.shape, self.discriminant > 0)).rename_axis("term")

    @property
    def admissible(self) -> bool:
        return self.correction.admissible

    @property
    def discriminant(self) -> float:
        return float(self.correction.raw.discriminant)

    @property
    def distance(self) -> float:
        """The χ² distance from the sample to the nearest population that the model allows."""
        return self.correction.distance

    @property
    def prevalence(self) -> "pd.Series[float]":
        """The share of true 1s at each value of the instrument."""
        false_positive, false_negative = self.estimates.values[-2:]
        shares = (self.shares - false_positive) / (1 - false_positive - false_negative)
        return pd.Series(shares.clip(0, 1), self.instrument_values, name="prevalence")

    def _own_intervals(self) -> dict[str, Interval]:
        profile = self.correction.profile
        own = {self.regressor: self._unless_no_effect(profile(EFFECT, True))}
        own |= zip(RATE_NAMES, map(profile, (FALSE_POSITIVE, FALSE_NEGATIVE)), strict=True)
        return own if self._design.formula.terms else own | {INTERCEPT: profile(MEAN_0, True)}

    @property
    def _design(self) -> Design:
        return self.designs["covariates"]

    def _predicted(self, dataset: Dataset, unseen: Unseen) -> Floats:
        values = np.tile(self.correction.lead.values, (len(dataset), 1))
        coefficients = np.delete(self.estimates.values[:-2], 1)
        values[:, MEAN_0] = self._design.matrix(dataset, unseen) @ coefficients
        values[:, MEAN_1] = values[:, MEAN_0] + values[:, EFFECT]
        return values

    def _answer(self) -> str:
        return f"{self._effect_sentence()} {rates_sentence(self.estimates.values[-2:])}".strip()

    def _description(self) -> str:
        if self.method == "linear":
            return "constant effect and rates, linear in the covariates"
        return "closed form" if self.admissible else "closed form, constrained"

    def _interval_note(self) -> str:
        profiled = " for the effect and the rates" if self._design.formula.terms else ""
        return (
            f"lower and upper bound a 95% interval, by profile{profiled}. The effect's interval "
            "reaches 0 unless the test of no effect rejects."
        )

    def _tables(self) -> list[Block]:
        if self.admissible or self.discriminant <= 0:
            return []
        note = f"Not admissible: its distance from the model is χ² = {self.distance:.3g}."
        return [Table("The raw closed form", self.raw, note)]

    def _assumptions(self) -> list[str]:
        linear = "The outcome is linear in the covariates; the effect and the rates are constant."
        return super()._assumptions() + ([linear] if self.method == "linear" else [])

    def _content(self) -> dict[str, Any]:
        names = ("raw", "admissible", "discriminant", "distance", "prevalence")
        return super()._content() | {name: getattr(self, name) for name in names}


def fit_moments(data: InstrumentFrame) -> ConstantFit:
    cells = CellMeans.of(data.rows)
    correction = Correction.of(cells, data.rows.is_binary)
    tests = cell_tests([cells]) | {"no_effect": no_effect_test([cells], data.rows.is_clustered)}
    tests["overidentification"] = overidentification_test([correction])
    return _named(data, "moments", correction, np.empty(0), cells.covariance, tests)


def fit_linear(data: InstrumentFrame) -> ConstantFit:
    data.refuse_modifiers("linear")
    rows = data.rows
    cells, slopes, covariance = data.regressions.adjusted_cells()
    tests = parametric_tests(rows, rows.covariates, "linear")
    tests["no_effect"] = no_effect_test([cells], rows.is_clustered)
    return _named(data, "linear", Correction.of(cells, False), slopes, covariance, tests)


def _named(
    data: InstrumentFrame,
    method: str,
    correction: Correction,
    slopes: Floats,
    joint: Floats,
    tests: dict[str, HypothesisTest],
) -> ConstantFit:
    """`joint` is the working covariance of the cells' means and the covariates' slopes."""
    centre, size = data.regressions.centre, correction.residuals.size
    pulls = np.linalg.solve(correction.cells.regular_covariance(), correction.residuals)
    constrained = slopes - joint[size:, :size] @ pulls

    design, names = data.design, unnamed(len(joint))
    means = correction.cells.robust or Estimates.normal(names, np.zeros(len(joint)), joint)
    intercept, *of_slopes = coefficients(design)
    parameters = [intercept, Parameter(data.regressor), *of_slopes, *map(error_rate, RATE_NAMES)]

    def estimates(form: ClosedForm, slopes: Floats) -> Estimates:
        by_means = np.hstack([form.jacobian, np.zeros((len(QUANTITIES), len(slopes)))])
        jacobian = _parameters(by_means, np.eye(len(joint))[size:], centre)
        return means.mapped(parameters, _parameters(form.values, slopes, centre), jacobian)

    raw = estimates(correction.raw, slopes)
    return ConstantFit._of(
        data,
        estimates(correction.lead, constrained),
        of_correction(correction),
        method=method,
        resampler=_linear_estimates if method == "linear" else _moment_estimates,
        tests=tests,
        test_form="parametric" if method == "linear" else "cell",
        correction=correction,
        instrument_values=data.values,
        shares=data.rows.reported,
        raw_estimates=raw.values,
        raw_covariance=raw.covariance,
    )


def _parameters(quantities: Floats, slopes: Floats, centre: Floats) -> Floats:
    """From the QUANTITIES at the covariates' centre; it is linear, so it serves derivatives too."""
    intercept = quantities[MEAN_0] - centre @ slopes
    return np.array([intercept, quantities[EFFECT], *slopes, *quantities[RATES]])


def _moment_estimates(rows: InstrumentRows) -> Floats:
    return _parameters(raw_values(CellMeans.of(rows)), np.empty(0), np.empty(0))


def _linear_estimates(rows: InstrumentRows) -> Floats:
    fits = Regressions(rows)
    if not fits.is_informative:
        return np.full(len(QUANTITIES) - 1 + len(fits.centre), np.nan)
    cells, slopes, _ = fits.adjusted_cells()
    return _parameters(raw_values(cells), slopes, fits.centre)
