"""Each row's own Σ, swept on its observed cells, so that patterns of gaps cost nothing extra.

That leaves −K between observed cells, where K is the inverse of Σ over them; between a gap and an
observed cell, their slope; and between gaps, their conditional covariance. Rows are innermost, so
that loops vectorise.
"""

from typing import NamedTuple

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.compiled import in_place
from mismeasure.methods.editing.core.chunks import scratch
from mismeasure.methods.editing.core.covariates import RowRegression


class SweptRows(NamedTuple):
    matrix: Floats  # (p, p, rows), of which only the lower triangle is filled
    variances: Floats  # (p, rows): Σ's own diagonal
    observed: Floats  # (p, rows): 1 or 0
    n_observed: Floats
    determinant: Floats  # of Σ over the observed cells


def swept_rows(regression: RowRegression, is_observed: Bools) -> SweptRows:
    p, rows = is_observed.shape
    variances, observed, column = scratch("sweep", 3, p, rows, fill=None)
    observed[:] = is_observed
    matrix = scratch("matrix", p, p, rows, fill=None)
    swept = SweptRows(matrix, variances, observed, observed.sum(axis=0), np.ones(rows))
    _sweep(regression.sigma, regression.which, swept, column, scratch("pivot", 2, rows, fill=None))
    return swept


def swept_product(swept: SweptRows, residuals: Floats) -> tuple[Floats, Floats]:
    """For a gap its conditional mean, and for an observed cell −Kr; and r′Kr. Gaps must hold 0."""
    product, distance = np.zeros(residuals.shape), np.zeros(residuals.shape[1])
    _multiply(swept.matrix, residuals, product, distance)
    return product, distance


@in_place
def _sweep(sigma: Floats, which: Ints, swept: SweptRows, column: Floats, work: Floats) -> None:
    inverse, scaled = work[0], work[1]
    matrix, observed, determinant = swept.matrix, swept.observed, swept.determinant
    p, rows = observed.shape
    for a in range(p):
        for b in range(a + 1):
            for i in range(rows):
                matrix[a, b, i] = sigma[np.uint64(which[i]), a, b]
        for i in range(rows):
            swept.variances[a, i] = matrix[a, a, i]
    for j in range(p):
        for i in range(rows):
            inverse[i] = observed[j, i] / matrix[j, j, i]
            determinant[i] *= matrix[j, j, i] if observed[j, i] else 1.0
        for a in range(p):
            # With 1 taken off the pivot, one formula serves its own row and column too.
            line, own = matrix[max(a, j), min(a, j)], 1.0 if a == j else 0.0
            for i in range(rows):
                column[a, i] = line[i] - own
        for a in range(p):
            for i in range(rows):
                scaled[i] = column[a, i] * inverse[i]
            for b in range(a + 1):
                for i in range(rows):
                    matrix[a, b, i] -= scaled[i] * column[b, i]
        for i in range(rows):
            matrix[j, j, i] -= 2.0 * observed[j, i]


@in_place
def _multiply(matrix: Floats, residuals: Floats, product: Floats, distance: Floats) -> None:
    p, rows = residuals.shape
    for a in range(p):
        for b in range(p):
            line = matrix[max(a, b), min(a, b)]
            for i in range(rows):
                product[a, i] += line[i] * residuals[b, i]
        for i in range(rows):
            distance[i] -= product[a, i] * residuals[a, i]


@in_place
def add_gap_covariances(swept: SweptRows, weights: Floats, block: Ints, sums: Floats) -> None:
    """Add what filling the gaps leaves out of the scatter to `sums`, which is (blocks, p, p)."""
    p, rows = swept.observed.shape
    for a in range(p):
        for i in range(rows):
            for b in range(0 if swept.observed[a, i] else a + 1):
                covariance = weights[i] * swept.matrix[a, b, i] * (1 - swept.observed[b, i])
                sums[block[i], b, a] = sums[block[i], a, b] = sums[block[i], a, b] + covariance
