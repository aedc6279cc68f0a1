"""Confidence intervals: Wald, score, percentile, and limits carried through a formula."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtr, ndtri, stdtr, stdtrit

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import check_fraction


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
class Wald:
    estimate: float
    error: float
    df: float

    def limits(self, level: float) -> tuple[float, float]:
        margin = critical_value(level, self.df) * self.error
        return self.estimate - margin, self.estimate + margin

    @np.errstate(all="ignore")
    def test(self) -> ZeroTest:
        statistic = np.divide(self.estimate, self.error)
        return ZeroTest(statistic, self.df, float(two_sided(statistic, self.df)))


@dataclass(frozen=True)
class Guarded:
    """An interval that holds only if another test rejects, and otherwise extends to `ends`."""

    interval: Interval
    pvalue: float  # of that test; NaN if there is none
    ends: tuple[float, ...] = (0.0,)

    def limits(self, level: float) -> tuple[float, float]:
        held = [*self.interval.limits(level), *(self.ends if self.pvalue >= 1 - level else ())]
        return float(np.min(held)), float(np.max(held))

    def test(self) -> ZeroTest:
        own = self.interval.test()
        return own._replace(pvalue=self.pvalue) if self.pvalue > own.pvalue else own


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


NO_INTERVAL = Untested(lambda level: np.full((2, 1), np.nan), 0)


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


def beta_interval(count: Floats, total: Floats, level: float) -> tuple[Floats, Floats]:
    """Clopper and Pearson's interval for a proportion. The counts need not be whole."""
    tail, rest = ndtr(-critical_value(level)), total - count
    lower, upper = betaincinv(count, rest + 1, tail), betaincinv(count + 1, rest, 1 - tail)
    return np.where(count <= 0, 0.0, lower), np.where(rest <= 0, 1.0, upper)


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
