"""One parameter under a range of assumed rates of one-step errors."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from mismeasure.data.arguments import real_number
from mismeasure.data.arrays import Floats
from mismeasure.data.errors import check_choice, check_fraction
from mismeasure.methods.ordinal.fitting import Solution
from mismeasure.methods.ordinal.intervals import approximate_limits
from mismeasure.methods.ordinal.knowledge import adjacent_matrix
from mismeasure.models.error_model import Recording
from mismeasure.models.mixed.model import Role
from mismeasure.models.mixed.search import estimate
from mismeasure.results.sensitivity import NO_ANSWER, Sensitivity, sensitivity_analysis

RATES = (0, 0.05, 0.1, 0.15, 0.2)


def sensitivity(
    solution: Solution,
    degrees: Floats,
    term: str | None,
    grid: Mapping[str, ArrayLike],
    threshold: float,
    level: float,
) -> Sensitivity:
    """The assumed rates take the place of all else that is known about errors, checks included."""
    size, is_kept = solution.sample.categories, solution.model.roles != Role.RATE
    model = replace(solution.model, recording=Recording.fixed(np.eye(size)))
    sample = replace(solution.sample, truth=np.full_like(solution.sample.truth, -1))
    term = model.names[min(size, len(model.names)) - 1] if term is None else term
    check_choice("term", term, model.names)
    check_fraction("level", level)
    threshold = real_number("threshold", threshold)
    # Errors make the variance larger, so the nodes that the fit chose may be too few.
    nodes = solution.estimate.nodes
    is_chosen = solution.request.nodes is None and nodes > 1
    at, start = model.names.index(term), solution.estimate.values[is_kept]

    def refit(down: float, up: float) -> tuple[float, float, float]:
        if down + up >= 1:
            return NO_ANSWER
        assumed = replace(sample, recording=Recording.fixed(adjacent_matrix(size, down, up)))
        fitted = estimate(assumed, None if is_chosen else nodes, start)
        is_found = fitted.convergence.converged and not fitted.flat
        if not is_found or sample.columns.meeting(fitted.values).any():
            return NO_ANSWER
        errors = np.sqrt(fitted.covariance.diagonal())
        lower, upper = approximate_limits(model, fitted.values, errors, degrees[is_kept], level)
        return fitted.values[at], lower[at], upper[at]

    return sensitivity_analysis(refit, grid, term, threshold=threshold, level=level)
