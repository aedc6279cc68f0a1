"""One parameter under a range of assumed rates of one-step errors."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from mismeasure.data.errors import check_choice
from mismeasure.inference.variance import variance
from mismeasure.methods.ordinal.fitting import FittedRows
from mismeasure.methods.ordinal.intervals import degrees_of_freedom, usual_limits
from mismeasure.models.error_model import ErrorModel
from mismeasure.models.mixed.search import solve_cumulative
from mismeasure.results.sensitivity import NO_ANSWER, Sensitivity, sensitivity_analysis

RATES = (0, 0.05, 0.1, 0.15, 0.2)


def under_assumed_rates(
    fitted: FittedRows,
    term: str | None,
    grid: Mapping[str, ArrayLike],
    threshold: float,
    level: float,
) -> Sensitivity:
    """The assumed rates take the place of all else that is known about errors, checks included."""
    size = fitted.rows.categories
    model = replace(fitted.model, error_model=ErrorModel.fixed(np.eye(size)))
    rows = replace(fitted.rows, truth=np.full_like(fitted.rows.truth, -1))
    term = model.names[min(size, len(model.names)) - 1] if term is None else term
    check_choice("term", term, model.names)
    # Errors make the variance larger, so the nodes that the fit chose may be too few.
    is_chosen = fitted.options.nodes is None and fitted.optimum.nodes > 1
    nodes = None if is_chosen else fitted.optimum.nodes
    at, start = model.names.index(term), fitted.optimum.values[: len(model.names)]
    df = degrees_of_freedom(model, rows)

    def refit(down: float, up: float) -> tuple[float, float, float]:
        if down + up >= 1:
            return NO_ANSWER
        assumed = replace(rows, error_model=ErrorModel.adjacent(size, down, up))
        optimum = solve_cumulative(assumed, nodes, start)
        is_found = optimum.convergence.converged and not optimum.flat
        if not is_found or rows.designs.meeting(optimum.values).any():
            return NO_ANSWER
        solution = optimum.solution(model.parameters, fitted.places, model_df=df)
        lower, upper = usual_limits(model, variance(solution, fitted.frame.sampling), level)
        return optimum.values[at], lower[at], upper[at]

    return sensitivity_analysis(refit, grid, term, threshold, level)
