"""Brant's test that binary logits for Y > 1, Y > 2, ... have the same slopes."""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import expit

from mismeasure.data.arrays import Floats
from mismeasure.inference.algebra import invert_information
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.methods.ordinal.fitting import MAX_PARAMETERS, Solution
from mismeasure.models.error_model import Recording
from mismeasure.models.families.cumulative import Sample
from mismeasure.models.mixed.search import estimate

NAME, NULL = "all columns", "proportional odds"


def brant(solution: Solution) -> tuple[HypothesisTest, tuple[HypothesisTest, ...]]:
    """The test for all columns together, and for each."""
    model, sample = solution.model, solution.sample
    cuts, width = sample.categories - 1, len(model.location.kept)
    is_plain = len(model.names) == cuts + width and model.recording.is_exact
    if not (is_plain and model.link == "logit" and sample.clusters is None):
        reason = "it needs a plain logit model of independent rows"
        return HypothesisTest(NAME, NULL, note=reason), ()
    if cuts < 2 or not 0 < cuts * width <= MAX_PARAMETERS:
        reason = "it needs three categories and a moderate number of covariates"
        return HypothesisTest(NAME, NULL, note=reason), ()
    if (fits := _binary_fits(sample)) is None:
        return HypothesisTest(NAME, NULL, note="one of its binary logits is separated"), ()
    slopes, covariance = fits
    steps = np.diff(np.eye(cuts), axis=0)

    def test(name: str, chosen: Floats) -> HypothesisTest:
        contrasts = np.kron(steps, chosen)
        return HypothesisTest.wald(
            name, NULL, contrasts @ slopes, contrasts @ covariance @ contrasts.T
        )

    each = zip(model.location.names, np.eye(width), strict=True)
    return test(NAME, np.eye(width)), tuple(test(name, row[None]) for name, row in each)


def _binary_fits(sample: Sample) -> tuple[Floats, Floats] | None:
    """The slopes of every logit, one after another, and their joint covariance."""
    cuts, location = sample.categories - 1, sample.columns.location
    columns = replace(sample.columns, trend_scores=np.zeros(1))
    binary = replace(sample, columns=columns, recording=Recording.fixed(np.eye(2)))
    x = np.column_stack([np.ones(len(location)), location - location.mean(axis=0)])
    slopes, chances, maps = [], [], []
    for k in range(cuts):
        fitted = estimate(replace(binary, recorded=(sample.recorded > k).astype(np.intp)), 1)
        if fitted.flat:
            return None
        chance = expit(columns.predictors(fitted.values)[1] - fitted.values[0])
        slopes.append(fitted.values[1:])
        chances.append(chance)
        maps.append(invert_information((x.T * sample.weights * chance * (1 - chance)) @ x)[1:])
    covariance = np.empty((cuts, location.shape[1]) * 2)
    for low, high in combinations_with_replacement(range(cuts), 2):
        shared = (x.T * sample.weights * chances[high] * (1 - chances[low])) @ x
        covariance[low, :, high] = maps[low] @ shared @ maps[high].T
        covariance[high, :, low] = covariance[low, :, high].T
    return np.concatenate(slopes), covariance.reshape(cuts * location.shape[1], -1)
