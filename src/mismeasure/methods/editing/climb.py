"""Maximum likelihood for one set of blocks: least squares, the Gaussian model, then the mixture."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import logit

from mismeasure.data.arguments import real_number, whole_number
from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.errors import InputError, check_fraction
from mismeasure.inference.optimise import Convergence, Point, maximise
from mismeasure.methods.editing.cells import Census
from mismeasure.methods.editing.likelihood import Sums
from mismeasure.methods.editing.newton import Arrow
from mismeasure.methods.editing.parameters import (
    FIRST_UNIT,
    LOG_ALPHA,
    LOGIT_RATE,
    MAX_LOG_ODDS,
    Parameters,
    block_size,
)

MIN_INFLATION = 1e-8
MAX_LOG_ALPHA = 200.0
COLLAPSE = 1e-8  # a standard deviation this small against the data's spread is an exact fit
START_UNIT_SHARE = 0.1


class Rows(Protocol):
    """The rows that a fit climbs on, wherever they are kept."""

    @property
    def census(self) -> Census: ...

    def sums(self, block_of_cell: Ints, at: Parameters, mixed: bool) -> Sums: ...


@dataclass(frozen=True)
class Settings:
    shifts: Floats
    rate: float = 0.05  # the starting value, or the fixed one
    inflation: float = 3.0
    fixed_rate: bool = False
    fixed_inflation: bool = False
    tolerance: float = 1e-10
    max_iterations: int = 500

    def __post_init__(self) -> None:
        check_fraction("rate", self.rate)
        if not 0 < real_number("inflation", self.inflation) < np.expm1(MAX_LOG_ALPHA):
            raise InputError(f"inflation must be above 0 and finite, not {self.inflation}.")
        check_fraction("tolerance", self.tolerance)
        whole_number("max_iterations", self.max_iterations, 1)

    @property
    def free_count(self) -> int:
        """How many of the shared parameters are estimated."""
        return len(self.shifts) + 1 - self.fixed_rate - self.fixed_inflation

    @property
    def start(self) -> Floats:
        return np.array([np.log1p(self.inflation), logit(self.rate)])


@dataclass(frozen=True)
class Summit:
    """Where a climb ended."""

    parameters: Parameters
    information: Arrow
    free: Bools  # which shared parameters are neither fixed nor on a bound
    collapsed: Bools  # blocks in which rows fit exactly, so that there is no maximum
    convergence: Convergence
    trace: Floats  # the shared parameters at the start and after each step

    @property
    def loglik(self) -> float:
        return float(self.information.sums.loglik.sum())


@dataclass(frozen=True)
class Problem:
    """Rows assigned to blocks. `spread` is a robust scale of each response."""

    rows: Rows
    block_of_cell: Ints
    blocks: int
    q: int
    spread: Floats

    @cached_property
    def together(self) -> Ints:
        """(blocks, p, p): the number of rows in which two responses are both observed."""
        census, used = self.rows.census, self.block_of_cell >= 0
        observed, block, count = census.observed[used], self.block_of_cell[used], census.count[used]
        both = [
            np.bincount(block, count * (a & b), self.blocks) for a in observed.T for b in observed.T
        ]
        return np.transpose(both).reshape(self.blocks, *[len(self.spread)] * 2).astype(np.intp)

    @cached_property
    def counts(self) -> Ints:
        counts = np.bincount(self.block_of_cell + 1, self.rows.census.count, self.blocks + 1)
        return counts[1:].astype(np.intp)

    @cached_property
    def normal_equations(self) -> tuple[Floats, Floats]:
        """X′X, (blocks, p, q, q), and X′z, (blocks, p, q), where each response is observed."""
        q, p = self.q, len(self.spread)
        sums = self.rows.sums(self.block_of_cell, self._unit(np.zeros((self.blocks, q, p))), False)
        gram = [sums.information[:, j * q : j * q + q, j * q : j * q + q] for j in range(p)]
        return np.stack(gram, axis=1), sums.gradient[:, : q * p].reshape(self.blocks, p, q)

    @cached_property
    def metric(self) -> Floats:
        size = block_size(self.q, len(self.spread))
        metric = self.counts[:, None, None] * np.eye(size)
        gram = self.normal_equations[0].mean(axis=1)
        for first in range(0, self.q * len(self.spread), self.q):
            metric[:, first : first + self.q, first : first + self.q] = gram
        return metric

    def least_squares(self) -> Parameters:
        """Response by response. With complete rows this is already the Gaussian maximum."""
        gram, products = self.normal_equations
        at = self._unit(np.linalg.solve(gram, products[..., None])[..., 0].mT.astype(float, "C"))
        p = len(self.spread)
        # Measured against a tiny L, the score of Φ is the residuals' cross-products alone.
        tiny = 1e-3 * COLLAPSE * self.spread
        sums = self.rows.sums(self.block_of_cell, replace(at, factor=at.factor * tiny), False)
        j, k = np.tril_indices(p)
        sigma = 2 * self.together * np.eye(p)
        sigma[:, j, k] += sums.gradient[:, self.q * p : -FIRST_UNIT]
        root_counts = np.sqrt(self.together.diagonal(axis1=1, axis2=2)) / tiny
        sigma *= (1 + 1e-12 * np.eye(p)) / root_counts[:, None, :] / root_counts[:, :, None]
        return replace(at, factor=np.linalg.cholesky(sigma).astype(float))

    def gaussian(self) -> Summit:
        start = self.least_squares()
        return self._climb(
            start, start.shared, start.shared, Settings(start.shifts, tolerance=1e-5), False
        )

    def mixture(self, start: Parameters, settings: Settings) -> Summit:
        lower = np.full(len(start.shared), -MAX_LOG_ODDS)
        upper = -lower
        lower[LOG_ALPHA], upper[LOG_ALPHA] = np.log1p(MIN_INFLATION), MAX_LOG_ALPHA
        for at, is_fixed in (
            (LOG_ALPHA, settings.fixed_inflation),
            (LOGIT_RATE, settings.fixed_rate),
        ):
            if is_fixed:
                lower[at] = upper[at] = settings.start[at]
        return self._climb(start, lower, upper, settings, True)

    def contaminated(self, gaussian: Parameters, settings: Settings) -> Summit:
        """The mixture, from the Gaussian maximum."""
        widening = np.sqrt(1 + settings.rate * min(settings.inflation, 10))
        start = replace(gaussian, factor=gaussian.factor / widening, shared=settings.start)
        if len(settings.shifts) == 1:
            return self.mixture(start, settings)
        # Shifting every class at once changes nothing, so start where most rows are unshifted.
        robust = self.mixture(start, replace(settings, tolerance=1e-2, fixed_inflation=False))
        kinds = len(settings.shifts) - 1
        log_odds = np.full(kinds, logit(START_UNIT_SHARE) - np.log(kinds))
        shared = np.concatenate([settings.start, log_odds])
        return self.mixture(
            replace(robust.parameters, shared=shared, shifts=settings.shifts), settings
        )

    def _unit(self, coef: Floats) -> Parameters:
        p = len(self.spread)
        identity = np.tile(np.eye(p), (self.blocks, 1, 1))
        return Parameters(coef, identity, np.zeros(FIRST_UNIT), np.zeros((1, p)))

    def _collapsed(self, at: Parameters) -> Bools:
        return np.asarray(
            (at.factor.diagonal(axis1=1, axis2=2) < COLLAPSE * self.spread).any(axis=1)
        )

    def _climb(
        self, start: Parameters, lower: Floats, upper: Floats, settings: Settings, mixed: bool
    ) -> Summit:
        k, trace = start.pairs.shape[1], []

        def objective(theta: Floats) -> Point:
            at = start.unpacked(theta)
            sums = self.rows.sums(self.block_of_cell, at, mixed)
            gradient = np.concatenate([sums.gradient[:, :k].ravel(), sums.gradient[:, k:].sum(0)])
            return Point(float(sums.loglik.sum()), gradient, Arrow(sums, self.metric), at)

        def retract(theta: Floats, target: Floats) -> Floats:
            # The log odds of an absent unit error would otherwise fall by only 1 a step.
            reached, units = start.retract(theta, target), slice(self.blocks * k + FIRST_UNIT, None)
            is_gone = target[units] < np.minimum(
                theta[units] - 0.5, np.log(0.05 / self.counts.sum())
            )
            reached[units][is_gone] = -MAX_LOG_ODDS
            return reached

        def watch(_: Floats, point: Point) -> str | None:
            trace.append(point.extra.shared)
            return "degenerate" if self._collapsed(point.extra).any() else None

        unbounded = np.full(self.blocks * k, np.inf)
        optimum = maximise(
            objective,
            start.packed(),
            lower=np.concatenate([-unbounded, lower]),
            upper=np.concatenate([unbounded, upper]),
            tolerance=settings.tolerance,
            max_iterations=settings.max_iterations,
            watch=watch,
            retract=retract,
        )
        assert isinstance(optimum.information, Arrow)
        at, free = optimum.point.extra, optimum.free[len(unbounded) :]
        return Summit(
            at, optimum.information, free, self._collapsed(at), optimum.convergence, np.array(trace)
        )
