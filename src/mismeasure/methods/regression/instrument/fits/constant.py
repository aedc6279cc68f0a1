"""One effect and one pair of rates for all rows: the closed form, and its linear extension."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Dataset
from mismeasure.data.formula.design import Design
from mismeasure.data.formula.parse import Term
from mismeasure.data.knowledge import RATE_NAMES
from mismeasure.display.blocks import Block, Table
from mismeasure.inference.algebra import transformed
from mismeasure.methods.regression.instrument import checks as diagnostics
from mismeasure.methods.regression.instrument import findings as advice
from mismeasure.methods.regression.instrument.cells import (
    EFFECT,
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    MEAN_0,
    MEAN_1,
    QUANTITIES,
    RATES,
    Cells,
    raw_values,
)
from mismeasure.methods.regression.instrument.checks import Diagnostics
from mismeasure.methods.regression.instrument.constrained import Correction
from mismeasure.methods.regression.instrument.covariates import Unseen
from mismeasure.methods.regression.instrument.frame import Problem
from mismeasure.methods.regression.instrument.linear import Regressions
from mismeasure.methods.regression.instrument.result import InstrumentFit, rates_sentence
from mismeasure.methods.regression.instrument.rows import Sample


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConstantFit(InstrumentFit):
    """Its parameters are the intercept, the effect, the covariates' slopes and the two rates."""

    kind = "instrument.constant"

    correction: Correction
    design: Design
    instrument_values: tuple[str, ...]
    shares: Floats  # of reports, at each of those values
    raw_estimates: Floats
    raw_covariance: Floats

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
        false_positive, false_negative = self.estimates[-2:]
        shares = (self.shares - false_positive) / (1 - false_positive - false_negative)
        return pd.Series(shares.clip(0, 1), self.instrument_values, name="prevalence")

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        table = super().tidy(level)
        # Wald's test is void at an effect of 0, where the rates are not identified.
        if self.draws is None and self.diagnostics.no_effect.available:
            pvalue = self.diagnostics.no_effect.pvalue
            table.loc[self.regressor, ["statistic", "pvalue"]] = [np.nan, pvalue]
        return table

    def parameters_of(self, term: Term) -> list[str]:
        return [self.design.names[at] for at in self.design.columns_of(term)]

    def _limits(self, level: float) -> tuple[Floats, Floats]:
        limits = np.column_stack(super()._limits(level))
        limits[1] = self._effect_interval(level)
        limits[-2:] = [self.correction.interval(q, level) for q in (FALSE_POSITIVE, FALSE_NEGATIVE)]
        if not self.design.formula.terms:
            limits[0] = self.correction.interval(MEAN_0, level)
        return limits[:, 0], limits[:, 1]

    def _effect_interval(self, level: float) -> tuple[float, float]:
        limits = self.correction.interval(EFFECT, level)
        return diagnostics.with_zero(limits, self.diagnostics.no_effect, level)

    def _predicted(self, dataset: Dataset, unseen: Unseen) -> Floats:
        values = np.tile(self.correction.lead.values, (len(dataset), 1))
        coefficients = np.delete(self.estimates[:-2], 1)
        values[:, MEAN_0] = self.design.matrix(dataset, unseen) @ coefficients
        values[:, MEAN_1] = values[:, MEAN_0] + values[:, EFFECT]
        return values

    def _answer(self) -> str:
        return f"{self._effect_sentence()} {rates_sentence(self.estimates[-2:])}".strip()

    def _description(self) -> str:
        if self.method == "linear":
            return "constant effect and rates, linear in the covariates"
        return "closed form" if self.admissible else "closed form, constrained"

    def _interval_note(self) -> str:
        profiled = " for the effect and the rates" if self.design.formula.terms else ""
        return (
            f"lower and upper bound a 95% interval, by profile{profiled}. The effect's pvalue is "
            "that of the test of no effect."
        )

    def _tables(self) -> list[Block]:
        if self.admissible or self.discriminant <= 0:
            return []
        note = f"Not admissible: its distance from the model is χ² = {self.distance:.3g}."
        return [Table("The raw closed form", self.raw, note)]

    def _assumptions(self) -> list[str]:
        linear = "The outcome is linear in the covariates; the effect and the rates are constant."
        return super()._assumptions() + [linear] * (self.method == "linear")

    def _content(self) -> dict[str, Any]:
        names = ("raw", "admissible", "discriminant", "distance", "prevalence")
        return super()._content() | {name: getattr(self, name) for name in names}


def fit_moments(problem: Problem) -> ConstantFit:
    cells = Cells.of(problem.sample)
    correction = Correction.of(cells, problem.sample.is_binary)
    tests = Diagnostics(
        "cell",
        diagnostics.cell_tests([cells], True),
        diagnostics.no_effect_test([cells], True),
        diagnostics.overidentification_test([cells], [float(correction.raw.misfit)], True),
    )
    return _named(problem, "moments", correction, np.empty(0), cells.covariance, tests)


def fit_linear(problem: Problem) -> ConstantFit:
    problem.refuse_modifiers("linear")
    sample = problem.sample
    cells, slopes, covariance = problem.regressions.adjusted_cells()
    tests = Diagnostics(
        "parametric",
        diagnostics.parametric_tests(sample, sample.covariates, "linear"),
        diagnostics.no_effect_test([cells], True),
    )
    return _named(problem, "linear", Correction.of(cells, False), slopes, covariance, tests)


def _named(
    problem: Problem,
    method: str,
    correction: Correction,
    slopes: Floats,
    joint: Floats,
    tests: Diagnostics,
) -> ConstantFit:
    """`joint` is the covariance of the cells' means and the covariates' slopes."""
    centre, size = problem.regressions.centre, correction.residuals.size
    pulls = np.linalg.solve(correction.cells.regular_covariance(), correction.residuals)
    constrained = slopes - joint[size:, :size] @ pulls

    def covariance(jacobian: Floats) -> Floats:
        by_means = np.hstack([jacobian, np.zeros((len(jacobian), len(slopes)))])
        rows = _parameters(by_means, np.eye(len(joint))[size:], centre)
        return transformed(joint, rows)

    return ConstantFit.of(
        problem,
        _linear_estimates if method == "linear" else _moment_estimates,
        advice.about(correction),
        method=method,
        names=("Intercept", problem.regressor, *problem.design.names[1:], *RATE_NAMES),
        estimates=_parameters(correction.lead.values, constrained, centre),
        covariance=covariance(correction.lead.jacobian),
        diagnostics=tests,
        correction=correction,
        design=problem.design,
        instrument_values=problem.values,
        shares=problem.sample.reported,
        raw_estimates=_parameters(correction.raw.values, slopes, centre),
        raw_covariance=covariance(correction.raw.jacobian),
    )


def _parameters(quantities: Floats, slopes: Floats, centre: Floats) -> Floats:
    """From the QUANTITIES at the covariates' centre; it is linear, so it serves derivatives too."""
    intercept = quantities[MEAN_0] - centre @ slopes
    return np.array([intercept, quantities[EFFECT], *slopes, *quantities[RATES]])


def _moment_estimates(sample: Sample) -> Floats:
    return _parameters(raw_values(Cells.of(sample)), np.empty(0), np.empty(0))


def _linear_estimates(sample: Sample) -> Floats:
    fits = Regressions(sample)
    if not fits.is_informative:
        return np.full(len(QUANTITIES) - 1 + len(fits.centre), np.nan)
    cells, slopes, _ = fits.adjusted_cells()
    return _parameters(raw_values(cells), slopes, fits.centre)
