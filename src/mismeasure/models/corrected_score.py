"""The corrected score: given the rates, it needs no model of the noise or of the true value.

With rates a and b, (label − a)/(1 − a − b) has the true value as its mean. A row's score is linear
in the true value, so putting this in its place leaves the estimating equation unbiased.
"""

from dataclasses import dataclass, replace

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.knowledge import share
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.optimise import Convergence
from mismeasure.inference.sandwich import sandwich
from mismeasure.methods.regression.frame import Sample
from mismeasure.models.copies import Blend, bread_of, is_root
from mismeasure.models.families.glm import climb
from mismeasure.models.latent.kernel import IF_0, LINEAR, LOG_SIGMA, glm_rows
from mismeasure.models.latent.solution import Estimate, Likelihood


@dataclass(frozen=True)
class CorrectedScore:
    estimate: Estimate  # all NaN if the equation has no root
    rates: Floats
    unbiased: Floats
    convergence: Convergence


def corrected_score(sample: Sample) -> CorrectedScore:
    """For a sample of which both rates are given, as numbers or as counts."""
    knowledge = [rate for rate in sample.model.error.error_rates if rate is not None]
    rates = np.array([share(rate) for rate in knowledge])
    unbiased = (sample.label - rates[0]) / (1 - rates.sum())
    blend = Blend.of(sample, slice(None), unbiased, sample.weights)
    fit = climb(blend, sample.glm().start())
    to_original = sample.basis.to_original
    bread = to_original @ bread_of(fit)
    covariance, degrees = sandwich(bread, blend.scores(fit.theta), sample)
    for known, slope in zip(knowledge, (unbiased - 1, unbiased), strict=True):
        if isinstance(known, tuple):
            moved = replace(blend, part=unbiased + slope / (1 - rates.sum()))(fit.theta)
            effect = bread @ (moved.gradient - fit.point.gradient)
            rate = (known[0] + 1) / (known[1] + 2)  # so that no count of 0 passes for certainty
            covariance += np.outer(effect, effect) * rate * (1 - rate) / (known[1] + 2)
    estimate = Estimate(to_original @ fit.theta, covariance, degrees)
    hidden = np.full(len(bread), not is_root(fit))
    return CorrectedScore(estimate.without(hidden), rates, unbiased, fit.convergence)


def shape_test(fit: Likelihood) -> HypothesisTest:
    """Whether a linear or Poisson outcome has the shape by which the likelihood sorts the classes.

    Moments that are 0 under the model are averaged over each row's posterior, and freed of what
    estimation explains: for a linear model skewness, kurtosis and unequal variances; for a Poisson
    one, excess variance.
    """
    mixture, theta, sample = fit.mixture, fit.theta, fit.sample
    posterior, is_linear = mixture.posterior(theta), mixture.family == LINEAR
    sigma = float(np.exp(theta[mixture.block(LOG_SIGMA)][0])) if is_linear else 1.0
    beta, moments = sample.basis.to_original @ theta[mixture.block(IF_0)], np.zeros(1)
    for value, chance in enumerate((1 - posterior, posterior)):
        eta = sample.if_true[value] @ beta + sample.offset
        _, slope, curvature = glm_rows(mixture.family, eta, sample.y, sigma)
        e = slope * sigma
        parts = (
            [e**3 - 3 * e, e**4 - 6 * e * e + 3, value * (e * e - 1)]
            if is_linear
            else [(e * e - sample.y) / (1 + curvature)]
        )
        moments = moments + chance * np.array(parts)
    solved = np.setdiff1d(np.flatnonzero(fit.maximum.free), mixture.rate_positions)
    scores = mixture.by_row(theta)[1][solved]
    weighted = scores * sample.weights
    moments -= np.linalg.lstsq(weighted @ scores.T, weighted @ moments.T)[0].T @ scores
    covariance, _ = sandwich(np.eye(len(moments)), moments, sample)
    null = "the residuals are normal with one variance" if is_linear else "the counts are Poisson"
    return HypothesisTest.wald("Shape of the outcome", null, moments @ sample.weights, covariance)
