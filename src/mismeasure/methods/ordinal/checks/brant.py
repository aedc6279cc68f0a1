"""Brant's test that binary logits for Y > 1, Y > 2, ... have the same slopes."""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import expit

from mismeasure.data.arrays import Floats
from mismeasure.inference.algebra import invert_information
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.methods.ordinal.fitting import MAX_PARAMETERS, FittedRows
from mismeasure.models.error_model import ErrorModel
from mismeasure.models.families.cumulative import CumulativeRows
from mismeasure.models.mixed.search import solve_cumulative

NAME, NULL = "all columns", "proportional odds"


def brant(fitted: FittedRows) -> tuple[HypothesisTest, tuple[HypothesisTest, ...]]:
    """The test for all columns together, and for each."""
    model, rows = fitted.model, fitted.rows
    cuts, width = rows.categories - 1, len(model.columns("location"))
    is_plain = len(model.names) == cuts + width and model.error_model.is_exact
    if not (is_plain and model.link == "logit" and fitted.frame.sampling.is_independent):
        reason = "it needs a plain logit model of independent rows"
        return HypothesisTest(NAME, NULL, note=reason), ()
    if cuts < 2 or not 0 < cuts * width <= MAX_PARAMETERS:
        reason = "it needs three categories and a moderate number of covariates"
        return HypothesisTest(NAME, NULL, note=reason), ()
    if (fits := _binary_fits(rows)) is None:
        return HypothesisTest(NAME, NULL, note="one of its binary logits is separated"), ()
    slopes, covariance = fits
    steps = np.diff(np.eye(cuts), axis=0)

    def test(name: str, chosen: Floats) -> HypothesisTest:
        contrasts = np.kron(steps, chosen)
        spread = contrasts @ covariance @ contrasts.T
        return HypothesisTest.wald(name, NULL, contrasts @ slopes, spread)

    each = zip(model.columns("location"), np.eye(width), strict=True)
    return test(NAME, np.eye(width)), tuple(test(name, row[None]) for name, row in each)


def _binary_fits(rows: CumulativeRows) -> tuple[Floats, Floats] | None:
    """The slopes of every logit, one after another, and their joint covariance."""
    cuts, location = rows.categories - 1, rows.designs.location
    designs = replace(rows.designs, trend_scores=np.zeros(1))
    binary = replace(rows, designs=designs, error_model=ErrorModel.fixed(np.eye(2)))
    x = np.column_stack([np.ones(len(location)), location - location.mean(axis=0)])
    slopes, probabilities, maps = [], [], []
    for k in range(cuts):
        optimum = solve_cumulative(replace(binary, label=(rows.label > k).astype(np.intp)), 1)
        if optimum.flat:
            return None
        probability = expit(designs.predictors(optimum.values)[1] - optimum.values[0])
        slopes.append(optimum.values[1:])
        probabilities.append(probability)
        information = (x.T * rows.weights * probability * (1 - probability)) @ x
        maps.append(invert_information(information)[1:])
    covariance = np.empty((cuts, location.shape[1]) * 2)
    for low, high in combinations_with_replacement(range(cuts), 2):
        shared = (x.T * rows.weights * probabilities[high] * (1 - probabilities[low])) @ x
        covariance[low, :, high] = maps[low] @ shared @ maps[high].T
        covariance[high, :, low] = covariance[low, :, high].T
    return np.concatenate(slopes), covariance.reshape(cuts * location.shape[1], -1)
