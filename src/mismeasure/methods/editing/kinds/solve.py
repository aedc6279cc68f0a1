"""The regression, its scale and the shares of the kinds of error, by reweighted least squares.

A fixed number of steps makes the outcome a smooth function of the data. Each block of rows has its
own B and Σ, drawn towards those of the others if it is small, lest it fit its own errors.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.compiled import in_place
from mismeasure.methods.editing.core.chunks import chunks
from mismeasure.methods.editing.core.covariates import (
    CovariateMoments,
    RowRegression,
    fitted_values,
)
from mismeasure.methods.editing.kinds.catalogue import ErrorKind, ErrorShares
from mismeasure.methods.editing.kinds.kernel import DF, Detail, class_sums
from mismeasure.methods.editing.kinds.sweep import add_gap_covariances, swept_rows

START_STEPS, STEPS = 6, 8
SHARE_ROWS = 100.0  # what the prior shares count for
# What the other blocks' slopes and scale count for in a small block. It fades beyond as many rows.
BORROWED_ROWS = 40.0
# Copied values fit exactly, and would shrink Σ to nothing. No spread is taken to be under 1%.
LEAST_VARIANCE = 1e-4


@dataclass(frozen=True)
class KindsSolution:
    coef: Floats  # (blocks, q, p)
    sigma: Floats  # (blocks, p, p)
    shares: Floats


@dataclass(frozen=True)
class BlockRows:
    """Rows with all their covariates and some value, sorted by block. Each block has some."""

    x: Floats  # (q, rows)
    z: Floats  # (p, rows): log sizes less any offset, and 0 where not observed
    is_observed: Bools
    block: Ints
    counts: Floats

    @cached_property
    def _starts(self) -> Ints:
        return np.searchsorted(self.block, np.arange(self.block[-1] + 2))

    @cached_property
    def _borrowed(self) -> Floats:
        """(blocks, 1, 1)."""
        sizes = np.add.reduceat(self.counts, self._starts[:-1])[:, None, None]
        return np.asarray(BORROWED_ROWS / (1 + (sizes / BORROWED_ROWS) ** 2))

    @cached_property
    def _slope_precision(self) -> Floats:
        moments = CovariateMoments.of(self.x, self.counts)
        # The second part keeps a step finite where a response is never seen with some covariate.
        squares = moments.products[1:, 1:] / moments.products[0, 0]
        return np.asarray(self._borrowed * moments.covariance + 1e-6 * squares)

    def solve(self, kinds: tuple[ErrorKind, ...], steps: int) -> KindsSolution:
        starts = [self._start(z, seen) for z, seen in zip(self.z, self.is_observed, strict=True)]
        coef, variances = (np.concatenate(part, axis=2) for part in zip(*starts, strict=True))
        prior = np.array([kind.prior for kind in kinds])
        most = np.maximum([kind.most_fitted for kind in kinds], prior)
        solution = KindsSolution(coef, variances * np.eye(len(self.z)), prior)
        for _ in range(steps):
            residuals, weights, hidden, errors = self._expectations(solution, kinds)
            coef, sigma = self._step(solution.coef, residuals, weights, hidden)
            shares = (errors + SHARE_ROWS * prior) / (self.counts.sum() + SHARE_ROWS)
            solution = KindsSolution(coef, sigma, shares.clip(prior, most))
        return solution

    def _start(self, z: Floats, is_observed: Bools) -> tuple[Floats, Floats]:
        """One response by a Cauchy regression, which gross errors hardly move."""
        weights = counts = self.counts * is_observed
        level = np.linalg.lstsq((self.x * self.counts) @ self.x.T, self.x @ self.counts)[0]
        coef = np.tile(level[:, None] * np.average(z, weights=counts), (self.block[-1] + 1, 1, 1))
        residuals = z - fitted_values(self.x, self.block, coef)
        for _ in range(START_STEPS):
            coef, sigma = self._step(coef, residuals, weights, 0.0)
            residuals = z - fitted_values(self.x, self.block, coef)
            weights = 2 * counts / (1 + residuals[0] ** 2 / sigma[self.block, 0, 0])
        return coef, sigma

    def _expectations(
        self, solution: KindsSolution, kinds: tuple[ErrorKind, ...]
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Residuals with gaps filled, weights, the gaps' own scatter, and the errors by kind."""
        p, rows = self.z.shape
        centre = fitted_values(self.x, self.block, solution.coef)
        regression = RowRegression(centre, solution.sigma, self.block)
        shares = ErrorShares.unchecked(kinds, solution.shares)
        residuals, weights = (self.z - centre) * self.is_observed, np.empty(rows)
        hidden, errors = np.zeros(solution.sigma.shape), np.zeros(len(kinds))
        for chunk in chunks(rows, p * max(p, len(kinds))):
            swept = swept_rows(regression.take(chunk), self.is_observed[:, chunk])
            sums = class_sums(swept, residuals[:, chunk].copy(), shares, Detail.RATIOS)
            right = self.counts[chunk] / (1 + solution.shares @ sums.ratios)
            errors += solution.shares * (sums.ratios @ right)
            weights[chunk] = right * (DF + swept.n_observed) / (DF + sums.distance)
            residuals[:, chunk] += (1 - swept.observed) * sums.product
            add_gap_covariances(swept, right, self.block[chunk], hidden)
        return residuals, weights, hidden, errors

    def _step(
        self, coef: Floats, residuals: Floats, weights: Floats, hidden: Floats | float
    ) -> tuple[Floats, Floats]:
        (blocks, q, p), precision = coef.shape, self._slope_precision
        terms = np.vstack([self.x, residuals]) * np.sqrt(weights)
        products = np.empty((blocks, q + p, q + p))
        _products(terms, self._starts, products)
        gram, cross, scatter = products[:, :q, :q], products[:, :q, q:], products[:, q:, q:]
        mass = np.add.reduceat(weights, self._starts[:-1])[:, None, None]
        inverse = np.linalg.inv(gram + precision)
        # The slopes that the blocks share, each weighed by what it knows of them.
        knows = precision @ inverse
        shared = np.linalg.solve(
            (knows @ gram + 1e-8 * precision).sum(axis=0),
            (knows @ (gram @ coef + cross)).sum(axis=0),
        )
        move = inverse @ (cross + precision @ (shared - coef))
        scatter = scatter + hidden + move.mT @ (gram @ move - cross) - cross.mT @ move
        fitted = np.trace(inverse @ gram, axis1=1, axis2=2)[:, None, None]
        spare = np.maximum(mass - fitted, mass / 2)
        usual = scatter.sum(axis=0) / spare.sum()
        sigma = (scatter + self._borrowed * usual) / (spare + self._borrowed)
        return coef + move, (sigma + sigma.mT) / 2 + LEAST_VARIANCE * np.eye(p)


@in_place
def _products(terms: Floats, starts: Ints, products: Floats) -> None:
    for block in range(len(products)):
        for a in range(len(terms)):
            first = terms[a, starts[block] : starts[block + 1]]
            for b in range(a + 1):
                second, total = terms[b, starts[block] : starts[block + 1]], 0.0
                for i in range(len(first)):
                    total += first[i] * second[i]
                products[block, a, b] = products[block, b, a] = total
