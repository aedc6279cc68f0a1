"""The corrected score: given the rates, it needs no model of the noise or of the true value.

A row's shares in the classes are its label's row of the inverse error matrix. Their mean is 1 for
the true class and 0 for the others, so the estimating equation stays unbiased.
"""

from dataclasses import replace

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.columns import indicators
from mismeasure.data.knowledge import share
from mismeasure.inference.sandwich import Influence
from mismeasure.inference.variance import Solution
from mismeasure.models.error_model import ErrorModel
from mismeasure.models.labelled import LabelledFrame
from mismeasure.models.solve import inverse_at, is_root, solve


def unbiased_shares(rows: LabelledFrame) -> tuple[Floats, Floats]:
    """The rates, which must both be given, and each row's shares."""
    rates = np.array([share(rate) for rate in rows.error.error_rates if rate is not None])
    inverse = np.linalg.inv(ErrorModel.binary(()).matrix(rates))
    return rates, inverse.T @ indicators(rows.label.values, 2)


def corrected_score(rows: LabelledFrame) -> Solution:
    """Every parameter is undetermined if the equation has no root."""
    error_model, (rates, shares) = ErrorModel.binary(rows.error.error_rates), unbiased_shares(rows)
    equation, weights = rows.copies(shares), rows.frame.weights
    optimum = solve(equation, weights, rows.equation.start(weights))
    to_original = rows.equation.basis.to_original
    bread, outside = to_original @ inverse_at(optimum), np.zeros(to_original.shape)
    inverse = np.linalg.inv(error_model.matrix(rates))
    for at in np.flatnonzero(error_model.trials):
        # The equation is linear in the shares, so moving them by their slope gives its own.
        slope = -(error_model.basis[..., at] @ inverse).T @ shares
        moved = rows.copies(shares + slope)(optimum.theta, weights)
        assert moved is not None
        effect = bread @ (moved.gradient - optimum.point.gradient)
        trials = error_model.trials[at] + 2
        rate = (error_model.errors[at] + 1) / trials  # so that no count of 0 passes for certainty
        outside += np.outer(effect, effect) * rate * (1 - rate) / trials
    scores, has_root = equation.by_row(optimum.theta)[1], is_root(optimum)
    influence = Influence(scores.T, bread, outside, rows.frame.sampling.is_independent)
    values = to_original @ optimum.theta if has_root else np.full(len(bread), np.nan)
    convergence = optimum.convergence
    return replace(
        Solution.of_equation(rows.family.parameters, values, influence),
        convergence=convergence if has_root else replace(convergence, status="no_solution"),
    )
