"""The binary-choice model P(y = 1) = F(β₀ + β₁x* + z′β₂), by sieve or by minimum distance."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_limit
from mismeasure.data.findings import Finding
from mismeasure.data.formula.design import Design
from mismeasure.data.formula.parse import Formula, Term
from mismeasure.data.knowledge import RATE_NAMES
from mismeasure.display.blocks import Block, Table, number, percent
from mismeasure.inference.algebra import invert_information, transformed
from mismeasure.inference.identifiability import NO_FINITE_MAXIMUM, no_finite_maximum, without
from mismeasure.inference.intervals import wald_interval
from mismeasure.inference.links import link_code, link_quantile, link_values
from mismeasure.methods.regression.instrument import findings as advice
from mismeasure.methods.regression.instrument.cells import MEAN_0, MEAN_1
from mismeasure.methods.regression.instrument.checks import (
    Diagnostics,
    parametric_no_effect_test,
    parametric_tests,
    with_zero,
)
from mismeasure.methods.regression.instrument.covariates import Unseen
from mismeasure.methods.regression.instrument.fits.sieve import Sieve
from mismeasure.methods.regression.instrument.frame import Problem
from mismeasure.methods.regression.instrument.kernel.smoothing import Smooth
from mismeasure.methods.regression.instrument.kernel.window import (
    Window,
    describe_ranges,
    local_findings,
)
from mismeasure.methods.regression.instrument.plain import Plain
from mismeasure.methods.regression.instrument.result import InstrumentFit, rates_sentence
from mismeasure.methods.regression.instrument.rows import Sample
from mismeasure.methods.regression.instrument.series import Series
from mismeasure.models.families.glm import Basis

MAX_SIEVE_PARAMETERS = 400
# Local probabilities are kept this far from 0 and 1, where the link is infinite.
CLIP = 0.01


@dataclass(frozen=True)
class Index:
    """The linear predictor: the intercept, the truth, the covariates, then the truth's products."""

    covariates: Design
    modifiers: Design

    def names(self, regressor: str) -> tuple[str, ...]:
        products = (f"{regressor}:{name}" for name in self.modifiers.names[1:])
        return ("Intercept", regressor, *self.covariates.names[1:], *products)

    def designs(self, dataset: Dataset, unseen: Unseen = "raise") -> Floats:
        """(truth, rows, coefficients)."""
        z, w = (design.matrix(dataset, unseen) for design in (self.covariates, self.modifiers))
        return np.array(
            [np.hstack([z[:, :1], t * w[:, :1], z[:, 1:], t * w[:, 1:]]) for t in (0, 1)]
        )


