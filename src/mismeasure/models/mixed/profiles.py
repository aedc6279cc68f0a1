"""Profile-likelihood intervals, on the scale of the parameters that users see.

A term's correlations are searched as partial correlations, which can each take any value from −1
to 1. Those with the effect that is conditioned on first are the correlations themselves.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from mismeasure.data.arrays import Bools, Floats
from mismeasure.inference.estimates import Role
from mismeasure.inference.optimise import Optimum, Point
from mismeasure.inference.profile import HeldSearch, Profile, TooRugged
from mismeasure.models.families.cumulative import CumulativeRows
from mismeasure.models.mixed.coordinates import Coordinates, correlation_matrix, term_spans
from mismeasure.models.mixed.likelihood import CumulativeLikelihood
from mismeasure.models.mixed.search import CumulativeOptimum, CumulativeSearch

NEARLY_ONE = 0.9999
MAX_EVALUATIONS = 600  # for one limit; about 40 are usual


@dataclass(frozen=True)
class Profiler:
    rows: CumulativeRows
    fitted: CumulativeOptimum
    roles: NDArray[np.str_]

    def __call__(self, index: int, error: float) -> Profile:
        (lower, upper), widest = self._bounds
        coordinates = self._search.coordinates
        recode = partial(_recoded, coordinates.widths, index - coordinates.random.start)
        start = self.fitted.values.copy()
        start[coordinates.random] = recode(_to_partials, start[coordinates.random])
        start = start.clip(lower, upper)
        ends = lower[index], upper[index]
        reported = partial(_widened, dict(zip(ends, widest[:, index], strict=True)))
        search = partial(self._held_search, index, start, partial(recode, _from_partials))
        step = error if error > 0 else self._steps[index]
        return Profile(search, start[index], step, ends, reported)

    def _held_search(
        self, index: int, start: Floats, spreads: Callable[[Floats], Floats], sought: float
    ) -> HeldSearch:
        covariance, (lower, upper) = self.fitted.covariance, self._bounds[0]
        is_regular = covariance.diagonal() > 0
        padding = np.diag(np.where(is_regular, 1e-9, 1) * self._steps**2)
        information = np.linalg.inv(np.nan_to_num(covariance) + padding).astype(np.float64)
        top = Point(self.fitted.loglik, np.zeros(len(start)))
        optimum = Optimum(start, top, is_regular, self.fitted.convergence, information)
        # A likelihood remembers its last mode, so each search has its own.
        likelihood = copy(self._search.likelihood)
        objective = _InUsersUnits(likelihood, self._search.coordinates, spreads)
        return HeldSearch(objective, optimum, index, (lower, upper), sought)

    @cached_property
    def _search(self) -> CumulativeSearch:
        return CumulativeSearch(self.rows, self.fitted.nodes)

    @cached_property
    def _units(self) -> Floats:
        return self._search.coordinates.outer(self._search.start())

    @property
    def _is_spread(self) -> list[Bools]:
        return [self.roles == Role.DEVIATION, self.roles == Role.CORRELATION]

    @cached_property
    def _bounds(self) -> tuple[Floats, Floats]:
        """Those of the search, and the true ones, where a Cholesky factor has no derivative."""
        is_spread, lower, upper = self._is_spread, self._search.lower, self._search.upper
        inside = [
            np.select(is_spread, [1e-3 * self._units, -NEARLY_ONE], lower),
            np.where(is_spread[1], NEARLY_ONE, upper),
        ]
        true = [np.select(is_spread, [0, -1], lower), np.where(is_spread[1], 1, upper)]
        return np.array(inside), np.array(true)

    @cached_property
    def _steps(self) -> Floats:
        variances = self.fitted.covariance.diagonal()
        guesses = np.select(self._is_spread, [0.3 * self._units, 0.3], 0.03)
        return np.where(variances > 0, np.abs(variances) ** 0.5, guesses)


def _widened(true_bounds: dict[float, float], limit: float) -> float:
    return true_bounds.get(limit, limit)


@dataclass
class _InUsersUnits:
    likelihood: CumulativeLikelihood
    coordinates: Coordinates
    spreads: Callable[[Floats], Floats]
    n_calls: int = 0

    def __call__(self, values: Floats) -> Point | None:
        self.n_calls += 1
        if self.n_calls > MAX_EVALUATIONS:
            raise TooRugged
        coordinates = self.coordinates
        try:
            theta = coordinates.mapped(values, coordinates.inverse, self._factors)
            jacobian = coordinates.jacobian(values, coordinates.inverse, self._factors)
        except np.linalg.LinAlgError:
            return None
        point = self.likelihood(theta)
        return point and Point(point.value, point.gradient @ jacobian)

    def _factors(self, part: Floats) -> Floats:
        return self.coordinates.factors(self.spreads(part))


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
    regular = NEARLY_ONE * correlations + (1 - NEARLY_ONE) * np.eye(len(correlations))
    root = np.linalg.cholesky(regular)
    return np.asarray(root / np.sqrt(1 - (root**2).cumsum(axis=1) + root**2 + 1e-12))


def _from_partials(partials: Floats) -> Floats:
    below = np.tril(partials, -1)
    root = np.tril(partials) * np.sqrt((1 - below**2).cumprod(axis=1) / (1 - below**2))
    return np.asarray(root @ root.T)
