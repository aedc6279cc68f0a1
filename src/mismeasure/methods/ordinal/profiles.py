"""Profile-likelihood intervals, on the scale of the parameters that users see."""

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.intervals import profile_interval
from mismeasure.inference.optimise import Optimum, Point
from mismeasure.inference.progress import with_progress
from mismeasure.methods.ordinal.estimation import Estimate, Problem
from mismeasure.methods.ordinal.model import Role
from mismeasure.methods.ordinal.sample import Sample

NEARLY_ONE = 0.9999


def profile(sample: Sample, fitted: Estimate, roles: Ints, wanted: Bools, level: float) -> Floats:
    """The limits of the wanted parameters, (2, parameters), and NaN for the others."""
    problem = Problem(sample, fitted.nodes)
    coordinates, units = problem.coordinates, problem.coordinates.outer(problem.start(None))
    is_deviation, is_correlation = roles == Role.DEVIATION, roles == Role.CORRELATION
    floor = np.select([is_deviation, is_correlation], [0, -1], problem.lower)
    ceiling = np.where(is_correlation, 1, problem.upper)
    # On these bounds the Cholesky factor has no derivative, so the search stays just inside.
    lower = np.select([is_deviation, is_correlation], [1e-3 * units, -NEARLY_ONE], floor)
    upper = np.where(is_correlation, NEARLY_ONE, ceiling)

    def objective(values: Floats) -> Point | None:
        try:
            theta, jacobian = coordinates.inner(values), coordinates.inner_jacobian(values)
        except np.linalg.LinAlgError:
            return None
        point = problem.likelihood(theta)
        return point and Point(point.value, point.gradient @ jacobian)

    is_regular = fitted.covariance.diagonal() > 0
    guesses = np.select([is_deviation, is_correlation], [0.3 * units, 0.3], 0.03)
    steps = np.where(is_regular, np.abs(fitted.covariance.diagonal()) ** 0.5, guesses)
    covariance = np.nan_to_num(fitted.covariance) + np.diag(
        np.where(is_regular, 1e-9, 1) * steps**2
    )
    start = fitted.values.clip(lower, upper)
    # A singular matrix of three or more effects must be entered from inside.
    start[is_correlation & fitted.on_bound] *= NEARLY_ONE
    top = Point(fitted.loglik, np.zeros(len(start)))
    optimum = Optimum(start, top, is_regular, fitted.convergence, np.linalg.inv(covariance))
    limits = np.full((2, len(start)), np.nan)
    for at in with_progress(np.flatnonzero(wanted).tolist(), int(wanted.sum()), "Profiling"):
        limits[:, at] = profile_interval(
            objective, optimum, at, steps[at], level, lower=lower, upper=upper
        )
    return np.select([limits == lower, limits == upper], [floor, ceiling], limits)
