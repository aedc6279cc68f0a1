"""Tests of a latent-class likelihood: of errors at all, of constant rates, and of shape."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from mismeasure.data.formula.design import INTERCEPT
from mismeasure.data.formula.parse import Formula
from mismeasure.inference.algebra import invert_information
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.sandwich import Influence, sandwich
from mismeasure.inference.variance import Solution, variance
from mismeasure.methods.regression.fitting import learn, maximise_likelihood
from mismeasure.methods.regression.options import RegressionOptions
from mismeasure.models.families.glm import LINEAR, glm_rows
from mismeasure.models.labelled import LabelledFrame
from mismeasure.models.latent.identification import identify
from mismeasure.models.latent.kernel import IF_0, LOG_SIGMA
from mismeasure.models.latent.optimum import LatentOptimum
from mismeasure.models.latent.starts import plain_fit


def no_error_test(fit: LatentOptimum, is_robust: bool) -> HypothesisTest:
    """The likelihood ratio. The null is on the boundary, so its law is a mixture of χ²."""
    name, null, likelihood = "No misclassification", "the error rates are 0", fit.likelihood
    free = likelihood.unknown_rates
    if not free or any(likelihood.varies) or any(likelihood.knowledge):
        return HypothesisTest(name, null, note="it is for constant rates that have no validation")
    if fit.everywhere.count or is_robust:
        return HypothesisTest(name, null, note="it needs identified rates and independent rows")
    plain = plain_fit(likelihood)
    at_null = likelihood(plain)
    if at_null is None:
        return HypothesisTest(name, null, np.inf, len(free), 0.0)
    statistic = 2 * (fit.supremum - at_null.value)
    if statistic < 1e-7:
        return HypothesisTest(name, null, 0.0, len(free), 1.0)
    pvalue = chdtrc(1, statistic) / 2
    if len(free) == 2:
        covariance = invert_information(likelihood.expected_information(plain))[free][:, free]
        correlation = covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
        weight = 0.25 + np.arcsin(np.nan_to_num(correlation, nan=1).clip(-1, 1)) / (2 * np.pi)
        pvalue += weight * chdtrc(2, statistic)
    return HypothesisTest(name, null, statistic, len(free), float(pvalue))


def differential_test(
    rows: LabelledFrame, options: RegressionOptions, nested: Solution, rank: int
) -> HypothesisTest:
    """That the rates do not depend on the outcome or, if the label is the outcome, on x."""
    formula, error, sampling = rows.frame.formula, rows.error, rows.frame.sampling
    terms = formula.terms if rows.is_outcome else (formula.responses,)
    what = "the covariates" if rows.is_outcome else formula.response_columns[0]
    name, null = "Constant rates", f"the error rates are unrelated to {what}"
    if not error.truth or error.rates_vary or any(error.error_rates):
        return HypothesisTest(name, null, note="it needs checked rows and constant, free rates")
    if not terms or None not in error.error_rates:
        return HypothesisTest(name, null, note="there is nothing for the rates to depend on")
    varying = replace(options, error=replace(error, rates=str(Formula(terms=terms))))
    found, wider = maximise_likelihood(learn(rows.frame, varying), options.settings.covariance)
    estimates = variance(wider, sampling, options.settings.covariance == "robust")
    if estimates.is_sandwich:
        slopes = [n for n in estimates.names if n.startswith("logit_f") and INTERCEPT not in n]
        return estimates.test_of(slopes, name, null)
    df = identify(found, rows.frame).rank - rank
    return HypothesisTest.likelihood_ratio(name, null, wider.loglik, nested.loglik, df)


def shape_test(found: LatentOptimum, rows: LabelledFrame) -> HypothesisTest:
    """Whether a linear or Poisson outcome has the shape by which the likelihood sorts the classes.

    Moments that are 0 under the model are averaged over each row's posterior, and freed of what
    estimation explains: for a linear model skewness, kurtosis and unequal variances; for a Poisson
    one, excess variance.
    """
    likelihood = found.likelihood
    theta = found.optimum.theta
    y = rows.outcome
    weights = rows.frame.weights
    posterior, is_linear = likelihood.posterior(theta), likelihood.family == LINEAR
    sigma = float(np.exp(theta[likelihood.block(LOG_SIGMA)][0])) if is_linear else 1.0
    beta, moments = rows.equation.basis.to_original @ theta[likelihood.block(IF_0)], np.zeros(1)
    for value, probability in enumerate((1 - posterior, posterior)):
        eta = rows.if_true[value] @ beta + rows.frame.offset
        _, slope, curvature = glm_rows(likelihood.family, eta, y, sigma)
        e = slope * sigma
        squares = e * e
        if is_linear:
            parts = [e * (squares - 3), squares * (squares - 6) + 3, value * (squares - 1)]
        else:
            parts = [(squares - y) / (1 + curvature)]
        moments = moments + probability * np.array(parts)
    solved = np.setdiff1d(np.flatnonzero(found.free), likelihood.rate_positions)
    scores = likelihood.by_row(theta)[1][solved]
    weighted = scores * weights
    moments -= np.linalg.lstsq(weighted @ scores.T, weighted @ moments.T)[0].T @ scores
    spread = sandwich(Influence(moments.T), rows.frame.sampling)
    null = "the residuals are normal with one variance" if is_linear else "the counts are Poisson"
    name, totals = "Shape of the outcome", moments @ weights
    return HypothesisTest.hotelling(name, null, totals, spread.covariance, spread.df)
