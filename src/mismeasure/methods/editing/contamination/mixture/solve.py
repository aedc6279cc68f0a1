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
from mismeasure.methods.editing.contamination.mixture.cells import CellCensus
from mismeasure.methods.editing.contamination.mixture.likelihood import BlockSums
from mismeasure.methods.editing.contamination.mixture.newton import Arrowhead
from mismeasure.methods.editing.contamination.mixture.parameters import (
    FIRST_UNIT,
    LOG_ALPHA,
    LOGIT_RATE,
    MAX_LOG_ODDS,
    EditingParameters,
    block_size,
)
from mismeasure.methods.editing.core.transform import EditingTransform

MIN_INFLATION = 1e-8
MAX_LOG_ALPHA = 200.0
COLLAPSE = 1e-8  # a standard deviation this small against the data's spread is an exact fit
START_UNIT_SHARE = 0.1


class CellSource(Protocol):
    """The rows that a fit is made from, wherever they are kept."""

    @property
    def transform(self) -> EditingTransform: ...

    @property
    def census(self) -> CellCensus: ...

    def spread(self) -> Floats: ...

    def sums(
        self, block_of_cell: Ints, parameters: EditingParameters, mixed: bool
    ) -> BlockSums: ...


@dataclass(frozen=True)
class ContaminationOptions:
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

    def bounds(self, n_shared: int) -> tuple[Floats, Floats]:
        lower, upper = np.full(n_shared, -MAX_LOG_ODDS), np.full(n_shared, MAX_LOG_ODDS)
        lower[LOG_ALPHA], upper[LOG_ALPHA] = np.log1p(MIN_INFLATION), MAX_LOG_ALPHA
        if self.fixed_inflation:
            lower[LOG_ALPHA] = upper[LOG_ALPHA] = self.start[LOG_ALPHA]
        if self.fixed_rate:
            lower[LOGIT_RATE] = upper[LOGIT_RATE] = self.start[LOGIT_RATE]
        return lower, upper


@dataclass(frozen=True)
class BlockSolution:
    """Where a search ended."""

    parameters: EditingParameters
    information: Arrowhead
    free: Bools  # which shared parameters are neither fixed nor on a bound
    collapsed: Bools  # blocks in which rows fit exactly, so that there is no maximum
    convergence: Convergence
    trace: Floats  # the shared parameters at the start and after each step

    @property
    def loglik(self) -> float:
        return float(self.information.sums.loglik.sum())


