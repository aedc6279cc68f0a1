"""Poisson events of two classes, all labelled fallibly and some checked as well.

ν[i, j] is the rate of true class i with label j. Everything here is about the first class; the
second is the same problem with the names swapped.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import xlogy

from mismeasure.data.arrays import Floats
from mismeasure.inference.intervals import critical_value
from mismeasure.inference.profile import profile_limit

RATE, ERROR = 0, 1
TINY = 1e-13


@dataclass(frozen=True)
class DoubleSample:
    validation: Floats  # (2 true classes, 2 labels)
    main: Floats  # (2 labels,)
    exposure: tuple[float, float]  # of the validation sample, and of the main one

    @property
    def total(self) -> float:
        return sum(self.exposure)

    def swapped(self) -> Self:
        return type(self)(self.validation[::-1, ::-1], self.main[::-1], self.exposure)

    def cells(self) -> Floats:
        """The maximum-likelihood ν."""
        checked = self.validation.sum(axis=0)
        return np.asarray((checked + self.main) / self.total * self.validation / checked.clip(1))

    def loglik(self, cells: Floats) -> float:
        """Without the terms that hold no parameter."""
        seen = xlogy(self.validation, cells).sum() + xlogy(self.main, cells.sum(axis=0)).sum()
        return float(seen - self.total * cells.sum())

    def covariance(self, cells: Floats) -> Floats:
        """Of `parameters`, by the inverse expected information."""
        (rate_1, rate_2, error_1, error_2), flat = parameters(cells), cells.ravel()
        same_label = np.tile(np.diag(1 / cells.sum(axis=0).clip(1e-300)), (2, 2))
        of_cells = np.diag(flat) - self.exposure[1] / self.total * np.outer(flat, flat) * same_label
        slopes = np.array(
            [
                [1, 1, 0, 0],
                [0, 0, 1, 1],
                [-error_1, 1 - error_1, 0, 0],
                [0, 0, 1 - error_2, -error_2],
            ]
        )
        slopes /= np.array([1, 1, rate_1 or 1, rate_2 or 1])[:, None]
        return np.asarray(slopes @ of_cells @ slopes.T / self.exposure[0])

    def limits(self, which: int, method: str, level: float) -> tuple[float, float]:
        """The score or profile limits of the first class's RATE or ERROR."""
        best, at = self.cells(), 2 * which
        estimate, top = parameters(best)[at], self.loglik(best)

        def statistic(value: float) -> float:
            rate, error = self._held(which, value)
            cells = self._completed(rate, error)
            if method == "profile":
                return 2 * (top - self.loglik(cells))
            return float(self._scores(rate, error)[which] ** 2 * self.covariance(cells)[at, at])

        step, ceiling = (1 / self.exposure[0], np.inf) if which == RATE else (0.01, 1.0)
        if 0 < estimate < ceiling:
            step = np.sqrt(self.covariance(best)[at, at].clip(0))
        z = critical_value(level)
        lower = profile_limit(statistic, estimate, -z * step, 0.0, z * z, precision=1e-7)
        return lower, profile_limit(statistic, estimate, z * step, ceiling, z * z, precision=1e-7)

    def _completed(self, rate: float, error: float) -> Floats:
        """ν with the second class at its best, which solves a quadratic for each label."""
        first, second = rate * np.array([1 - error, error]), self.validation[1]
        b = second + self.main - self.total * first
        root = np.sqrt(b * b + 4 * self.total * second * first)
        return np.array([first, (b + root) / (2 * self.total)])

    def _scores(self, rate: float, error: float) -> tuple[float, float]:
        cells = self._completed(rate, error)
        right, wrong = self.validation[0] / cells[0] + self.main / cells.sum(axis=0) - self.total
        return (1 - error) * right + error * wrong, rate * (wrong - right)

    def _held(self, which: int, value: float) -> tuple[float, float]:
        """The best (rate, error) with one of them held. The likelihood is concave in the other."""
        most = (1 + self.validation[0].sum() + self.main.sum()) / self.total
        if which == ERROR:
            error = min(max(value, TINY), 1 - TINY)
            return _peak(lambda rate: self._scores(rate, error)[RATE], TINY * most, most), error
        rate = max(value, TINY * most)
        return rate, _peak(lambda error: self._scores(rate, error)[ERROR], TINY, 1 - TINY)


def parameters(cells: Floats) -> Floats:
    """Both rates, then both error probabilities; that of a class with no events is 0."""
    rates = cells.sum(axis=1)
    return np.asarray(np.r_[rates, cells[[0, 1], [1, 0]] / np.where(rates > 0, rates, 1)])


def _peak(slope: Callable[[float], float], low: float, high: float) -> float:
    from scipy.optimize import brentq

    if slope(low) <= 0:
        return low
    if slope(high) >= 0:
        return high
    return float(brentq(slope, low, high, xtol=1e-3 * low, rtol=1e-12))