@dataclass(frozen=True)
class RateSeries:
    series: Series
    logits: Floats  # (terms, 2)

    def _is_consistent(self) -> bool:
        return self.logits.shape == (1 + len(self.series.columns), 2)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ChoiceFit(InstrumentFit):
    """Its parameters are the coefficients and, from the sieve, the rates averaged over rows."""

    kind = "instrument.choice"

    index: Index
    rate_series: RateSeries | None = None
    setting: str  # the degrees, or the trimmed range, in words
    effect_gradient: Floats  # of the average effect, by the coefficients
    average_effect: float  # on the probability
    naive_estimates: Floats
    naive_errors: Floats

    @property
    def naive(self) -> pd.DataFrame:
        """The same model with the report taken as true."""
        table = {"estimate": self.naive_estimates, "std_error": self.naive_errors}
        return pd.DataFrame(table, self.names[: len(self.naive_errors)]).rename_axis("term")

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        table = super().tidy(level)
        if self.draws is None and self.diagnostics.no_effect.pvalue > table["pvalue"].iloc[1]:
            table.loc[self.regressor, "pvalue"] = self.diagnostics.no_effect.pvalue
        return table

    def parameters_of(self, term: Term) -> list[str]:
        covariates, modifiers = self.index.covariates, self.index.modifiers
        if term in covariates.formula.terms:
            return [covariates.names[at] for at in covariates.columns_of(term)]
        columns = modifiers.columns_of(tuple(f for f in term if (f,) not in self.required_terms))
        return [self.names[len(covariates.names) + at] for at in columns]

    def _limits(self, level: float) -> tuple[Floats, Floats]:
        lower, upper = super()._limits(level)
        lower[1], upper[1] = with_zero((lower[1], upper[1]), self.diagnostics.no_effect, level)
        return lower, upper

    def _effect(self) -> tuple[float, float, float]:
        size = len(self.effect_gradient)
        variance = transformed(self.covariance[:size, :size], self.effect_gradient[None])[0, 0]
        level = self._widened(0.95)
        limits = np.clip(wald_interval(self.average_effect, variance**0.5, level), -1, 1).tolist()
        return self.average_effect, *with_zero(limits, self.diagnostics.no_effect, level)

    def _predicted(self, dataset: Dataset, unseen: Unseen) -> Floats:
        designs = self.index.designs(dataset, unseen)
        chances = link_values(link_code(self.family), designs @ self.estimates[: designs.shape[2]])[
            0
        ]
        rates = np.full((len(dataset), 2), np.nan)
        if self.rate_series:
            covariates = designs[0, :, 2 : len(self.index.covariates.names) + 1]
            rates = expit(self.rate_series.series.matrix(covariates) @ self.rate_series.logits)
        return np.column_stack([chances[1] - chances[0], *chances, rates.round(12)])

    def _is_consistent(self) -> bool:
        rates, size = self.rate_series, len(self.index.covariates.names) - 1
        return super()._is_consistent() and (not rates or len(rates.series.centres) == size)

    def _answer(self) -> str:
        estimate, naive = self.estimates[1], self.naive_estimates[1]
        coefficient = (
            f"The {self.family} coefficient of {self.regressor} is {number(estimate, 3)}, "
            f"against {number(naive, 3)} uncorrected. "
        )
        rates = rates_sentence(self.estimates[-2:], ", on average") if self.rate_series else ""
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
class _Model:
    """What both estimators start from."""

    problem: Problem
    family: str
    index: Index
    designs: Floats  # in coordinates in which the columns are orthonormal
    to_coefficients: Floats
    naive: Plain

    @classmethod
    def of(cls, problem: Problem, family: str) -> Self:
        sample = problem.sample
        modifiers, _ = Design.learn(Formula(terms=problem.modifiers), problem.dataset)
        index = Index(problem.design, modifiers)
        designs = index.designs(problem.dataset)
        reported = np.where(sample.x[:, None], designs[1], designs[0])
        change = Basis.whitening(reported, index.names(problem.regressor)).to_original
        naive = Plain.of(sample, reported @ change, family)
        return cls(problem, family, index, designs @ change, change, naive)

    def fit(self, theta: Floats, estimator: Any, findings: list[Finding], **own: Any) -> ChoiceFit:
        sample, change = self.problem.sample, self.to_coefficients
        chances, _, densities, *_ = link_values(link_code(self.family), self.designs @ theta)
        slopes = np.einsum("tr,trc->tc", densities * sample.weights / sample.total, self.designs)
        tests = parametric_tests(sample, sample.covariates, self.family)
        is_known = not np.isnan(own["estimates"][: len(theta)]).any()
        return ChoiceFit.of(
            self.problem,
            estimator,
            findings,
            family=self.family,
            diagnostics=Diagnostics(
                "parametric", tests, parametric_no_effect_test(sample, self.family)
            ),
            index=self.index,
            effect_gradient=np.linalg.solve(change.T, slopes[1] - slopes[0]),
            average_effect=float(sample.mean(chances[1] - chances[0])) if is_known else np.nan,
            naive_estimates=change @ self.naive.coefficients,
            naive_errors=np.sqrt(transformed(self.naive.covariance, change).diagonal()),
            **own,
        )


def fit_choice(problem: Problem, method: str, family: str) -> ChoiceFit:
    model = _Model.of(problem, family)
    return _fit_sieve(model) if method == "sieve" else _fit_minimum_distance(model)