@dataclass(frozen=True)
class BlockSolver:
    """Rows assigned to blocks. `spread` is a robust scale of each response."""

    frame: CellSource
    block_of_cell: Ints
    blocks: int
    q: int
    spread: Floats

    @cached_property
    def together(self) -> Ints:
        """(blocks, p, p): the number of rows in which two responses are both observed."""
        census, used, p = self.frame.census, self.block_of_cell >= 0, len(self.spread)
        observed, block, count = census.observed[used], self.block_of_cell[used], census.count[used]
        both = [
            np.bincount(block, count * (a & b), self.blocks) for a in observed.T for b in observed.T
        ]
        return np.transpose(both).reshape(self.blocks, p, p).astype(np.intp)

    @cached_property
    def counts(self) -> Ints:
        counts = np.bincount(self.block_of_cell + 1, self.frame.census.count, self.blocks + 1)
        return counts[1:].astype(np.intp)

    @cached_property
    def normal_equations(self) -> tuple[Floats, Floats]:
        """X′X, (blocks, p, q, q), and X′z, (blocks, p, q), where each response is observed."""
        q, p = self.q, len(self.spread)
        origin = self._uncorrelated(np.zeros((self.blocks, q, p)), np.ones(p))
        sums = self.frame.sums(self.block_of_cell, origin, mixed=False)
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

    def least_squares(self) -> EditingParameters:
        """Response by response. With complete rows this is already the Gaussian maximum."""
        gram, products = self.normal_equations
        coef = np.linalg.solve(gram, products[..., None])[..., 0].mT.astype(float, "C")
        p = len(self.spread)
        # Measured against a tiny L, the score of Φ is the residuals' cross-products alone.
        tiny = 1e-3 * COLLAPSE * self.spread
        narrow = self._uncorrelated(coef, tiny)
        sums = self.frame.sums(self.block_of_cell, narrow, mixed=False)
        j, k = np.tril_indices(p)
        sigma = 2 * self.together * np.eye(p)
        sigma[:, j, k] += sums.gradient[:, self.q * p : -FIRST_UNIT]
        root_counts = np.sqrt(self.together.diagonal(axis1=1, axis2=2)) / tiny
        sigma *= (1 + 1e-12 * np.eye(p)) / root_counts[:, None, :] / root_counts[:, :, None]
        return replace(narrow, factor=np.linalg.cholesky(sigma).astype(float))

    def gaussian(self) -> BlockSolution:
        start = self.least_squares()
        return self._solve(start, ContaminationOptions(start.shifts, tolerance=1e-5), mixed=False)

    def contaminated(
        self, gaussian: EditingParameters, options: ContaminationOptions
    ) -> BlockSolution:
        """The mixture, from the Gaussian maximum."""
        widening = np.sqrt(1 + options.rate * min(options.inflation, 10))
        start = replace(gaussian, factor=gaussian.factor / widening, shared=options.start)
        if len(options.shifts) == 1:
            return self._solve(start, options)
        # Shifting every class at once changes nothing, so start where most rows are unshifted.
        robust = self._solve(start, replace(options, tolerance=1e-2, fixed_inflation=False))
        kinds = len(options.shifts) - 1
        log_odds = np.full(kinds, logit(START_UNIT_SHARE) - np.log(kinds))
        shared = np.concatenate([options.start, log_odds])
        start = replace(robust.parameters, shared=shared, shifts=options.shifts)
        return self._solve(start, options)

    def _uncorrelated(self, coef: Floats, deviations: Floats) -> EditingParameters:
        factor = np.tile(np.diag(deviations), (self.blocks, 1, 1))
        return EditingParameters(coef, factor, np.zeros(FIRST_UNIT), np.zeros((1, len(deviations))))

    def _collapsed(self, parameters: EditingParameters) -> Bools:
        deviations = parameters.factor.diagonal(axis1=1, axis2=2)
        return np.asarray((deviations < COLLAPSE * self.spread).any(axis=1))

    def _solve(
        self, start: EditingParameters, options: ContaminationOptions, mixed: bool = True
    ) -> BlockSolution:
        """Without `mixed`, the Gaussian model: the shared parameters stay where they start."""
        lower, upper = options.bounds(len(start.shared)) if mixed else (start.shared, start.shared)
        k, trace = start.pairs.shape[1], []

        def objective(theta: Floats) -> Point:
            parameters = start.unpacked(theta)
            sums = self.frame.sums(self.block_of_cell, parameters, mixed)
            gradient = np.concatenate([sums.gradient[:, :k].ravel(), sums.gradient[:, k:].sum(0)])
            information = Arrowhead(sums, self.metric)
            return Point(float(sums.loglik.sum()), gradient, information, parameters)

        def retract(theta: Floats, target: Floats) -> Floats:
            # The log odds of an absent unit error would otherwise fall by only 1 a step.
            reached, units = start.retract(theta, target), slice(self.blocks * k + FIRST_UNIT, None)
            is_rare = target[units] < np.log(0.05 / self.counts.sum())
            is_gone = is_rare & (target[units] < theta[units] - 0.5)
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
            tolerance=options.tolerance,
            max_iterations=options.max_iterations,
            watch=watch,
            retract=retract,
        )
        assert isinstance(optimum.information, Arrowhead)
        parameters, free = optimum.point.extra, optimum.free[len(unbounded) :]
        collapsed = self._collapsed(parameters)
        return BlockSolution(
            parameters, optimum.information, free, collapsed, optimum.convergence, np.array(trace)
        )
