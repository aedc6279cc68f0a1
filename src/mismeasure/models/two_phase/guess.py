"""A logistic guess of each row's true value from all else that is known of it."""

from dataclasses import replace

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.inference.links import LOGIT
from mismeasure.inference.optimise import Point
from mismeasure.methods.regression.frame import Sample
from mismeasure.models.families.glm import Glm, climb
from mismeasure.models.latent.kernel import link_rows
from mismeasure.models.predictors import CHUNK

RIDGE = 0.3


def guess_features(sample: Sample, rows: Ints | slice) -> Floats:
    """All that is known of some rows, (features, rows), behind a row of ones."""
    label, y = sample.label[rows], sample.y[rows]
    features = [
        np.ones(len(label)),
        label,
        *sample.covariates[rows].T,
        *sample.rate_matrix[rows].T[1:],
    ]
    return np.array(features if sample.model.is_outcome else [*features, y, y * label])


def guess_at(sample: Sample, coefficients: Floats) -> Floats:
    guess = np.empty(len(sample.label))
    for start in range(0, len(guess), CHUNK):
        rows = slice(start, start + CHUNK)
        guess[rows] = link_rows(LOGIT, coefficients @ guess_features(sample, rows))[0]
    return guess


def guess_from_checks(sample: Sample) -> tuple[Floats, Floats]:
    """The coefficients of a fit to the checked rows, and each row's guess.

    A checked row gets the guess that it would have if left out, or its residual would be too small.
    """
    rows = sample.checked_rows
    features = guess_features(sample, rows)
    coefficients, left_out = _ridge_logit(features, sample.truth[rows], sample.weights[rows])
    guess = guess_at(sample, coefficients)
    guess[rows] = link_rows(LOGIT, left_out)[0]
    return coefficients, guess


def guess_from_rates(sample: Sample, unbiased: Floats, rates: Floats) -> Floats:
    """The coefficients, by Bayes's rule. `unbiased` has the true value as its mean."""
    features = guess_features(replace(sample, label=0 * sample.label), slice(None))
    coefficients, _ = _ridge_logit(features, unbiased, sample.weights)
    a, b = rates.clip(1e-12)
    evidence = np.log([b / (1 - a), (1 - b) / a])
    coefficients[:2] += evidence[0], evidence[1] - evidence[0]
    return coefficients


def _ridge_logit(features: Floats, target: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The coefficients, and each row's logit one Newton step after leaving it out."""
    centre = features @ weights / weights.sum()
    spread = np.sqrt((features - centre[:, None]) ** 2 @ weights / weights.sum())
    spread[np.ptp(features, axis=1) == 0] = np.inf
    centre[0], spread[0] = 0, 1
    columns = (features - centre[:, None]) / spread[:, None]
    glm = Glm(LOGIT, columns, target, weights, np.zeros(len(target)))

    def penalised(theta: Floats) -> Point:
        point, pull = glm(theta), RIDGE * theta
        information = np.asarray(point.information) + RIDGE * np.eye(len(theta))
        return Point(point.value - float(pull @ theta) / 2, point.gradient - pull, information)

    best = climb(penalised, np.zeros(len(columns)))
    coefficients, (_, slope, curvature) = best.theta / spread, glm.terms(best.theta)
    coefficients[0] -= centre @ coefficients
    variance = (np.linalg.inv(np.asarray(best.information)) @ columns * columns).sum(axis=0)
    variance *= np.minimum(weights, 1)
    return coefficients, best.theta @ columns - variance * slope / (1 - variance * curvature)