def _fit_sieve(model: _Model) -> ChoiceFit:
    sample, settings = model.problem.sample, model.problem.settings
    degrees = (settings.rate_degree, settings.prevalence_degree)
    series = [Series.learn(sample, degree) for degree in degrees]
    size = (
        np.dot([1 + len(s.columns) for s in series], [2, sample.n_values]) + model.designs.shape[2]
    )
    check_limit("parameters of the sieve", size, MAX_SIEVE_PARAMETERS, "; lower the degrees")
    rates, prevalence = (each.matrix(sample.covariates) for each in series)
    sieve = Sieve(sample, link_code(model.family), model.designs, rates, prevalence)
    best = sieve.fit(model.naive.coefficients)
    covariance, is_lost = sieve.covariance(best.theta, model.to_coefficients)
    estimates = _sieve_estimates(sieve, model.to_coefficients, best.theta)
    estimates, covariance = without(is_lost, estimates, covariance)
    names = (*model.index.names(model.problem.regressor), *RATE_NAMES)
    findings = best.convergence.findings() + advice.implausible(estimates[-2:], " on average")
    if is_lost.any():
        lost = [name for name, mark in zip(names, is_lost, strict=True) if mark]
        findings.append(no_finite_maximum(lost, "Lower the degrees, or use method='linear'."))
    findings += [
        Finding("boundary", f"The {word} rate is estimated at 0; go by its upper limit.")
        for word, rate in zip(advice.RATE_WORDS, estimates[-2:], strict=True)
        if rate == 0
    ]
    convergence = best.convergence
    if convergence.status == NO_FINITE_MAXIMUM and not is_lost.any():
        convergence = replace(convergence, status="converged")  # a probability went to 0 or 1
    return model.fit(
        best.theta[sieve.blocks[0]],
        partial(_resampled_sieve, sieve, model.to_coefficients, best.theta),
        findings,
        method="sieve",
        names=names,
        estimates=estimates,
        covariance=covariance,
        loglik=best.point.value,
        n_parameters=int(size),
        convergence=convergence,
        setting="rates of degree {} and prevalence of degree {} in the covariates".format(*degrees),
        rate_series=RateSeries(series[0], np.array([best.theta[b] for b in sieve.blocks[1:3]]).T),
    )


def _sieve_estimates(sieve: Sieve, change: Floats, theta: Floats) -> Floats:
    return np.array([*change @ theta[: len(change)], *sieve.mean_rates(theta)[0].round(12)])


def _resampled_sieve(sieve: Sieve, change: Floats, theta: Floats, sample: Sample) -> Floats:
    sieve = replace(sieve, sample=sample)
    # A logit that has run off must be brought back, or no resample could move it.
    start = np.r_[theta[: len(change)], theta[len(change) :].clip(-5, 5)]
    return _sieve_estimates(sieve, change, sieve.settled(sieve.climb(start).theta))


def _fit_minimum_distance(model: _Model) -> ChoiceFit:
    problem, change = model.problem, model.to_coefficients
    window = Window.of(problem)
    smooth = window.smoother.smooth(window.bandwidth, problem.sample.weights)
    findings = local_findings(window, smooth)
    theta, influence, clipped = _project(model, window, smooth, problem.sample)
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
        partial(_resampled_projection, model, window),
        findings,
        method="minimum_distance",
        names=model.index.names(problem.regressor),
        estimates=change @ theta,
        covariance=transformed(problem.sample.spread(influence), change),
        setting=f"fitted to the local means{ranges and ' for ' + ranges}",
    )


def _project(
    model: _Model, window: Window, smooth: Smooth, sample: Sample
) -> tuple[Floats, Floats, float]:
    """Least squares of F⁻¹(local probability) on the designs, rows' influence, share clipped."""
    link, smoother = link_code(model.family), window.smoother
    local = np.array([smoother.at_rows(smooth, mean) for mean in (MEAN_0, MEAN_1)])
    is_used = window.inside & ~np.isnan(local[0, 0])
    (chances, moves), weights = np.nan_to_num(local.swapaxes(0, 1)), sample.weights * is_used
    is_clipped = np.abs(chances - 0.5) > 0.5 - CLIP
    targets = link_quantile(link, chances.clip(CLIP, 1 - CLIP))
    weighted = model.designs.mT * weights
    inverse = invert_information((weighted @ model.designs).sum(axis=0))
    theta = inverse @ np.einsum("tcr,tr->c", weighted, targets)
    # A row moves the probabilities at its neighbours, so it counts as far as those are used.
    reach = smoother.interpolate(smoother.local_mean(smooth.kernel, is_used * 1.0, sample.weights))
    pulls = (targets - model.designs @ theta) * is_used
    pulls += reach * moves * ~is_clipped / link_values(link, targets)[2]
    influence = np.einsum("tr,trc->rc", pulls, model.designs) @ inverse
    return theta, influence, float(is_clipped.mean(axis=0) @ weights / (weights.sum() or 1))


def _resampled_projection(model: _Model, window: Window, sample: Sample) -> Floats:
    smooth = window.smoother.smooth(window.bandwidth, sample.weights)
    return model.to_coefficients @ _project(model, window, smooth, sample)[0]
