"""The cautious rule's allowance for the model's own uncertainty, worked by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.stats import norm

import mismeasure as mm

REPORTED, WEIGHTS, TOTAL = np.array([19, 12.5, 12, 9.5]), np.array([1, 2, 3, 4]), 100


def true_values(centre):
    """Their means and variances under N(centre, 1), with a rate of 0.2 and an inflation of 3."""
    right, wrong = 0.8 * norm.pdf(REPORTED, centre, 1), 0.2 * norm.pdf(REPORTED, centre, 2)
    p_error, error = wrong / (right + wrong), 0.75 * (REPORTED - centre)
    return REPORTED - p_error * error, 0.75 * p_error + p_error * (1 - p_error) * error**2


def test_two_alternatives_are_averaged_and_their_disagreement_widens_the_limits():
    given = mm.ContaminationModel.given(
        "y ~ 1", coef=[[10]], sigma=[[1]], rate=0.2, inflation=3, family="normal"
    )
    model = replace(given, steps=np.array([[1.0, 0, 0, 0]]))  # the centre may be 9 or 11
    data = pd.DataFrame({"y": REPORTED})
    fit = replace(mm.contamination("y ~ 1", data, "normal", rate=0.2, inflation=3), model=model)
    review = fit.review(weights=WEIGHTS, totals=[TOTAL], budget=1, data=data)

    (low, low_variance), (high, high_variance) = true_values(9), true_values(11)
    scale = WEIGHTS / TOTAL * [0, 1, 1, 1]  # the first record is reviewed
    error = scale @ (REPORTED - (low + high) / 2)
    within = scale**2 @ (low_variance + high_variance) / 2
    between = (scale @ (high - low) / 2) ** 2
    margin = norm.ppf(0.975) * np.sqrt(within + between)
    assert review.rows.tolist() == [0]
    assert_allclose(
        review.remaining.loc["y", ["lower", "after", "upper"]],
        [error - margin, error, error + margin],
    )
