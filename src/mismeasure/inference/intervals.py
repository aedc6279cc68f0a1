"""Confidence intervals: Wald, score, percentile, and limits carried through a formula."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import check_fraction
from mismeasure.inference.optimise import Objective, Optimum, maximise, newton_step

PROFILE_STEPS = 12
PROFILE_PRECISION = 1e-5


class ZeroTest(NamedTuple):
    """The test of 0 that an interval inverts."""

    statistic: float
    df: float
    pvalue: float


class Interval(Protocol):
    """One parameter's interval. Its p-value is below α exactly when the 1 − α limits exclude 0."""

    def limits(self, level: float) -> tuple[float, float]: ...

    def test(self) -> ZeroTest: ...


@dataclass(frozen=True)
class Untested:
    """An interval that inverts no test of 0: one column of what `table(level)` gives."""

    table: Callable[[float], Floats]  # (2, parameters)
    index: int
    df: float = np.inf

    def limits(self, level: float) -> tuple[float, float]:
        lower, upper = self.table(level)[:, self.index]
        return lower, upper

    def test(self) -> ZeroTest:
        return ZeroTest(np.nan, self.df, np.nan)


@dataclass(frozen=True)
class Percentile:
    """From resampled estimates. With a finite `df` the tails are as much wider as Student's."""

    draws: Floats
    df: float = np.inf

    def limits(self, level: float) -> tuple[float, float]:
        tail, draws = ndtr(-critical_value(level, self.df)), self._defined
        lower, upper = np.quantile(draws, [tail, 1 - tail]) if len(draws) else (np.nan, np.nan)
        return lower, upper

    def test(self) -> ZeroTest:
        if not len(draws := self._defined):
            return ZeroTest(np.nan, self.df, np.nan)
        tail = min(_quantile_at_zero(np.sort(draws)), _quantile_at_zero(np.sort(-draws)), 0.5)
        return ZeroTest(np.nan, self.df, float(two_sided(ndtri(tail), self.df)))

    @property
    def _defined(self) -> Floats:
        return self.draws[np.isfinite(self.draws)]


def _quantile_at_zero(ordered: Floats) -> float:
    """The highest share whose quantile, interpolated linearly, is at most 0."""
    n_below = int(np.searchsorted(ordered, 0, side="right"))
    if n_below in (0, len(ordered)):
        return n_below / len(ordered)
    below, above = ordered[n_below - 1 : n_below + 1]
    return float(n_below - 1 - below / (above - below)) / (len(ordered) - 1)


def critical_value(level: float, df: float = np.inf) -> float:
    """z such that a standard normal, or Student's t, lies within ±z with probability `level`."""
    check_fraction("level", level)
    return float(ndtri(0.5 + level / 2) if df == np.inf else stdtrit(df, 0.5 + level / 2))


def two_sided(statistic: ArrayLike, df: ArrayLike) -> Floats:
    """The p-value by Student's t, which is the normal's where `df` is infinite."""
    return np.asarray(2 * stdtr(np.asarray(df), -np.abs(statistic)))


def wald_interval(
    estimate: ArrayLike, error: ArrayLike, level: float, df: Floats | float = np.inf
) -> tuple[Floats, Floats]:
    critical = np.where(df == np.inf, critical_value(level), stdtrit(df, 0.5 + level / 2))
    margin = critical * np.asarray(error)
    return np.subtract(estimate, margin), np.add(estimate, margin)


def wilson_interval(count: ArrayLike, total: ArrayLike, level: float) -> tuple[Floats, Floats]:
    """The score interval for a proportion."""
    z, x, n = critical_value(level), np.asarray(count, float), np.asarray(total, float)
    centre, margin = x + z * z / 2, z * np.sqrt(x * (n - x) / n + z * z / 4)
    lower, upper = (centre - margin) / (n + z * z), (centre + margin) / (n + z * z)
    return np.where(x == 0, 0.0, lower), np.where(x == n, 1.0, upper)


def propagated_interval(
    function: Callable[[Floats], Floats], inputs: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """Limits for functions of independent estimates, from the limits of each.

    Each input moves alone to its limits; the falls add in squares, and so do the rises. This keeps
    the asymmetry of score limits (the MOVER method).
    """
    centre, alone = function(inputs), np.eye(len(inputs), dtype=bool)
    moved = [[function(np.where(one, end, inputs)) for one in alone] for end in (lower, upper)]
    changes = np.array(moved) - centre
    fall, rise = changes.min(axis=0).clip(max=0), changes.max(axis=0).clip(min=0)
    return centre - np.linalg.norm(fall, axis=0), centre + np.linalg.norm(rise, axis=0)


def profile_limit(
    drop: Callable[[float], float],
    estimate: float,
    step: float,
    bound: float,
    level: float,
    precision: float = PROFILE_PRECISION,
) -> float:
    """Where `drop`, twice the fall in log-likelihood, first passes z² on the way to `bound`.

    `step` is about one standard error, signed. The result is `bound` if the data never object.
    `precision` is in standard errors.
    """
    from scipy.optimize import brentq

    z = critical_value(level)
    known = {estimate: -z}

    # The root of the drop is nearly linear, so that few evaluations are needed.
    def excess(value: float) -> float:
        if value not in known:
            gap = min(max(drop(value), 0.0) ** 0.5, 10 * z) - z
            known[value] = gap if abs(gap) > precision else 0.0
        return known[value]

    inside = estimate
    for doubling in range(PROFILE_STEPS):
        outside = estimate + 1.05 * z * step * 2**doubling
        outside = min(outside, bound) if step > 0 else max(outside, bound)
        if excess(outside) >= 0:
            return float(brentq(excess, inside, outside, xtol=precision * abs(step)))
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
    solved = [optimum]

    def drop(value: float) -> float:
        nearest = min(solved, key=lambda known: abs(known.theta[index] - value))
        for start in (_along_ridge(nearest, index, value), nearest.theta, optimum.theta):
            with suppress(FloatingPointError):
                best = maximise(
                    objective,
                    start,
                    lower=np.where(is_profiled, value, floor),
                    upper=np.where(is_profiled, value, ceiling),
                    information=information,
                    tolerance=1e-8,
                )
                fall = 2 * (optimum.point.value - best.point.value)
                # A point far outside may lie on another hill, and would mislead the next search.
                if fall < 2 * critical_value(level) ** 2:
                    solved.append(best)
                return fall
        return np.inf

    estimate = float(optimum.theta[index])
    return (
        profile_limit(drop, estimate, -step, floor[index], level),
        profile_limit(drop, estimate, step, ceiling[index], level),
    )


def _along_ridge(known: Optimum, index: int, value: float) -> Floats:
    """Where the other parameters are best, to first order, when one moves to `value`."""
    theta, information = known.theta.copy(), known.point.information
    others = known.free & (np.arange(len(theta)) != index)
    if isinstance(information, np.ndarray) and others.any():
        slopes = newton_step(information[others][:, others], information[others, index])
        theta[others] -= slopes * (value - theta[index])
    return theta
