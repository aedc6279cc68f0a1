"""A logistic guess of each row's true value from all else that is known of it."""

from dataclasses import replace

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.inference.basis import Basis
from mismeasure.inference.links import LOGIT
from mismeasure.inference.optimise import Point, maximise
from mismeasure.models.families.glm import GlmEquation, glm_rows, link_rows
from mismeasure.models.labelled import LabelledFrame
from mismeasure.models.predictors import CHUNK

RIDGE = 0.3


def guess_features(rows: LabelledFrame, chosen: Ints | slice) -> Floats:
    """All that is known of some rows, (features, rows), behind a row of ones."""
    label, y = rows.label.values[chosen], rows.outcome[chosen]
    features = [np.ones(len(label)), label, *rows.covariates[1][chosen].T]
    if "rates" in rows.frame.matrices:
        features += list(rows.frame.matrices["rates"][chosen].T[1:])
    return np.array(features if rows.is_outcome else [*features, y, y * label])


def guess_at(rows: LabelledFrame, coefficients: Floats) -> Floats:
    """Each row's probability of each class: (2, rows)."""
    guess = np.empty((2, len(rows.truth)))
    for start in range(0, len(rows.truth), CHUNK):
        chunk = slice(start, start + CHUNK)
        guess[:, chunk] = link_rows(LOGIT, coefficients @ guess_features(rows, chunk))[1::-1]
    return guess


def guess_from_checks(rows: LabelledFrame) -> tuple[Floats, Floats]:
    """The coefficients of a fit to the checked rows, and each row's guess.

    A checked row gets the guess that it would have if left out, or its residual would be too small.
    """
    checked = rows.checked_rows
    features, weights = guess_features(rows, checked), rows.frame.weights[checked]
    coefficients, logits, variance = _ridge_logit(features, rows.truth[checked], weights)
    # One Newton step takes out one record, however many the row counts.
    variance *= weights / rows.frame.sampling.counts[checked]
    _, slope, curvature = glm_rows(LOGIT, logits, rows.truth[checked], 1.0)
    left_out = logits - variance * slope / (1 - variance * curvature)
    guess = guess_at(rows, coefficients)
    guess[:, checked] = link_rows(LOGIT, left_out)[1::-1]
    return coefficients, guess


def guess_from_rates(rows: LabelledFrame, unbiased: Floats, rates: Floats) -> Floats:
    """The coefficients, by Bayes's rule. `unbiased` has the true value as its mean."""
    unlabelled = replace(rows, label=replace(rows.label, values=np.zeros(len(unbiased))))
    features = guess_features(unlabelled, slice(None))
    coefficients = _ridge_logit(features, unbiased, rows.frame.weights)[0]
    a, b = rates.clip(1e-12)
    evidence = np.log([b / (1 - a), (1 - b) / a])
    coefficients[:2] += evidence[0], evidence[1] - evidence[0]
    return coefficients


def _ridge_logit(features: Floats, target: Floats, weights: Floats) -> tuple[Floats, ...]:
    """The coefficients, each row's logit, and its variance."""
    centre = features @ weights / weights.sum()
    spread = np.sqrt((features - centre[:, None]) ** 2 @ weights / weights.sum())
    spread[np.ptp(features, axis=1) == 0] = np.inf
    centre[0], spread[0] = 0, 1
    basis = Basis(centre, np.diag(1 / spread))
    equation = GlmEquation(LOGIT, features.T, basis, target, np.zeros(len(target)))

    def penalised(theta: Floats) -> Point:
        point, pull = equation(theta, weights), RIDGE * theta
        information = np.asarray(point.information) + RIDGE * np.eye(len(theta))
        return Point(point.value - float(pull @ theta) / 2, point.gradient - pull, information)

    best = maximise(penalised, np.zeros(len(features)), max_iterations=60)
    columns = (features - centre[:, None]) / spread[:, None]
    variance = (np.linalg.inv(np.asarray(best.information)) @ columns * columns).sum(axis=0)
    return basis.to_original @ best.theta, best.theta @ columns, variance
