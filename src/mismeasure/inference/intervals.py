"""Confidence intervals: Wald, Wilson and profile likelihood."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import check_fraction
from mismeasure.inference.optimise import Objective, Optimum, maximise

PROFILE_STEPS = 12
PROFILE_PRECISION = 1e-5


def critical_value(level: float) -> float:
    """z such that a standard normal lies within ±z with probability `level`."""
    check_fraction("level", level)
    return float(ndtri(0.5 + level / 2))


def wald_interval(estimate: ArrayLike, error: ArrayLike, level: float) -> tuple[Floats, Floats]:
    margin = critical_value(level) * np.asarray(error)
    return np.subtract(estimate, margin), np.add(estimate, margin)


def wilson_interval(count: ArrayLike, total: ArrayLike, level: float) -> tuple[Floats, Floats]:
    """The score interval for a proportion."""
    z, x, n = critical_value(level), np.asarray(count, float), np.asarray(total, float)
    centre, margin = x + z * z / 2, z * np.sqrt(x * (n - x) / n + z * z / 4)
    lower, upper = (centre - margin) / (n + z * z), (centre + margin) / (n + z * z)
    return np.where(x == 0, 0.0, lower), np.where(x == n, 1.0, upper)


def profile_limit(
    drop: Callable[[float], float], estimate: float, step: float, bound: float, level: float
) -> float:
    """Where `drop`, twice the fall in log-likelihood, first passes z² on the way to `bound`.

    `step` is about one standard error, signed. The result is `bound` if the data never object.
    """
    from scipy.optimize import brentq

    z = critical_value(level)
    known = {estimate: -z}

    # The root of the drop is nearly linear, so that few evaluations are needed.
    def excess(value: float) -> float:
        if value not in known:
            known[value] = min(max(drop(value), 0.0) ** 0.5, 10 * z) - z
        return known[value]

    inside = estimate
    for doubling in range(PROFILE_STEPS):
        outside = estimate + 1.05 * z * step * 2**doubling
        outside = min(outside, bound) if step > 0 else max(outside, bound)
        if excess(outside) > 0:
            return float(brentq(excess, inside, outside, xtol=PROFILE_PRECISION * abs(step)))
        inside = outside
    return bound


def profile_interval(
    objective: Objective,
    optimum: Optimum,
    index: int,
    step: float,
    level: float,
    *,
    lower: Floats | None = None,
    upper: Floats | None = None,
) -> tuple[float, float]:
    """One parameter's profile-likelihood interval, maximising the others within bounds."""
    floor = np.full(len(optimum.theta), -np.inf) if lower is None else lower
    ceiling = np.full(len(optimum.theta), np.inf) if upper is None else upper
    is_profiled = np.arange(len(optimum.theta)) == index
    information = optimum.information if isinstance(optimum.information, np.ndarray) else None
    solved = [optimum.theta]

    def drop(value: float) -> float:
        nearest = min(solved, key=lambda theta: abs(theta[index] - value))
        try:
            best = maximise(
                objective,
                nearest,
                lower=np.where(is_profiled, value, floor),
                upper=np.where(is_profiled, value, ceiling),
                information=information,
                tolerance=1e-8,
            )
        except FloatingPointError:
            return np.inf
        solved.append(best.theta)
        return 2 * (optimum.point.value - best.point.value)

    estimate = float(optimum.theta[index])
    return (
        profile_limit(drop, estimate, -step, floor[index], level),
        profile_limit(drop, estimate, step, ceiling[index], level),
    )
