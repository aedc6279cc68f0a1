"""Profile-likelihood intervals, on the scale of the parameters that users see.

A term's correlations are searched as partial correlations, which can each take any value from −1
to 1. Those with the effect that is conditioned on first are the correlations themselves.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.intervals import profile_interval
from mismeasure.inference.optimise import Optimum, Point
from mismeasure.inference.progress import with_progress
from mismeasure.models.families.cumulative import Sample
from mismeasure.models.mixed.coordinates import correlation_matrix, term_spans
from mismeasure.models.mixed.model import Role
from mismeasure.models.mixed.search import Estimate, Problem

NEARLY_ONE = 0.9999
MAX_EVALUATIONS = 800  # for one parameter; about 80 are usual


class _TooRugged(Exception):
    """A profile that cannot be followed rules nothing out."""


def profile(sample: Sample, fitted: Estimate, roles: Ints, wanted: Bools, level: float) -> Floats:
    """The limits of the wanted parameters, (2, parameters), and NaN for the others."""
    problem = Problem(sample, fitted.nodes)
    coordinates, units = problem.coordinates, problem.coordinates.outer(problem.start())
    is_deviation, is_correlation = roles == Role.DEVIATION, roles == Role.CORRELATION
    floor = np.select([is_deviation, is_correlation], [0, -1], problem.lower)
    ceiling = np.where(is_correlation, 1, problem.upper)
    # On these bounds the Cholesky factor has no derivative, so the search stays just inside.
    lower = np.select([is_deviation, is_correlation], [1e-3 * units, -NEARLY_ONE], floor)
    upper = np.where(is_correlation, NEARLY_ONE, ceiling)

    is_regular = fitted.covariance.diagonal() > 0
    guesses = np.select([is_deviation, is_correlation], [0.3 * units, 0.3], 0.03)
    steps = np.where(is_regular, np.abs(fitted.covariance.diagonal()) ** 0.5, guesses)
    padding = np.diag(np.where(is_regular, 1e-9, 1) * steps**2)
    information = np.linalg.inv(np.nan_to_num(fitted.covariance) + padding)
    top, limits = Point(fitted.loglik, np.zeros(len(roles))), np.full((2, len(roles)), np.nan)
    for at in with_progress(np.flatnonzero(wanted).tolist(), int(wanted.sum()), "Profiling"):
        recode = partial(_recoded, coordinates.widths, at - coordinates.random.start)
        start = fitted.values.copy()
        start[coordinates.random] = recode(_to_partials, start[coordinates.random])
        optimum = Optimum(
            start.clip(lower, upper), top, is_regular, fitted.convergence, information
        )
        objective = partial(_objective, problem, partial(recode, _from_partials), count())
        try:
            limits[:, at] = profile_interval(
                objective, optimum, at, steps[at], level, lower=lower, upper=upper
            )
        except _TooRugged:
            limits[:, at] = lower[at], upper[at]
    return np.select([limits == lower, limits == upper], [floor, ceiling], limits)


def _objective(
    problem: Problem, spreads: Callable[[Floats], Floats], calls: Iterator[int], values: Floats
) -> Point | None:
    if next(calls) > MAX_EVALUATIONS:
        raise _TooRugged
    coordinates = problem.coordinates

    def factors(part: Floats) -> Floats:
        return coordinates.factors(spreads(part))

    try:
        theta = coordinates.mapped(values, coordinates.inverse, factors)
        jacobian = coordinates.jacobian(values, coordinates.inverse, factors)
    except np.linalg.LinAlgError:
        return None
    point = problem.likelihood(theta)
    return point and Point(point.value, point.gradient @ jacobian)


def _recoded(
    widths: list[int], profiled: int, change: Callable[[Floats], Floats], spreads: Floats
) -> Floats:
    """Change each term's correlations, with an effect of the profiled one put first."""
    recoded = spreads.copy()
    for width, (_, span) in zip(widths, term_spans(widths), strict=True):
        if width > 2:
            pairs, own = np.tril_indices(width, -1), slice(span.start + width, span.stop)
            first = pairs[1][profiled - own.start] if own.start <= profiled < own.stop else 0
            order = np.ix_(*[np.roll(np.arange(width), -first)] * 2)
            matrix = correlation_matrix(spreads[own], width)
            changed = np.tril(change(matrix[order]), -1)
            matrix[order] = changed + changed.T
            recoded[own] = matrix[pairs]
    return recoded


def _to_partials(correlations: Floats) -> Floats:
    root = np.linalg.cholesky(
        NEARLY_ONE * correlations + (1 - NEARLY_ONE) * np.eye(len(correlations))
    )
    return np.asarray(root / np.sqrt(1 - (root**2).cumsum(axis=1) + root**2 + 1e-12))


def _from_partials(partials: Floats) -> Floats:
    below = np.tril(partials, -1)
    root = np.tril(partials) * np.sqrt((1 - below**2).cumprod(axis=1) / (1 - below**2))
    return np.asarray(root @ root.T)
