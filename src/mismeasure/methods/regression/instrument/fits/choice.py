"""The binary-choice model P(y = 1) = F(β₀ + β₁x* + z′β₂), by sieve or by minimum distance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_limit
from mismeasure.data.findings import Finding
from mismeasure.data.formula.design import Design, Unseen
from mismeasure.data.formula.parse import Formula, involves
from mismeasure.data.knowledge import RATE_NAMES
from mismeasure.data.records import Axes
from mismeasure.display.blocks import Block, Table, number, percent
from mismeasure.inference.algebra import invert_information, transformed
from mismeasure.inference.basis import Basis
from mismeasure.inference.estimates import Parameter, error_rate
from mismeasure.inference.identifiability import NO_FINITE_MAXIMUM, no_finite_maximum
from mismeasure.inference.intervals import Interval, Wald
from mismeasure.inference.links import link_code, link_quantile, link_values
from mismeasure.inference.sandwich import Influence
from mismeasure.inference.variance import Solution, variance
from mismeasure.methods.regression.instrument.bounds import possible
from mismeasure.methods.regression.instrument.cells import MEAN_0, MEAN_1
from mismeasure.methods.regression.instrument.checks import (
    ordinary_fit,
    parametric_no_effect_test,
    parametric_tests,
)
from mismeasure.methods.regression.instrument.covariates import Series
from mismeasure.methods.regression.instrument.findings import RATE_WORDS, implausible
from mismeasure.methods.regression.instrument.fits.sieve import Sieve
from mismeasure.methods.regression.instrument.frame import InstrumentFrame
from mismeasure.methods.regression.instrument.kernel.smoothing import Smooth
from mismeasure.methods.regression.instrument.kernel.window import (
    Window,
    describe_ranges,
    local_findings,
)
from mismeasure.methods.regression.instrument.result import InstrumentFit
from mismeasure.methods.regression.instrument.rows import InstrumentRows
from mismeasure.methods.regression.instrument.summary import rates_sentence
from mismeasure.models.family import coefficients

MAX_SIEVE_PARAMETERS = 400
# Local probabilities are kept this far from 0 and 1, where the link is infinite.
CLIP = 0.01


def _truth_designs(designs: Mapping[str, Design], rows: Dataset, unseen: Unseen) -> Floats:
    """(truth, rows, coefficients): the intercept, the truth, the covariates, their products."""
    z, w = (designs[name].matrix(rows, unseen) for name in ("covariates", "modifiers"))
    return np.array([np.hstack([z[:, :1], t * w[:, :1], z[:, 1:], t * w[:, 1:]]) for t in (0, 1)])


@dataclass(frozen=True)
class RateSeries:
    series: Series
    logits: Annotated[Floats, Axes("terms", 2)]

    def _lengths(self) -> dict[str, int]:
        return {"terms": 1 + len(self.series.columns)}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ChoiceFit(InstrumentFit):
    """Its parameters are the coefficients and, from the sieve, the rates averaged over rows."""

    kind = "instrument.choice"

    rate_series: RateSeries | None = None
    setting: str  # the degrees, or the trimmed range, in words
    average_effect: float  # on the probability
    effect_gradient: Annotated[Floats, Axes("coefficients")]
    effect_df: float
    naive_estimates: Annotated[Floats, Axes("coefficients")]
    naive_errors: Annotated[Floats, Axes("coefficients")]

    @property
    def naive(self) -> pd.DataFrame:
        """The same model with the report taken as true."""
        table = {"estimate": self.naive_estimates, "std_error": self.naive_errors}
        return pd.DataFrame(table, self.names[: len(self.naive_errors)]).rename_axis("term")

    def _own_intervals(self) -> dict[str, Interval]:
        return {self.regressor: self._unless_no_effect(self.estimates.wald(1))}

    def _effect(self) -> tuple[float, float, float]:
        gradient = np.pad(self.effect_gradient, (0, len(self.names) - len(self.effect_gradient)))
        error = transformed(self.estimates.determined[1], gradient[None])[0, 0] ** 0.5
        interval = self._unless_no_effect(Wald(self.average_effect, error, self.effect_df))
        return self.average_effect, *possible(interval.limits(0.95), True)

    def _predicted(self, dataset: Dataset, unseen: Unseen) -> Floats:
        designs = _truth_designs(self.designs, dataset, unseen)
        eta = designs @ self.estimates.determined[0][: designs.shape[2]]
        probabilities = link_values(link_code(self.family), eta)[0]
        rates = np.full((len(dataset), 2), np.nan)
        if self.rate_series:
            covariates = designs[0, :, 2 : len(self.designs["covariates"].names) + 1]
            rates = expit(self.rate_series.series.matrix(covariates) @ self.rate_series.logits)
        if_0, if_1 = probabilities
        return np.column_stack([if_1 - if_0, if_0, if_1, rates.round(12)])

    def _lengths(self) -> dict[str, int]:
        n_covariates = len(self.designs["covariates"].names) - 1
        n_coefficients = 1 + n_covariates + len(self.designs["modifiers"].names)
        n_parameters = n_coefficients + (len(RATE_NAMES) if self.rate_series else 0)
        return {
            "covariates": n_covariates,
            "coefficients": n_coefficients,
            "parameters": n_parameters,
        }

    def _answer(self) -> str:
        values = self.estimates.determined[0]
        estimate, naive = values[1], self.naive_estimates[1]
        coefficient = (
            f"The {self.family} coefficient of {self.regressor} is {number(estimate, 3)}, "
            f"against {number(naive, 3)} uncorrected. "
        )
        rates = rates_sentence(values[-2:], ", on average") if self.rate_series else ""
        effect = self._effect_sentence(", averaged over rows,")
        return f"{'' if np.isnan(estimate) else coefficient}{effect} {rates}".strip()

    def _description(self) -> str:
        return f"{self.family}, {self.setting}"

    def _tables(self) -> list[Block]:
        note = "The comparison above is of probabilities, by linear models but for the corrected."
        return [Table(f"The uncorrected {self.family}", self.naive, note)]

    def _assumptions(self) -> list[str]:
        shape = f"Given the truth, the outcome follows the formula's {self.family} model."
        return [*super()._assumptions(), shape]

    def _content(self) -> dict[str, Any]:
        return super()._content() | {"average_effect": self.average_effect, "naive": self.naive}


@dataclass(frozen=True)
class ChoiceModel:
    """What both estimators start from."""

    data: InstrumentFrame
    family: str
    parameters: list[Parameter]
    designs: Floats  # in coordinates in which the columns are orthonormal
    to_coefficients: Floats
    naive: Solution  # in those coordinates

    @classmethod
    def of(cls, data: InstrumentFrame, family: str) -> Self:
        modifiers, matrix = Design.learn(Formula(terms=data.modifiers), data.frame.used)
        data = replace(data, frame=data.frame.with_design("modifiers", modifiers, matrix))
        intercept, *slopes = coefficients(data.design)
        parameters = [intercept, Parameter(data.regressor), *slopes]
        # The formula's products with the regressor, by what they multiply it with.
        terms = {
            tuple(f for f in term if not involves((f,), data.regressor)): term
            for term in data.frame.formula.terms
            if involves(term, data.regressor)
        }
        for own in coefficients(modifiers)[1:]:
            parameters.append(Parameter(f"{data.regressor}:{own.name}", term=terms[own.term or ()]))
        designs = _truth_designs(data.frame.designs, data.frame.used, "raise")
        labelled = np.where(data.rows.x[:, None], designs[1], designs[0])
        change = Basis.of_design(labelled, [p.name for p in parameters]).to_original
        naive = ordinary_fit(data.rows, labelled @ change, family)
        return cls(data, family, parameters, designs @ change, change, naive)

    def fit(
        self, theta: Floats, solution: Solution, findings: list[Finding], **own: Any
    ) -> ChoiceFit:
        rows, change = self.data.rows, self.to_coefficients
        probabilities, _, densities, *_ = link_values(link_code(self.family), self.designs @ theta)
        slopes = np.einsum("tr,trc->tc", densities * rows.weights / rows.total, self.designs)
        tests = parametric_tests(rows, rows.covariates, self.family)
        is_known = not solution.undetermined[: len(theta)].any()
        average = float(rows.mean(probabilities[1] - probabilities[0]))
        naive = variance(self.naive, rows.sampling)
        naive = naive.mapped(self.parameters, change @ naive.values, change)
        fit = ChoiceFit._of(
            self.data,
            solution,
            findings,
            family=self.family,
            tests=tests | {"no_effect": parametric_no_effect_test(rows, self.family)},
            test_form="parametric",
            average_effect=average if is_known else np.nan,
            effect_gradient=np.linalg.solve(change.T, slopes[1] - slopes[0]),
            effect_df=np.inf,
            naive_estimates=naive.values,
            naive_errors=naive.errors,
            **own,
        )
        gradient = fit.effect_gradient @ np.eye(len(theta), len(fit.names))
        return replace(fit, effect_df=float(fit.estimates.df_of(gradient[None])[0]))


def fit_choice(data: InstrumentFrame, method: str, family: str) -> ChoiceFit:
    model = ChoiceModel.of(data, family)
    return _fit_sieve(model) if method == "sieve" else _fit_minimum_distance(model)


def _fit_sieve(model: ChoiceModel) -> ChoiceFit:
    rows, settings = model.data.rows, model.data.settings
    degrees = (settings.rate_degree, settings.prevalence_degree)
    series = [Series.learn(rows, degree) for degree in degrees]
    n_of_rate, n_of_prevalence = (1 + len(each.columns) for each in series)
    size = len(model.parameters) + 2 * n_of_rate + rows.n_values * n_of_prevalence
    check_limit("parameters of the sieve", size, MAX_SIEVE_PARAMETERS, "; lower the degrees")
    rates, prevalence = (each.matrix(rows.covariates) for each in series)
    sieve = Sieve(rows, link_code(model.family), model.designs, rates, prevalence)
    best = sieve.fit(model.naive.values)
    curvature, is_lost = sieve.curvature(best.theta, model.to_coefficients)
    values = np.where(is_lost, np.nan, _sieve_estimates(sieve, model.to_coefficients, best.theta))
    parameters = [*model.parameters, *map(error_rate, RATE_NAMES)]
    findings = best.convergence.findings() + implausible(values[-2:], " on average")
    if is_lost.any():
        lost = [parameter.name for parameter in compress(parameters, is_lost)]
        findings.append(no_finite_maximum(lost, "Lower the degrees, or use method='linear'."))
    findings += [
        Finding("boundary", f"The {word} rate is estimated at 0; go by its upper limit.")
        for word, rate in zip(RATE_WORDS, values[-2:], strict=True)
        if rate == 0
    ]
    convergence = best.convergence
    if convergence.status == NO_FINITE_MAXIMUM and not is_lost.any():
        convergence = replace(convergence, status="converged")  # a probability went to 0 or 1
    return model.fit(
        best.theta[sieve.blocks[0]],
        curvature.solution(
            parameters,
            values=values,
            undetermined=is_lost,
            loglik=best.point.value,
            convergence=convergence,
        ),
        findings,
        method="sieve",
        resampler=partial(_resampled_sieve, sieve, model.to_coefficients, best.theta),
        n_parameters=size,
        setting="rates of degree {} and prevalence of degree {} in the covariates".format(*degrees),
        rate_series=RateSeries(series[0], np.array([best.theta[b] for b in sieve.blocks[1:3]]).T),
    )


def _sieve_estimates(sieve: Sieve, change: Floats, theta: Floats) -> Floats:
    return np.array([*change @ theta[: len(change)], *sieve.mean_rates(theta)[0].round(12)])


def _resampled_sieve(sieve: Sieve, change: Floats, theta: Floats, rows: InstrumentRows) -> Floats:
    sieve = replace(sieve, rows=rows)
    # A logit that has run off must be brought back, or no resample could move it.
    start = np.r_[theta[: len(change)], theta[len(change) :].clip(-5, 5)]
    return _sieve_estimates(sieve, change, sieve.settled(sieve.solve(start).theta))


def _fit_minimum_distance(model: ChoiceModel) -> ChoiceFit:
    data, change = model.data, model.to_coefficients
    window = Window.of(data)
    smooth = window.smoother.smooth(window.bandwidth, data.rows.weights)
    findings = local_findings(window, smooth)
    theta, influence, clipped = _project(model, window, smooth, data.rows)
    if np.isnan(theta).any():
        raise InputError("The covariates are collinear within the trimmed range; widen it.")
    if clipped:
        message = (
            f"{percent(clipped)} of the local probabilities lay outside {CLIP} to {1 - CLIP} and "
            "were moved there, which biases the coefficients; prefer method='sieve'."
        )
        findings.append(Finding("clipped", message))
    ranges = describe_ranges(window.layout.axis_names, window.trim)
    return model.fit(
        theta,
        Solution.of_equation(model.parameters, change @ theta, Influence(influence, change)),
        findings,
        method="minimum_distance",
        resampler=partial(_resampled_projection, model, window),
        setting=f"fitted to the local means{ranges and ' for ' + ranges}",
    )


def _project(
    model: ChoiceModel, window: Window, smooth: Smooth, rows: InstrumentRows
) -> tuple[Floats, Floats, float]:
    """Least squares of F⁻¹(local probability) on the designs, rows' influence, share clipped."""
    link, smoother = link_code(model.family), window.smoother
    local = np.array([smoother.at_rows(smooth, mean) for mean in (MEAN_0, MEAN_1)])
    is_used = window.inside & ~np.isnan(local[0, 0])
    (probabilities, moves), weights = np.nan_to_num(local.swapaxes(0, 1)), rows.weights * is_used
    is_clipped = np.abs(probabilities - 0.5) > 0.5 - CLIP
    targets = link_quantile(link, probabilities.clip(CLIP, 1 - CLIP))
    weighted = model.designs.mT * weights
    inverse = invert_information((weighted @ model.designs).sum(axis=0))
    theta = inverse @ np.einsum("tcr,tr->c", weighted, targets)
    # A row moves the probabilities at its neighbours, so it counts as far as those are used.
    reach = smoother.interpolate(smoother.local_mean(smooth.kernel, is_used * 1.0, rows.weights))
    pulls = (targets - model.designs @ theta) * is_used
    pulls += reach * moves * ~is_clipped / link_values(link, targets)[2]
    influence = np.einsum("tr,trc->rc", pulls, model.designs) @ inverse
    return theta, influence, float(is_clipped.mean(axis=0) @ weights / (weights.sum() or 1))


def _resampled_projection(model: ChoiceModel, window: Window, rows: InstrumentRows) -> Floats:
    smooth = window.smoother.smooth(window.bandwidth, rows.weights)
    return model.to_coefficients @ _project(model, window, smooth, rows)[0]
