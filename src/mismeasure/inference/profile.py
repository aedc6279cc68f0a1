"""Profile-likelihood intervals, and the tests of 0 that they invert."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.inference.intervals import ZeroTest, critical_value, two_sided
from mismeasure.inference.optimise import Objective, Optimum, maximise, newton_step

PROFILE_STEPS = 12
PROFILE_PRECISION = 1e-5
USUAL_LEVEL = 0.95
# Twice the fall in log-likelihood when one parameter is held at a value.
Drop: TypeAlias = Callable[[float], float]


class TooRugged(Exception):
    """A profile that cannot be followed rules nothing out."""


@dataclass(frozen=True, eq=False)
class Profile:
    """The values at which drop / `design_effect` is at most t² on `df`.

    Each limit starts a search of its own, so that no result depends on what was asked before.
    """

    new_search: Callable[[float], Drop]  # given the drop that is sought
    estimate: float
    step: float  # about one standard error
    bounds: tuple[float, float] = (-np.inf, np.inf)
    reported: Callable[[float], float] = float  # turns a limit into what users see
    is_tested: bool = False
    design_effect: float = 1.0
    df: float = np.inf

    def limits(self, level: float) -> tuple[float, float]:
        if np.isnan(self.df):
            return np.nan, np.nan
        lower, upper = self._limit(-1, level), self._limit(1, level)
        if self.is_tested and self.estimate > 0:
            lower = self._agreeing_with_test(lower, level)
        elif self.is_tested:
            upper = self._agreeing_with_test(upper, level)
        return self.reported(lower), self.reported(upper)

    def test(self) -> ZeroTest:
        if np.isnan(self.df):
            return ZeroTest(np.nan, np.nan, np.nan)
        root = np.copysign(np.sqrt(self._drop_at_zero / self.design_effect), self.estimate)
        return ZeroTest(float(root), self.df, float(two_sided(root, self.df)))

    def _sought(self, level: float) -> float:
        return self.design_effect * critical_value(level, self.df) ** 2

    @cached_property
    def _searches(self) -> dict[tuple[int, float], tuple[float, Drop]]:
        return {}

    def _limit(self, side: int, level: float) -> float:
        if (side, level) not in self._searches:
            sought, bound = self._sought(level), self.bounds[1 if side > 0 else 0]
            drop = self.new_search(sought)
            try:
                step = side * self.step * critical_value(level, self.df)
                limit = profile_limit(drop, self.estimate, step, bound, sought)
            except TooRugged:
                limit = bound
            if self.reported(limit) == -side * np.inf:  # it never left the estimate's infinity
                limit = bound
            self._searches[side, level] = limit, drop
        return self._searches[side, level][0]

    @cached_property
    def _drop_at_zero(self) -> float:
        """It goes on from the search for the usual limit, which has found the way there.

        A second hill beyond 0 leaves the sign open, so the drop there counts if it is less. If the
        limit lies beyond 0 all the same, the profile is too rugged to test anything.
        """
        side = -1 if self.estimate > 0 else 1
        limit = self._limit(side, USUAL_LEVEL)
        is_beyond = side * limit > 0
        values = [0.0, limit / 2] if is_beyond and np.isfinite(limit) else [0.0]
        try:
            drop = max(min(map(self._searches[side, USUAL_LEVEL][1], values)), 0.0)
        except TooRugged:
            return 0.0
        return 0.0 if is_beyond and drop > self._sought(USUAL_LEVEL) else drop

    def _agreeing_with_test(self, limit: float, level: float) -> float:
        """The limit nearer 0. A profile with a second hill can pass the level more than once."""
        sought, excludes_zero = self._sought(level), limit * self.estimate > 0
        if self._drop_at_zero <= sought:
            return 0.0 if excludes_zero else limit
        if excludes_zero:
            return limit
        search = self.new_search(sought)

        def drop(value: float) -> float:
            return search(value) if value else self._drop_at_zero

        return profile_limit(drop, self.estimate, -self.estimate, 0.0, sought)


class HeldSearch:
    """The `Drop` of an objective: it maximises the other parameters, within their bounds."""

    def __init__(
        self,
        objective: Objective,
        optimum: Optimum,
        index: int,
        bounds: tuple[Floats, Floats],
        sought: float,
    ) -> None:
        self.objective, self.optimum, self.index = objective, optimum, index
        self.bounds, self.sought = bounds, sought
        self.solved = [optimum]

    @np.errstate(all="ignore")
    def __call__(self, value: float) -> float:
        optimum, index = self.optimum, self.index
        lower, upper = (np.where(np.arange(len(b)) == index, value, b) for b in self.bounds)
        information = optimum.information if isinstance(optimum.information, np.ndarray) else None
        nearest = min(self.solved, key=lambda known: abs(known.theta[index] - value))
        for start in (_along_ridge(nearest, index, value), nearest.theta, optimum.theta):
            with suppress(FloatingPointError):
                best = maximise(
                    self.objective,
                    start,
                    lower=lower,
                    upper=upper,
                    information=information,
                    tolerance=1e-6 * self.sought,
                )
                # What one more Newton step would gain is known without taking it.
                left = best.convergence.distance**2 if best.convergence.converged else 0.0
                drop = 2 * (optimum.point.value - best.point.value) - left
                # A point far outside may lie on another hill, and would mislead the next search.
                if drop < 2 * self.sought:
                    self.solved.append(best)
                return drop
        return np.inf


def profile_limit(
    drop: Drop,
    estimate: float,
    step: float,
    bound: float,
    sought: float,
    precision: float = PROFILE_PRECISION,
) -> float:
    """Where `drop` first passes `sought` on the way to `bound`.

    `step` is a guess of the distance, signed. The result is `bound` if the data never object.
    `precision` is in units of the root of the drop.
    """
    from scipy.optimize import brentq

    z = float(np.sqrt(sought))
    known = {estimate: -z}

    # The root of the drop is nearly linear, so that few evaluations are needed.
    def excess(value: float) -> float:
        if value not in known:
            gap = min(max(drop(value), 0.0) ** 0.5, 10 * z) - z
            known[value] = gap if abs(gap) > precision else 0.0
        return known[value]

    inside = estimate
    for doubling in range(PROFILE_STEPS):
        outside = estimate + 1.05 * step * 2**doubling
        outside = min(outside, bound) if step > 0 else max(outside, bound)
        if excess(outside) >= 0:
            return float(brentq(excess, inside, outside, xtol=precision * abs(step) / z))
        inside = outside
    return bound


def _along_ridge(known: Optimum, index: int, value: float) -> Floats:
    """Where the other parameters are best, to first order, when one moves to `value`."""
    theta, information = known.theta.copy(), known.point.information
    others = known.free & (np.arange(len(theta)) != index)
    if isinstance(information, np.ndarray) and others.any():
        slopes = newton_step(information[others][:, others], information[others, index])
        theta[others] -= slopes * (value - theta[index])
    return theta
